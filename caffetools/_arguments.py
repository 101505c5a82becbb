"""Checks of what a program passes to the library, with errors that name the argument."""

import os
from typing import Any

from caffetools.errors import OptionError


class WrongType(OptionError, TypeError):
    """Also a TypeError, which is what Python has taught callers to catch."""


def wrong_type(name: str, wanted: str, value: object, remedy: str = "") -> WrongType:
    found = "None" if value is None else f"of type {type(value).__name__}"
    return WrongType(f"{name} must be {wanted}, but is {found}. {remedy}".strip())


def check_path(path: Any, name: str = "path") -> None:
    if not isinstance(path, str | os.PathLike):
        raise wrong_type(name, "a str or a Path", path)
    if "\0" in os.fsdecode(path):
        raise OptionError(f"{name} holds a NUL character: {path!r}.")


def as_bytes(name: str, value: Any) -> bytes:
    """A copy of any buffer, since the caller may reuse it."""
    if isinstance(value, bytes):
        return value
    try:
        return memoryview(value).tobytes()
    except TypeError:
        remedy = ""
        if isinstance(value, str):
            remedy = f"Pass {name}.encode()."
        elif hasattr(value, "SerializeToString"):
            remedy = f"Pass {name}.SerializeToString()."
        raise wrong_type(name, "bytes", value, remedy) from None
