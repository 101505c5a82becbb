"""The layers that slide a window: convolutions and pooling."""

from typing import Any

import numpy as np

from caffetools import proto
from caffetools._nets.graph import Dims, Step, Tensor, image_shape
from caffetools._nets.tensor_math import FLOAT, LOWEST
from caffetools.errors import FormatError


def convolution(step: Step) -> list[Tensor]:
    """Convolution, Deconvolution and the depthwise ones: one set of weights for each bottom."""
    settings = step.layer.convolution_param
    transposed = step.layer.type == "Deconvolution"
    shape = step.common_shape()
    if step.axis(settings.axis) != 1 or not 3 <= len(shape) <= 5:
        raise FormatError("only channels on axis 1, followed by one to three axes, are supported")
    batch, channels, *sizes = shape
    kernel, strides, pads = _window(settings, len(sizes))
    dilations = _per_axis(settings, "dilation", len(sizes), 1)
    outputs, groups = settings.num_output, settings.group
    if step.layer.type not in ("Convolution", "Deconvolution"):  # depthwise, so both may be implied
        outputs, groups = outputs or channels, groups if settings.HasField("group") else channels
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
    """A second top gets the place of each maximum in its plane."""
    settings, bottom = step.layer.pooling_param, step.bottom
    batch, channels, *sizes = image_shape(bottom)
    if settings.pool == proto.PoolingParameter.STOCHASTIC:
        raise FormatError("stochastic pooling is not supported")
    is_max = settings.pool == proto.PoolingParameter.MAX
    has_mask = is_max and len(step.layer.top) == 2
    if settings.global_pooling and not has_mask:
        operator = "GlobalMaxPool" if is_max else "GlobalAveragePool"
        return [step.add(operator, bottom, shape=(batch, channels, 1, 1))]
    whole = (tuple(sizes), (1, 1), (0, 0))
    kernel, strides, pads = whole if settings.global_pooling else _window(settings, 2)
    rounds_up = settings.round_mode == proto.PoolingParameter.CEIL and settings.ceil_mode
    counts, filled, end_pads = [], [], []
    for size, span, stride, pad in zip(sizes, kernel, strides, pads, strict=True):
        if pad >= span:
            raise FormatError(f"its pad of {pad} must be smaller than its kernel of {span}")
        # To round up is to pad the end further, which holds for every size of input.
        reach = pad + stride - 1 if rounds_up else pad
        end_pads.append(min(reach, span - 1))
        filled.append((size + pad + end_pads[-1] - span) // stride + 1)
        # With no pad and a stride above the kernel, Caffe keeps a window wholly outside the image.
        counts.append(filled[-1] if any(pads) else (size + reach - span) // stride + 1)
    shape = (batch, channels, *filled)
    window = {"kernel_shape": kernel, "strides": strides, "pads": [*pads, *end_pads]}
    if has_mask:
        top, places = step.add_many("MaxPool", [bottom], [shape, shape], window)
        area = step.add("ReduceProd", step.sizes(bottom, 2), shape=(1,))
        tops = [top, step.add("Cast", step.add("Mod", places, area), to=FLOAT)]
    elif is_max:
        tops = [step.add("MaxPool", bottom, shape=shape, **window)]
    elif tuple(end_pads) == pads:
        tops = [step.add("AveragePool", bottom, shape=shape, count_include_pad=1, **window)]
    else:  # an average counts the declared padding, but not what the rounding adds beyond it
        if any(pads):
            bottom = step.add("Pad", bottom, [0, 0, *pads] * 2)
        window["pads"] = [0, 0, end_pads[0] - pads[0], end_pads[1] - pads[1]]
        tops = [step.add("AveragePool", bottom, shape=shape, **window)]
    if filled == counts:
        return tops
    empty = [0, 0, 0, 0, 0, 0, counts[0] - filled[0], counts[1] - filled[1]]
    return [
        step.add("Pad", top, empty, filler, shape=(batch, channels, *counts))
        for top, filler in zip(tops, (LOWEST if is_max else 0.0, -1.0), strict=False)
    ]


def is_darknets_pooling(layer: proto.LayerParameter) -> bool:
    """The tiny YOLO nets have a pooling that keeps the size in Darknet, but not in Caffe."""
    settings = layer.pooling_param
    window = settings.pool, settings.kernel_size, settings.stride, settings.pad
    return bool(layer.type == "Pooling" and window == (proto.PoolingParameter.MAX, 2, 1, 0))


def pooling_as_in_darknet(step: Step) -> list[Tensor]:
    if not is_darknets_pooling(step.layer):
        return pooling(step)
    image_shape(step.bottom)
    return [step.add("MaxPool", step.bottom, kernel_shape=[2, 2], pads=[0, 0, 1, 1])]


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
