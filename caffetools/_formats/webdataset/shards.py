"""Reading a shard at any offset, also a compressed one, and telling a WebDataset by its start."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any

from caffetools._base.types import StrPath
from caffetools._formats.files import MAX_RECORD_BYTES, InputFile
from caffetools._formats.scratch import ScratchFile
from caffetools._formats.webdataset.samples import TarMember, json_fields, samples_of
from caffetools.errors import FormatError
from caffetools.io._archives.roots import STREAM_ERRORS, compression_of
from caffetools.io._archives.tar import BLOCK, Read, is_tar_header, tar_members

_STEP_BYTES = 1 << 20
_MOST_PADDING_BYTES = 64 << 20
_FIRST_MEMBERS = 12
_FIRST_BYTES = 64 << 20  # of a compressed tar, to find those members in


def regular_members(read: Read, file: InputFile) -> Iterator[TarMember]:
    if not is_tar_header(read(0, BLOCK)):
        raise file.is_not("a WebDataset", "it is no tar archive")
    for path, offset, size, is_regular in tar_members(read, file.name):
        if size > MAX_RECORD_BYTES and isinstance(read, _Decompressing):
            raise FormatError(
                f"{file.name}: its member {os.fsdecode(path)} has over 2 GB. "
                "If the archive is sound, decompress it to a plain tar."
            )
        if is_regular:
            yield TarMember(path, offset, size)


class _Decompressing:
    """Reads a compressed file by offset. What it has passed is kept at the end of `plain`."""

    def __init__(self, name: str, stream: Any, plain: ScratchFile) -> None:
        self._name, self._stream, self._plain = name, stream, plain
        self._start = plain.size

    def __call__(self, offset: int, count: int) -> bytes:
        while self._plain.size < self._start + offset + count and (more := self.next_piece()):
            self._plain.append(more)
        return self._plain.read(self._start + offset, count)

    def next_piece(self) -> bytes:
        try:
            return bytes(self._stream.read(_STEP_BYTES))
        except STREAM_ERRORS as error:
            state = "truncated" if isinstance(error, EOFError) else f"damaged ({error})"
            raise FormatError(f"{self._name} is {state}. Copy or download it again.") from None


class PlainCopies:
    """A compressed tar cannot seek, so all such shards are decompressed into one scratch file."""

    def __init__(self) -> None:
        self._plain: ScratchFile | None = None
        self._starts: dict[str, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PlainCopies, ()

    @contextlib.contextmanager
    def first_reading(self, file: InputFile) -> Iterator[Read]:
        """For one walk over all of a shard's members."""
        read = file.open().read
        if not (compression := compression_of(read(0, BLOCK))):
            yield read
            return
        self._plain = self._plain or ScratchFile(file.name)
        start = self._plain.size
        with compression.open(file.path()) as stream:
            decompressing = _Decompressing(file.name, stream, self._plain)
            yield decompressing
            for _ in range(_MOST_PADDING_BYTES // _STEP_BYTES):  # its checksum comes last
                if not decompressing.next_piece():
                    break
        self._starts[file.name] = start

    def reader(self, file: InputFile) -> Read:
        if file.name not in self._starts:
            with self.first_reading(file) as read:
                if not isinstance(read, _Decompressing):
                    return read
                for _ in regular_members(read, file):  # in another process than the first
                    pass
        plain, start = self._plain, self._starts[file.name]
        assert plain
        return lambda offset, count: plain.read(start + offset, count)


def has_label_files(path: StrPath) -> bool:
    """Whether an archive has .cls files at its start, as all that we write have."""
    with _first_members(path) as (members, _):
        return any(member.path.endswith(b".cls") for member in members)


def is_webdataset(path: StrPath) -> bool:
    """Whether an archive starts as a WebDataset does, and not as a packed folder."""
    with _first_members(path) as (members, read):
        if any(member.path.endswith(b".cls") for member in members):
            return True
        for sample in samples_of(members):
            remarks = sample.members.get(b"json")
            if not (remarks and sample.image_field()):
                continue
            if b"/" not in sample.name.removeprefix(b"./"):
                return True
            with contextlib.suppress(FormatError):  # class folders may have such files too
                return isinstance(json_fields(read, remarks).get("label"), int)
    return False


@contextlib.contextmanager
def _first_members(path: StrPath) -> Iterator[tuple[list[TarMember], Read]]:
    """As far as they are sound. Whatever reads the archive says what is wrong with it."""
    members: list[TarMember] = []
    with contextlib.ExitStack() as files:

        def read(offset: int, count: int) -> bytes:
            if compression and offset > _FIRST_BYTES:
                return b""
            try:
                stream.seek(offset)
                return bytes(stream.read(count))
            except STREAM_ERRORS:
                return b""

        if os.path.isfile(path):
            stream: Any = files.enter_context(open(path, "rb"))
            if compression := compression_of(stream.peek(BLOCK)[:BLOCK]):
                stream = files.enter_context(compression.open(stream))
            with contextlib.suppress(FormatError):
                for found in itertools.islice(
                    tar_members(read, "", checks_end=False), _FIRST_MEMBERS
                ):
                    members.append(TarMember(*found[:3]))
        yield members, read
