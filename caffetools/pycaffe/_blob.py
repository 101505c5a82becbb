"""`caffe.Blob`: an array of a net, which is computed, copied or compared only if a script looks."""

import math
import weakref
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._nets.graph import Dims
from caffetools._nets.model import check_input_size
from caffetools.errors import FormatError
from caffetools.pycaffe._locks import NetLock, locked


class Blob:
    """`data` can be written, and stays live: a later pass fills it, unless its shape changes."""

    def __init__(self, shape: Dims, lock: NetLock, shared: Array | None = None) -> None:
        self._lock = lock  # its net's
        self._shape = shape
        self._shared = shared  # values that others hold too, so they are never written
        self._own: Array | None = None  # the copy behind `data`
        self._lent: weakref.ref[Array] | None = None
        self._fetch: Callable[[], Array] | None = None  # computes the values, if they are due
        self._shape_is_known = True
        self._was_read = False
        self._diff: Array | None = None

    @property
    @locked
    def data(self) -> Array:
        self._was_read = True
        lent = self._held()
        if lent is None:
            values = self._values()
            self._own = values if self._own is not None else values.copy()
            # Through a memoryview, every slice of the result keeps the result itself alive.
            lent = np.asarray(self._own.data)
            self._lent = weakref.ref(lent)
        return lent

    @data.setter
    @locked
    def data(self, values: ArrayLike) -> None:
        self.data[...] = values

    @property
    @locked
    def diff(self) -> Array:
        """The gradient. It can be written and stays live, and starts from 0 at each new size."""
        if self._diff is None or self._diff.size != self.count:
            self._diff = np.zeros(self.shape, np.float32)
        return self._diff.reshape(self.shape)

    @diff.setter
    @locked
    def diff(self, values: ArrayLike) -> None:
        try:
            self.diff[...] = values
        except ValueError:
            raise FormatError(
                f"A blob of {shape_text(self.shape)} cannot take a diff of {np.shape(values)}."
            ) from None

    @locked
    def reshape(self, *shape: int) -> None:
        """Give a blob another shape. Later blobs follow at the next forward pass."""
        shape = tuple(map(int, shape))
        if shape != self.shape:
            check_input_size("A blob", shape)
            has_values = self._own is not None or self._shared is not None
            keeps = has_values and math.prod(shape) == self.count
            self._shared = self._values().reshape(shape).copy() if keeps else None
            self._shape, self._own, self._lent, self._fetch = shape, None, None, None

    @property
    @locked
    def shape(self) -> Dims:
        return self._values().shape if self._fetch and not self._shape_is_known else self._shape

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    num = property(lambda self: self._size_of_axis(0))
    channels = property(lambda self: self._size_of_axis(1))
    height = property(lambda self: self._size_of_axis(2))
    width = property(lambda self: self._size_of_axis(3))

    def _size_of_axis(self, axis: int) -> int:
        """Caffe's first blobs always had four axes, so one that is missing counts as 1."""
        return self.shape[axis] if axis < len(self.shape) else 1

    def _held(self) -> Array | None:
        """The array from `data`, while the script has it or a part of it."""
        return self._lent() if self._lent else None

    def _values(self) -> Array:
        if self._fetch:
            self._store(self._fetch())
        if self._own is not None:
            return self._own
        if self._shared is None:
            self._own = np.zeros(self._shape, np.float32)
            return self._own
        return self._shared

    def _store(self, values: Array) -> None:
        held = self._held()
        if held is not None and held.shape == values.shape:
            held[...] = values
        else:
            self._own = self._lent = None
        self._shape, self._shared, self._fetch = values.shape, values, None

    def _defer(self, shape: Dims, fetch: Callable[[], Array] | None, is_known: bool = True) -> None:
        """Drop the values. Without `fetch` they are zeros."""
        self._shape, self._shape_is_known, self._fetch = shape, is_known, fetch
        self._shared = self._own = self._lent = None

    def _snapshot(self) -> Array:
        """Values that will not change. While the blob is not changed, they are the same object."""
        own = self._values()
        if own is self._shared:
            return own
        is_held = self._held() is not None
        bits = np.int32  # NaN must equal itself
        if self._shared is None or not np.array_equal(own.view(bits), self._shared.view(bits)):
            self._shared = own.copy() if is_held else own
        if not is_held:
            self._own = None
        return self._shared


class BlobVec(list[Blob]):
    """A layer's learned blobs, under the name of their type in pycaffe."""
