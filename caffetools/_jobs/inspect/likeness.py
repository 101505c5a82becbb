"""What an image looks like, in 161 bytes that resizing, compression and brightness leave alone.

It is the coarse part of the cosine transform of a gray thumbnail, as a direction. Two images are
alike if their directions are closer than the richer of the two tolerates.
"""

import math

import cv2
import numpy as np

from caffetools._types import Array
from caffetools.io._images import turn
from caffetools.io._sheet import viewable

_SIDE = 32
_WAVES = 12
_HASHED_WAVES = 8
_SHORTEST_SIDE = 8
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
_STRICT, _LENIENT, _WIDEST = 0.003, 0.1, 0.2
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

    def put(self, row: int, images: Array, orientation: int = 0) -> None:
        """N×C×H×W values, from `row` on, to be turned as this EXIF orientation says."""
        count, channels, height, width = images.shape
        if channels not in (1, 3, 4) or min(height, width) < _SHORTEST_SIDE:
            return
        if images.dtype != np.uint8:
            images = np.stack([np.atleast_3d(viewable(one)).transpose(2, 0, 1) for one in images])
        rows = slice(row, row + count)
        gray, *others = images.reshape(count, -1, height * width).swapaxes(0, 1)
        if others:
            blue, green, red = gray, *others[:2]
            # Nearly JPEG's weights, in fractions that round alike on every processor.
            gray = cv2.addWeighted(blue, 9 / 32, red, 23 / 32, 0)
            gray = cv2.addWeighted(gray, 13 / 32, green, 19 / 32, 0)
            sums = [cv2.reduce(p, 1, cv2.REDUCE_SUM, dtype=cv2.CV_64F) for p in (blue, red, green)]
            self._tints[rows] = (np.hstack(sums[:2]) - sums[2]) / (2 * height * width)
        self._is_tiny[rows] = max(height, width) < _SIDE
        grays = gray.reshape(count, height, width)
        self._grays[rows] = [turn(_shrink(one), orientation) for one in grays]

    def likenesses(self) -> Array:
        grays = self._grays.astype(np.float32)
        waves = _COSINES @ grays @ _COSINES.T * _WEIGHTS
        flat = waves.reshape(len(waves), -1)
        found = np.zeros(len(grays), LIKENESS)
        signs = waves[:, :_HASHED_WAVES, :_HASHED_WAVES].reshape(len(waves), -1) > 0
        signs[:, 0] = False  # the brightness, whose weight is 0
        found["hash"] = np.packbits(signs, axis=1).view("<u8")[:, 0]
        found["pattern"] = pattern = np.rint(flat * 127 / abs(flat).max(1, keepdims=True).clip(1))
        found["length"] = np.linalg.norm(pattern, axis=1)
        tolerance = np.where(self._is_tiny, _STRICT, _tolerance(grays, waves))
        found["tolerance"] = np.where(np.linalg.norm(flat, axis=1) < _FAINTEST, 0, tolerance)
        found["glare"] = 100 * (self._grays >= _NEARLY_WHITE).mean((1, 2))
        found["tint"] = self._tints
        return found


def _shrink(gray: Array) -> Array:
    """OpenCV averages fastest over whole numbers of pixels, so a quick step to those is first."""
    if gray.shape == (_SIDE, _SIDE):
        return gray
    height, width = (_SIDE * min(max(math.ceil(side / 64), 2), 32) for side in gray.shape)
    between = cv2.resize(gray, (width, height))
    return cv2.resize(between, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _tolerance(grays: Array, waves: Array) -> Array:
    """The less there is to see in an image, the more exactly its copy has to agree.

    Digits and drawings have edges in a small share of their area. Pages of text, stripes and
    horizons are nearly one column times one row: a matrix of rank 1.
    """
    edges = abs(grays[:, 1:, 1:] - grays[:, :-1, 1:]) + abs(grays[:, 1:, 1:] - grays[:, 1:, :-1])
    share = edges.mean((1, 2)) ** 2 / np.square(edges).mean((1, 2)).clip(1e-6)
    products = waves @ waves.swapaxes(1, 2)
    rank = np.square(waves).sum((1, 2)) ** 2 / np.square(products).sum((1, 2)).clip(1e-6)
    tolerance: Array = np.minimum(
        np.interp(share, [0.15, 0.3, 0.42], [_STRICT, 0.025, _LENIENT]),
        np.interp(rank, [1.2, 1.9, 2.6], [_STRICT, 0.02, _LENIENT]),
    )
    return tolerance


def are_alike(ours: Array, theirs: Array) -> Array:
    """For each pair of likenesses. Plain images have to agree in colour too."""
    products = np.einsum("ij,ij->i", ours["pattern"], theirs["pattern"], dtype=np.int32)
    distance = 1 - products / (ours["length"] * theirs["length"])
    tolerance = np.maximum(ours["tolerance"], theirs["tolerance"])
    # Brightening wipes out what turns white, so there a copy differs more.
    widening = 1 + np.minimum(abs(ours["glare"] - theirs["glare"]) / 8, 3)
    allowed = np.minimum(_STRICT + (tolerance - _STRICT) * widening, _WIDEST)
    a, b = ours["tint"].astype(np.int16), theirs["tint"].astype(np.int16)
    same_tint = abs(a - b).max(1) <= 2 + np.maximum(abs(a), abs(b)).max(1) // 2
    has_gray = (a[:, 0] == _NO_TINT) | (b[:, 0] == _NO_TINT)
    alike: Array = (distance <= allowed) & (same_tint | has_gray | (allowed >= _PLAIN_BELOW))
    return alike
