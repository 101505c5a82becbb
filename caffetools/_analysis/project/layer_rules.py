"""What Caffe demands of a layer beyond shapes that fit, such as known fillers."""

import math
from collections.abc import Iterator
from typing import Any

from caffetools import proto
from caffetools._analysis.project.definitions import CAFFES_TYPES, LOSS_TYPES
from caffetools._analysis.project.findings import Findings, spelling_hint
from caffetools._base.wording import shape_text
from caffetools._nets.graph import Dims

_FILLERS = ("constant", "gaussian", "positive_unitball", "uniform", "xavier", "msra", "bilinear")
_CUDNN = 2  # in every layer's own enum of engines
_NEVER_IN_PLACE = ("AbsVal", "Flatten", "Reshape", "Split", "SPP")
_WRONG_IN_PLACE = ("Convolution", "Deconvolution", "InnerProduct", "LRN", "Pooling")
_NOT_IN_PLACE = "the type {} cannot work in place. Give its top a name of its own."


def check_settings(layer: proto.LayerParameter, place: str, findings: Findings) -> None:
    """Check the settings that can be judged without the layer's shapes."""
    if len(layer.propagate_down) not in (0, len(layer.bottom)):
        findings.fail("propagate_down", place, "give propagate_down for each bottom, or for none.")
    if len(layer.loss_weight) not in (0, max(len(layer.top), 1)):
        findings.fail("loss_weight", place, "give a loss_weight for each top, or for none.")
    elif layer.type in LOSS_TYPES and len(layer.top) > 1 and not layer.loss_weight:
        findings.fail("loss_weight", place, "give a loss_weight for each of its tops: 1 and 0.")
    if layer.type in _NEVER_IN_PLACE and _is_in_place(layer):
        findings.fail("in_place", place, _NOT_IN_PLACE.format(layer.type))
    if layer.type == "BatchNorm" and any(spec.lr_mult for spec in layer.param):
        text = "its statistics cannot have an lr_mult. Remove its param blocks."
        findings.fail_unless_forked("params", place, text)
    for home, settings in layer.ListFields():
        if home.name.endswith("_param") and getattr(settings, "engine", None) == _CUDNN:
            findings.limit("A layer has `engine: CUDNN`. That Caffe has cuDNN is not checked.")
    pooling, eltwise = layer.pooling_param, layer.eltwise_param
    has_kernel = any(map(pooling.HasField, ("kernel_size", "kernel_h", "kernel_w")))
    if pooling.global_pooling and (has_kernel or pooling.pad or pooling.stride != 1):
        text = "global_pooling takes no kernel, pad or stride. Remove them."
        findings.fail_unless_forked("global_pooling", place, text)
    if layer.type == "Eltwise" and eltwise.coeff and eltwise.operation == eltwise.PROD:
        findings.fail("coeff", place, "a product takes no coeff. Remove them.")


def check_outcome(
    layer: proto.LayerParameter,
    place: str,
    bottoms: list[Dims],
    tops: list[Dims],
    weights: list[Dims],
    findings: Findings,
) -> None:
    """For a layer of Caffe's own, whose shapes are known."""
    if layer.type not in CAFFES_TYPES:
        return
    if len(layer.param) > len(weights):
        text = (
            f"it has more param blocks ({len(layer.param)}) than weight blobs ({len(weights)}). "
            "Remove the last: a layer without a bias has one blob fewer."
        )
        findings.fail_unless_forked("params", place, text)
    for filler in _used_fillers(layer) if weights else ():
        if filler.type not in _FILLERS:
            text = f"its filler '{filler.type}' is none of {', '.join(_FILLERS)}."
            findings.fail_unless_forked(
                "filler", place, text + spelling_hint(filler.type, _FILLERS)
            )
        elif filler.sparse != -1 and filler.type != "gaussian":
            findings.fail("filler", place, "only a gaussian filler can be sparse. Remove that.")
        elif filler.type == "bilinear" and (len(weights[0]) != 4 or len(set(weights[0][2:])) > 1):
            findings.fail("filler", place, "a bilinear filler needs a square kernel. Use another.")
    if _is_in_place(layer) and (layer.type in _WRONG_IN_PLACE or bottoms[0] != tops[0]):
        outgrows_its_array = math.prod(tops[0]) > math.prod(bottoms[0])
        report = findings.fail if outgrows_its_array else findings.note
        report("in_place", place, _NOT_IN_PLACE.format(layer.type))
    if layer.type in ("Scale", "Bias") and len(bottoms) == 1:
        settings = layer.scale_param if layer.type == "Scale" else layer.bias_param
        if settings.num_axes > len(bottoms[0][settings.axis :]):
            text = f"its num_axes reaches past the axes of {shape_text(bottoms[0])}. Lower it."
            findings.fail("shapes", place, text)
    if layer.type in LOSS_TYPES and bottoms[0][:1] != bottoms[1][:1]:
        found = " and ".join(map(shape_text, bottoms[:2]))
        findings.fail("shapes", place, f"its bottoms of {found} need the same batch size.")
    if layer.type == "Accuracy":
        classes = bottoms[0][layer.accuracy_param.axis]
        if layer.accuracy_param.top_k > classes:
            text = f"its top_k is above its {classes} classes. Lower it, or remove the layer."
            findings.fail("top_k", place, text)


def _is_in_place(layer: proto.LayerParameter) -> bool:
    return bool(layer.top) and layer.top[:1] == layer.bottom[:1]


def _used_fillers(layer: proto.LayerParameter) -> Iterator[Any]:
    for home, settings in layer.ListFields():
        if home.name.endswith("_param"):
            for field, filler in settings.ListFields():
                is_unused = field.name == "bias_filler" and not getattr(settings, "bias_term", True)
                if field.name.endswith("filler") and not is_unused:
                    yield filler


def starts_at_zero(layer: proto.LayerParameter) -> bool:
    """Whether a convolution or a matrix is left at Caffe's default filler."""
    if layer.type not in ("Convolution", "Deconvolution", "InnerProduct") or layer.blobs:
        return False
    is_matrix = layer.type == "InnerProduct"
    filler = (layer.inner_product_param if is_matrix else layer.convolution_param).weight_filler
    return bool(filler.type == "constant" and not filler.value)
