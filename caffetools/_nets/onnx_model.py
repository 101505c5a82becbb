"""A translated graph as the bytes of ONNX's ModelProto.

It has a small schema of its own, since `onnx` takes longer to import than most nets take to load.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from caffetools._base.types import Array
from caffetools._nets.graph import SMALL_CONSTANT, Graph, Node
from caffetools._nets.tensor_math import FLOAT, INT64
from caffetools.proto._schema import definitions

_OnnxModel = definitions("caffetools")["OnnxModel"]

OPSET = 13  # old enough for nearly every runtime and converter
_IR_VERSION = 7  # the one that came with that opset

Declared = Sequence[int | str | None]  # a shape, with a name or None for a free size


def to_onnx(
    graph: Graph,
    inputs: Mapping[str, Declared],
    outputs: Mapping[str, Declared | None],
    external: dict[str, Array] | None = None,
) -> bytes:
    """The model that computes some tensors. Its large weights go to `external`, if given."""
    model = _OnnxModel(ir_version=_IR_VERSION, producer_name="caffetools")
    model.opset_import.add(domain="", version=OPSET)
    model.graph.name = graph.name or "net"
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    for node in reversed(nodes):
        _add_node(model.graph, graph, node)
    for name, array in graph.constants.items():
        if name in needed:
            _add_constant(model.graph, name, array, external)
    for name, dims in inputs.items():
        model.graph.input.add(name=graph.onnx_name(name), type=_tensor_type(dims))
    for name, output_dims in outputs.items():
        model.graph.output.add(name=graph.onnx_name(name), type=_tensor_type(output_dims))
    return bytes(model.SerializeToString())


def declared_inputs(graph: Graph) -> dict[str, Declared]:
    """With "N" for a free batch. The first input's free size is "H" and "W"."""
    inputs: dict[str, Declared] = {}
    for blob, tensor in graph.inputs.items():
        dims: list[int | str | None] = list(tensor.shape)
        if graph.fixed_by is None and dims:
            dims[0] = "N"
        if graph.free_size and len(dims) == 4:
            dims[2:] = (None, None) if inputs else ("H", "W")
        inputs[blob] = dims
    return inputs


def _add_node(message: Any, graph: Graph, node: Node) -> None:
    inputs = [graph.onnx_name(name) for name in node.inputs]
    outputs = [graph.onnx_name(name) for name in node.outputs]
    added = message.node.add(input=inputs, output=outputs, name=outputs[0], op_type=node.operator)
    for name, value in node.attributes.items():
        if isinstance(value, float):
            added.attribute.add(name=name, f=value, type="FLOAT")
        elif isinstance(value, int):
            added.attribute.add(name=name, i=int(value), type="INT")
        elif isinstance(value, str):
            added.attribute.add(name=name, s=value, type="STRING")
        else:
            added.attribute.add(name=name, ints=value, type="INTS")


def _add_constant(message: Any, name: str, array: Array, external: dict[str, Array] | None) -> None:
    kind = INT64 if array.dtype.kind == "i" else FLOAT
    tensor = message.initializer.add(name=name, dims=array.shape, data_type=kind)
    # Shape inference must be able to read the constants of Reshape and Pad.
    if external is None or array.size <= SMALL_CONSTANT:
        tensor.raw_data = array.tobytes()
    else:
        external[name] = array
        tensor.external_data.add(key="location", value="memory")
        tensor.data_location = tensor.EXTERNAL


def _tensor_type(dims: Declared | None) -> dict[str, Any]:
    if dims is None:
        return {"tensor_type": {"elem_type": FLOAT}}
    sizes = [{"dim_value": size} if isinstance(size, int) else {"dim_param": size} for size in dims]
    return {"tensor_type": {"elem_type": FLOAT, "shape": {"dim": sizes}}}
