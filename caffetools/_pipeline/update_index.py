"""What --update remembers of each line, and finding the records that are still good.

As in Git's index, a file whose size, dates and inode are the same is not read. Any other is read
and hashed, and only one with other content is decoded.
"""

import dataclasses
import hashlib
import struct
import time
import zlib
from typing import NamedTuple

import numpy as np

from caffetools._base.packed import HashIndex
from caffetools._base.types import Buffer
from caffetools._formats.keys import numbered_key
from caffetools._formats.lists.image_list import ImageList
from caffetools.db._reader import Reader, ReaderViews
from caffetools.io._image_files import Stamp
from caffetools.io._images.recode import NOTICES, Recoded
from caffetools.io._records.wire import parse_record

MEMO = struct.Struct("<QQ16s9I4x")
_SECOND = 1_000_000_000
_CLOCK_TICK = _SECOND // 50
_NOTICE_BITS = {name: 1 << bit for bit, name in enumerate(NOTICES)}


class Memo(NamedTuple):
    """One line of the list. A line that gave no sound record has no name, so nothing finds it."""

    name: int = 0  # a hash of its pictures' paths
    stamp: int = 0  # a hash of its files' stamps, or 0 if those prove nothing
    digest: bytes = b""  # of its pictures' content
    number: int = 0  # in its key
    checksum: int = 0
    label_checksum: int = 0
    channels: int = 0
    height: int = 0
    width: int = 0
    source_height: int = 0
    source_width: int = 0
    notices: int = 0


def checksum(key: Buffer, value: Buffer) -> int:
    return zlib.crc32(value, zlib.crc32(key)) if len(value) else 0


def checksum_totals(memos: bytes) -> list[int]:
    """The sums over the records of the database, and over those of the --label_db."""
    words = np.frombuffer(memos, "<u4").reshape(-1, MEMO.size // 4)
    return [int(words[:, column].sum(dtype=np.uint64)) for column in (9, 10)]


def strict_stamp(stamps: list[Stamp]) -> int:
    """A hash of files' stamps, or 0 if one is so new that it could change and keep its dates."""
    now = time.time_ns()
    for _, _, changed, _ in stamps:
        if abs(now - changed) < (_CLOCK_TICK if changed % _SECOND else 2 * _SECOND):
            return 0
    return _hash(repr(stamps).encode())


def _hash(text: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


@dataclasses.dataclass
class Recalled:
    """A line's earlier record if that is still good, and otherwise its files."""

    name: int
    stamp: int
    digest: bytes = b""
    files: list[bytes] = dataclasses.field(default_factory=list)
    image: Recoded | None = None
    mask_record: bytes = b""
    notices: list[str] = dataclasses.field(default_factory=list)

    def memo(
        self, key: bytes, value: bytes, label_value: bytes, image: Recoded, notices: list[str]
    ) -> bytes:
        number = int(key.partition(b"_")[0])
        name = 0 if image.damage else self.name  # so that its damage is named again
        sums = checksum(key, value), checksum(key, label_value)
        bits = sum(_NOTICE_BITS[notice] for notice in set(notices))
        sizes = *image.shape, *image.source_size
        return MEMO.pack(name, self.stamp, self.digest, number, *sums, *sizes, bits)


class Memory:
    def __init__(self, memos: bytes = b"", readers: list[Reader] | None = None) -> None:
        """`readers` are of the database that the memos describe, and of its --label_db."""
        self._memos = memos
        self._views = [ReaderViews(reader) for reader in readers or ()]
        self._index = HashIndex(np.frombuffer(memos, "<u8")[:: MEMO.size // 8].astype(np.uint64))

    def recall(self, entries: ImageList, index: int, stamps: list[Stamp]) -> Recalled:
        """`stamps` gains those of all the line's files, from before any is read."""
        paths = entries.pictures(index)
        stamps += entries.stamps(index)
        name = _hash(b"%d\0%b" % (entries.stack_size, b"\0".join(paths)))
        recalled = Recalled(name, strict_stamp(stamps))
        row = next(self._index.rows(name), None)
        memo = Memo() if row is None else Memo._make(MEMO.unpack_from(self._memos, row * MEMO.size))
        if recalled.stamp and recalled.stamp == memo.stamp:
            recalled.digest = memo.digest
        else:
            recalled.files = entries.read(paths)
            digests = b"".join(hashlib.sha256(file).digest() for file in recalled.files)
            recalled.digest = hashlib.sha256(digests).digest()[:16]
        if recalled.digest == memo.digest:
            self._fetch(recalled, memo, numbered_key(memo.number, paths[0]), bool(entries.masks))
        if recalled.image is None and not recalled.files:
            recalled.files = entries.read(paths)
        return recalled

    def _fetch(self, recalled: Recalled, memo: Memo, key: bytes, has_mask: bool) -> None:
        """Fill in the earlier record, unless it has decayed and must be converted again."""
        value = self._views[0].get_many([key])[0] or b""
        mask = bytes(self._views[1].get_many([key])[0] or b"") if has_mask else b""
        if checksum(key, value) != memo.checksum:
            return
        if has_mask and checksum(key, mask) != memo.label_checksum:
            return
        record = parse_record(value)
        content = bytes(record.encoded or b"") if record.pixels is None else record.pixels
        shape = memo.channels, memo.height, memo.width
        recalled.image = Recoded(content, shape, (memo.source_height, memo.source_width), None)
        recalled.mask_record = mask
        if memo.notices:
            recalled.notices = [name for name, bit in _NOTICE_BITS.items() if memo.notices & bit]

    def memo_of_failure(self, stamps: list[Stamp], cause: str) -> bytes:
        may_pass = "unreadable (" in cause  # a disk's or a network's error
        return MEMO.pack(*Memo(stamp=0 if may_pass else strict_stamp(stamps)))
