"""The one logger, and phrases that messages share."""

import logging
import re
import unicodedata
from collections.abc import Sequence

log = logging.getLogger("caffetools")

LFS_POINTER = "a Git LFS pointer; `git lfs pull` gets the data"
# Control characters, text-direction overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape(text: str) -> str:
    """Make users' text harmless to a terminal or a page, and keep it on one line."""

    def spell(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]

    return _UNPRINTABLE.sub(spell, text)


def text_width(text: str) -> int:
    """In columns: a Chinese or Japanese character takes two, and a joiner or an accent none."""
    spacing = (c for c in escape(text) if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def is_lfs_pointer(content: bytes | memoryview) -> bool:
    return content[:23] == b"version https://git-lfs"


def first_few(items: Sequence[object], total: int | None = None) -> str:
    """`a, b, c, d, e and 12 more`. `total` counts the items that the caller has not kept."""
    shown = items[:5]
    more = (len(items) if total is None else total) - len(shown)
    return ", ".join(map(str, shown)) + (f" and {more:,} more" if more else "")


def shape_text(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def shape_remedy(shape: Sequence[int], expected: Sequence[int]) -> str:
    if tuple(shape[1:]) == tuple(expected[1:]):
        return "For encoded records and image files, force_color or force_gray sets the channels"
    return "Resize the images to one size"


def two_shapes(where: str, shape: Sequence[int], first: str, expected: Sequence[int]) -> str:
    return (
        f"{where} gives {shape_text(shape)}, but {first} gives {shape_text(expected)}, "
        f"and one array holds one shape. {shape_remedy(shape, expected)}."
    )
