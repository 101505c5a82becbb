"""Writing a WebDataset: one tar, or as many as it takes if the name is a pattern."""

import functools
import io
import json
import os
import re
from pathlib import Path

from caffetools._base.outputs import Outputs
from caffetools._base.staging import sync
from caffetools._base.types import Buffer, StrPath
from caffetools._formats.chunks import Chunk
from caffetools._formats.files import DATASET_FILE, OutputFile, RecordFile, known_files
from caffetools._formats.keys import without_number
from caffetools._formats.patterns import has_number, is_pattern, numbered_files, numbered_name
from caffetools._formats.sink import ResumableSink, RowKeys, Writing
from caffetools._formats.stored_names import names_as_json
from caffetools._formats.webdataset.samples import NAMES_MEMBER
from caffetools._formats.webdataset.shards import has_label_files
from caffetools.errors import CaffeToolsError, FormatError, OptionError
from caffetools.io._archives.tar import BLOCK

_SHARD_RECORDS, _SHARD_BYTES = 10_000, 10**9
_BUFFER_BYTES = 1 << 20
_NAME_BYTES = 100  # what a plain tar header holds
_SAFE = bytes(c if re.match(rb"[\w+=@-]", bytes([c])) else ord("_") for c in range(256))
_AFTER_CHECKSUM = b"0".ljust(101, b"\0") + b"ustar\x0000".ljust(255, b"\0")
_REST_OF_CHECKSUM = sum(b" " * 8 + _AFTER_CHECKSUM)  # its own field counts as spaces


class WebDatasetSink(ResumableSink):
    """Each shard starts with the class names, so that any of them can be read on its own."""

    format = "webdataset"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._outputs, self._path, self._shard_size = outputs, os.fspath(path), writing.shard_size
        self._class_names = writing.class_names and names_as_json(writing.class_names)
        self._is_pattern = has_number(self._path)
        if is_pattern(self._path) and not self._is_pattern:
            raise OptionError(f"{path}: shards are written under a name such as train-%06d.tar.")
        first = numbered_name(self._path, 0)
        # Claimed first, since that puts back the files which a killed run had moved.
        self.stage = outputs.claim(
            first, DATASET_FILE, outside=writing.outside, resumes=writing.resumes
        )
        self._older = self._replaced_files()
        self.files: list[str] = []
        self._unsynced: list[Path] = []
        self._count = 0
        self._records = self._bytes = 0  # in the open shard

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

    def begin(self, count: int | None) -> None:
        self._start_shard()
        self._outputs.callback(lambda: self._file.close())

    def checkpoint(self) -> str:
        self._file.flush()
        for path in {*self._unsynced, *(path.parent for path in self._unsynced)}:
            sync(path)
        del self._unsynced[:-1]
        return json.dumps([len(self.files), self._file.tell(), self._records, self._bytes])

    def resume(self, position: str, written: int) -> None:
        shards, offset, self._records, self._bytes = json.loads(position)
        places = [self._claim_shard() for _ in range(shards)]
        last = places[-1]
        if not all(map(Path.is_file, places)) or last.stat().st_size < offset:
            raise CaffeToolsError(
                f"The unfinished shards of {self._path} are damaged. Leave out --resume."
            )
        os.truncate(last, offset)
        self._open(last, "a")
        self._outputs.callback(lambda: self._file.close())
        self._count = written

    def _claim_shard(self) -> Path:
        self.files.append(numbered_name(self._path, len(self.files)))
        if len(self.files) == 1:
            return self.stage.output
        return self._outputs.claim_member(self.stage, self.files[-1])

    def _open(self, place: Path, mode: str) -> None:
        self._file = io.BufferedWriter(OutputFile(place, mode), _BUFFER_BYTES)
        self._unsynced.append(place)

    def _start_shard(self) -> None:
        self._open(self._claim_shard(), "w")
        self._records = self._bytes = 0
        if self._class_names:
            self._add_member(NAMES_MEMBER, self._class_names)

    def _end_shard(self) -> None:
        self._file.write(bytes(2 * BLOCK))
        self._file.close()

    def _is_full(self) -> bool:
        if self._shard_size:
            return self._records == self._shard_size
        return self._records == _SHARD_RECORDS or self._bytes >= _SHARD_BYTES

    @staticmethod
    def encode(chunk: Chunk) -> list[RecordFile | FormatError]:
        return known_files(chunk)

    @staticmethod
    def loses(chunk: Chunk) -> set[str]:
        return chunk.codec.extras(chunk.items)

    def write(self, rows: RowKeys, encoded: list[RecordFile]) -> None:
        for key, file in zip(rows.keys, encoded, strict=True):
            if self._is_pattern and self._is_full():
                self._end_shard()
                self._start_shard()
            name = _sample_name(self._count, bytes(key))
            self._add_member(b"%b.cls" % name, b"%d" % file.label)
            self._add_member(b"%b.%b" % (name, file.extension.encode()), file.content)
            self._count += 1
            self._records += 1
            self._bytes += len(file.content) + 3 * BLOCK

    def _add_member(self, name: bytes, content: Buffer) -> None:
        self._file.writelines((_header(name, len(content)), content, bytes(-len(content) % BLOCK)))

    def finish(self) -> None:
        self._end_shard()
        for number, path in self._older.items():
            if number >= len(self.files):
                self._outputs.retire_member(self.stage, path)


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
