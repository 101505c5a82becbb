"""Protobuf text without a schema, for prototxts that hold the fields of Caffe's forks.

`text_format` either stops at the first unknown field or drops them all unnamed.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from google.protobuf import text_format

from caffetools._base.types import StrPath
from caffetools.errors import FormatError
from caffetools.io._messages import read_prototxt

_CLOSERS = {"{": "}", "<": ">"}


class TextField(NamedTuple):
    name: str
    line: int
    text: str  # a scalar as it is written
    fields: list["TextField"] | None  # a message's


def read_fields(path: StrPath) -> list[TextField]:
    try:
        return _fields(text_format.Tokenizer(read_prototxt(path).split("\n")), "")
    except text_format.ParseError as error:
        raise FormatError(f"{path}:{error}") from None


def _fields(tokens: Any, closer: str) -> list[TextField]:
    fields = []
    while not tokens.TryConsume(closer) if closer else not tokens.AtEnd():
        if tokens.AtEnd():
            raise tokens.ParseErrorPreviousToken(f'The file ends before the closing "{closer}".')
        line, name = tokens.ParseError("").GetLine(), tokens.ConsumeIdentifier()
        tokens.TryConsume(":")
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                fields.append(_value(tokens, name, line))
                tokens.TryConsume(",")
        else:
            fields.append(_value(tokens, name, line))
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    return fields


def _value(tokens: Any, name: str, line: int) -> TextField:
    text = tokens.token
    if not text or text in "}>]:,;":
        raise tokens.ParseError(f"{name} has no value.")
    tokens.NextToken()
    if text in _CLOSERS:
        return TextField(name, line, "", _fields(tokens, _CLOSERS[text]))
    parts = [text]
    while text[0] in "\"'" and tokens.token[:1] in ('"', "'"):  # adjacent strings are one
        parts.append(tokens.token)
        tokens.NextToken()
    return TextField(name, line, " ".join(parts), None)


def fill(
    message: Any, fields: Iterable[TextField], path: StrPath, *, forks_values: bool = False
) -> list[str]:
    """Set the fields that `message` has, and return the dotted names of the others.

    With `forks_values`, a value that a fork added to an enum is one of those, as `name: VALUE`.
    """
    unknown = []
    for field in fields:
        if not (descriptor := message.DESCRIPTOR.fields_by_name.get(field.name)):
            unknown.append(field.name)
        elif (field.fields is None) != (descriptor.message_type is None):
            form = "a block in braces" if field.fields is None else "a plain value"
            raise FormatError(f"{path}:{field.line}: {field.name} takes {form}.")
        elif forks_values and _is_new_value(descriptor, field.text):
            unknown.append(f"{field.name}: {field.text}")
        elif field.fields is None:
            try:
                text_format.Parse(f"{field.name}: {field.text}", message)
            except text_format.ParseError as error:
                cause = str(error).rpartition("': ")[2].rstrip(".")
                raise FormatError(f"{path}:{field.line}: {field.name}: {cause}.") from None
        else:
            inner = getattr(message, field.name)
            if hasattr(inner, "add"):
                inner = inner.add()
            elif message.HasField(field.name):
                raise FormatError(f"{path}:{field.line}: {field.name} is given twice.")
            inner.SetInParent()
            names = fill(inner, field.fields, path, forks_values=forks_values)
            unknown += [f"{field.name}.{name}" for name in names]
    return unknown


def _is_new_value(descriptor: Any, text: str) -> bool:
    """Enums are in capitals, so `lmdb` or "LMDB" is a slip, which the parser explains."""
    is_name = text.isidentifier() and text.isupper()
    return bool(
        descriptor.enum_type and is_name and text not in descriptor.enum_type.values_by_name
    )
