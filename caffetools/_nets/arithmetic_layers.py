"""The layers that work value by value, and the fully connected one."""

import functools
import math

import numpy as np

from caffetools import proto
from caffetools._nets.graph import Dims, Step, Tensor
from caffetools._types import Array
from caffetools._wording import shape_text
from caffetools.errors import FormatError


def unary(operator: str, step: Step) -> list[Tensor]:
    return [step.add(operator, step.bottom)]


def relu(step: Step) -> list[Tensor]:
    slope = step.layer.relu_param.negative_slope
    return [step.add("LeakyRelu", step.bottom, alpha=slope)] if slope else unary("Relu", step)


def prelu(step: Step) -> list[Tensor]:
    shape = step.bottom.shape
    channels = shape[step.axis(1)]
    (slopes,) = step.weights(() if step.layer.prelu_param.channel_shared else (channels,))
    return [step.add("PRelu", step.bottom, slopes.reshape(_aligned((slopes.size,), 1, shape)))]


def elu(step: Step) -> list[Tensor]:
    return [step.add("Elu", step.bottom, alpha=step.layer.elu_param.alpha)]


def power(step: Step) -> list[Tensor]:
    settings, top = step.layer.power_param, step.bottom
    for operator, operand, neutral in (
        ("Mul", settings.scale, 1),
        ("Add", settings.shift, 0),
        ("Pow", settings.power, 1),
    ):
        if operand != neutral:
            top = step.add(operator, top, operand)
    return [top]


def softmax(step: Step) -> list[Tensor]:
    axis = step.axis(step.layer.softmax_param.axis)
    step.fix_batch(axis == 0)
    return [step.add("Softmax", step.bottom, axis=axis)]


def batch_norm(step: Step) -> list[Tensor]:
    settings, bottom = step.layer.batch_norm_param, step.bottom
    channels = bottom.shape[step.axis(1)]
    means, variances, (count,) = step.weights((channels,), (channels,), (1,))
    if settings.HasField("use_global_stats") and not settings.use_global_stats:
        step.fix_batch()
        others = [0, *range(2, len(bottom.shape))]
        centred = step.add("Sub", bottom, step.add("ReduceMean", bottom, axes=others))
        variance = step.add("ReduceMean", step.add("Mul", centred, centred), axes=others)
        return [step.add("Div", centred, step.add("Sqrt", step.add("Add", variance, settings.eps)))]
    factor = 1 / count if count else 0  # the first two blobs are weighted sums, not means
    statistics = (np.ones(channels), np.zeros(channels), means * factor, variances * factor)
    return [step.add("BatchNormalization", bottom, *statistics, epsilon=settings.eps)]


def scale_or_bias(step: Step) -> list[Tensor]:
    """The operand is a second bottom or else learned, and lines up with the input from `axis`."""
    is_scale = step.layer.type == "Scale"
    settings = step.layer.scale_param if is_scale else step.layer.bias_param
    if len(step.bottoms) > 2:
        raise FormatError(f"it takes one or two bottoms, not {len(step.bottoms)}")
    top, *given = step.bottoms
    axis = 0 if given and not given[0].shape else step.axis(settings.axis)
    if given:
        shape = given[0].shape
    else:
        shape = top.shape[axis:][: None if settings.num_axes == -1 else settings.num_axes]
    if shape != top.shape[axis : axis + len(shape)]:
        raise FormatError(
            f"{shape_text(shape)} does not fit {shape_text(top.shape)} from axis {axis} on"
        )
    aligned = _aligned(shape, axis, top.shape)
    operators = ["Mul", "Add"][: 1 + settings.bias_term] if is_scale else ["Add"]
    learned = len(operators) - len(given)
    # The batch axis must meet the batch axis of a second bottom, and no learned value.
    step.fix_batch((bool(given) and axis != 0) or (learned > 0 and axis == 0 and bool(shape)))
    operands: list[Tensor | Array] = [step.reshape(tensor, aligned) for tensor in given]
    if learned:
        operands += [blob.reshape(aligned) for blob in step.weights(*[shape] * learned)]
    for operator, operand in zip(operators, operands, strict=True):
        top = step.add(operator, top, operand)
    return [top]


def _aligned(shape: Dims, axis: int, target: Dims) -> Dims:
    """`shape` with the trailing ones that make it broadcast against `target` from `axis` on."""
    return (*shape, *[1] * (len(target) - axis - len(shape)))


def eltwise(step: Step) -> list[Tensor]:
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


def inner_product(step: Step) -> list[Tensor]:
    settings, shape = step.layer.inner_product_param, step.bottom.shape
    axis = step.axis(settings.axis)
    rows, inputs, outputs = math.prod(shape[:axis]), math.prod(shape[axis:]), settings.num_output
    step.fix_batch(axis == 0)
    matrix = (inputs, outputs) if settings.transpose else (outputs, inputs)
    product = step.add(
        "Gemm",
        step.reshape(step.bottom, (rows, inputs)),
        *step.weights(matrix, *[(outputs,)] * settings.bias_term),
        shape=(rows, outputs),
        transB=int(not settings.transpose),
    )
    return [step.reshape(product, (*shape[:axis], outputs))]
