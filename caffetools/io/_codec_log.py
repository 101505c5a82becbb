"""Catching what libjpeg and libpng print, the only sign of damage in the middle of a file.

They write to descriptor 2, which all threads share. So a decode just notes whether anything was
written meanwhile, and in that rare case runs again alone to learn whether it was the cause.
"""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

Result = TypeVar("Result")


class _Capture:
    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            os.dup2(file.fileno(), 2)
        self._turn = threading.Condition()
        self._decoding: set[int] = set()
        self._one_runs_alone = False

    def run(self, decode: Callable[[], Result]) -> tuple[Result, str]:
        thread = threading.get_ident()
        with self._turn:
            while self._one_runs_alone:
                self._turn.wait()
            self._decoding.add(thread)
        try:
            start = os.lseek(2, 0, os.SEEK_CUR)
            result = decode()
            quiet = os.lseek(2, 0, os.SEEK_CUR) == start
        finally:
            self._decoding.discard(thread)
            if self._one_runs_alone:
                with self._turn:
                    self._turn.notify_all()
        return (result, "") if quiet else self._run_alone(decode)

    def _run_alone(self, decode: Callable[[], Result]) -> tuple[Result, str]:
        with self._turn:
            self._turn.wait_for(lambda: not self._one_runs_alone)
            self._one_runs_alone = True
            try:
                self._turn.wait_for(lambda: not self._decoding)
                os.ftruncate(2, 0)
                os.lseek(2, 0, os.SEEK_SET)
                return decode(), os.pread(2, 4096, 0).decode(errors="replace")
            finally:
                self._one_runs_alone = False
                self._turn.notify_all()


_capture: _Capture | None = None
_users = 0
_real_stderr = -1
_switching = threading.Lock()


@contextlib.contextmanager
def capturing_codec_messages() -> Iterator[None]:
    """Take descriptor 2 for the block. Jobs do this; code in a user's program does not."""
    global _capture, _users, _real_stderr
    with _switching:
        if not _users:
            _real_stderr = os.dup(2)
            _capture = _Capture()
        _users += 1
    try:
        yield
    finally:
        with _switching:
            _users -= 1
            if not _users:
                _capture = None
                os.dup2(_real_stderr, 2)
                os.close(_real_stderr)


def with_codec_messages(decode: Callable[[], Result]) -> tuple[Result, str]:
    """The result of `decode`, and what it printed if that is being captured."""
    capture = _capture
    return capture.run(decode) if capture else (decode(), "")


def _capture_apart_from_parent() -> None:
    global _capture
    if _capture:
        _capture = _Capture()


os.register_at_fork(after_in_child=_capture_apart_from_parent)
