"""What the rows of an array of images, or of labels, stand for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._formats.arrays.layout import as_text
from caffetools._formats.files import MAX_RECORD_BYTES
from caffetools._formats.label_fields import refuse_wide_label
from caffetools.errors import FormatError
from caffetools.io._images.codecs import MAX_PIXELS
from caffetools.io._records.record import IMAGE_START, label_values

ReadRows = Callable[[str, int, int], Array]
"""Gives the rows of a named array from a start to a stop."""

_MOST_RECORDS = 10**8  # as many as eight digits number
_BLOCK_VALUES = 1 << 20
_USUAL_FILE_BYTES = 1 << 15
_ENDS_WITHOUT_ZERO = (b"\xff\xd8\xff", b"\x89PNG\r\n")  # so a row's padding can be cut off


class Unfit(Exception):
    """Why arrays are no dataset, as a phrase."""


class ImageRows:
    """A row is C×H×W, H×W×C, H×W, a vector, which is C×1×1 as in Caffe, or an image file."""

    def __init__(
        self, name: str, array: Any, read: ReadRows, *, channels_last: bool, is_rgb: bool
    ) -> None:
        if not array.shape:
            raise Unfit(f"`{name}` is no array of numbers")
        self.count, *row = array.shape
        if self.count > _MOST_RECORDS:
            raise Unfit(f"`{name}` has more than {_MOST_RECORDS:,} rows")
        if (
            len(row) > 3
            or not 0 < math.prod(row) * max(array.dtype.itemsize, 4) <= MAX_RECORD_BYTES
        ):
            form = "N×C×H×W with rows under 2 GB"
            raise Unfit(f"`{name}` has the shape {shape_text(array.shape)}, not {form}")
        fits_last = len(row) == 3 and row[2] in (1, 3, 4)
        self._moves_channels = len(row) == 3 and (channels_last or (is_rgb and fits_last))
        if self._moves_channels:
            row = [row[2], *row[:2]]
        if math.prod(row[-2:]) > MAX_PIXELS:
            raise Unfit(
                f"`{name}` is {shape_text(array.shape)}, with over {MAX_PIXELS:,} pixels a row"
            )
        self.shape = (1, *row) if len(row) == 2 else (*row, 1, 1, 1)[:3]
        self._swaps_colours = is_rgb and len(row) == 3 and row[0] in (3, 4)
        self.are_files = _holds_files(name, array, read)
        if not self.are_files and array.dtype.kind not in "buif":
            raise Unfit(f"`{name}` is no array of numbers, nor of image files")
        self.row_size = _USUAL_FILE_BYTES if self.are_files else math.prod(row)

    def planes(self, rows: Array) -> Array:
        """As N×C×H×W, of bytes or float32."""
        if rows.dtype != np.uint8:
            with np.errstate(over="ignore"):
                rows = rows.astype(np.float32, copy=False)
        if self._moves_channels:
            rows = rows.transpose(0, 3, 1, 2)
        if self._swaps_colours:
            rows = rows[:, [2, 1, 0, 3][: self.shape[0]]]
        return np.ascontiguousarray(rows).reshape(-1, *self.shape)


def _holds_files(name: str, array: Any, read: ReadRows) -> bool:
    is_padded = len(array.shape) == 2 and array.dtype == np.uint8
    if not is_padded and not (len(array.shape) == 1 and array.dtype.kind in "SVO"):
        return False
    if not array.shape[0]:
        return not is_padded
    first = file_in(read(name, 0, 1))
    return bool(IMAGE_START.match(first)) and (
        not is_padded or first.startswith(_ENDS_WITHOUT_ZERO)
    )


def file_in(one_row: Array) -> bytes:
    if one_row.dtype.kind == "O":
        return np.asarray(one_row[0]).tobytes()
    file = one_row.tobytes()
    return file.rstrip(b"\0") if file.startswith(_ENDS_WITHOUT_ZERO) else file


class LabelRows:
    """The labels of `count` records, side by side if they come from several arrays."""

    def __init__(self, arrays: dict[str, Any], image: str, count: int) -> None:
        for name, array in arrays.items():
            is_text = array.dtype.kind in "SUO" and len(array.shape or ()) == 1
            if not array.shape or not (array.dtype.kind in "buif" or is_text):
                raise Unfit(f"`{name}` is no array of numbers")
            if array.shape[0] != count:
                raise Unfit(f"`{image}` has {count:,} rows, but `{name}` has {array.shape[0]:,}")
        self.names, self._count = list(arrays), count
        self.are_words = any(array.dtype.kind in "SUO" for array in arrays.values())
        self.width = sum(math.prod(array.shape[1:]) for array in arrays.values())
        self.are_maps = any(
            math.prod(a.shape[1:]) > max(a.shape[1:], default=1) for a in arrays.values()
        )
        self._is_table = [len(array.shape) for array in arrays.values()] == [2]
        self._block: tuple[int, Sequence[Array]] = (-1, ())

    def whole_classes(self, read: ReadRows, *, refuses_wide: bool) -> Array | None:
        """Each record's label, if that is one whole number."""
        if not self.width:
            return np.zeros(self._count, np.int32)
        if self.width > 1 or self.are_words:
            return None
        values = read(self.names[0], 0, self._count).ravel()
        with np.errstate(invalid="ignore"):
            classes = values.astype(np.int32)
        if np.array_equal(classes, values):
            return classes
        # Among fractions, a large whole number is a target like them, and no class.
        if refuses_wide and np.isfinite(values).all() and (values == np.round(values)).all():
            row = int((classes != values).argmax())
            try:
                refuse_wide_label(int(values[row]))
            except FormatError as error:
                raise Unfit(f"in row {row:,}, {error}") from None
        return None

    def one_hot_classes(self, read: ReadRows) -> Array | None:
        """Each record's class, if every row has a single 1 among zeros, as Keras's labels do."""
        if self.width < 2 or not self._is_table:
            return None
        classes, step = np.empty(self._count, np.int32), _BLOCK_VALUES // self.width
        for start in range(0, self._count, step):
            rows = read(self.names[0], start, start + step)
            if (np.count_nonzero(rows, axis=1) != 1).any() or (rows.max(1) != 1).any():
                return None
            classes[start : start + step] = rows.argmax(1)
        return classes

    def values(self, read: ReadRows, row: int) -> list[Any]:
        """Read in small blocks, since a call to the library costs as much as many rows."""
        step = max(4096 // self.width, 1)
        start, blocks = self._block
        if start != row - row % step:
            start = row - row % step
            blocks = [read(name, start, start + step) for name in self.names]
            self._block = start, blocks
        values: list[Any] = []
        for block in blocks:
            own = block[row - start : row - start + 1].ravel()
            values += map(as_text, own) if own.dtype.kind in "SUO" else label_values(own)
        return values
