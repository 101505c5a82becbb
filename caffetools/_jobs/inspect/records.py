"""Single records: listed, or looked up by key or by index."""

import dataclasses
import itertools
import os
from collections.abc import Generator, Iterable, Iterator

from caffetools._jobs.record_facts import form_of, format_of
from caffetools._parallel import Progress, no_progress
from caffetools._staging import StrPath, refuse_overlap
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
    channel_means: list[float] | None = None


def list_records(
    path: StrPath,
    *,
    backend: str | None = None,
    limit: int | None = None,
    progress: Progress = no_progress,
) -> Generator[Row]:
    with Reader(path, backend=backend) as reader, capturing_codec_messages():
        views = ReaderViews(reader)
        total = views.known_count
        records = itertools.chain.from_iterable(views.chunks(1 << 18))
        for index, (key, value) in enumerate(itertools.islice(records, limit)):
            if not index % 1000:
                progress(index, total)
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
    path: StrPath, which: bytes | int, *, backend: str | None = None, sheet: StrPath | None = None
) -> Detail:
    """One record by key or by index, decoded. `sheet` gets its picture, at its own size."""
    from caffetools._jobs.inspect.sheet import check_picture_name, viewable, write_picture
    from caffetools.io._images import record_planes

    if sheet:
        refuse_overlap([sheet], [path])
        check_picture_name(sheet)
    with Reader(path, backend=backend) as reader:
        key = which if isinstance(which, bytes) else _key_at(reader, which)
        if (value := reader.get(key)) is None:
            first = [f" Its first is '{os.fsdecode(k)}'." for k in keys_at(reader, [0])]
            raise DatabaseError(f"{path} has no key '{os.fsdecode(key)}'.{''.join(first)}")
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
    detail.channel_means = planes.mean((1, 2), float).tolist()
    if sheet:
        write_picture(sheet, viewable(planes))
    return detail


def _key_at(reader: Reader, index: int) -> bytes:
    for key in keys_at(reader, [index]):
        return key
    raise DatabaseError(
        f"{reader.path} has no index {index}: its count is {len(reader):,}, and the first is 0."
    )


def keys_at(reader: Reader, ascending: Iterable[int]) -> Iterator[bytes]:
    """Keys by their position. The numbers in keys are no guide, since they can have gaps."""
    keys, position = reader.keys(), 0
    for index in ascending:
        yield from itertools.islice(keys, index - position, index - position + 1)
        position = index + 1
