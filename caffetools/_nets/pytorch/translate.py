"""The module for each type of layer. The translation to ONNX has checked the layer already."""

import dataclasses
from collections.abc import Callable

from torch import nn

from caffetools._nets.graph import LayerView
from caffetools._nets.layers import regions, windows
from caffetools._nets.layers.shapes import concat_axis, permute_order
from caffetools._nets.pytorch import builders
from caffetools._nets.pytorch.modules import arithmetic, losses, resizing, shapes
from caffetools._nets.pytorch.part import ModulePart, part
from caffetools._nets.translate import translation_of
from caffetools.errors import FormatError

# These have no gradient, or no value that another module needs.
DETECTORS = ("DetectionOutput", "Yolov3DetectionOutput")
_WITHOUT_MODULE = (*DETECTORS, "Accuracy", "ContinuationIndicator", "Silence")


def part_for(view: LayerView, in_training: LayerView, as_in_darknet: bool) -> ModulePart | None:
    """`in_training` is the layer as the TRAIN phase has it."""
    layer = view.layer
    if layer.type in _WITHOUT_MODULE:
        return None
    if layer.type in ("BatchNorm", "BN"):
        return builders.batch_norm(view, in_training)
    if as_in_darknet and windows.is_darknets_pooling(layer):
        return part(resizing.Pool, (2, 2), end_pad=(1, 1), overhang=(1, 1))
    # Convolutions and proposals go by several names.
    if translation_of(layer) is windows.convolution:
        return builders.convolution(view)
    if translation_of(layer) is regions.proposal:
        return builders.proposal(view)
    if layer.type not in _PARTS:
        raise FormatError("PyTorch has no module for it")
    return _PARTS[layer.type](view)


_PARTS: dict[str, Callable[[LayerView], ModulePart]] = {
    "AbsVal": lambda view: part(arithmetic.Abs),
    "ArgMax": builders.argmax,
    "Axpy": lambda view: part(arithmetic.Axpy),
    "Bias": builders.scale_or_bias,
    "BNLL": lambda view: part(nn.Softplus),
    "Clip": builders.clip,
    "Concat": lambda view: part(shapes.Concat, axis=concat_axis(view)),
    "Crop": builders.crop,
    "CropCenter": lambda view: part(shapes.CropCenter, view.layer.crop_center_param.crop_size),
    "Dropout": builders.dropout,
    "Eltwise": builders.eltwise,
    "ELU": lambda view: part(nn.ELU, alpha=view.layer.elu_param.alpha),
    "EuclideanLoss": lambda view: part(losses.EuclideanLoss),
    "Exp": builders.exp,
    "Flatten": builders.flatten,
    "InnerProduct": builders.inner_product,
    "Interp": builders.interp,
    "Log": builders.log,
    "LRN": builders.local_response_norm,
    "LSTM": builders.lstm,
    "MVN": builders.mean_variance_norm,
    "Normalize": builders.normalize,
    "Permute": lambda view: part(shapes.Permute, permute_order(view)),
    "Pooling": builders.pooling,
    "Power": builders.power,
    "PReLU": builders.prelu,
    "PriorBox": builders.prior_box,
    "PSROIPooling": builders.psroi_pooling,
    "Reduction": builders.reduction,
    "ReLU": builders.relu,
    "ReLU6": builders.relu6,
    "Reshape": builders.reshape,
    "ROIPooling": builders.roi_pooling,
    "Scale": builders.scale_or_bias,
    "ShuffleChannel": lambda view: part(
        shapes.ShuffleChannel, view.layer.shuffle_channel_param.group
    ),
    "Sigmoid": lambda view: part(nn.Sigmoid),
    "SigmoidCrossEntropyLoss": builders.cross_entropy,
    "Slice": builders.slice,
    "Softmax": lambda view: part(nn.Softmax, dim=view.axis(view.layer.softmax_param.axis)),
    "SoftmaxWithLoss": builders.cross_entropy,
    "Split": lambda view: dataclasses.replace(part(nn.Identity), is_per_top=True),
    "Swish": lambda view: part(arithmetic.Swish, view.layer.swish_param.beta),
    "TanH": lambda view: part(nn.Tanh),
    "Threshold": lambda view: part(arithmetic.Threshold, view.layer.threshold_param.threshold),
    "Tile": builders.tile,
    "Upsample": builders.upsample,
}
