"""Telling from a net's last layers whether it gives classes, detections or masks."""

from typing import NamedTuple

from caffetools import proto
from caffetools._base.wording import shape_text
from caffetools._nets.graph import Graph, Key
from caffetools._nets.model import Model
from caffetools.errors import FormatError

_DETECTION_COLUMNS = 7  # the image, the label, the score and four corners


class NetOutput(NamedTuple):
    task: str  # classes, detections or masks
    blob: str
    key: Key  # what to compute: the blob, or the scores behind it
    classes: int
    are_logits: bool = False
    is_binary: bool = False  # it is one logit, that of class 1 against class 0
    background: int | None = None  # a detector's class that is no object


def net_output(model: Model, graph: Graph) -> NetOutput:
    (blob,) = graph.outputs
    tensor = graph.blobs[blob]
    layers = model.net.layers
    writer = _writer(model, blob, len(layers))
    if not tensor.batched and tensor.shape[-1:] == (_DETECTION_COLUMNS,):
        return _detections(blob, model)

    # As Caffe's Accuracy layer does, rank the scores themselves: a softmax rounds small ones to 0.
    key: Key = blob
    passed = set()
    while writer and _only_ranks(layers[writer[0]]):
        layer = layers[writer[0]]
        writer = _writer(model, layer.bottom[0], writer[0])
        if writer:
            key = writer
            passed.add(layer.type)
    shape = graph.tensor(key).shape
    is_flat = sum(side > 1 for side in shape[1:]) <= 1
    if not tensor.batched or shape[:1] != (graph.batch,) or not (is_flat or len(shape) == 4):
        raise FormatError(
            f"{model.path}: '{blob}' is {shape_text(tensor.shape) or 'one number'}, which is "
            "neither scores of classes, detections nor a mask. --blob chooses another blob."
        )
    classes = max(shape[1:], default=1) if is_flat else shape[1]
    if classes == 1 and "Sigmoid" not in passed:
        raise FormatError(
            f"{model.path}: '{blob}' is {shape_text(tensor.shape)}, and so has no score for each "
            "class. One score tells two classes apart only if a Sigmoid layer follows it."
        )
    are_logits = bool(passed & {"Softmax", "Sigmoid"})
    task = "classes" if is_flat else "masks"
    return NetOutput(task, blob, key, max(classes, 2), are_logits, is_binary=classes == 1)


def _writer(model: Model, blob: str, before: int) -> tuple[int, int] | None:
    """The number of the last layer that writes a blob, and the blob's place among its tops."""
    for number in reversed(range(before)):
        tops = list(model.net.layers[number].top)
        if blob in tops:
            return number, tops.index(blob)
    return None


def _only_ranks(layer: proto.LayerParameter) -> bool:
    """Whether the layer's bottom puts the classes in the same order as its top."""
    if layer.type == "Softmax":
        return bool(layer.softmax_param.axis == 1)
    if layer.type == "ArgMax":
        return not layer.argmax_param.HasField("axis") or layer.argmax_param.axis == 1
    return bool(layer.type == "Sigmoid")


def _detections(blob: str, model: Model) -> NetOutput:
    for layer in reversed(model.net.layers):
        if layer.type == "DetectionOutput":
            settings = layer.detection_output_param
            background = settings.background_label_id
            return NetOutput("detections", blob, blob, settings.num_classes, background=background)
        if layer.type == "Yolov3DetectionOutput":
            classes = layer.yolov3_detection_output_param.num_classes + 1
            return NetOutput("detections", blob, blob, classes, background=0)
    raise FormatError(f"{model.path}: no DetectionOutput layer leads to '{blob}'.")
