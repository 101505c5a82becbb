"""Running sums of images, which can be split among workers and merged without losing a bit."""

import itertools
from typing import Any, Self

import cv2
import numpy as np

from caffetools._types import Array, Batch, Shape

_UINT16_CAPACITY = 257  # 257 × 255 = 65,535
_FLOAT32_CAPACITY = 65_793  # and this × 255 is below 2²⁴
_TILE = 1 << 16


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

    def _add_narrow(self, addends: list[Array], count: int) -> None:
        if self._recent_count + count > _FLOAT32_CAPACITY:
            self._fold()
        recent = np.zeros(addends[0].shape, np.float32) if self._recent is None else self._recent
        self._recent = recent.astype(np.float32, copy=False)
        self._recent_count += count
        sums, *rows = (values.reshape(1, -1) for values in (self._recent, *addends))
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
        count, (channels, height, width) = len(batch), batch[0].shape
        self.count += count
        self.pixels += count * height * width
        self.shapes.add((channels, height, width))
        if not isinstance(batch, list):
            self._add_stack(batch, with_sums)
        elif batch[0].dtype != np.uint8 or channels > 4 or with_sums or self._distances:
            for image in batch:
                self._add_stack(image[None], with_sums)
        else:
            for image in batch:
                for channel, plane in enumerate(image):
                    self._squares[channel] += round(cv2.norm(plane, cv2.NORM_L2SQR))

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


def _added(first: list[Any], second: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]
