"""Reading .npy content safely."""

import io
import warnings

import numpy as np

from caffetools.errors import FormatError
from caffetools.io._wire import Array

NPY_MAGIC = b"\x93NUMPY"


def parse_npy(content: bytes) -> Array:
    """An array of numbers. Nothing is ever unpickled."""
    if not content.startswith(NPY_MAGIC):
        raise FormatError("it is not in NumPy's format (a pickle is never loaded)")
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers that Python 2 wrote
            array: Array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises anything from SyntaxError to MemoryError
        raise FormatError(f"NumPy cannot read it ({error})") from None
    if array.dtype.kind not in "uif":
        raise FormatError(f"it holds {array.dtype} values, not numbers")
    return array
