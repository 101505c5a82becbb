"""Forked workers, which inherit their work and its data instead of unpickling them.

Results come back through memory files. A pipe is slower, and a worker that dies halfway through
a long message on it hangs the executor.
"""

import contextlib
import ctypes
import gc
import itertools
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from caffetools._base.machine import spare_open_files
from caffetools.errors import CaffeToolsError

Task = TypeVar("Task")
Result = TypeVar("Result")

_KEPT_BYTES = 16 << 20  # a larger memory file is emptied after each use
_FILES_A_WORKER = 5  # three memory files and a pipe
_FILES_FOR_THE_JOB = 256
_CLOSE_ON_EXEC = 1


class ForkedPool(Generic[Task, Result]):
    def __init__(self, work: Callable[[Task], Result], workers: int) -> None:
        spare = spare_open_files()
        room = (spare - min(spare // 2, _FILES_FOR_THE_JOB)) // _FILES_A_WORKER
        self.workers = max(1, min(workers, room))
        self.window = 3 * self.workers
        self._slots = [_memory_file() for _ in range(self.window)]
        self._next_slot = deque(self._slots)
        self._lifeline = os.pipe()
        self._collector = ThreadPoolExecutor(1)  # copies results in while the consumer works
        start = (work, os.getpid(), *self._lifeline)
        self._executor = ProcessPoolExecutor(
            self.workers, multiprocessing.get_context("fork"), _start_worker, start
        )
        self._has_forked = False
        # A worker must not collect our garbage: a destructor may wait for threads that it lacks.
        gc.freeze()

    def submit(self, task: Task) -> Callable[[], Result]:
        slot = self._next_slot.popleft()
        # The first task forks the workers, in which these signals stay blocked.
        blocking = contextlib.nullcontext() if self._has_forked else _blocking_stop_signals()
        with _reporting_death(), blocking:
            future = self._executor.submit(_run_in_worker, task, slot)
        self._has_forked = True
        return self._collector.submit(self._collect, future, slot).result

    def _collect(self, future: Future[None], slot: int) -> Result:
        with _reporting_death():
            future.result()
        with open(slot, "rb", closefd=False) as file:
            file.seek(0)
            result: Result = pickle.load(file)
            if file.tell() > _KEPT_BYTES:
                os.ftruncate(slot, 0)
        self._next_slot.appendleft(slot)
        return result

    def close(self) -> None:
        gc.unfreeze()
        os.close(self._lifeline[1])
        self._executor.shutdown()
        self._collector.shutdown()
        for descriptor in itertools.chain(self._slots, self._lifeline[:1]):
            os.close(descriptor)


def _memory_file() -> int:
    """From the C library, since conda's Python lacks os.memfd_create. So does CentOS 7's glibc."""
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if create and (descriptor := int(create(b"caffetools", _CLOSE_ON_EXEC))) >= 0:
        return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@contextlib.contextmanager
def _blocking_stop_signals() -> Generator[None]:
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _reporting_death() -> Generator[None]:
    try:
        yield
    except BrokenExecutor:
        raise CaffeToolsError(
            "A worker process died, perhaps killed for lack of memory. Try fewer --jobs."
        ) from None


_inherited_work: Callable[[Any], object]


def _start_worker(
    work: Callable[[Any], object], parent: int, lifeline: int, parents_end: int
) -> None:
    """Slurm, `timeout` and Ctrl-C signal every process. Stopping is the parent's to do."""

    def exit_with_parent() -> None:
        os.read(lifeline, 1)  # returns when the parent closes its end, or is killed
        os._exit(0)

    def exit_when_terminated() -> None:  # by the executor, once another worker has died
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
            pass
        os._exit(0)

    global _inherited_work
    _inherited_work = work
    os.close(parents_end)
    for watch in (exit_with_parent, exit_when_terminated):
        threading.Thread(target=watch, daemon=True).start()


def _run_in_worker(task: object, slot: int) -> None:
    result = _inherited_work(task)
    with open(slot, "wb", closefd=False) as file:
        file.seek(0)
        pickle.dump(result, file, protocol=5)
