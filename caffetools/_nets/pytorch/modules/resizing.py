"""Modules that change the size of an image."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Pool(nn.Module):
    """Pooling with windows that `torch.nn` does not offer, or with a mask as a second result.

    The image is padded by `pad` at the start and by `end_pad` at the end. The further windows that
    fit within `overhang` hold no pixel. The mask has the place of each maximum in its plane.
    """

    def __init__(
        self,
        kernel: tuple[int, int] | None = None,  # None for the whole image
        stride: tuple[int, int] = (1, 1),
        pad: tuple[int, int] = (0, 0),
        end_pad: tuple[int, int] = (0, 0),
        overhang: tuple[int, int] = (0, 0),
        average: bool = False,
        mask: bool = False,
    ) -> None:
        super().__init__()
        self.kernel, self.stride, self.average, self.mask = kernel, stride, average, mask
        self.pad, self.end_pad, self.overhang = pad, end_pad, overhang

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        kernel, (top, left), (bottom, right) = self.kernel or x.shape[2:], self.pad, self.end_pad

        def count_windows(axis: int, end: tuple[int, int]) -> int:
            padded = self.pad[axis] + x.shape[2 + axis] + end[axis]
            return (padded - kernel[axis]) // self.stride[axis] + 1

        rows, columns = count_windows(0, self.end_pad), count_windows(1, self.end_pad)
        all_rows, all_columns = count_windows(0, self.overhang), count_windows(1, self.overhang)
        empty = (0, all_columns - columns, 0, all_rows - rows)
        if self.average:  # it counts the declared padding, but not what the rounding adds
            y = F.avg_pool2d(F.pad(x, (left, left, top, top)), kernel, self.stride, ceil_mode=True)
            return F.pad(y[:, :, :rows, :columns], empty)
        padded = F.pad(x, (left, right, top, bottom), value=-torch.inf)
        y, places = F.max_pool2d(padded, kernel, self.stride, return_indices=True)
        y = F.pad(y, empty, value=max(torch.finfo(y.dtype).min, torch.finfo(torch.float32).min))
        if not self.mask:
            return y
        row, column = places // padded.shape[3] - top, places % padded.shape[3] - left
        return y, F.pad(row * x.shape[3] + column, empty, value=-1).float()


class Interp(nn.Module):
    """Bilinear resizing by `factors`, else to `size`, else to the size of a second input."""

    def __init__(
        self,
        factors: tuple[int, int] | None = None,  # to shrink by, and then to zoom by
        size: tuple[int, int] | None = None,
        margins: tuple[int, int] = (0, 0),  # first cut from the start and from the end
    ) -> None:
        super().__init__()
        self.factors, self.size, self.margins = factors, size, margins

    def forward(self, x: Tensor, *model: Tensor) -> Tensor:
        before, after = self.margins
        x = x[:, :, before : x.shape[2] - after, before : x.shape[3] - after]
        if self.factors:
            shrink, zoom = self.factors
            size = [(old - 1) // shrink * zoom + 1 for old in x.shape[2:]]
        else:
            size = list(self.size or model[0].shape[2:])
        return F.interpolate(x, size, mode="bilinear", align_corners=True)


class Upsample(nn.Module):
    """Repeats pixels. Given a pooling's mask, it puts each value back in its place instead."""

    def __init__(
        self,
        scales: tuple[int, int],
        shortened_by: tuple[int, int] = (0, 0),
        size: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        self.scales, self.shortened_by, self.size = scales, shortened_by, size

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        axes = zip(x.shape[2:], self.scales, self.shortened_by, strict=True)
        height, width = self.size or [old * scale - less for old, scale, less in axes]
        if mask is None:
            return F.interpolate(x, (height, width), mode="nearest")
        planes = x.new_zeros(*x.shape[:2], height * width)
        return planes.scatter(2, mask.flatten(2).long(), x.flatten(2)).unflatten(2, (height, width))
