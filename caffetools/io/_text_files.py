"""Reading lists and label files line by line."""

import functools
import io
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from caffetools._base.types import StrPath
from caffetools._base.wording import LFS_POINTER, is_lfs_pointer
from caffetools.errors import FormatError, OptionError
from caffetools.io._file_kinds import kind_of_file

MAX_LINE_CHARACTERS = 1 << 20


def display_name(path: StrPath) -> str:
    return "stdin" if os.fspath(path) == "-" else os.fspath(path)


def _open(path: StrPath) -> BinaryIO:
    if os.fspath(path) == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False)
    try:
        return open(path, "rb")
    except NotADirectoryError:
        from caffetools.io._archives.roots import read_inside

        if (member := read_inside(path)) is None:
            raise
        return io.BytesIO(member)


def read_lines(path: StrPath, encoding: str | None) -> Iterator[str]:
    """The lines of a file, or of stdin for `-`. Bytes that are not UTF-8 pass through."""
    name = display_name(path)
    errors = "strict" if encoding else "surrogateescape"
    try:
        with _open(path) as raw, io.TextIOWrapper(raw, encoding or "utf-8-sig", errors) as file:
            start = raw.peek(4096) if isinstance(raw, io.BufferedReader) else b""
            if b"\0" in start and (noun := kind_of_file(start)):
                raise FormatError(f"{name} is no text, but {noun}.")
            read_line = functools.partial(file.readline, MAX_LINE_CHARACTERS + 1)
            for number, line in enumerate(iter(read_line, ""), 1):
                if "\0" in line:
                    raise FormatError(
                        f"{name}:{number} holds NUL bytes: it is UTF-16, as PowerShell writes, or "
                        "not text. Pass --list_encoding utf-16, or save it as UTF-8."
                    )
                if number == 1 and is_lfs_pointer(line.encode(errors="replace")):
                    raise FormatError(f"{name} is {LFS_POINTER}.")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise FormatError(
                        f"{name}:{number} passes the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
                yield line
    except UnicodeError as error:
        raise FormatError(f"{name} is not {encoding} text ({error}).") from None
    except LookupError:
        raise OptionError(f"--list_encoding: '{encoding}' is no known text encoding.") from None
