"""Pairing images with their XML files, in a Pascal VOC folder or side by side; and VOC's sets."""

import itertools
import os
import re
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from caffetools._base.packed import HashIndex
from caffetools._base.wording import first_few, log
from caffetools._formats.boxes.path_index import PathIndex
from caffetools._formats.lists.file_tree import FileTree, folder_of
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.splits import is_usual, split_name
from caffetools.errors import FormatError
from caffetools.io._file_kinds import IMAGE_EXTENSIONS

_MASKS = re.compile(rb"(?:^|/)Segmentation(?:Class|Object)(?:Aug)?/")  # they share the stems
_SET = re.compile(rb"(?P<year>(?:.*/)?)ImageSets/(?P<main>Main/)?(?P<name>[^/]+)\.txt", re.I)
_FLAG = re.compile(rb"\s(?:-1|0|1)$")  # whether the image shows a per-class file's class
_EXTENSION = re.compile(rb"\.(?:xml|%b)$" % "|".join(IMAGE_EXTENSIONS).encode(), re.I)

Rank = tuple[bool, int, int]  # the same folder; how many folders agree at the start, at the end
Folders = tuple[bytes, ...]


class XmlPairs:
    """An XML file belongs to the nearest image of its stem. A tree may hold several VOC years."""

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        self._partners = array("i", [-1]) * len(tree.images)  # rows of `tree.others`
        self.left_out: dict[str, list[bytes]] = defaultdict(list)
        self._revisited = tuple(tree.revisited)
        rows = (row for row, path in enumerate(tree.others) if self._is_annotation(path))
        self._files = array("I", rows)
        if self._files:
            self._pair_all()

    def __iter__(self) -> Iterator[tuple[bytes, bytes | None]]:
        """Each image, and its XML file if it has one."""
        for image, partner in zip(self._tree.images, self._partners, strict=True):
            if self._is_wanted(image):
                yield image, self._tree.others[partner] if partner >= 0 else None

    def __bool__(self) -> bool:
        return max(self._partners, default=-1) >= 0

    def _is_wanted(self, path: bytes) -> bool:
        return not path.startswith(self._revisited) and not _MASKS.search(path)

    def _is_annotation(self, path: bytes) -> bool:
        return path.lower().endswith(b".xml") and self._is_wanted(path)

    def _pair_all(self) -> None:
        images, others = self._tree.images, self._tree.others
        index = HashIndex(array("I", (zlib.crc32(_stem(path)) for path in images)))
        hashes = array("I", (zlib.crc32(_stem(others[row])) for row in self._files))
        stems_repeat = False
        for crc, places in itertools.groupby(np.argsort(hashes).data, hashes.__getitem__):
            by_stem = defaultdict(list)
            for place in places:
                by_stem[_stem(others[self._files[place]])].append(self._files[place])
            for stem, files in by_stem.items():
                rows = [row for row in index.rows(crc) if _stem(images[row]) == stem]
                rows = [row for row in rows if self._is_wanted(images[row])]
                stems_repeat |= len(rows) > 1
                self._pair_namesakes(rows, files)
        if stems_repeat:
            self._part_strangers()

    def _pair_namesakes(self, rows: list[int], files: list[int]) -> None:
        images, others = self._tree.images, self._tree.others
        if len(rows) == len(files) == 1:
            self._partners[rows[0]] = files[0]
            return
        nearest = _Nearest(images[row] for row in rows)
        suitors = defaultdict(list)
        for file in files:
            rank, found = nearest.to(others[file])
            if len(found) == 1:
                suitors[rows[found[0]]].append((rank, file))
            else:
                cause = f"{'several' if found else 'no'} images have its name"
                self.left_out[cause].append(others[file])
        for row, ranked in suitors.items():
            ranked.sort(reverse=True)
            if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
                twins = sorted(os.fsdecode(others[file]) for _, file in ranked)
                raise FormatError(
                    f"{self._tree.name}: {os.fsdecode(images[row])} has several annotations: "
                    f"{first_few(twins)}."
                )
            self._partners[row] = ranked[0][1]
            self.left_out["its image has a nearer one"] += [others[f] for _, f in ranked[1:]]

    def _part_strangers(self) -> None:
        """Where names repeat, one video's frame must not stand in for another's that is missing."""
        images, others = self._tree.images, self._tree.others
        near_images = _Nearest(filter(self._is_wanted, self._tree.image_folders))
        near_files = _Nearest({folder_of(others[row]) for row in self._files})
        verdicts: dict[tuple[bytes, bytes], bool] = {}
        for row, partner in enumerate(self._partners):
            if partner < 0:
                continue
            ours, theirs = folders = folder_of(images[row]), folder_of(others[partner])
            if folders not in verdicts:
                rank, _ = _Nearest([ours]).to(theirs)
                verdicts[folders] = rank < min(near_images.to(theirs)[0], near_files.to(ours)[0])
            if verdicts[folders]:
                self._partners[row] = -1
                self.left_out["no images have its name"].append(others[partner])


def _stem(path: bytes) -> bytes:
    return path[path.rfind(b"/") + 1 : path.rfind(b".")]


class _Nearest:
    """Finds the paths beside another, under the same folders, or in a parallel tree."""

    def __init__(self, paths: Iterable[bytes]) -> None:
        self._beside: dict[Folders, list[int]] = defaultdict(list)
        self._by_ends: dict[tuple[Folders, Folders], list[int]] = defaultdict(list)
        for place, path in enumerate(paths):
            folders = tuple(path.split(b"/")[:-1])
            self._beside[folders].append(place)
            for ends in _ends(folders):
                self._by_ends[ends].append(place)

    def to(self, path: bytes) -> tuple[Rank, list[int]]:
        folders = tuple(path.split(b"/")[:-1])
        if folders in self._beside:
            return (True, 0, 0), self._beside[folders]
        for start, end in _ends(folders):
            if (start, end) in self._by_ends:
                return (False, len(start), len(end)), self._by_ends[start, end]
        return (False, 0, 0), []


def _ends(folders: Folders) -> Iterator[tuple[Folders, Folders]]:
    """Each start of a path with each end of it, the longest first."""
    cuts = range(len(folders) + 1)
    return ((folders[:start], folders[end:]) for start in reversed(cuts) for end in cuts)


def voc_sets(tree: FileTree, entries: ImageList) -> dict[str, Sequence[int]]:
    """The rows that each file in ImageSets/Main names, in its order."""
    sets: dict[str, array[int]] = {}
    for year, files in _set_files(tree).items():
        own = array("I", (r for r, path in enumerate(entries.annotations) if path.startswith(year)))
        # A line is a path from the folder Annotations, whatever that is called.
        paths = (entries.annotations[row][len(year) : -len(".xml")] for row in own)
        index = PathIndex(path.partition(b"/")[2] or path for path in paths)
        for name, path in files:
            if not is_usual(name) and all(map(_FLAG.search, tree.read_names(path))):
                continue
            places = _places(tree.read_names(path), index, path)
            if rows := array("I", map(own.__getitem__, places)):
                sets.setdefault(split_name(name), array("I")).extend(rows)
    if len(sets) == 1 and not is_usual(*sets) and len(*sets.values()) == len(entries):
        return {}  # as CVAT's `default`, which is the whole
    return dict(sets)


def _set_files(tree: FileTree) -> dict[bytes, list[tuple[str, bytes]]]:
    """By the folder of each year. Some put the usual ones in ImageSets itself."""
    paths = (p for p in tree.ending_in(b".txt") if not p.startswith(tuple(tree.revisited)))
    matches = sorted(filter(None, map(_SET.fullmatch, paths)), key=lambda match: match[0])
    with_main = {match["year"] for match in matches if match["main"]}
    files = defaultdict(list)
    for match in matches:
        name = os.fsdecode(match["name"])
        if match["main"] or (is_usual(name) and match["year"] not in with_main):
            files[match["year"]].append((name, match[0]))
    return files


def _places(lines: Iterable[bytes], index: PathIndex, path: bytes) -> Iterator[int]:
    unmatched = defaultdict(list)
    for line in lines:
        name = _EXTENSION.sub(b"", _FLAG.sub(b"", line).rstrip().strip(b'"'))
        found = index.equal_to(line) or index.find(name) or index.find(line)
        if len(found) == 1:
            yield found[0]
        else:
            cause = "as several images have that name" if found else "with no image or XML file"
            unmatched[cause].append(os.fsdecode(line))
    for cause, names in unmatched.items():
        log.warning("%s: left out, %s: %s.", os.fsdecode(path), cause, first_few(names))
