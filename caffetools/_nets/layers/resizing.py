"""The forks' layers that change an image's size."""

from caffetools._nets.graph import Step, Tensor, check_size, image_shape
from caffetools._nets.layers.shapes import trim
from caffetools._nets.tensor_math import INT64, Term, join
from caffetools.errors import FormatError


def interp(step: Step) -> list[Tensor]:
    """Bilinear, to a stated size, to that of a second bottom, or by factors."""
    settings, bottom = step.layer.interp_param, step.take(min(len(step.bottoms), 2))[0]
    image_shape(bottom)
    before, after = -settings.pad_beg, -settings.pad_end
    zoom, shrink = settings.zoom_factor, settings.shrink_factor
    if min(before, after) < 0 or min(zoom, shrink) < 1:
        raise FormatError("its pads must be 0 or less, and its factors 1 or more")
    bottom = trim(step, bottom, [0, 0, before, before], [0, 0, after, after])
    if settings.HasField("zoom_factor") or settings.HasField("shrink_factor"):
        new = [(size - 1) // shrink * zoom + 1 for size in bottom.shape[2:]]
        sizes = (Term(step, step.sizes(bottom, 2)) - 1) / shrink * zoom + 1
    elif settings.height and settings.width:
        new = [settings.height, settings.width]
        sizes = Term(step, new)
    elif len(step.bottoms) == 2:
        new = list(image_shape(step.bottoms[1])[2:])
        sizes = Term(step, step.sizes(step.bottoms[1], 2))
    else:
        raise FormatError("it needs a factor, a height and a width, or a second bottom")
    return [_resized(step, bottom, new, sizes, "linear", "align_corners")]


def upsample(step: Step) -> list[Tensor]:
    """With a pooling mask, SegNet's unpooling. Without, the YOLO nets' repeating of pixels."""
    settings, bottom = step.layer.upsample_param, step.take(min(len(step.bottoms), 2))[0]
    batch, channels, *old = image_shape(bottom)
    unpools = len(step.bottoms) == 2
    scale = settings.scale if settings.HasField("scale") else 2.0 if unpools else 1.0
    if not scale.is_integer() or not 1 <= scale < 2**31:
        raise FormatError(f"its scale must be a whole number from 1 on, not {scale:g}")
    scales = [settings.scale_h or int(scale), settings.scale_w or int(scale)]
    odd = [int(settings.pad_out_h), int(settings.pad_out_w)]
    if settings.upsample_h and settings.upsample_w:
        new = [settings.upsample_h, settings.upsample_w]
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
    step: Step, tensor: Tensor, new: list[int], sizes: Term, mode: str, coordinates: str
) -> Tensor:
    target = join([Term(step, step.sizes(tensor, 0, 2)), sizes], 0).result((4,))
    shape = (*tensor.shape[:2], *new)
    how = _how(mode, coordinates)
    return step.add("Resize", tensor, _ABSENT, _ABSENT, target, shape=shape, **how)
