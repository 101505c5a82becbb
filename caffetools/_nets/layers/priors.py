"""PriorBox: the default boxes of SSD and its relatives."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from caffetools import proto
from caffetools._nets.graph import LayerView, OnnxStep, Tensor, check_size, image_shape
from caffetools._nets.tensor_math import Term, grid, join, width_and_height
from caffetools.errors import FormatError

# FaceBoxes repeats the boxes of two sizes, at these shifts along each axis.
_DENSE_SHIFTS = {32.0: (-16, -8, 0, 8), 64.0: (-16, 0)}


class Prior(NamedTuple):
    """One default box, in pixels."""

    shift_across: float  # of its centre
    shift_down: float
    width: float
    height: float


class PriorBoxes(NamedTuple):
    """Pairs are across and then down."""

    boxes: list[tuple[float, ...]]  # at each position: a Prior, then its offset within the cell
    image_size: tuple[float, float] | None  # if it is stated
    stride: tuple[float, float] | None
    variances: list[float]
    clips: bool


def describe_prior_box(view: LayerView) -> PriorBoxes:
    settings = view.layer.prior_box_param
    for bottom in view.take(2):
        image_shape(bottom)
    variances = list(settings.variance) or [0.1]
    if len(variances) not in (1, 4) or len(settings.offset_h) != len(settings.offset_w):
        raise FormatError("it takes one variance or four, and an offset_w for each offset_h")
    offsets = list(zip(settings.offset_w, settings.offset_h, strict=True))
    offsets = offsets or [(settings.offset, settings.offset)]
    priors = _priors(settings, _is_faceboxes(view))
    image_size = settings.img_w or settings.img_size, settings.img_h or settings.img_size
    stride = settings.step_w or settings.step, settings.step_h or settings.step
    return PriorBoxes(
        boxes=[(*prior, *offset) for prior in priors for offset in offsets],
        image_size=image_size if all(image_size) else None,
        stride=stride if all(stride) else None,
        variances=variances,
        clips=settings.clip,
    )


def prior_box(step: OnnxStep) -> list[Tensor]:
    """1×2×4K: the corners of K boxes as fractions of the image, and their variances."""
    priors = describe_prior_box(step)
    features, image = step.bottoms
    shifts, sizes, cell_offsets = np.split(np.array(priors.boxes, np.float32), 3, axis=1)
    if priors.image_size:
        frame = Term(step, np.array(priors.image_size, np.float32))
    else:
        frame = width_and_height(step, image)
    if priors.stride:
        stride = Term(step, priors.stride)
    else:
        stride = frame / width_and_height(step, features)
    centres = (grid(step, features) + cell_offsets) * stride
    corners = join([(centres + (shifts + side * sizes)) / frame for side in (-0.5, 0.5)], 2)
    if priors.clips:
        corners = corners.op("Clip", 0.0, 1.0)
    spread = Term(step, priors.variances).op("Expand", corners.op("Shape"))
    shape = (1, 2, 4 * math.prod(features.shape[2:]) * len(priors.boxes))
    check_size(shape)
    return [join([corners, spread], 0).reshape(1, 2, -1).result(shape, batched=False)]


def _priors(settings: proto.PriorBoxParameter, is_faceboxes: bool) -> Iterator[Prior]:
    small, large = settings.min_size, settings.max_size
    if settings.width and len(settings.width) == len(settings.height) and not small:
        for width, height in zip(settings.width, settings.height, strict=True):
            yield Prior(0, 0, width, height)
        return
    if not small or settings.width or settings.height or len(large) not in (0, len(small)):
        raise FormatError(
            "it needs min_size, with as many of max_size or none, or width and height"
        )
    if not all(value > 0 for value in (*small, *large, *settings.aspect_ratio)):
        raise FormatError("its sizes and aspect ratios must be above 0")
    ratios = [1.0]
    for ratio in settings.aspect_ratio:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if settings.flip else [ratio]
    for index, size in enumerate(small):
        if is_faceboxes:
            for down, across in itertools.product(_DENSE_SHIFTS.get(size, (0,)), repeat=2):
                yield Prior(across, down, size - 1, size - 1)
        else:
            yield Prior(0, 0, size, size)
        if large:
            side = math.sqrt(size * large[index])
            yield Prior(0, 0, side, side)
        for ratio in ratios[1:]:
            yield Prior(0, 0, size * math.sqrt(ratio), size / math.sqrt(ratio))


def _is_faceboxes(view: LayerView) -> bool:
    """Its fork has no option for its 21 boxes, so only the layer that predicts them shows it."""
    for layer in view.net:
        if layer.type != "PriorBox":
            continue
        settings = layer.prior_box_param
        if settings.min_size != [32, 64, 128] or settings.aspect_ratio or settings.max_size:
            continue
        readers = (other for other in view.net if other.bottom[:1] == layer.bottom[:1])
        if any(reader.convolution_param.num_output == 21 * 4 for reader in readers):
            return True
    return False
