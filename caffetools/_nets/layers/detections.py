"""The last layers of SSD and YOLO nets. Both give 1×1×K×7: image, label, score and corners."""

import math

import numpy as np

from caffetools import proto
from caffetools._base.wording import shape_text
from caffetools._nets.graph import OnnxStep, Tensor, Unsupported, image_shape
from caffetools._nets.tensor_math import (
    END,
    FLOAT,
    INT64,
    LOWEST,
    Term,
    grid,
    join,
    width_and_height,
)
from caffetools.errors import FormatError


def detection_output(step: OnnxStep) -> list[Tensor]:
    """Each image's rows are in the order of their labels, and then of their scores."""
    settings, nms = step.layer.detection_output_param, step.layer.detection_output_param.nms_param
    offsets, confidences, priors = step.take(3)
    sets = 1 if settings.share_location else settings.num_classes  # of offsets, for each prior
    _check_ssd_bottoms(step, sets)
    labels = _foreground_labels(settings)
    boxes = _decoded(step, Term(step, offsets).reshape(0, -1, sets, 4), Term(step, priors))
    scores = Term(step, confidences).reshape(0, -1, settings.num_classes)
    scores = scores.op("Transpose", perm=[0, 2, 1])
    images, prior_count = scores.size(0), scores.size(2)

    # Each class of each image is a group of its own, with the boxes of its best scores.
    has_top_k = nms.HasField("top_k") and nms.top_k >= 0
    group_size = prior_count.op("Min", nms.top_k if has_top_k else END)
    scores, places = scores.pick(labels, 1).ops(2, "TopK", group_size, axis=2)
    places = (places + images.count_up().reshape(-1, 1, 1) * prior_count) * sets
    if not settings.share_location:
        places = places + np.reshape(labels, (-1, 1))
    boxes = boxes.reshape(-1, 4).pick(places).reshape(-1, group_size, 4)

    least = settings.confidence_threshold if settings.HasField("confidence_threshold") else LOWEST
    most = settings.keep_top_k if settings.keep_top_k >= 0 else END
    is_centred = settings.code_type == proto.PriorBoxParameter.CENTER_SIZE
    solid = boxes if is_centred else _emptied_if_inside_out(boxes)
    chosen = suppress(solid, scores.reshape(-1, 1, group_size), most, nms.nms_threshold, least)
    kept = chosen.pick(0, 1) * group_size + chosen.pick(2, 1)
    scores = scores.reshape(-1)
    if most < END and len(labels) > 1:
        kept = _best_of_each_image(scores, kept, images, most)

    groups = kept / group_size
    names = Term(step, labels).pick(groups.op("Mod", len(labels)))
    boxes = boxes.reshape(-1, 4).pick(kept)
    return [_rows(step, images, groups / len(labels), names, scores.pick(kept), boxes)]


def _check_ssd_bottoms(step: OnnxStep, sets: int) -> None:
    settings, (offsets, confidences, priors) = step.layer.detection_output_param, step.bottoms
    classes, count = settings.num_classes, math.prod(priors.shape[2:]) // 4
    found = [math.prod(bottom.shape[1:]) for bottom in step.bottoms]
    if found != [count * sets * 4, count * classes, count * 8] or not classes:
        raise FormatError(
            f"its {count} priors and {classes} classes do not fit {found[0]} offsets and "
            f"{found[1]} scores"
        )
    if offsets.shape[0] != confidences.shape[0]:
        raise FormatError("its offsets and its scores are of different batches")
    if settings.nms_param.eta != 1:
        raise FormatError("an adaptive threshold (eta) is not supported")


def _foreground_labels(settings: proto.DetectionOutputParameter) -> list[int]:
    labels = [each for each in range(settings.num_classes) if each != settings.background_label_id]
    if not labels:
        raise FormatError("its only class is the background")
    return labels


def _emptied_if_inside_out(boxes: Term) -> Term:
    """A box whose corners have changed places overlaps nothing."""
    low, high = boxes.ops(2, "Split", axis=-1)
    return join([low, high.op("Max", low)], -1)


def _decoded(step: OnnxStep, offsets: Term, priors: Term) -> Term:
    """N×P×sets×4 corners."""
    settings = step.layer.detection_output_param
    corners, variances = (priors.reshape(0, 2, -1, 1, 4).pick(0).pick(row) for row in (0, 1))
    if not settings.variance_encoded_in_target:
        offsets = offsets * variances
    low, high = corners.pick([0, 1], -1), corners.pick([2, 3], -1)
    sizes = high - low
    if settings.code_type == proto.PriorBoxParameter.CENTER_SIZE:
        boxes = moved(offsets, (low + high) * 0.5, sizes)
    elif settings.code_type == proto.PriorBoxParameter.CORNER_SIZE:
        boxes = offsets * join([sizes, sizes], -1) + corners
    else:
        boxes = offsets + corners
    return boxes.op("Clip", 0.0, 1.0) if settings.clip else boxes


def moved(offsets: Term, centres: Term, sizes: Term) -> Term:
    """The corners of boxes that are shifted by a part of their size, and grown by a power of e."""
    shift, growth = offsets.ops(2, "Split", axis=-1)
    middle, half = shift * sizes + centres, growth.op("Exp") * (sizes * 0.5)
    return join([middle - half, middle + half], -1)


def suppress(boxes: Term, scores: Term, most: int, overlap: float, least: float) -> Term:
    """For G×K×4 boxes and G×1×K scores, rows of (group, 0, box), each group's best first."""
    if not 0 <= overlap <= 1:
        raise FormatError(f"its threshold for overlaps must be from 0 to 1, not {overlap:g}")
    return boxes.op("NonMaxSuppression", scores, [most], [overlap], [least])


def _best_of_each_image(scores: Term, kept: Term, images: Term, most: int) -> Term:
    """Those of the flat indices `kept` that are among the `most` best of their image, in order."""
    nothing = scores.full(LOWEST)
    table = nothing.op("ScatterElements", kept, scores.pick(kept)).reshape(images, -1)
    best, places = table.ops(2, "TopK", table.size(1).op("Min", most), axis=1)
    table = nothing.reshape(images, -1).op("ScatterElements", places, best, axis=1)
    return table.reshape(-1).op("Greater", LOWEST).op("NonZero").pick(0)


def _rows(
    step: OnnxStep, images: Term, image: Term, label: Term, score: Term, boxes: Term
) -> Tensor:
    """With no detection at all, the forks give a row for each image: its number, then -1."""
    columns = (image.cast(FLOAT), label.cast(FLOAT), score)
    rows = join([*(column.op("Unsqueeze", [1]) for column in columns), boxes], 1)
    numbers = (images * rows.size(0).op("Equal", 0).cast(INT64)).count_up().cast(FLOAT)
    blanks = (numbers.op("Unsqueeze", [1]) + 1.0) * np.eye(1, 7) - 1.0
    top = join([rows, blanks], 0).op("Unsqueeze", [0, 1])
    return top.result((1, 1, 1, 7), batched=False, ragged=2)


def yolov3_detection_output(step: OnnxStep) -> list[Tensor]:
    """Labels count from 1, and boxes suppress each other whatever their class."""
    settings = step.layer.yolov3_detection_output_param
    maps = step.take(settings.mask_group_num)
    if settings.gaussian_box:
        raise Unsupported("gaussian_box is not supported")
    if (
        len(settings.mask) != len(maps) * settings.num_box
        or len(settings.anchors_scale) < len(maps)
        or 2 * max(settings.mask, default=END) + 2 > len(settings.biases)
    ):
        raise FormatError("it needs a scale and num_box masks a bottom, and two biases a mask")
    boxes, scores = zip(*(_yolo_boxes(step, index) for index in range(len(maps))), strict=True)
    corners = join(boxes, 1)
    # Only a box's best class counts, since it would suppress the others.
    best, labels = join(scores, 1).ops(2, "TopK", [1], axis=2)
    thresholds = settings.nms_threshold, settings.confidence_threshold
    chosen = suppress(corners, best.reshape(0, 1, -1), END, *thresholds)
    image = chosen.pick(0, 1)
    kept = image * corners.size(1) + chosen.pick(2, 1)
    label, score = (values.reshape(-1).pick(kept) for values in (labels + 1, best))
    return [_rows(step, corners.size(0), image, label, score, corners.reshape(-1, 4).pick(kept))]


def _yolo_boxes(step: OnnxStep, index: int) -> tuple[Term, Term]:
    """The N×K×4 corners and the N×K×classes scores that one bottom predicts."""
    settings, features = step.layer.yolov3_detection_output_param, step.bottoms[index]
    anchors, classes = settings.num_box, settings.num_classes
    if image_shape(features)[1] != anchors * (5 + classes) or not classes:
        raise FormatError(
            f"{shape_text(features.shape)} is not {anchors} boxes of {classes} classes"
        )
    masks = settings.mask[index * anchors : (index + 1) * anchors]
    sizes = np.array([settings.biases[2 * mask : 2 * mask + 2] for mask in masks])
    cells = width_and_height(step, features)
    values = Term(step, features).op("Transpose", perm=[0, 2, 3, 1])
    values = values.reshape(0, -1, anchors, 5 + classes)
    middle = (values.cut(3, 0, 2).op("Sigmoid") + grid(step, features)) / cells
    half = values.cut(3, 2, 4).op("Exp") * (sizes / 2 / settings.anchors_scale[index]) / cells
    corners = join([middle - half, middle + half], 3).reshape(0, -1, 4)
    chances = values.cut(3, 4, 5).op("Sigmoid") * values.cut(3, 5).op("Sigmoid")
    return corners, chances.reshape(0, -1, classes)
