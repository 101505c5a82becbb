"""The modules of SSD, Faster R-CNN and R-FCN."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class PriorBox(nn.Module):
    """1 x 2 x 4K: the corners of K default boxes as fractions of the image, and their variances.

    A row of `boxes` has a shift in pixels, a size, and an offset within the cell, each as x and y.
    """

    def __init__(
        self,
        boxes: tuple[tuple[float, ...], ...],
        variances: tuple[float, ...],
        image_size: tuple[float, float] | None = None,
        stride: tuple[float, float] | None = None,
        clips: bool = False,
    ) -> None:
        super().__init__()
        self.boxes, self.variances, self.clips = boxes, variances, clips
        self.image_size, self.stride = image_size, stride

    def forward(self, features: Tensor, image: Tensor) -> Tensor:
        like = features.new_empty(0, dtype=torch.promote_types(features.dtype, torch.float32))
        height, width = features.shape[2:]
        shifts, sizes, offsets = like.new_tensor(self.boxes).chunk(3, 1)
        frame = like.new_tensor(self.image_size or (image.shape[3], image.shape[2]))
        cell = frame / like.new_tensor((width, height))
        stride = like.new_tensor(self.stride) if self.stride else cell
        places = torch.arange(height * width, device=like.device)
        grid = torch.stack([places % width, places // width], 1)[:, None]
        centres = (grid + offsets) * stride + shifts
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 2) / frame.repeat(2)
        if self.clips:
            corners = corners.clamp(0, 1)
        variances = like.new_tensor(self.variances).expand_as(corners)
        return torch.stack([corners, variances]).reshape(1, 2, -1)


class Proposal(nn.Module):
    """The best regions of one image, as rows of 0, left, top, right and bottom. No gradient."""

    def __init__(
        self,
        anchors: tuple[tuple[float, float], ...],  # their widths and heights
        stride: int,
        base_size: int,
        min_size: int,
        before_nms: int | None,
        after_nms: int | None,
        overlap: float,
        with_scores: bool = False,
    ) -> None:
        super().__init__()
        self.anchors, self.stride, self.base_size = anchors, stride, base_size
        self.before_nms, self.after_nms, self.overlap = before_nms, after_nms, overlap
        self.min_size, self.with_scores = min_size, with_scores

    @torch.no_grad()
    def forward(
        self, scores: Tensor, offsets: Tensor, info: Tensor
    ) -> Tensor | tuple[Tensor, Tensor]:
        if len(scores) != 1:
            raise ValueError(f"A Proposal layer takes one image, not {len(scores)}.")
        info = info.flatten()  # the image's height, its width and how far it was enlarged
        boxes = self._boxes(offsets[0]).minimum(info[[1, 0, 1, 0]] - 1).clamp(min=0)
        chances = scores[0, len(self.anchors) :].permute(1, 2, 0).flatten()
        order = chances.argsort(descending=True, stable=True)
        if self.min_size:
            sides = (boxes[:, 2:] - boxes[:, :2] + 1).amin(1)
            order = order[sides[order] >= self.min_size * info[2]]
        kept = self._suppress(boxes, order[: self.before_nms])
        regions = F.pad(boxes[kept], (1, 0))
        return (regions, chances[kept, None]) if self.with_scores else regions

    def _boxes(self, offsets: Tensor) -> Tensor:
        height, width = offsets.shape[1:]
        offsets = offsets.to(torch.promote_types(offsets.dtype, torch.float32))
        shift, growth = offsets.permute(1, 2, 0).reshape(height * width, -1, 4).chunk(2, 2)
        places = torch.arange(height * width, device=offsets.device)
        grid = torch.stack([places % width, places // width], 1)[:, None]
        sizes = offsets.new_tensor(self.anchors)
        middle = shift * sizes + (grid * self.stride + self.base_size / 2)
        half = growth.exp() * (sizes / 2)
        return torch.cat([middle - half, middle + half], 2).reshape(-1, 4)

    def _suppress(self, boxes: Tensor, order: Tensor) -> Tensor:
        """Those of `order` that overlap no better box too much."""
        low, high = boxes[:, :2], boxes[:, 2:] + 1
        areas, kept = (high - low).prod(1), order[:0]
        while len(order) and len(kept) != self.after_nms:
            best, order = order[:1], order[1:]
            kept = torch.cat([kept, best])
            sides = high[order].minimum(high[best]) - low[order].maximum(low[best])
            shared = sides.clamp(min=0).prod(1)
            order = order[shared / (areas[order] + areas[best] - shared) <= self.overlap]
        return kept


class ROIPool(nn.Module):
    """The maxima in a grid over each region, which is a row of image, left, top, right, bottom."""

    def __init__(self, size: tuple[int, int], scale: float) -> None:
        super().__init__()
        self.size, self.scale = size, scale

    def forward(self, features: Tensor, regions: Tensor) -> Tensor:
        regions = regions.detach().reshape(-1, 5).float()
        corners = regions[:, 1:] * self.scale
        corners = (corners + corners.sign() / 2).trunc()  # halves round away from 0
        pooled = [features.new_zeros(0, features.shape[1], *self.size)]
        images = features.unbind()
        for image, box in zip(regions[:, 0].long().tolist(), corners, strict=True):
            rows = self._pool(images[image], 1, box[1], box[3])
            pooled.append(self._pool(rows, 2, box[0], box[2])[None])
        return torch.cat(pooled)

    def _pool(self, x: Tensor, axis: int, first: Tensor, last: Tensor) -> Tensor:
        """Along one axis. A cell outside the image gives 0."""
        cells, size = self.size[axis - 1], x.shape[axis]
        length = (last - first + 1).clamp(min=1)
        edges = torch.arange(cells + 1, device=x.device) * (length / cells)
        starts = (edges[:-1].floor() + first).clamp(0, size).long()
        ends = (edges[1:].ceil() + first).clamp(0, size).long()
        # Short cells repeat their last pixel, so that all have one length.
        steps = torch.arange(max(int((ends - starts).max()), 1), device=x.device)
        places = (starts[:, None] + steps).minimum(ends[:, None] - 1).clamp(min=0)
        windows = x.index_select(axis, places.flatten()).unflatten(axis, places.shape)
        is_filled = (ends > starts).reshape(-1, *[1] * (2 - axis))
        return torch.where(is_filled, windows.max(axis + 1).values, 0)


class PSROIPool(nn.Module):
    """R-FCN's pooling: each cell of a grid over a region averages channels of its own."""

    def __init__(self, cells: int, scale: float) -> None:
        super().__init__()
        self.cells, self.scale = cells, scale

    def forward(self, features: Tensor, regions: Tensor) -> Tensor:
        regions = regions.detach().reshape(-1, 5).float()
        left, top, right, bottom = (regions[:, 1:] + 0.5).floor().chunk(4, 1)
        rows = self._shares(top, bottom, features.shape[2]).to(features.dtype)
        columns = self._shares(left, right, features.shape[3]).to(features.dtype)
        means = []
        for image, planes in enumerate(features.unflatten(1, (-1, self.cells, self.cells))):
            own_rows = rows * (regions[:, 0] == image)[:, None, None]
            across = torch.einsum("cijhw,rjw->rcijh", planes, columns)
            means.append(torch.einsum("rcijh,rih->rcij", across, own_rows))
        return torch.stack(means).sum(0)

    def _shares(self, first: Tensor, last: Tensor, size: int) -> Tensor:
        """Regions x cells x pixels: the share of each pixel in each cell's mean, along one axis."""
        start, end = first * self.scale, (last + 1) * self.scale
        numbers = torch.arange(self.cells + 1, device=first.device)
        edges = ((end - start).clamp(min=0.1) / self.cells * numbers + start)[:, :, None]
        pixels = torch.arange(size, device=first.device)
        inside = (pixels >= edges[:, :-1].floor()) & (pixels < edges[:, 1:].ceil())
        return inside / inside.sum(2, keepdim=True).clamp(min=1)
