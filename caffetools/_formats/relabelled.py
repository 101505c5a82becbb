"""Other labels for the same records, with no image decoded and no field lost."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from caffetools import proto
from caffetools._base.types import Batch, Buffer
from caffetools._formats.chunks import Codec, Sample
from caffetools.errors import FormatError
from caffetools.io._records.dialects import DATUM_LABEL
from caffetools.io._records.record import Record
from caffetools.io._records.wire import parse_record
from caffetools.io._records.wire_fields import BYTES, VARINT, bytes_field, fields_of, varint

if TYPE_CHECKING:
    from caffetools.io._images.codecs import Colour

_DATUM, _GROUP = 1, 3  # fields of an AnnotatedDatum


class Relabelling:
    """Each class's new label, or None to drop it. A class that is not named stays as it is."""

    def __init__(self, new: Mapping[int, int | None]) -> None:
        self.new = new
        self.dropped = {old for old, label in new.items() if label is None}
        self.seen: set[int] = set()  # the old classes that it has met
        self.makes_background = False  # whether it has given boxes SSD's class 0

    def merge(self, other: Self) -> None:
        self.seen |= other.seen
        self.makes_background |= other.makes_background

    def __call__(self, label: int) -> int:
        """The records of a dropped class are gone before this."""
        self.seen.add(label)
        new = self.new.get(label)
        return label if new is None else new

    def of_record(self, record: Record) -> Record:
        if record.labels:
            raise FormatError("it has several or fractional labels, which --relabel cannot map")
        if record.boxes is None:
            return record._replace(label=self(record.label))
        labels = [self._of_box(box.label) for box in record.boxes]
        pairs = zip(record.boxes, labels, strict=True)
        boxes = tuple(box._replace(label=label) for box, label in pairs if label is not None)
        return record._replace(boxes=boxes)

    def _of_box(self, label: int) -> int | None:
        new = self(label)
        self.makes_background |= new == 0 and label != 0
        return None if label in self.dropped else new

    def of_value(self, value: Buffer) -> Buffer:
        record = parse_record(value)
        if record.boxes is not None:
            return self._of_boxes(value)
        if (label := self.of_record(record).label) == record.label:
            return value
        if record.dialect and "Datum" not in record.dialect:
            raise FormatError(f"{record.dialect}: add --encoded or --raw, which make a Datum of it")
        if not record.annotated:
            return _with_label(value, label)
        return b"".join(
            bytes_field(_DATUM, _with_label(field.content, label))
            if field[:2] == (_DATUM, BYTES)
            else field.whole
            for field in fields_of(value)
        )

    def _of_boxes(self, value: Buffer) -> bytes:
        """SSD has one group for each class, whose boxes are numbered from 0."""
        others, groups = [], dict[int, Any]()
        for field in fields_of(value):
            if field[:2] != (_GROUP, BYTES):
                others.append(field)
                continue
            group = proto.AnnotationGroup.FromString(bytes(field.content))
            if (label := self._of_box(group.group_label)) is None:
                continue
            group.group_label = label
            if (merged := groups.setdefault(label, group)) is not group:
                first = max((box.instance_id for box in merged.annotation), default=-1) + 1
                for number, box in enumerate(group.annotation, first):
                    box.instance_id = number
                merged.MergeFrom(group)
        return b"".join(
            [field.whole for field in others if field.number < _GROUP]
            + [bytes_field(_GROUP, group.SerializeToString()) for group in groups.values()]
            + [field.whole for field in others if field.number >= _GROUP]
        )


def _with_label(datum: Buffer, label: int) -> bytes:
    """In the place where protobuf writes it."""
    fields = list(fields_of(datum))
    return b"".join(
        [field.whole for field in fields if field.number < DATUM_LABEL]
        + [varint(DATUM_LABEL << 3 | VARINT), varint(label)]
        + [field.whole for field in fields if field.number > DATUM_LABEL]
    )


class Relabelled(Codec):
    def __init__(self, inner: Codec, relabelling: Relabelling) -> None:
        self._inner, self._relabelling = inner, relabelling

    def parse(self, item: Any) -> Record:
        return self._relabelling.of_record(self._inner.parse(item))

    def value(self, item: Any) -> Buffer:
        return self._relabelling.of_value(self._inner.value(item))

    def sample(self, item: Any, colour: "Colour") -> Sample:
        sample = self._inner.sample(item, colour)
        return sample._replace(label=self._relabelling(sample.label))

    def stack(self, items: Sequence[Any]) -> tuple[Batch, Sequence[int]] | None:
        stacked = self._inner.stack(items)
        return stacked and (stacked[0], list(map(self._relabelling, stacked[1])))

    def place(self, key: bytes, item: Any) -> str:
        return self._inner.place(key, item)

    def extras(self, items: Sequence[Any]) -> set[str]:
        return self._inner.extras(items)

    def lost_in_values(self, items: Sequence[Any]) -> set[str]:
        return self._inner.lost_in_values(items)
