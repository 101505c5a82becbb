"""The graph of a net that takes one batch of images."""

from caffetools._base.wording import log, shape_text
from caffetools._nets.blob_names import find_blob
from caffetools._nets.graph import Dims, Graph
from caffetools._nets.model import Model
from caffetools.errors import FormatError


def image_graph(model: Model, image_size: Dims | None, blob: str | None, command: str) -> Graph:
    """Its only output is `blob`, or else the net's first. `command` is named in messages."""
    shapes = model.input_shapes(image_size)
    if len(shapes) > 1 or len(shapes[model.input]) != 4:
        found = " and ".join(f"'{name}' of {shape_text(dims)}" for name, dims in shapes.items())
        raise FormatError(f"{model.path} takes {found}, but {command} feeds one N×C×H×W input.")
    graph = model.graph(shapes)
    if blob is not None:
        graph.outputs = [find_blob(model, graph, blob)]
    elif len(graph.outputs) > 1:
        log.warning(
            "%s has %d outputs; using '%s'. --blob chooses.",
            *(model.path, len(graph.outputs), graph.outputs[0]),
        )
        del graph.outputs[1:]
    if graph.fixed_by is not None:
        log.warning(
            "%s: the layer '%s' works across the batch of %d, so a result may depend on the "
            "images beside it.",
            *(model.path, graph.fixed_by, graph.batch),
        )
    return graph


def check_row_for_each_image(model: Model, graph: Graph) -> None:
    (name,) = graph.outputs
    output = graph.blobs[name]
    if not output.batched:
        raise FormatError(
            f"{model.path}: '{name}' has no row for each image, as a detector's boxes have none. "
            "Choose another blob with --blob, or run the net through caffetools.pycaffe."
        )
    if not output.shape or output.shape[0] % graph.batch:
        raise FormatError(
            f"{model.path}: the output '{name}' is {shape_text(output.shape) or 'one number'}, "
            f"which is not a row for each of the batch's {graph.batch} images."
        )
