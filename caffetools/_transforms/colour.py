"""MXNet's colour steps. Each is an affine map of RGB, as a 4×4 matrix, so they fuse into one."""

import math

import numpy as np
from numpy.typing import ArrayLike

from caffetools._base.types import Array

IMAGENET_MEAN = (123.68, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
IMAGENET_EIGENVALUES = (55.46, 4.794, 1.148)
IMAGENET_EIGENVECTORS = (
    (-0.5675, -0.5808, -0.5836),
    (0.7192, -0.0045, -0.6948),
    (0.4009, -0.8140, 0.4203),
)

_IDENTITY = np.eye(3)
_LUMA = np.array([0.299, 0.587, 0.114])
_TO_YIQ = np.array([_LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1.0, 0.956, 0.621], [1.0, -0.272, -0.647], [1.0, -1.107, 1.705]])
_BLANK = np.eye(4)


def affine(linear: ArrayLike = _IDENTITY, offset: ArrayLike = 0.0) -> Array:
    matrix = _BLANK.copy()
    matrix[:3, :3] = linear
    matrix[:3, 3] = offset
    return matrix


SWAP_RED_AND_BLUE = affine(_IDENTITY[::-1])
GRAY = affine([0.21, 0.72, 0.07])


def brightness(factor: float) -> Array:
    return affine(factor * _IDENTITY)


def contrast(factor: float, average: Array) -> Array:
    """Blend with the luma of `average`, the image's mean colour just before this step."""
    return affine(factor * _IDENTITY, (1 - factor) * (_LUMA @ average[:3]))


def saturation(factor: float) -> Array:
    return affine(factor * _IDENTITY + (1 - factor) * _LUMA)


def hue(half_turns: float) -> Array:
    cosine, sine = math.cos(half_turns * math.pi), math.sin(half_turns * math.pi)
    return affine(_FROM_YIQ @ [[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]] @ _TO_YIQ)


def lighting(weights: ArrayLike, components: Array) -> Array:
    """`components` has a row for each eigenvector, scaled by its eigenvalue."""
    return affine(offset=np.dot(weights, components))


def normalise(mean: Array, std: Array) -> Array:
    return affine(_IDENTITY / std, -mean / std)
