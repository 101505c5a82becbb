"""Finding out whether one graph serves a net at every height and width."""

import bisect
from collections.abc import Mapping

from caffetools._nets.graph import Dims, Graph
from caffetools._nets.model import Model
from caffetools.errors import FormatError

# Many nets take only some sizes, such as multiples of 32. Of the far ones, one must work.
# Each change is a factor, and then the rows and the columns to add.
_NEAR = [(1, step, 2 * step) for step in (1, 2, 3, 5, 8, 16)]
_FAR = [(2, 0, 0), (2, -1, -1), (1, 256, 384), (1, 96, 192)]


def free_size_graph(model: Model, shapes: Mapping[str, Dims]) -> tuple[Graph, Graph]:
    """The graph, and its translation for a larger input, which shows the axes that follow."""
    if not any(len(shape) == 4 for shape in shapes.values()):
        raise FormatError(f"{model.path} has no N×C×H×W input, so it has no size to leave free.")
    graph, failure = model.graph(shapes, free_size=True), ""
    others: dict[tuple[int, int, int], Graph] = {}
    for change in (*_NEAR, *_FAR):
        try:
            others[change] = model.graph(_changed(shapes, *change), free_size=True)
        except FormatError as error:
            if change == _FAR[0]:
                failure = str(error).removeprefix(f"{model.path}: ")
    if not (far := [others[change] for change in _FAR if change in others]):
        raise FormatError(f"{model.path} needs the size that it states. At twice that, {failure}")
    for other in others.values():
        if not graph.is_same(other):
            raise FormatError(
                f"{model.path} needs a fixed size, since the layer "
                f"'{_first_difference(model, graph, other)}' is built for one."
            )
    return graph, far[0]


def _changed(shapes: Mapping[str, Dims], factor: int, rows: int, columns: int) -> dict[str, Dims]:
    return {
        blob: (*shape[:2], shape[2] * factor + rows, shape[3] * factor + columns)
        if len(shape) == 4
        else shape
        for blob, shape in shapes.items()
    }


def _first_difference(model: Model, graph: Graph, other: Graph) -> str:
    shapes = [{blob: tensor.shape for blob, tensor in g.inputs.items()} for g in (graph, other)]

    def differs(count: int) -> bool:
        first, second = (model.graph(each, range(count + 1), free_size=True) for each in shapes)
        return not first.is_same(second)

    layers = model.net.layers
    return str(layers[bisect.bisect_left(range(len(layers) - 1), True, key=differs)].name)
