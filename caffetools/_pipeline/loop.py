"""The one loop that writes records: workers make and encode them, and this stores them in order."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from caffetools._base.parallel import CHUNK_BYTES, map_ordered, map_spans, resolve_jobs
from caffetools._base.types import Buffer, Progress, no_progress
from caffetools._formats.access import require_all_read
from caffetools._formats.chunks import Chunk
from caffetools._formats.relabelled import Relabelling
from caffetools._formats.sink import ResumableSink, RowKeys, Sink
from caffetools._formats.source import Source
from caffetools._pipeline.checkpoint import Checkpoint
from caffetools._pipeline.making import Maker
from caffetools._pipeline.resumable import ResumableOutputs
from caffetools._pipeline.step import Encoder, Step, Work
from caffetools._pipeline.watch import Watch
from caffetools.errors import FormatError

_MOST_THREADS = 4
_FEWEST_FILES = 200
_FILES_SAMPLED = 16
_PHOTO_BYTES = 32 << 10

Rekey = Callable[[Sequence[Buffer], int], list[bytes]]
"""New keys for these, given how many records were written before them."""


class _Computed:
    """Records that exist only as they are written, such as a net's results."""

    def __init__(self, name: str, chunks: Iterable[Chunk], count: int | None) -> None:
        self.name, self.free_size = name, count
        self._chunks = chunks
        self._latest: tuple[int, Chunk] | None = None

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        for chunk in self._chunks:
            self._latest = start, chunk
            yield chunk
            start += len(chunk)

    def where(self, index: int) -> str:
        """Only the latest chunk is kept, which is why `write_computed` uses one job."""
        assert self._latest is not None
        start, chunk = self._latest
        return chunk.where(index - start)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Changes:
    """What happens to records on their way."""

    maker: Maker | None = None
    relabelling: Relabelling | None = None
    rekeys: Sequence[Rekey] = ()  # one for each output
    with_mean: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Workers:
    jobs: int | None = 1
    only_files: bool = False  # each worker then takes its own share of the source
    scheduler: str | None = None


def write_records(
    source: Source | _Computed,
    sinks: Sequence[Sink],
    changes: Changes = Changes(),
    workers: Workers = Workers(),
    *,
    watch: Watch | None = None,
    progress: Progress = no_progress,
    resumable: ResumableOutputs | None = None,
    first_place: int = 0,
) -> Checkpoint:
    """Fill the first sink with the records, and any second one with their targets.

    The job then calls `finish` on each. Without a `watch`, the first bad record ends the run.
    `first_place` is where a shard starts in the whole that `watch` knows.
    """
    watch = watch or Watch(source.where)
    state = resumable.state if resumable else Checkpoint({})
    _start(sinks, state, source.free_size if watch.is_strict else None)
    watch.observe(state.tally)
    encoders = [Encoder(sink.encode, sink.loses) for sink in sinks]
    work = Work(encoders, changes.maker, changes.relabelling, changes.with_mean)
    with _steps(source, work, workers, state.tally.done, first_place) as steps:
        for step in steps:
            watch.observe(step.tally)
            watch.note_losses(step.losses)
            if step.failure:
                raise FormatError(step.failure)
            if step.places:
                _store(step, sinks, changes.rekeys, state.tally.written, watch)
            if changes.relabelling and step.relabelling:
                changes.relabelling.merge(step.relabelling)
            # The watch's tally spans all shards, and counts the step that ends a run. This one
            # has only what these sinks hold.
            state.tally.merge(step.tally)
            state.sums.merge(step.sums)
            if resumable:
                resumable.save_if_due(sinks, step.memos)
            progress(state.tally.done, source.free_size)
    require_all_read(source.name, source.free_size, state.tally.done)
    return state


def write_computed(
    name: str,
    chunks: Iterable[Chunk],
    count: int | None,
    sinks: Sequence[Sink],
    progress: Progress = no_progress,
) -> None:
    """Write records that come from no Source, and finish the sinks. `name` is for messages."""
    write_records(_Computed(name, chunks, count), sinks, workers=Workers(jobs=1), progress=progress)
    for sink in sinks:
        sink.finish()


def from_offset(progress: Progress, offset: int, total: int) -> Progress:
    """For one of several runs that the user sees as one."""
    return lambda done, _: progress(offset + done, total)


def _start(sinks: Sequence[Sink], state: Checkpoint, count: int | None) -> None:
    for number, sink in enumerate(sinks):
        if state.positions:
            assert isinstance(sink, ResumableSink), "only such a sink has left a checkpoint"
            sink.resume(state.positions[number], state.tally.written)
        else:
            sink.begin(count)


def _store(
    step: Step, sinks: Sequence[Sink], rekeys: Sequence[Rekey], written: int, watch: Watch
) -> None:
    for number, (sink, (keys, content)) in enumerate(zip(sinks, step.encoded, strict=True)):
        if rekeys and sink.needs_keys:
            keys = rekeys[number](keys, written)
        sink.write(RowKeys(keys, step.places, watch.where), content)


@contextlib.contextmanager
def _steps(
    source: Source | _Computed, work: Work, workers: Workers, done: int, first_place: int
) -> Iterator[Iterator[Step]]:
    """The steps after the first `done` records, in order, whoever works on them."""
    mapping: contextlib.AbstractContextManager[Iterator[Step]]
    if workers.scheduler:
        from caffetools._pipeline.cluster_steps import steps_on_cluster

        chunks = _placed(source.chunks(), done, first_place)
        mapping = steps_on_cluster(workers.scheduler, work, chunks)
    elif workers.only_files:
        assert isinstance(source, Source)
        take_span = functools.partial(_span_step, source, work, first_place)
        fork = _needs_processes(source, workers.jobs)
        mapping = map_spans(take_span, range(done, len(source)), jobs=workers.jobs, fork=fork)
    else:
        chunks = _placed(source.chunks(), done, first_place)
        mapping = map_ordered(lambda task: work(*task), chunks, jobs=workers.jobs)
    with mapping as steps:
        yield steps


def _needs_processes(files: Source, jobs: int | None) -> bool:
    """Threads spare copying each record between processes, but share the GIL.

    Decoding releases it, so a few threads do well on photos. Small images keep taking it.
    """
    if len(files) < _FEWEST_FILES:  # forking would take longer than it saves
        return False
    if resolve_jobs(jobs) > _MOST_THREADS:
        return True
    sample = files.take(range(0, len(files), len(files) // _FILES_SAMPLED))
    entries = filter(None, map(sample.codec.listed, sample.items))
    sizes = [listing.root.stamp(listing.paths[index])[0] for listing, index in entries]
    return sum(sizes) < len(sizes) * _PHOTO_BYTES


def _span_step(source: Source, work: Work, first_place: int, span: range) -> Step:
    return work(source.take(span), first_place + span.start, CHUNK_BYTES)


def _placed(chunks: Iterable[Chunk], done: int, first_place: int) -> Iterator[tuple[Chunk, int]]:
    """Each chunk with the place of its first record, without the first `done` records."""
    start = 0
    for chunk in chunks:
        if start >= done:
            yield chunk, first_place + start
        elif start + len(chunk) > done:
            yield chunk.select(range(done - start, len(chunk))), first_place + done
        start += len(chunk)
