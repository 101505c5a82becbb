"""The lock under which threads take turns at a net."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar


class NetLock:
    """Re-entrant. A fork waits for every one of these, so a child never gets a net in mid-pass."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        with _registry_lock:
            _registry.add(self._lock)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a blob gets a lock of its own."""
        return NetLock, ()


class _HasLock(Protocol):
    _lock: NetLock


Owner = TypeVar("Owner", bound=_HasLock)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def locked(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """Run a method under its object's lock."""

    @functools.wraps(method)
    def run(self: Owner, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with self._lock:
            return method(self, *arguments, **keywords)

    return run


_registry: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held_for_fork: "list[threading.RLock]" = []


def _acquire_all() -> None:
    _registry_lock.acquire()
    for lock in list(_registry):
        lock.acquire()
        _held_for_fork.append(lock)


def _release_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
