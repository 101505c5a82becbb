"""Single records: listed, or looked up by key or by index."""

import dataclasses
import itertools
import os
from collections.abc import Generator, Iterable, Iterator

from caffetools._jobs.output_folder import check_outside
from caffetools._jobs.record_facts import form_of, format_of
from caffetools._jobs.scan import scan
from caffetools._parallel import Progress, no_progress
from caffetools._staging import StrPath
from caffetools.db._reader import Reader, ReaderViews
from caffetools.errors import DatabaseError, FormatError
from caffetools.io._codec_log import capturing_codec_messages
from caffetools.io._wire import Buffer, Shape, parse_record


@dataclasses.dataclass
class Row:
    key: str
    label: int | None = None
    shape: Shape | None = None
    bytes: int = 0
    format: str | None = None
    error: str | None = None


@dataclasses.dataclass
class Detail(Row):
    min: float | None = None
    max: float | None = None
    mean: list[float] | None = None


def list_records(
    path: StrPath,
    *,
    backend: str | None = None,
    limit: int | None = None,
    progress: Progress = no_progress,
) -> Generator[Row]:
    with Reader(path, backend=backend) as reader, capturing_codec_messages():
        for key, value in itertools.chain.from_iterable(scan(reader, limit, progress)):
            yield _row(bytes(key), value)


def _row(key: bytes, value: Buffer) -> Row:
    row = Row(os.fsdecode(key), bytes=len(value))
    try:
        record = parse_record(value)
        row.label = record.label
        row.format, row.shape = form_of(record)
    except FormatError as error:
        row.error = str(error)
    return row


def show_record(
    path: StrPath,
    which: bytes | int,
    *,
    backend: str | None = None,
    sheet: StrPath | None = None,
    progress: Progress = no_progress,
) -> Detail:
    """One record by key or by index, decoded. `sheet` gets its picture, at its own size."""
    import numpy as np

    from caffetools.io._images import record_planes
    from caffetools.io._sheet import check_picture_name, viewable, write_picture

    if sheet:
        check_outside(sheet, [path])
        check_picture_name(sheet)
    with Reader(path, backend=backend) as reader:
        key = which if isinstance(which, bytes) else _key_at(reader, which, progress)
        key, value = _find(reader, key)
    detail = Detail(os.fsdecode(key), bytes=len(value))
    try:
        record = parse_record(value)
        detail.label, detail.format = record.label, format_of(record)
        with capturing_codec_messages():
            planes, detail.error = record_planes(record)
    except FormatError as error:
        if sheet:
            raise FormatError(f"{path}: {detail.key}: {error}, so there is no picture.") from None
        detail.error = str(error)
        return detail
    detail.shape, detail.min, detail.max = planes.shape, planes.min().item(), planes.max().item()
    with np.errstate(invalid="ignore"):  # infinities of both signs
        detail.mean = planes.mean((1, 2), float).tolist()
    if sheet:
        write_picture(sheet, viewable(planes))
    return detail


def _find(reader: Reader, key: bytes) -> tuple[bytes, bytes]:
    """A record by its whole key, or by the number that Caffe put before its path."""
    if (value := reader.get(key)) is not None:
        return key, value
    first = next(reader.keys(), b"")
    if key.isdigit():
        first_number = first.partition(b"_")[0]
        number = key.zfill(len(first_number) if first_number.isdigit() else 8)
        for chunk in ReaderViews(reader).chunks(1, keys=(number, number + b"`")):  # ` follows _
            found = bytes(chunk[0][0])
            if found.partition(b"_")[0] == number:
                return found, bytes(chunk[0][1])
    hint = f" Its first is '{os.fsdecode(first)}'." if first else ""
    raise DatabaseError(f"{reader.path} has no key '{os.fsdecode(key)}'.{hint}")


def _key_at(reader: Reader, index: int, progress: Progress) -> bytes:
    """Neither backend has an index by position, so this steps over the keys before it."""
    stops = range(index % 1000, index + 1, 1000)
    for stop, key in zip(stops, keys_at(reader, stops), strict=False):
        if stop == index:
            return key
        progress(stop, index)
    raise DatabaseError(
        f"{reader.path} has no index {index}: its count is {len(reader):,}, and the first is 0."
    )


def keys_at(reader: Reader, ascending: Iterable[int]) -> Iterator[bytes]:
    """Keys by their position. The numbers in keys are no guide, since they can have gaps."""
    keys, position = reader.keys(), 0
    for index in ascending:
        if (key := next(itertools.islice(keys, index - position, None), None)) is None:
            return
        yield key
        position = index + 1
