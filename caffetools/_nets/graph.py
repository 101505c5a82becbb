"""An ONNX graph under construction, and the view of it that one Caffe layer gets."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._types import Array
from caffetools._wording import shape_text
from caffetools.errors import FormatError

Dims = tuple[int, ...]

_PASS_VALUES = 6_000_000  # in the largest blob


class Tensor(NamedTuple):
    name: str
    shape: Dims  # at the batch size that the net declares


class Node(NamedTuple):
    operator: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, Any]


@dataclasses.dataclass
class Graph:
    """Unless `fixed_by` names a layer, the first axis of every tensor grows with the batch."""

    name: str
    batch: int
    inputs: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    blobs: dict[str, Tensor] = dataclasses.field(default_factory=dict)  # each one's last value
    outputs: list[str] = dataclasses.field(default_factory=list)
    parameters: dict[str, list[Array]] = dataclasses.field(default_factory=dict)
    nodes: list[Node] = dataclasses.field(default_factory=list)
    constants: dict[str, Array] = dataclasses.field(default_factory=dict)
    fixed_by: str | None = None
    _reserved: set[str] = dataclasses.field(default_factory=set)

    @property
    def images_per_pass(self) -> int:
        """Enough to keep the matrix products busy, and few enough to bound the memory."""
        if self.fixed_by is not None:
            return self.batch
        largest = max(math.prod(tensor.shape) for tensor in self.blobs.values()) / self.batch
        return int(min(max(_PASS_VALUES / largest, 1), 250))

    def reserve(self, names: Sequence[str]) -> None:
        self._reserved.update(names)

    def new_name(self, stem: str) -> str:
        name = stem if stem not in self._reserved else f"{stem}_{len(self._reserved)}"
        while name in self._reserved:
            name += "_"
        self._reserved.add(name)
        return name


class Step:
    """One layer being translated. Its errors are causes alone: the caller names the layer."""

    def __init__(
        self, graph: Graph, layer: proto.LayerParameter, blobs: Sequence[Array], weights_file: str
    ) -> None:
        self.layer = layer
        self.bottoms = [graph.blobs[name] for name in layer.bottom]
        self._graph = graph
        self._blobs = blobs
        self._weights_file = weights_file

    @property
    def bottom(self) -> Tensor:
        """The input of a layer that takes exactly one."""
        if len(self.bottoms) != 1:
            raise FormatError(f"it takes one bottom, not {len(self.bottoms)}")
        return self.bottoms[0]

    def common_shape(self) -> Dims:
        """The shape of a layer's bottoms, which must all be alike."""
        shapes = dict.fromkeys(bottom.shape for bottom in self.bottoms)
        if len(shapes) > 1:
            raise FormatError(f"its bottoms differ in shape: {', '.join(map(shape_text, shapes))}")
        return self.bottoms[0].shape

    def weights(self, *shapes: Dims) -> list[Array]:
        """The layer's learned blobs, which must have these shapes."""
        if not self._blobs:
            raise FormatError(f"{self._weights_file} has no weights under that name")
        # Old files pad every shape to four axes with leading ones.
        if [_squeezed(blob.shape) for blob in self._blobs] != list(map(_squeezed, shapes)):
            needed, found = (
                " and ".join(shape_text(shape) or "1" for shape in group)
                for group in (shapes, [blob.shape for blob in self._blobs])
            )
            raise FormatError(f"it needs weights of {needed}, but {self._weights_file} has {found}")
        fitted = [blob.reshape(shape) for blob, shape in zip(self._blobs, shapes, strict=True)]
        self._graph.parameters[self.layer.name] = fitted
        return fitted

    def axis(self, axis: int) -> int:
        """An axis of the first bottom, which may be given from the end."""
        rank = len(self.bottoms[0].shape)
        if not -rank <= axis < rank:
            raise FormatError(f"its input has {rank} axes, so there is no axis {axis}")
        return axis % rank

    def fix_batch(self, condition: bool = True) -> None:
        """Note that this layer mixes the images of a batch, so the batch size is part of it."""
        if condition and self._graph.fixed_by is None:
            self._graph.fixed_by = self.layer.name

    def add(self, operator: str, *inputs: Tensor | ArrayLike, **attributes: Any) -> Tensor:
        """An operator whose result has the shape of its first input, unless `shape` is given."""
        first = inputs[0]
        assert isinstance(first, Tensor)
        return self.add_many(operator, inputs, [attributes.pop("shape", first.shape)], attributes)[
            0
        ]

    def add_many(
        self,
        operator: str,
        inputs: Sequence[Tensor | ArrayLike],
        shapes: Sequence[Dims],
        attributes: dict[str, Any],
    ) -> list[Tensor]:
        for shape in shapes:
            check_size(shape)
        names = [self._graph.new_name(f"{self.layer.name}/{operator}") for _ in shapes]
        self._graph.nodes.append(Node(operator, list(map(self._name, inputs)), names, attributes))
        return list(map(Tensor, names, shapes))

    def reshape(self, tensor: Tensor, shape: Dims) -> Tensor:
        if shape == tensor.shape:
            return tensor
        self.fix_batch(not shape or shape[0] % self._graph.batch != 0)
        target = np.array([-1, *shape[1:]] if shape else [], np.int64)
        return self.add("Reshape", tensor, target, shape=shape)

    def _name(self, value: Tensor | ArrayLike) -> str:
        if isinstance(value, Tensor):
            return value.name
        name = self._graph.new_name(f"{self.layer.name}/constant")
        array = np.asarray(value)
        self._graph.constants[name] = np.asarray(
            array, np.int64 if array.dtype.kind == "i" else np.float32, order="C"
        )
        return name


def check_size(shape: Dims) -> None:
    if min(shape, default=1) < 1:
        raise FormatError(f"its output would have the shape {shape_text(shape)}")
    if len(shape) > 32 or math.prod(shape) >= 2**31:
        raise FormatError(
            f"its output of {shape_text(shape[:33])} passes Caffe's limit of 2^31 values in 32 axes"
        )


def _squeezed(shape: Dims) -> Dims:
    return shape[next((axis for axis, size in enumerate(shape) if size != 1), len(shape)) :]
