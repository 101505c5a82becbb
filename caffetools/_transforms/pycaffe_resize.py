"""pycaffe's resize_image: the results of scikit-image 0.15 and SciPy, from OpenCV and NumPy."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from caffetools._base.types import Array
from caffetools.errors import FormatError, OptionError
from caffetools.io._images.codecs import MAX_PIXELS


def resize_image(im: ArrayLike, new_dims: Sequence[int], interp_order: int = 1) -> Array:
    """An H×W×C array as a new float32 array of `new_dims`, which is (height, width)."""
    image = np.asarray(im, np.float32)
    if image.ndim not in (2, 3) or not image.size:
        raise FormatError(f"An image is H×W×C, but this has the shape {image.shape}.")
    if len(new_dims) < 2 or min(new_dims[:2]) < 1 or new_dims[0] * new_dims[1] > MAX_PIXELS:
        raise OptionError(f"new_dims is a height and a width of 1 to {MAX_PIXELS:,} pixels in all.")
    if interp_order not in range(6):
        raise OptionError(f"interp_order is from 0 to 5, not {interp_order}.")
    size = int(new_dims[0]), int(new_dims[1])
    if size == image.shape[:2]:
        return image.copy()
    if image.ndim == 3 and image.shape[2] not in (1, 3):
        return _zoom(image, size, interp_order)
    blurred = _blur(image, size)
    resized = _bilinear(blurred, size) if interp_order == 1 else _warp(blurred, size, interp_order)
    return resized.reshape(*size, *image.shape[2:])


def _blur(image: Array, size: tuple[int, int]) -> Array:
    """The Gaussian that keeps shrinking from aliasing."""
    kernels = []
    for old, new in zip(image.shape, size, strict=False):
        sigma = max(0, (old / new - 1) / 2)
        kernels.append(cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma))
    if max(map(len, kernels)) == 1:
        return image
    return cv2.sepFilter2D(image, -1, kernels[1], kernels[0], borderType=cv2.BORDER_REFLECT_101)


def _bilinear(image: Array, size: tuple[int, int]) -> Array:
    """The fast path of `_warp` at order 1."""
    if size[0] <= image.shape[0] and size[1] <= image.shape[1]:
        return cv2.resize(image, size[::-1])
    image = image.reshape(*image.shape[:2], -1)
    for axis, shape in ((1, (image.shape[0], size[1])), (0, size)):
        resized = cv2.resize(image, shape[::-1]).reshape(*shape, -1)
        # Beyond the outermost pixels' centres, OpenCV repeats them and scikit-image mirrors.
        source, target = image.swapaxes(0, axis), resized.swapaxes(0, axis)
        positions = _centres(len(source), len(target))
        outside = -positions[positions < 0, None, None].astype(np.float32)
        if len(source) > 1:
            for step in (1, -1):
                edge, inner = source[::step][:2]
                target[::step][: len(outside)] = edge + outside * (inner - edge)
        image = resized
    return image


def _warp(image: Array, size: tuple[int, int], order: int) -> Array:
    """scikit-image lines up the edges of the images, and clips to the range of the input."""
    rows, columns = (
        _weights(_centres(old, new), old, order, catmull_rom=order == 3)
        for old, new in zip(image.shape, size, strict=False)
    )
    return _apply(image, rows, columns).clip(image.min(), image.max())


def _zoom(image: Array, size: tuple[int, int], order: int) -> Array:
    """SciPy, which pycaffe uses for other channel counts, lines up the corner pixels instead."""
    rows, columns = (
        _weights(np.arange(new) * ((old - 1) / max(1, new - 1)), old, order, catmull_rom=False)
        for old, new in zip(image.shape, size, strict=False)
    )
    return _apply(image, rows, columns)


def _apply(image: Array, rows: Array, columns: Array) -> Array:
    result = np.einsum("ih,hw...,jw->ij...", rows, image, columns, optimize=True)
    return np.ascontiguousarray(result, np.float32)


def _centres(old: int, new: int) -> Array:
    return (np.arange(new) + 0.5) * (old / new) - 0.5


def _weights(positions: Array, length: int, order: int, *, catmull_rom: bool) -> Array:
    """The matrix that takes `length` mirrored samples to their interpolation at `positions`."""

    def sampled(at: Array) -> Array:
        taps = np.floor(at - (order - 1) / 2).astype(int)[:, None] + np.arange(order + 1)
        distances = np.abs(at[:, None] - taps)
        values = _catmull_rom(distances) if catmull_rom else _b_spline(distances, order)
        period = max(1, 2 * length - 2)
        mirrored = np.minimum(taps % period, -taps % period)
        matrix = np.zeros((len(at), length))
        np.add.at(matrix, (np.arange(len(at))[:, None], mirrored), values)
        return matrix

    if order < 2 or catmull_rom:
        return sampled(positions)
    # A higher spline passes through the samples only with coefficients that are solved for.
    return np.linalg.solve(sampled(np.arange(length)).T, sampled(positions).T).T


def _b_spline(distances: Array, order: int) -> Array:
    if order == 0:
        return np.ones_like(distances)
    terms = (
        (-1) ** k * math.comb(order + 1, k) * ((order + 1) / 2 - k - distances).clip(0) ** order
        for k in range(order + 1)
    )
    return np.asarray(sum(terms) / math.factorial(order))


def _catmull_rom(distances: Array) -> Array:
    near, far = np.polyval([1.5, -2.5, 0, 1], distances), np.polyval([-0.5, 2.5, -4, 2], distances)
    return np.where(distances < 1, near, far)
