"""What a record is, learned without decoding its image."""

from collections.abc import Sequence
from typing import NamedTuple

from caffetools.io._headers import read_header
from caffetools.io._wire import Buffer, Record, Shape, stack_raw

_SMALL_RECORD_BYTES = 16 << 10  # above this, copying a record costs more than parsing it
_USUAL_NAMES = {"jpeg": "jpg", "mpo": "jpg", "jpeg2000": "jp2"}
OTHER_FORMAT = "other"


class Form(NamedTuple):
    format: str  # raw, float, or the format of the encoded file
    shape: Shape


def format_of(record: Record) -> str:
    if record.pixels is not None:
        return "raw" if record.pixels.dtype.kind == "u" else "float"
    header = read_header(record.encoded or b"")
    return _USUAL_NAMES.get(header.format, header.format) if header else OTHER_FORMAT


def form_of(record: Record) -> Form:
    """The format and the shape that Caffe will see. Raises ImageError if that cannot be told."""
    if record.pixels is not None:
        return Form(format_of(record), record.pixels.shape)
    if header := read_header(record.encoded or b""):
        shape = (header.channels, header.height, header.width)
        return Form(_USUAL_NAMES.get(header.format, header.format), shape)

    from caffetools.io._images import record_planes

    return Form(OTHER_FORMAT, record_planes(record)[0].shape)


def small_raw_facts(values: Sequence[Buffer]) -> tuple[Form, list[int]] | None:
    """The one form and the labels of a chunk of small raw records; None for any other chunk."""
    stacked = stack_raw(values) if len(values[0]) <= _SMALL_RECORD_BYTES else None
    return (Form("raw", stacked[0].shape[1:]), stacked[1]) if stacked else None
