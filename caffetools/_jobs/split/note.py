"""The note in OUT_DIR, which remembers the part of every record that was ever placed there.

It is a zip file: `note.json` has the version and the settings, `records` has an IDENTITY row for
each record, and under --similar `looks` has each one's perceptual hash.
"""

import contextlib
import dataclasses
import json
import re
import shlex
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._base.types import Array
from caffetools._jobs.split.identities import IDENTITY
from caffetools._jobs.split.options import SplitOptions
from caffetools.errors import FormatError

NAME = ".caffetools_split"

_VERSION = 1
_OWN_FILE = re.compile(r"(fold[0-9]+/)?(train|val|test)(_labels)?(\.\w+)?|label(s|map)\.\w+")
_LOOK_BYTES = 161
_ROWS_AT_ONCE = 50_000


@dataclasses.dataclass
class Settings:
    """What has to stay the same for parts to be updated."""

    fractions: list[float] | None
    folds: int | None
    group: str | None
    similar: bool

    @classmethod
    def of(cls, options: SplitOptions) -> "Settings":
        fractions = None if options.fractions is None else list(options.fractions)
        return cls(fractions, options.folds, options.group, options.similar)

    def __str__(self) -> str:
        """As flags."""
        flags = [f"--folds {self.folds}"]
        if self.fractions:
            flags = ["--fractions " + ",".join(map(str, self.fractions))]
        if self.group is not None:
            flags.append(f"--group {shlex.quote(self.group)}")
        if self.similar:
            flags.append("--similar")
        return " ".join(flags)


@dataclasses.dataclass
class Note:
    path: Path
    settings: Settings
    files: dict[str, str | None]  # what was written, from OUT_DIR, with a text file's SHA-256
    present: int  # the first so many records are in the parts; the others have left
    records: Array

    def looks_of(self, is_wanted: Array) -> Iterator[bytes]:
        """The perceptual hashes of some of the records, a few at a time."""
        with _reading(self.path) as archive, archive.open("looks") as file:
            for start in range(0, len(is_wanted), _ROWS_AT_ONCE):
                wanted = is_wanted[start : start + _ROWS_AT_ONCE]
                looks = np.frombuffer(file.read(len(wanted) * _LOOK_BYTES), np.uint8)
                yield looks.reshape(len(wanted), _LOOK_BYTES)[wanted].tobytes()

    def write(self, place: Path, looks: Iterable[bytes]) -> None:
        header = {"version": _VERSION, **vars(self.settings)}
        header |= {"files": self.files, "present": self.present}
        members: dict[str, Iterable[Any]] = {
            "note.json": [json.dumps(header, indent=1).encode()],
            "records": [self.records.view(np.uint8)],
            "looks": looks,
        }
        with zipfile.ZipFile(place, "w") as archive:
            for name, pieces in members.items():
                # A ZipInfo has a fixed date, so that the same parts give the same bytes.
                with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as file:
                    file.writelines(pieces)


def read_split_note(out_dir: Path) -> Note | None:
    path = out_dir / NAME
    if not path.is_file():
        return None
    with _reading(path) as archive:
        header = json.loads(archive.read("note.json"))
        if header["version"] != _VERSION:
            raise FormatError(
                f"{path} is of version {header['version']}, which a later caffetools wrote. "
                "Upgrade, or pass --overwrite to split afresh."
            )
        settings = Settings(*(header[field.name] for field in dataclasses.fields(Settings)))
        records = np.frombuffer(archive.read("records"), IDENTITY)
        shares = settings.folds or len(settings.fractions or ())
        if not np.isin(records["part"], range(shares)).all():
            raise ValueError("a record has no part")
        if not len(records) or not all(map(_OWN_FILE.fullmatch, header["files"])):
            raise ValueError("it names no records, or a file that is no part")
        return Note(path, settings, dict(header["files"]), int(header["present"]), records)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except FormatError:
        raise
    except (
        zipfile.BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RuntimeError,
    ) as error:
        raise FormatError(
            f"{path} is damaged ({error}), so it cannot tell where the records were. "
            "Restore it, or pass --overwrite to split afresh."
        ) from None
