"""Turning Ctrl-C, SIGTERM and SIGHUP into an exception, so that clean-up runs."""

import signal
import time
from types import FrameType

from caffetools._base.staging import published

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE_SECONDS = 1.0


class Stopped(BaseException):
    """Its argument is the signal. Click would turn a KeyboardInterrupt into exit status 1."""


def raise_on_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)


def ignore_stop_signals() -> None:
    """For a process that has its exit status."""
    signal.setitimer(signal.ITIMER_REAL, 0)
    for number in (*_STOP_SIGNALS, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN)


def _stop(number: int, frame: FrameType | None) -> None:
    """Wait for our own code to be running: raised inside a pool, it can leave a lock held."""
    deadline = time.monotonic() + _PATIENCE_SECONDS  # a longer stay is a wait, and safe to end

    def attempt(_: int, frame: FrameType | None) -> None:
        # Once all is published only tidying is left, and a retry would do the work twice.
        if not published.all and (_is_ours(frame) or time.monotonic() > deadline):
            raise Stopped(number)
        signal.setitimer(signal.ITIMER_REAL, 0.001)

    def again(repeated: int, frame: FrameType | None) -> None:
        """It does not wait for the clean-up, unless it is an echo: `timeout` sends two at once."""
        if time.monotonic() > deadline:
            signal.signal(repeated, signal.SIG_DFL)
            signal.raise_signal(repeated)

    for other in _STOP_SIGNALS:
        if signal.getsignal(other) == _stop:
            signal.signal(other, signal.SIG_DFL if other == signal.SIGINT else again)
    signal.signal(signal.SIGALRM, attempt)
    attempt(number, frame)


def _is_ours(frame: FrameType | None) -> bool:
    module = frame.f_globals.get("__name__", "") if frame else ""
    ours = module.startswith("caffetools.") and module != __name__
    return bool(frame and ours and frame.f_code.co_name != "__del__")
