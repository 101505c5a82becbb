"""Caffe's LSTM, over sequences that all start at the first step, as text recognisers use it."""

import math

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._nets.graph import OnnxStep, Tensor, Unsupported, check_size
from caffetools._nets.tensor_math import Term
from caffetools.errors import FormatError


def continuation_indicator(step: OnnxStep) -> list[Tensor]:
    settings = step.layer.continuation_indicator_param
    check_size(shape := (settings.time_step, settings.batch_size))
    goes_on = np.ones(shape, np.float32)
    goes_on[0] = 0
    step.fix_batch()
    return [step.add("Identity", step.constant(goes_on))]


def lstm(step: OnnxStep) -> list[Tensor]:
    settings, (values, goes_on) = step.layer.recurrent_param, step.take(2)
    makers = [layer.type for layer in step.net if step.layer.bottom[1] in layer.top]
    if makers != ["ContinuationIndicator"] or settings.expose_hidden:
        raise Unsupported("it is supported only after a ContinuationIndicator, with no hidden tops")
    if values.shape[:2] != goes_on.shape:
        raise FormatError(f"{shape_text(values.shape)} is not {shape_text(goes_on.shape)} steps")
    size, width = settings.num_output, math.prod(values.shape[2:])
    check_size(shape := (*values.shape[:2], size))
    step.fix_batch()
    blobs = step.weights((4 * size, width), (4 * size,), (4 * size, size))
    from_input, bias, from_state = map(_in_onnx_order, blobs)
    biases = np.concatenate([bias, np.zeros_like(bias)], 1)
    steps = Term(step, values).reshape(0, 0, width)
    top = steps.op("LSTM", from_input, from_state, biases, hidden_size=size)
    return [top.op("Squeeze", [1]).result(shape)]


def _in_onnx_order(blob: Array) -> Array:
    """Caffe's gates are input, forget, output and cell. ONNX swaps the middle two."""
    return blob.reshape(4, -1)[[0, 2, 1, 3]].reshape(1, *blob.shape)
