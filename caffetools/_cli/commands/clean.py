from collections.abc import Iterator
from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._cli.inspect_text import group_lines
from caffetools._jobs.clean.run import CleanOptions, CleanReport, clean

_MEANINGS = {
    "excluded": "listed in --exclude",
    "bad": "undecodable or damaged",
    "leak": "also in --disjoint_from",
    "conflict": "in a group of copies whose labels differ",
    "duplicate": "identical to an earlier image",
    "similar": "like an earlier image",
}


@command_of(
    CleanOptions,
    "SOURCE [DEST]",
    "caffetools clean --similar --disjoint_from val_lmdb --rejects rejects.csv train_lmdb cleaned",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Write a dataset without its undecodable and duplicate records.

    Of a group of copies the first stays, or none if their labels differ. Records stay byte for
    byte, under their keys. DEST is written as copy would write it. For a list or a folder, a DEST
    that ends in .txt is a list of the files that stay. SOURCE is never changed.
    """
    report = clean(**flags)
    show = console.result if flags["dry_run"] else console.summary
    show(report, _lines(report, flags["destination"]))


def _lines(report: CleanReport, destination: str) -> Iterator[str]:
    share = f"{report.kept:,} of {counted(report.count, 'record')}"
    if report.backend:
        yield f"Kept {share} in {destination} ({report.backend})."
    else:
        yield f"Would keep {share}."
    width = len(f"{max(report.removed.values()):,}")
    for reason, count in report.removed.items():
        if count:
            yield f"  {reason:<10}{count:>{width},} {_MEANINGS[reason]}"
        if reason == "conflict":
            yield from (f"    {line}" for line in group_lines(report.conflicts))
