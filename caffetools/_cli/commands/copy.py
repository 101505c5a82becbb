from typing import Any

from caffetools._cli.console import Console, counted
from caffetools._cli.flags import command_of
from caffetools._jobs.copy.run import CopyOptions, copy


@command_of(
    CopyOptions,
    "SOURCE... DEST",
    """
    caffetools copy --shuffle --seed 1 --range :75% train_lmdb first_part
    caffetools copy --shuffle --seed 1 --range 75%: train_lmdb second_part""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Copy, merge, append, shuffle or split datasets, or merge shards.

    The sources go one after the other. Records stay byte for byte, and image files are stored as
    they are. Keys stay too, unless that order needs new numbers.
    """
    report = copy(**flags)
    notes = [report.backend]
    if report.count != report.copied:
        notes.append(f"now {report.count:,}")
    if report.seed is not None:
        notes.append(f"shuffled with --seed {report.seed}")
    if report.renumbered:
        notes.append("keys renumbered")
    if report.skipped:
        notes.append(f"{report.skipped:,} skipped")
    records = counted(report.copied, "record")
    console.summary(report, [f"Copied {records} to {flags['destination']} ({', '.join(notes)})."])
