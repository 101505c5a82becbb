"""The layers that slide a window: convolutions, pooling and local response normalisation."""

import math
from typing import Any

import numpy as np

from caffetools import proto
from caffetools._nets.graph import Dims, Step, Tensor
from caffetools._types import Array
from caffetools._wording import shape_text
from caffetools.errors import FormatError

_LOWEST = float(np.finfo(np.float32).min)


def convolution(step: Step) -> list[Tensor]:
    """Convolution and Deconvolution, which apply one set of weights to each bottom."""
    settings = step.layer.convolution_param
    transposed = step.layer.type == "Deconvolution"
    shape = step.common_shape()
    if step.axis(settings.axis) != 1 or not 3 <= len(shape) <= 5:
        raise FormatError("only channels on axis 1, followed by one to three axes, are supported")
    batch, channels, *sizes = shape
    kernel, strides, pads = _window(settings, len(sizes))
    dilations = _per_axis(settings, "dilation", len(sizes), 1)
    outputs, groups = settings.num_output, settings.group
    if min(outputs, groups, *dilations) < 1 or channels % groups or outputs % groups:
        raise FormatError(
            f"its {channels} input channels and num_output {outputs} must be multiples of its "
            f"{groups} groups, and neither these nor the dilation may be 0"
        )
    spans = [dilation * (size - 1) + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    result = [
        stride * (size - 1) + span - 2 * pad
        if transposed
        else (size + 2 * pad - span) // stride + 1
        for size, span, stride, pad in zip(sizes, spans, strides, pads, strict=True)
    ]
    filters = (channels, outputs // groups) if transposed else (outputs, channels // groups)
    weights = step.weights((*filters, *kernel), *[(outputs,)] * settings.bias_term)
    if transposed and 1 < groups == outputs < channels:
        # The WebGPU plugin 0.4 miscomputes groups that merge into one output, so spell them out.
        in_group = np.eye(groups, dtype=np.float32).repeat(channels // groups, axis=0)
        spread = weights[0] * in_group.reshape(channels, groups, *[1] * len(kernel))
        weights, groups = [spread, *weights[1:]], 1
    return [
        step.add(
            "ConvTranspose" if transposed else "Conv",
            bottom,
            *weights,
            shape=(batch, outputs, *result),
            kernel_shape=kernel,
            strides=strides,
            pads=pads * 2,
            dilations=dilations,
            group=groups,
        )
        for bottom in step.bottoms
    ]


def pooling(step: Step) -> list[Tensor]:
    settings = step.layer.pooling_param
    batch, channels, *sizes = _image_shape(step)
    if settings.pool == proto.PoolingParameter.STOCHASTIC:
        raise FormatError("stochastic pooling is not supported")
    is_max = settings.pool == proto.PoolingParameter.MAX
    if settings.global_pooling:
        operator = "GlobalMaxPool" if is_max else "GlobalAveragePool"
        return [step.add(operator, step.bottom, shape=(batch, channels, 1, 1))]
    kernel, strides, pads = _window(settings, 2)
    rounded = math.ceil if settings.round_mode == proto.PoolingParameter.CEIL else math.floor
    counts, filled, end_pads, shares = [], [], [], []
    for size, span, stride, pad in zip(sizes, kernel, strides, pads, strict=True):
        if pad >= span:
            raise FormatError(f"its pad of {pad} must be smaller than its kernel of {span}")
        count = rounded((size + 2 * pad - span) / stride) + 1
        if any(pads) and (count - 1) * stride >= size + pad:
            count -= 1
        counts.append(count)
        # With a stride above the kernel, rounding up can add a window wholly outside the image.
        filled.append(min(count, math.ceil((size + pad) / stride)))
        end_pads.append(max(0, (filled[-1] - 1) * stride + span - size - pad))
        shares.append(min(1, (size + 2 * pad - (filled[-1] - 1) * stride) / span))
    window = {"kernel_shape": kernel, "strides": strides, "pads": [*pads, *end_pads]}
    shape = (batch, channels, *filled)
    if is_max:
        top = step.add("MaxPool", step.bottom, shape=shape, **window)
    else:
        # An average counts the declared padding, but not what the rounding adds beyond it.
        padded = int(any(pads))
        top = step.add("AveragePool", step.bottom, shape=shape, count_include_pad=padded, **window)
        if padded and min(shares) < 1:
            correction = np.ones(filled)
            correction[-1, :] /= shares[0]
            correction[:, -1] /= shares[1]
            top = step.add("Mul", top, correction)
    if filled != counts:
        empty = [0, 0, 0, 0, 0, 0, counts[0] - filled[0], counts[1] - filled[1]]
        filler = _LOWEST if is_max else 0.0
        top = step.add("Pad", top, empty, filler, shape=(batch, channels, *counts))
    return [top]


def local_response_normalisation(step: Step) -> list[Tensor]:
    """ONNX's own LRN knows one region, and ONNX Runtime takes longer over it than over a Conv."""
    settings = step.layer.lrn_param
    channels, size = _image_shape(step)[1], settings.local_size
    if size % 2 == 0:
        raise FormatError(f"its local_size must be odd, not {size}")
    squares = step.add("Mul", step.bottom, step.bottom)
    if settings.norm_region == proto.LRNParameter.ACROSS_CHANNELS:
        band = _band(channels, size)[:, :, None, None] * (settings.alpha / size)
        base = step.add("Conv", squares, band, np.full(channels, settings.k), kernel_shape=[1, 1])
    else:  # Caffe ignores k here
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "count_include_pad": 1}
        means = step.add("AveragePool", squares, **window)
        base = step.add("Add", step.add("Mul", means, settings.alpha), 1.0)
    if settings.beta != 0.75:
        return [step.add("Mul", step.bottom, step.add("Pow", base, -settings.beta))]
    root = step.add("Sqrt", base)  # two roots cost a fraction of one power
    return [step.add("Div", step.bottom, step.add("Mul", root, step.add("Sqrt", root)))]


def _band(channels: int, size: int) -> Array:
    """The matrix that sums each channel with its neighbours."""
    upper = np.tri(channels, k=size // 2, dtype=np.float32)
    return upper * upper.T


def _image_shape(step: Step) -> Dims:
    if len(step.bottom.shape) != 4:
        raise FormatError(f"its input is {shape_text(step.bottom.shape)}, not N×C×H×W")
    return step.bottom.shape


def _window(settings: Any, axes: int) -> tuple[Dims, Dims, Dims]:
    kernel = _per_axis(settings, "kernel_size", axes, 0)
    strides = _per_axis(settings, "stride", axes, 1)
    if min(*kernel, *strides) < 1:
        raise FormatError("it needs a kernel size and a stride of at least 1 on each axis")
    return kernel, strides, _per_axis(settings, "pad", axes, 0)


def _per_axis(settings: Any, name: str, axes: int, default: int) -> Dims:
    """A size that is given once, for each axis, or as an _h and _w pair."""
    given = {field.name: value for field, value in settings.ListFields()}
    pair = [f"{name.removesuffix('_size')}_{side}" for side in "hw"]
    if any(side in given for side in pair):
        if name in given or axes != 2:
            raise FormatError(f"{' and '.join(pair)} exclude {name}, and need N×C×H×W input")
        return tuple(given.get(side, 0) for side in pair)
    value = given.get(name, default)
    values = (value,) if isinstance(value, int) else tuple(value)
    if len(values) not in (1, axes):
        raise FormatError(f"it has {len(values)} values of {name} for {axes} axes")
    return values * (axes // len(values))
