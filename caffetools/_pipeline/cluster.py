"""Running tasks on the Dask scheduler that the user names, and on no other."""

import contextlib
import math
import os
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from caffetools._base.extras import require
from caffetools._base.types import Progress
from caffetools._base.version import __version__
from caffetools._base.wording import log
from caffetools.errors import CaffeToolsError
from caffetools.io._images.codec_log import capturing_codec_messages

Task = TypeVar("Task")
Result = TypeVar("Result")

_REPORT_SECONDS = 0.5
_TASKS_A_THREAD = 4
_FEWEST_TASKS = 16
_dask: Any = require("distributed", "dask")


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        self._topic = f"caffetools-{uuid.uuid4()}"
        self._tasks_ahead, self._counted_at = 0, -math.inf
        try:
            _dask.comm.get_address_host(address)  # the client would wait on an unknown scheme
            self._client = _dask.Client(address, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise CaffeToolsError(f"Cannot reach a Dask scheduler at {address}: {error}") from None

    def threads(self) -> int:
        return max(1, int(sum(self._client.nthreads().values())))

    def _most_running(self) -> int:
        """A few tasks a thread, since each is pickled at once and its result waits in memory."""
        if time.monotonic() > self._counted_at + _REPORT_SECONDS:  # workers come and go
            self._tasks_ahead = _TASKS_A_THREAD * self.threads()
            self._counted_at = time.monotonic()
        return self._tasks_ahead

    def _submit(
        self,
        work: Callable[[Task, Progress], Result],
        task: Task,
        index: int,
        must_see: Sequence[Path],
    ) -> Any:
        # Dask looks for its own graphs inside tuples and lists, but not in an object.
        call = _Call(work, task, index, self._topic, must_see)
        return self._client.submit(call, key=f"{self._topic}-{index}")

    def map(
        self,
        work: Callable[[Task, Progress], Result],
        tasks: Sequence[Task],
        *,
        must_see: Sequence[Path],
        progress: Callable[[int], None] = lambda done: None,
    ) -> Iterator[Result]:
        """Each task's result as it finishes. `progress` hears the sum over all tasks."""
        done = [0] * len(tasks)
        self._client.subscribe_topic(self._topic, lambda event: done.__setitem__(*event[1]))
        with self._explaining_failures():
            self._check_workers()
            waiting, running = deque(enumerate(tasks)), set[Any]()
            finished = _dask.as_completed(loop=self._client.loop)
            while waiting or running:
                while waiting and len(running) < max(self._most_running(), _FEWEST_TASKS):
                    index, task = waiting.popleft()
                    future = self._submit(work, task, index, must_see)
                    running.add(future)
                    finished.add(future)
                if not finished.has_ready():
                    time.sleep(0.02)
                for future in finished.next_batch(block=False):
                    running.remove(future)
                    yield future.result()
                    future.release()
                progress(sum(done))

    def map_in_order(
        self, work: Callable[[Task, Progress], Result], tasks: Iterable[tuple[Task, list[Path]]]
    ) -> Iterator[Result]:
        """A few tasks ahead of the consumer. Each comes with the paths that its worker must see."""
        with self._explaining_failures():
            self._check_workers()
            running: deque[Any] = deque()
            for index, (task, must_see) in enumerate(tasks):
                running.append(self._submit(work, task, index, must_see))
                while len(running) >= self._most_running():
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except _dask.KilledWorker:
            raise CaffeToolsError(
                "One task killed several workers in turn, perhaps for lack of memory."
            ) from None
        except (_dask.CancelledError, _dask.comm.CommClosedError):
            raise CaffeToolsError(f"Lost the Dask scheduler at {self._address}.") from None

    def _check_workers(self) -> None:
        def installed_version() -> str:  # nested, so that it is sent whole and needs no import
            import importlib.util

            if not importlib.util.find_spec("caffetools"):
                return "none"
            return str(importlib.import_module("caffetools").__version__)

        versions = self._client.run(installed_version)
        for worker, version in versions.items():
            if version != __version__:
                raise CaffeToolsError(
                    f"The worker {worker} needs caffetools {__version__}, but has {version}."
                )
        if not versions:
            log.warning("The scheduler at %s has no workers yet. Waiting.", self._address)

    def close(self) -> None:
        self._client.close()


class _Call:
    """One task, as a worker runs it."""

    def __init__(
        self,
        work: Callable[[Any, Progress], object],
        task: object,
        index: int,
        topic: str,
        must_see: Sequence[Path],
    ) -> None:
        self._work, self._task, self._index, self._topic = work, task, index, topic
        self._must_see = must_see
        self._next_report = 0.0

    def __call__(self) -> object:
        for path in self._must_see:
            if not os.path.exists(path):
                raise CaffeToolsError(
                    f"The worker {_dask.get_worker().address} cannot see {path}. "
                    "Inputs and outputs must be on storage that every worker has at the same path."
                )
        with capturing_codec_messages():
            return self._work(self._task, self._report)

    def _report(self, done: int, total: int | None) -> None:
        if done == total or time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            worker = _dask.get_worker()
            # Dask cannot stop a running task, so one whose client has gone stops itself.
            if worker.state.tasks[worker.get_current_task()].state == "cancelled":
                raise CaffeToolsError("The run was cancelled.")
            worker.log_event(self._topic, (self._index, done))
