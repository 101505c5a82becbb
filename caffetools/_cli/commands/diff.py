import os
from collections.abc import Iterator
from typing import Any

from caffetools._base.wording import counted, shape_text
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._formats.keys import without_number
from caffetools._jobs.diff import Difference, DiffOptions, DiffReport, diff


@command_of(
    DiffOptions,
    "A B",
    """
    caffetools copy --backend leveldb val_lmdb val_copy
    caffetools diff val_lmdb val_copy""",
)
def command(console: Console, flags: dict[str, Any]) -> int:
    """Show the records that are missing from B, added in B or changed.

    The formats may differ: an image file equals a record with its label and its pixels. The exit
    status is 1 if there is any difference.
    """
    report = diff(**flags, on_row=lambda change: console.row(change, _columns(change)))
    if not flags["list"] and report.equal:
        console.summary(report, [f"The same {counted(report.same, 'record')} in both."])
    elif not flags["list"]:
        console.result(report, _lines(report, flags["by_path"]))
    return 0 if report.equal else 1


def _lines(report: DiffReport, by_path: bool) -> Iterator[str]:
    for change in report.differences:
        yield "{:<8} {}  {}".format(*_columns(change)).rstrip()
    counts = report.missing, report.added, report.changed
    if more := sum(counts) - len(report.differences):
        yield f"and {more:,} more; --list prints all"
    yield "{:,} the same, {:,} missing, {:,} added, {:,} changed.".format(report.same, *counts)
    if report.max_pixel_difference:
        yield f"The largest pixel difference is {report.max_pixel_difference:g}."
    if not (report.missing and report.added):
        return
    if not report.same and not report.changed:
        noun = "path" if by_path else "key"
        yield f"No {noun} is in both. --by_index pairs the records by position."
    if not by_path and all(map(_has_path, report.differences)):
        yield "One new image shifts the numbers in later keys. --by_path pairs records by path."


def _has_path(change: Difference) -> bool:
    key = os.fsencode(change.key)
    return without_number(key) != key


def _columns(change: Difference) -> tuple[str, str, str]:
    shapes = change.shape and tuple(map(shape_text, change.shape))
    pairs = {"label": change.label, "shape": shapes, "format": change.format}
    if change.labels:
        pairs["label"] = tuple(" ".join(f"{n:.9g}" for n in side) for side in change.labels)
    parts = [f"{name} {pair[0]} -> {pair[1]}" for name, pair in pairs.items() if pair]
    if change.boxes:
        parts.append("boxes differ: {} only in A, {} only in B".format(*map(len, change.boxes)))
    if change.max_pixel_difference:
        parts.append(f"pixels differ by up to {change.max_pixel_difference:g}")
    return change.status, change.key, ", ".join([*parts, change.note] if change.note else parts)
