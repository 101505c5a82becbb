"""A translated graph as ONNX's own message."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from caffetools._extras import require
from caffetools._nets.graph import Graph, Tensor
from caffetools._types import Array

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 13  # old enough for nearly every runtime and converter
_SMALL_CONSTANT = 1024  # values; shape inference must be able to read those of Reshape and Pad


def to_onnx(
    graph: Graph, outputs: Sequence[str], external: dict[str, Array] | None = None
) -> "ModelProto":
    """The model that computes some blobs. Its large weights go to `external`, if that is given."""
    require("onnx", "classify")
    import onnx
    from onnx import helper

    def declared(tensor: Tensor) -> onnx.ValueInfoProto:
        dims: list[int | str | None] = list(tensor.shape)
        if graph.fixed_by is None:
            dims[0] = "N" if dims[0] == graph.batch else None
        return helper.make_tensor_value_info(tensor.name, onnx.TensorProto.FLOAT, dims)

    results = {graph.blobs[blob].name: graph.blobs[blob] for blob in outputs}
    needed, nodes = set(results), []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.append(
                helper.make_node(
                    node.operator, node.inputs, node.outputs, node.outputs[0], **node.attributes
                )
            )
    model = helper.make_model_gen_version(
        helper.make_graph(
            nodes[::-1],
            graph.name or "net",
            list(map(declared, graph.inputs.values())),
            list(map(declared, results.values())),
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="caffetools",
    )
    for name, array in graph.constants.items():
        if name not in needed:
            continue
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=kind)
        if external is None or array.size <= _SMALL_CONSTANT:
            tensor.raw_data = array.tobytes()
        else:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="memory")
            external[name] = array
    return model
