"""Phrases that messages share."""

from collections.abc import Sequence

LFS_POINTER = "a Git LFS pointer; `git lfs pull` gets the data"


def is_lfs_pointer(content: bytes | memoryview) -> bool:
    return content[:23] == b"version https://git-lfs"


def first_few(items: Sequence[object], total: int | None = None) -> str:
    """`a, b, c, d, e and 12 more`. `total` counts the items that the caller has not kept."""
    shown = items[:5]
    more = (len(items) if total is None else total) - len(shown)
    return ", ".join(map(str, shown)) + (f" and {more:,} more" if more else "")
