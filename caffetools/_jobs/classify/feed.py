"""What each kind of input gives the net."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from caffetools._base.types import Array
from caffetools._formats.source import Names
from caffetools._jobs.classify.options import ClassifyOptions
from caffetools._loader.feeding.graphs import check_row_for_each_image, image_graph
from caffetools._nets.graph import Dims, Graph
from caffetools._nets.model import Model


class Prepared(NamedTuple):
    data: Array  # the net's input
    labels: Array | None


class NetInputs(NamedTuple):
    graph: Graph
    total: int
    crops: int  # rows of a batch for each input
    name: Callable[[int], str]  # of the input at an index
    class_names: Names | None  # the input's own
    files_like: Callable[[str], Iterable[str]] | None  # as of a Source
    tasks: Iterable[Any]
    prepare: Callable[[Any], Prepared]  # called with a task, on any thread


def graph_for(options: ClassifyOptions, model: Model, image_size: Dims | None) -> Graph:
    graph = image_graph(model, image_size, options.blob, "classify")
    check_row_for_each_image(model, graph)
    return graph
