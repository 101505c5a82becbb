"""--shards N: a folder of shards, written one after another here or side by side on a cluster."""

import contextlib
import dataclasses
import os
import shutil
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

from caffetools._analysis.pixel_sums import PixelSums
from caffetools._base.outputs import Outputs, check_replaceable
from caffetools._base.staging import BusyError, Stage, publish
from caffetools._base.types import Progress
from caffetools._base.wording import log
from caffetools._formats.database import DatabaseSource
from caffetools._formats.sink import ErrorLimit, TooManyErrors
from caffetools._pipeline.conversion.caffe_watch import CaffeWatch
from caffetools._pipeline.conversion.database import (
    Conversion,
    Databases,
    NamesOfDatabases,
    finished_tally,
    rename_classes,
)
from caffetools._pipeline.conversion.options import ConvertOptions
from caffetools._pipeline.conversion.plan import shard_of
from caffetools._pipeline.identity import describe_changes
from caffetools._pipeline.loop import from_offset
from caffetools._pipeline.mean import Summing, sum_records
from caffetools._pipeline.mean_file import write_mean
from caffetools._pipeline.tally import Tally
from caffetools._pipeline.watch import Watch
from caffetools.db._shards import read_note, shard_folders
from caffetools.db._writer import DATABASE
from caffetools.errors import DatabaseError, FormatError
from caffetools.io._mean import MEAN


@dataclasses.dataclass(frozen=True)
class _ShardTask:
    options: ConvertOptions
    conversion: Conversion
    names: NamesOfDatabases


class _SilentWatch(Watch):
    """In a shard's task, which only counts: the run that sees all shards names the bad images."""

    def __init__(self, task: _ShardTask) -> None:
        plan = task.conversion.plan
        self._limit = ErrorLimit(task.options.max_errors)
        super().__init__(lambda place: plan.where(place - plan.offset), self._limit)

    def observe(self, step: Tally) -> None:
        self.tally.merge(step)
        if self._limit.is_passed_by(self.tally.skipped_count + self.tally.damaged_count):
            raise TooManyErrors


def convert_to_shards(
    options: ConvertOptions,
    conversion: Conversion,
    names: NamesOfDatabases,
    *,
    an_image: Path,
    watch: CaffeWatch,
) -> None:
    count, sums = options.shards or 1, PixelSums()
    with Outputs(overwrite=options.overwrite) as cleanup:
        stages = []
        for path in options.databases:
            stage = Stage(path, keep_leftovers=True)
            stages.append(stage)
            cleanup.callback(_release, stage, stage.target.exists())
        mean = options.mean_file and cleanup.claim(options.mean_file, MEAN)
        folders = [_folder_for_shards(stage, options, conversion.identity) for stage in stages]
        tasks = [_task(options, conversion, names, folders, (i, count)) for i in range(count)]
        must_see = [an_image, *(stage.folder for stage in stages)]
        shards = [task.options.database for task in tasks]
        to_write = [path for path in shards if not os.path.exists(path)]
        results = _run(tasks, options.scheduler, must_see, len(conversion.plan), options.progress)
        for tally, shard_sums in cleanup.enter_context(contextlib.closing(results)):
            try:
                watch.observe(tally)
                if watch.tally.done == len(conversion.plan):
                    watch.require_records(options.database)
            except FormatError:
                # The folder must not pass for complete, but earlier runs' shards are not ours.
                if written := [path for path in to_write if os.path.exists(path)]:
                    shutil.rmtree(written[-1])
                raise
            sums.merge(shard_sums)
        ready = [stage for stage in stages if stage.output.exists()]
        if mean:
            write_mean(mean, sums)
            ready.append(mean)
        if ready:
            publish(ready[0], ready[1:])
        for stage in stages:
            stage.close()


def _release(stage: Stage, existed: bool) -> None:
    stage.close(keep=bool(shard_folders(stage.output)))
    if not existed:
        with contextlib.suppress(OSError):  # only if a failure left it empty
            stage.target.rmdir()


def _folder_for_shards(stage: Stage, options: ConvertOptions, settings: dict[str, Any]) -> Path:
    """The output itself, unless that holds a database to replace once all shards are done."""
    changes = _changes_since(stage.target, options, settings)
    complete = len(shard_folders(stage.target)) == options.shards
    if not _holds_only_shards(stage.target) or (options.overwrite and (changes or complete)):
        check_replaceable(stage, DATABASE, options.overwrite)
        if not _holds_only_shards(stage.output) or _changes_since(stage.output, options, settings):
            stage.clear()
        stage.output.mkdir(exist_ok=True)
        return stage.output
    if changes:
        raise DatabaseError(
            f"{stage.name} holds shards of another conversion: {changes}. "
            "Pass --overwrite to replace them."
        )
    stage.clear()
    return stage.target


def _holds_only_shards(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return set(folder.glob("[!.]*")) == set(shard_folders(folder))


def _changes_since(folder: Path, options: ConvertOptions, settings: dict[str, Any]) -> str:
    for shard in shard_folders(folder):
        if note := read_note(shard):
            before = {**note.details["settings"], "--shards": note.count}
            if changes := describe_changes(before, {**settings, "--shards": options.shards}):
                return changes
            if shard.name != _shard_name(note.index, note.count):
                return f"{shard.name} was not written by --shards"
    return ""


def _shard_name(index: int, count: int) -> str:
    return f"shard-{index:05d}-of-{count:05d}"


def _task(
    options: ConvertOptions,
    conversion: Conversion,
    names: NamesOfDatabases,
    folders: list[Path],
    shard: tuple[int, int],
) -> _ShardTask:
    database, *label_db = (str(folder / _shard_name(*shard)) for folder in folders)
    plan = shard_of(conversion.plan, *shard)
    own_options = dataclasses.replace(
        options,
        database=database,
        label_db=label_db[0] if label_db else None,
        mean_file=None,
        shard=shard,
        shards=None,
        scheduler=None,
        overwrite=True,  # one of a pair of shards may be there
        resume=True,
        jobs=1 if options.scheduler else options.jobs,  # Dask gives a task one thread
    )
    plan = plan.portable(None)[0] if options.scheduler else plan
    return _ShardTask(own_options, dataclasses.replace(conversion, plan=plan), names)


def _run(
    tasks: list[_ShardTask],
    scheduler: str | None,
    must_see: list[Path],
    total: int,
    progress: Progress,
) -> Generator[tuple[Tally, PixelSums]]:
    if scheduler:
        from caffetools._pipeline.cluster import Cluster

        with contextlib.closing(Cluster(scheduler)) as cluster:
            yield from cluster.map(
                _write_shard, tasks, must_see=must_see, progress=lambda done: progress(done, total)
            )
    else:
        for task in tasks:
            yield _write_shard(task, from_offset(progress, task.conversion.plan.offset, total))


def _write_shard(task: _ShardTask, progress: Progress) -> tuple[Tally, PixelSums]:
    """Write a shard, or read the results back from one that is finished."""
    size = len(task.conversion.plan)
    while not (finished := _finished_shard(task)):
        try:
            return _convert_shard(task, progress)
        except BusyError:  # a task of an earlier run has not stopped yet
            progress(0, size)
            time.sleep(0.5)
    progress(size, size)
    return finished


def _convert_shard(task: _ShardTask, progress: Progress) -> tuple[Tally, PixelSums]:
    watch = _SilentWatch(task)
    with Databases(task.options, task.names) as databases:
        saved = databases.saved
        wanted = task.conversion.identity | {"--mean_file": task.conversion.with_mean}
        if saved and (describe_changes(saved.settings, wanted) or _is_stale(saved.tally, task)):
            databases.saved = None
        try:
            state = databases.fill(task.conversion, watch, progress)
        except TooManyErrors:
            return watch.tally, PixelSums()  # the client names the bad images, and fails
        databases.publish()
    return state.tally, state.sums


def _is_stale(tally: Tally, task: _ShardTask) -> bool:
    if changes := tally.changed_files(task.conversion.plan):
        log.warning("%s is converted again: %s.", task.options.database, changes)
    return bool(changes)


def _finished_shard(task: _ShardTask) -> tuple[Tally, PixelSums] | None:
    options, required = task.options, task.conversion.maker.required
    if not (tally := finished_tally(options, task.conversion.identity)) or _is_stale(tally, task):
        return None
    rename_classes(options, task.names, tally)
    sums = PixelSums()
    if task.conversion.with_mean and required and tally.written:
        with DatabaseSource(os.fspath(options.database)) as source:
            summing = Summing(required.where, required.shape)
            sums = sum_records(source, summing, jobs=options.jobs).pixels
    return tally, sums
