"""Records that are ready to be stored, and how a Sink reads them."""

import dataclasses
from collections.abc import Sequence

from caffetools._base.types import Buffer, Shape
from caffetools._formats.chunks import Codec
from caffetools.io._record_values import serialize_record
from caffetools.io._records.record import Record
from caffetools.io._records.wire import parse_record

Content = Record | Buffer  # a Buffer is a database's value


@dataclasses.dataclass(slots=True)
class Made:
    """What became of one entry of a list, or of one stored record."""

    content: Content = b""
    shape: Shape = (0, 0, 0)  # as Caffe will read it
    target: Content = b""  # its mask, target image or numbers, for the second output
    error: str | None = None  # why there is no record
    damage: str | None = None  # of a file that was stored all the same
    notices: Sequence[str] = ()
    doubts: Sequence[str] = ()  # about its annotation
    unknown_classes: Sequence[str] = ()  # in its annotation, but not in the label map
    stamp: int = 0  # of its files, so that --resume can tell when they have changed
    memo: bytes = b""  # for the note of --update
    is_reused: bool = False
    nbytes: int = 0  # about, by which workers' shares are sized


class Ready(Codec):
    """Its items are the `content` or the `target` of made records."""

    def __init__(self, *, holds_values: bool = False) -> None:
        self.holds_values = holds_values

    def parse(self, item: Content) -> Record:
        return item if isinstance(item, Record) else parse_record(item)

    def value(self, item: Content) -> Buffer:
        return serialize_record(item) if isinstance(item, Record) else item

    def place(self, key: bytes, item: Content) -> str:
        return f"record '{key.decode(errors='replace')}'"

    def extras(self, items: Sequence[Content]) -> set[str]:
        records = (item for item in items if isinstance(item, Record))
        return {name for record in records for name in record.extras()}
