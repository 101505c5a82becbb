"""A short cut for nets that only slide windows, such as MTCNN's PNet over an image pyramid.

Translating such a net for another size takes as long as running it, and only the shapes change.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

from caffetools import proto
from caffetools._nets.graph import Dims, Graph, Node, Tensor

_KEEP_THE_SIZE = {"ReLU", "PReLU", "Sigmoid", "TanH", "Softmax", "Dropout", "BatchNorm", "Split"}

Rule = tuple[int, int]  # a size becomes (size + first) // second


class Chain(NamedTuple):
    graph: Graph  # of free size
    links: list[tuple[int, str, list[str], Rule, Rule]]  # a layer's number, bottom, tops and rules

    @classmethod
    def of(cls, graph: Graph, layers: Sequence[proto.LayerParameter]) -> Self | None:
        if [len(tensor.shape) for tensor in graph.inputs.values()] != [4]:
            return None
        makers, links = {node.outputs[0]: node for node in graph.nodes}, []
        for number, tops in graph.tops.items():
            layer = layers[number]
            if len(layer.bottom) != 1:
                return None
            if layer.type in _KEEP_THE_SIZE:
                rules = [(0, 1), (0, 1)]
            elif layer.type in ("Convolution", "Pooling") and len(tops) == 1:
                rules = _rules(makers[tops[0].name])
            else:
                return None
            if not rules:
                return None
            links.append((number, layer.bottom[0], list(layer.top), rules[0], rules[1]))
        return cls(graph, links)

    def resized(self, shape: Dims) -> Graph | None:
        """The translation for another height and width. None leaves the input to be explained."""
        ((name, old),) = self.graph.inputs.items()
        if len(shape) != 4 or shape[:2] != old.shape[:2] or min(shape) < 1:
            return None
        graph = copy.copy(self.graph)
        graph.inputs, graph.tops = {name: Tensor(name, shape)}, {}
        blobs = dict(graph.inputs)
        for number, bottom, tops, rows, columns in self.links:
            height, width = blobs[bottom].shape[2:]
            size = (height + rows[0]) // rows[1], (width + columns[0]) // columns[1]
            if min(size) < 1:
                return None
            new = [Tensor(top.name, top.shape[:2] + size) for top in self.graph.tops[number]]
            graph.tops[number] = new
            blobs.update(zip(tops, new, strict=True))
        graph.blobs = {
            blob: Tensor(self.graph.blobs[blob].name, blobs[blob].shape) for blob in blobs
        }
        return graph


def _rules(node: Node) -> list[Rule]:
    """For the rows and the columns, or none for a window whose translation depends on the size."""
    if node.operator not in ("Conv", "MaxPool"):
        return []
    settings, rules = node.attributes, []
    for axis, kernel in enumerate(settings["kernel_shape"]):
        stride = settings.get("strides", (1, 1))[axis]
        if node.operator == "MaxPool" and stride > kernel:
            return []
        span = settings.get("dilations", (1, 1))[axis] * (kernel - 1) + 1
        rules.append((sum(settings["pads"][axis::2]) - span + stride, stride))
    return rules
