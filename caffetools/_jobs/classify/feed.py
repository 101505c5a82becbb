"""What each kind of input gives the net, and what they share: the graph and the mean."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._nets.blob_names import find_blob
from caffetools._nets.graph import Dims, Graph
from caffetools._nets.model import Model
from caffetools.errors import FormatError
from caffetools.io._mean import crop_mean, mean_problems, resize_mean


class Feed(NamedTuple):
    graph: Graph
    total: int
    crops: int  # rows of a batch for each input
    name: Callable[[int], str]
    tasks: Iterable[Any]
    prepare: Callable[[Any], tuple[Array, Array | None]]  # a task's batch and labels, on any thread


def image_graph(model: Model, image_size: Dims | None, blob: str | None) -> Graph:
    """The graph of a net that takes images, with a row for each in its first output."""
    shapes = model.input_shapes(image_size)
    if len(shapes) > 1 or len(shapes[model.input]) != 4:
        found = " and ".join(f"'{blob}' of {shape_text(dims)}" for blob, dims in shapes.items())
        raise FormatError(f"{model.path} takes {found}, but classify feeds one N×C×H×W input.")
    graph = model.graph(shapes)
    if blob is not None:
        graph.outputs = [find_blob(model, graph, blob)]
    output, *others = graph.outputs
    shape = graph.blobs[output].shape
    if not graph.blobs[output].batched:
        raise FormatError(
            f"{model.path}: '{output}' has no row for each image, as a detector's boxes have none. "
            "Choose another blob with --blob, or run the net through caffetools.pycaffe."
        )
    if not shape or shape[0] % graph.batch:
        raise FormatError(
            f"{model.path}: the output '{output}' is {shape_text(shape) or 'one number'}, "
            f"which is not a row for each of the batch's {graph.batch} images."
        )
    if others:
        log.warning(
            "%s has %d outputs; using '%s'. --blob chooses.", model.path, 1 + len(others), output
        )
    if graph.fixed_by is not None:
        log.warning(
            "%s: the layer '%s' works across the batch of %d, so a result may depend on the "
            "images beside it.",
            *(model.path, graph.fixed_by, graph.batch),
        )
    return graph


def warn_of_small_crop(crop: Dims, size: Dims, whole: str, remedy: str) -> None:
    """A net for small images would classify a speck of each. `whole` names what has `size`."""
    if 2 * min(crop) <= min(size):
        log.warning(
            "The net sees only %s crops of %s %s. %s",
            *(shape_text(crop), whole, shape_text(size), remedy),
        )


def fitted_mean(mean: Array, name: str, shape: Dims, uncropped: Dims, fit: str | None) -> Array:
    """`mean` as C×H×W or C×1×1, for the C×H×W crops of images whose size is `uncropped`."""
    channels, height, width = shape
    if problem := next(mean_problems(mean), None):
        raise FormatError(f"{name}: {problem}")
    if mean.size == 1:
        return np.tile(mean, (channels, 1, 1))
    if len(mean) != channels:
        raise FormatError(
            f"{name} is a mean of {len(mean)} channels, but the net's input has {channels}."
        )
    if mean.shape[1:] in ((1, 1), (height, width)):
        return mean
    # A mean of the images' size is cropped with them, as in training.
    if (fit or ("crop" if mean.shape[1:] == uncropped else "resize")) == "crop":
        fitted, how, other = crop_mean(mean, height, width), "its centre", "resize"
    else:
        fitted, how, other = resize_mean(mean, height, width), "it resized", "crop"
    log.warning(
        "%s is %s, but the net takes %s: using %s.%s",
        *(name, shape_text(mean.shape), shape_text(shape), how),
        "" if fit else f" The other way is --mean_fit {other}.",
    )
    return fitted
