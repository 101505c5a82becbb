"""Writing the parts, their class names and their note."""

from pathlib import Path

import numpy as np

from caffetools._base.outputs import ANY_FILE, Outputs
from caffetools._base.types import Array, Progress
from caffetools._base.wording import first_few, log
from caffetools._formats.files import sha256_of
from caffetools._formats.label_maps import serialize_label_map
from caffetools._formats.lists.entry_lines import lines_of
from caffetools._formats.lists.image_list import ImageList
from caffetools._formats.lists.labels_file import read_class_names
from caffetools._formats.lists.writing import LABEL_MAP_NAME, LABELS_NAME, write_class_names
from caffetools._formats.pairs import Paired
from caffetools._formats.recognise import open_dataset_sink
from caffetools._formats.recordio import RecordIoSink
from caffetools._formats.sink import Sink, Writing
from caffetools._formats.source import Names, Source
from caffetools._formats.wrappers import Selected
from caffetools._jobs.split.dealing import LEFT_OUT
from caffetools._jobs.split.note import NAME, Note, Settings
from caffetools._jobs.split.opening import Whole
from caffetools._jobs.split.options import SplitOptions
from caffetools._jobs.split.out_dir import RECORDIO, OutDir
from caffetools._jobs.split.placing import Placement
from caffetools._pipeline.loop import from_offset
from caffetools._pipeline.transfer import write_unchanged


class PartsWriter:
    """It claims every output at once, so that an obstacle shows before the long work."""

    def __init__(
        self,
        whole: Whole,
        label_db: Source | None,
        out_dir: OutDir,
        outputs: Outputs,
        options: SplitOptions,
    ) -> None:
        self._whole, self._label_db = whole, label_db
        self._out_dir, self._options = out_dir, options
        # The first to be claimed is the last to be published.
        self._note = outputs.claim(out_dir.path(NAME), ANY_FILE).output
        self._texts: dict[str, Path] = {}
        self._sinks: dict[str, Sink] = {}
        if whole.entries is not None:
            for file in out_dir.files:
                self._texts[file] = outputs.claim(out_dir.path(file), ANY_FILE).output
        else:
            for _, records, labels in out_dir.places:
                self._sinks[records] = self._open_sink(outputs, records, whole.source)
                if labels and label_db is not None:
                    self._sinks[labels] = self._open_sink(outputs, labels, label_db)
        out_dir.retire_stale(outputs)

    def _open_sink(self, outputs: Outputs, name: str, like: Source) -> Sink:
        options, path = self._options, self._out_dir.path(name)
        outside = [each for each in (options.source, options.label_db) if each]
        writing = Writing(outside, class_names=like.class_names)
        if name.endswith(RECORDIO):
            return RecordIoSink(outputs, path)
        return open_dataset_sink(outputs, path, writing, backend=None, like=like.storage.format)

    def write(self, placement: Placement, total: int) -> None:
        """`total` counts the records of all parts."""
        written = 0
        for part, records, labels in self._out_dir.places:
            indices = np.flatnonzero(np.isin(placement.parts, part.numbers))
            if (entries := self._whole.entries) is not None:
                self._write_list(entries, indices, placement, self._texts[records])
            else:
                sinks = [self._sinks[name] for name in (records, labels) if name]
                progress = from_offset(self._options.progress, written, total)
                self._write_dataset(indices, sinks, progress)
            written += len(indices)
        names, label_map = self._whole.source.class_names or {}, self._whole.label_map
        if LABELS_NAME in self._texts:
            write_class_names(self._texts[LABELS_NAME], names)
            self._warn_of_renumbering(LABELS_NAME, names)
        if label_map:
            self._texts[LABEL_MAP_NAME].write_bytes(serialize_label_map(label_map.items))
            self._warn_of_renumbering(LABEL_MAP_NAME, names)
        self._write_note(placement)

    def _write_list(
        self, entries: ImageList, indices: Array, placement: Placement, path: Path
    ) -> None:
        if not entries.lines:  # a folder is sorted by class, and Caffe trains in the list's order
            indices = indices[np.argsort(placement.records["path"][indices], kind="stable")]
        with path.open("wb") as file:
            file.writelines(lines_of(entries, indices.data, self._whole.source.where))

    def _write_dataset(self, indices: Array, sinks: list[Sink], progress: Progress) -> None:
        source, jobs = self._whole.source, self._options.jobs
        whole = source if self._label_db is None else Paired(source, self._label_db)
        write_unchanged(Selected(whole, indices), sinks, jobs=jobs, progress=progress)

    def _warn_of_renumbering(self, file_name: str, names: Names) -> None:
        """A new class shifts the numbers of those that sort behind it."""
        path = self._out_dir.folder / file_name
        if self._out_dir.note is None or not path.is_file():
            return
        numbers = {name: label for label, name in names.items()}
        old = read_class_names(path).names
        moved = [name for label, name in old.items() if numbers.get(name, label) != label]
        if moved:
            log.warning(
                "These classes have other numbers than in the last run: %s. "
                "A --labels_file with the old order, and new classes last, keeps the numbers.",
                first_few(moved),
            )

    def _write_note(self, placement: Placement) -> None:
        texts = self._texts
        files = {
            name: sha256_of(texts[name]) if name in texts else None for name in self._out_dir.files
        }
        present = int((placement.parts != LEFT_OUT).sum())
        settings, path = Settings.of(self._options), self._out_dir.folder / NAME
        note = Note(path, settings, files, present, placement.remembered())
        note.write(self._note, placement.remembered_looks())
