"""The layers that work value by value, and the fully connected one."""

import functools
import math
from typing import NamedTuple

import numpy as np

from caffetools import proto
from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._nets.graph import Dims, LayerView, OnnxStep, Tensor, Unsupported
from caffetools._nets.layers.normalising import scale_channels
from caffetools._nets.phases import is_training
from caffetools._nets.tensor_math import FLOAT
from caffetools.errors import FormatError


def unary(operator: str, step: OnnxStep) -> list[Tensor]:
    return [step.add(operator, step.bottom)]


def relu(step: OnnxStep) -> list[Tensor]:
    slope = step.layer.relu_param.negative_slope
    return [step.add("LeakyRelu", step.bottom, alpha=slope)] if slope else unary("Relu", step)


def prelu(step: OnnxStep) -> list[Tensor]:
    shape = step.bottom.shape
    channels = shape[step.axis(1)]
    (slopes,) = step.weights(() if step.layer.prelu_param.channel_shared else (channels,))
    if step.is_worth_tuning:
        # ONNX Runtime's PRelu branches on each value. These become two 1×1 convolutions.
        ones = np.ones(channels, np.float32)
        below = step.add("Relu", scale_channels(step, step.bottom, -ones))
        return [step.add("Add", scale_channels(step, below, ones - slopes), step.bottom)]
    return [step.add("PRelu", step.bottom, slopes.reshape(_aligned((slopes.size,), 1, shape)))]


def elu(step: OnnxStep) -> list[Tensor]:
    return [step.add("Elu", step.bottom, alpha=step.layer.elu_param.alpha)]


def relu6_slope(view: LayerView) -> float:
    """Forks differ in the block that holds it."""
    return float(view.layer.relu6_param.negative_slope or view.layer.relu_param.negative_slope)


def relu6(step: OnnxStep) -> list[Tensor]:
    if slope := relu6_slope(step):
        return [step.add("Min", step.add("LeakyRelu", step.bottom, alpha=slope), 6.0)]
    return [step.add("Clip", step.bottom, 0.0, 6.0)]


def clip(step: OnnxStep) -> list[Tensor]:
    settings = step.layer.clip_param
    if not settings.IsInitialized():
        raise FormatError("it needs a min and a max")
    return [step.add("Clip", step.bottom, settings.min, settings.max)]


def swish(step: OnnxStep) -> list[Tensor]:
    gate = step.add("Sigmoid", _linear(step, step.bottom, step.layer.swish_param.beta))
    return [step.add("Mul", step.bottom, gate)]


def threshold(step: OnnxStep) -> list[Tensor]:
    above = step.add("Greater", step.bottom, step.layer.threshold_param.threshold)
    return [step.add("Cast", above, to=FLOAT)]


def power(step: OnnxStep) -> list[Tensor]:
    settings = step.layer.power_param
    top = _linear(step, step.bottom, settings.scale, settings.shift)
    return [top if settings.power == 1 else step.add("Pow", top, settings.power)]


def exp(step: OnnxStep) -> list[Tensor]:
    settings = step.layer.exp_param
    factor = log_of_base(settings.base)
    exponent = _linear(step, step.bottom, settings.scale * factor, settings.shift * factor)
    return [step.add("Exp", exponent)]


def log(step: OnnxStep) -> list[Tensor]:
    settings = step.layer.log_param
    if settings.base == 1:
        raise FormatError("its base cannot be 1")
    natural = step.add("Log", _linear(step, step.bottom, settings.scale, settings.shift))
    return [_linear(step, natural, 1 / log_of_base(settings.base))]


def log_of_base(base: float) -> float:
    if base != -1 and not base > 0:
        raise FormatError(f"its base must be above 0, or -1 for e, not {base:g}")
    return 1.0 if base == -1 else math.log(base)


def _linear(step: OnnxStep, tensor: Tensor, scale: float, shift: float = 0) -> Tensor:
    scaled = tensor if scale == 1 else step.add("Mul", tensor, scale)
    return step.add("Add", scaled, shift) if shift else scaled


class DropoutSettings(NamedTuple):
    ratio: float
    always_drops: bool  # in the TEST phase too
    factor: float  # on the result, since Faster R-CNN's fork can leave the scaling to the test


def describe_dropout(view: LayerView) -> DropoutSettings:
    settings = view.layer.dropout_param
    always_drops = settings.sample_weights_test or is_training(view.layer)
    factor = 1 if settings.scale_train else 1 - settings.dropout_ratio
    return DropoutSettings(settings.dropout_ratio, always_drops, factor)


def dropout(step: OnnxStep) -> list[Tensor]:
    described = describe_dropout(step)
    if described.always_drops:
        raise Unsupported("dropping values at random is not supported")
    return [_linear(step, step.bottom, described.factor)]


def axpy(step: OnnxStep) -> list[Tensor]:
    """SENet's `a * x + y`, with one `a` for each channel of each image."""
    factors, scaled, added = step.take(3)
    aligned = _aligned(scaled.shape[:2], 0, scaled.shape)
    if scaled.shape != added.shape or factors.shape not in (aligned, aligned[:2]):
        found = ", ".join(shape_text(bottom.shape) for bottom in step.bottoms)
        raise FormatError(f"it takes N×C factors and two bottoms of N×C×H×W, not {found}")
    return [step.add("Add", step.add("Mul", scaled, step.reshape(factors, aligned)), added)]


def softmax(step: OnnxStep) -> list[Tensor]:
    axis = step.axis(step.layer.softmax_param.axis)
    step.fix_batch(axis == 0)
    if axis == 1 and step.bottom.shape[1] <= 4 and step.is_worth_tuning:
        # ONNX Runtime's Softmax would move the channels last, and take each pixel's few alone.
        largest = step.add("ReduceMax", step.bottom, axes=[1])
        powers = step.add("Exp", step.add("Sub", step.bottom, largest))
        return [step.add("Div", powers, step.add("ReduceSum", powers, [1]))]
    return [step.add("Softmax", step.bottom, axis=axis)]


class Scaling(NamedTuple):
    """Scale or Bias. The first operand is a second bottom or else learned."""

    axis: int  # of the input, from which the operands line up with it
    shape: Dims  # of the operands
    multiplies: bool
    adds: bool


def describe_scaling(view: LayerView) -> Scaling:
    is_scale = view.layer.type == "Scale"
    settings = view.layer.scale_param if is_scale else view.layer.bias_param
    if len(view.bottoms) > 2:
        raise FormatError(f"it takes one or two bottoms, not {len(view.bottoms)}")
    whole = view.bottoms[0].shape
    if len(view.bottoms) == 2:
        shape = view.bottoms[1].shape
        axis = view.axis(settings.axis) if shape else 0
    else:
        axis = view.axis(settings.axis)
        shape = whole[axis:] if settings.num_axes == -1 else whole[axis:][: settings.num_axes]
    if shape != whole[axis : axis + len(shape)]:
        raise FormatError(
            f"{shape_text(shape)} does not fit {shape_text(whole)} from axis {axis} on"
        )
    return Scaling(axis, shape, multiplies=is_scale, adds=not is_scale or settings.bias_term)


def scale_or_bias(step: OnnxStep) -> list[Tensor]:
    axis, shape, multiplies, adds = describe_scaling(step)
    top, *given = step.bottoms
    operators = ["Mul"] * multiplies + ["Add"] * adds
    learned = len(operators) - len(given)
    # The batch axis must meet the batch axis of a second bottom, and no learned value.
    step.fix_batch(bool(given) and axis != 0)
    step.fix_batch(learned > 0 and axis == 0 and bool(shape))
    if multiplies and not given and axis == len(shape) == 1:
        return [scale_channels(step, top, *step.weights(*[shape] * learned))]
    aligned = _aligned(shape, axis, top.shape)
    operands: list[Tensor | Array] = [step.reshape(tensor, aligned) for tensor in given]
    if learned:
        operands += [blob.reshape(aligned) for blob in step.weights(*[shape] * learned)]
    for operator, operand in zip(operators, operands, strict=True):
        top = step.add(operator, top, operand)
    return [top]


def _aligned(shape: Dims, axis: int, target: Dims) -> Dims:
    """`shape` with the trailing ones that make it broadcast against `target` from `axis` on."""
    return (*shape, *[1] * (len(target) - axis - len(shape)))


def eltwise(step: OnnxStep) -> list[Tensor]:
    settings, terms = step.layer.eltwise_param, step.bottoms
    step.common_shape()
    if len(terms) < 2 or len(settings.coeff) not in (0, len(terms)):
        raise FormatError("it takes two or more bottoms, and one coeff for each or none")
    kind = proto.EltwiseParameter.EltwiseOp.Name(settings.operation)
    if kind == "SUM" and settings.coeff:
        terms = [
            term if factor == 1 else step.add("Mul", term, factor)
            for term, factor in zip(terms, settings.coeff, strict=True)
        ]
    operator = {"PROD": "Mul", "SUM": "Add", "MAX": "Max"}[kind]
    return [functools.reduce(lambda left, right: step.add(operator, left, right), terms)]


class InnerProduct(NamedTuple):
    axis: int  # this axis and those after it are flattened
    inputs: int
    outputs: int
    is_transposed: bool  # whether the matrix is stored as inputs×outputs
    has_bias: bool

    @property
    def weight_shapes(self) -> list[Dims]:
        matrix = (self.inputs, self.outputs) if self.is_transposed else (self.outputs, self.inputs)
        return [matrix, (self.outputs,)] if self.has_bias else [matrix]


def describe_inner_product(view: LayerView) -> InnerProduct:
    settings, shape = view.layer.inner_product_param, view.bottom.shape
    axis = view.axis(settings.axis)
    if not settings.num_output:  # DIGITS leaves it out, and fills in the number of classes
        raise FormatError("it needs a num_output")
    inputs = math.prod(shape[axis:])
    return InnerProduct(axis, inputs, settings.num_output, settings.transpose, settings.bias_term)


def inner_product(step: OnnxStep) -> list[Tensor]:
    dense = describe_inner_product(step)
    kept = step.bottom.shape[: dense.axis]
    step.fix_batch(dense.axis == 0)
    product = step.add(
        "Gemm",
        step.reshape(step.bottom, (math.prod(kept), dense.inputs)),
        *step.weights(*dense.weight_shapes),
        shape=(math.prod(kept), dense.outputs),
        transB=int(not dense.is_transposed),
    )
    return [step.reshape(product, (*kept, dense.outputs))]
