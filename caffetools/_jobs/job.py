"""What makes a job a public function: its options as arguments, and a report as its result."""

import dataclasses
import functools
import inspect
import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, ParamSpec, TypeVar

from caffetools._options import Options
from caffetools._types import Shape
from caffetools.errors import CaffeToolsError
from caffetools.io._codec_log import capturing_codec_messages

Arguments = ParamSpec("Arguments")
Checked = TypeVar("Checked", bound=Options)
Result = TypeVar("Result")


class Report:
    """A dataclass whose fields are those of --json, unless their names start with `_`."""

    _only_if_set: ClassVar[tuple[str, ...]] = ()

    def to_json(self) -> dict[str, Any]:
        """What the command prints under --json."""
        return {
            name: as_json(value)
            for name, value in vars(self).items()
            if not name.startswith("_") and (value is not None or name not in self._only_if_set)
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


def job(
    options: Callable[Arguments, Checked],
) -> Callable[[Callable[[Checked], Result]], Callable[Arguments, Result]]:
    """Turn `run(options)` into a function that takes the fields of `options`."""

    def decorate(run: Callable[[Checked], Result]) -> Callable[Arguments, Result]:
        @functools.wraps(run)
        def function(*arguments: Arguments.args, **flags: Arguments.kwargs) -> Result:
            try:
                with capturing_codec_messages():
                    return run(options(*arguments, **flags))
            except OSError as error:
                if not isinstance(error.filename, str | bytes):
                    raise
                raise CaffeToolsError(
                    f"{os.fsdecode(error.filename)}: {error.strerror}."
                ) from error

        result = run.__annotations__["return"]
        vars(function)["__signature__"] = inspect.signature(options).replace(
            return_annotation=result
        )
        return function

    return decorate
