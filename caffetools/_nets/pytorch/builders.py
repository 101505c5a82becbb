"""For each type of layer, how to make its module from the options that `layers` works out."""

import dataclasses
import math
from typing import Any

from torch import nn

from caffetools import proto
from caffetools._nets.graph import Dims, LayerView
from caffetools._nets.layers import regions, windows
from caffetools._nets.layers.arithmetic import (
    describe_dropout,
    describe_inner_product,
    describe_scaling,
    log_of_base,
    relu6_slope,
)
from caffetools._nets.layers.normalising import (
    describe_batch_norm,
    mean_variance_axes,
    normalize_axes,
)
from caffetools._nets.layers.priors import describe_prior_box
from caffetools._nets.layers.reducing import loss_normalisation
from caffetools._nets.layers.resizing import describe_interp, describe_upsample
from caffetools._nets.layers.shapes import (
    describe_crop,
    describe_flatten,
    describe_reshape,
    slice_axis,
)
from caffetools._nets.phases import is_training
from caffetools._nets.pytorch.modules import (
    arithmetic,
    detection,
    losses,
    normalising,
    recurrent,
    resizing,
    shapes,
)
from caffetools._nets.pytorch.part import ModulePart, Slot, part
from caffetools.errors import FormatError

_BATCH_NORM_ATTRIBUTES = {
    "mean": "running_mean",
    "variance": "running_var",
    "scale": "weight",
    "shift": "bias",
}


def _once(sizes: Dims) -> int | Dims:
    return sizes[0] if len(set(sizes)) == 1 else sizes


def convolution(view: LayerView) -> ModulePart:
    conv = windows.describe_convolution(view)
    kinds = [nn.Conv1d, nn.Conv2d, nn.Conv3d]
    if conv.is_transposed:
        kinds = [nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d]
    made = part(
        kinds[len(conv.kernel) - 1],
        conv.inputs,
        conv.outputs,
        _once(conv.kernel),
        stride=_once(conv.strides),
        padding=_once(conv.pads),
        dilation=_once(conv.dilations),
        groups=conv.groups,
        bias=conv.has_bias,
    )
    return dataclasses.replace(made, is_per_top=True).holding("weight", *["bias"] * conv.has_bias)


def pooling(view: LayerView) -> ModulePart:
    pool = windows.describe_pooling(view)
    if pool.is_global and pool.has_mask:
        return part(resizing.Pool, mask=True)
    if pool.is_global:
        return part(nn.AdaptiveMaxPool2d if pool.is_max else nn.AdaptiveAvgPool2d, 1)
    has_wide_pad = any(2 * pad > span for pad, span in zip(pool.pads, pool.kernel, strict=True))
    if pool.has_mask or has_wide_pad or pool.overhangs != pool.end_pads:
        edges = {"pad": pool.pads, "end_pad": pool.end_pads, "overhang": pool.overhangs}
        results = {"average": not pool.is_max, "mask": pool.has_mask}
        return part(resizing.Pool, pool.kernel, pool.strides, **edges, **results)
    kind = nn.MaxPool2d if pool.is_max else nn.AvgPool2d
    window = {"stride": _once(pool.strides), "padding": _once(pool.pads)}
    return part(kind, _once(pool.kernel), **window, ceil_mode=pool.rounds_up)


def inner_product(view: LayerView) -> ModulePart:
    dense = describe_inner_product(view)
    made = part(nn.Linear, dense.inputs, dense.outputs, bias=dense.has_bias)
    if dense.axis < len(view.bottom.shape) - 1:
        made = dataclasses.replace(made, flattens_from=dense.axis)
    return made.holding(Slot("weight", dense.is_transposed), *["bias"] * dense.has_bias)


def batch_norm(view: LayerView, in_training: LayerView) -> ModulePart:
    norm = describe_batch_norm(view, is_training(view.layer))
    trained = describe_batch_norm(in_training, training=True)
    options: dict[str, Any] = {
        "eps": norm.epsilon,
        "decay": trained.decay,
        "by_batch_in_train": trained.by_batch,
        "by_batch_in_eval": norm.by_batch,
    }
    if norm.stores_sums:
        sums = Slot("running_mean", is_sum=True), Slot("running_var", is_sum=True)
        return part(normalising.BatchNorm, norm.channels, **options).holding(*sums, "count")
    attributes = map(_BATCH_NORM_ATTRIBUTES.get, norm.blobs)
    options["stores_statistics"] = "mean" in norm.blobs
    if not options["stores_statistics"] and not norm.by_batch:  # they are folded into the scale
        return part(arithmetic.Scale, (norm.channels,), bias=True).holding(*attributes)
    options["by_batch_in_train"] |= not options["stores_statistics"]
    return part(normalising.AffineBatchNorm, norm.channels, **options).holding(*attributes)


def scale_or_bias(view: LayerView) -> ModulePart:
    axis, shape, multiplies, adds = describe_scaling(view)
    learns = len(view.bottoms) == 1
    if not multiplies:
        return part(arithmetic.Bias, shape, axis=axis, bias=learns).holding(*["bias"] * learns)
    made = part(arithmetic.Scale, shape, axis=axis, weight=learns, bias=adds)
    return made.holding(*["weight"] * learns, *["bias"] * adds)


def relu(view: LayerView) -> ModulePart:
    slope = view.layer.relu_param.negative_slope
    return part(nn.LeakyReLU, slope) if slope else part(nn.ReLU)


def relu6(view: LayerView) -> ModulePart:
    slope = relu6_slope(view)
    return part(arithmetic.LeakyReLU6, slope) if slope else part(nn.ReLU6)


def prelu(view: LayerView) -> ModulePart:
    slopes = 1 if view.layer.prelu_param.channel_shared else view.bottom.shape[1]
    return part(nn.PReLU, slopes).holding("weight")


def clip(view: LayerView) -> ModulePart:
    return part(arithmetic.Clip, view.layer.clip_param.min, view.layer.clip_param.max)


def power(view: LayerView) -> ModulePart:
    settings = view.layer.power_param
    return part(arithmetic.Power, power=settings.power, scale=settings.scale, shift=settings.shift)


def exp(view: LayerView) -> ModulePart:
    settings = view.layer.exp_param
    factor = log_of_base(settings.base)
    return part(arithmetic.Exp, scale=settings.scale * factor, shift=settings.shift * factor)


def log(view: LayerView) -> ModulePart:
    settings = view.layer.log_param
    divisor = log_of_base(settings.base)
    return part(arithmetic.Log, scale=settings.scale, shift=settings.shift, log_of_base=divisor)


def dropout(view: LayerView) -> ModulePart:
    ratio, always_drops, factor = describe_dropout(view)
    if not 0 <= ratio <= 1:
        raise FormatError(f"its dropout_ratio must be from 0 to 1, not {ratio:g}")
    if always_drops or factor != 1:
        return part(arithmetic.Dropout, ratio, always_drops=always_drops, factor=factor)
    return part(nn.Dropout, ratio)


def eltwise(view: LayerView) -> ModulePart:
    settings = view.layer.eltwise_param
    if settings.operation == proto.EltwiseParameter.SUM:
        return part(arithmetic.Sum, factors=settings.coeff)
    is_product = settings.operation == proto.EltwiseParameter.PROD
    return part(arithmetic.Product if is_product else arithmetic.Maximum)


def local_response_norm(view: LayerView) -> ModulePart:
    settings = view.layer.lrn_param
    curve = {"alpha": settings.alpha, "beta": settings.beta}
    if settings.norm_region == proto.LRNParameter.ACROSS_CHANNELS:
        return part(nn.LocalResponseNorm, settings.local_size, **curve, k=settings.k)
    return part(normalising.WithinChannelNorm, settings.local_size, **curve)


def mean_variance_norm(view: LayerView) -> ModulePart:
    settings, axes = view.layer.mvn_param, mean_variance_axes(view)
    divides = settings.normalize_variance
    return part(normalising.MeanVarianceNorm, axes, eps=settings.eps, divides=divides)


def normalize(view: LayerView) -> ModulePart:
    settings, axes = view.layer.norm_param, normalize_axes(view)
    weights = 1 if settings.channel_shared else view.bottom.shape[1]
    return part(normalising.Normalize, weights, axes=axes, eps=settings.eps).holding("weight")


def slice(view: LayerView) -> ModulePart:
    if len(view.layer.top) == 1:
        return part(nn.Identity)
    points = view.layer.slice_param.slice_point or len(view.layer.top)
    return part(shapes.Slice, points, axis=slice_axis(view))


def flatten(view: LayerView) -> ModulePart:
    start, end, _, _ = describe_flatten(view)
    last = -1 if end == len(view.bottom.shape) else end - 1
    return part(nn.Flatten, start_dim=start, end_dim=last)


def reshape(view: LayerView) -> ModulePart:
    start, end, dims, _ = describe_reshape(view)
    return part(shapes.Reshape, dims, start=start, end=end)


def tile(view: LayerView) -> ModulePart:
    settings = view.layer.tile_param
    return part(shapes.Tile, settings.tiles, axis=view.axis(settings.axis))


def crop(view: LayerView) -> ModulePart:
    axis, offsets = describe_crop(view)
    return part(shapes.Crop, offsets, axis=axis)


def reduction(view: LayerView) -> ModulePart:
    settings = view.layer.reduction_param
    operation = proto.ReductionParameter.ReductionOp.Name(settings.operation)
    return part(shapes.Reduction, operation, axis=view.axis(settings.axis), factor=settings.coeff)


def argmax(view: LayerView) -> ModulePart:
    settings = view.layer.argmax_param
    axis = view.axis(settings.axis) if settings.HasField("axis") else None
    return part(shapes.ArgMax, count=settings.top_k, axis=axis, values=settings.out_max_val)


def interp(view: LayerView) -> ModulePart:
    return part(resizing.Interp, **describe_interp(view)._asdict())


def upsample(view: LayerView) -> ModulePart:
    _, size, scales, shortened_by = describe_upsample(view)
    return part(resizing.Upsample, scales, shortened_by=shortened_by, size=size)


def prior_box(view: LayerView) -> ModulePart:
    return part(detection.PriorBox, **describe_prior_box(view)._asdict())


def proposal(view: LayerView) -> ModulePart:
    settings = regions.proposal_settings(view.layer)
    return part(
        detection.Proposal,
        regions.anchor_sizes(settings),
        stride=settings.feat_stride,
        base_size=settings.base_size,
        min_size=settings.min_size,
        before_nms=settings.pre_nms_topn or None,
        after_nms=settings.post_nms_topn or None,
        overlap=settings.nms_thresh,
        with_scores=len(view.layer.top) == 2,
    )


def roi_pooling(view: LayerView) -> ModulePart:
    settings = view.layer.roi_pooling_param
    size = settings.pooled_h, settings.pooled_w
    return part(detection.ROIPool, size, scale=settings.spatial_scale)


def psroi_pooling(view: LayerView) -> ModulePart:
    settings = view.layer.psroi_pooling_param
    return part(detection.PSROIPool, settings.group_size, scale=settings.spatial_scale)


def lstm(view: LayerView) -> ModulePart:
    inputs = math.prod(view.bottoms[0].shape[2:])
    made = part(recurrent.LSTM, inputs, view.layer.recurrent_param.num_output)
    return dataclasses.replace(made, inputs=1).holding("weight_ih", "bias", "weight_hh")


def cross_entropy(view: LayerView) -> ModulePart:
    layer, settings = view.layer, view.layer.loss_param
    return part(
        losses.CrossEntropyLoss,
        axis=view.axis(layer.softmax_param.axis) if layer.type == "SoftmaxWithLoss" else None,
        ignored=settings.ignore_label if settings.HasField("ignore_label") else None,
        normalisation=loss_normalisation(view),
        with_chances=len(layer.top) == 2,
    )
