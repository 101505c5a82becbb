"""What a copy reads: its sources as one dataset, with their targets and their class names."""

import contextlib
import dataclasses
import itertools
import operator
import os
from collections.abc import Sequence
from pathlib import Path

from caffetools._base.types import StrPath
from caffetools._base.wording import log, shape_text
from caffetools._formats.joined import Joined
from caffetools._formats.meaning import (
    Renamed,
    check_named_alike,
    check_names_of_masks,
    shared_names,
)
from caffetools._formats.recognise import open_source, open_targets, refuse_unused
from caffetools._formats.source import Names, Source
from caffetools._jobs.copy.options import CopyOptions
from caffetools._jobs.copy.shards import group_shards
from caffetools._pipeline.inputs import paired
from caffetools.db._detect import is_database
from caffetools.db._shards import read_note, shard_folders
from caffetools.errors import DatabaseError, FormatError, OptionError
from caffetools.io._records.record import NUMBER_EXTRAS


@dataclasses.dataclass
class Sources:
    parts: list[Source]
    whole: Source  # all parts, with the targets of --label_db
    are_one_dataset: bool  # a single source, or the shards of one conversion
    label_db: Source | None
    earlier: list[Source]  # under --append, what DEST and --label_dest hold

    @property
    def are_files(self) -> bool:
        return all(part.image_files is not None for part in self.parts)

    @property
    def has_files(self) -> bool:
        return any(part.image_files is not None for part in self.parts)

    @property
    def has_masks(self) -> bool:
        return any(part.image_files and part.image_files.masks for part in self.parts)


def open_sources(options: CopyOptions, cleanup: contextlib.ExitStack) -> Sources:
    refuse_unused(options, options.sources)
    earlier = [cleanup.enter_context(source) for source in _open_earlier(options)]
    datasets = group_shards(options.sources, partial=options.partial)
    parts = [cleanup.enter_context(open_source(p, options)) for p in itertools.chain(*datasets)]
    if options.class_names and options.meets_by_name:
        check_named_alike([*earlier[:1], *parts], options.class_names)
    whole = parts[0] if len(parts) == 1 else _joined(parts, options)
    label_db = None
    if options.label_db:
        label_db = cleanup.enter_context(open_targets(options.label_db, options))
        whole = paired(whole, label_db)
        if options.class_names and options.meets_by_name:
            check_names_of_masks(label_db, options.class_names)
    sources = Sources(parts, whole, len(datasets) == 1, label_db, earlier)
    _check_targets(sources, options)
    return sources


def _joined(parts: Sequence[Source], options: CopyOptions) -> Source:
    try:
        return Joined(parts)
    except FormatError as error:
        if not options.relabel:
            raise
        raise FormatError(f"{error} Join them so first, and --relabel the result.") from None


def _open_earlier(options: CopyOptions) -> list[Source]:
    if not options.append:
        return []
    found = [path for path in options.destinations if is_database(path)]
    if not found:
        if not os.path.exists(options.destination):
            log.warning(
                "%s does not exist, so --append starts a new database.", options.destination
            )
        return []
    for path in options.destinations:
        _check_appendable(path, found[0])
    earlier = [open_source(options.destination, options)]
    if options.label_dest:
        earlier.append(paired(earlier[0], open_targets(options.label_dest, options)).targets)
    return earlier


def _check_appendable(path: StrPath, partner: StrPath) -> None:
    place = Path(path)
    if not is_database(path):
        raise DatabaseError(f"{partner} is a database and {path} is none, so they cannot pair up.")
    if place.is_file():
        raise DatabaseError(f"{path} is a file. --append needs a database's folder.")
    if read_note(place) or shard_folders(place):
        raise DatabaseError(f"{path} holds shards. Merge them with copy, then append.")


def _check_targets(sources: Sources, options: CopyOptions) -> None:
    """Every record must bring the kind of target that the outputs expect."""
    for part in sources.parts:
        entries = part.image_files
        has_masks = bool(entries and entries.masks)
        if has_masks and (options.label_db or not options.label_dest):
            raise OptionError(f"{part.name} lists masks. Pass --label_dest, and no --label_db.")
        if has_masks != sources.has_masks:
            raise OptionError(f"{part.name} has no masks, as another SOURCE has.")
        if options.label_dest and not (options.label_db or has_masks or _has_numbers(part)):
            raise OptionError(
                f"{part.name} has no masks or numbers for --label_dest. If a second database "
                "holds them, name it with --label_db."
            )
    if options.label_images and not (sources.has_masks or options.label_db):
        raise OptionError("--label_images needs lines of `image target`, or --label_db.")
    has_paired_masks = sources.has_masks or options.label_db
    if options.mask_map and options.label_dest and not has_paired_masks:
        raise OptionError(
            "--mask_map with --label_dest needs lines of `image mask`, or --label_db."
        )
    if options.copies_lone_masks and sources.has_files:
        flag = "--mask_map" if options.mask_map else "--ignore_label"
        raise OptionError(f"{flag} needs lines of `image mask`, or a database of masks.")


def _has_numbers(part: Source) -> bool:
    if part.image_files is not None:
        return bool(part.image_files.vector_size)
    extras = (chunk.codec.extras(chunk.items) for chunk in part.chunks())
    return any(names & NUMBER_EXTRAS for names in extras)


def class_names(sources: Sources, options: CopyOptions) -> list[Names | None]:
    """For DEST, and for --label_dest. Under --append, they must agree with those that are there."""
    names = _names_of_new_records(sources, options)
    origins = [sources.whole, sources.whole if sources.label_db is None else sources.label_db]
    for number, earlier in enumerate(sources.earlier):
        if number == 0 and sources.has_masks:
            continue  # the classes are those of pixels, and every label is 0
        if names[number] and not earlier.class_names and options.names_by_label == names[number]:
            continue  # --labels_file names the earlier records too
        added = Renamed(origins[number], names[number] or {})
        if options.relabel and number == 0:
            added.name = f"{added.name} under --relabel"
        names[number] = shared_names([earlier, added])
    return names


def _names_of_new_records(sources: Sources, options: CopyOptions) -> list[Names | None]:
    if options.mask_map and options.copies_lone_masks:
        return [options.mask_names, None]
    if sources.has_masks or options.mask_map:
        return [None, options.mask_names]
    of_targets = None if sources.label_db is None else sources.label_db.class_names
    return [_new_names(options) if options.relabel else sources.whole.class_names, of_targets]


def _new_names(options: CopyOptions) -> Names | None:
    """A labels file that has turned a source's words into numbers names the old classes."""
    labels_file = options.class_names
    return labels_file.names if labels_file and not labels_file.has_numbered else None


def keys_ascend(source: Source) -> bool:
    """Whether the keys as they are would keep the records in their order."""
    keys = (bytes(key) for chunk in source.chunks() for key in chunk.keys)
    return all(itertools.starmap(operator.lt, itertools.pairwise(keys)))


def warn_of_other_shapes(sources: Sequence[Source]) -> None:
    """Compare first records, which catches the merging of 32×32 with 256×256 at no cost."""
    found: dict[str, str] = {}
    for source in sources if len(sources) > 1 else ():
        for chunk in itertools.islice(source.chunks(), 1):
            with contextlib.suppress(FormatError):
                pixels = chunk.codec.parse(chunk.items[0]).pixels
                kind = "encoded" if pixels is None else shape_text(pixels.shape)
                found.setdefault(kind, source.name)
    if len(found) > 1:
        kinds = "; ".join(f"{kind} in {path}" for kind, path in found.items())
        log.warning("The result mixes records of different kinds: %s.", kinds)
