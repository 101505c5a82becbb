"""Translating the layers of a deploy net to an ONNX graph, one after another.

This also checks every layer and works out every shape, for PyTorch as well.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from caffetools import proto
from caffetools._nets.graph import Dims, Graph, Node, OnnxStep, Tensor
from caffetools._nets.layers import (
    arithmetic,
    detections,
    normalising,
    priors,
    recurrent,
    reducing,
    regions,
    resizing,
    shapes,
    windows,
)
from caffetools._nets.weights import Weights
from caffetools.errors import FormatError

Translation = Callable[[OnnxStep], list[Tensor]]

_DEPTHWISE = (
    "ConvolutionDepthwise",
    "ConvolutionDepthWise",
    "DepthwiseConvolution",
    "DepthWiseConvolution",
    "DepthwiseConv",
)
TRANSLATIONS: dict[str, Translation] = {
    "AbsVal": partial(arithmetic.unary, "Abs"),
    "ArgMax": reducing.argmax,
    "Axpy": arithmetic.axpy,
    "BatchNorm": normalising.batch_norm,
    "Bias": arithmetic.scale_or_bias,
    "BN": normalising.batch_norm,
    "BNLL": partial(arithmetic.unary, "Softplus"),
    "Clip": arithmetic.clip,
    "Concat": shapes.concat,
    "ContinuationIndicator": recurrent.continuation_indicator,
    "Convolution": windows.convolution,
    "Crop": shapes.crop,
    "CropCenter": shapes.crop_center,
    "Deconvolution": windows.convolution,
    "DetectionOutput": detections.detection_output,
    "Dropout": arithmetic.dropout,
    "Eltwise": arithmetic.eltwise,
    "ELU": arithmetic.elu,
    "Exp": arithmetic.exp,
    "Flatten": shapes.flatten,
    "InnerProduct": arithmetic.inner_product,
    "Interp": resizing.interp,
    "Log": arithmetic.log,
    "LRN": normalising.local_response_normalisation,
    "LSTM": recurrent.lstm,
    "MVN": normalising.mean_variance,
    "Normalize": normalising.normalize,
    "Permute": shapes.permute,
    "Pooling": windows.pooling,
    "Power": arithmetic.power,
    "PReLU": arithmetic.prelu,
    "PriorBox": priors.prior_box,
    "Proposal": regions.proposal,
    "PSROIPooling": regions.psroi_pooling,
    "Reduction": reducing.reduction,
    "ReLU": arithmetic.relu,
    "ReLU6": arithmetic.relu6,
    "Reshape": shapes.reshape,
    "ROIPooling": regions.roi_pooling,
    "Scale": arithmetic.scale_or_bias,
    "ShuffleChannel": shapes.shuffle_channel,
    "Sigmoid": partial(arithmetic.unary, "Sigmoid"),
    "Silence": shapes.silence,
    "Slice": shapes.slices,
    "Softmax": arithmetic.softmax,
    "Split": shapes.split,
    "Swish": arithmetic.swish,
    "TanH": partial(arithmetic.unary, "Tanh"),
    "Threshold": arithmetic.threshold,
    "Tile": shapes.tile,
    "Upsample": resizing.upsample,
    "Yolov3DetectionOutput": detections.yolov3_detection_output,
    **dict.fromkeys(_DEPTHWISE, windows.convolution),
}
# These run only in a net whose data layers supply the labels.
SCORES: dict[str, Translation] = {
    "Accuracy": reducing.accuracy,
    "EuclideanLoss": reducing.euclidean_loss,
    "SigmoidCrossEntropyLoss": reducing.sigmoid_loss,
    "SoftmaxWithLoss": reducing.softmax_loss,
}


def translation_of(layer: proto.LayerParameter) -> Translation | None:
    if layer.type != "Python":
        return TRANSLATIONS.get(layer.type)
    script = layer.python_param.module.rpartition(".")[2], layer.python_param.layer
    return regions.proposal if script == ("proposal_layer", "ProposalLayer") else None


def translate(
    graph: Graph,
    inputs: Mapping[str, Dims],
    layers: Sequence[proto.LayerParameter],
    span: range,
    weights: Weights,
    replaced: Mapping[str, Translation],
) -> None:
    """Add a span of the layers, with other translations for the types in `replaced`.

    The last value of each blob gets the blob's name, unless an input holds that name.
    """
    graph.inputs = {blob: Tensor(blob, shape) for blob, shape in inputs.items()}
    graph.blobs.update(graph.inputs)
    graph.reserve([*inputs, *(top for number in span for top in layers[number].top)])
    for number in span:
        layer = layers[number]
        try:
            _check_wiring(layer, graph)
            translation = replaced.get(layer.type) or translation_of(layer) or SCORES[layer.type]
            tops = graph.tops[number] = translation(OnnxStep(graph, layer, layers, weights))
            if len(tops) != len(layer.top):
                raise FormatError(f"it lists {len(layer.top)} tops, but makes {len(tops)}")
        except FormatError as error:
            raise FormatError(
                f"the {layer.type} layer '{layer.name}' cannot run: {error}"
            ) from None
        graph.blobs.update(zip(layer.top, tops, strict=True))
    _name_after_blobs(graph)


def _check_wiring(layer: proto.LayerParameter, graph: Graph) -> None:
    has_bottom = layer.bottom or layer.type == "ContinuationIndicator"
    if layer.type != "Silence" and (not has_bottom or not layer.top or "" in layer.top):
        raise FormatError("it needs a bottom and a top")
    for bottom in layer.bottom:
        if bottom not in graph.blobs:
            raise FormatError(f"no earlier layer of this phase makes its bottom '{bottom}'")
    for index, top in enumerate(layer.top):
        if top in graph.blobs and layer.bottom[index : index + 1] != [top]:
            raise FormatError(f"an earlier layer already makes its top '{top}'")


def _name_after_blobs(graph: Graph) -> None:
    for blob, tensor in graph.blobs.items():
        if blob in graph.inputs:
            continue
        if tensor.name in graph.names or tensor.name in graph.inputs:  # two blobs hold one value
            graph.nodes.append(Node("Identity", [tensor.name], [blob], {}))
            graph.blobs[blob] = tensor._replace(name=blob)
        else:
            graph.names[tensor.name] = blob
