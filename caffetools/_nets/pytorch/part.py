"""How one layer's module is made. The live module and its source code both come from this."""

import dataclasses
import inspect
from typing import Any, NamedTuple

import numpy as np
from torch import nn


class Slot(NamedTuple):
    """Where a module keeps one of its layer's blobs."""

    attribute: str
    is_transposed: bool = False
    is_sum: bool = False  # whether the blob is the attribute times the module's `count`


@dataclasses.dataclass(frozen=True)
class ModulePart:
    """The arguments are numbers, tuples and words of our own, and never text from a prototxt."""

    kind: type[nn.Module]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    slots: tuple[Slot | None, ...] = ()  # for each blob. None for one that has no use here
    flattens_from: int | None = None  # the axis from which its input is flattened first
    inputs: int | None = None  # how many of the bottoms it takes, if not all
    is_per_top: bool = False  # whether it is called once for each top

    def build(self) -> nn.Module:
        return self.kind(*self.arguments, **self.options)

    def holding(self, *slots: Slot | str | None) -> "ModulePart":
        made = tuple(Slot(slot) if isinstance(slot, str) else slot for slot in slots)
        return dataclasses.replace(self, slots=made)


def part(kind: type[nn.Module], *arguments: Any, **options: Any) -> ModulePart:
    """Options that have their default are left out, as a person would write the call."""
    parameters = inspect.signature(kind).parameters
    options = {name: _plain(value) for name, value in options.items()}
    stated = {name: value for name, value in options.items() if value != parameters[name].default}
    return ModulePart(kind, _plain(arguments), stated)


def _plain(value: Any) -> Any:
    """A prototxt's 1e-5 reaches us as 9.999999747378752e-06, since its floats are single."""
    if isinstance(value, float):
        return float(str(np.float32(value)))
    if value is None or isinstance(value, int | str):
        return value
    return tuple(map(_plain, value))
