"""What our transforms have in common: random words are drawn first, and applied later.

Drawing happens in record order on one thread, so results never depend on who applies them.
"""

import copy
import os
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from caffetools._base.options import check_whole
from caffetools._base.types import Array, Batch, Shape
from caffetools._base.wording import log
from caffetools._transforms.geometry import Size, View
from caffetools.errors import OptionError
from caffetools.io._images.codecs import Colour

Stream = np.random.RandomState  # classic MT19937, whose sequences NumPy never changes
Filler = Callable[[slice, Array], None]  # writes the results of these rows into this array


def draw_words(stream: Stream, *shape: int) -> Array:
    """The generator's next raw 32-bit outputs."""
    return stream.randint(0, 2**32, shape, dtype=np.uint32)


def check_seed(seed: int | None) -> None:
    if seed is not None:
        check_whole("seed", seed, 0, 2**32 - 1)


def check_switches(**switches: Any) -> None:
    """Any text counts as true, "False" too. That has always been taken, so it only warns."""
    for name, value in switches.items():
        if not isinstance(value, bool | np.bool_ | None) and str(value) not in ("0", "1"):
            if np.ndim(value):
                raise OptionError(f"{name} is True or False, not {value!r}.")
            log.warning("%s is True or False. %r is taken as %s.", name, value, bool(value))


def finite_numbers(name: str, values: object) -> Array:
    """One number or several, as a flat float32 array."""
    try:
        with np.errstate(over="ignore"):
            numbers = np.array(values, np.float32).ravel()
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise OptionError(f"{name} must be finite numbers, not {values!r}.")
    return numbers


class Recipe(ABC):
    """Turns C×H×W values in stored order (BGR) into a float32 C×H×W array.

    The planes of a decoded image arrive as a transposed view of it, so no copy is wasted.
    """

    _words_per_record: int
    _colour: Colour  # how to decode encoded records
    _dtype: np.dtype = np.dtype(np.float32)

    def __init__(self, seed: int | None) -> None:
        check_seed(seed)
        self._seed = seed
        self._stream = self._new_stream(seed)
        self._pid = os.getpid()

    def _new_stream(self, seed: int | None) -> Stream:
        return Stream(seed)

    def _draw(self, count: int) -> Array:
        if self._pid != os.getpid():
            # PyTorch copies us into new workers for each epoch, and seeds `random` in each.
            self._stream = Stream([self._seed or 0, *random.randbytes(8)])
            self._pid = os.getpid()
        return draw_words(self._stream, count, self._words_per_record)

    def _run(self, planes: Array, words: Sequence[int] | None = None) -> Array:
        out = np.empty(self._result_shape(planes.shape), self._dtype)
        self._apply(planes, self._draw(1)[0].tolist() if words is None else words, out)
        return out

    @abstractmethod
    def _result_shape(self, shape: Shape) -> Shape:
        """The shape that this input gives, or a FormatError with the cause alone."""

    @abstractmethod
    def _apply(self, planes: Array, words: Sequence[int], out: Array) -> None:
        """Fill `out`, which is contiguous and of the result's shape."""

    def _for_stack(self, stack: Batch, words: Array) -> Filler:
        """The same for N×C×H×W bytes with a row of words each, a few rows at a time."""

        def fill(rows: slice, out: Array) -> None:
            for planes, row, result in zip(stack[rows], words[rows].tolist(), out, strict=True):
                self._apply(planes, row, result)

        return fill

    @abstractmethod
    def _view(self, size: Size, words: Sequence[int]) -> View:
        """What `_apply` shows of an image of this size, for its mask or boxes to follow."""

    @property
    @abstractmethod
    def _normalises(self) -> bool:
        """Whether it subtracts a mean or scales."""

    def _in_bytes(self) -> Self:
        """A recipe with the same results, as uint8."""
        if self._normalises:
            raise OptionError(
                "as_uint8 leaves normalising to you, so give the transform no mean, scale or std."
            )
        narrow = copy.copy(self)
        narrow._dtype = np.dtype(np.uint8)
        return narrow

    def _in_stored_order(self) -> "Recipe":
        """A recipe with the same results, in the channel order of a database (BGR)."""
        return self

    @abstractmethod
    def _for_display(self) -> "Recipe":
        """A recipe that makes the same choices, but leaves BGR pixel values unnormalised."""
