"""Converting a plan into one database, with its label database, its mean and its notes."""

import dataclasses
from pathlib import Path
from typing import Any, Self

from caffetools._base.types import Progress
from caffetools._base.wording import log
from caffetools._formats.database import DatabaseSink
from caffetools._formats.images import FileSource
from caffetools._formats.names_note import write_names
from caffetools._formats.sink import Writing
from caffetools._formats.source import Names
from caffetools._pipeline.checkpoint import Checkpoint
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.conversion.update import Earlier, write_notes
from caffetools._pipeline.identity import describe_changes, run_id
from caffetools._pipeline.loop import Changes, Workers, write_records
from caffetools._pipeline.making import Maker
from caffetools._pipeline.mean_file import write_mean
from caffetools._pipeline.resumable import ResumableOutputs
from caffetools._pipeline.tally import Tally
from caffetools._pipeline.watch import Watch
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._shards import ShardNote, read_note, write_note
from caffetools.db._writer import DATABASE
from caffetools.io._mean import MEAN

NamesOfDatabases = list[Names | None]  # for the database, and for its label database


@dataclasses.dataclass(frozen=True)
class Conversion:
    """All that is decided before the first record is written."""

    plan: FileSource
    maker: Maker
    identity: dict[str, Any]
    with_mean: bool


class Databases(ResumableOutputs):
    """Holds the outputs of one conversion, from the first check to their publication."""

    def __init__(self, options: ConvertOptions, names: NamesOfDatabases) -> None:
        super().__init__(overwrite=options.overwrite, resume=options.resume)
        self._options, self._names = options, names

    def __enter__(self) -> Self:
        try:
            self._claim_all()
        except BaseException as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise
        return self

    def _claim_all(self) -> None:
        options = self._options
        # Under --update, it is `Earlier` that asks for --overwrite.
        kind = dataclasses.replace(DATABASE, is_dataset=not options.update)
        self._sinks = [
            DatabaseSink(self, path, options.backend, Writing(class_names=own, resumes=True), kind)
            for path, own in zip(options.databases, self._names, strict=False)
        ]
        stages = [sink.stage for sink in self._sinks]
        self.earlier = self.enter_context(Earlier(stages, options)) if options.update else None
        self._mean = self.claim(options.mean_file, MEAN) if options.mean_file else None

    @property
    def earlier_seed(self) -> int | None:
        """The seed of the run which this one resumes or updates."""
        if self.saved:
            return self.saved.settings.get("--seed")
        return self.earlier.seed if self.earlier else None

    def fill(self, conversion: Conversion, watch: Watch, progress: Progress) -> Checkpoint:
        """Convert all that is left."""
        options, shard = self._options, self._options.part
        settings = conversion.identity | {
            "--mean_file": conversion.with_mean,
            "--shard": shard and f"{shard[0]}/{shard[1]}",
        }
        self.start(settings, conversion.plan)
        log.info("Opened %s %s", options.backend, options.database)
        return write_records(
            conversion.plan,
            self._sinks,
            Changes(maker=conversion.maker, with_mean=conversion.with_mean),
            Workers(jobs=options.jobs, only_files=True),
            watch=watch,
            progress=progress,
            resumable=self,
            first_place=conversion.plan.offset,
        )

    def publish(self) -> None:
        state, stages = self.state, [sink.stage for sink in self._sinks]
        for sink in self._sinks:
            sink.finish()
        if self._options.part:
            details = {"settings": state.settings, "tally": state.tally.to_json()}
            note = ShardNote(*self._options.part, run_id(state.settings), details)
            for stage in stages:
                write_note(stage.output, note)
        if self._mean:
            write_mean(self._mean, state.sums)
        if self.earlier:
            self.earlier.close()
            write_notes(stages, state.settings, state.tally, self.memos(), self._mean)
        super().publish()


def finished_tally(options: ConvertOptions, identity: dict[str, Any]) -> Tally | None:
    """What an earlier run counted, if it finished this very shard. Only shards keep a note."""
    tally = None
    for path in options.databases:
        note = read_note(Path(path))
        if not note or (note.index, note.count) != options.part:
            return None
        if describe_changes(note.details["settings"], identity):
            return None
        tally = Tally.from_json(note.details["tally"])
        with Reader(path) as reader:
            if ReaderViews(reader).known_count not in (None, tally.written):
                return None
    return tally


def rename_classes(options: ConvertOptions, names: NamesOfDatabases, tally: Tally) -> None:
    """Write the class names into finished databases that stay. Other names change no record."""
    for path, own in zip(options.databases, names, strict=False):
        write_names(Path(path), own, tally.written)
