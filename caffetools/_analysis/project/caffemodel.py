"""Describing a caffemodel on its own."""

import contextlib

from caffetools import proto
from caffetools._analysis.project.building import build
from caffetools._analysis.project.data_layers import is_feed, read_feed
from caffetools._analysis.project.definitions import Definition
from caffetools._analysis.project.describing import describe_net, weights_row
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.project.parameters import Caffemodel, check_values, load
from caffetools._analysis.project.report import NetReport
from caffetools._analysis.project.solver import Phase
from caffetools._nets.caffemodel import read_stored_layers
from caffetools._nets.upgrade import upgrade_net
from caffetools._nets.weights import Weights
from caffetools.errors import FormatError
from caffetools.io._messages import read_proto_binary


def describe_caffemodel(path: str, findings: Findings) -> NetReport:
    """The paths that it holds are those of the machine that trained it, so none is followed."""
    name, layers = read_stored_layers(path)
    model = Caffemodel(path, layers)
    check_values(model, findings)
    with contextlib.suppress(FormatError):  # a fork's fields may not parse
        if report := _from_its_definition(model):
            return report
    findings.limit(
        f"{path} does not give the shapes of its blobs. For those, inspect its prototxt with "
        "--weights."
    )
    rows = [weights_row(x.name, x.type, [blob.shape for blob in x.blobs]) for x in layers]
    parameters = sum(row.parameters or 0 for row in rows)
    return NetReport(path, name, None, rows, parameters, 0, [], {}, [])


def _from_its_definition(model: Caffemodel) -> NetReport | None:
    """Caffe saves each layer's settings too. They count if they explain all of the weights."""
    definition = read_proto_binary(model.path, proto.NetParameter)
    for old in definition.layers:
        old.ClearField("blobs")
        if old.HasField("layer"):
            old.layer.ClearField("blobs")
    for layer in definition.layer:
        layer.ClearField("blobs")
    upgrade_net(definition)
    for layer in definition.layer:  # only those of one phase were saved
        for field in ("include", "exclude", "phase"):
            layer.ClearField(field)
    phase = Phase(Definition(model.path, definition), proto.NetState())
    feeds = {n: read_feed(x, phase, None) for n, x in enumerate(phase.layers) if is_feed(x)}
    stored = Weights({layer.name: layer.blobs for layer in model.layers}, model.path)
    net = build(phase, feeds, stored, needs_fork=True)
    statuses = load(net, [model], net.findings)
    if set(statuses.values()) != {"loaded"}:
        return None
    report = describe_net(net, [], {})
    report.phase = None
    return report
