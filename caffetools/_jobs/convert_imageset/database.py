"""The writer's part: converted chunks into one database and its companions, with checkpoints."""

import dataclasses
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from caffetools._base.outputs import Outputs, naming_write_errors
from caffetools._base.parallel import map_spans
from caffetools._base.staging import Stage, sync
from caffetools._base.wording import log
from caffetools._formats.images import FileSource
from caffetools._jobs.convert_imageset.options import ConvertOptions
from caffetools._jobs.convert_imageset.records import Converter
from caffetools._pipeline.checkpoint import (
    Checkpoint,
    checkpoint_path,
    describe_changes,
    is_marked,
    load_checkpoint,
    mark,
    run_id,
    save_checkpoint,
)
from caffetools._pipeline.tally import Tally
from caffetools._pipeline.update import Earlier, write_notes
from caffetools._pipeline.update_index import MEMO
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._shards import ShardNote, read_note, write_note
from caffetools.db._store import StoreWriter
from caffetools.db._writer import DATABASE, open_store_writer
from caffetools.errors import CaffeToolsError, FormatError
from caffetools.io._mean import MEAN, mean_format, serialize_mean

FIRST_CHECKPOINT_SECONDS = 1.0  # the interval doubles from this to the next
LAST_CHECKPOINT_SECONDS = 30.0


class Conversion:
    """Holds the outputs of one database's conversion from the first check to their publication."""

    def __init__(self, options: ConvertOptions) -> None:
        self._options = options
        self._databases: list[Stage] = []
        self._writers: list[StoreWriter] = []
        self._started = False
        self._outputs = Outputs(overwrite=options.overwrite)
        self._memos: list[bytes] = []  # those that are not in the stage yet
        self.earlier: Earlier | None = None
        # Under --update, it is `Earlier` that asks for --overwrite.
        kind = dataclasses.replace(DATABASE, is_dataset=not options.update)
        try:
            for path in options.databases:
                self._databases.append(self._outputs.claim(path, kind, resumes=True))
            if options.update:
                self.earlier = self._outputs.enter_context(Earlier(self._databases, options))
            self._mean = self._outputs.claim(options.mean_file, MEAN) if options.mean_file else None
            self.saved = load_checkpoint(self._databases[0]) if options.resume else None
        except BaseException as error:
            self.__exit__(type(error))
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        for writer in self._writers:
            writer.close()
        resumable = bool(self._databases) and checkpoint_path(self._databases[0]).exists()
        interrupted = kind is not None and not issubclass(kind, Exception)
        keep = resumable and (interrupted or self._options.resume or not self._started)
        for stage in self._databases:
            stage.close(keep=keep and stage.output.exists())
        self._outputs.close()
        if keep and self._started:
            folder = self._databases[0].folder
            log.warning("The work so far is kept in %s. --resume continues it.", folder)

    def write(
        self, converter: Converter, settings: dict[str, Any], observe: Callable[[Tally], None]
    ) -> Checkpoint:
        """Convert all that is left. `observe` sees each step's tally, and may raise to stop."""
        shard = self._options.part
        settings = {
            **settings,
            "--mean_file": converter.with_mean,
            "--shard": shard and f"{shard[0]}/{shard[1]}",
        }
        state = self._start(settings, converter.plan)
        log.info("Opened %s %s", self._options.backend, self._options.database)
        observe(state.tally)
        interval = FIRST_CHECKPOINT_SECONDS
        due = time.monotonic() + interval
        remaining = range(state.tally.done, len(converter.plan))
        with (
            naming_write_errors(self._options.database),
            map_spans(converter.convert, remaining, jobs=self._options.jobs) as chunks,
        ):
            for chunk in chunks:
                observe(chunk.tally)
                if chunk.failure:
                    raise FormatError(chunk.failure)
                for writer, records in zip(self._writers, (chunk.records, chunk.label_records)):  # noqa: B905
                    writer.put_many(records)
                state.tally.merge(chunk.tally)
                state.sums.merge(chunk.sums)
                self._memos += chunk.memos
                if time.monotonic() > due:
                    self._checkpoint(state)
                    interval = min(2 * interval, LAST_CHECKPOINT_SECONDS)
                    due = time.monotonic() + interval
        return state

    def publish(self, state: Checkpoint) -> None:
        options, main = self._options, self._databases[0]
        with naming_write_errors(options.database):
            for writer in self._writers:
                writer.finish()
            if options.part:
                details = {"settings": state.settings, "tally": state.tally.to_json()}
                note = ShardNote(*options.part, run_id(state.settings), details)
                for stage in self._databases:
                    write_note(stage.output, note)
        if self._mean:
            log.info("Write to %s", self._mean.name)
            content = serialize_mean(state.sums.mean(), mean_format(self._mean.name))
            with naming_write_errors(self._mean.name):
                self._mean.output.write_bytes(content)
        if self.earlier:
            self.earlier.close()
            with naming_write_errors(options.database):
                memos = self._save_memos().read_bytes()
                write_notes(self._databases, state.settings, state.tally, memos, self._mean)
        self._outputs.check()
        checkpoint_path(main).unlink(missing_ok=True)
        self._outputs.publish()

    def _start(self, settings: dict[str, Any], plan: FileSource) -> Checkpoint:
        state = self.saved or Checkpoint(settings)
        if changes := describe_changes(state.settings, settings) or state.tally.changed_files(plan):
            raise CaffeToolsError(
                f"Cannot resume {self._options.database}: {changes}. "
                "Leave out --resume to start again."
            )
        if self.saved and not all(is_marked(stage, state) for stage in self._databases):
            log.warning("Part of the work so far is gone, so the conversion starts again.")
            state = Checkpoint(settings)
        self._started = True
        if state.last_key is None:
            checkpoint_path(self._databases[0]).unlink(missing_ok=True)
        for stage in self._databases:
            if state.last_key is None:
                stage.clear()
                mark(stage, state)
            self._writers.append(open_store_writer(stage, self._options.backend, state.last_key))
        if self.earlier:
            os.truncate(self._save_memos(), state.tally.done * MEMO.size)
        return state

    def _save_memos(self) -> Path:
        path = self._databases[0].folder / "memos"
        with path.open("ab") as file:
            file.writelines(self._memos)
        self._memos.clear()
        return path

    def _checkpoint(self, state: Checkpoint) -> None:
        for writer in self._writers:
            writer.checkpoint()
        if self.earlier:
            sync(self._save_memos())
        state.last_key = self._writers[0].last_key
        save_checkpoint(self._databases[0], state)


def finished_tally(options: ConvertOptions, settings: dict[str, Any]) -> Tally | None:
    """What an earlier run counted, if it finished this very shard. Only shards keep a note."""
    tally = None
    for path in options.databases:
        note = read_note(Path(path))
        if not note or (note.index, note.count) != options.part:
            return None
        if describe_changes(note.details["settings"], settings):
            return None
        tally = Tally.from_json(note.details["tally"])
        with Reader(path) as reader:
            if ReaderViews(reader).known_count not in (None, tally.written):
                return None
    return tally
