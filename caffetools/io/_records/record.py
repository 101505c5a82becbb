"""A record as every format gives it: an image, its label, and whatever else came with it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caffetools import proto
from caffetools._base.types import Array, Buffer
from caffetools._base.wording import shape_text
from caffetools.errors import FormatError

IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*", re.DOTALL
)
# The two of `Record.extras` that are numbers, which `copy --label_dest` can write apart.
SEVERAL_LABELS = "several or fractional labels"
FLOATS_BESIDE_IMAGE = "float_data beside the image"
NUMBER_EXTRAS = frozenset([SEVERAL_LABELS, FLOATS_BESIDE_IMAGE])
_WIDE_TYPES = {2: "uint16 or float16", 4: "float32 or int32", 8: "float64 or int64"}


class Box(NamedTuple):
    """An object in an image. Its corners are shares of the image's width and height."""

    label: int
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    difficult: bool = False


class Record(NamedTuple):
    """A checked Datum: either `pixels` (C×H×W, uint8 or float32) or the `encoded` file."""

    label: int
    pixels: Array | None
    encoded: Buffer | None
    annotated: bool = False  # it came wrapped in SSD's AnnotatedDatum
    boxes: tuple[Box, ...] | None = None  # None unless it is a detection record
    labels: tuple[float, ...] | None = None  # all of them, where `label` alone does not tell
    more: str | None = None  # what else it holds, as in "further tensors"
    dialect: str | None = None  # what it is if Caffe would not read it, as in "a Caffe2 record"
    floats: tuple[float, ...] | None = None  # a Datum's float_data beside its image

    def extras(self) -> list[str]:
        """What is lost where only an image and one whole label are kept."""
        names = ["boxes"] if self.boxes else []
        if self.labels:
            names.append(SEVERAL_LABELS)
        if self.more and self.more not in names:
            names.append(self.more)
        return names


def datum_record(datum: "proto.Datum") -> Record:
    """Check a Datum's shape against its payload, since many other messages parse as one."""
    data = datum.data
    size = len(data) or len(datum.float_data)
    if not size or (datum.encoded and not data):
        raise FormatError("not a Datum: it holds no image data")
    more = FLOATS_BESIDE_IMAGE if data and datum.float_data else None
    floats = tuple(datum.float_data) if more else None
    if datum.encoded:
        return Record(datum.label, None, data, more=more, floats=floats)
    shape = (datum.channels, datum.height, datum.width)
    expected = shape[0] * shape[1] * shape[2] if min(shape) > 0 else 0
    if expected != size:
        if IMAGE_START.match(data):
            dialect = "a Datum that holds an image file without the `encoded` flag"
            return Record(datum.label, None, data, more=more, dialect=dialect, floats=floats)
        cause = f"not a sound Datum: its shape is {shape_text(shape)}, but it holds {size:,} values"
        for width, types in _WIDE_TYPES.items():
            if data and size == width * expected:
                cause += f", which are probably the bytes of {types}. `data` takes uint8 alone"
        raise FormatError(cause)
    values = np.frombuffer(data, np.uint8) if data else np.array(datum.float_data, np.float32)
    return Record(datum.label, values.reshape(shape), None, more=more, floats=floats)


def label_values(values: Array) -> list[float]:
    """As Python's numbers, and a float32 of 0.1 as 0.1."""
    if values.dtype.kind != "f":
        return list(map(int, values))
    return [float(value if value.is_integer() else str(value)) for value in values]


def labelled(record: Record, labels: Sequence[float]) -> Record:
    """With these labels. `label` is the first, or 0 if that is no whole number of 32 bits."""
    is_whole = bool(labels) and -(2**31) <= labels[0] < 2**31 and labels[0] == int(labels[0])
    says_all = len(labels) == int(is_whole)
    label = int(labels[0]) if is_whole else 0
    return record._replace(label=label, labels=None if says_all else tuple(labels))
