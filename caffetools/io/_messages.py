"""Protobuf text and binary files."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from caffetools._base.arguments import check_message, check_path, warn_of_slip, wrong_type
from caffetools._base.outputs import write_file
from caffetools._base.types import StrPath
from caffetools._base.wording import LFS_POINTER, is_lfs_pointer
from caffetools.errors import FormatError

if TYPE_CHECKING:
    from google.protobuf.message import Message

MAX_BINARY_BYTES = 2**31 - 1  # protobuf's own limit
MAX_TEXT_BYTES = 64 << 20
MAX_NESTING = 50

AnyMessage = TypeVar("AnyMessage", bound="Message")

_A_CLASS = "a message's class, such as proto.NetParameter"
_BRACKETS = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|([{<])|([}>])""")


def read_limited(path: StrPath, limit: int) -> bytes:
    """A whole file that has content and is no larger than `limit`."""
    check_path(path)
    if Path(path).stat().st_size > limit:
        raise FormatError(f"{path} is larger than the limit of {limit:,} bytes.")
    content = Path(path).read_bytes()
    if not content:
        raise FormatError(f"{path} is an empty file.")
    if is_lfs_pointer(content):
        raise FormatError(f"{path} is {LFS_POINTER}.")
    return content


def read_prototxt(path: StrPath) -> str:
    """The text of a prototxt that is within the limits."""
    # Comments come in any encoding, and the rest is ASCII.
    text = read_limited(path, MAX_TEXT_BYTES).decode("utf-8-sig", "replace")
    if "\0" in text:
        raise FormatError(f"{path} is binary or UTF-16, not UTF-8 text. Save it as UTF-8.")
    text = re.sub(r"\r\n?", "\n", text)
    depth = 0
    for match in _BRACKETS.finditer(text):
        depth += bool(match[1]) - bool(match[2])
        if depth > MAX_NESTING:
            raise FormatError(f"{path} nests deeper than the limit of {MAX_NESTING} levels.")
    return text


def read_proto_text(path: StrPath, message_type: type[AnyMessage]) -> AnyMessage:
    """Parse a prototxt, as in `read_proto_text("solver.prototxt", proto.SolverParameter)`."""
    from google.protobuf import text_format

    if not callable(message_type):
        raise wrong_type("message_type", _A_CLASS, message_type)
    try:
        return text_format.Parse(read_prototxt(path), message_type())
    except text_format.ParseError as error:
        raise FormatError(f"{path}:{error}") from None


def read_proto_binary(path: StrPath, message_type: type[AnyMessage]) -> AnyMessage:
    """Parse a binary file, as in `read_proto_binary("net.caffemodel", proto.NetParameter)`."""
    from google.protobuf.message import DecodeError

    if not hasattr(message_type, "FromString"):
        raise wrong_type("message_type", _A_CLASS, message_type)
    try:
        message = message_type.FromString(read_limited(path, MAX_BINARY_BYTES))
    except DecodeError:
        raise FormatError(
            f"{path} is not a binary {message_type.__name__}, or is truncated."
        ) from None
    if not message.ListFields():
        kind = type(message).__name__
        warn_of_slip(f"{path} has no field of a {kind}. Is it another kind of message?")
    return message


def write_proto_text(path: StrPath, message: "Message") -> None:
    from google.protobuf import text_format

    _check_writing(path, message)
    write_file(path, text_format.MessageToString(message, as_utf8=True).encode())


def write_proto_binary(path: StrPath, message: "Message") -> None:
    from google.protobuf.message import EncodeError

    _check_writing(path, message)
    try:
        write_file(path, message.SerializeToString())
    except EncodeError as error:  # it lacks a required field, or is larger than 2 GB
        raise FormatError(f"message cannot be written to {path}: {error}") from None


def _check_writing(path: StrPath, message: "Message") -> None:
    check_path(path)
    check_message("message", message, "message", "SerializeToString")
