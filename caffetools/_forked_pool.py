"""Forked workers, which inherit their work and its data instead of unpickling them.

Results come back through memory files. A pipe is slower, and a worker that dies halfway through
a long message on it hangs the executor.
"""

import contextlib
import gc
import itertools
import multiprocessing
import os
import pickle
import shutil
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from caffetools.errors import CaffeToolsError

Task = TypeVar("Task")
Result = TypeVar("Result")

_KEPT_BYTES = 16 << 20  # a larger memory file is emptied after each use


class ForkedPool(Generic[Task, Result]):
    def __init__(self, work: Callable[[Task], Result], workers: int) -> None:
        self.window = 3 * workers
        self._slots = [os.memfd_create("caffetools") for _ in range(self.window)]
        self._next_slot = deque(self._slots)
        self._lifeline = os.pipe()
        self._collector = ThreadPoolExecutor(1)  # copies results in while the consumer works
        self._scratch = tempfile.mkdtemp(prefix="caffetools-")  # workers exit without clean-up
        start = (work, self._scratch, *self._lifeline)
        self._executor = ProcessPoolExecutor(
            workers, multiprocessing.get_context("fork"), _start_worker, start
        )
        # A worker must not collect our garbage: a destructor may wait for threads that it lacks.
        gc.freeze()

    def submit(self, task: Task) -> Callable[[], Result]:
        slot = self._next_slot.popleft()
        with _reporting_death():
            future = self._executor.submit(_run_in_worker, task, slot)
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
        shutil.rmtree(self._scratch, ignore_errors=True)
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


def _start_worker(
    work: Callable[[Any], object], scratch: str, lifeline: int, parents_end: int
) -> None:
    def exit_with_parent() -> None:
        os.read(lifeline, 1)  # returns when the parent closes its end, or is killed
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    global _inherited_work
    _inherited_work = work
    tempfile.tempdir = scratch
    os.close(parents_end)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_in_worker(task: object, slot: int) -> None:
    result = _inherited_work(task)
    with open(slot, "wb", closefd=False) as file:
        file.seek(0)
        pickle.dump(result, file, protocol=5)
