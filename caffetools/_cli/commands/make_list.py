"""caffetools make_list"""

import dataclasses
import os
from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted


@click.command(
    "make_list",
    epilog="""\b
Example:
  caffetools make_list --val_fraction 0.25 --seed 1 photos my_lists""",
)
@click.argument("root", type=options.PATH)
@click.argument("out_dir", type=options.PATH)
@click.option(
    "--val_fraction",
    type=click.FloatRange(0, 1),
    default=0.2,
    show_default=True,
    metavar="F",
    help="The share of each class that goes to val.txt.",
)
@options.seed
@options.labels_file
@options.list_encoding
@options.overwrite
@options.reporting
def command(console: Console, root: str, out_dir: str, seed: int | None, **flags: Any) -> None:
    """Turn class folders into train.txt, val.txt and labels.txt.

    Each folder in ROOT is a class, numbered in the order of the names or as --labels_file says.
    The lists come shuffled, with paths that start from ROOT. The seed is 0 unless given.
    """
    from caffetools._jobs.make_list import files_to_write, make_list

    lists = make_list(root, out_dir, seed=seed or 0, progress=console.progress, **flags)
    counts = {
        "train.txt": counted(lists.train, "image"),
        "val.txt": counted(lists.val, "image"),
        "labels.txt": counted(len(lists.classes), "class", "classes"),
    }
    written = files_to_write(out_dir, flags["labels_file"])
    lines = (f"Wrote {os.path.join(out_dir, name)}: {counts[name]}." for name in written)
    console.summary(dataclasses.asdict(lists), lines)
