"""From a built net to its part of the report."""

import math
from collections.abc import Sequence

from caffetools import proto
from caffetools._analysis.project.building import BuiltLayer, BuiltNet
from caffetools._analysis.project.parameters import Caffemodel, count_parameters
from caffetools._analysis.project.report import DataRow, LayerRow, NetReport, Status
from caffetools._nets.graph import Dims


def describe_net(
    net: BuiltNet, models: Sequence[Caffemodel], statuses: dict[int, Status]
) -> NetReport:
    batch = max(net.feeds[0].batch_size, 1) if net.feeds else 1
    rows = [_row(built, batch, statuses.get(number)) for number, built in enumerate(net.layers)]
    names = {row.name for row in rows}
    stored = [layer.name for model in models for layer in model.layers if layer.blobs]
    return NetReport(
        file=net.phase.definition.file,
        name=net.phase.definition.net.name,
        phase=proto.Phase.Name(net.phase.state.phase).lower(),
        layers=rows,
        parameters=count_parameters(net),
        multiply_adds=sum(row.multiply_adds or 0 for row in rows),
        data=[
            DataRow(
                feed.layer.name,
                feed.path,
                feed.count,
                feed.batch_size,
                feed.layer.transform_param.mean_file or None,
            )
            for feed in net.feeds
            if feed.path
        ],
        cannot_run={built.layer.name: built.cannot_run for built in net.layers if built.cannot_run},
        unused_weights=[name for name in stored if name not in names],
    )


def _row(built: BuiltLayer, batch: int, status: Status | None) -> LayerRow:
    row = weights_row(built.layer.name, built.layer.type, built.weights)
    row.shapes = [None if shape is None else list(shape) for shape in built.tops]
    row.multiply_adds = None if built.multiply_adds is None else built.multiply_adds // batch
    row.weights = status
    return row


def weights_row(name: str, kind: str, weights: Sequence[Dims] | None) -> LayerRow:
    """A layer of which only the weights are known."""
    if weights is None:
        return LayerRow(name, kind, [], None, None, None, None)
    shapes = [list(shape) for shape in weights]
    return LayerRow(name, kind, [], shapes, sum(map(math.prod, weights)), None, None)
