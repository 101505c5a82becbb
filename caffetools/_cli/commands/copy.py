from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._cli.notes import note_lines
from caffetools._jobs.copy.options import CopyOptions
from caffetools._jobs.copy.run import copy


@command_of(
    CopyOptions,
    "SOURCE... DEST",
    """
    caffetools copy --shuffle --seed 1 --range :75% train_lmdb first_part
    caffetools copy --shuffle --seed 1 --range 75%: train_lmdb second_part""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Copy, convert, recode, relabel, merge, append, shuffle or split datasets.

    DEST is a database, or by its extension .h5, .npz, .parquet or a WebDataset: a .tar, or a
    pattern such as train-%06d.tar.

    The sources go one after the other. Unless a flag recodes them, records stay byte for byte, and
    image files are stored as they are. Keys stay too, unless that order needs new numbers.
    """
    report = copy(**flags)
    notes = [report.backend]
    if report.count != report.copied:
        notes.append(f"now {report.count:,}")
    if report.seed is not None:
        notes.append(f"shuffled with --seed {report.seed}")
    if report.renumbered:
        notes.append("keys renumbered")
    if report.backend == "webdataset" and report.files:
        notes.append(counted(len(report.files), "file"))
    if report.skipped:
        notes.append(f"{report.skipped:,} skipped")
    if report.reused:
        notes.append(f"{report.reused:,} reused")
    records = counted(report.copied, "record")
    lines = [f"Copied {records} to {flags['destination']} ({', '.join(notes)})."]
    if report.backend == "hdf5" and report.files:
        lines.append(f"The source for Caffe's HDF5Data layer is {report.files[-1]}.")
    for name, what in (("label_dest", "their targets"), ("mean_file", "their mean")):
        if flags[name]:
            lines.append(f"Wrote {what} to {flags[name]}.")
    console.summary(report, [*lines, *note_lines(report)])
