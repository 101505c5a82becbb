"""A translated graph as the bytes of ONNX's ModelProto. The numbers are its schema's fields."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from caffetools._base.types import Array
from caffetools._nets.graph import SMALL_CONSTANT, Graph, Node
from caffetools._nets.tensor_math import FLOAT, INT64
from caffetools._nets.wire import field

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
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.append(field(1, _node(graph, node)))
    parts = [*reversed(nodes), field(2, graph.name or "net")]
    for name, array in graph.constants.items():
        if name in needed:
            parts.append(field(5, _initializer(name, array, external)))
    for number, tensors in ((11, inputs), (12, outputs)):
        for name, dims in tensors.items():
            parts.append(field(number, field(1, graph.onnx_name(name)) + field(2, _type(dims))))
    head = field(1, _IR_VERSION) + field(2, "caffetools")
    return b"".join([head, field(7, b"".join(parts)), field(8, field(1, "") + field(2, OPSET))])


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


def _repeated(number: int, values: Iterable[int | str | bytes]) -> bytes:
    return b"".join([field(number, value) for value in values])


def _node(graph: Graph, node: Node) -> bytes:
    inputs, outputs = (list(map(graph.onnx_name, side)) for side in (node.inputs, node.outputs))
    attributes = (field(1, name) + _attribute(value) for name, value in node.attributes.items())
    wiring = _repeated(1, inputs) + _repeated(2, outputs)
    return wiring + field(3, outputs[0]) + field(4, node.operator) + _repeated(5, attributes)


def _attribute(value: Any) -> bytes:
    """The value, and then its type."""
    if isinstance(value, float):
        return b"\x15" + struct.pack("<f", value) + field(20, 1)
    if isinstance(value, int):
        return field(3, value) + field(20, 2)
    if isinstance(value, str):
        return field(4, value) + field(20, 3)
    return _repeated(8, value) + field(20, 7)


def _initializer(name: str, array: Array, external: dict[str, Array] | None) -> bytes:
    kind = INT64 if array.dtype.kind == "i" else FLOAT
    head = _repeated(1, array.shape) + field(2, kind) + field(8, name)
    # Shape inference must be able to read the constants of Reshape and Pad.
    if external is None or array.size <= SMALL_CONSTANT:
        return head + field(9, array.tobytes())
    external[name] = array
    return head + field(13, field(1, "location") + field(2, "memory")) + field(14, 1)


def _type(dims: Declared | None) -> bytes:
    sizes = (b"" if n is None else field(1 if isinstance(n, int) else 2, n) for n in dims or ())
    shape = b"" if dims is None else field(2, _repeated(1, sizes))
    return field(1, field(1, FLOAT) + shape)
