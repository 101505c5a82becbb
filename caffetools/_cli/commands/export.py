"""caffetools export"""

import dataclasses
import os
from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted


@click.command(
    "export",
    epilog="""\b
Example:
  caffetools export val_lmdb val_images""",
)
@click.argument("database", metavar="DB", type=options.PATH)
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option(
    "--max_errors",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    metavar="N",
    help="Leave out up to N records that are no Datum.",
)
@options.limit
@options.backend_to_read
@options.overwrite
@options.jobs
@options.reporting
def command(console: Console, database: str, folder: str, **flags: Any) -> None:
    """Write a database's images and a list.txt into a new folder.

    Encoded records come out untouched, raw ones as PNG, and floats as .npy. It prints the
    convert_imageset command that rebuilds the same values.
    """
    from caffetools._jobs.export.run import export

    done = export(database, folder, progress=console.progress, **flags)
    kinds = ", ".join(f"{count:,} {extension}" for extension, count in done.files.items())
    lines = [
        f"Wrote {counted(done.count, 'file')} ({kinds}) and {os.path.join(folder, 'list.txt')}.",
        *[f"Left out {counted(done.skipped, 'record')}."] * bool(done.skipped),
        *(["To rebuild the same values:", f"  {done.rebuild}"] if done.rebuild else []),
    ]
    console.summary(dataclasses.asdict(done), lines)
