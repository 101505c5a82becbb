"""Modules that rearrange values, or sum them up."""

import torch
from torch import Tensor, nn


class Concat(nn.Module):
    def __init__(self, axis: int = 1) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, self.axis)


class Slice(nn.Module):
    """Cuts an axis at some points, or into a number of equal parts."""

    def __init__(self, points: int | tuple[int, ...], axis: int = 1) -> None:
        super().__init__()
        self.points, self.axis = points, axis

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.tensor_split(self.points, self.axis)


class Reshape(nn.Module):
    """`dims` replace the axes from `start` up to `end`. A 0 keeps an axis."""

    def __init__(self, dims: tuple[int, ...], start: int, end: int) -> None:
        super().__init__()
        self.dims, self.start, self.end = dims, start, end

    def forward(self, x: Tensor) -> Tensor:
        middle = [size or x.shape[axis] for axis, size in enumerate(self.dims, self.start)]
        return x.reshape((*x.shape[: self.start], *middle, *x.shape[self.end :]))


class Permute(nn.Module):
    def __init__(self, order: tuple[int, ...]) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.order)


class ShuffleChannel(nn.Module):
    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.groups, -1)).transpose(1, 2).flatten(1, 2)


class Tile(nn.Module):
    def __init__(self, tiles: int, axis: int = 1) -> None:
        super().__init__()
        self.tiles, self.axis = tiles, axis

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x] * self.tiles, self.axis)


class Crop(nn.Module):
    """Cuts the first input to the shape of the second, from `axis` on."""

    def __init__(self, offsets: tuple[int, ...], axis: int = 2) -> None:
        super().__init__()
        self.offsets, self.axis = offsets, axis

    def forward(self, x: Tensor, model: Tensor) -> Tensor:
        for axis, offset in enumerate(self.offsets, self.axis):
            x = x.narrow(axis, offset, model.shape[axis])
        return x


class CropCenter(nn.Module):
    def __init__(self, margins: tuple[int, ...]) -> None:
        super().__init__()
        self.margins = margins

    def forward(self, x: Tensor) -> Tensor:
        for axis, margin in enumerate(self.margins):
            x = x.narrow(axis, margin, x.shape[axis] - 2 * margin)
        return x


class Reduction(nn.Module):
    """The SUM, ASUM, SUMSQ or MEAN over `axis` and the axes after it, times a factor."""

    def __init__(self, operation: str, axis: int = 0, factor: float = 1) -> None:
        super().__init__()
        self.operation, self.axis, self.factor = operation, axis, factor

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(self.axis)
        if self.operation == "ASUM":
            x = x.abs()
        elif self.operation == "SUMSQ":
            x = x * x
        return (x.mean(-1) if self.operation == "MEAN" else x.sum(-1)) * self.factor


class ArgMax(nn.Module):
    """The places of the largest values, as floats. Of equal values, Caffe takes the last.

    With `values`, it gives those instead along an axis, and as a second row without one.
    """

    def __init__(self, count: int = 1, axis: int | None = None, values: bool = False) -> None:
        super().__init__()
        self.count, self.axis, self.values = count, axis, values

    def forward(self, x: Tensor) -> Tensor:
        choices, axis = (x.flatten(1), 1) if self.axis is None else (x, self.axis)
        ranked = choices.flip(axis).sort(dim=axis, descending=True, stable=True)
        largest, from_end = (each.narrow(axis, 0, self.count) for each in ranked)
        places = (choices.shape[axis] - 1 - from_end).float()
        if self.axis is not None:
            return largest if self.values else places
        rows = torch.stack([places, largest] if self.values else [places], 1)
        return rows.reshape(*rows.shape, *[1] * (x.dim() - 3))
