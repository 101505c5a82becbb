"""The names for types that every layer shares. Importing them loads no NumPy."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = Any

StrPath = str | os.PathLike[str]
Buffer = bytes | memoryview
Shape = tuple[int, int, int]

Batch = Array | list[Array]
"""N×C×H×W values, or large C×H×W ones of one shape and type, which stay where they are."""

Progress = Callable[[int, int | None], None]
"""Told how many items are done, and of how many if that is known."""


def no_progress(done: int, total: int | None) -> None:
    """The Progress of a job that nobody watches."""
