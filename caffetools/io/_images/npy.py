"""Reading .npy content safely."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import IO

import numpy as np

from caffetools._base.outputs import file_kind
from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools.errors import FormatError, ImageError

NPY_MAGIC = b"\x93NUMPY"


def parse_npy(content: bytes) -> Array:
    """An array of numbers. Nothing is ever unpickled."""
    if not content.startswith(NPY_MAGIC):
        raise FormatError("it is not in NumPy's format (a pickle is never loaded)")
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers that Python 2 wrote
            array: Array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises anything from SyntaxError to MemoryError
        if isinstance(error, MemoryError) and _stated_bytes(error) <= len(content):
            raise
        raise FormatError(f"NumPy cannot read it ({error})") from None
    if array.dtype.kind not in "uif":
        raise FormatError(f"it holds {array.dtype} values, not numbers")
    return array


def _stated_bytes(error: MemoryError) -> int:
    """The size of the array that NumPy could not make."""
    itemsize: int = getattr(error, "dtype", np.dtype("u1")).itemsize
    return math.prod(getattr(error, "shape", ()), start=itemsize)


def npy_planes(file: bytes) -> Array:
    """A listed .npy file as the C×H×W values of a record."""
    planes = parse_npy(file)
    planes = planes[None] if planes.ndim == 2 else planes
    if planes.ndim != 3 or not planes.size:
        raise ImageError(f"an array of the shape {shape_text(planes.shape)}, not C×H×W")
    if planes.dtype == np.uint8:
        return planes
    if np.abs(planes).max(initial=0, where=np.isfinite(planes)) > np.finfo(np.float32).max:
        raise ImageError("an array with values too large for float_data")
    return planes.astype(np.float32)


def write_npy_header(file: IO[bytes], shape: Sequence[int], dtype: str = "<f4") -> None:
    header = {"descr": dtype, "fortran_order": False, "shape": tuple(shape)}
    np.lib.format.write_array_header_1_0(file, header)


NPY = file_kind("no .npy file", NPY_MAGIC)
