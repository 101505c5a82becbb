"""WebDataset: tar files in which a sample's members follow each other and share a name."""

import bisect
import functools
import io
import itertools
import operator
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

from caffetools._base.outputs import Outputs
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.files import (
    DATASET_FILE,
    MAX_RECORD_BYTES,
    Descriptor,
    FileDataset,
    InputFile,
    OutputFile,
    RecordFile,
    known_files,
    refuse_wide_label,
)
from caffetools._formats.keys import key_at, without_number
from caffetools._formats.lists.lines import IMAGE_EXTENSIONS
from caffetools._formats.patterns import (
    has_number,
    is_pattern,
    numbered_files,
    numbered_name,
    shard_paths,
)
from caffetools._formats.recognise import has_label_files
from caffetools._formats.sink import Rows, Sink, Writing
from caffetools._formats.source import Chunk, Reading, parsed_extras
from caffetools.errors import CaffeToolsError, FormatError, OptionError
from caffetools.io._archives.roots import is_archive
from caffetools.io._archives.tar import BLOCK, is_tar_header, tar_members
from caffetools.io._images.npy import NPY_MAGIC, npy_planes
from caffetools.io._records.wire import Record, labelled

_SHARD_RECORDS, _SHARD_BYTES = 10_000, 10**9
_NAME_BYTES = 100  # what a plain tar header holds
_MAX_LABEL_BYTES = 1 << 16
_IMAGES = frozenset(extension.encode() for extension in IMAGE_EXTENSIONS)
_SAFE = bytes(c if re.match(rb"[\w+=@-]", bytes([c])) else ord("_") for c in range(256))
_AFTER_CHECKSUM = b"0".ljust(101, b"\0") + b"ustar\x0000".ljust(255, b"\0")
_REST_OF_CHECKSUM = sum(b" " * 8 + _AFTER_CHECKSUM)  # its own field counts as spaces

_Member = tuple[bytes, bytes, int, int]  # the sample's name, the extension, an offset, a size


def _members(file: InputFile) -> Iterator[_Member]:
    """A name ends at the first dot in its last part. Links and hidden files are no samples."""
    read = Descriptor(file).read
    if not is_tar_header(read(0, BLOCK)):
        if is_archive(file.name):
            raise FormatError(f"{file.name} is a compressed WebDataset. Decompress it to a .tar.")
        raise file.is_not("a WebDataset", "it is no tar archive")
    for name, offset, size, is_regular in tar_members(read, file.name):
        dot = name.find(b".", start := name.rfind(b"/") + 1)
        if is_regular and dot > start:
            yield name[:dot], name[dot + 1 :].lower(), offset, size


class WebDatasetSource(FileDataset):
    """One walk over the headers finds each sample's image and label."""

    format = "webdataset"

    def __init__(self, path: str, reading: Reading) -> None:
        super().__init__(path, shard_paths(path))
        self._keeps_labels = reading.keeps_labels
        self._places = array("q")  # four a sample: offset and size of the image, and of the label
        self._has_more = bytearray()
        self._names, self._name_starts = bytearray(), array("q", [0])
        self._starts = []
        for file in self.files:
            self._starts.append(self.size())
            for name, members in itertools.groupby(_members(file), operator.itemgetter(0)):
                self._add(name, members)
        self._is_labelled = any(self._places[2::4])
        if self.size() and not self._is_labelled:
            log.warning("%s has no cls files, so each label is 0.", path)

    def _add(self, name: bytes, members: Iterator[_Member]) -> None:
        image, label, extension, count = (0, 0), (0, 0), b"", 0
        for _, own, offset, size in members:
            count += 1
            if own == b"cls":
                label = offset, size
            elif _rank(own) > _rank(extension):
                image, extension = (offset, size), own
        self._places.extend(image + label)
        self._has_more.append(count > 1 + bool(label[0]))
        self._names += name if name.isdigit() else b"%b.%b" % (name, extension)
        self._name_starts.append(len(self._names))

    def size(self) -> int:
        return len(self._has_more)

    def keys(self, indices: Sequence[int]) -> list[bytes]:
        names, starts = self._names, self._name_starts
        return [key_at(i, bytes(names[starts[i] : starts[i + 1]])) for i in indices]

    def place(self, key: bytes, item: int) -> str:
        return f"{self.files[self._shard(item)].name}: record '{os.fsdecode(key)}'"

    def _shard(self, item: int) -> int:
        return bisect.bisect(self._starts, item) - 1

    def _without_image(self, item: int) -> Record:
        record = Record(0, None, None, more="further files" if self._has_more[item] else None)
        offset, size = self._places[4 * item + 2 : 4 * item + 4]
        if not offset:
            if self._is_labelled:
                raise FormatError("a sample without the cls file that others have")
            return record
        text = self.opened(self._shard(item)).read(offset, min(size, _MAX_LABEL_BYTES))
        labels = _labels_in(text)
        if self._keeps_labels and len(labels) == 1:
            refuse_wide_label(labels[0])
        return labelled(record, labels)

    def label(self, item: int) -> int:
        return self._without_image(item).label

    def extras(self, items: Sequence[int]) -> set[str]:
        return parsed_extras(self._without_image, items)

    def parse(self, item: int) -> Record:
        offset, size = self._places[4 * item : 4 * item + 2]
        if not 0 < size <= MAX_RECORD_BYTES:
            raise FormatError("an image of over 2 GB" if size else "a sample without an image")
        file, record = self.opened(self._shard(item)).read(offset, size), self._without_image(item)
        if file.startswith(NPY_MAGIC):
            return record._replace(pixels=npy_planes(file))
        return record._replace(encoded=file)


@functools.lru_cache(256)
def _rank(extension: bytes) -> tuple[bool, ...]:
    """Which member is the sample's image: `jpg` before `seg.png`, and that before `npy`."""
    last = extension.rpartition(b".")[2]
    return last in _IMAGES, extension in _IMAGES, last == b"npy"


@functools.lru_cache(2048)
def _labels_in(text: bytes) -> list[float]:
    try:
        words = text.replace(b",", b" ").split() or [b""]
        return [int(word) if word.lstrip(b"+-").isdigit() else float(word) for word in words]
    except ValueError:
        raise FormatError(f"its cls file holds {text[:20]!r}, which is no number") from None


class WebDatasetSink(Sink):
    """One tar, or as many as it takes if the name is a pattern."""

    format = "webdataset"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._outputs, self._path, self._writing = outputs, os.fspath(path), writing
        self._is_pattern = has_number(self._path)
        if is_pattern(self._path) and not self._is_pattern:
            raise OptionError(f"{path}: shards are written under a name such as train-%06d.tar.")
        first = numbered_name(self._path, 0)
        # Claimed first, since that puts back the files which a killed run had moved.
        self._stage = outputs.claim(first, DATASET_FILE, outside=writing.outside)
        self._older = self._replaced_files()
        self.files: list[str] = [first]
        self._count = 0
        self._start_shard(self._stage.output)
        outputs.callback(lambda: self._file.close())

    def _replaced_files(self) -> dict[int, str]:
        """By number. Any file that fits a pattern would be read as part of the new set."""
        older = numbered_files(self._path) if self._is_pattern else {0: self._path}
        older = {number: path for number, path in sorted(older.items()) if os.path.isfile(path)}
        for place, (number, path) in enumerate(older.items()):
            if number != place:
                cause = f"fits {self._path}, but does not follow a shard {number - 1}"
            elif os.path.getsize(path) and not has_label_files(path):
                cause = "exists and is no WebDataset"
            else:
                continue
            raise CaffeToolsError(f"{path} {cause}, so it is never removed. Move it away first.")
        if self._is_pattern and older and not self._outputs.overwrite:
            raise CaffeToolsError(f"{older[0]} exists. Pass --overwrite to replace it.")
        return older

    def _start_shard(self, place: Path) -> None:
        self._file = io.BufferedWriter(OutputFile(place, "w"), 1 << 20)
        self._records = self._bytes = 0

    def _next_shard(self) -> None:
        self._end_shard()
        self.files.append(numbered_name(self._path, len(self.files)))
        self._start_shard(self._outputs.claim_member(self._stage, self.files[-1]))

    def _end_shard(self) -> None:
        self._file.write(bytes(2 * BLOCK))
        self._file.close()

    def _is_full(self) -> bool:
        if self._writing.shard_size:
            return self._records == self._writing.shard_size
        return self._records == _SHARD_RECORDS or self._bytes >= _SHARD_BYTES

    def encode(self, chunk: Chunk) -> list[RecordFile | FormatError]:
        return known_files(chunk)

    def write(self, chunk: Rows, encoded: list[RecordFile]) -> None:
        for key, (content, extension, _, label) in zip(chunk.keys, encoded, strict=True):
            if self._is_pattern and self._is_full():
                self._next_shard()
            name = _sample_name(self._count, bytes(key))
            text = b"%d" % label
            self._file.writelines(
                (
                    _header(b"%b.cls" % name, len(text)),
                    text.ljust(BLOCK, b"\0"),
                    _header(b"%b.%b" % (name, extension.encode()), len(content)),
                    content,
                    bytes(-len(content) % BLOCK),
                )
            )
            self._count += 1
            self._records += 1
            self._bytes += len(content) + 3 * BLOCK

    def finish(self) -> None:
        self._end_shard()
        for number, path in self._older.items():
            if number >= len(self.files):
                self._outputs.retire_member(self._stage, path)


def _sample_name(index: int, key: bytes) -> bytes:
    """Its position, then the key's own name, with no dot or folder in it."""
    if key.isdigit():
        return b"%08d" % index
    name = without_number(key)
    stem = name.rpartition(b".")[0] or name
    return (b"%08d_%b" % (index, stem.translate(_SAFE)))[: _NAME_BYTES - 10]


def _header(name: bytes, size: int) -> bytes:
    """What tarfile would write with no owner and no date, many times as fast."""
    fields, total = _fields_after_name(size)
    return b"%b%b%06o\0 %b" % (
        name.ljust(_NAME_BYTES, b"\0"),
        fields,
        total + sum(name),
        _AFTER_CHECKSUM,
    )


@functools.lru_cache(4096)
def _fields_after_name(size: int) -> tuple[bytes, int]:
    fields = b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (0o644, 0, 0, size, 0)
    return fields, sum(fields) + _REST_OF_CHECKSUM
