"""Shards: ordinary databases, each with a note that says which part of which conversion it is."""

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caffetools._base.staging import write_durably
from caffetools._base.wording import first_few
from caffetools.errors import DatabaseError

NOTE_NAME = "caffetools-shard.json"
_NOTE_VERSION = 1


@dataclasses.dataclass(frozen=True)
class ShardNote:
    index: int
    count: int
    run: str  # a hash of the list and the options, equal in all shards of one conversion
    details: dict[str, Any]  # its options and counts, so that a rerun need not repeat it


def write_note(folder: Path, note: ShardNote) -> None:
    fields = {"version": _NOTE_VERSION, **vars(note)}
    write_durably(folder / NOTE_NAME, json.dumps(fields).encode() + b"\n")


def read_note(database: Path) -> ShardNote | None:
    path = (database.parent if database.name == "data.mdb" else database) / NOTE_NAME
    if not path.is_file():
        return None
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > _NOTE_VERSION:
            raise DatabaseError(f"{path} was written by a newer caffetools. Upgrade to read it.")
        return ShardNote(fields["index"], fields["count"], fields["run"], fields["details"])
    except (ValueError, KeyError, TypeError):
        raise DatabaseError(f"{path} is damaged. Convert that shard again.") from None


def shard_folders(folder: Path) -> list[Path]:
    """The finished shards directly inside `folder`, in no order."""
    return [note.parent for note in folder.glob(f"[!.]*/{NOTE_NAME}")]


def in_shard_order(databases: Sequence[Path], *, partial: bool = False) -> list[Path]:
    """Sort the shards of one conversion. One missing is an error unless `partial`."""
    notes = {path: note for path in databases if (note := read_note(path))}
    (first, first_note), *_ = notes.items()
    for path, note in notes.items():
        if (note.run, note.count) != (first_note.run, first_note.count):
            raise DatabaseError(
                f"{first} and {path} are shards of different conversions: "
                "their lists, options or numbers of shards differ."
            )
    seen = Counter(notes[path].index for path in databases)
    for index, times in seen.items():
        if times > 1:
            twins = " and ".join(str(path) for path in databases if notes[path].index == index)
            raise DatabaseError(f"Shard {index}/{first_note.count} is given twice: {twins}.")
    missing = [f"{i}/{first_note.count}" for i in range(first_note.count) if i not in seen]
    if missing and not partial:
        names = first_few(missing)
        subject = f"Shards {names} are" if len(missing) > 1 else f"Shard {names} is"
        raise DatabaseError(f"{subject} missing beside {first}.")
    return sorted(databases, key=lambda path: notes[path].index)
