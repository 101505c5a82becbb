"""What an image looks like, in 161 bytes that resizing, compression and brightness leave alone.

It is the coarse part of the cosine transform of a gray thumbnail, as a direction. Two images are
alike if their directions are closer than the two tolerate, which is less the plainer they are.
"""

import math

import cv2
import numpy as np

from caffetools._base.types import Array
from caffetools.io._images.codecs import to_image, turn
from caffetools.io._images.viewing import viewable

_SIDE = 32
_WAVES = 12
_HASHED_WAVES = 8
_SHORTEST_SIDE = 8
_AT_ONCE = 64  # so that the arithmetic stays in the cache
_FAINTEST = 150  # a pattern's strength below which rounding and compression decide it

LIKENESS = np.dtype(
    [
        ("hash", "u8"),
        ("pattern", "i1", _WAVES**2),
        ("length", "f4"),
        ("tolerance", "f2"),  # of 1 - cosine; 0 where the method does not apply
        ("glare", "i1"),  # the percentage of its area that is nearly white
        ("tint", "i1", 2),  # blue and red against green, or _NO_TINT
    ]
)
_NO_TINT = -128
_NEARLY_WHITE = 235
_FOR_TINY, _STRICT, _LENIENT, _WIDEST = 0.002, 0.003, 0.1, 0.2
_PLAIN_BELOW = 0.03

_COSINES = np.cos(np.pi / _SIDE * np.outer(range(_WAVES), np.arange(_SIDE) + 0.5)).astype("f") / 4
_COSINES[0] /= math.sqrt(2)
# In photos, a wave is weaker the finer it is. These weights give each an equal say.
_WEIGHTS = np.hypot(*np.mgrid[:_WAVES, :_WAVES]).astype("f")


class Thumbnails:
    """Gathers the images of a chunk, so that the arithmetic is done on all at once."""

    def __init__(self, count: int) -> None:
        self._grays = np.zeros((count, _SIDE, _SIDE), np.uint8)  # black is like nothing
        self._tints = np.full((count, 2), _NO_TINT, np.int8)
        self._is_tiny = np.zeros(count, bool)

    def put(self, row: int, planes: Array, orientation: int = 0) -> None:
        """C×H×W values, to be turned as this EXIF orientation says."""
        channels, height, width = planes.shape
        if channels not in (1, 3, 4) or min(height, width) < _SHORTEST_SIDE:
            return
        if planes.dtype != np.uint8:
            image = viewable(planes)
        elif channels == 1 or planes.flags.c_contiguous:
            image = to_image(planes)
        else:  # a view of a decoded image
            image = planes.transpose(1, 2, 0)
        if channels > 1:
            blue, green, red, _ = cv2.sumElems(image)
            self._tints[row] = [(total - green) / (2 * height * width) for total in (blue, red)]
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        self._is_tiny[row] = max(height, width) < _SIDE
        self._grays[row] = turn(_shrink(image), orientation)

    def likenesses(self) -> Array:
        found = np.zeros(len(self._grays), LIKENESS)
        for start in range(0, len(found), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            if self._grays[rows].any():
                self._describe(rows, found[rows])
        return found

    def _describe(self, rows: slice, found: Array) -> None:
        grays = self._grays[rows].astype(np.float32)
        waves = _COSINES @ grays @ _COSINES.T * _WEIGHTS
        flat = waves.reshape(len(waves), -1)
        signs = waves[:, :_HASHED_WAVES, :_HASHED_WAVES].reshape(len(waves), -1) > 0
        signs[:, 0] = False  # the brightness, whose weight is 0
        found["hash"] = np.packbits(signs, axis=1).view("<u8")[:, 0]
        found["pattern"] = pattern = np.rint(flat * 127 / abs(flat).max(1, keepdims=True).clip(1))
        found["length"] = np.linalg.norm(pattern, axis=1)
        tolerance = np.where(self._is_tiny[rows], _FOR_TINY, _tolerance(grays, waves))
        found["tolerance"] = np.where(np.linalg.norm(flat, axis=1) < _FAINTEST, 0, tolerance)
        found["glare"] = 100 * (grays >= _NEARLY_WHITE).mean((1, 2))
        found["tint"] = self._tints[rows]


def _shrink(gray: Array) -> Array:
    """OpenCV averages fastest over whole numbers of pixels, so a quick step to those is first."""
    if gray.shape == (_SIDE, _SIDE):
        return gray
    height, width = (_SIDE * min(max(math.ceil(side / 64), 2), 32) for side in gray.shape)
    between = cv2.resize(gray, (width, height))
    return cv2.resize(between, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _tolerance(grays: Array, waves: Array) -> Array:
    """The less there is to see in an image, the more exactly its copy has to agree."""
    tolerance: Array = np.minimum.reduce(
        [
            np.interp(_share_with_edges(grays), [0.15, 0.27, 0.38], [_STRICT, 0.025, _LENIENT]),
            np.interp(_variety_of_slopes(grays), [0.05, 0.15, 0.3], [_STRICT, 0.025, _LENIENT]),
            np.interp(_rank(waves), [1.2, 1.9, 2.6], [_STRICT, 0.02, _LENIENT]),
        ]
    )
    return tolerance


def _share_with_edges(grays: Array) -> Array:
    """Small for digits and drawings."""
    edges = abs(grays[:, 1:, 1:] - grays[:, :-1, 1:]) + abs(grays[:, 1:, 1:] - grays[:, 1:, :-1])
    return _quotient(_totals(edges) ** 2 / edges[0].size, _totals(edges * edges))


def _variety_of_slopes(grays: Array) -> Array:
    """0 for one straight edge or for stripes, and 1 where edges run in all directions."""
    rows = grays[:, ::2] + grays[:, 1::2]
    halved = rows[:, :, ::2] + rows[:, :, 1::2]
    down, across = np.gradient(halved, axis=(1, 2))
    vertical, horizontal = _totals(down * down), _totals(across * across)
    aligned = np.hypot(vertical - horizontal, 2 * _totals(down * across))
    return 1 - _quotient(aligned, vertical + horizontal)


def _rank(waves: Array) -> Array:
    """Near 1 for a page of text or a frame, which is nearly one column times one row."""
    products = waves @ waves.swapaxes(1, 2)
    return _quotient(_totals(waves * waves) ** 2, _totals(products * products))


def _totals(values: Array) -> Array:
    totals: Array = values.reshape(len(values), -1).sum(1)
    return totals


def _quotient(dividend: Array, divisor: Array) -> Array:
    quotient: Array = dividend / divisor.clip(1e-6)
    return quotient


def are_alike(ours: Array, theirs: Array) -> Array:
    """For each pair of likenesses. Plain images have to agree in colour too."""
    products = np.einsum("ij,ij->i", ours["pattern"], theirs["pattern"], dtype=np.int32)
    distance = 1 - products / (ours["length"] * theirs["length"])
    tolerance = np.sqrt(ours["tolerance"].astype("f") * theirs["tolerance"])
    # Brightening wipes out what turns white, so there a copy differs more.
    widening = np.minimum(abs(ours["glare"] - theirs["glare"]) / 8, 3)
    allowed = np.minimum(tolerance + (tolerance - _STRICT).clip(0) * widening, _WIDEST)
    a, b = ours["tint"].astype(np.int16), theirs["tint"].astype(np.int16)
    same_tint = abs(a - b).max(1) <= 2 + np.maximum(abs(a), abs(b)).max(1) // 2
    has_gray = (a[:, 0] == _NO_TINT) | (b[:, 0] == _NO_TINT)
    alike: Array = (distance <= allowed) & (same_tint | has_gray | (allowed >= _PLAIN_BELOW))
    return alike
