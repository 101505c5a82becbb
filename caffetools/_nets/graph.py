"""An ONNX graph under construction, and the view of it that one Caffe layer gets."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from caffetools import proto
from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._nets.weights import Weights
from caffetools.errors import FormatError

Dims = tuple[int, ...]
Key = str | tuple[int, int]  # a blob's last value, or a layer's number and that of one of its tops

SMALL_CONSTANT = 1024  # values; anything larger is a weight

_TINY_VALUES = 50_000
_LARGE_IMAGES = 4096  # values
_PASS_VALUES = 6_000_000  # in the largest blob


class Unsupported(FormatError):
    """A layer that Caffe runs, with settings that we cannot translate."""


class Tensor(NamedTuple):
    name: str
    shape: Dims  # for the inputs that the net was translated with
    batched: bool = True  # whether the first axis grows with the batch
    ragged: int | None = None  # an axis whose size depends on the values, and counts as 1 here


class Node(NamedTuple):
    operator: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, Any]


@dataclasses.dataclass
class Graph:
    """Unless `fixed_by` names a layer, the graph takes any batch size.

    Under `free_size`, layers read heights and widths as the graph runs, wherever they can. It then
    serves every input for which the translation comes out the same.
    """

    name: str
    batch: int
    free_size: bool = False
    plain: bool = False  # with the operators that a reader expects, even where others run faster
    inputs: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    blobs: dict[str, Tensor] = dataclasses.field(default_factory=dict)  # each one's last value
    tops: dict[int, list[Tensor]] = dataclasses.field(default_factory=dict)  # by layer number
    outputs: list[str] = dataclasses.field(default_factory=list)
    parameters: dict[str, list[Array]] = dataclasses.field(default_factory=dict)
    nodes: list[Node] = dataclasses.field(default_factory=list)
    constants: dict[str, Array] = dataclasses.field(default_factory=dict)
    copies: dict[str, str] = dataclasses.field(default_factory=dict)  # the constant behind a top
    names: dict[str, str] = dataclasses.field(default_factory=dict)  # of tensors, in ONNX
    fixed_by: str | None = None
    _reserved: set[str] = dataclasses.field(default_factory=set)

    @property
    def is_tiny(self) -> bool:
        """Whether a pass is over before a second thread has woken up."""
        values = sum(math.prod(tensor.shape) for tensor in self.blobs.values())
        weights = sum(array.size for array in self.constants.values())
        return not self.free_size and values + weights < _TINY_VALUES

    @property
    def images_per_pass(self) -> int:
        """Enough to keep the matrix products busy, and few enough to bound the memory."""
        if self.fixed_by is not None:
            return self.batch
        largest = max(math.prod(tensor.shape) for tensor in self.blobs.values()) / self.batch
        return int(min(max(_PASS_VALUES / largest, 1), 250))

    def tensor(self, key: Key) -> Tensor:
        return self.blobs[key] if isinstance(key, str) else self.tops[key[0]][key[1]]

    def onnx_name(self, name: str) -> str:
        return self.names.get(name, name)

    def is_same(self, other: "Graph") -> bool:
        """Whether two translations of one model compute alike. Weights cannot differ there."""
        if self.nodes is other.nodes:
            return True
        return self.nodes == other.nodes and self._settings == other._settings

    @functools.cached_property
    def _settings(self) -> list[tuple[Dims, bytes]]:
        return [
            (array.shape, array.tobytes() if array.size <= SMALL_CONSTANT else b"")
            for array in self.constants.values()
        ]

    def reserve(self, names: Sequence[str]) -> None:
        self._reserved.update(names)

    def new_name(self, stem: str) -> str:
        name = stem if stem not in self._reserved else f"{stem}_{len(self._reserved)}"
        while name in self._reserved:
            name += "_"
        self._reserved.add(name)
        return name


class LayerView:
    """A layer with the shapes of its bottoms: all that its geometry and options follow from.

    Its errors are causes alone: the caller names the layer.
    """

    def __init__(
        self,
        layer: proto.LayerParameter,
        net: Sequence[proto.LayerParameter],
        bottoms: list[Tensor],
        weights: Weights,
    ) -> None:
        self.layer = layer
        self.net = net
        self.bottoms = bottoms
        self._weights = weights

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

    def take(self, count: int) -> list[Tensor]:
        """The inputs of a layer that takes exactly `count`."""
        if len(self.bottoms) != count:
            raise FormatError(f"it takes {count} bottoms, not {len(self.bottoms)}")
        return self.bottoms

    def stored_blobs(self) -> int:
        return len(self._weights.stored.get(self.layer.name, ()))

    def axis(self, axis: int) -> int:
        """An axis of the first bottom, which may be given from the end."""
        rank = len(self.bottoms[0].shape)
        if not -rank <= axis < rank:
            raise FormatError(f"its input has {rank} axes, so there is no axis {axis}")
        return axis % rank


class OnnxStep(LayerView):
    """One layer being translated to ONNX."""

    def __init__(
        self,
        graph: Graph,
        layer: proto.LayerParameter,
        net: Sequence[proto.LayerParameter],
        weights: Weights,
    ) -> None:
        super().__init__(layer, net, [graph.blobs[name] for name in layer.bottom], weights)
        self.graph = graph

    @property
    def is_worth_tuning(self) -> bool:
        """Whether the bottom holds images so large that several fast operators beat a slow one."""
        shape, graph = self.bottom.shape, self.graph
        is_large = graph.free_size or math.prod(shape[1:]) >= _LARGE_IMAGES
        return len(shape) == 4 and is_large and not graph.plain

    def weights(self, *shapes: Dims) -> list[Array]:
        """The layer's learned blobs, which must have these shapes."""
        fitted = self.graph.parameters[self.layer.name] = self._weights.fitted(self.layer, shapes)
        return fitted

    def fix_batch(self, condition: bool = True) -> None:
        """Note that this layer mixes the images of a batch, so the batch size is part of it."""
        if condition and self.graph.fixed_by is None:
            self.graph.fixed_by = self.layer.name

    def add(self, operator: str, *inputs: Tensor | ArrayLike, **attributes: Any) -> Tensor:
        """An operator whose result has the shape of its first input, unless `shape` is given."""
        first = inputs[0]
        assert isinstance(first, Tensor)
        shape = attributes.pop("shape", first.shape)
        return self.add_many(operator, inputs, [shape], attributes)[0]

    def add_many(
        self,
        operator: str,
        inputs: Sequence[Tensor | ArrayLike],
        shapes: Sequence[Dims],
        attributes: dict[str, Any],
    ) -> list[Tensor]:
        given = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        first, results = given[0], []
        for shape in shapes:
            check_size(shape)
            name = self.graph.new_name(f"{self.layer.name}/{operator}")
            results.append(Tensor(name, shape, first.batched, _ragged_axis(first, shape)))
        names = [[tensor.name for tensor in side] for side in (given, results)]
        self.graph.nodes.append(Node(operator, names[0], names[1], attributes))
        return results

    def value(self, tensor: Tensor | ArrayLike) -> Array | None:
        """A constant's values."""
        if isinstance(tensor, Tensor):
            return self.graph.constants.get(self.graph.copies.get(tensor.name, tensor.name))
        return _typed(tensor)

    def constant(self, value: ArrayLike) -> Tensor:
        name = self.graph.new_name(f"{self.layer.name}/constant")
        array = self.graph.constants[name] = _typed(value)
        return Tensor(name, array.shape, batched=False)

    def sizes(self, tensor: Tensor, start: int, stop: int | None = None) -> Tensor:
        """Part of a tensor's shape, as a constant unless it can differ from run to run."""
        part = tensor.shape[start:stop]
        if start and tensor.ragged is None and not self.graph.free_size:
            return self.constant(np.array(part, np.int64))
        whole = self.add("Shape", tensor, shape=(len(tensor.shape),))
        return self.add("Slice", whole, [start], [start + len(part)], shape=(len(part),))

    def reshape(
        self, tensor: Tensor, shape: Dims, target: Callable[[], Tensor] | None = None
    ) -> Tensor:
        """`target` gives the same shape in a form that follows the tensor's: see `free_size`."""
        if tensor.batched and shape != tensor.shape:
            keeps_images_apart = bool(shape) and shape[0] % self.graph.batch == 0
            self.fix_batch(not keeps_images_apart)
        if target and (self.graph.free_size or tensor.ragged):
            return self.add("Reshape", tensor, target(), shape=shape)
        if shape == tensor.shape:
            return tensor
        dims = np.array([-1, *shape[1:]] if shape else [], np.int64)
        return self.add("Reshape", tensor, dims, shape=shape)


def _ragged_axis(source: Tensor, shape: Dims) -> int | None:
    """Where the ragged axis of `source` lies in a result of this shape."""
    if source.ragged is None or not shape:
        return None
    return source.ragged if len(shape) == len(source.shape) else 0


def _typed(value: ArrayLike) -> Array:
    array = np.asarray(value)
    return np.asarray(array, np.int64 if array.dtype.kind == "i" else np.float32, order="C")


def image_shape(tensor: Tensor) -> Dims:
    if len(tensor.shape) != 4:
        raise FormatError(f"its input is {shape_text(tensor.shape)}, not N×C×H×W")
    return tensor.shape


def check_size(shape: Dims) -> None:
    if shape and min(shape) < 1:
        raise FormatError(f"its output would have the shape {shape_text(shape)}")
    if len(shape) > 32 or math.prod(shape) >= 2**31:
        raise FormatError(
            f"its output of {shape_text(shape[:33])} passes Caffe's limit of 2^31 values in 32 axes"
        )
