"""The layers that rearrange values without changing them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caffetools._base.wording import shape_text
from caffetools._nets.graph import Dims, LayerView, OnnxStep, Tensor
from caffetools._nets.tensor_math import END, Term, join
from caffetools.errors import FormatError


def split(step: OnnxStep) -> list[Tensor]:
    return [step.bottom] * len(step.layer.top)


def silence(step: OnnxStep) -> list[Tensor]:
    return []


def concat_axis(view: LayerView) -> int:
    settings = view.layer.concat_param
    return view.axis(settings.concat_dim if settings.HasField("concat_dim") else settings.axis)


def concat(step: OnnxStep) -> list[Tensor]:
    axis = concat_axis(step)
    shapes = [bottom.shape for bottom in step.bottoms]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        listed = ", ".join(map(shape_text, shapes))
        raise FormatError(f"its bottoms differ on other axes than {axis}: {listed}")
    if any(bottom.ragged == axis for bottom in step.bottoms[1:]) and not step.bottoms[0].ragged:
        step.bottoms[0] = step.bottoms[0]._replace(ragged=axis)
    step.fix_batch(axis == 0)
    joined = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    if all(step.value(bottom) is not None for bottom in step.bottoms):  # priors
        return [join([Term(step, x) for x in step.bottoms], axis).result(joined, batched=False)]
    return [step.add("Concat", *step.bottoms, shape=joined, axis=axis)]


def slice_axis(view: LayerView) -> int:
    settings = view.layer.slice_param
    return view.axis(settings.slice_dim if settings.HasField("slice_dim") else settings.axis)


def slices(step: OnnxStep) -> list[Tensor]:
    settings, shape, count = step.layer.slice_param, step.bottom.shape, len(step.layer.top)
    axis = slice_axis(step)
    if settings.slice_point:
        bounds = [0, *settings.slice_point, shape[axis]]
        sizes = [end - start for start, end in itertools.pairwise(bounds)]
    else:
        sizes = [shape[axis] // count] * count
    if sum(sizes) != shape[axis] or min(sizes) < 1:
        raise FormatError(f"axis {axis} of {shape_text(shape)} cannot be cut in this way")
    step.fix_batch(axis == 0)
    shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    return step.add_many("Split", [step.bottom, sizes], shapes, {"axis": axis})


class Reshaping(NamedTuple):
    """`dims`, with Caffe's 0 and -1, take the place of the axes from `start` up to `end`."""

    start: int
    end: int
    dims: list[int]
    result: Dims


def describe_flatten(view: LayerView) -> Reshaping:
    settings, shape = view.layer.flatten_param, view.bottom.shape
    start, end = view.axis(settings.axis), view.axis(settings.end_axis) + 1
    if start > end:
        raise FormatError("its end_axis lies before its axis")
    return Reshaping(start, end, [-1], (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


def flatten(step: OnnxStep) -> list[Tensor]:
    return [_reshaped(step, describe_flatten(step))]


def describe_reshape(view: LayerView) -> Reshaping:
    settings, old = view.layer.reshape_param, view.bottom.shape
    dims = list(settings.shape.dim)
    start = settings.axis if settings.axis >= 0 else len(old) + settings.axis + 1
    end = len(old) if settings.num_axes == -1 else start + settings.num_axes
    misfit = FormatError(f"{shape_text(old)} cannot take the dims {dims} from axis {start} on")
    if not 0 <= start <= end <= len(old) or 0 in dims[len(old) - start :]:
        raise misfit
    middle = [size or old[start + index] for index, size in enumerate(dims)]
    new = [*old[:start], *middle, *old[end:]]
    if new.count(-1) == 1:
        new[new.index(-1)] = math.prod(old) // -math.prod(new)
    if math.prod(new) != math.prod(old) or min(new, default=1) < 1:
        raise misfit
    if start == 0 and dims and dims[0] > 0:  # a batch size that is spelled out need not bind
        if new[:1] == list(old[:1]):
            dims[0] = 0
        elif -1 not in dims:
            dims[0] = -1
    return Reshaping(start, end, dims, tuple(new))


def reshape(step: OnnxStep) -> list[Tensor]:
    reshaping = describe_reshape(step)
    if reshaping.start == 0 and reshaping.dims and reshaping.dims[0] > 0:
        step.fix_batch(step.graph.free_size and step.bottom.batched)
    return [_reshaped(step, reshaping)]


def _reshaped(step: OnnxStep, reshaping: Reshaping) -> Tensor:
    bottom = step.bottom
    start, end, dims, new = reshaping

    def target() -> Tensor:
        head = step.constant(np.array([0] * start + dims, np.int64))
        if end == len(bottom.shape):
            return head
        tail = step.sizes(bottom, end)
        return step.add_many("Concat", [head, tail], [(len(new),)], {"axis": 0})[0]

    top = step.reshape(bottom, new, target)
    if bottom.ragged is None or bottom.ragged < start or -1 not in dims:
        return top
    return top._replace(ragged=start + dims.index(-1))


def permute_order(view: LayerView) -> list[int]:
    """The axes that are not listed follow the others."""
    shape, order = view.bottom.shape, list(view.layer.permute_param.order)
    order += [axis for axis in range(len(shape)) if axis not in order]
    if len(order) != len(shape):
        raise FormatError(f"its order does not fit the axes of {shape_text(shape)}")
    return order


def permute(step: OnnxStep) -> list[Tensor]:
    bottom, order = step.bottom, permute_order(step)
    step.fix_batch(bottom.batched and order[:1] != [0])
    top = step.add("Transpose", bottom, perm=order, shape=tuple(bottom.shape[i] for i in order))
    return [top._replace(ragged=None if bottom.ragged is None else order.index(bottom.ragged))]


def shuffle_channel(step: OnnxStep) -> list[Tensor]:
    groups, channels = step.layer.shuffle_channel_param.group, step.bottom.shape[step.axis(1)]
    if not groups or channels % groups:
        raise FormatError(f"its {channels} channels cannot form {groups} groups")
    order = np.arange(channels).reshape(groups, -1).T.ravel()
    return [step.add("Gather", step.bottom, order, axis=1)]


def tile(step: OnnxStep) -> list[Tensor]:
    settings, shape = step.layer.tile_param, step.bottom.shape
    axis = step.axis(settings.axis)
    step.fix_batch(axis == 0)
    repeats = [settings.tiles if index == axis else 1 for index in range(len(shape))]
    new = tuple(size * count for size, count in zip(shape, repeats, strict=True))
    return [step.add("Tile", step.bottom, repeats, shape=new)]


class Cropping(NamedTuple):
    """The first bottom is cut to the shape of the second, from `axis` on."""

    axis: int
    offsets: list[int]  # one for each axis that is cut


def describe_crop(view: LayerView, offsets: Sequence[int] | None = None) -> Cropping:
    settings, (bottom, model) = view.layer.crop_param, view.take(2)
    axis = view.axis(settings.axis)
    axes = range(axis, len(bottom.shape))
    offsets = list(offsets or settings.offset or [0])
    if len(offsets) == 1:
        offsets *= len(axes)
    fits = len(model.shape) == len(bottom.shape) and len(offsets) == len(axes)
    if not fits or any(offsets[i - axis] + model.shape[i] > bottom.shape[i] for i in axes):
        raise FormatError(
            f"{shape_text(model.shape)} cannot be cut from {shape_text(bottom.shape)} "
            f"at the offsets {offsets}"
        )
    return Cropping(axis, offsets)


def crop(step: OnnxStep, offsets: Sequence[int] | None = None) -> list[Tensor]:
    axis, offsets = describe_crop(step, offsets)
    bottom, model = step.bottoms
    axes = list(range(axis, len(bottom.shape)))
    step.fix_batch(axis == 0 and (bottom.shape[0], offsets[0]) != (model.shape[0], 0))
    ends = step.add("Add", step.sizes(model, axis), offsets)
    new = (*bottom.shape[:axis], *model.shape[axis:])
    return [step.add("Slice", bottom, offsets, ends, axes, shape=new)]


def crop_center(step: OnnxStep) -> list[Tensor]:
    margins = list(step.layer.crop_center_param.crop_size)
    if len(margins) != len(step.bottom.shape) or not margins:
        raise FormatError(f"it needs a crop_size for each axis of {shape_text(step.bottom.shape)}")
    step.fix_batch(margins[0] > 0)
    return [trim(step, step.bottom, margins, margins)]


def trim(step: OnnxStep, tensor: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    """Without so many values at the start and at the end of each axis."""
    shape = tuple(size - a - b for size, a, b in zip(tensor.shape, before, after, strict=True))
    if shape == tensor.shape:
        return tensor
    return step.add("Slice", tensor, before, [-count or END for count in after], shape=shape)
