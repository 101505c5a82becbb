"""Tables for a terminal."""

from collections.abc import Sequence

from caffetools._base.wording import escape, text_width

_LONGEST_TITLE = 40


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column holds titles, and the others numbers, which are set flush right."""
    cells = [[_shortened(escape(title)), *numbers] for title, *numbers in rows]
    widths = [max(map(text_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for title, *numbers in cells:
        padded = title + " " * (widths[0] - text_width(title))
        lines.append("  ".join([padded, *map(str.rjust, numbers, widths[1:])]))
    return lines


def _shortened(title: str) -> str:
    return title if len(title) <= _LONGEST_TITLE else title[: _LONGEST_TITLE - 1] + "…"
