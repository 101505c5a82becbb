"""The layers that rearrange values without changing them."""

import itertools
import math

from caffetools._nets.graph import Step, Tensor
from caffetools._wording import shape_text
from caffetools.errors import FormatError


def copies(step: Step) -> list[Tensor]:
    """Split, and Dropout, which does nothing outside training."""
    return [step.bottom] * len(step.layer.top)


def concat(step: Step) -> list[Tensor]:
    settings = step.layer.concat_param
    axis = step.axis(settings.concat_dim if settings.HasField("concat_dim") else settings.axis)
    shapes = [bottom.shape for bottom in step.bottoms]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        listed = ", ".join(map(shape_text, shapes))
        raise FormatError(f"its bottoms differ on other axes than {axis}: {listed}")
    step.fix_batch(axis == 0)
    joined = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    return [step.add("Concat", *step.bottoms, shape=joined, axis=axis)]


def slices(step: Step) -> list[Tensor]:
    settings, shape, count = step.layer.slice_param, step.bottom.shape, len(step.layer.top)
    axis = step.axis(settings.slice_dim if settings.HasField("slice_dim") else settings.axis)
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


def flatten(step: Step) -> list[Tensor]:
    settings, shape = step.layer.flatten_param, step.bottom.shape
    start, end = step.axis(settings.axis), step.axis(settings.end_axis) + 1
    if start > end:
        raise FormatError("its end_axis lies before its axis")
    return [step.reshape(step.bottom, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))]


def reshape(step: Step) -> list[Tensor]:
    settings, old = step.layer.reshape_param, step.bottom.shape
    start = settings.axis if settings.axis >= 0 else len(old) + settings.axis + 1
    end = len(old) if settings.num_axes == -1 else start + settings.num_axes
    misfit = FormatError(
        f"{shape_text(old)} cannot take the dims {list(settings.shape.dim)} from axis {start} on"
    )
    if not 0 <= start <= end <= len(old) or 0 in settings.shape.dim[len(old) - start :]:
        raise misfit
    middle = [size or old[start + index] for index, size in enumerate(settings.shape.dim)]
    new = [*old[:start], *middle, *old[end:]]
    if new.count(-1) == 1:
        new[new.index(-1)] = math.prod(old) // -math.prod(new)
    if math.prod(new) != math.prod(old) or min(new, default=1) < 1:
        raise misfit
    return [step.reshape(step.bottom, tuple(new))]
