"""caffetools diff"""

from typing import TYPE_CHECKING, Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted

if TYPE_CHECKING:
    from caffetools._jobs.diff import Difference

_STATUSES = ("missing", "added", "changed")
_FIRST = 10  # of each status


@click.command(
    "diff",
    epilog="""\b
Example:
  caffetools copy --backend leveldb val_lmdb val_copy
  caffetools diff val_lmdb val_copy""",
)
@click.argument("first", metavar="A", type=options.PATH)
@click.argument("second", metavar="B", type=options.PATH)
@click.option("--by_index", is_flag=True, help="Pair the records by position, whatever their keys.")
@click.option("--list", "list_all", is_flag=True, help="Print a line for every difference.")
@options.jobs
@options.reporting
def command(console: Console, first: str, second: str, list_all: bool, **flags: Any) -> int:
    """Show the records that are missing from B, added in B or changed.

    The backends may differ. The exit status is 1 if there is any difference.
    """
    from caffetools._jobs.diff import diff

    examples: dict[str, list[Difference]] = {status: [] for status in _STATUSES}

    def found(change: "Difference") -> None:
        if list_all:
            console.row(vars(change), _columns(change))
        elif len(examples[change.status]) < _FIRST:
            examples[change.status].append(change)

    totals = diff(first, second, found, progress=console.progress, **flags)
    counts = {status: totals.statuses[status] for status in _STATUSES}
    differing = sum(counts.values())
    if not list_all:
        shown = [change for status in _STATUSES for change in examples[status]]
        fields = {
            "equal": not differing,
            "same": totals.same,
            **counts,
            "max_pixel_difference": totals.max_pixel_difference,
            "differences": list(map(vars, shown)),
        }
        if not differing:
            console.summary(fields, [f"The same {counted(totals.same, 'record')} in both."])
            return 0
        lines = ["{:<8} {}  {}".format(*_columns(change)).rstrip() for change in shown]
        if differing > len(shown):
            lines.append(f"and {differing - len(shown):,} more; --list prints all")
        lines.append(
            "{:,} the same, {:,} missing, {:,} added, {:,} changed.".format(
                totals.same, *counts.values()
            )
        )
        if totals.max_pixel_difference:
            lines.append(f"The largest pixel difference is {totals.max_pixel_difference:g}.")
        if not totals.same and not counts["changed"] and counts["missing"] and counts["added"]:
            lines.append("No key is in both. --by_index pairs the records by position.")
        console.result(fields, lines)
    return 1 if differing else 0


def _columns(change: "Difference") -> tuple[str, str, str]:
    from caffetools.io._wire import shape_text

    shapes = change.shape and tuple(map(shape_text, change.shape))
    pairs = {"label": change.label, "shape": shapes, "format": change.format}
    parts = [f"{name} {pair[0]} -> {pair[1]}" for name, pair in pairs.items() if pair]
    if change.max_pixel_difference:
        parts.append(f"pixels differ by up to {change.max_pixel_difference:g}")
    return change.status, change.key, ", ".join([*parts, change.note] if change.note else parts)
