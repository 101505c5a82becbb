"""What each kind of input gives the net."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from caffetools._nets.graph import Dims, Graph
from caffetools._nets.model import Model
from caffetools.errors import FormatError
from caffetools.io._wire import Array, shape_text

_log = logging.getLogger(__name__)


class Feed(NamedTuple):
    graph: Graph
    total: int
    crops: int  # rows of a batch for each input
    name: Callable[[int], str]
    tasks: Iterable[Any]
    prepare: Callable[[Any], tuple[Array, Array | None]]  # a task's batch and labels, on any thread


def image_graph(model: Model, image_size: Dims | None) -> Graph:
    """The graph of a net that takes a batch of images, and gives a row for each."""
    shapes = model.input_shapes(image_size)
    if len(shapes) > 1 or len(shapes[model.input]) != 4:
        found = " and ".join(f"'{blob}' of {shape_text(dims)}" for blob, dims in shapes.items())
        raise FormatError(f"{model.path} takes {found}, but classify feeds one N×C×H×W input.")
    graph = model.graph(shapes)
    output, *others = graph.outputs
    shape = graph.blobs[output].shape
    if not shape or shape[0] % graph.batch:
        raise FormatError(
            f"{model.path}: the output '{output}' is {shape_text(shape) or 'one number'}, "
            f"which is not a row for each of the batch's {graph.batch} images."
        )
    if others:
        _log.warning("%s has %d outputs; using '%s'.", model.path, 1 + len(others), output)
    if graph.fixed_by is not None:
        _log.warning(
            "%s: the layer '%s' works across the batch of %d, so a result may depend on the "
            "images beside it.",
            *(model.path, graph.fixed_by, graph.batch),
        )
    return graph


def warn_of_small_crop(crop: Dims, size: Dims, whole: str, remedy: str) -> None:
    """A net for small images would classify a speck of each. `whole` names what has `size`."""
    if 2 * min(crop) <= min(size):
        _log.warning(
            "The net sees only %s crops of %s %s. %s",
            *(shape_text(crop), whole, shape_text(size), remedy),
        )
