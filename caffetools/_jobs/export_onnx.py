"""export_onnx: a trained net as an ONNX file."""

import dataclasses
import os
from collections.abc import Mapping, Sequence

from caffetools._base.options import Options, flag, whole_numbers
from caffetools._base.outputs import Outputs, file_kind
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._jobs.job import job
from caffetools._nets.free_size import free_size_graph
from caffetools._nets.graph import Graph
from caffetools._nets.model import Model
from caffetools._nets.onnx_model import OPSET, Declared, declared_inputs, to_onnx
from caffetools.errors import FormatError
from caffetools.io._messages import MAX_BINARY_BYTES

_ONNX = file_kind("no ONNX model", rb"\x08.[\x12\x1a\x22\x28\x32\x3a]")


@dataclasses.dataclass
class OnnxOptions(Options):
    model_def: StrPath
    weights: StrPath
    output: StrPath
    _: dataclasses.KW_ONLY
    images_dim: Sequence[int] | None = flag(
        None, "The input's size, for a training prototxt that does not state it.", "H,W"
    )
    free_size: bool = flag(False, "Leave the input's height and width free too.")
    overwrite: bool = False


@dataclasses.dataclass
class OnnxReport(Report):
    output: str
    opset: int
    inputs: dict[str, list[int | None]]  # None for a free size
    outputs: dict[str, list[int | None]]


@job(OnnxOptions)
def export_onnx(options: OnnxOptions) -> OnnxReport:
    """Save a trained net as ONNX, with a free batch size."""
    with Outputs(*options.inputs, overwrite=options.overwrite) as outputs:
        file = outputs.open(options.output, _ONNX)
        graph, larger = _graphs(options)
        inputs = declared_inputs(graph)
        ends = {blob: _declared(graph, larger, blob) for blob in graph.outputs}
        file.write(to_onnx(graph, inputs, {graph.blobs[blob].name: ends[blob] for blob in ends}))
        outputs.publish()
    names = {graph.onnx_name(graph.blobs[blob].name): dims for blob, dims in ends.items()}
    return OnnxReport(os.fspath(options.output), OPSET, _reported(inputs), _reported(names))


def _declared(graph: Graph, larger: Graph, blob: str) -> Declared:
    tensor = graph.blobs[blob]
    dims: list[int | str | None] = [
        size if size == larger.blobs[blob].shape[axis] and axis != tensor.ragged else None
        for axis, size in enumerate(tensor.shape)
    ]
    if tensor.batched and graph.fixed_by is None:
        dims[0] = "N" if dims[0] == graph.batch else None
    return dims


def _reported(tensors: Mapping[str, Declared]) -> dict[str, list[int | None]]:
    return {
        name: [size if isinstance(size, int) else None for size in dims]
        for name, dims in tensors.items()
    }


def _graphs(options: OnnxOptions) -> tuple[Graph, Graph]:
    """The graph, and the same for another size if that is to be free."""
    model_def, size = options.model_def, options.images_dim
    images_dim = None if size is None else whole_numbers("images_dim", size, 2)
    model = Model(model_def, options.weights)
    model.plain = True
    shapes = model.shapes_for(images_dim)
    if options.free_size:
        graph, larger = free_size_graph(model, shapes)
    else:
        graph = larger = model.graph(shapes)
    if graph.fixed_by is not None:
        log.warning(
            "The layer '%s' works across the batch, so its size is fixed at %d.",
            graph.fixed_by,
            graph.batch,
        )
    if sum(array.nbytes for array in graph.constants.values()) > MAX_BINARY_BYTES - (1 << 24):
        raise FormatError(f"{model_def} has more weights than the 2 GB that an ONNX file holds.")
    return graph, larger
