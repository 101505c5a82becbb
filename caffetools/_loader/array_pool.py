"""Arrays for batches. The system zeroes fresh memory, which costs a third as much as filling it."""

import math
import weakref
from collections import deque

import numpy as np

from caffetools._base.types import Array


class ArrayPool:
    """Hands out arrays, and reuses the memory of those to which no view is left."""

    def __init__(self) -> None:
        self._free: deque[Array] = deque(maxlen=4)
        # Freeing one large block makes glibc keep smaller ones, instead of mapping each afresh.
        np.empty(30 << 20, np.uint8)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ArrayPool, ()

    def take(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        count = math.prod(shape)
        memory = self._free.pop() if self._free else None
        if memory is None or memory.nbytes < count * dtype.itemsize:
            memory = np.empty(count, dtype)
        # NumPy ties each view to the last array before a foreign buffer, so they keep this alive.
        lease = np.frombuffer(memory.data, dtype, count)
        weakref.finalize(lease, self._free.append, memory)
        return lease.reshape(shape)
