"""Running sums of images, which can be split among workers and merged without losing a bit."""

import itertools
import math
from typing import Any, Self

import cv2
import numpy as np

from caffetools._base.types import Array, Batch, Shape

_UINT16_CAPACITY = 257  # 257 × 255 = 65,535
_FLOAT32_CAPACITY = 65_793  # and this × 255 is below 2²⁴
_TILE = 1 << 16
_CACHE_LINE = 64


class PixelSums:
    """The sum at each position: int64 for bytes, float64 for any other type."""

    def __init__(self, total: Array | None = None, count: int = 0) -> None:
        self.count = count
        self._total = total
        self._recent: Array | None = None  # bytes gather in float32, to which OpenCV adds fastest
        self._recent_count = 0

    def add(self, batch: Batch) -> None:
        self.count += len(batch)
        if batch[0].dtype != np.uint8:
            self._add_wide(np.asarray(batch).sum(0, np.float64))
        elif isinstance(batch, list):
            self._add_narrow(batch, len(batch))
        else:
            rows = batch.reshape(len(batch), -1)
            total = cv2.reduce(rows, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
            self._add_wide(total.reshape(batch.shape[1:]))

    def merge(self, other: Self) -> None:
        self.count += other.count
        if other._recent is not None:
            self._add_narrow([other._recent], other._recent_count)
        if other._total is not None:
            self._add_wide(other._total)

    def total(self) -> Array:
        self._fold()
        assert self._total is not None, "nothing was added"
        return self._total

    def mean(self) -> Array:
        """This equals Caffe's float32 arithmetic for as long as that is exact."""
        return (self.total() / self.count).astype(np.float32)

    def __getstate__(self) -> dict[str, Any]:
        """A worker's few records are sent at half the size."""
        if self._recent is None or self._recent_count > _UINT16_CAPACITY:
            return vars(self)
        return {**vars(self), "_recent": self._recent.astype(np.uint16)}

    def _room_for(self, count: int, shape: tuple[int, ...]) -> Array:
        """The sums to add so many byte images to."""
        if self._recent_count + count > _FLOAT32_CAPACITY:
            self._fold()
        recent = _aligned_zeros(shape) if self._recent is None else self._recent
        self._recent = recent.astype(np.float32, copy=False)
        self._recent_count += count
        return self._recent

    def _add_narrow(self, addends: list[Array], count: int) -> None:
        recent = self._room_for(count, addends[0].shape)
        sums, *rows = (values.reshape(1, -1) for values in (recent, *addends))
        for start in range(0, sums.size, _TILE):  # so that the sums stay in the cache
            tile = np.s_[:, start : start + _TILE]
            for row in rows:
                cv2.accumulate(row[tile], sums[tile])

    def _fold(self) -> None:
        if self._recent is not None:
            self._add_wide(self._recent.astype(np.int64))
        self._recent, self._recent_count = None, 0

    def _add_wide(self, values: Array) -> None:
        if self._total is None:
            self._total = np.zeros(values.shape, np.int64)
        self._total = self._total.astype(np.result_type(self._total, values), copy=False)
        self._total += values


class ChannelSums:
    """Each channel's sum and sum of squares, over images of any size. Python ints for bytes."""

    def __init__(self, channels: int, *, covariance: bool) -> None:
        self.count = 0
        self.pixels = 0
        self.shapes: set[Shape] = set()
        self._sums: list[Any] = [0] * channels
        self._squares: list[Any] = [0] * channels
        # Squared distances between channels give their products, and OpenCV has them exactly.
        pairs = itertools.combinations(range(channels), 2) if covariance else ()
        self._distances: dict[tuple[int, int], Any] = dict.fromkeys(pairs, 0)

    def add(self, batch: Batch, *, with_sums: bool) -> None:
        """Without `with_sums`, `take_sums` has to supply those."""
        self._count(batch)
        for stack in (image[None] for image in batch) if isinstance(batch, list) else [batch]:
            self._add_stack(stack, with_sums)

    def _count(self, batch: Batch) -> None:
        count, (channels, height, width) = len(batch), batch[0].shape
        self.count += count
        self.pixels += count * height * width
        self.shapes.add((channels, height, width))

    def _add_stack(self, batch: Array, with_sums: bool) -> None:
        count, channels = batch.shape[:2]
        planes = batch.reshape(count, channels, -1).swapaxes(0, 1)
        if with_sums:
            wide = np.int64 if batch.dtype == np.uint8 else np.float64
            self._sums = _added(self._sums, planes.sum((1, 2), wide).tolist())
        if batch.dtype == np.uint8 and channels <= 4:
            squares = [round(cv2.norm(plane, cv2.NORM_L2SQR)) for plane in planes]
            for a, b in self._distances:
                self._distances[a, b] += round(cv2.norm(planes[a], planes[b], cv2.NORM_L2SQR))
        else:
            planes = planes.astype(np.int64 if batch.dtype == np.uint8 else np.float64)
            squares = np.square(planes).sum((1, 2)).tolist()
            for a, b in self._distances:
                self._distances[a, b] += np.square(planes[a] - planes[b]).sum().item()
        self._squares = _added(self._squares, squares)

    def take_sums(self, pixels: PixelSums) -> None:
        self._sums = pixels.total().sum((1, 2)).tolist()

    def merge(self, other: Self) -> None:
        self.count += other.count
        self.pixels += other.pixels
        self.shapes |= other.shapes
        self._sums = _added(self._sums, other._sums)
        self._squares = _added(self._squares, other._squares)
        for pair, distance in other._distances.items():
            self._distances[pair] += distance

    def mean(self) -> list[float]:
        return [total / self.pixels for total in self._sums]

    def std(self) -> list[float]:
        variances = (self._covariance(channel, channel) for channel in range(len(self._sums)))
        return [max(variance, 0.0) ** 0.5 for variance in variances]

    def principal_components(self) -> tuple[list[float], list[list[float]]]:
        """The covariance's eigenvalues, largest first, and an eigenvector for each."""
        channels = range(len(self._sums))
        values, columns = np.linalg.eigh(
            [[self._covariance(a, b) for a in channels] for b in channels]
        )
        vectors = [v * np.sign(v[np.abs(v).argmax()]) for v in columns.T[::-1]]
        return values[::-1].clip(0).tolist(), [vector.tolist() for vector in vectors]

    def _covariance(self, a: int, b: int) -> float:
        distance = self._distances.get((min(a, b), max(a, b)), 0)
        twice_product = self._squares[a] + self._squares[b] - distance
        numerator = self.pixels * twice_product - 2 * self._sums[a] * self._sums[b]
        return float(numerator / (2 * self.pixels**2))


def add_to_both(batch: Batch, pixels: PixelSums, channels: ChannelSums) -> None:
    """Large byte images go plane by plane, so that each is fetched from memory once."""
    shape, is_bytes = batch[0].shape, batch[0].dtype == np.uint8
    if not (isinstance(batch, list) and is_bytes and shape[0] <= 4 and not channels._distances):
        channels.add(batch, with_sums=False)
        pixels.add(batch)
        return
    channels._count(batch)
    pixels.count += len(batch)
    band = max(1, _TILE // shape[2])  # rows whose sums stay in the cache
    for channel, sums in enumerate(pixels._room_for(len(batch), shape)):
        for top in range(0, shape[1], band):
            tile, place = sums[top : top + band], (channel, slice(top, top + band))
            for image in batch:
                rows = image[place]
                channels._squares[channel] += round(cv2.norm(rows, cv2.NORM_L2SQR))
                cv2.accumulate(rows, tile)


def _aligned_zeros(shape: tuple[int, ...]) -> Array:
    """NumPy aligns to 16 bytes, and adding to sums that straddle cache lines takes a third more."""
    spare = np.zeros(math.prod(shape) + _CACHE_LINE, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[start : start + math.prod(shape)].reshape(shape)


def _added(first: list[Any], second: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]
