"""What a record is, learned without decoding a JPEG or a PNG."""

from typing import NamedTuple

from caffetools._types import Shape
from caffetools.io._headers import read_header
from caffetools.io._wire import Record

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
    header = read_header(record.encoded or b"")
    if not header or not header.is_exact:
        from caffetools.io._images import stored_header

        header = stored_header(record.encoded or b"")
    name = _USUAL_NAMES.get(header.format, header.format) or OTHER_FORMAT
    return Form(name, (header.channels, header.height, header.width))
