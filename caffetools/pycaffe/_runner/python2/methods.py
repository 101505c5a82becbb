"""Methods that objects had under Python 2. Only a running script shows which object it has."""

import codecs
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

OLD_METHODS = ("decode", "next", "sort", "tostring")


def old_method(owner: Any, name: str) -> Any:
    """`owner.name`. An LMDB cursor has a `next` of its own, and NumPy a `sort` that stays."""
    if name == "decode" and isinstance(owner, str):
        return functools.partial(_decode_text, owner)
    if name == "sort" and isinstance(owner, list):
        return functools.partial(_sort, owner)
    if name == "next" and isinstance(owner, Iterator) and not hasattr(owner, name):
        return owner.__next__
    if name == "tostring" and isinstance(owner, np.ndarray | np.generic):
        return owner.tobytes
    return getattr(owner, name)


def sorted_with_cmp(iterable: Any, cmp: Any = None, key: Any = None, reverse: Any = False) -> Any:
    items = list(iterable)
    _sort(items, cmp, key, reverse)
    return items


def _decode_text(text: str, encoding: str = "ascii", errors: str = "strict") -> str:
    """Python 3 has already decoded a file's lines and a script's literals."""
    if codecs.lookup(encoding).name not in ("ascii", "utf-8"):
        raise TypeError(f"A str is text now, so only bytes can be decoded as {encoding}.")
    return text


def _sort(
    items: list[Any],
    cmp: Callable[[Any, Any], int] | None = None,
    key: Callable[[Any], Any] | None = None,
    reverse: bool = False,
) -> None:
    if cmp is None:
        items.sort(key=key, reverse=reverse)
    else:
        compared = functools.cmp_to_key(cmp)
        items.sort(key=lambda item: compared(key(item) if key else item), reverse=reverse)
