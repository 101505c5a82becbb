"""Checks of what a program passes to the library, with errors that name the argument."""

import operator
import os
import re
from typing import Any

from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools.errors import CaffeToolsError, OptionError

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|(s3|gs|az|hdfs|https?|file):/")  # a Path drops one /
_MOST_REPEATS = 10
_slips: dict[str, int] = {}


class WrongType(OptionError, TypeError):
    """Also a TypeError, which is what Python has taught callers to catch."""


def wrong_type(name: str, wanted: str, value: object, remedy: str = "") -> WrongType:
    found = "None" if value is None else f"of type {type(value).__name__}"
    return WrongType(f"{name} must be {wanted}, but is {found}. {remedy}".strip())


def check_path(path: Any, name: str = "path") -> None:
    if not isinstance(path, str | os.PathLike):
        raise wrong_type(name, "a str or a Path", path)
    if "\0" in os.fsdecode(path):
        raise OptionError(f"{name} holds a NUL character, so it names no file: {path!r:.60}")


def is_url(path: StrPath) -> bool:
    return bool(_URL.match(os.fspath(path)))


def refuse_url(path: StrPath, error: type[CaffeToolsError] = CaffeToolsError) -> None:
    """For an input, of which "does not exist" would be misleading."""
    if is_url(path) and not os.path.exists(path):
        raise error(
            f"{path} is a URL, but inputs are local. Download it or mount its bucket, and give "
            "that path."
        )


def whole(name: str, value: Any) -> int:
    """An int32, as a message's field holds."""
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(name, "a whole number", value) from None
    if not -(2**31) <= number < 2**31:
        raise OptionError(f"{name} must fit in 32 bits, as Caffe's do, but is {number:,}.")
    return number


def check_message(name: str, value: object, kind: str, field: str) -> None:
    """By one of its fields, so that a message of any caffe_pb2 passes."""
    if not hasattr(value, field) or isinstance(value, type):
        is_stored = isinstance(value, bytes | memoryview)
        remedy = f"Pass proto.{kind}.FromString({name})." if is_stored and kind != "message" else ""
        raise wrong_type(name, f"a {kind}", value, remedy)


def warn_of_slip(message: str) -> None:
    """For a call that works but may be a mistake. A loop over a dataset does not fill the log."""
    count = _slips[message] = _slips.get(message, 0) + 1
    if count <= _MOST_REPEATS:
        log.warning("%s%s", message, " (Not repeated again.)" if count == _MOST_REPEATS else "")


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
