"""--relabel: other classes for the same records, with no image decoded and no field lost."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from caffetools import proto
from caffetools._base.types import Batch, Buffer, StrPath
from caffetools._formats.source import Codec, Sample
from caffetools.errors import FormatError
from caffetools.io._records.dialects import DATUM_LABEL
from caffetools.io._records.wire import Record, parse_record
from caffetools.io._records.wire_fields import BYTES, VARINT, bytes_field, fields_of, varint
from caffetools.io._text_files import display_name, read_lines

if TYPE_CHECKING:
    from caffetools.io._images.codecs import Colour

_CLASS = r"""["']?([-+]?[0-9]{1,10})(?:\.0+)?["']?"""
_GAP = r"(?:\s*(?:[,;:=|]|[-=]>)\s*|\s+)"
_LINE = re.compile(rf"""{_CLASS}{_GAP}(?:{_CLASS}|["']?[-\u2013\u2014]["']?)[\s,;]*""")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #REF!
_DIGIT = re.compile(r"\d")
_NEW_FIRST = re.compile(r"(?i)\W*(new|to|target)(?![a-z])")
_DATUM, _GROUP = 1, 3  # fields of an AnnotatedDatum


class Relabelling:
    """A class that the file does not name stays as it is."""

    def __init__(self, path: StrPath, encoding: str | None) -> None:
        self.name = display_name(path)
        self.new: dict[int, int | None] = {}
        self.seen: set[int] = set()
        self.makes_background = False
        lines = [_COMMENT.sub("", line).strip(",; \t\r\n") for line in read_lines(path, encoding)]
        rules = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        # A spreadsheet's heading, as in `old,new`. Names on every line are an error.
        if len(rules) > 1 and not _DIGIT.search(rules[0][1]) and _DIGIT.search(rules[1][1]):
            heading = rules.pop(0)[1]
            if _NEW_FIRST.match(heading):
                raise FormatError(f"{self.name}: the old class comes first, and then the new one.")
        for number, line in rules:
            self._add(f"{self.name}:{number}", line)
        if not self.new:
            raise FormatError(f"{self.name} has no line `old new`, so it would change nothing.")
        self.dropped = {old for old, new in self.new.items() if new is None}

    def _add(self, where: str, line: str) -> None:
        match = _LINE.fullmatch(line)
        if not match or any(abs(int(number)) >= 2**31 for number in match.groups("0")):
            raise FormatError(
                f"{where}: a line is `old new`, two class numbers, or `old -` to drop a class, "
                f"but this is '{line[:60]}'."
            )
        old, new = int(match[1]), int(match[2]) if match[2] else None
        if self.new.setdefault(old, new) != new:
            raise FormatError(f"{where}: an earlier line gives class {old} another fate.")

    def __call__(self, label: int) -> int:
        """Records and boxes of a dropped class are gone before this."""
        self.seen.add(label)
        new = self.new.get(label)
        return label if new is None else new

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

    def of_record(self, record: Record) -> Record:
        if record.labels:
            raise FormatError("it has several or fractional labels, which --relabel cannot map")
        if record.boxes is None:
            return record._replace(label=self(record.label))
        return record  # only a database holds boxes, and it takes values

    def _of_boxes(self, value: Buffer) -> bytes:
        """SSD has one group for each class, whose boxes are numbered from 0."""
        others, groups = [], dict[int, Any]()
        for field in fields_of(value):
            if field[:2] != (_GROUP, BYTES):
                others.append(field)
                continue
            group = proto.AnnotationGroup.FromString(bytes(field.content))
            label = self(group.group_label)
            if group.group_label in self.dropped:
                continue
            self.makes_background |= label == 0 and group.group_label != 0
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

    def checked(self, item: Any) -> Record:
        return self._relabelling.of_record(self._inner.checked(item))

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
