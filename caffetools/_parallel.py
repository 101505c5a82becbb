"""Ordered, bounded parallel maps, through which every job uses the cores.

Both maps are context managers, so no worker outlives the `with` block, nor the database pages
that it reads.
"""

import contextlib
import itertools
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from typing import Any, Generic, Protocol, TypeVar

from caffetools.errors import CaffeToolsError, OptionError

CHUNK_BYTES = 4 << 20
_CHUNK_SECONDS = 0.05

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[int, int | None], None]
"""Told how many items are done, and of how many if that is known."""


def no_progress(done: int, total: int | None) -> None:
    """The Progress of a job that nobody watches."""


class SpanResult(Protocol):
    done: int  # how many of the span's indices it covers, from the first
    nbytes: int


Chunk = TypeVar("Chunk", bound=SpanResult)


def resolve_jobs(jobs: int | None) -> int:
    """The number of workers: by default, the cores that this process may use."""
    if jobs is None:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if jobs < 1:
        raise OptionError(f"jobs must be at least 1, not {jobs}.")
    return jobs


def map_ordered(
    work: Callable[[Task], Result], tasks: Iterable[Task], *, jobs: int | None
) -> AbstractContextManager[Generator[Result]]:
    """Run `work` on threads, a few tasks ahead of the consumer. The caller sizes the tasks."""
    workers = resolve_jobs(jobs)

    def results() -> Generator[Result]:
        with closing(_Threads(work, workers)) as pool:
            pending: deque[Callable[[], Result]] = deque()
            for task in tasks:
                pending.append(pool.submit(task))
                if len(pending) >= pool.window:
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()

    return closing(results())


def map_spans(
    work: Callable[[range], Chunk], indices: range, *, jobs: int | None
) -> AbstractContextManager[Generator[Chunk]]:
    """Run `work` over `indices` in forked processes, in spans sized by their time and bytes.

    `work` stops early once it holds CHUNK_BYTES; the rest of its span is handed out again.
    """
    workers = resolve_jobs(jobs)

    def timed(span: range) -> tuple[Chunk, float]:
        started = time.perf_counter()
        return work(span), time.perf_counter() - started

    def results() -> Generator[Chunk]:
        forks = workers > 1 and sys.platform == "linux"
        with closing((_Processes if forks else _Threads)(timed, workers)) as pool:
            pending: deque[tuple[range, Callable[[], tuple[Chunk, float]]]] = deque()
            waiting, size, window = indices, 1, workers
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
                window = workers if chunk.nbytes > 4 * CHUNK_BYTES else pool.window
                yield chunk
                del chunk

    return closing(results())


class _Threads(Generic[Task, Result]):
    """With one worker, the consumer's own thread does the work."""

    def __init__(self, work: Callable[[Task], Result], workers: int) -> None:
        self.window = 3 * workers if workers > 1 else 1
        self._work = work
        self._executor = ThreadPoolExecutor(workers)

    def submit(self, task: Task) -> Callable[[], Result]:
        if self.window == 1:
            return lambda: self._work(task)
        return self._executor.submit(self._work, task).result

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class _Processes(Generic[Task, Result]):
    """Forked workers, which inherit `work` and its data instead of unpickling them.

    Results come back through memory files. A pipe is slower, and a worker that dies halfway
    through a long message on it hangs the executor.
    """

    def __init__(self, work: Callable[[Task], Result], workers: int) -> None:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        self.window = 3 * workers
        self._slots = [os.memfd_create("caffetools") for _ in range(self.window)]
        self._next_slot = deque(self._slots)
        self._lifeline = os.pipe()
        self._collector = ThreadPoolExecutor(1)  # copies results in while the consumer works
        self._executor = ProcessPoolExecutor(
            workers, multiprocessing.get_context("fork"), _start_worker, (work, *self._lifeline)
        )

    def submit(self, task: Task) -> Callable[[], Result]:
        slot = self._next_slot.popleft()
        with _reporting_death():
            future = self._executor.submit(_run_in_worker, task, slot)
        return self._collector.submit(self._collect, future, slot).result

    def _collect(self, future: Future[None], slot: int) -> Result:
        import pickle

        with _reporting_death():
            future.result()
        with open(slot, "rb", closefd=False) as file:
            file.seek(0)
            result: Result = pickle.load(file)
            if file.tell() > 4 * CHUNK_BYTES:
                os.ftruncate(slot, 0)
        self._next_slot.appendleft(slot)
        return result

    def close(self) -> None:
        os.close(self._lifeline[1])
        self._executor.shutdown()
        self._collector.shutdown()
        for descriptor in itertools.chain(self._slots, self._lifeline[:1]):
            os.close(descriptor)


@contextlib.contextmanager
def _reporting_death() -> Generator[None]:
    try:
        yield
    except BrokenExecutor:
        raise CaffeToolsError(
            "A worker process died, perhaps killed for lack of memory. Try fewer --jobs."
        ) from None


_inherited_work: Callable[[Any], object]


def _start_worker(work: Callable[[Any], object], lifeline: int, parents_end: int) -> None:
    import signal
    import threading

    def exit_with_parent() -> None:
        os.read(lifeline, 1)  # returns when the parent closes its end, or is killed
        os._exit(0)

    global _inherited_work
    _inherited_work = work
    os.close(parents_end)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_in_worker(task: object, slot: int) -> None:
    import pickle

    result = _inherited_work(task)
    with open(slot, "wb", closefd=False) as file:
        file.seek(0)
        pickle.dump(result, file, protocol=5)
