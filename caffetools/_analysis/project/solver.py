"""The nets that a solver builds, and the solver's own settings."""

import dataclasses
import os
import shlex

from caffetools import proto
from caffetools._analysis.project.definitions import SOURCE_TYPES, Definition, read_definition
from caffetools._analysis.project.findings import Findings, spelling_hint
from caffetools._analysis.project.paths import Finder, run_from
from caffetools._nets.upgrade import upgrade_net
from caffetools.errors import FormatError

_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
_POLICIES = ("fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid")
_FED_BY_SCRIPTS = ("Input", "MemoryData", "DummyData", "ContinuationIndicator")
_TRAINING_FIELDS = ("net", "net_param", "train_net", "train_net_param")


@dataclasses.dataclass
class Phase:
    """A definition in one state: one of the nets that Caffe builds."""

    definition: Definition
    state: proto.NetState
    test_iter: int | None = None

    @property
    def is_training(self) -> bool:
        return bool(self.state.phase == proto.TRAIN)

    @property
    def layers(self) -> list[proto.LayerParameter]:
        return self.definition.layers_in(self.state)


def _phase(definition: Definition, phase: int, *states: proto.NetState) -> Phase:
    state = proto.NetState(phase=phase)
    for other in (definition.net.state, *states):
        state.MergeFrom(other)
    return Phase(definition, state)


def phases_without_solver(definition: Definition) -> list[Phase]:
    """The phases that have input. A net without rules has one: training, if it has a loss."""
    for stages in (([], []), (["train"], ["val"]), (["train"], ["test"])):  # DIGITS uses stages
        training = _phase(definition, proto.TRAIN, proto.NetState(stage=stages[0]))
        test = _phase(definition, proto.TEST, proto.NetState(stage=stages[1]))
        fed = [phase for phase in (training, test) if any(map(_is_source, phase.layers))]
        if test in fed and not any(map(_needs_training_data, test.layers)):
            return [test]  # a deploy prototxt
        if len(fed) == 2 and training.layers == test.layers:
            return [training if any(map(is_loss, test.layers)) else test]
        if fed:
            return fed
    return [_phase(definition, proto.TEST)]


def _needs_training_data(layer: proto.LayerParameter) -> bool:
    reads_files = _is_source(layer) and layer.type not in _FED_BY_SCRIPTS
    return reads_files or is_loss(layer)


def _is_source(layer: proto.LayerParameter) -> bool:
    return layer.type in SOURCE_TYPES or bool(layer.top and not layer.bottom)


def is_loss(layer: proto.LayerParameter) -> bool:
    return "Loss" in layer.type or any(layer.loss_weight)


def phases_of(
    file: str, solver: proto.SolverParameter, finder: Finder, findings: Findings
) -> list[Phase]:
    """The training net and then the test nets, as far as they can be read."""

    def read(field: str, value: str | proto.NetParameter) -> Definition | None:
        if not isinstance(value, str):
            return _embedded(file, value, findings)
        path = finder.find(value, file, field)
        if path and not os.path.isfile(path):
            findings.fail("unreadable", file, f"its {field} {path} is no file. Name the prototxt.")
            return None
        if path:
            finder.search_near(path)
        return read_definition(path, findings) if path else None

    given = [field for field in _TRAINING_FIELDS if solver.HasField(field)]
    if len(given) != 1:
        text = f"it must name the net to train in exactly one of {', '.join(_TRAINING_FIELDS)}."
        findings.fail("training_net", file, text)
    if not given:
        return []
    training = read(given[0], getattr(solver, given[0]))
    tests = [read("test_net_param", net) for net in solver.test_net_param]
    tests += [read("test_net", path) for path in solver.test_net]
    if given[0] in ("net", "net_param"):  # each further test_iter makes a test net of this one
        tests += [training] * (len(solver.test_iter) - len(tests))
    _check_testing(file, solver, len(tests), findings)
    phases = [_phase(training, proto.TRAIN, solver.train_state)] if training else []
    for number, definition in enumerate(tests):
        if definition:
            phase = _phase(definition, proto.TEST, *solver.test_state[number : number + 1])
            phase.test_iter = solver.test_iter[number] if number < len(solver.test_iter) else None
            phases.append(phase)
    return phases


def _embedded(file: str, net: proto.NetParameter, findings: Findings) -> Definition | None:
    try:
        upgrade_net(net)
    except FormatError as error:
        findings.fail("unreadable", file, f"{error}.")
        return None
    return Definition(file, net)


def _check_testing(file: str, solver: proto.SolverParameter, nets: int, findings: Findings) -> None:
    if len(solver.test_iter) != nets:
        text = (
            f"its numbers of test nets ({nets}) and of test_iter ({len(solver.test_iter)}) differ. "
            "Give one test_iter for each test_net, or name one prototxt for both phases in net."
        )
        findings.fail("test_iter", file, text)
    elif solver.test_state and len(solver.test_state) != nets:
        findings.fail("test_state", file, f"give test_state once for each of its {nets} test nets.")
    if nets and solver.test_interval <= 0:
        findings.fail("test_interval", file, "it has a test net, so set test_interval above 0.")
    if not nets and solver.test_interval > 0:
        findings.note("no_test", file, "it has a test_interval, but tests only with a test_iter.")


def check_solver(
    file: str, solver: proto.SolverParameter, finder: Finder, findings: Findings
) -> None:
    _check_method(file, solver, findings)
    _check_schedule(file, solver, findings)
    _check_snapshots(file, solver, finder, findings)
    if solver.average_loss < 1:
        findings.fail("average_loss", file, "its average_loss must be at least 1.")
    if solver.HasField("solver_mode") and solver.solver_mode == solver.GPU:
        findings.limit(f"{file}: solver_mode is GPU. That Caffe has one is not checked.")


def _check_method(file: str, solver: proto.SolverParameter, findings: Findings) -> None:
    method = _TYPES[solver.solver_type] if solver.HasField("solver_type") else solver.type
    if solver.HasField("solver_type") and solver.HasField("type"):
        findings.fail("solver_type", file, "it has both type and solver_type. Keep only type.")
    elif method not in _TYPES:
        text = f"its type '{method}' is none of {', '.join(_TYPES)}.{spelling_hint(method, _TYPES)}"
        findings.fail_unless_forked("solver_type", file, text)
    if method in ("AdaGrad", "RMSProp") and solver.momentum:
        findings.fail("momentum", file, f"{method} takes no momentum. Remove it.")
    if method == "RMSProp" and not 0 <= solver.rms_decay < 1:
        findings.fail("rms_decay", file, "its rms_decay must be from 0 to below 1.")
    if solver.weight_decay and solver.regularization_type not in ("L1", "L2"):
        text = f"its regularization_type is '{solver.regularization_type}'. Write L1 or L2."
        findings.fail_unless_forked("regularization_type", file, text)


def _check_schedule(file: str, solver: proto.SolverParameter, findings: Findings) -> None:
    policy = solver.lr_policy
    if solver.max_iter <= 0:  # Caffe then never asks for a rate
        return
    if policy not in _POLICIES:
        text = f"its lr_policy is '{policy}'. Set it to one of {', '.join(_POLICIES)}."
        findings.fail_unless_forked("lr_policy", file, text + spelling_hint(policy, _POLICIES))
    elif policy == "step" and solver.stepsize <= 0:
        findings.fail("stepsize", file, "the lr_policy 'step' needs a stepsize above 0.")
    elif policy in ("step", "multistep", "exp") and not solver.gamma:
        text = f"without a gamma, the lr_policy '{policy}' drops the rate to 0. Set gamma."
        findings.note("no_learning", file, text)
    if not solver.base_lr:
        findings.note("no_learning", file, "its base_lr is 0, so no weight changes. Set it.")


def _check_snapshots(
    file: str, solver: proto.SolverParameter, finder: Finder, findings: Findings
) -> None:
    if solver.snapshot and not solver.HasField("snapshot_prefix"):
        text = "it has a snapshot interval, so Caffe 1.0 needs a snapshot_prefix. Add one."
        findings.fail("snapshot_prefix", file, text)
    if not solver.snapshot and not solver.snapshot_after_train:
        return
    folder = os.path.dirname(solver.snapshot_prefix) or "."
    when = "at once" if solver.snapshot else "after the whole training"
    if not os.path.isdir(folder):
        start = finder.elsewhere(folder)
        remedy = run_from(start) if start else f"Make it: mkdir -p -- {shlex.quote(folder)}"
        text = f"the snapshot folder {folder} does not exist, so Caffe aborts {when}. {remedy}"
        findings.fail("snapshot_folder", file, text)
    elif not os.access(folder, os.W_OK):
        text = f"the snapshot folder {folder} is read-only. Choose another snapshot_prefix."
        findings.fail("snapshot_folder", file, text)
