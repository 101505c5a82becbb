"""caffetools copy"""

import dataclasses
import logging
import os
import re
from fractions import Fraction
from typing import Any

import click

from caffetools._cli import options
from caffetools._cli.console import Console, counted

_BOUND = r"([0-9]{1,18}|[0-9]{1,3}(?:\.[0-9]{1,9})?%)?"

_log = logging.getLogger(__name__)


def _bounds(context: object, parameter: object, text: str | None) -> dict[str, Any]:
    if not (match := re.fullmatch(f"{_BOUND}:{_BOUND}", ":" if text is None else text)):
        raise click.BadParameter("Give START:STOP, as in 0:1000, 1000:, :80% or 80%:.")
    return {
        name: Fraction(bound[:-1]) / 100 if bound.endswith("%") else int(bound)
        for name, bound in zip(("start", "stop"), match.groups(), strict=True)
        if bound
    }


@click.command(
    "copy",
    epilog="""\b
Example:
  caffetools copy --shuffle --seed 1 --range :75% train_lmdb first_part
  caffetools copy --shuffle --seed 1 --range 75%: train_lmdb second_part""",
)
@click.argument("sources", metavar="SOURCE...", type=options.PATH, nargs=-1, required=True)
@click.argument("destination", metavar="DEST", type=options.PATH)
@click.option(
    "--backend",
    type=options.BACKEND,
    help="The database to write.  [default: that of the first SOURCE, or of DEST under --append]",
)
@click.option("--append", is_flag=True, help="Add the records behind those that DEST has.")
@click.option(
    "--labels", type=options.Numbers(int, "N,...", any_count=True), help="Keep only these labels."
)
@click.option("--shuffle", is_flag=True, help="Put the records in a random order.")
@options.seed
@click.option(
    "--range",
    "bounds",
    metavar="START:STOP",
    callback=_bounds,
    help="Keep these indices, from 0 and without STOP, after --labels and --shuffle. "
    "Either may be left out, or be a percentage.",
)
@options.limit
@click.option("--renumber", is_flag=True, help="Number the keys afresh.")
@click.option("--partial", is_flag=True, help="Accept a set of shards of which some are missing.")
@options.overwrite
@options.reporting
def command(
    console: Console,
    labels: tuple[int, ...] | None,
    shuffle: bool,
    seed: int | None,
    bounds: dict[str, Any],
    limit: int | None,
    **flags: Any,
) -> None:
    """Copy, merge, append, shuffle or split databases, or merge shards.

    The sources go one after the other. No image is decoded and no record is dropped. Keys stay as
    they are, unless that order needs new numbers.
    """
    from caffetools._jobs.copy.run import copy
    from caffetools._jobs.copy.selection import Selection

    if seed is not None and not shuffle:
        _log.warning("--seed does nothing without --shuffle.")
        seed = None
    elif shuffle and seed is None:
        seed = int.from_bytes(os.urandom(4))
        if bounds:
            _log.warning("To copy the other part of this split, pass --seed %d.", seed)
    selection = Selection(labels=set(labels) if labels else None, seed=seed, limit=limit, **bounds)
    done = copy(selection=selection, progress=console.progress, **flags)
    notes = [
        done.backend,
        *[f"now {done.count:,}"] * (done.count != done.copied),
        *[f"shuffled with --seed {seed}"] * shuffle,
        *["keys renumbered"] * done.renumbered,
    ]
    line = (
        f"Copied {counted(done.copied, 'record')} to {flags['destination']} ({', '.join(notes)})."
    )
    console.summary(dataclasses.asdict(done), [line])
