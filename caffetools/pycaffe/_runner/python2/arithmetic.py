"""Python 2's division and rounding, and the NumPy of its day."""

import decimal
import math
from typing import Any

import numpy as np


def divide(dividend: Any, divisor: Any) -> Any:
    """`dividend / divisor`, which rounds down between integers."""
    return dividend // divisor if _are_integers(dividend, divisor) else dividend / divisor


def divide_in_place(dividend: Any, divisor: Any) -> Any:
    """`dividend /= divisor`. An array is changed where it is, so its views see that."""
    if _are_integers(dividend, divisor):
        dividend //= divisor
    else:
        dividend /= divisor
    return dividend


class Dividing:
    """`Dividing(a)[i] /= b` is Python 2's `a[i] /= b`, and likewise for an attribute.

    Wrapping the owner leaves it to Python to evaluate `a`, `i` and `b` once each, and in order.
    """

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> "_Dividend":
        return _Dividend(getattr(_owner(self), name))

    def __setattr__(self, name: str, quotient: Any) -> None:
        setattr(_owner(self), name, quotient)

    def __getitem__(self, key: Any) -> "_Dividend":
        return _Dividend(_owner(self)[key])

    def __setitem__(self, key: Any, quotient: Any) -> None:
        _owner(self)[key] = quotient


class _Dividend:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __itruediv__(self, divisor: Any) -> Any:
        return divide_in_place(self._value, divisor)


def round_half_away(number: Any, ndigits: int = 0) -> float:
    """Python 2's `round`: always a float, and 2.5 gives 3.0."""
    value = float(as_number(number))
    if not math.isfinite(value) or ndigits > 323:  # no float has a digit further right
        return value
    step = decimal.Decimal(1).scaleb(-int(ndigits))
    exact = decimal.Context(prec=decimal.MAX_PREC, rounding=decimal.ROUND_HALF_UP)
    return float(decimal.Decimal(value).quantize(step, context=exact))


def as_number(value: Any) -> Any:
    """`float` and `int` took any array of one value, such as a net's 1×1 output."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def _owner(wrapper: Dividing) -> Any:
    return object.__getattribute__(wrapper, "owner")


def _are_integers(first: Any, second: Any) -> bool:
    if isinstance(first, int) and isinstance(second, int):
        return True
    is_numpy = isinstance(first, np.ndarray | np.generic) or isinstance(
        second, np.ndarray | np.generic
    )
    return is_numpy and _holds_integers(first) and _holds_integers(second)


def _holds_integers(operand: Any) -> bool:
    """NumPy takes a list or a tuple as an array. pandas never rounded down."""
    if isinstance(operand, int):
        return True
    is_array = isinstance(operand, np.ndarray | np.generic | list | tuple)
    return is_array and np.asarray(operand).dtype.kind in "biu"
