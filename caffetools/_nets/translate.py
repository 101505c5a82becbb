"""Translating the layers of a deploy net to an ONNX graph, one after another."""

import functools
from collections.abc import Callable, Mapping, Sequence

from caffetools import proto
from caffetools._nets import arithmetic_layers, shape_layers, window_layers
from caffetools._nets.graph import Dims, Graph, Node, Step, Tensor
from caffetools._types import Array
from caffetools.errors import FormatError

TRANSLATIONS: dict[str, Callable[[Step], list[Tensor]]] = {
    "AbsVal": functools.partial(arithmetic_layers.unary, "Abs"),
    "BatchNorm": arithmetic_layers.batch_norm,
    "Bias": arithmetic_layers.scale_or_bias,
    "Concat": shape_layers.concat,
    "Convolution": window_layers.convolution,
    "Deconvolution": window_layers.convolution,
    "Dropout": shape_layers.copies,
    "ELU": arithmetic_layers.elu,
    "Eltwise": arithmetic_layers.eltwise,
    "Flatten": shape_layers.flatten,
    "InnerProduct": arithmetic_layers.inner_product,
    "LRN": window_layers.local_response_normalisation,
    "PReLU": arithmetic_layers.prelu,
    "Pooling": window_layers.pooling,
    "Power": arithmetic_layers.power,
    "ReLU": arithmetic_layers.relu,
    "Reshape": shape_layers.reshape,
    "Scale": arithmetic_layers.scale_or_bias,
    "Sigmoid": functools.partial(arithmetic_layers.unary, "Sigmoid"),
    "Slice": shape_layers.slices,
    "Softmax": arithmetic_layers.softmax,
    "Split": shape_layers.copies,
    "TanH": functools.partial(arithmetic_layers.unary, "Tanh"),
}


def translate(
    name: str,
    inputs: Mapping[str, Dims],
    layers: Sequence[proto.LayerParameter],
    weights: Mapping[str, Sequence[Array]],
    weights_file: str,
) -> Graph:
    """The last value of each blob gets the blob's name, unless an input holds that name."""
    batches = [shape[0] for shape in inputs.values()]
    graph = Graph(name, batches[0], fixed_by="input" if len(set(batches)) > 1 else None)
    graph.inputs = {blob: Tensor(blob, shape) for blob, shape in inputs.items()}
    graph.blobs.update(graph.inputs)
    graph.reserve([*inputs, *(top for layer in layers for top in layer.top)])
    for layer in layers:
        try:
            _check_wiring(layer, graph)
            step = Step(graph, layer, weights.get(layer.name, ()), weights_file)
            tops = TRANSLATIONS[layer.type](step)
            if len(tops) != len(layer.top):
                raise FormatError(f"it lists {len(layer.top)} tops, but makes {len(tops)}")
        except FormatError as error:
            raise FormatError(
                f"the {layer.type} layer '{layer.name}' cannot run: {error}"
            ) from None
        graph.blobs.update(zip(layer.top, tops, strict=True))
    _name_after_blobs(graph)
    return graph


def _check_wiring(layer: proto.LayerParameter, graph: Graph) -> None:
    if not layer.bottom or not layer.top or "" in layer.top:
        raise FormatError("it needs a bottom and a top")
    for bottom in layer.bottom:
        if bottom not in graph.blobs:
            raise FormatError(f"no earlier layer of this phase makes its bottom '{bottom}'")
    for index, top in enumerate(layer.top):
        if top in graph.blobs and layer.bottom[index : index + 1] != [top]:
            raise FormatError(f"an earlier layer already makes its top '{top}'")


def _name_after_blobs(graph: Graph) -> None:
    renamed: dict[str, str] = {}
    for blob, tensor in graph.blobs.items():
        if blob in graph.inputs:
            continue
        if tensor.name in renamed or tensor.name in graph.inputs:  # two blobs hold one value
            graph.nodes.append(Node("Identity", [tensor.name], [blob], {}))
        else:
            renamed[tensor.name] = blob
    graph.nodes = [
        node._replace(
            inputs=[renamed.get(name, name) for name in node.inputs],
            outputs=[renamed.get(name, name) for name in node.outputs],
        )
        for node in graph.nodes
    ]
    graph.blobs = {
        blob: tensor._replace(
            name=renamed.get(tensor.name, tensor.name) if blob in graph.inputs else blob
        )
        for blob, tensor in graph.blobs.items()
    }
