"""The layers of Faster R-CNN and R-FCN. A region is a row of image, left, top, right and bottom."""

import math
import re

import numpy as np

from caffetools import proto
from caffetools._base.wording import shape_text
from caffetools._nets.graph import OnnxStep, Tensor, Unsupported, check_size, image_shape
from caffetools._nets.layers.detections import moved, suppress
from caffetools._nets.tensor_math import DOUBLE, END, FLOAT, INT64, LOWEST, Term, grid
from caffetools.errors import FormatError

_LAST_PIXEL = (0.0, 0.0, 1.0, 1.0)  # a region includes its right and bottom edges
_NUMBER = r"\d+(?:\.\d*)?"
# param_str is YAML, of which these nets use `'name': number` and `'name': [numbers]`.
_ENTRY = re.compile(
    rf"""['"]?(feat_stride|scales|ratios)['"]?\s*:\s*(?:!!python/tuple\s*)?"""
    rf"""({_NUMBER}|[\[(](?:\s*{_NUMBER}\s*,?)+\s*[\])])"""
)


def proposal(step: OnnxStep) -> list[Tensor]:
    """The best regions of one image, and in a second top their scores."""
    settings = proposal_settings(step.layer)
    scores, offsets, info = step.take(3)
    sizes = anchor_sizes(settings)
    batch, _, height, width = image_shape(scores)
    expected = [(1, count * len(sizes), height, width) for count in (2, 4)]
    if [scores.shape, offsets.shape] != expected or math.prod(info.shape) < 2:
        raise FormatError(
            f"its {len(sizes)} anchors take one image's {' and '.join(map(shape_text, expected))} "
            f"and its size, not {', '.join(shape_text(each.shape) for each in step.bottoms)}"
        )
    step.fix_batch()
    by_position = {"perm": [0, 2, 3, 1]}
    chances = Term(step, scores).cut(1, len(sizes)).op("Transpose", **by_position).reshape(-1)
    shifts = Term(step, offsets).op("Transpose", **by_position).reshape(-1, len(sizes), 4)
    centres = grid(step, scores) * float(settings.feat_stride) + settings.base_size / 2
    image = Term(step, info).reshape(-1)  # its height, its width and how far it was enlarged
    boxes = moved(shifts, centres, Term(step, sizes)).reshape(-1, 4)
    boxes = boxes.op("Min", image.pick([1, 0, 1, 0]) - 1.0).op("Max", 0.0)
    if settings.min_size:
        sides = (boxes.cut(1, 2) - boxes.cut(1, 0, 2) + 1.0).op("ReduceMin", axes=[1], keepdims=0)
        small = sides.op("Less", image.pick(2) * float(settings.min_size))
        chances = small.op("Where", LOWEST, chances)
    candidates = chances.size(0).op("Min", settings.pre_nms_topn or END)
    chances, places = chances.ops(2, "TopK", candidates)
    boxes = boxes.pick(places)
    whole_pixels = (boxes + _LAST_PIXEL).reshape(1, -1, 4)
    limits = settings.post_nms_topn or END, settings.nms_thresh, LOWEST
    kept = suppress(whole_pixels, chances.reshape(1, 1, -1), *limits).pick(2, 1)
    regions = boxes.pick(kept).op("Pad", [0, 1, 0, 0])  # the image's number, 0, comes first
    their_scores = chances.pick(kept).op("Unsqueeze", [1])
    tops = [
        regions.result((batch, 5), batched=False, ragged=0),
        their_scores.result((batch, 1), batched=False, ragged=0),
    ]
    return tops[: len(step.layer.top)]


def proposal_settings(layer: proto.LayerParameter) -> proto.ProposalParameter:
    """The Python layer takes most of them from its project's configuration, as these defaults."""
    if layer.type == "Proposal":
        return layer.proposal_param
    text = layer.python_param.param_str
    rest = _ENTRY.sub("", text).strip("{}, \t\n")
    if rest:
        raise Unsupported(f"its param_str has {rest!r}, which is not supported")
    given = {
        name: list(map(float, re.findall(_NUMBER, value))) for name, value in _ENTRY.findall(text)
    }
    stride = min(int(given.get("feat_stride", [16])[0]), END)
    return proto.ProposalParameter(
        feat_stride=stride, min_size=16, scale=given.get("scales"), ratio=given.get("ratios")
    )


def anchor_sizes(settings: proto.ProposalParameter) -> list[tuple[float, float]]:
    """The width and the height of each anchor."""
    sizes = []
    for ratio in settings.ratio or (0.5, 1, 2):
        if not 0 < ratio < END:
            raise FormatError("its ratios must be above 0")
        width = np.round(settings.base_size / math.sqrt(ratio))
        height = np.round(width * ratio)
        sizes += [(width * scale, height * scale) for scale in settings.scale or (8, 16, 32)]
    return sizes


def _features_and_regions(step: OnnxStep) -> tuple[Tensor, Tensor]:
    features, regions = step.take(2)
    image_shape(features)
    if math.prod(regions.shape[1:]) != 5:
        raise FormatError(f"its regions are {shape_text(regions.shape)}, not R×5")
    step.fix_batch()
    return features, step.reshape(regions, (regions.shape[0], 5))


def roi_pooling(step: OnnxStep) -> list[Tensor]:
    settings, (features, regions) = step.layer.roi_pooling_param, _features_and_regions(step)
    cells = settings.pooled_h, settings.pooled_w
    shape = (regions.shape[0], features.shape[1], *cells)
    options = {"pooled_shape": cells, "spatial_scale": settings.spatial_scale}
    top = step.add("MaxRoiPool", features, regions, shape=shape, **options)
    return [top._replace(batched=False, ragged=regions.ragged)]


def psroi_pooling(step: OnnxStep) -> list[Tensor]:
    """ONNX lacks it, so each cell's sum comes from four values of a summed-area table."""
    settings, (features, regions) = step.layer.psroi_pooling_param, _features_and_regions(step)
    outputs, cells = settings.output_dim, settings.group_size
    shape = (regions.shape[0], outputs, cells, cells)
    check_size(shape)
    if features.shape[1] != outputs * cells**2:
        raise FormatError(f"it needs {outputs * cells**2} channels, not {features.shape[1]}")
    table = Term(step, features).op("Pad", [0, 0, 1, 1, 0, 0, 0, 0]).cast(DOUBLE)
    table = table.op("CumSum", 2).op("CumSum", 3)
    height, width = table.size(2), table.size(3)
    table = table.reshape(0, outputs, -1).op("Transpose", perm=[0, 2, 1]).reshape(-1, outputs)

    rows = Term(step, regions)
    corners = (rows.cut(1, 1) + 0.5).op("Floor")

    def edges(column: int, size: Term, *dims: int) -> list[Term]:
        start = corners.pick([column], 1) * settings.spatial_scale
        end = (corners.pick([column + 2], 1) + 1.0) * settings.spatial_scale
        cell, numbers = (end - start).op("Max", 0.1) / float(cells), np.arange(float(cells))
        sides = (cell * numbers + start).op("Floor"), (cell * (numbers + 1) + start).op("Ceil")
        return [side.cast(INT64).op("Max", 0).op("Min", size - 1).reshape(*dims) for side in sides]

    (left, right), (top, bottom) = edges(0, width, 0, 1, cells), edges(1, height, 0, cells, 1)
    image = rows.pick([0], 1).cast(INT64).reshape(0, 1, 1)
    plane = (image * cells**2 + np.arange(cells**2).reshape(cells, cells)) * height

    def up_to(row: Term, column: Term) -> Term:
        return table.pick((plane + row) * width + column)

    sums = up_to(bottom, right) - up_to(top, right) - up_to(bottom, left) + up_to(top, left)
    areas = ((bottom - top) * (right - left)).op("Max", 1).cast(FLOAT).op("Unsqueeze", [3])
    means = (sums.cast(FLOAT) / areas).op("Transpose", perm=[0, 3, 1, 2])
    return [means.result(shape, batched=False, ragged=regions.ragged)]
