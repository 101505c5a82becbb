"""Giving NumPy back the names that it has dropped since Caffe's day."""

import builtins
import functools
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from caffetools._base.types import Array


def add_to_numpy() -> None:
    numpy: Any = np
    for name, value in _dropped_names().items():
        vars(numpy).setdefault(name, value)
        if name not in numpy.__all__ and name != "math" and not hasattr(builtins, name):
            numpy.__all__.append(name)
    vars(numpy.lib).setdefault("pad", np.pad)
    numpy.fromstring = functools.partial(_fromstring, np.fromstring)
    numpy.set_printoptions = functools.partial(_set_printoptions, np.set_printoptions)


def undo_numpy_2() -> None:
    """Take back two changes that alter a script's results with no error."""
    np.set_printoptions(legacy="1.25")  # a list that is written out says 5, not np.int64(5)
    # `from numpy import *` would replace `min`, and `min(5, 0)` would give 5.
    added_by_numpy_2 = {"abs", "bool", "max", "min", "pow", "round"}
    np.__all__[:] = [name for name in np.__all__ if name not in added_by_numpy_2]


def _dropped_names() -> dict[str, object]:
    return {
        "complex": complex,
        "float": float,
        "int": int,
        "object": object,
        "str": str,
        "unicode": str,
        "bool8": np.bool_,
        "complex_": np.complex128,
        "float_": np.float64,
        "int0": np.intp,
        "string_": np.bytes_,
        "uint0": np.uintp,
        "unicode_": np.str_,
        **dict.fromkeys(("Inf", "Infinity", "PINF", "infty"), np.inf),
        **dict.fromkeys(("NAN", "NaN"), np.nan),
        "NINF": -np.inf,
        "alen": len,
        "alltrue": np.all,
        "asfarray": _asfarray,
        "asscalar": lambda array: array.item(),
        "cumproduct": np.cumprod,
        "in1d": lambda values, among, **options: np.isin(values, among, **options).ravel(),
        "mat": np.asmatrix,
        "math": math,
        "msort": functools.partial(np.sort, axis=0),
        "product": np.prod,
        "rank": np.ndim,
        "round_": np.round,
        "row_stack": np.vstack,
        "sometrue": np.any,
        "trapz": np.trapezoid,
    }


def _asfarray(a: ArrayLike, dtype: DTypeLike = float) -> Array:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


def _fromstring(
    parse_text: Any, string: Any, dtype: DTypeLike = float, count: int = -1, sep: str = ""
) -> Any:
    """Without a separator it read raw bytes, which is how scripts unpack a Datum."""
    if sep:
        return parse_text(string, dtype, count, sep=sep)
    return np.frombuffer(string, dtype, count).copy()


def _set_printoptions(set_options: Any, *arguments: Any, **options: Any) -> None:
    """A threshold of NaN was the usual way to print whole arrays."""
    if str(options.get("threshold")) == "nan":
        options["threshold"] = sys.maxsize
    set_options(*arguments, **options)
