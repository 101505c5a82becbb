"""A command's arguments as one checked object, which travels whole to where they are used."""

import dataclasses
import math
import os
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

from caffetools._base.types import Progress, StrPath, no_progress
from caffetools.errors import OptionError

_WITHIN = {
    "copies": (1, 10_000),
    "expect_classes": (1, None),
    "expect_count": (0, None),
    "index": (0, None),
    "jobs": (1, 1024),
    "limit": (1, None),
    "max_errors": (0, None),
    "quality": (1, 100),
    "seed": (0, 2**32 - 1),
    "shards": (1, None),
    "sheet_count": (1, 1000),
    "backend": ("lmdb", "leveldb"),
    "interpolation": ("linear", "area", "cubic", "lanczos", "nearest"),
    "mean_fit": ("crop", "resize"),
    "phase": ("train", "test"),
    "resize_mode": ("squash", "crop", "pad"),
}
_OUTPUT_FIELDS = (
    *("output", "destination", "database", "label_dest", "folder", "out_dir"),
    *("rejects", "html", "sheet", "mistakes", "results"),
)
MAY_BE_EMPTY = ("root", "mean_file", "label_map_file")  # Caffe's scripts pass "" for none


def flag(default: object, text: str, metavar: str | None = None, *, within: object = None) -> Any:
    """A field with its help. The flags that many commands share have theirs in `_cli/flags.py`.

    `within` is a number's least and greatest value, or the choices of a text.
    """
    metadata = {"help": text, "metavar": metavar, "within": within}
    return dataclasses.field(default=default, metadata=metadata)


def allowed(field: "dataclasses.Field[Any]") -> Any:
    return field.metadata.get("within") or _WITHIN.get(field.name)


@dataclasses.dataclass(kw_only=True)
class Options:
    """Each field is a flag of the same name. One name has one range in every command."""

    progress: Progress = no_progress

    also_writes: ClassVar[tuple[str, ...]] = ()  # its paths that other commands read
    unlisted: ClassVar[tuple[str, ...]] = ()  # not in --help, as its main use refuses them

    @property
    def inputs(self) -> list[StrPath]:
        """The paths among the options that the job reads, and that no output may replace."""
        paths: list[StrPath] = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not value or field.name in (*_OUTPUT_FIELDS, *self.also_writes):
                continue
            if field.type == Sequence[StrPath]:
                paths += value
            elif field.type in (StrPath, StrPath | None):
                paths.append(value)
        return paths

    def __getstate__(self) -> dict[str, Any]:
        """For a cluster's workers. The caller's own progress function may not pickle."""
        return {**vars(self), "progress": no_progress}

    def __post_init__(self) -> None:
        self.progress = self.progress or no_progress  # type: ignore[truthy-function]
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                setattr(self, field.name, _checked(field.name, field.type, value, allowed(field)))


def _checked(name: str, kind: object, value: Any, within: Any = None) -> Any:
    if kind == Sequence[StrPath]:
        paths = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return [_checked(name, StrPath, path) for path in paths]
    if kind in (StrPath, StrPath | None):
        if not isinstance(value, str | os.PathLike) or (value == "" and name not in MAY_BE_EMPTY):
            raise OptionError(f"{name} must be a path, not {value!r}.")
        return os.fspath(value)
    if kind in (int, int | None):
        check_whole(name, value, *within or (-(2**31), None))
        return int(value)
    if kind in (bool, bool | None) and value not in (True, False):
        raise OptionError(f"{name} is True or False, not {value!r}.")
    if kind in (float, float | None) and not isinstance(value, Real):
        raise OptionError(f"{name} must be a number, not {value!r}.")
    if kind in (str, str | None) and not isinstance(value, str):
        raise OptionError(f"{name} must be text, not {value!r}.")
    if within and (value := value.lower()) not in within:
        raise OptionError(f"{name} is one of {', '.join(within)}, not {value!r}.")
    return value


def whole_numbers(name: str, values: Any, count: int | None = None) -> tuple[int, ...]:
    """One number or several as a tuple, of the length `count` if that is given."""
    numbers = tuple(values) if isinstance(values, Iterable) else (values,)
    if count not in (None, len(numbers)) or not all(isinstance(n, Integral) for n in numbers):
        raise OptionError(f"{name} must be {count or 'some'} whole numbers, not {values!r}.")
    return tuple(map(int, numbers))


def check_whole(name: str, value: object, least: int, most: int | None = None) -> None:
    highest = math.inf if most is None else most
    if not isinstance(value, Integral) or not least <= int(value) <= highest:
        bounds = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise OptionError(f"{name} must be a whole number, {bounds}, not {value!r}.")
