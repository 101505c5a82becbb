"""Reading a project's prototxts as strictly as Caffe does, and telling whether it needs a fork."""

import codecs
import dataclasses
from collections.abc import Iterator
from typing import Any

from caffetools import proto
from caffetools._analysis.project.findings import Findings, closest, place_of
from caffetools._base.wording import first_few
from caffetools._nets.phases import is_included
from caffetools._nets.prototxt import Unknown, read_net
from caffetools._nets.text_fields import fill, read_fields
from caffetools._nets.translate import translation_of
from caffetools.errors import FormatError

SOURCE_TYPES = {"Data", "DummyData", "HDF5Data", "ImageData", "Input", "MemoryData", "WindowData"}
LOSS_TYPES = {
    *("ContrastiveLoss", "EuclideanLoss", "HingeLoss", "InfogainLoss"),
    *("MultinomialLogisticLoss", "SigmoidCrossEntropyLoss", "SoftmaxWithLoss"),
}
CAFFES_TYPES = {
    *SOURCE_TYPES,
    *LOSS_TYPES,
    *("AbsVal", "Accuracy", "ArgMax", "BatchNorm", "BatchReindex", "Bias", "BNLL", "Clip"),
    *("Concat", "Convolution", "Crop", "Deconvolution", "Dropout", "Eltwise", "ELU", "Embed"),
    *("Exp", "Filter", "Flatten", "HDF5Output", "Im2col", "InnerProduct", "Log", "LRN", "LSTM"),
    *("LSTMUnit", "MVN", "Parameter", "Pooling", "Power", "PReLU", "Python", "Reduction", "ReLU"),
    *("Reshape", "RNN", "Scale", "Sigmoid", "Silence", "Slice", "Softmax", "Split", "SPP"),
    *("Swish", "TanH", "Threshold", "Tile"),
}
_FIRST_FORK_FIELD = 50_000  # in our schema


@dataclasses.dataclass
class Definition:
    """A net as its prototxt has it, with the layers of all phases."""

    file: str
    net: proto.NetParameter
    unknown: Unknown = dataclasses.field(default_factory=dict)

    def layers_in(self, state: proto.NetState) -> list[proto.LayerParameter]:
        """A layer with both kinds of rule is a failure of its own, and stays."""
        return [
            layer
            for layer in self.net.layer
            if (layer.include and layer.exclude) or is_included(layer, state)
        ]

    def unknown_options(self, layer: proto.LayerParameter) -> list[str]:
        """The layer's options that Caffe lacks, and that could change its shapes."""
        options = self.unknown.get(layer.name, {})
        return [name for name in options if "filler" not in name and not name.startswith("param.")]

    def fork_parts(self) -> list[str]:
        """The types and options that Caffe itself lacks, as far as they are no slips."""
        parts: list[str] = []
        for layer in self.net.layer:
            if layer.type in CAFFES_TYPES:
                parts += _fork_fields(layer)
            elif layer.type and not misspelled_type(layer):
                parts.append(layer.type)
        return list(dict.fromkeys(parts))


def misspelled_type(layer: proto.LayerParameter) -> str | None:
    """Caffe's type with the same letters. Any other name may be that of a fork's layer."""
    if layer.type in CAFFES_TYPES or translation_of(layer):
        return None
    letters = sorted(layer.type.lower().replace("_", ""))
    return next((kind for kind in CAFFES_TYPES if sorted(kind.lower()) == letters), None)


def _fork_fields(message: Any) -> Iterator[str]:
    for field, value in message.ListFields():
        if field.number >= _FIRST_FORK_FIELD:
            yield field.name
        elif field.name.endswith("_param"):
            yield from _fork_fields(value)


def read_definition(path: str, findings: Findings) -> Definition | None:
    try:
        net, unknown = read_net(path, forks_values=True)
    except FormatError as error:
        _fail_to_read(path, error, findings)
        return None
    _check_start(path, findings)
    return Definition(path, net, unknown)


def read_solver(path: str, findings: Findings) -> tuple[proto.SolverParameter, list[str]] | None:
    """The solver, and the dotted names of its fields that Caffe lacks."""
    solver = proto.SolverParameter()
    try:
        unknown = fill(solver, read_fields(path), path)
    except FormatError as error:
        _fail_to_read(path, error, findings)
        return None
    _check_start(path, findings)
    return solver, unknown


def _fail_to_read(path: str, error: FormatError, findings: Findings) -> None:
    findings.fail("unreadable", path, f"Caffe cannot read it. {error}")


def _check_start(path: str, findings: Findings) -> None:
    with open(path, "rb") as file:
        if file.read(3) == codecs.BOM_UTF8:
            text = "it starts with a byte order mark, which stops Caffe. Save it without one."
            findings.fail("byte_order_mark", path, text)


def check_definition(definition: Definition, findings: Findings) -> None:
    """What Caffe refuses in a prototxt, whichever phase it builds."""
    file, layers = definition.file, definition.net.layer
    if not layers:
        findings.fail("no_layers", file, "it has no layers. Is it a net's prototxt?")
    if parts := definition.fork_parts():
        findings.limit(f"{file} needs a fork of Caffe, for {first_few(parts)}.")
    # The fields of a layer without a name are noted with the net's own, and checked below.
    own_fields = definition.unknown.get("", {}) if all(layer.name for layer in layers) else {}
    for name, line in own_fields.items():
        check_unknown_field(f"{file}:{line}", proto.NetParameter, name, findings)
    for layer in layers:
        if layer.include and layer.exclude:
            text = "it has both include and exclude rules. Keep one kind."
            findings.fail("include_and_exclude", place_of(file, layer), text)
        if layer.type in CAFFES_TYPES:
            for name, line in definition.unknown.get(layer.name, {}).items():
                place = f"{file}:{line}: layer '{layer.name}'"
                if findings.needs_fork and not _misspelled_field(proto.LayerParameter, name):
                    findings.limit(f"{file}: a fork's option {name} is not checked.")
                else:
                    check_unknown_field(place, proto.LayerParameter, name, findings)


def check_unknown_field(place: str, message: Any, dotted_name: str, findings: Findings) -> None:
    name, text = f"unknown_field {dotted_name}", f"Caffe does not know `{dotted_name}`."
    if meant := _misspelled_field(message, dotted_name):
        findings.fail(name, place, f"{text} Did you mean {meant}?")
    else:
        findings.fail_unless_forked(name, place, f"{text} Remove it, or use the fork that has it.")


def _misspelled_field(message: Any, dotted_name: str) -> str | None:
    *blocks, name = dotted_name.split(".")
    descriptor = message.DESCRIPTOR
    for block in blocks:
        if block not in descriptor.fields_by_name:
            return None
        descriptor = descriptor.fields_by_name[block].message_type
    if ": " in name:
        field, value = name.split(": ")
        known = descriptor.fields_by_name[field].enum_type.values_by_name
        same_letters = [other for other in known if sorted(other) == sorted(value)]
        return same_letters[0] if same_letters else closest(value, known)
    # Forks add whole blocks, and a third axis to kernel_h and kernel_w.
    if name.endswith(("_param", "_d", "_depth", "_l", "_t")):
        return None
    meant = closest(name, descriptor.fields_by_name)
    return meant if meant and abs(len(meant) - len(name)) <= 1 else None
