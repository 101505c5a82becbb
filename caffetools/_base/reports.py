"""The result of a job, as an object in Python and as JSON on the command line."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar

from caffetools._base.types import Shape


class Report:
    """A dataclass whose fields are those of --json, unless their names start with `_`."""

    _only_if_set: ClassVar[tuple[str, ...]] = ()
    _only_if_any: ClassVar[tuple[str, ...]] = ()  # counts that are left out at 0

    def to_json(self) -> dict[str, Any]:
        """What the command prints under --json."""
        return {
            name: as_json(value)
            for name, value in vars(self).items()
            if not name.startswith("_")
            and (value is not None or name not in self._only_if_set)
            and (name not in self._only_if_any or value)
        }


@dataclasses.dataclass
class ShapeCount(Report):
    shape: list[int]
    count: int


def shape_counts(shapes: Counter[Shape]) -> list[ShapeCount]:
    return [ShapeCount(list(shape), count) for shape, count in shapes.most_common()]


def as_json(value: Any) -> Any:
    """JSON has text keys, no tuples, and null for NaN and infinity."""
    if isinstance(value, Report):
        return value.to_json()
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
