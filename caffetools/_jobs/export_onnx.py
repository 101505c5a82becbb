"""export_onnx: a trained net as an ONNX file."""

import logging
from typing import Any

from caffetools._nets.graph import Tensor
from caffetools._nets.model import Model
from caffetools._nets.onnx_model import OPSET, to_onnx
from caffetools._staging import refuse_overlap, staged_file
from caffetools.errors import FormatError, OptionError
from caffetools.io._messages import MAX_BINARY_BYTES
from caffetools.io._wire import shape_text

_log = logging.getLogger(__name__)


def export_onnx(
    model_def: str, weights: str, output: str, *, images_dim: tuple[int, int] | None = None
) -> dict[str, Any]:
    """`images_dim` is the input's height and width, for a prototxt that does not state them."""
    refuse_overlap([output], [model_def, weights])
    model = Model(model_def, weights)
    shapes = model.input_shapes(images_dim)
    if images_dim and shapes[model.input][2:] != images_dim:
        raise OptionError(
            f"{model_def} states its input: {shape_text(shapes[model.input])}. "
            "Leave out --images_dim, or change the prototxt."
        )
    graph = model.graph(shapes)
    if graph.fixed_by is not None:
        _log.warning(
            "The layer '%s' works across the batch, so its size is fixed at %d.",
            *(graph.fixed_by, graph.batch),
        )
    if sum(array.nbytes for array in graph.constants.values()) > MAX_BINARY_BYTES - (1 << 24):
        raise FormatError(f"{model_def} has more weights than the 2 GB that an ONNX file holds.")
    content = to_onnx(graph, graph.outputs).SerializeToString()
    with staged_file(output) as file:
        file.write(content)

    def shape(tensor: Tensor) -> list[int | None]:
        return [*tensor.shape] if graph.fixed_by is not None else [None, *tensor.shape[1:]]

    outputs = (graph.blobs[blob] for blob in graph.outputs)
    return {
        "output": output,
        "opset": OPSET,
        "inputs": {tensor.name: shape(tensor) for tensor in graph.inputs.values()},
        "outputs": {tensor.name: shape(tensor) for tensor in outputs},
    }
