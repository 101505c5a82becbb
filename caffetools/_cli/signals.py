"""Turning Ctrl-C, SIGTERM and SIGHUP into an exception, so that clean-up runs."""

import signal
import time
from types import FrameType

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE_SECONDS = 1.0


class Stopped(BaseException):
    """Its argument is the signal. Click would turn a KeyboardInterrupt into exit status 1."""


def raise_on_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> None:
    """Wait for our own code to be running: raised inside a pool, it can leave a lock held."""
    deadline = time.monotonic() + _PATIENCE_SECONDS  # a longer stay is a wait, and safe to end

    def attempt(_: int, frame: FrameType | None) -> None:
        if _is_ours(frame) or time.monotonic() > deadline:
            raise Stopped(number)
        signal.setitimer(signal.ITIMER_REAL, 0.001)

    for other in _STOP_SIGNALS:
        if signal.getsignal(other) == _stop:
            signal.signal(other, signal.SIG_DFL)  # a second signal does not wait for the clean-up
    signal.signal(signal.SIGALRM, attempt)
    attempt(number, frame)


def _is_ours(frame: FrameType | None) -> bool:
    module = frame.f_globals.get("__name__", "") if frame else ""
    ours = module.startswith("caffetools.") and module != __name__
    return bool(frame and ours and frame.f_code.co_name != "__del__")
