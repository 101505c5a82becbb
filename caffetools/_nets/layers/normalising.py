"""The layers that normalise: by stored statistics, by those of the batch, or by a neighbourhood."""

from collections.abc import Sequence

import numpy as np

from caffetools import proto
from caffetools._base.types import Array
from caffetools._nets.graph import Step, Tensor, image_shape
from caffetools._nets.phases import is_training
from caffetools.errors import FormatError

_SEGNET_FIELDS = {"scale_filler", "shift_filler", "bn_mode"}


def batch_norm(step: Step) -> list[Tensor]:
    """NVCaffe's `scale_bias` adds two blobs, and stores plain means."""
    settings, vector = step.layer.batch_norm_param, (step.bottom.shape[step.axis(1)],)
    learned = (vector, vector) if settings.scale_bias else ()
    means, variances, (count,), *affine = step.weights(vector, vector, (1,), *learned)
    stated = settings.HasField("use_global_stats")
    if settings.use_global_stats if stated else not is_training(step.layer):
        if not affine:  # the first two blobs are weighted sums
            factor = 1 / count if count else 0
            means, variances = means * factor, variances * factor
        top = _by_stored(step, means, variances, settings.eps)
    else:
        top = _by_batch(step, settings.eps)
    return [scale_channels(step, top, *affine) if affine else top]


def bn(step: Step) -> list[Tensor]:
    """SegNet's layer has a scale and a shift. PSPNet's has a mean and a variance as well."""
    settings, shape = step.layer.bn_param, (1, step.bottom.shape[step.axis(1)], 1, 1)
    if stated := {field.name for field, _ in settings.ListFields()}:
        is_segnets = stated <= _SEGNET_FIELDS
    else:
        is_segnets = (step.stored_blobs() or len(step.layer.param)) == 2
    scale, shift, *statistics = (
        blob.ravel() for blob in step.weights(*[shape] * (2 if is_segnets else 4))
    )
    if is_segnets and settings.bn_mode == proto.BNParameter.INFERENCE:
        top = step.bottom
    elif is_segnets:
        top = _by_batch(step, 1e-9)
    elif is_training(step.layer) and not settings.frozen:
        top = _by_batch(step, settings.eps)
    else:
        top = _by_stored(step, statistics[0], statistics[1], settings.eps)
    return [scale_channels(step, top, scale, shift)]


def scale_channels(step: Step, tensor: Tensor, scale: Array, shift: Array | None = None) -> Tensor:
    """As one BatchNormalization, which ONNX Runtime runs in the layout of its convolutions."""
    graph, shift = step.graph, np.zeros_like(scale) if shift is None else shift
    last = graph.nodes[-1] if graph.nodes else None
    if last and (last.operator, last.outputs) == ("BatchNormalization", [tensor.name]):
        first_scale, first_shift = (graph.constants[name] for name in last.inputs[1:3])
        tensor = tensor._replace(name=last.inputs[0])
        with np.errstate(all="ignore"):
            scale, shift = first_scale * scale, first_shift * scale + shift
    neutral = np.zeros_like(scale), np.full_like(scale, 0.75)  # some converters refuse epsilon 0
    return step.add("BatchNormalization", tensor, scale, shift, *neutral, epsilon=0.25)


def _by_stored(step: Step, means: Array, variances: Array, epsilon: float) -> Tensor:
    with np.errstate(all="ignore"):
        scale = 1 / np.sqrt(variances + epsilon)
        return scale_channels(step, step.bottom, scale, -means * scale)


def _by_batch(step: Step, epsilon: float) -> Tensor:
    step.fix_batch()
    centred, variance = _moments(step, [0, *range(2, len(step.bottom.shape))])
    return step.add("Div", centred, step.add("Sqrt", step.add("Add", variance, epsilon)))


def _moments(step: Step, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The input less its mean, and its variance."""
    centred = step.add("Sub", step.bottom, step.add("ReduceMean", step.bottom, axes=axes))
    return centred, step.add("ReduceMean", step.add("Mul", centred, centred), axes=axes)


def mean_variance(step: Step) -> list[Tensor]:
    """Caffe's top has four axes, also after an InnerProduct."""
    settings, shape = step.layer.mvn_param, step.bottom.shape
    if missing := list(range(len(shape), 4)):
        shape = (*shape, *[1] * len(missing))
        step.bottoms = [step.add("Unsqueeze", step.bottom, missing, shape=shape)]
    centred, variance = _moments(
        step, list(range(1 if settings.across_channels else 2, len(shape)))
    )
    if not settings.normalize_variance:
        return [centred]
    return [step.add("Div", centred, step.add("Add", step.add("Sqrt", variance), settings.eps))]


def normalize(step: Step) -> list[Tensor]:
    settings, bottom = step.layer.norm_param, step.bottom
    channels = bottom.shape[step.axis(1)]
    (scale,) = step.weights(() if settings.channel_shared else (channels,))
    axes = list(range(1, len(bottom.shape))) if settings.across_spatial else [1]
    squares = step.add("ReduceSumSquare", bottom, axes=axes)
    unit = step.add("Div", bottom, step.add("Sqrt", step.add("Add", squares, settings.eps)))
    return [scale_channels(step, unit, np.broadcast_to(scale, channels))]


def local_response_normalisation(step: Step) -> list[Tensor]:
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
