"""Arithmetic on ONNX tensors in Python's notation, for the layers that take many operators.

A Term tracks no shape: the layer states that of its result.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from caffetools._nets.graph import Dims, OnnxStep, Tensor

FLOAT, INT64, DOUBLE = 1, 7, 11  # ONNX's numbers for the types
LOWEST = float(np.finfo(np.float32).min)
END = 2**31 - 1  # of a slice that runs to the end

# On constants these are done at once, so that the priors of a fixed size take no operators.
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": lambda values, to: values.astype(np.float32),
    "Clip": np.clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Div": lambda first, second: first // second if first.dtype.kind == "i" else first / second,
    "Expand": lambda values, shape: values * np.ones(shape, values.dtype),
    "Gather": np.take,
    "Mul": np.multiply,
    "Reshape": lambda values, dims: values.reshape(
        [size or values.shape[axis] for axis, size in enumerate(dims)]
    ),
    "Sub": np.subtract,
    "Shape": lambda values: np.array(values.shape, np.int64),
}

Operand: TypeAlias = "Term | Tensor | ArrayLike"


class Term:
    """A number that meets a Term must be of its kind: `2.0` for floats, `2` for whole numbers."""

    def __init__(self, step: OnnxStep, value: Tensor | ArrayLike) -> None:
        self._step = step
        self._tensor = value if isinstance(value, Tensor) else step.constant(value)

    def op(self, operator: str, *others: Operand, **attributes: Any) -> "Term":
        if compute := _IN_NUMPY.get(operator):
            values = [self._step.value(each) for each in self._inputs(others)]
            if all(value is not None for value in values) and attributes.get("to", FLOAT) == FLOAT:
                return Term(self._step, compute(*values, **attributes))
        return self.ops(1, operator, *others, **attributes)[0]

    def ops(self, count: int, operator: str, *others: Operand, **attributes: Any) -> list["Term"]:
        results = self._step.add_many(operator, self._inputs(others), [()] * count, attributes)
        return [Term(self._step, result) for result in results]

    def _inputs(self, others: Sequence[Operand]) -> list[Tensor | ArrayLike]:
        return [each._tensor if isinstance(each, Term) else each for each in (self, *others)]

    def __add__(self, other: Operand) -> "Term":
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> "Term":
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> "Term":
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> "Term":
        return self.op("Div", other)

    def cast(self, kind: int) -> "Term":
        return self.op("Cast", to=kind)

    def reshape(self, *dims: "int | Term") -> "Term":
        """A Term among the dims holds one or more sizes. 0 keeps an axis."""
        if all(isinstance(size, int) for size in dims):
            return self.op("Reshape", np.array(dims, np.int64))
        parts = [size if isinstance(size, Term) else Term(self._step, [size]) for size in dims]
        return self.op("Reshape", join(parts, 0))

    def cut(self, axis: int, start: int, stop: int = END) -> "Term":
        return self.op("Slice", [start], [stop], [axis])

    def pick(self, indices: Operand, axis: int = 0) -> "Term":
        return self.op("Gather", indices, axis=axis)

    def size(self, axis: int) -> "Term":
        return self.op("Shape").pick([axis])

    def full(self, value: float) -> "Term":
        """A tensor of this one's shape."""
        return Term(self._step, value).op("Expand", self.op("Shape"))

    def count_up(self) -> "Term":
        """0, 1, 2 and so on, below this one whole number."""
        return Term(self._step, 0).op("Range", self.reshape(), 1)

    def result(self, shape: Dims, *, batched: bool = True, ragged: int | None = None) -> Tensor:
        made = self
        if self._step.value(self._tensor) is not None:
            made = self.op("Identity")  # only a node can make an output
            self._step.graph.copies[made._tensor.name] = self._tensor.name
        return Tensor(made._tensor.name, shape, batched, ragged)


def join(terms: Sequence[Term], axis: int) -> Term:
    return terms[0].op("Concat", *terms[1:], axis=axis)


def width_and_height(step: OnnxStep, image: Tensor) -> Term:
    return Term(step, step.sizes(image, 2)).pick([1, 0]).cast(FLOAT)


def grid(step: OnnxStep, image: Tensor) -> Term:
    """The column and the row of each of an image's positions, row by row: HW×1×2 floats."""
    if not step.graph.free_size:
        rows, columns = np.indices(image.shape[2:], np.float32).reshape(2, -1, 1)
        return Term(step, np.stack([columns, rows], -1))
    sizes = Term(step, step.sizes(image, 2))
    places, width = sizes.op("ReduceProd").count_up().reshape(-1, 1, 1), sizes.pick(1)
    return join([places.op("Mod", width), places / width], 2).cast(FLOAT)
