"""The report on a solver, a net or a caffemodel."""

import dataclasses
from typing import Literal

from caffetools._analysis.problems import Verdict
from caffetools._base.reports import Report

Status = Literal["loaded", "filler", "other shape", "unchecked"]


@dataclasses.dataclass
class LayerRow(Report):
    """None stands for what is not known."""

    name: str
    type: str
    shapes: list[list[int] | None]  # of its tops
    weight_shapes: list[list[int]] | None
    parameters: int | None
    multiply_adds: int | None  # for one image
    weights: Status | None  # with --weights, for a layer that has some


@dataclasses.dataclass
class DataRow(Report):
    layer: str
    source: str
    count: int | None
    batch_size: int
    mean_file: str | None


@dataclasses.dataclass
class NetReport(Report):
    file: str
    name: str
    phase: str | None  # train or test; None for a caffemodel
    layers: list[LayerRow]
    parameters: int  # the totals leave out the layers whose figures are not known
    multiply_adds: int
    data: list[DataRow]
    cannot_run: dict[str, str]  # why caffetools cannot compute a layer, by its name
    unused_weights: list[str]  # the caffemodel's layers with weights that the net lacks


@dataclasses.dataclass
class ProjectReport(Verdict):
    kind: str  # solver, net or caffemodel
    nets: list[NetReport]
    limits: list[str]  # what was not checked
