"""Single records: listed, or looked up by key or by index."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from caffetools._analysis.contents import float32_values
from caffetools._base.reports import Report
from caffetools._base.types import Array
from caffetools._formats.access import scan
from caffetools._formats.chunks import Chunk, Codec
from caffetools._formats.lists.class_names import ClassNames
from caffetools._formats.source import Source
from caffetools._formats.wrappers import Limited
from caffetools._jobs.inspect.names import shown_names
from caffetools._jobs.inspect.options import InspectOptions
from caffetools.errors import DatabaseError, FormatError
from caffetools.io._images.record_facts import form_of, format_of
from caffetools.io._mean import channel_means
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.record import Record

Draw = Callable[[Array], object]


@dataclasses.dataclass
class BoxRow(Report):
    label: int
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    difficult: bool
    problem: str | None


@dataclasses.dataclass
class Row(Report):
    key: str
    label: int | None = None
    shape: list[int] | None = None
    bytes: int = 0
    format: str | None = None
    error: str | None = None
    labels: list[float] | None = None  # where `label` alone does not tell
    boxes: list[BoxRow] | None = None
    dialect: str | None = None
    more: str | None = None
    floats: list[float] | None = None  # beside the image

    _only_if_set = ("labels", "boxes", "dialect", "more", "floats")


@dataclasses.dataclass
class Detail(Row):
    min: float | None = None
    max: float | None = None
    mean: list[float] | None = None
    _names: ClassNames | None = dataclasses.field(default=None, compare=False)


@dataclasses.dataclass
class Rows(Report):
    rows: list[Row]


def list_records(source: Source, options: InspectOptions) -> Rows:
    report = Rows([])
    for chunk in scan(source, options.progress):
        for key, item in zip(chunk.keys, chunk.items, strict=True):
            row = Row(os.fsdecode(bytes(key)))
            try:
                row.format, shape = form_of(_parse(chunk.codec, item, row))
                row.shape = list(shape)
            except FormatError as error:
                row.error = str(error)
            (options.on_row or report.rows.append)(row)
    return report


def _parse(codec: Codec, item: Any, row: Row) -> Record:
    """The record, with its label and its size noted in `row`."""
    row.bytes = len(item) if codec.holds_values else 0
    record = codec.parse(item)
    row.label, row.dialect, row.more = record.label, record.dialect, record.more
    row.labels = list(record.labels) if record.labels else None
    row.floats = float32_values(record.floats) if record.floats else None
    if record.boxes is not None:
        row.boxes = [BoxRow(*box, box_problem(box)) for box in record.boxes]
    if not codec.holds_values:
        row.bytes = len(record.encoded or b"") if record.pixels is None else record.pixels.nbytes
    return record


def show_record(source: Source, options: InspectOptions, draw: Draw | None) -> Detail:
    """One record by key or by index, decoded. `draw` gets its picture, at its own size."""
    from caffetools.io._images.codecs import record_planes  # which loads OpenCV

    chunk = _by_key(source, options.key) if options.index is None else _at(source, options.index)
    names = shown_names(source, options.class_names)
    detail = Detail(os.fsdecode(bytes(chunk.keys[0])), _names=names)
    try:
        record = _parse(chunk.codec, chunk.items[0], detail)
        detail.format = format_of(record)
        planes, detail.error = record_planes(record)
    except FormatError as error:
        if draw:
            raise FormatError(f"{chunk.where(0)}: {error}, so there is no picture.") from None
        detail.error = str(error)
        return detail
    detail.shape, detail.mean = list(planes.shape), channel_means(planes)
    detail.min, detail.max = planes.min().item(), planes.max().item()
    if draw:
        from caffetools._report.drawing import with_boxes
        from caffetools.io._images.viewing import viewable

        draw(with_boxes(viewable(planes), record.boxes or (), names))
    return detail


def _by_key(source: Source, wanted: object) -> Chunk:
    key = wanted if isinstance(wanted, bytes) else os.fsencode(str(wanted))
    if found := source.storage.find(key):
        return Chunk(source.codec, found.keys, found.items)
    first = next(source.chunks(), None)
    hint = f" Its first is '{os.fsdecode(bytes(first.keys[0]))}'." if first else ""
    raise DatabaseError(f"{source.name} has no key '{os.fsdecode(key)}'.{hint}")


def _at(source: Source, index: int) -> Chunk:
    source = Limited(source, index + 1)  # the keys behind it need no reading
    if index >= len(source):
        raise DatabaseError(
            f"{source.name} has no index {index}: its count is {len(source):,}, and the first is 0."
        )
    return source.take([index])
