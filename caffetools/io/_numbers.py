"""Checks of the arrays that a program passes, before Caffe's float32 or C×H×W is forced on them."""

import numpy as np
from numpy.typing import ArrayLike

from caffetools._base.arguments import warn_of_slip
from caffetools._base.types import Array
from caffetools.errors import FormatError

FAILED_IMREAD = "cv2.imread returns None for a file that it cannot read."


def as_numbers(name: str, values: ArrayLike | None) -> Array:
    """As an array, with a warning if float32 will change more than the last digits of floats."""
    if values is None:
        raise FormatError(f"{name} must be an array, but is None. {FAILED_IMREAD}")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufc":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        kind = type(values).__name__
        raise FormatError(
            f"{name} is a {kind} that is no array of numbers: {error!s:.200}"
        ) from None
    if array.dtype.kind == "c":
        warn_of_slip(f"{name} is complex, and only its real part is stored.")
        array = array.real
    if array.dtype.kind in "iu" and array.itemsize >= 4:
        if (array.astype(np.float32) != array).any():
            warn_of_slip(f"{name} has integers above 16,777,216, which Caffe's float32 rounds.")
    elif array.itemsize > 4:
        with np.errstate(over="ignore"):
            if (np.isinf(array.astype(np.float32)) != np.isinf(array)).any():
                warn_of_slip(f"{name} has values that are infinite in Caffe's float32.")
    return array


def has_channels_last(shape: tuple[int, ...]) -> bool:
    """Whether only the last of three sides could be an image's channels."""
    return len(shape) == 3 and min(shape[:2]) > 4 and shape[2] in (1, 3, 4)
