"""The files under a folder or in an archive, found once for whichever layout they have."""

import codecs
import contextlib
import itertools
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from caffetools._base.packed import PackedBytes
from caffetools._base.types import Progress, StrPath, no_progress
from caffetools._formats.lists.lines import path_bytes
from caffetools.errors import FormatError
from caffetools.io._archives.roots import ArchiveRoot, open_root
from caffetools.io._file_kinds import IMAGE_EXTENSIONS
from caffetools.io._image_files import Root

_EXTENSIONS = tuple(f".{extension}".encode() for extension in IMAGE_EXTENSIONS)
_HIGHEST_HASH = 2**63 - 1
_SYSTEM_FOLDERS = (b"__MACOSX", b"@eaDir")  # hidden by the systems that make them
_HIDDEN = re.compile(rb"(?:^|/)(?:\.|(?:%b)/)" % b"|".join(_SYSTEM_FOLDERS))


class FileTree:
    """Paths start from the root, and a folder's ends in a slash. Hidden files are passed over."""

    def __init__(
        self, root: StrPath, encoding: str | None = None, progress: Progress = no_progress
    ) -> None:
        self.name = os.fspath(root)
        self.encoding = encoding  # of its text files
        self.root = open_root(os.path.join(root, ""), encoding)
        self.images = PackedBytes()  # in the order of a sorted walk
        self.runs: list[tuple[bytes, range]] = []  # the rows of neighbouring images of one folder
        self.others = PackedBytes()
        self.image_folders: set[bytes] = set()  # those with images directly in them
        self.top_folders: list[bytes] = []
        self.revisited: list[bytes] = []  # links to folders that were walked already
        self.left_out: dict[str, list[bytes]] = {}  # by cause: what cannot be read at all
        self._progress = progress
        self._walked: set[Path] = set()
        if isinstance(self.root, ArchiveRoot):
            if self.root.find(b"."):
                raise FormatError(
                    f"{root} is a file inside an archive. Unpack it for this command."
                )
            self._sift(self.root)
        elif os.path.isdir(root):
            self._walk(b"", frozenset())
        else:
            what = "is no folder, tar or zip" if os.path.exists(root) else "does not exist"
            raise FormatError(f"{root} {what}.")

    @property
    def is_archive(self) -> bool:
        return isinstance(self.root, ArchiveRoot)

    def ending_in(self, *endings: bytes) -> Iterator[bytes]:
        """The files that are no images, and whose paths end so in any case."""
        return (path for path in self.others if path.lower().endswith(endings))

    def forget_all_but(self, *endings: bytes) -> None:
        """Free the paths, once a dataset has its own copy of those that it needs."""
        kept = PackedBytes()
        for path in self.ending_in(*endings):
            kept.append(path)
        self.images, self.others, self.runs = PackedBytes(), kept, []

    def place(self, path: bytes) -> str:
        """A file's path from the working folder."""
        return os.fsdecode(self.root.joined(path))

    def read_names(self, path: bytes) -> Iterator[bytes]:
        """The lines of a file that names images, without blank ones."""
        text = read_text(self.root, path, self.encoding)
        lines = (match[0].strip() for match in re.finditer(r"[^\r\n\x1a]+", text))
        return map(path_bytes, filter(None, lines))

    def _walk(self, folder: bytes, above: frozenset[Path]) -> None:
        """Note the files in a folder at any depth, following links."""
        place = Path(self.place(folder)).resolve()
        if any(ancestor.is_relative_to(place) for ancestor in above):
            self._leave_out(folder, "as links that lead in a circle")
            return
        if place in self._walked:
            self.revisited.append(folder)
        self._walked.add(place)
        names, folders = self._scan(folder)
        names += folders
        names.sort()
        for are_folders, run in itertools.groupby(names, folders.__contains__):
            if not are_folders:
                self._add_run(folder, map(folder.__add__, run))
                continue
            for name in run:
                if not folder:
                    self.top_folders.append(name)
                self._walk(folder + name + b"/", above | {place})
        self._progress(len(self.images), None)

    def _add_run(self, folder: bytes, paths: Iterable[bytes]) -> None:
        start = len(self.images)
        for path in paths:
            self.images.append(path)
        self.runs.append((folder, range(start, len(self.images))))
        self.image_folders.add(folder)

    def _scan(self, folder: bytes) -> tuple[list[bytes], set[bytes]]:
        """The names of a folder's images and folders. Its other files are noted."""
        images, folders = [], set()
        for entry in os.scandir(self.root.joined(folder)):
            name = entry.name
            if name.startswith(b".") or name in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                folders.add(name)
            elif not name.lower().endswith(_EXTENSIONS):
                self.others.append(folder + name)
            elif entry.is_file():
                images.append(name)
            else:
                self._leave_out(folder + name, "as broken links or special files")
        return images, folders

    def _sift(self, archive: ArchiveRoot) -> None:
        images = []
        for path, is_regular in archive.members():
            if _HIDDEN.search(path):
                continue
            if not is_regular:
                self._leave_out(path, "as links or special files")
            elif path.lower().endswith(_EXTENSIONS):
                images.append(path.replace(b"/", b"\0"))  # which sorts them as a walk does
            else:
                self.others.append(path)
        images.sort()
        paths = (path.replace(b"\0", b"/") for path in images)
        for folder, run in itertools.groupby(paths, folder_of):
            self._add_run(folder, run)

    def _leave_out(self, path: bytes, cause: str) -> None:
        self.left_out.setdefault(cause, []).append(path)


def read_text(root: Root, path: bytes, encoding: str | None) -> str:
    """A file that came with a dataset. `encoding` counts only if it is neither UTF-8 nor UTF-16."""
    try:
        content = root.read(path)
    except FormatError as error:
        raise FormatError(f"{os.fsdecode(root.joined(path))}: {error}.") from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
        return content.decode("utf-16", "replace")
    for attempt in filter(None, ("utf-8-sig", encoding)):
        with contextlib.suppress(UnicodeError, LookupError):
            return content.decode(attempt)
    return content.decode("utf-8-sig", "surrogateescape")


def folder_of(path: bytes) -> bytes:
    return path[: path.rfind(b"/") + 1]


def folders_above(path: bytes) -> Iterator[bytes]:
    """From the one that holds `path`, up to the root."""
    folder = folder_of(path)
    while folder:
        yield folder
        folder = folder_of(folder[:-1])
    yield b""


def absent_from(known: Iterable[bytes], paths: PackedBytes) -> Iterator[bytes]:
    """Those of the paths that are not known. A set of a million would take too much memory."""
    hashes = np.sort(np.fromiter(itertools.chain(map(hash, known), [_HIGHEST_HASH]), np.int64))
    wanted = np.fromiter(map(hash, paths), np.int64, len(paths))
    rows = np.flatnonzero(hashes[hashes.searchsorted(wanted)] != wanted)
    return map(paths.__getitem__, rows.data)


def rows_by_split(paths: PackedBytes, folders: Mapping[bytes, str]) -> dict[str, "array[int]"]:
    """The rows of the paths that lie in each split's folders."""
    if not folders:
        return {}
    splits: dict[str, array[int]] = {}
    for row, path in enumerate(paths):
        for folder, name in folders.items():
            if path.startswith(folder):
                splits.setdefault(name, array("I")).append(row)
    return splits
