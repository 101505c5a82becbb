"""Outputs whose unfinished work is saved now and then, and outlives a run that is stopped."""

import functools
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from caffetools._base.outputs import Input, Kind, Outputs
from caffetools._base.staging import Stage, sync
from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.sink import ResumableSink, Sink
from caffetools._formats.source import Source
from caffetools._pipeline.checkpoint import (
    Checkpoint,
    checkpoint_path,
    is_marked,
    load_checkpoint,
    mark,
    save_checkpoint,
)
from caffetools._pipeline.identity import describe_changes
from caffetools._pipeline.update_index import MEMO
from caffetools.errors import CaffeToolsError

FIRST_CHECKPOINT_SECONDS = 1.0  # the interval doubles from this to the next
LAST_CHECKPOINT_SECONDS = 30.0


class ResumableOutputs(Outputs):
    """The checkpoint lies with the first output that is claimed with `resumes`, if there is one."""

    def __init__(self, *inputs: Input, overwrite: bool, resume: bool) -> None:
        super().__init__(*inputs, overwrite=overwrite)
        self.state = Checkpoint({})
        self._resume = resume
        self._stages: list[Stage] = []
        self._has_started = False
        self._memos: list[bytes] = []  # those that are not in the stage yet
        self._interval = FIRST_CHECKPOINT_SECONDS
        self._due = 0.0

    def claim(
        self, path: StrPath, kind: Kind, *, outside: Iterable[StrPath] = (), resumes: bool = False
    ) -> Stage:
        stage = super().claim(path, kind, outside=outside, resumes=resumes)
        if resumes:
            self._stages.append(stage)
            self.push(functools.partial(self._release, stage))
        return stage

    @functools.cached_property
    def saved(self) -> Checkpoint | None:
        """Under --resume, what the interrupted run had done."""
        return load_checkpoint(self._stages[0]) if self._resume and self._stages else None

    def start(self, settings: dict[str, Any], source: Source) -> None:
        """Go on from the checkpoint, which must be of the same run, or clear away what is there."""
        self.state = self.saved or Checkpoint(settings)
        changes = describe_changes(self.state.settings, settings)
        if changes := changes or self.state.tally.changed_files(source):
            raise CaffeToolsError(
                f"Cannot resume {self._stages[0].name}: {changes}. "
                "Leave out --resume to start again."
            )
        if self.saved and not all(is_marked(stage, self.state) for stage in self._stages):
            log.warning("Part of the work so far is gone, so the conversion starts again.")
            self.state = Checkpoint(settings)
        self._has_started = True
        if not self.state.positions:
            self._clear()
        elif self._memo_file.exists():  # it may hold some from after the checkpoint
            os.truncate(self._memo_file, self.state.tally.done * MEMO.size)
        self._due = time.monotonic() + self._interval

    def _clear(self) -> None:
        for stage in self._stages:
            checkpoint_path(stage).unlink(missing_ok=True)
            stage.clear()
            mark(stage, self.state)

    def save_if_due(self, sinks: Sequence[Sink], memos: list[bytes]) -> None:
        """Call it after each step, with the step's memos for --update."""
        self._memos += memos
        if not self._stages or time.monotonic() <= self._due:
            return
        self.state.positions = [
            sink.checkpoint() for sink in sinks if isinstance(sink, ResumableSink)
        ]
        if self._memos:
            self._save_memos()
            sync(self._memo_file)
        save_checkpoint(self._stages[0], self.state)
        self._interval = min(2 * self._interval, LAST_CHECKPOINT_SECONDS)
        self._due = time.monotonic() + self._interval

    def memos(self) -> bytes:
        """The memos of all the records, also of those from before an interruption."""
        self._save_memos()
        return self._memo_file.read_bytes()

    @property
    def _memo_file(self) -> Path:
        return self._stages[0].folder / "memos"

    def _save_memos(self) -> None:
        with self._memo_file.open("ab") as file:
            file.writelines(self._memos)
        self._memos.clear()

    def publish(self) -> None:
        if self._stages:
            self.check()
            checkpoint_path(self._stages[0]).unlink(missing_ok=True)
        super().publish()

    def _release(self, stage: Stage, kind: type[BaseException] | None, *details: object) -> None:
        """A run that fails by itself would fail again, so only --resume keeps its work."""
        is_interrupted = kind is not None and not issubclass(kind, Exception)
        is_worth_keeping = is_interrupted or self._resume or not self._has_started
        keeps = is_worth_keeping and checkpoint_path(self._stages[0]).exists()
        stage.close(keep=keeps and stage.output.exists())
        if keeps and self._has_started and stage is self._stages[0]:
            log.warning("The work so far is kept in %s. --resume continues it.", stage.folder)
