"""The forks' layers that change an image's size."""

from typing import NamedTuple

from caffetools._nets.graph import Dims, LayerView, OnnxStep, Tensor, check_size, image_shape
from caffetools._nets.layers.shapes import trim
from caffetools._nets.tensor_math import INT64, Term, join
from caffetools.errors import FormatError


class Interpolation(NamedTuple):
    """Bilinear resizing by factors, else to a stated size, else to that of a second bottom."""

    margins: tuple[int, int]  # the pixels that are first cut from the start and from the end
    factors: tuple[int, int] | None  # to shrink by, and then to zoom by
    size: Dims | None


def describe_interp(view: LayerView) -> Interpolation:
    settings = view.layer.interp_param
    image_shape(view.take(min(len(view.bottoms), 2))[0])
    margins = -settings.pad_beg, -settings.pad_end
    factors = settings.shrink_factor, settings.zoom_factor
    if min(margins) < 0 or min(factors) < 1:
        raise FormatError("its pads must be 0 or less, and its factors 1 or more")
    if settings.HasField("zoom_factor") or settings.HasField("shrink_factor"):
        return Interpolation(margins, factors, None)
    if settings.height and settings.width:
        return Interpolation(margins, None, (settings.height, settings.width))
    if len(view.bottoms) == 2:
        return Interpolation(margins, None, None)
    raise FormatError("it needs a factor, a height and a width, or a second bottom")


def interp(step: OnnxStep) -> list[Tensor]:
    (before, after), factors, stated = describe_interp(step)
    bottom = trim(step, step.bottoms[0], [0, 0, before, before], [0, 0, after, after])
    if factors:
        shrink, zoom = factors
        new = [(size - 1) // shrink * zoom + 1 for size in bottom.shape[2:]]
        sizes = (Term(step, step.sizes(bottom, 2)) - 1) / shrink * zoom + 1
    elif stated:
        new = list(stated)
        sizes = Term(step, new)
    else:
        new = list(image_shape(step.bottoms[1])[2:])
        sizes = Term(step, step.sizes(step.bottoms[1], 2))
    return [_resized(step, bottom, new, sizes, "linear", "align_corners")]


class Upsampling(NamedTuple):
    unpools: bool  # SegNet's, by a pooling mask. The YOLO nets' repeats pixels instead
    size: Dims | None  # if it is stated. Otherwise each size is scaled, and then shortened
    scales: Dims
    shortened_by: Dims


def describe_upsample(view: LayerView) -> Upsampling:
    settings = view.layer.upsample_param
    image_shape(view.take(min(len(view.bottoms), 2))[0])
    unpools = len(view.bottoms) == 2
    scale = 2.0 if unpools else 1.0
    if settings.HasField("scale"):
        scale = settings.scale
    if not scale.is_integer() or not 1 <= scale < 2**31:
        raise FormatError(f"its scale must be a whole number from 1 on, not {scale:g}")
    size = settings.upsample_h, settings.upsample_w
    scales = settings.scale_h or int(scale), settings.scale_w or int(scale)
    shortened_by = int(settings.pad_out_h), int(settings.pad_out_w)
    return Upsampling(unpools, size if all(size) else None, scales, shortened_by)


def upsample(step: OnnxStep) -> list[Tensor]:
    unpools, stated, scales, odd = describe_upsample(step)
    bottom = step.bottoms[0]
    batch, channels, *old = bottom.shape
    if stated:
        new = list(stated)
        sizes = Term(step, new)
    else:
        new = [size * factor - less for size, factor, less in zip(old, scales, odd, strict=True)]
        if not unpools and not any(odd):  # ONNX Runtime has a faster kernel for plain factors
            factors = [1.0, 1.0, *map(float, scales)]
            shape, how = (batch, channels, *new), _how("nearest", "asymmetric")
            return [step.add("Resize", bottom, _ABSENT, factors, shape=shape, **how)]
        sizes = Term(step, step.sizes(bottom, 2)) * scales - odd
    if not unpools:
        return [_resized(step, bottom, new, sizes, "nearest", "asymmetric")]
    step.common_shape()
    check_size((batch, channels, *new))
    values, places = (Term(step, tensor).reshape(0, 0, -1) for tensor in step.bottoms)
    flat = join([Term(step, step.sizes(bottom, 0, 2)), sizes.op("ReduceProd")], 0)
    zeros = Term(step, 0.0).op("Expand", flat)
    top = zeros.op("ScatterElements", places.cast(INT64), values, axis=2).reshape(0, 0, sizes)
    return [top.result((batch, channels, *new))]


_ABSENT = Tensor("", ())  # an optional input of an operator


def _how(mode: str, coordinates: str) -> dict[str, str]:
    return {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}


def _resized(
    step: OnnxStep, tensor: Tensor, new: list[int], sizes: Term, mode: str, coordinates: str
) -> Tensor:
    target = join([Term(step, step.sizes(tensor, 0, 2)), sizes], 0).result((4,))
    shape = (*tensor.shape[:2], *new)
    how = _how(mode, coordinates)
    return step.add("Resize", tensor, _ABSENT, _ABSENT, target, shape=shape, **how)
