"""The check of a project, step by step in the order in which Caffe starts."""

import contextlib
import os
from collections.abc import Sequence

from caffetools import proto
from caffetools._analysis.project import agreement, parameters
from caffetools._analysis.project.building import BuiltNet, build
from caffetools._analysis.project.caffemodel import describe_caffemodel
from caffetools._analysis.project.data_layers import is_feed, read_feed
from caffetools._analysis.project.definitions import (
    CAFFES_TYPES,
    check_definition,
    check_unknown_field,
    read_definition,
    read_solver,
)
from caffetools._analysis.project.describing import describe_net
from caffetools._analysis.project.feed import FeedReader
from caffetools._analysis.project.file_kinds import ProjectFile
from caffetools._analysis.project.findings import Findings, place_of
from caffetools._analysis.project.gradients import check_gradients
from caffetools._analysis.project.labels import check_boxes, check_labels
from caffetools._analysis.project.pairs import check_pairs
from caffetools._analysis.project.parameters import Caffemodel
from caffetools._analysis.project.paths import Finder
from caffetools._analysis.project.report import NetReport, ProjectReport
from caffetools._analysis.project.sizes import check_other_sizes
from caffetools._analysis.project.solver import (
    Phase,
    check_solver,
    is_loss,
    phases_of,
    phases_without_solver,
)
from caffetools._base.types import Progress
from caffetools._nets.caffemodel import read_stored_layers
from caffetools._nets.weights import Weights
from caffetools.errors import FormatError


def check_project(
    path: str,
    kind: ProjectFile,
    *,
    weights: str | None,
    verify: bool,
    progress: Progress,
    jobs: int | None,
) -> ProjectReport:
    findings = Findings()
    with contextlib.ExitStack() as cleanup:
        reader = FeedReader(Finder(path, findings), findings, cleanup, verify, progress, jobs)
        if kind == "caffemodel":
            nets = [describe_caffemodel(path, findings)]
        elif kind == "solver":
            nets = _check_solver(path, weights, reader)
        else:
            nets = _check_net(path, weights, reader)
    report = ProjectReport(kind, nets, list(findings.limits))
    report.note(findings.problems.values())
    report.fail(findings.failures.values())
    return report


def _check_net(path: str, weights: str | None, reader: FeedReader) -> list[NetReport]:
    definition = read_definition(path, reader.findings)
    if not definition:
        return []
    phases = phases_without_solver(definition)
    _check_definitions(phases, reader.findings)
    models = _read_caffemodels([weights] if weights else [], path, reader)
    return _check_nets(phases, models, None, reader)


def _check_solver(path: str, weights: str | None, reader: FeedReader) -> list[NetReport]:
    findings = reader.findings
    parsed = read_solver(path, findings)
    if not parsed:
        return []
    solver, unknown_fields = parsed
    phases = phases_of(path, solver, reader.finder, findings)
    _check_definitions(phases, findings)
    for name in unknown_fields:
        check_unknown_field(path, proto.SolverParameter, name, findings)
    check_solver(path, solver, reader.finder, findings)
    models = _read_caffemodels([weights] if weights else solver.weights, path, reader)
    return _check_nets(phases, models, path, reader)


def _check_definitions(phases: list[Phase], findings: Findings) -> None:
    definitions = {id(phase.definition): phase.definition for phase in phases}.values()
    findings.needs_fork = any(definition.fork_parts() for definition in definitions)
    for definition in definitions:
        check_definition(definition, findings)


def _read_caffemodels(lists: Sequence[str], place: str, reader: FeedReader) -> list[Caffemodel]:
    """Caffe takes several with commas between them. A whole text that names a file wins."""
    models = []
    for text in lists:
        for name in [text] if os.path.exists(text) else text.split(","):
            path = reader.finder.find(name.strip(), place, "caffemodel")
            if path and path.endswith(".h5"):
                reader.findings.limit(f"{path} is HDF5, whose weights are not checked.")
            elif path:
                try:
                    models.append(Caffemodel(path, read_stored_layers(path)[1]))
                    parameters.check_values(models[-1], reader.findings)
                except FormatError as error:
                    reader.findings.fail("unreadable_weights", place, str(error))
    return models


def _check_nets(
    phases: list[Phase], models: list[Caffemodel], solver_file: str | None, reader: FeedReader
) -> list[NetReport]:
    findings, reports = reader.findings, []
    nets = [_build(phase, models, reader) for phase in phases]
    training = nets[0] if nets and nets[0].phase.is_training else None
    _check_locks(nets, findings)
    for net in nets:
        statuses = parameters.load(net, models, findings) if models else {}
        parameters.check_loaded(net, models, statuses, findings)
        parameters.check_sharing(net, findings)
        check_labels(net, findings)
        check_boxes(net, findings)
        check_pairs(net, findings)
        # Beside a true test, a solver may measure the training set too.
        is_extra = len(nets) > 2 and agreement.read_the_same(nets[0], net)
        if solver_file:
            _check_under_solver(net, findings)
        if solver_file and not is_extra:
            agreement.check_coverage(solver_file, net, findings)
        if net is training:
            check_gradients(net, findings)
        if solver_file and net is training:
            parameters.check_start(net, statuses, findings)
        if training and net is not training:
            parameters.check_handover(training, net, statuses, findings)
            agreement.check_agreement(training, net, findings)
            if not is_extra:
                agreement.check_leak(training, net, reader.verify, findings)
        reports.append(describe_net(net, models, statuses))
    return reports


def _build(phase: Phase, models: list[Caffemodel], reader: FeedReader) -> BuiltNet:
    layers, findings = phase.layers, reader.findings
    feeds = {n: read_feed(layer, phase, reader) for n, layer in enumerate(layers) if is_feed(layer)}
    for layer in layers:
        if layer.type == "InfogainLoss" and len(layer.bottom) == 2:  # or a third is its matrix
            place = place_of(phase.definition.file, layer)
            reader.finder.find(layer.infogain_loss_param.source, place, "source")
    stored = Weights({layer.name: layer.blobs for model in models for layer in model.layers}, "")
    net = build(phase, feeds, stored, findings.needs_fork)
    findings.add(net.findings)
    if not net.findings.failures:
        check_other_sizes(net, feeds, stored, findings)
    return net


def _check_locks(nets: list[BuiltNet], findings: Findings) -> None:
    """LevelDB lets only one reader open a database."""
    opened = set()
    for feed in (feed for net in nets for feed in net.feeds):
        if feed.records and feed.records.source.storage.format == "leveldb":
            if feed.records.source.name in opened:
                text = (
                    f"another data layer has opened {feed.path}, and a LevelDB opens only once. "
                    "Give this one a copy, or use an LMDB."
                )
                findings.fail_unless_forked("locked", feed.place, text)
            opened.add(feed.records.source.name)


def _check_under_solver(net: BuiltNet, findings: Findings) -> None:
    """What a script could make up for, but `caffe train` does not."""
    for feed in net.feeds:
        if feed.layer.type == "MemoryData":
            text = "only a script can feed MemoryData. For caffe train, use a Data layer."
            findings.fail("memory_data", feed.place, text)
        if feed.layer.type == "Input":
            text = "caffe train leaves an input at zero. Is this the deploy prototxt?"
            findings.note("no_learning", feed.place, text)
    layers = [built.layer for built in net.layers]
    are_known = all(layer.type in CAFFES_TYPES for layer in layers)
    if net.phase.is_training and are_known and not any(map(is_loss, layers)):
        text = "the training net has no loss, so it learns nothing. Add one."
        findings.note("no_learning", net.phase.definition.file, text)
