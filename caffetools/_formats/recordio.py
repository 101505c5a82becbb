"""MXNet's RecordIO files of images: as im2rec writes them, with boxes, or from InsightFace."""

import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._base.outputs import Outputs
from caffetools._base.types import Array
from caffetools._formats.chunks import Chunk
from caffetools._formats.files import DATASET_FILE, FileDataset, InputFile
from caffetools._formats.reading import Reading
from caffetools._formats.sink import RowKeys, Sink
from caffetools._formats.source import Source
from caffetools.errors import FormatError
from caffetools.io._records.record import IMAGE_START, Box, Record, label_values, labelled

_MAGIC = b"\x0a\x23\xd7\xce"
_FRAME = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)  # a record is split wherever it holds the magic word
_IMAGE_HEAD = struct.Struct("<IfQ8x")  # a count of the labels that follow, or the one label; an id
_HEAD_AND_TWO_LABELS = struct.Struct("<IfQ8xff")
_BOX_VALUES = 5  # a class and four corners
_FIRST_RECORDS = 10  # to see what a file holds
_NOUN = "a RecordIO file"


class _Head(NamedTuple):
    """What a record's first bytes say."""

    start: int
    end: int
    has_payload: bool
    label_count: int
    label: float
    id: int
    first: float  # of the labels that follow
    second: float

    @property
    def may_hold_boxes(self) -> bool:
        """Such labels start with the length of their header, and that of each object."""
        header, each = self.first, self.second
        if not (header.is_integer() and each.is_integer() and each >= _BOX_VALUES):
            return False
        return 2 <= header <= self.label_count and (self.label_count - header) % each == 0


def _heads(file: InputFile) -> Iterator[_Head]:
    offset, start, number, is_split = 0, 0, 0, False
    with open(file.path(), "rb") as frames:
        while offset < file.size or is_split or not offset:
            frames.seek(offset)
            magic, word = _FRAME.unpack(frames.read(_FRAME.size).ljust(_FRAME.size, b"\xff"))
            part, length = divmod(word, 1 << _LENGTH_BITS)
            offset += _FRAME.size + length + -length % 4
            if magic != _MAGIC and frames.tell() < file.size:
                raise file.is_not(_NOUN, f"record {number:,} lacks the magic number")
            if magic != _MAGIC or offset > file.size:
                raise file.is_not(_NOUN, f"it is cut short in record {number:,}")
            if part not in ((_MIDDLE, _LAST) if is_split else (_WHOLE, _FIRST)):
                raise file.is_not(_NOUN, f"the parts of record {number:,} are damaged")
            if not is_split:
                size = _HEAD_AND_TWO_LABELS.size
                fields = _HEAD_AND_TWO_LABELS.unpack(frames.read(size).ljust(size, b"\0"))
            is_split = part in (_FIRST, _MIDDLE)
            if not is_split:
                has_payload = part != _WHOLE or length > _IMAGE_HEAD.size + 4 * fields[0]
                yield _Head(start, offset, has_payload, *fields)
                start, number = offset, number + 1


class RecordIoSource(FileDataset):
    """The records' places come from one walk over the file, so it needs no .idx."""

    format = "recordio"

    def __init__(self, path: str, reading: Reading) -> None:
        super().__init__(path, [path])
        self._starts, self._ends = array("q"), array("q")
        self._has_one_label = True  # every record, so that none needs a second look
        self._has_boxes, self._has_faces = True, False
        bare_ids: dict[int, int] = {}  # of the records that hold only labels, by index
        identities = None
        has_an_object = False
        for head in _heads(self.files[0]):
            if head.label_count >= 2 and not head.has_payload:
                bare_ids[len(self._starts)] = head.id
                if head.id == 0:
                    identities = head.first, head.second
            self._starts.append(head.start)
            self._ends.append(head.end)
            is_class = not head.label_count and head.label.is_integer() and abs(head.label) < 2**31
            self._has_one_label &= is_class
            self._has_boxes = self._has_boxes and head.may_hold_boxes
            has_an_object |= head.label_count > head.first
        self._has_boxes &= has_an_object
        if identities:
            self._drop_index_records(bare_ids, *identities)
        first = self.take(range(min(len(self), _FIRST_RECORDS))).each(self._image_and_labels)
        if all(isinstance(record, FormatError) for record in first):
            raise FormatError(f"{path} is {_NOUN}, but not of images, as those of im2rec are.")

    def _drop_index_records(self, bare_ids: dict[int, int], first: float, end: float) -> None:
        """InsightFace's record 0 bounds the ids of the records that list each identity's images."""
        dropped = [index for index, own in bare_ids.items() if not own or first <= own < end]
        self._starts = array("q", np.delete(self._starts, dropped).tobytes())
        self._ends = array("q", np.delete(self._ends, dropped).tobytes())
        self._has_faces, self._has_boxes = True, False

    def __len__(self) -> int:
        return len(self._starts)

    def extras(self, items: Sequence[int]) -> set[str]:
        return set() if self._has_one_label else super().extras(items)

    @property
    def has_only_images(self) -> bool:
        """Whether some of its records make a sound file. InsightFace's need their index records."""
        return not self._has_faces

    def frames(self, item: int) -> bytes:
        """A record as the file has it."""
        start = self._starts[item]
        return bytes(self.opened(0).read(start, self._ends[item] - start))

    def _image_and_labels(self, item: int) -> tuple[memoryview, Array]:
        payload = _joined(self.frames(item))
        count = _IMAGE_HEAD.unpack_from(payload.ljust(_IMAGE_HEAD.size, b"\0"))[0]
        image = memoryview(payload)[_IMAGE_HEAD.size + 4 * count :]
        if not IMAGE_START.match(image):
            raise FormatError("a RecordIO record that holds no image")
        return image, np.frombuffer(payload, "<f4", count or 1, _IMAGE_HEAD.size if count else 4)

    def parse(self, item: int) -> Record:
        image, labels = self._image_and_labels(item)
        if self._has_one_label:
            return Record(int(labels[0]), None, image)
        if self._has_boxes:
            return Record(-1, None, image, annotated=True, boxes=_boxes(labels))
        if self._has_faces and len(labels) == 2:  # the second only says that it is a face's record
            labels = labels[:1]
        return labelled(Record(0, None, image), label_values(labels))


class RecordIoSink(Sink):
    """It takes only another such file's records, unchanged. MXNet shuffles by the .idx."""

    format = "recordio"
    needs_keys = False

    def __init__(self, outputs: Outputs, path: str) -> None:
        self._file = outputs.open(path, DATASET_FILE)
        self._index = outputs.open(os.path.splitext(path)[0] + ".idx", DATASET_FILE)
        self._count = 0

    @staticmethod
    def takes_part_of(source: Source) -> bool:
        return isinstance(source, RecordIoSource) and source.has_only_images

    def loses(self, chunk: Chunk) -> set[str]:
        return set()

    def encode(self, chunk: Chunk) -> tuple[bytes, ...]:
        assert isinstance(chunk.codec, RecordIoSource)
        return tuple(map(chunk.codec.frames, chunk.items))

    def write(self, rows: RowKeys, encoded: Sequence[bytes]) -> None:
        for frames in encoded:
            self._index.write(b"%d\t%d\n" % (self._count, self._file.tell()))
            self._file.write(frames)
            self._count += 1

    def finish(self) -> None:
        self._file.flush()


def _boxes(labels: Array) -> tuple[Box, ...]:
    """MXNet's class k is k + 1, since SSD keeps 0 for the background. The class -1 is padding."""
    header, each, boxes = int(labels[0]), int(labels[1]), []
    for label, xmin, ymin, xmax, ymax, *rest in labels[header:].reshape(-1, each).tolist():
        if label == -1:
            continue
        if not (0 <= label < 2**24 and label.is_integer()):
            raise FormatError("a detection record with a box whose class is no whole number")
        if not all(-1 <= corner <= 2 for corner in (xmin, ymin, xmax, ymax)):
            raise FormatError("a detection record whose corners are not shares of the image's size")
        boxes.append(Box(int(label) + 1, xmin, ymin, xmax, ymax, difficult=rest == [1]))
    return tuple(boxes)


def _joined(frames: bytes) -> bytes:
    parts, offset = [], 0
    while offset + _FRAME.size <= len(frames):
        length = _FRAME.unpack_from(frames, offset)[1] % (1 << _LENGTH_BITS)
        offset += _FRAME.size
        parts.append(frames[offset : offset + length])
        offset += length + -length % 4
    return _MAGIC.join(parts)
