"""MXNet's RecordIO files of images, as im2rec writes them."""

import struct
from array import array
from collections.abc import Sequence

import numpy as np

from caffetools._formats.files import FileDataset
from caffetools._formats.source import Reading
from caffetools.errors import FormatError
from caffetools.io._records.wire import IMAGE_START, Record, label_values, labelled

_MAGIC = b"\x0a\x23\xd7\xce"
_FRAME = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)  # a record is split wherever it holds the magic word
_LABELS = struct.Struct("<If")  # a count of the labels that follow the head, or else the one label
_IMAGE_HEAD = struct.Struct("<If16x")  # with two ids
_FIRST_RECORDS = 10  # some files start with records that index the others
_NOUN = "a RecordIO file"


class RecordIoSource(FileDataset):
    """The records' places come from one walk over the file, so it needs no .idx."""

    format = "recordio"

    def __init__(self, path: str, reading: Reading) -> None:
        super().__init__(path, [path])
        self._starts = array("q", [0])
        self._has_one_label = True  # every record, so that none needs a second look
        file, offset, is_split = self.files[0], 0, False
        with open(path, "rb") as frames:
            while offset < file.size or is_split or not offset:
                frames.seek(offset)
                magic, word = _FRAME.unpack(frames.read(_FRAME.size).ljust(_FRAME.size, b"\xff"))
                part, length = divmod(word, 1 << _LENGTH_BITS)
                offset += _FRAME.size + length + -length % 4
                if magic != _MAGIC and frames.tell() < file.size:
                    raise file.is_not(_NOUN, f"record {self.size():,} lacks the magic number")
                if magic != _MAGIC or offset > file.size:
                    raise file.is_not(_NOUN, f"it is cut short in record {self.size():,}")
                if part not in ((_MIDDLE, _LAST) if is_split else (_WHOLE, _FIRST)):
                    raise file.is_not(_NOUN, f"the parts of record {self.size():,} are damaged")
                if not is_split and self._has_one_label:
                    count, label = _LABELS.unpack(frames.read(_LABELS.size).ljust(_LABELS.size))
                    self._has_one_label = not count and label.is_integer() and abs(label) < 2**31
                if not (is_split := part in (_FIRST, _MIDDLE)):
                    self._starts.append(offset)
        first = self.take(range(min(self.size(), _FIRST_RECORDS))).each(self.parse)
        if all(isinstance(record, FormatError) for record in first):
            raise FormatError(f"{path} is {_NOUN}, but not of images, as those of im2rec are.")

    def size(self) -> int:
        return len(self._starts) - 1

    def extras(self, items: Sequence[int]) -> set[str]:
        return set() if self._has_one_label else super().extras(items)

    def parse(self, item: int) -> Record:
        start, end = self._starts[item : item + 2]
        payload = _joined(self.opened(0).read(start, end - start))
        count, label = _IMAGE_HEAD.unpack_from(payload.ljust(_IMAGE_HEAD.size, b"\0"))
        image = memoryview(payload)[_IMAGE_HEAD.size + 4 * count :]
        if not IMAGE_START.match(image):
            raise FormatError("a RecordIO record that holds no image")
        labels: Sequence[float] = [label]
        if count or not label.is_integer():
            offset = _IMAGE_HEAD.size if count else 4
            labels = label_values(np.frombuffer(payload, "<f4", count or 1, offset))
        return labelled(Record(0, None, image), labels)


def _joined(frames: bytes) -> bytes:
    parts, offset = [], 0
    while offset + _FRAME.size <= len(frames):
        length = _FRAME.unpack_from(frames, offset)[1] % (1 << _LENGTH_BITS)
        offset += _FRAME.size
        parts.append(frames[offset : offset + length])
        offset += length + -length % 4
    return _MAGIC.join(parts)
