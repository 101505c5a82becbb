"""--update: the note beside a database's records, and what it lets a conversion skip."""

import contextlib
import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import cv2
import PIL
import simplejpeg

from caffetools._base.staging import Stage, write_durably
from caffetools._base.version import __version__
from caffetools._base.wording import log
from caffetools._formats.images import FileSource
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.identity import describe_changes
from caffetools._pipeline.tally import Tally
from caffetools._pipeline.update_index import (
    MEMO,
    Memory,
    checksum,
    checksum_totals,
    strict_stamp,
)
from caffetools.db._detect import NAMES_NOTE_NAME, UPDATE_NOTE_NAME
from caffetools.db._reader import Reader, ReaderViews
from caffetools.errors import DatabaseError
from caffetools.io._mean import mean_format

_VERSION = 1
# These change no image's record, so they cost no decoding.
_HARMLESS = ("LIST", "ROOT", "--shuffle", "--seed", "--check_size", "--label_type")
_DAMAGED = "has a damaged note, or one from another version of caffetools"


@dataclasses.dataclass
class _Note:
    """Stored as a line with the hash of the rest, a line of JSON, and the memos."""

    records: list[int]  # their count, and the sum of their checksums
    files: dict[str, list[int]]  # the size and date of each, which spare reading the records
    # The rest is only in the main database's note.
    label_records: list[int] | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    tally: dict[str, Any] = dataclasses.field(default_factory=dict)
    mean: str | None = None
    memos: bytes = b""

    def write(self, folder: Path) -> None:
        fields = {"version": _VERSION, **vars(self), "memos": None}
        content = json.dumps(fields).encode() + b"\n" + self.memos
        write_durably(folder / UPDATE_NOTE_NAME, _digest(content).encode() + b"\n" + content)

    @classmethod
    def read(cls, folder: Path) -> "_Note | None":
        stated, _, content = (folder / UPDATE_NOTE_NAME).read_bytes().partition(b"\n")
        if stated != _digest(content).encode():
            return None
        line, _, memos = content.partition(b"\n")
        fields = json.loads(line)
        return cls(**fields | {"memos": memos}) if fields.pop("version") == _VERSION else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _files(folder: Path) -> dict[str, list[int]]:
    found = {path.name: path.stat() for path in folder.iterdir()}
    return {
        name: [status.st_size, status.st_mtime_ns, status.st_ino]
        for name, status in found.items()
        if name not in (UPDATE_NOTE_NAME, NAMES_NOTE_NAME, "lock.mdb")
    }


def _settings(identity: dict[str, Any]) -> dict[str, Any]:
    """A conversion's identity as it holds in any folder, with the codecs that it depends on."""
    versions = {"caffetools": __version__, "OpenCV": cv2.__version__, "Pillow": PIL.__version__}
    settings = identity | versions | {"simplejpeg": simplejpeg.__version__}
    settings["--label_db"] = bool(identity["--label_db"])
    return {name: settings[name] for name in settings.keys() - {"ROOT", "--mean_file", "--shard"}}


def _mean_digest(name: str, content: bytes) -> str:
    return f"{mean_format(name)} {_digest(content)}"


def write_notes(
    stages: list[Stage], identity: dict[str, Any], tally: Tally, memos: bytes, mean: Stage | None
) -> None:
    """Write --update's notes into the finished databases, before they are published."""
    records, label_records = ([tally.written, total] for total in checksum_totals(memos))
    counts = dataclasses.replace(tally, reused=tally.written).to_json() | {"stamps": ""}
    mean_digest = _mean_digest(mean.name, mean.output.read_bytes()) if mean else None
    main = stages[0].output
    note = _Note(records, _files(main), None, _settings(identity), counts, mean_digest, memos)
    for stage in stages[1:]:
        note.label_records = label_records
        _Note(label_records, _files(stage.output)).write(stage.output)
    note.write(main)


class Earlier(contextlib.ExitStack):
    """What lies at the outputs' places. It refuses to replace records that are not --update's."""

    def __init__(self, stages: list[Stage], options: ConvertOptions) -> None:
        super().__init__()
        self._options, self._stages = options, stages
        self._note, self._obstacle = self._examine(stages[0])
        if options.label_db:
            self._examine_labels(*stages)

    @property
    def seed(self) -> int | None:
        return self._note.settings.get("--seed") if self._note else None

    def _examine(self, stage: Stage) -> tuple[_Note | None, str]:
        place = stage.target
        if not place.exists() or (place.is_dir() and not any(place.iterdir())):
            return None, ""
        if not (place / UPDATE_NOTE_NAME).is_file():
            why = f"{stage.name} has no note of an earlier --update"
        elif not (note := _Note.read(place)):
            return None, f"{stage.name} {_DAMAGED}"
        elif note.files == _files(place) or note.records == _count_records(place):
            return note, ""
        else:
            why = f"Something else has changed {stage.name} since the last --update"
        if not self._options.overwrite:
            raise DatabaseError(f"{why}. Pass --overwrite to replace it by a full conversion.")
        return None, why

    def _examine_labels(self, main: Stage, stage: Stage) -> None:
        labels, why = self._examine(stage)
        found = labels.records if labels else None
        expected = self._note.label_records if self._note else None
        if found and found != expected and not self._obstacle and not self._options.overwrite:
            raise DatabaseError(
                f"{stage.name} exists, and does not hold the labels of {main.name}. "
                "Pass --overwrite to replace it."
            )
        if self._note and why:
            self._obstacle = why
        elif expected and found != expected:
            self._obstacle = f"{stage.name} lacks the earlier labels"

    def memory(self, identity: dict[str, Any]) -> Memory:
        """The records that may be reused. A warning says why, if there are some that may not."""
        if self._note and not self._obstacle:
            before, now = (
                {name: value for name, value in sorted(settings.items()) if name not in _HARMLESS}
                for settings in (self._note.settings, _settings(identity))
            )
            self._obstacle = describe_changes(before, now)
        if self._obstacle:
            log.warning("%s, so all images are converted.", self._obstacle)
        if self._obstacle or not self._note:
            return Memory()
        readers = [self.enter_context(Reader(stage.target)) for stage in self._stages]
        return Memory(self._note.memos, readers)

    def tally_if_current(self, identity: dict[str, Any], plan: FileSource) -> Tally | None:
        """What the last run counted, if a new one would write the very same outputs."""
        note, mean = self._note, self._options.mean_file
        if not note or self._obstacle or note.settings != _settings(identity):
            return None
        if mean and not (
            os.path.isfile(mean) and note.mean == _mean_digest(str(mean), Path(mean).read_bytes())
        ):
            return None
        for index, (_, stamp, *_) in zip(plan.order, MEMO.iter_unpack(note.memos), strict=True):
            if not stamp or stamp != strict_stamp(plan.entries.stamps(index)):
                return None
        return Tally.from_json(note.tally)


def _count_records(database: Path) -> list[int] | None:
    count = total = 0
    try:
        with Reader(database) as reader:
            for keys, values in ReaderViews(reader).chunks():
                count += len(keys)
                total += sum(map(checksum, keys, values))
    except DatabaseError:
        return None
    return [count, total]
