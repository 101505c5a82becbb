"""A database's class names, in a note beside its records that is tied to them.

Caffe's records have no place for names. Other programs can change the records and leave the note,
so it holds their count and a hash of a sample, and counts only while those fit.
"""

import json
import os
from pathlib import Path

from caffetools._base.staging import write_durably
from caffetools._base.wording import log
from caffetools._formats.source import Names
from caffetools.db._detect import NAMES_NOTE_NAME
from caffetools.db._reader import Reader, ReaderViews

_VERSION = 1
_PLACES_SAMPLED = 32
_ENDS_BYTES = 512  # of a value, whose label and boxes come last


def write_names(database: Path, names: Names | None, count: int) -> None:
    """Write the note into a finished database of `count` records. Without names, it gets none."""
    note = database / NAMES_NOTE_NAME
    if not names or not count:
        if note.exists():
            note.unlink()
        return
    with Reader(database) as reader:
        views = ReaderViews(reader)
        keys = sorted({key for edges in views.edges_of_pieces(_PLACES_SAMPLED) for key in edges})
        fields = {
            "version": _VERSION,
            "count": count,
            "keys": list(map(os.fsdecode, keys)),
            "sha256": _sample_hash(views, keys),
            "names": {str(label): names[label] for label in sorted(names)},
        }
    content = json.dumps(fields, indent=1).encode() + b"\n"
    if not note.is_file() or note.read_bytes() != content:
        write_durably(note, content)


def read_names(name: str, views: ReaderViews) -> Names | None:
    """The names of a database, or those that all its shards agree on."""
    found = [_names_of_part(views, number) for number in range(len(views.parts))]
    kinds = [names for names in found if names]
    if any(names != kinds[0] for names in kinds):
        log.warning("The shards of %s have different class names, so these are ignored.", name)
        return None
    return kinds[0] if kinds else None


def _names_of_part(views: ReaderViews, number: int) -> Names | None:
    part = views.parts[number]
    note = (part.parent if part.name == "data.mdb" else part) / NAMES_NOTE_NAME
    if not note.is_file():
        return None
    try:
        fields = json.loads(note.read_bytes())
        if fields["version"] > _VERSION:
            log.warning("%s is from a newer caffetools, so its class names are ignored.", note)
            return None
        names = {int(label): str(name) for label, name in fields["names"].items()}
        keys = list(map(os.fsencode, fields["keys"]))
        count, digest = fields["count"], fields["sha256"]
        ends = keys[0], keys[-1]
    except (ValueError, LookupError, TypeError, AttributeError):
        log.warning("%s is damaged, so its class names are ignored.", note)
        return None
    with views.only(number) as reader:
        own = ReaderViews(reader)
        if (
            own.known_count in (None, count)
            and _sample_hash(own, keys) == digest
            and own.edges_of_pieces(1) == [ends]
        ):
            return names
    log.warning(
        "%s no longer fits the records, which something has changed, so its class names are "
        "ignored. `copy --labels_file` names them again.",
        note,
    )
    return None


def _sample_hash(views: ReaderViews, keys: list[bytes]) -> str:
    import hashlib  # slow to load, and most databases have no note

    digest = hashlib.sha256()
    for value in views.get_many(keys):
        content = value or b""
        for part in (b"%d:" % len(content), content[:_ENDS_BYTES], content[-_ENDS_BYTES:]):
            digest.update(part)
    return digest.hexdigest()
