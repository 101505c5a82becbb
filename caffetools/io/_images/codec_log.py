"""Catching what libjpeg and libpng print, the only sign of damage in the middle of a file.

They print to C's `stderr` stream. While a job runs, that variable names a stream of ours, which
keeps what a decoding thread writes and passes all else on. Descriptor 2 is never touched.
"""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

Result = TypeVar("Result")

_UNBUFFERED = _NO_LOCK = 2
_decoding = threading.local()
_users = 0
_real_stream: int | None = None
_switching = threading.Lock()


def _write(cookie: object, address: int, size: int) -> int:
    text = ctypes.string_at(address, size)
    if (messages := getattr(_decoding, "messages", None)) is not None:
        messages.append(text)
    else:
        with contextlib.suppress(OSError):
            os.write(2, text)
    return size


_WRITE = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)(_write)


class _Functions(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("read", "write", "seek", "close")]


@functools.cache
def _streams() -> tuple[ctypes.c_void_p, int | None]:
    """C's variable, and our stream. A C library that has no such variable gets a dummy."""
    libc, write = ctypes.CDLL(None), ctypes.cast(_WRITE, ctypes.c_void_p)
    if hasattr(libc, "gnu_get_libc_version"):
        libc.fopencookie.restype, name = ctypes.c_void_p, "stderr"
        stream = ctypes.c_void_p(libc.fopencookie(None, b"w", _Functions(write=write)))
        # `_write` waits for the GIL, whose holder must not be waiting for this stream.
        libc["__fsetlocking"](stream, _NO_LOCK)
    elif hasattr(libc, "__stderrp"):  # macOS and the BSDs
        libc.funopen.restype, name = ctypes.c_void_p, "__stderrp"
        stream = ctypes.c_void_p(libc.funopen(None, None, write, None, None))
    else:
        return ctypes.c_void_p(), None
    libc.setvbuf(stream, None, _UNBUFFERED, ctypes.c_size_t(0))
    return ctypes.c_void_p.in_dll(libc, name), stream.value


@contextlib.contextmanager
def capturing_codec_messages() -> Iterator[None]:
    global _users, _real_stream
    with _switching:
        variable, ours = _streams()
        if not _users:
            _real_stream, variable.value = variable.value, ours
        _users += 1
    try:
        yield
    finally:
        with _switching:
            _users -= 1
            if not _users:
                variable.value = _real_stream


def with_codec_messages(decode: Callable[[], Result]) -> tuple[Result, str]:
    """The result of `decode`, and what it printed if that is being captured."""
    messages: list[bytes] = []
    _decoding.messages = messages
    try:
        return decode(), b"".join(messages).decode(errors="replace")
    finally:
        _decoding.messages = None
