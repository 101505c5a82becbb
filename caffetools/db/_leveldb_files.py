"""LevelDB's three kinds of file: the MANIFEST, logs and tables. Every checksum is verified."""

import contextlib
import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import google_crc32c
import numpy as np

from caffetools._base.spans import Spans, copies
from caffetools._base.types import Array, Buffer
from caffetools.db._store import Damage, Descriptor

Entry = tuple[bytes, int, Buffer]
"""A key, its age and its value.

The age is the negative of LevelDB's tag, so that the newest entry sorts first. It is even for a
deletion.
"""

_LOG_BLOCK = 32768
_LOG_HEADER = struct.Struct("<IHB")  # checksum, length, kind
_PADDING, _WHOLE, _FIRST, _MIDDLE, _LAST = range(5)
_BATCH_HEADER = struct.Struct("<QI")  # the first sequence number, and the count
_TAG = struct.Struct("<Q")
_BLOCK_END = struct.Struct("<IBI")  # the count of 4-byte restart points, compression, checksum
_FOOTER_BYTES, _TRAILER_BYTES = 48, 5
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_PLAIN, _SNAPPY = 0, 1
_COMPARATOR, _LOG, _NEXT_FILE, _SEQUENCE, _POINTER, _REMOVED, _ADDED = range(1, 8)
_EARLIER_LOG = 9


class TornRecord(Damage):
    """A log or a MANIFEST ends in a record that was not written whole."""

    def __init__(self, name: str, sound_bytes: int) -> None:
        super().__init__(f"{name} ends in the middle of a record")
        self.sound_bytes = sound_bytes


class TableFacts(NamedTuple):
    first: bytes
    last: bytes
    number: int
    size: int


class Manifest(NamedTuple):
    tables: list[TableFacts]
    log: int  # the logs from this number on are not yet in tables
    earlier_log: int  # nor is this one


def read_manifest(file: BinaryIO, name: str) -> Manifest:
    tables: dict[tuple[int, int], TableFacts] = {}
    numbers = {_EARLIER_LOG: 0}
    for record in _journal(file, name):
        fields = _Fields(record, name)
        while fields.remain():
            tag = fields.number()
            if tag == _COMPARATOR:
                if bytes(fields.text()) != b"leveldb.BytewiseComparator":
                    raise Damage("its keys have an order of another program's own")
            elif tag in (_LOG, _NEXT_FILE, _SEQUENCE, _EARLIER_LOG):
                numbers[tag] = fields.number()
            elif tag == _POINTER:
                fields.number(), fields.text()
            elif tag == _REMOVED:
                tables.pop((fields.number(), fields.number()), None)
            elif tag == _ADDED:
                level, number, size = fields.number(), fields.number(), fields.number()
                first, last = (bytes(fields.text()[: -_TAG.size]) for _ in range(2))
                tables[level, number] = TableFacts(first, last, number, size)
            else:
                raise Damage(f"{name} is not LevelDB's. RocksDB's is much like it")
    if _LOG not in numbers:
        raise Damage(f"{name} is cut off")
    return Manifest(list(tables.values()), numbers[_LOG], numbers[_EARLIER_LOG])


def read_log(file: BinaryIO, name: str) -> Iterator[Entry]:
    for record in _journal(file, name):
        fields = _Fields(record, name)
        first, count = _BATCH_HEADER.unpack(fields.take(_BATCH_HEADER.size))
        for sequence in range(first, first + count):
            is_put, key = fields.number(), bytes(fields.text())
            yield key, -(sequence << 8 | is_put), fields.text() if is_put else b""


def _journal(file: BinaryIO, name: str) -> Iterator[memoryview]:
    """The records of a log or a MANIFEST. Each is stored in fragments that fit 32 KiB blocks.

    LevelDB takes a torn last record for a crash and drops it, but a cut-off copy looks the same.
    """
    record, is_open, has_ended = bytearray(), False, False
    block_start = sound_bytes = 0
    while block := file.read(_LOG_BLOCK):
        at, view = 0, memoryview(block)
        while not has_ended and at + _LOG_HEADER.size <= len(block):
            checksum, length, kind = _LOG_HEADER.unpack_from(block, at)
            start, end = at + _LOG_HEADER.size, at + _LOG_HEADER.size + length
            if kind == _PADDING:  # old versions leave zeros at the end
                has_ended = True
                break
            if len(block) < end <= _LOG_BLOCK:
                raise TornRecord(name, sound_bytes)
            if _checksum(view[start - 1 : end]) != checksum or is_open != (kind >= _MIDDLE):
                if block[end - 1 : end] == b"\0" and _is_blank(block[end:], file):
                    raise TornRecord(name, sound_bytes)  # its last pages never reached the disk
                raise Damage(f"{name} has a wrong checksum")
            record += view[start:end]
            at, is_open = end, kind in (_FIRST, _MIDDLE)
            if not is_open:
                yield memoryview(record).toreadonly()
                record, sound_bytes = bytearray(), block_start + end
        if block[at:].strip(b"\0"):
            raise Damage(f"{name} has a gap") if has_ended else TornRecord(name, sound_bytes)
        block_start += len(block)
    if is_open:
        raise TornRecord(name, sound_bytes)


def _is_blank(rest_of_block: bytes, file: BinaryIO) -> bool:
    """Whether only zeros are left."""
    return not rest_of_block.strip(b"\0") and not file.read().strip(b"\0")


class _Fields:
    def __init__(self, record: memoryview, name: str) -> None:
        self._record, self._name, self._at = record, name, 0

    def remain(self) -> bool:
        return self._at < len(self._record)

    def take(self, size: int) -> memoryview:
        self._at += size
        if self._at > len(self._record):
            raise Damage(f"{self._name} has a broken record")
        return self._record[self._at - size : self._at]

    def number(self) -> int:
        with contextlib.suppress(IndexError):
            number, self._at = _varint(self._record, self._at)
            return number
        raise Damage(f"{self._name} has a broken record")

    def text(self) -> memoryview:
        return self.take(self.number())


class Index(NamedTuple):
    """A table's blocks. Each key is no less than its block's, and no more than the next one's."""

    keys: list[bytes]
    offsets: Sequence[int]
    sizes: Sequence[int]


class TableFile:
    def __init__(self, file: Descriptor, name: str, size: int) -> None:
        self._file, self._name, self._size = file, name, size

    def index(self) -> Index:
        footer = os.pread(self._file.number, _FOOTER_BYTES, max(0, self._size - _FOOTER_BYTES))
        if len(footer) < _FOOTER_BYTES or not footer.endswith(_TABLE_MAGIC):
            raise Damage(f"{self._name} does not end as a table does")
        fields = _Fields(memoryview(footer), self._name)
        _, _, offset, size = (fields.number() for _ in range(4))
        block, end, count = self._block(offset, size)
        # In an index every entry is a restart point, so all can be read at once.
        content, starts = np.frombuffer(block, np.uint8), np.frombuffer(block, "<u4", count, end)
        _, at = _varints(content, starts.astype(np.int64))
        key_sizes, at = _varints(content, at)
        _, key_starts = _varints(content, at)
        offsets, at = _varints(content, key_starts + key_sizes)
        sizes, ends = _varints(content, at)
        if not np.array_equal(ends, np.append(starts[1:], end)):
            raise Damage(f"{self._name} has an index that is not LevelDB's")
        keys = Spans(memoryview(block), key_starts, key_starts + key_sizes - _TAG.size)
        return Index(list(copies(keys)), array("q", offsets.tobytes()), array("q", sizes.tobytes()))

    def entries(self, index: Index, first_block: int, views: bool) -> Iterator[Entry]:
        """From that block to the last. One loop with few calls, since it runs for every record.

        An entry states three lengths: of the start that its key shares with the key before, of
        the rest of its key, and of its value. Most take one byte, and a value's often two.
        """
        read_tag = _TAG.unpack_from
        _, offsets, sizes = index
        for number in range(first_block, len(offsets)):
            block, end, _ = self._block(offsets[number], sizes[number])
            values = memoryview(block) if views else block
            at, key = 0, b""
            while at < end:
                shared, unshared, length = block[at], block[at + 1], block[at + 2]
                if shared | unshared > 0x7F:
                    shared, at = _varint(block, at)
                    unshared, at = _varint(block, at)
                    length, at = _varint(block, at)
                elif length <= 0x7F:
                    at += 3
                elif block[at + 3] <= 0x7F:
                    length = length & 0x7F | block[at + 3] << 7
                    at += 4
                else:
                    length, at = _varint(block, at + 2)
                start = at + unshared
                key, at = key[:shared] + block[at:start], start + length
                yield key[:-8], -read_tag(key, -8)[0], values[start:at]

    def _block(self, offset: int, size: int) -> tuple[bytes, int, int]:
        """A block, where its entries end, and the number of restart points that follow them."""
        if size < 4 or offset + size + _TRAILER_BYTES > self._size:
            raise Damage(f"{self._name} points past its end")
        block = os.pread(self._file.number, size + _TRAILER_BYTES, offset)
        if len(block) < size + _TRAILER_BYTES:
            raise Damage(f"{self._name} has shrunk since it was opened")
        restarts, compression, checksum = _BLOCK_END.unpack_from(block, size - 4)
        if _checksum(memoryview(block)[: size + 1]) != checksum:
            raise Damage(f"{self._name} has a wrong checksum")
        if compression == _SNAPPY:
            import cramjam

            block = bytes(cramjam.snappy.decompress_raw(memoryview(block)[:size]))
            size, restarts = len(block), int.from_bytes(block[-4:], "little")
        elif compression != _PLAIN:
            raise Damage(f"{self._name} has another compression than snappy")
        return block, size - 4 * (restarts + 1), restarts


def _checksum(content: Buffer) -> int:
    """CRC-32C, turned and shifted as LevelDB stores it."""
    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _varint(content: Buffer, at: int) -> tuple[int, int]:
    """A number, and the place after it."""
    number = shift = 0
    while (byte := content[at]) > 0x7F:
        number, shift, at = number | (byte & 0x7F) << shift, shift + 7, at + 1
    return number | byte << shift, at + 1


def _varints(content: Array, at: Array) -> tuple[Array, Array]:
    """`_varint` at many places."""
    numbers, goes_on = np.zeros(len(at), np.int64), np.ones(len(at), bool)
    for shift in range(0, 63, 7):
        byte = content.take(at, mode="clip").astype(np.int64) * goes_on
        numbers |= (byte & 0x7F) << shift
        at, goes_on = at + goes_on, byte > 0x7F
        if not goes_on.any():
            break
    return numbers, at
