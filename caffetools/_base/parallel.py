"""Ordered, bounded parallel maps, through which every job uses the cores.

Both maps are context managers, so no worker outlives the `with` block, nor the database pages
that it reads.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from caffetools._base.machine import usable_cores
from caffetools.errors import OptionError

if TYPE_CHECKING:
    from caffetools._base.forked_pool import ForkedPool

CHUNK_BYTES = 4 << 20
_CHUNK_SECONDS = 0.05

Task = TypeVar("Task")
Result = TypeVar("Result")


class SpanResult(Protocol):
    nbytes: int

    @property
    def done(self) -> int:
        """How many of the span's indices it covers, from the first."""


Span = TypeVar("Span", bound=SpanResult)


def resolve_jobs(jobs: int | None) -> int:
    """The number of workers: by default, the cores that this process may use."""
    if jobs is None:
        return usable_cores()
    if jobs < 1:
        raise OptionError(f"jobs must be at least 1, not {jobs}.")
    return jobs


def map_ordered(
    work: Callable[[Task], Result], tasks: Iterable[Task], *, jobs: int | None, fork: bool = False
) -> AbstractContextManager[Generator[Result]]:
    """Run `work` a few tasks ahead of the consumer. The caller sizes the tasks.

    It runs on threads, unless `fork`: for work that would keep taking the GIL.
    """
    workers = resolve_jobs(jobs)

    def results() -> Generator[Result]:
        with closing(_pool(work, workers, fork)) as pool:
            pending: deque[Callable[[], Result]] = deque()
            for task in tasks:
                pending.append(pool.submit(task))
                if len(pending) >= pool.window:
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()

    return closing(results())


def map_spans(
    work: Callable[[range], Span], indices: range, *, jobs: int | None, fork: bool = True
) -> AbstractContextManager[Generator[Span]]:
    """Run `work` over `indices`, in spans sized by their time and bytes.

    `work` stops early once it holds CHUNK_BYTES; the rest of its span is handed out again.
    """
    workers = resolve_jobs(jobs)

    def timed(span: range) -> tuple[Span, float]:
        started = time.perf_counter()
        return work(span), time.perf_counter() - started

    def results() -> Generator[Span]:
        with closing(_pool(timed, workers, fork)) as pool:
            pending: deque[tuple[range, Callable[[], tuple[Span, float]]]] = deque()
            waiting, size, window = indices, 1, pool.workers
            while waiting or pending:
                while waiting and len(pending) < window:
                    span, waiting = waiting[:size], waiting[size:]
                    pending.append((span, pool.submit(span)))
                span, collect = pending.popleft()
                chunk, seconds = collect()
                if rest := span[chunk.done :]:
                    pending.appendleft((rest, pool.submit(rest)))
                # Aim well under the byte limit, since handing out a remainder stalls the others.
                load = max(1.5 * chunk.nbytes / CHUNK_BYTES, seconds / _CHUNK_SECONDS, 0.25)
                size = max(1, int(chunk.done / load))
                window = pool.workers if chunk.nbytes > 4 * CHUNK_BYTES else pool.window
                yield chunk
                del chunk

    return closing(results())


class _Threads(Generic[Task, Result]):
    """With one worker, the consumer's own thread does the work."""

    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self, work: Callable[[Task], Result], workers: int) -> None:
        from concurrent.futures import ThreadPoolExecutor  # slow to load, for a model's start

        self.workers = workers
        self.window = 3 * workers if workers > 1 else 1
        self._work = work
        self._executor = ThreadPoolExecutor(workers)

    def submit(self, task: Task) -> Callable[[], Result]:
        if self.window == 1:
            return lambda: self._work(task)
        return self._executor.submit(self._work, task).result

    def close(self) -> None:
        # A generator that was left unfinished is closed at exit, when Python has ended the
        # threads and may have cleared any module's globals.
        if not self._is_finalizing():
            self._executor.shutdown(cancel_futures=True)


def _pool(
    work: Callable[[Task], Result], workers: int, fork: bool
) -> "_Threads[Task, Result] | ForkedPool[Task, Result]":
    if fork and workers > 1 and _may_fork():
        from caffetools._base.forked_pool import ForkedPool

        return ForkedPool(work, workers)
    return _Threads(work, workers)


def _may_fork() -> bool:
    """A child would inherit the locks that other threads hold, and a Pool's worker has none."""
    from multiprocessing import current_process

    alone = threading.active_count() == 1
    return sys.platform == "linux" and alone and not current_process().daemon
