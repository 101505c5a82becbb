"""The layers that normalise: by stored statistics, by those of the batch, or by a neighbourhood."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from caffetools import proto
from caffetools._base.types import Array
from caffetools._nets.graph import LayerView, OnnxStep, Tensor, image_shape
from caffetools._nets.phases import is_training
from caffetools.errors import FormatError

_SEGNET_FIELDS = {"scale_filler", "shift_filler", "bn_mode"}


class BatchNormSettings(NamedTuple):
    """Caffe's BatchNorm, or a fork's BN."""

    channels: int
    epsilon: float
    blobs: tuple[str, ...]  # what each holds: "mean", "variance", "count", "scale" or "shift"
    by_batch: bool  # whether it takes the batch's statistics, and not the stored ones
    decay: float  # the share of the stored statistics that a training pass keeps

    @property
    def stores_sums(self) -> bool:
        """Stock Caffe stores sums, to be divided by the count. The forks store plain means."""
        return self.blobs == ("mean", "variance", "count")


def describe_batch_norm(view: LayerView, training: bool) -> BatchNormSettings:
    channels = view.bottom.shape[view.axis(1)]
    if view.layer.type == "BN":
        return _describe_bn(view, channels, training)
    settings, blobs = view.layer.batch_norm_param, ["mean", "variance", "count"]
    if settings.scale_bias:  # NVCaffe's
        blobs += ["scale", "shift"]
    by_batch = not settings.use_global_stats if settings.HasField("use_global_stats") else training
    decay = settings.moving_average_fraction
    return BatchNormSettings(channels, settings.eps, tuple(blobs), by_batch, decay)


def _describe_bn(view: LayerView, channels: int, training: bool) -> BatchNormSettings:
    """SegNet's layer has a scale and a shift. PSPNet's has a mean and a variance as well."""
    settings = view.layer.bn_param
    if stated := {field.name for field, _ in settings.ListFields()}:
        is_segnets = stated <= _SEGNET_FIELDS
    else:
        is_segnets = (view.stored_blobs() or len(view.layer.param)) == 2
    if is_segnets:
        by_batch = settings.bn_mode != proto.BNParameter.INFERENCE
        return BatchNormSettings(channels, 1e-9, ("scale", "shift"), by_batch, 1.0)
    blobs, by_batch = ("scale", "shift", "mean", "variance"), training and not settings.frozen
    return BatchNormSettings(channels, settings.eps, blobs, by_batch, settings.momentum)


def batch_norm(step: OnnxStep) -> list[Tensor]:
    norm = describe_batch_norm(step, is_training(step.layer))
    vector = (1, norm.channels, 1, 1) if step.layer.type == "BN" else (norm.channels,)
    arrays = step.weights(*[(1,) if role == "count" else vector for role in norm.blobs])
    blobs = {role: array.ravel() for role, array in zip(norm.blobs, arrays, strict=True)}
    top = step.bottom
    if norm.by_batch:
        top = _by_batch(step, norm.epsilon)
    elif "mean" in blobs:
        top = _by_stored(step, *stored_statistics(norm, blobs), norm.epsilon)
    if "scale" in blobs:
        top = scale_channels(step, top, blobs["scale"], blobs["shift"])
    return [top]


def stored_statistics(norm: BatchNormSettings, blobs: Mapping[str, Array]) -> tuple[Array, Array]:
    """The mean and the variance of each channel."""
    if not norm.stores_sums:
        return blobs["mean"], blobs["variance"]
    (count,) = blobs["count"]
    factor = 1 / count if count else 0
    return blobs["mean"] * factor, blobs["variance"] * factor


def scale_channels(
    step: OnnxStep, tensor: Tensor, scale: Array, shift: Array | None = None
) -> Tensor:
    """As one BatchNormalization, which ONNX Runtime runs in the layout of its convolutions."""
    graph = step.graph
    if shift is None:
        shift = np.zeros_like(scale)
    last = graph.nodes[-1] if graph.nodes else None
    if last and (last.operator, last.outputs) == ("BatchNormalization", [tensor.name]):
        # Two in a row become one, on the input of the first.
        first_scale, first_shift = (graph.constants[name] for name in last.inputs[1:3])
        tensor = tensor._replace(name=last.inputs[0])
        with np.errstate(all="ignore"):
            scale, shift = first_scale * scale, first_shift * scale + shift
    neutral = np.zeros_like(scale), np.full_like(scale, 0.75)  # some converters refuse epsilon 0
    return step.add("BatchNormalization", tensor, scale, shift, *neutral, epsilon=0.25)


def _by_stored(step: OnnxStep, means: Array, variances: Array, epsilon: float) -> Tensor:
    with np.errstate(all="ignore"):
        scale = 1 / np.sqrt(variances + epsilon)
        return scale_channels(step, step.bottom, scale, -means * scale)


def _by_batch(step: OnnxStep, epsilon: float) -> Tensor:
    step.fix_batch()
    centred, variance = _moments(step, [0, *range(2, len(step.bottom.shape))])
    return step.add("Div", centred, step.add("Sqrt", step.add("Add", variance, epsilon)))


def _moments(step: OnnxStep, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The input less its mean, and its variance."""
    centred = step.add("Sub", step.bottom, step.add("ReduceMean", step.bottom, axes=axes))
    return centred, step.add("ReduceMean", step.add("Mul", centred, centred), axes=axes)


def mean_variance_axes(view: LayerView) -> list[int]:
    first = 1 if view.layer.mvn_param.across_channels else 2
    return list(range(first, max(len(view.bottom.shape), 4)))


def mean_variance(step: OnnxStep) -> list[Tensor]:
    """Caffe's top has four axes, also after an InnerProduct."""
    settings, shape = step.layer.mvn_param, step.bottom.shape
    if missing := list(range(len(shape), 4)):
        shape = (*shape, *[1] * len(missing))
        step.bottoms = [step.add("Unsqueeze", step.bottom, missing, shape=shape)]
    centred, variance = _moments(step, mean_variance_axes(step))
    if not settings.normalize_variance:
        return [centred]
    return [step.add("Div", centred, step.add("Add", step.add("Sqrt", variance), settings.eps))]


def normalize_axes(view: LayerView) -> list[int]:
    return list(range(1, len(view.bottom.shape))) if view.layer.norm_param.across_spatial else [1]


def normalize(step: OnnxStep) -> list[Tensor]:
    settings, bottom = step.layer.norm_param, step.bottom
    channels = bottom.shape[step.axis(1)]
    (scale,) = step.weights(() if settings.channel_shared else (channels,))
    squares = step.add("ReduceSumSquare", bottom, axes=normalize_axes(step))
    unit = step.add("Div", bottom, step.add("Sqrt", step.add("Add", squares, settings.eps)))
    return [scale_channels(step, unit, np.broadcast_to(scale, channels))]


def local_response_normalisation(step: OnnxStep) -> list[Tensor]:
    """ONNX's own LRN knows one region, and ONNX Runtime takes longer over it than over a Conv."""
    settings = step.layer.lrn_param
    channels, size = image_shape(step.bottom)[1], settings.local_size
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
