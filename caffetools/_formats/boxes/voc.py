"""Pairing images with their XML files, in a Pascal VOC folder or side by side."""

import codecs
import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from caffetools._base.types import Progress, StrPath, no_progress
from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.annotations import parse_annotation
from caffetools._formats.lists.lines import IMAGE_EXTENSIONS
from caffetools.errors import FormatError
from caffetools.io._archives.roots import ArchiveRoot, open_root
from caffetools.io._image_files import Root, extension_of

_SPLITS = ("train", "val", "trainval", "test")
_NO_IMAGES = ("SegmentationClass", "SegmentationObject", "__MACOSX")  # masks share the stems

Pair = tuple[str, str]
"""An image and its annotation, as paths from the root."""


@dataclasses.dataclass
class Paired:
    pairs: list[Pair]  # sorted
    splits: dict[str, list[Pair]]  # VOC's own, from ImageSets/Main, in their order; or none
    classes: dict[Pair, list[str]]  # the class of each object in a pair
    skipped: int  # images and XML files that are left out, with a warning

    @property
    def names(self) -> list[str]:
        """Every class, in the order that gives Pascal VOC's usual labels."""
        return sorted({name for names in self.classes.values() for name in names})


def pair_annotations(root: StrPath, progress: Progress = no_progress) -> Paired:
    """An XML file belongs to the nearest image of its stem. `root` may hold several VOC years."""
    place = open_root(os.path.join(root, ""))
    files = sorted(_members(place) if isinstance(place, ArchiveRoot) else _walk(root))
    images = [path for path in files if extension_of(path) in IMAGE_EXTENSIONS]
    annotations = [path for path in files if extension_of(path) == "xml"]
    by_stem = defaultdict(list)
    for image in images:
        by_stem[image.stem].append(image)
    classes: dict[Pair, list[str]] = {}
    left_out = defaultdict(list)
    for done, path in enumerate(annotations):
        progress(done, len(annotations))
        ranks = {image: _nearness(image, path) for image in by_stem.get(path.stem, ())}
        nearest = [image for image, rank in ranks.items() if rank == max(ranks.values())]
        try:
            if len(nearest) != 1:
                raise FormatError(f"{len(nearest) or 'no'} images have its name")
            things = parse_annotation(place.read(os.fsencode(path)), "xml").things
            classes[str(nearest[0]), str(path)] = [str(thing.name) for thing in things]
        except FormatError as error:
            left_out[str(error)].append(str(path))
    if not classes:
        cause = "".join(f" {paths[0]}: {why}." for why, paths in list(left_out.items())[:1])
        raise FormatError(f"{root} has no image with a Pascal VOC file of the same name.{cause}")
    paired = {image for image, _ in classes}
    if len(paired) < len(classes):
        owners = defaultdict(list)
        for owner, annotation in classes:
            owners[owner].append(annotation)
        owner, twins = max(owners.items(), key=lambda item: len(item[1]))
        raise FormatError(f"{root}: {owner} has several annotations: {first_few(twins)}.")
    left_out["it has no sound XML file"] = [str(i) for i in images if str(i) not in paired]
    for cause, paths in left_out.items():
        if paths:
            log.warning("Left out, since %s: %s.", cause, first_few(paths))
    pairs = sorted(classes)
    skipped = sum(map(len, left_out.values()))
    return Paired(pairs, _splits(place, files, pairs), classes, skipped)


def _is_wanted(name: str) -> bool:
    return not name.startswith(".") and name not in _NO_IMAGES


def _members(archive: ArchiveRoot) -> Iterator[PurePosixPath]:
    paths = (PurePosixPath(os.fsdecode(path)) for path, is_file in archive.members() if is_file)
    return (path for path in paths if all(map(_is_wanted, path.parts)))


def _walk(root: StrPath) -> Iterator[PurePosixPath]:
    if not os.path.isdir(root):
        what = "is no folder, tar or zip" if os.path.exists(root) else "does not exist"
        raise FormatError(f"{root} {what}.")
    seen = set()
    for parent, folders, files in os.walk(root, followlinks=True):
        is_new = os.path.realpath(parent) not in seen  # links may lead in a circle
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if is_new and _is_wanted(name))
        folder = PurePosixPath(os.path.relpath(parent, root))
        yield from (folder / name for name in files if is_new and _is_wanted(name))


def _nearness(image: PurePosixPath, annotation: PurePosixPath) -> tuple[bool, int, int]:
    """Beside it, under the same folders, or in a parallel tree such as images/val, labels/val."""
    ours, theirs = image.parent.parts, annotation.parent.parts
    shared = (len(os.path.commonprefix([ours[::step], theirs[::step]])) for step in (1, -1))  # noqa: RUF071
    return ours == theirs, next(shared), next(shared)


def _splits(root: Root, files: list[PurePosixPath], pairs: list[Pair]) -> dict[str, list[Pair]]:
    splits: dict[str, list[Pair]] = {}
    for split in _SPLITS:
        for path in (p for p in files if p.parts[-3:] == ("ImageSets", "Main", f"{split}.txt")):
            own = (pair for pair in pairs if PurePosixPath(pair[1]).is_relative_to(path.parents[2]))
            by_stem = {PurePosixPath(pair[1]).stem: pair for pair in own}
            names = _read_names(root, path)
            stems = [name if name in by_stem else PurePosixPath(name).stem for name in names]
            if missing := [stem for stem in stems if stem not in by_stem]:
                log.warning(
                    "%s: left out, with no image or XML file: %s.", path, first_few(missing)
                )
            if found := [by_stem[stem] for stem in stems if stem in by_stem]:
                splits.setdefault(split, []).extend(found)
    return splits


def _read_names(root: Root, path: PurePosixPath) -> list[str]:
    try:
        content = root.read(os.fsencode(path))
    except FormatError as error:
        raise FormatError(f"{os.fsdecode(root.joined(os.fsencode(path)))}: {error}.") from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
        text = content.decode("utf-16", "replace")
    else:
        text = content.decode("utf-8-sig", "surrogateescape")
    return [line.strip() for line in text.splitlines() if line.strip()]
