"""The copy itself."""

import contextlib
import dataclasses
import itertools
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from caffetools._base.options import flag
from caffetools._base.outputs import Outputs, check_place
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._base.wording import first_few, log, shape_text
from caffetools._formats.arrays import ArraySource
from caffetools._formats.database import DatabaseSink, DatabaseSource
from caffetools._formats.files import warn_of_rgb
from caffetools._formats.images import FileSource
from caffetools._formats.joined import Joined
from caffetools._formats.keys import Renumbering, noting_key_order
from caffetools._formats.meaning import shared_names
from caffetools._formats.patterns import has_number
from caffetools._formats.recognise import (
    dataset_format,
    open_dataset_sink,
    open_source,
    refuse_unused,
)
from caffetools._formats.sink import ErrorLimit, Sink, Writing, drain
from caffetools._formats.source import Chunk, Reading, Source
from caffetools._jobs.copy.shards import group_shards
from caffetools._jobs.job import job
from caffetools._pipeline.recoding import Recipe, Recoded, RecodeOptions
from caffetools._pipeline.relabelling import Relabelled, Relabelling
from caffetools._pipeline.selection import Selection
from caffetools.db._detect import backend_of, is_database
from caffetools.db._reader import Reader
from caffetools.db._shards import read_note, shard_folders
from caffetools.db._writer import DATABASE
from caffetools.errors import DatabaseError, FormatError, OptionError


@dataclasses.dataclass
class CopyOptions(Selection, RecodeOptions, Reading):
    sources: Sequence[StrPath]  # or one path
    destination: StrPath
    _: dataclasses.KW_ONLY
    backend: str | None = flag(
        None,
        "Write a database of this kind, whatever DEST is called.  "
        "[default: that of the first SOURCE, or of DEST under --append]",
    )
    append: bool = flag(False, "Add the records behind those that DEST has.")
    renumber: bool = flag(False, "Number the keys afresh.")
    partial: bool = flag(False, "Accept a set of shards of which some are missing.")
    relabel: StrPath | None = flag(
        None, "Change classes by its lines `old new`. `old -` drops one."
    )
    shard_size: int | None = flag(
        None,
        "Records in each file of a DEST such as train-%06d.tar.  [default: 10,000, or 1 GB]",
        within=(1, None),
    )
    max_errors: int = flag(0, "Skip up to N images that are unreadable or damaged.  [default: 0]")
    overwrite: bool = False
    jobs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.append and self.overwrite:
            raise OptionError("--append and --overwrite exclude each other.")
        if not self.sources:
            raise OptionError("There is no source to copy.")


@dataclasses.dataclass
class CopyReport(Report):
    backend: str
    copied: int
    count: int  # in the destination, with the records that it had before an append
    renumbered: bool
    seed: int | None
    skipped: int | None = None  # under --max_errors
    files: list[str] | None = None  # of a DEST that may take several

    _only_if_set = ("skipped", "files")


@job(CopyOptions)
def copy(options: CopyOptions) -> CopyReport:
    """Copy, convert, recode, relabel, merge, append, shuffle or split datasets."""
    destination = options.destination
    output = dataset_format(destination, options.backend)
    _check_output(options, output)
    refuse_unused(options, options.sources, but=["labels_file"] if output == "parquet" else [])
    if appends := options.append and is_database(destination):
        _check_appendable(destination)
    elif options.append and not os.path.exists(destination):
        log.warning("%s does not exist, so --append starts a new database.", destination)
    relabelling = Relabelling(options.relabel, options.list_encoding) if options.relabel else None
    datasets = group_shards(options.sources, partial=options.partial)
    with contextlib.ExitStack() as cleanup:
        paths = itertools.chain(*datasets)
        parts = [cleanup.enter_context(_open(path, options)) for path in paths]
        source = parts[0] if len(parts) == 1 else Joined(parts)
        renumber = options.renumber or options.reorders
        if output == "database" and len(datasets) > 1:
            renumber = renumber or not _ascend(source)
        inputs = options.root, options.labels_file, options.relabel, *(p.files_like for p in parts)
        with Outputs(*inputs, overwrite=options.overwrite or appends) as outputs:
            like = str(backend_of(Path(destination))) if appends else source.format
            names = class_names(parts, options, relabels=bool(relabelling))
            writing = Writing(options.sources, class_names=names, shard_size=options.shard_size)
            sink = open_dataset_sink(
                outputs, destination, writing, backend=options.backend, like=like
            )
            # An append builds a successor, so the old database is whole until the new one is.
            old = [cleanup.enter_context(DatabaseSource(os.fspath(destination)))] if appends else []
            recipe = Recipe(options, parts, output) if options.recodes else None
            _warn_of_sources(old, parts, output, options)
            is_plain = options.takes_all and not (appends or renumber or recipe or relabelling)
            if is_plain and _copy_pages(source, sink, options):
                report = CopyReport(sink.format, len(source), len(source), False, None)
            else:
                for part in (*old, *parts):
                    if isinstance(part, DatabaseSource):
                        part.views.read_thoroughly()
                chunks, total = options.select(source, relabelling)
                if (renumber or output != "database") and not options.reorders:
                    chunks = noting_key_order(chunks)
                chunks = (_changed(chunk, recipe, relabelling) for chunk in chunks)
                # Threads only slow what has nothing to encode.
                checks_files = any(isinstance(part, FileSource) for part in parts)
                is_light = output == "database" and not (recipe or checks_files)
                options.jobs = 1 if is_light else options.jobs
                report = _copy_records(old, chunks, total, sink, renumber, options)
                _warn_of_changes(recipe, relabelling, options)
            for earlier in old:  # on NFS, an open file cannot be removed
                earlier.close()
            outputs.publish()
    return report


def _open(path: StrPath, options: CopyOptions) -> Source:
    source = open_source(path, options)
    if isinstance(source, FileSource) and source.entries.stack_size:
        source.resize = options.resize  # a line's images need one size to be joined
    return source


def _check_output(options: CopyOptions, output: str) -> None:
    destination = os.fspath(options.destination)
    if output == "database":
        check_place(destination, DATABASE, outside=options.sources)
    elif options.append:
        raise OptionError(
            f"--append needs a database, but {destination} is a file. Name it as the first SOURCE "
            "of a new one."
        )
    if options.shard_size and not (output == "webdataset" and has_number(destination)):
        raise OptionError("--shard_size needs a DEST such as train-%06d.tar.")
    if options.raw and output in ("webdataset", "parquet"):
        raise OptionError(f"{destination} holds image files. For no loss, pass --encode_type png.")
    if options.encoded and output in ("hdf5", "npz"):
        raise OptionError(f"{destination} holds pixels, so --encoded does not apply.")


def _changed(chunk: Chunk, recipe: Recipe | None, relabelling: Relabelling | None) -> Chunk:
    codec = Recoded(chunk.codec, recipe) if recipe else chunk.codec
    return Chunk(Relabelled(codec, relabelling) if relabelling else codec, chunk.keys, chunk.items)


def _copy_records(
    old: Sequence[Source],
    chunks: Iterator[Chunk],
    total: int | None,
    sink: Sink,
    renumber: bool,
    options: CopyOptions,
) -> CopyReport:
    if (first := next(chunks, None)) is None:
        raise DatabaseError("There are no records to copy: the source or range is empty.")
    count, errors = 0, ErrorLimit(options.max_errors)

    def advance(rows: int) -> None:
        nonlocal count
        count += rows
        options.progress(count, total)

    sink.begin(None if options.max_errors else total)
    for earlier in old:
        total = None if total is None or earlier.free_size is None else total + earlier.free_size
        drain(earlier.chunks(), sink, advance=advance)
    kept, last_key = count, sink.store.last_key if isinstance(sink, DatabaseSink) else b""
    renumber = sink.needs_keys and (renumber or bytes(first.keys[0]) <= last_key)
    drain(
        itertools.chain([first], chunks),
        sink,
        errors=errors,
        rekey=Renumbering(last_key) if renumber else None,
        jobs=options.jobs,
        advance=advance,
    )
    if count == kept:
        raise FormatError("No image could be read, so there are no records to copy.")
    if total not in (None, read := count + errors.count):
        raise DatabaseError(f"The source is damaged: {read:,} of its {total:,} records read.")
    sink.finish()
    skipped = errors.count if options.max_errors else None
    files = list(sink.files) or None
    return CopyReport(sink.format, count - kept, count, renumber, options.seed, skipped, files)


def _warn_of_changes(
    recipe: Recipe | None, relabelling: Relabelling | None, options: CopyOptions
) -> None:
    if recipe:
        recipe.warn()
    if relabelling and relabelling.makes_background:
        log.warning("%s gives boxes the class 0, which is SSD's background.", relabelling.name)
    is_whole = not (options.wanted or any(options.bounds) or options.limit)
    if relabelling and is_whole and (unseen := relabelling.new.keys() - relabelling.seen):
        log.warning("%s: no record has the class %s.", relabelling.name, first_few(sorted(unseen)))
        if relabelling.seen == {0}:
            log.warning("Every label is 0. --relabel leaves masks and --label_db's values alone.")


def class_names(
    parts: Sequence[Source], options: Reading, *, relabels: bool = False
) -> Mapping[int, str] | None:
    """Those of --labels_file, or else of class folders, which each source numbers on its own."""
    return None if relabels else shared_names(parts)


def _ascend(source: Source) -> bool:
    """Whether the keys as they are would keep the records in their order."""
    keys = (bytes(key) for chunk in source.chunks() for key in chunk.keys)
    return all(itertools.starmap(operator.lt, itertools.pairwise(keys)))


def _check_appendable(destination: StrPath) -> None:
    place = Path(destination)
    if place.is_file():
        raise DatabaseError(f"{destination} is a file. --append needs a database's folder.")
    if read_note(place) or shard_folders(place):
        raise DatabaseError(f"{destination} holds shards. Merge them with copy, then append.")
    Reader(destination).close()  # names any damage before the work starts


def _copy_pages(source: Source, sink: Sink, options: CopyOptions) -> bool:
    """LMDB's own copy, which costs nothing for each record. False if it does not apply."""
    if not (isinstance(source, DatabaseSource) and source.free_size and sink.format == "lmdb"):
        return False
    assert isinstance(sink, DatabaseSink)
    sink.stage.output.mkdir()
    if not (copied := source.views.copy_pages(sink.stage.output / "data.mdb", options.progress)):
        sink.stage.clear()
    return copied


def _warn_of_sources(
    old: Sequence[Source], parts: Sequence[Source], output: str, options: CopyOptions
) -> None:
    if output == "database" and not options.recodes:
        _warn_of_other_shapes([*old, *parts])
    for part in parts:
        if output in ("webdataset", "parquet") and not options.swap_channels:
            warn_of_rgb(part)
        if output in ("hdf5", "npz") and isinstance(part, ArraySource) and part.is_one_hot:
            log.warning("%s has one-hot labels, which are written as class numbers.", part.name)


def _warn_of_other_shapes(sources: Sequence[Source]) -> None:
    """Compare first records, which catches the merging of 32×32 with 256×256 at no cost."""
    found: dict[str, str] = {}
    for source in sources if len(sources) > 1 else ():
        for chunk in itertools.islice(source.chunks(), 1):
            with contextlib.suppress(FormatError):
                pixels = source.parse(chunk.items[0]).pixels
                kind = "encoded" if pixels is None else shape_text(pixels.shape)
                found.setdefault(kind, source.name)
    if len(found) > 1:
        kinds = "; ".join(f"{kind} in {path}" for kind, path in found.items())
        log.warning("The result mixes records of different kinds: %s.", kinds)
