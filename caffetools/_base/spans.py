"""Many byte strings as places in one buffer, so that NumPy can take them all at once."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from caffetools._base.types import Array, Buffer

_SHORT_BYTES = 512  # below this, copying the values together costs less than a call for each


class Spans(Sequence[Buffer]):
    """`content` is a view of all of a bytes object or of a mapped file."""

    def __init__(self, content: memoryview, starts: Array, ends: Array) -> None:
        self.content, self.starts, self.ends = content, starts, ends

    @classmethod
    def of(cls, values: Sequence[Buffer]) -> Self:
        """It copies them, unless they are Spans already."""
        if isinstance(values, cls):
            return values
        offsets = np.cumsum([0, *map(len, values)])
        return cls(memoryview(b"".join(values)), offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Spans(self.content, self.starts[index], self.ends[index])
        return self.content[self.starts.item(index) : self.ends.item(index)]

    def __iter__(self) -> Iterator[Buffer]:
        return map(self.content.__getitem__, self.slices())

    def slices(self) -> Iterator[slice]:
        return map(slice, self.starts.tolist(), self.ends.tolist())

    def heads(self, width: int) -> Array:
        """The first bytes of each, which none may lack, as N×width."""
        content = np.frombuffer(self.content, np.uint8)
        if (self.starts[0], self.ends[-1]) == (0, len(self) * width):  # there is nothing else
            return content[: len(self) * width].reshape(-1, width)
        return windows(content, self.starts, width)


def copies(values: Sequence[Buffer]) -> Iterator[bytes]:
    if isinstance(values, Spans):  # slices of the buffer's owner are bytes at once
        owner: Any = values.content.obj
        return map(owner.__getitem__, values.slices())
    return map(bytes, values)


def lengths(values: Sequence[Buffer]) -> Array:
    if isinstance(values, Spans):
        return np.asarray(values.ends - values.starts)
    return np.fromiter(map(len, values), np.int64, len(values))


def concatenated(values: Sequence[Buffer]) -> Buffer:
    """Their bytes as one. Spans of one length are copied without the GIL."""
    if isinstance(values, Spans) and not np.ptp(sizes := lengths(values)) and sizes[0]:
        return values.heads(sizes[0]).ravel().data
    return b"".join(values)


def are_equal(ours: Sequence[Buffer], theirs: Sequence[Buffer]) -> bool:
    if not np.array_equal(lengths(ours), lengths(theirs)):
        return False
    if len(ours) and len(ours[0]) < _SHORT_BYTES:
        return bytes(concatenated(ours)) == bytes(concatenated(theirs))
    # At equal lengths `startswith` tests equality, and unlike `==` it is fast on a view.
    return all(map(bytes.startswith, copies(ours), theirs))


def joined(parts: Sequence[Sequence[Buffer]]) -> Sequence[Buffer]:
    """One after the other, with no copy of their bytes."""
    spans = [part for part in parts if part and isinstance(part, Spans)]
    if len(spans) < sum(map(bool, parts)) or len({id(part.content) for part in spans}) != 1:
        return [value for part in parts for value in part]
    starts, ends = zip(*((part.starts, part.ends) for part in spans), strict=True)
    return Spans(spans[0].content, np.concatenate(starts), np.concatenate(ends))


def windows(content: Array, starts: Array, width: int) -> Array:
    """`width` bytes from each start, as a row. Past the end come zeros."""
    if starts.max() + width > len(content):
        content = np.concatenate([content, np.zeros(width, np.uint8)])
    every = np.ndarray((len(content) - width + 1, width), np.uint8, content, strides=(1, 1))
    rows: Array = every[starts]
    return rows
