"""Phrases that messages share."""

from collections.abc import Sequence


def first_few(items: Sequence[object], total: int | None = None) -> str:
    """`a, b, c, d, e and 12 more`. `total` counts the items that the caller has not kept."""
    shown = items[:5]
    more = (len(items) if total is None else total) - len(shown)
    return ", ".join(map(str, shown)) + (f" and {more:,} more" if more else "")
