"""What goes into OUT_DIR, and what may be replaced there. Other files in it are left alone."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffetools._base.outputs import ANY_FILE, Outputs
from caffetools._base.types import Array
from caffetools._base.wording import first_few, log
from caffetools._formats.files import sha256_of
from caffetools._formats.lists.writing import LABEL_MAP_NAME, LABELS_NAME
from caffetools._formats.recognise import FORMATS
from caffetools._formats.recordio import RecordIoSink
from caffetools._formats.source import Source
from caffetools._jobs.split.dealing import LEFT_OUT
from caffetools._jobs.split.identities import whole_identities
from caffetools._jobs.split.note import NAME, Note, Settings, read_split_note
from caffetools._jobs.split.opening import Whole
from caffetools._jobs.split.options import Part, SplitOptions
from caffetools.db._writer import DATABASE
from caffetools.errors import CaffeToolsError, FormatError

RECORDIO = ".rec"
_INDEX = ".idx"


class PartFiles(NamedTuple):
    """Where a part goes, from OUT_DIR."""

    part: Part
    records: str
    labels: str | None


class OutDir:
    def __init__(self, whole: Whole, label_db: Source | None, options: SplitOptions) -> None:
        self.folder = Path(options.out_dir)
        self._options = options
        ending = ".txt" if whole.entries is not None else _ending(whole.source)
        labels = None if label_db is None else "_labels" + _ending(label_db)
        self.places = [
            PartFiles(part, part.name + ending, labels and part.name + labels)
            for part in options.parts
        ]
        self.files = [name for place in self.places for name in place[1:] if name]
        if ending == RECORDIO:
            self.files += [part.name + _INDEX for part in options.parts]
        if whole.label_map:
            self.files.append(LABEL_MAP_NAME)
        elif whole.source.image_files is not None and whole.source.class_names:
            self.files.append(LABELS_NAME)
        self.files = [name for name in self.files if not self._is_labels_file(name)]
        self._earlier = self._read_note()
        self.note = self._note_to_go_by()
        if not options.overwrite:
            self._check_replaceable()

    def path(self, name: str) -> str:
        return os.path.join(self._options.out_dir, name)

    def _read_note(self) -> Note | None:
        if os.path.exists(self.folder) and not self.folder.is_dir():
            raise CaffeToolsError(f"{self.folder} is a file. Name a folder for the parts.")
        try:
            return read_split_note(self.folder)
        except FormatError:
            if self._options.overwrite:
                return None
            raise

    def _note_to_go_by(self) -> Note | None:
        note, options = self._earlier, self._options
        if note is None or (options.overwrite and not options.update):
            return None
        if note.settings == Settings.of(options):
            return note
        if options.overwrite:
            log.warning("%s was split with other flags, so its parts are not kept.", self.folder)
            return None
        raise CaffeToolsError(
            f"{self.folder} was split with {note.settings}, and other fractions, folds or groups "
            "would move images between its parts. Repeat those flags, or pass --overwrite to "
            "split afresh."
        )

    def _check_replaceable(self) -> None:
        written = self._earlier.files if self._earlier else {}
        for name in self.files:
            path = self.folder / name
            if name not in written and _holds_something(path):
                without = f", and there is no {NAME} to update it by" if not written else ""
                raise CaffeToolsError(
                    f"{self.path(name)} exists{without}. Pass --overwrite to replace it."
                )
            if written.get(name) and path.is_file() and sha256_of(path) != written[name]:
                raise CaffeToolsError(
                    f"{self.path(name)} has been edited since the split. --update --overwrite "
                    "writes it anew, with every record in its old part."
                )
        if stale := self._stale():
            raise CaffeToolsError(
                f"{self.folder} has {first_few(stale)}, which this run would not keep in step. "
                "Repeat the first run's flags, or pass --update --overwrite to remove that."
            )

    def _stale(self) -> list[str]:
        """What an earlier run wrote, and this one will not."""
        names = self._earlier.files if self._earlier else {}
        others = (name for name in names if name not in self.files)
        return [n for n in others if (self.folder / n).exists() and not self._is_labels_file(n)]

    def _is_labels_file(self, name: str) -> bool:
        """A rerun may take its classes from the file that is there, which then stays."""
        given = self._options.labels_file
        is_own = given is not None and os.path.realpath(given) == os.path.realpath(self.path(name))
        return is_own and name in (LABELS_NAME, LABEL_MAP_NAME)

    def check_same_parts(self, records: Array) -> None:
        """Without --update, a rerun may only write what is there already."""
        if self.note is None or self._options.update:
            return
        ours, theirs = records[records["part"] != LEFT_OUT], self.note.records[: self.note.present]
        if not np.array_equal(_as_set(ours), _as_set(theirs)):
            raise CaffeToolsError(
                f"{self.folder} holds other parts than this run would make. --update keeps its "
                "records where they are and adds the new ones; --overwrite splits afresh."
            )

    @contextlib.contextmanager
    def tidying(self) -> Iterator[None]:
        """Afterwards, remove the folders that a failed run made or an old fold has left empty."""
        names = [*self.files, *(self._earlier.files if self._earlier else ())]
        folds = {(self.folder / name).parent for name in names} - {self.folder}
        new = [folder for folder in (self.folder, *self.folder.parents) if not folder.exists()]
        try:
            yield
        finally:
            for folder in [*folds, *new]:
                with contextlib.suppress(OSError):
                    folder.rmdir()

    def retire_stale(self, outputs: Outputs) -> None:
        for name in self._stale():
            outputs.retire(self.path(name), DATABASE if (self.folder / name).is_dir() else ANY_FILE)


def _ending(source: Source) -> str:
    """The extension of the source's own format, with its dot. A database has none."""
    if RecordIoSink.takes_part_of(source):
        return RECORDIO
    known = FORMATS.get(source.storage.format)
    if known and known.sink and known.extensions:
        return "." + next(iter(known.extensions))
    if not source.codec.holds_values:
        log.warning("The format of %s cannot be written, so its parts are LMDBs.", source.name)
    return ""


def _holds_something(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists() and path.stat().st_size > 0


def _as_set(records: Array) -> Array:
    return np.sort(whole_identities(records) + records["part"].astype(np.uint64))
