"""A fast path for plain prototxts: `text_format` takes longer than the rest of loading one."""

import re
from typing import Any

# A comment, a closing brace, a block's start, a field with a plain value, or anything else.
_PART = re.compile(
    r"""\s*+(?:\#.*+|(\})|(\w++)\s*+(?::\s*+)?(\{)"""
    r"""|(\w++)\s*+:\s*+("[^"\\\n]*+"|'[^'\\\n]*+'|[\w.+-]++)|(\S))""",
    re.ASCII,
)
_WHOLE = re.compile(r"0|-?[1-9]\d*")
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d{0,9})(?:\.\d*)?(?:e-\d+)?")
_BOOLEANS = {"true": True, "false": False}


def parse_plain(text: str, message: Any) -> bool:
    """Fill an empty message. After False it holds rubbish, and `text_format` must decide."""
    stack = [message]
    try:
        for closer, block, _, name, value, other in _PART.findall(text):
            if name:
                _set(message, name, value)
            elif block:
                stack.append(message := _opened(message, block))
            elif closer:
                stack.pop()
                message = stack[-1]
            elif other:
                return False
    except (AttributeError, LookupError, TypeError, ValueError):
        return False
    return len(stack) == 1


def _opened(message: Any, name: str) -> Any:
    field, inner = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
    if hasattr(inner, "add"):
        return inner.add()
    if field.message_type is None or message.HasField(name):
        raise ValueError(name)
    inner.SetInParent()
    return inner


def _set(message: Any, name: str, text: str) -> None:
    field = message.DESCRIPTOR.fields_by_name[name]
    kind = field.type
    value: object
    if kind == field.TYPE_STRING and text[0] in "\"'":
        value = text[1:-1]
    elif kind == field.TYPE_FLOAT and _DECIMAL.fullmatch(text):
        value = float(text)
    elif kind == field.TYPE_ENUM:
        value = field.enum_type.values_by_name[text].number
    elif kind == field.TYPE_BOOL:
        value = _BOOLEANS[text]
    elif kind != field.TYPE_FLOAT and _WHOLE.fullmatch(text):
        value = int(text)  # a field of any other kind refuses it
    else:
        raise ValueError(text)
    if append := getattr(getattr(message, name), "append", None):
        append(value)
    elif message.HasField(name):
        raise ValueError(name)
    else:
        setattr(message, name, value)
