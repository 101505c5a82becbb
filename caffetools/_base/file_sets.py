"""Replacing a set of files, such as a pattern's shards, so that no reader takes a part for all.

The old files leave before any new one comes, so the two never mix. The first file leaves first
and comes last, so the set is whole exactly when that file is there. A journal in the first file's
staging folder lists the renames, for the next run to undo after a kill.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from caffetools._base.types import StrPath
from caffetools.errors import FormatError

JOURNAL = "moves.json"
_VERSION = 1


class Member(NamedTuple):
    """A file of a set."""

    name: str  # as the user knows it
    target: Path
    output: Path | None  # where its successor is built; None if it only goes away


class Move(NamedTuple):
    source: Path
    destination: Path
    size: int  # so that a file which the user has put in its place since is left alone


def staging_folder(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


def plan_moves(first: Member, others: Sequence[Member], old_folder: Path) -> list[Move]:
    old = [member.target for member in (first, *others) if member.target.exists()]
    renames = [(target, old_folder / str(number)) for number, target in enumerate(old)]
    renames += [(member.output, member.target) for member in (*others, first) if member.output]
    return [Move(source, destination, source.stat().st_size) for source, destination in renames]


def journal_of(moves: Sequence[Move], folder: Path) -> bytes:
    """Its paths start from the staging folder, which may be moved along with the set."""
    rows = [
        (os.path.relpath(source, folder), os.path.relpath(destination, folder), size)
        for source, destination, size in moves
    ]
    return json.dumps({"version": _VERSION, "moves": rows}).encode()


def undo_moves(folder: Path) -> None:
    """Take back those of the journal's renames that were made. It may be cut short and repeated."""
    for source, destination, size in reversed(json.loads((folder / JOURNAL).read_bytes())["moves"]):
        moved = folder / destination
        if moved.exists() and moved.stat().st_size == size and not (folder / source).exists():
            moved.rename(folder / source)


def refuse_half_replaced(name: StrPath, first_file: StrPath) -> None:
    """For a reader of `name`, which is or belongs to the set that starts with `first_file`."""
    first = Path(os.path.realpath(first_file))
    if not first.exists() and (staging_folder(first) / JOURNAL).exists():
        raise FormatError(
            f"{name} is not complete: a run was killed while it moved the files of this set into "
            "place, or is moving them now. Run that command again."
        )
