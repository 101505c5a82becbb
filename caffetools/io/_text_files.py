"""Reading lists and label files line by line."""

import codecs
import functools
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

from caffetools._base.types import StrPath
from caffetools._base.wording import LFS_POINTER, is_lfs_pointer
from caffetools.errors import FormatError, OptionError
from caffetools.io._archives.roots import read_inside
from caffetools.io._file_kinds import kind_of_file

MAX_LINE_CHARACTERS = 1 << 20

# A byte order mark, the gaps between UTF-16's letters, or a run of zeros.
_NO_LIST_OF_FIND = re.compile(rb"^(?:\xff\xfe|\xfe\xff|\0)|\0.\0.\0|\0\0", re.DOTALL)


def display_name(path: StrPath) -> str:
    return "stdin" if os.fspath(path) == "-" else os.fspath(path)


def _open(path: StrPath, encoding: str | None) -> io.BufferedReader:
    if os.fspath(path) == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False)
    try:
        return open(path, "rb")
    except NotADirectoryError:
        if (member := read_inside(path, encoding)) is None:
            raise
        return io.BufferedReader(io.BytesIO(member))


def read_lines(path: StrPath, encoding: str | None, *, raw_ends: bool = False) -> Iterator[str]:
    """The lines of a file, or of stdin for `-`. Bytes that are not UTF-8 pass through.

    Each ends in a newline, whatever the file has, unless `raw_ends` keeps that for `csv`.
    """
    name = display_name(path)
    try:
        with _open(path, encoding) as raw:
            start = raw.peek(4096)
            if b"\0" in start and (noun := kind_of_file(start)):
                raise FormatError(f"{name} is no text, but {noun}.")
            if encoding and b"\0" not in start and _is_utf8_anyway(raw, encoding):
                encoding = None
            errors = "strict" if encoding else "surrogateescape"
            ends_in_nul = _is_from_find(start)
            newline = "" if raw_ends or ends_in_nul else None
            file = io.TextIOWrapper(raw, encoding or "utf-8-sig", errors, newline)
            read_line = functools.partial(file.readline, MAX_LINE_CHARACTERS + 1)
            lines = _nul_ended_lines(file) if ends_in_nul else iter(read_line, "")
            for number, line in enumerate(lines, 1):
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


def _is_utf8_anyway(file: io.BufferedReader, encoding: str) -> bool:
    """--list_encoding may be there for a zip's names, while the lists that we write are UTF-8."""
    if not file.seekable():
        return False
    start, decoder, highest = file.tell(), codecs.getincrementaldecoder("utf-8")(), ""
    try:
        while block := file.read(1 << 20):
            text = decoder.decode(block)
            highest = highest if text.isascii() else max(highest, max(text))
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    finally:
        file.seek(start)
    # Where the encoding has two bytes a character, some of those are UTF-8 by chance.
    has_pairs = len("è".encode().decode(encoding, "replace")) == 1
    return highest >= ("\u0800" if has_pairs else "\x80")


def _is_from_find(start: bytes) -> bool:
    """Whether NUL bytes end the lines, as under `find -print0`."""
    return start.count(b"\0") > start.count(b"\n") and not _NO_LIST_OF_FIND.search(start)


def _nul_ended_lines(file: TextIO) -> Iterator[str]:
    rest = ""
    while len(rest) <= MAX_LINE_CHARACTERS and (block := file.read(1 << 16)):
        *lines, rest = (rest + block).split("\0")
        yield from (f"{line}\n" for line in lines)
    if rest:
        yield rest
