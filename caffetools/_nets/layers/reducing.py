"""The layers that sum up or choose, and those that score a net against its labels."""

import math
from typing import NamedTuple

from caffetools import proto
from caffetools._base.wording import shape_text
from caffetools._nets.graph import LayerView, OnnxStep, Tensor
from caffetools._nets.tensor_math import END, FLOAT, INT64, Term, join
from caffetools.errors import FormatError

_REDUCTIONS = {
    "SUM": "ReduceSum",
    "ASUM": "ReduceL1",
    "SUMSQ": "ReduceSumSquare",
    "MEAN": "ReduceMean",
}


def reduction(step: OnnxStep) -> list[Tensor]:
    settings, shape = step.layer.reduction_param, step.bottom.shape
    axis = step.axis(settings.axis)
    step.fix_batch(axis == 0)
    operator = _REDUCTIONS[proto.ReductionParameter.ReductionOp.Name(settings.operation)]
    axes, values = list(range(axis, len(shape))), Term(step, step.bottom)
    if operator == "ReduceSum":  # the only one that takes its axes as an input
        top = values.op(operator, axes, keepdims=0)
    else:
        top = values.op(operator, axes=axes, keepdims=0)
    return [(top * settings.coeff).result(shape[:axis])]


def argmax(step: OnnxStep) -> list[Tensor]:
    """Of equal values, Caffe takes the last."""
    settings, shape = step.layer.argmax_param, step.bottom.shape
    count, values = settings.top_k, Term(step, step.bottom)
    has_axis = settings.HasField("axis")
    if has_axis:
        axis = step.axis(settings.axis)
        step.fix_batch(axis == 0)
    else:
        axis, values = step.axis(1), values.reshape(0, -1)
    choices = shape[axis] if has_axis else math.prod(shape[1:])
    if not 1 <= count <= choices:
        raise FormatError(f"its top_k must be from 1 to {choices}, not {count}")
    if count == 1 and not settings.out_max_val:
        largest, places = values, values.op("ArgMax", axis=axis, select_last_index=1)
    else:
        backwards = values.op("Slice", [-1], [-END], [axis], [-1])
        largest, from_end = backwards.ops(2, "TopK", [count], axis=axis)
        places = values.size(axis) - 1 - from_end
    if has_axis:
        top = largest if settings.out_max_val else places.cast(FLOAT)
        return [top.result((*shape[:axis], count, *shape[axis + 1 :]))]
    rows = [places.cast(FLOAT), largest] if settings.out_max_val else [places.cast(FLOAT)]
    new = (len(rows), count, *[1] * (len(shape) - 3))
    return [join(rows, 1).reshape(0, *new).result((shape[0], *new))]


def accuracy(step: OnnxStep) -> list[Tensor]:
    """A second top has the accuracy of each class. A tie counts against the true class."""
    settings = step.layer.accuracy_param
    axis = step.axis(settings.axis)
    scores, labels, counted = _labelled(step, axis, settings)
    own = scores.op("GatherElements", labels, axis=1)
    rivals = scores.op("GreaterOrEqual", own).cast(FLOAT).op("ReduceSum", [1]) - 1.0
    right = rivals.op("Less", float(settings.top_k)).cast(FLOAT) * counted
    classes = step.bottoms[0].shape[axis]
    members = labels.op("Equal", Term(step, list(range(classes))).reshape(1, -1, 1)).cast(FLOAT)
    hits, totals = ((members * x).op("ReduceSum", [0, 2], keepdims=0) for x in (right, counted))
    overall = _total(right) / _total(counted).op("Max", 1.0)
    tops = [overall.result(()), (hits / totals.op("Max", 1.0)).result((classes,))]
    return tops[: len(step.layer.top)]


def softmax_loss(step: OnnxStep) -> list[Tensor]:
    """A second top has the probabilities."""
    axis = step.axis(step.layer.softmax_param.axis)
    scores, labels, counted = _labelled(step, axis, step.layer.loss_param)
    own = scores.op("Softmax", axis=1).op("GatherElements", labels, axis=1)
    losses = own.op("Max", 2.0**-126).op("Log").op("Neg")
    loss = _normalised(step, losses, counted, math.prod(step.bottoms[0].shape[:axis]))
    return [loss, step.add("Softmax", step.bottoms[0], axis=axis)][: len(step.layer.top)]


def sigmoid_loss(step: OnnxStep) -> list[Tensor]:
    scores, targets = _paired(step)
    losses = scores.op("Softplus") - scores * targets
    counted = _counted(targets, step.layer.loss_param)
    return [_normalised(step, losses, counted, step.bottoms[0].shape[0])]


def euclidean_loss(step: OnnxStep) -> list[Tensor]:
    values, targets = _paired(step)
    squares = (values - targets).op("ReduceSumSquare", keepdims=0)
    return [(squares / (2.0 * step.bottoms[0].shape[0])).result(())]


def _paired(step: OnnxStep) -> list[Term]:
    first, second = step.take(2)
    if math.prod(first.shape) != math.prod(second.shape) or not first.shape:
        raise FormatError(f"{shape_text(second.shape)} targets miss {shape_text(first.shape)}")
    step.fix_batch()
    return [Term(step, bottom).reshape(-1) for bottom in step.bottoms]


class _Labelled(NamedTuple):
    """A score layer's bottoms, with the axes before and after the classes each taken as one."""

    scores: Term  # outer×classes×inner
    labels: Term  # outer×1×inner, with 0 in place of an ignored label
    counted: Term  # outer×1×inner: 0 for an ignored label, and else 1


def _labelled(step: OnnxStep, axis: int, settings: "proto.LossParameter") -> _Labelled:
    scores, labels = step.take(2)
    outer, inner = math.prod(scores.shape[:axis]), math.prod(scores.shape[axis + 1 :])
    if math.prod(labels.shape) != outer * inner:
        raise FormatError(f"{shape_text(labels.shape)} labels miss {shape_text(scores.shape)}")
    step.fix_batch()
    given = Term(step, labels).reshape(outer, 1, inner)
    counted = _counted(given, settings)
    by_class = Term(step, scores).reshape(outer, -1, inner)
    return _Labelled(by_class, (given * counted).cast(INT64), counted)


def _counted(labels: Term, settings: "proto.LossParameter") -> Term:
    if not settings.HasField("ignore_label"):
        return labels.full(1.0)
    return labels.cast(INT64).op("Equal", settings.ignore_label).op("Not").cast(FLOAT)


def loss_normalisation(view: LayerView) -> str:
    """What the summed loss is divided by: FULL, VALID, BATCH_SIZE or NONE."""
    settings = view.layer.loss_param
    if settings.HasField("normalization"):
        return str(proto.LossParameter.NormalizationMode.Name(settings.normalization))
    if settings.HasField("normalize"):
        return "VALID" if settings.normalize else "BATCH_SIZE"
    return "VALID" if view.layer.type == "SoftmaxWithLoss" else "BATCH_SIZE"


def _normalised(step: OnnxStep, losses: Term, counted: Term, batch: int) -> Tensor:
    mode = loss_normalisation(step)
    sizes = {"FULL": math.prod(step.bottoms[1].shape), "BATCH_SIZE": batch, "NONE": 1}
    divisor = _total(counted).op("Max", 1.0) if mode == "VALID" else float(sizes[mode])
    return (_total(losses * counted) / divisor).result(())


def _total(values: Term) -> Term:
    return values.op("ReduceSum", keepdims=0)
