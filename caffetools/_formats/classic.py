"""MNIST's IDX files and CIFAR-10's batches, and the records that Caffe's examples make of them."""

import gzip
import itertools
import math
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Self

import numpy as np

from caffetools._base.types import Array, Batch, Buffer, StrPath
from caffetools._base.wording import LFS_POINTER, is_lfs_pointer, log, shape_text
from caffetools._formats.chunks import Chunk, Codec
from caffetools.errors import FormatError
from caffetools.io._records.record import Record
from caffetools.io._records.serializing import serialize_array
from caffetools.io._records.wire import parse_record, stack_raw

_BATCH_BYTES = 1 << 20
_MAX_IMAGE_BYTES = 1 << 28
_IDX_NOUNS = {1: "labels", 3: "images"}  # by the number of dims
CIFAR_SHAPE = (3, 32, 32)
_CIFAR_RECORD_BYTES = 1 + math.prod(CIFAR_SHAPE)


class IdxFile:
    """Bytes behind their dims, gzipped or not. It is read once, so it may be a pipe."""

    def __init__(self, path: StrPath, dims: int) -> None:
        self.name, self._done = os.fspath(path), 0
        self._plain = open(path, "rb")  # noqa: SIM115
        self._file: IO[bytes] | gzip.GzipFile = self._plain
        try:
            if self._plain.peek(2).startswith(b"\x1f\x8b"):
                self._file = gzip.GzipFile(fileobj=self._plain)
            self.count, *self.shape = self._read_dims(dims)
        except BaseException:
            self._plain.close()
            raise

    def _read_dims(self, dims: int) -> tuple[int, ...]:
        head, noun = self._read(4 + 4 * dims), _IDX_NOUNS[dims]
        if not head.startswith(bytes([0, 0, 8, dims])):
            if head[:4] in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
                cause = f"it holds {_IDX_NOUNS[head[3]]}. The images come first, then the labels"
            elif is_lfs_pointer(head + self._read(32)):
                cause = f"it is {LFS_POINTER}"
            else:
                cause = f"it starts with {head[:4].hex(' ') or 'nothing'}, not 00 00 08 0{dims}"
            raise FormatError(f"{self.name} is no IDX file of {noun}: {cause}.")
        if len(head) < 4 + 4 * dims:
            raise FormatError(f"{self.name} is cut short in its header.")
        sizes: tuple[int, ...] = struct.unpack(f">4x{dims}I", head)
        if not all(sizes) or math.prod(sizes[1:]) > _MAX_IMAGE_BYTES or sizes[0] > 10**8:
            raise FormatError(f"{self.name} states the impossible shape {shape_text(sizes)}.")
        return sizes

    def _read(self, count: int) -> bytes:
        try:
            return self._file.read(count)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(
                f"{self.name} is damaged or cut short, at or after record {self._done:,} ({error})."
                " Download it again."
            ) from None

    def take(self, count: int) -> Array:
        """The next records, or as many as are left."""
        count, size = min(count, self.count - self._done), math.prod(self.shape)
        content = self._read(count * size)
        self._done += len(content) // size
        if len(content) < count * size:
            raise FormatError(
                f"{self.name} is cut short in record {self._done:,} of {self.count:,}."
            )
        if self._done == self.count and self._read(1):  # which also compares gzip's checksum
            raise FormatError(f"{self.name} goes on after the {self.count:,} records it states.")
        return np.frombuffer(content, np.uint8).reshape(count, *self.shape)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._plain.close()


def mnist_batches(images: IdxFile, labels: IdxFile) -> Iterator[tuple[Array, Array]]:
    """N×1×H×W pixels, and their labels."""
    if images.count != labels.count:
        raise FormatError(
            f"{images.name} has {images.count:,} images, but {labels.name} has {labels.count:,} "
            "labels. Is one for training, and one for testing?"
        )
    log.info("A total of %d items.", images.count)
    log.info("Rows: %d Cols: %d", *images.shape)
    rows = max(_BATCH_BYTES // math.prod(images.shape), 1)
    return ((images.take(rows)[:, None], labels.take(rows)) for _ in range(0, images.count, rows))


def cifar_batch(content: bytes, name: str) -> tuple[Array, Array]:
    """Each record is a label's byte, then the red, green and blue planes."""
    count, rest = divmod(len(content), _CIFAR_RECORD_BYTES)
    if is_lfs_pointer(content):
        raise FormatError(f"{name} is {LFS_POINTER}.")
    rows = np.frombuffer(content, np.uint8, len(content) - rest).reshape(-1, _CIFAR_RECORD_BYTES)
    if len(wrong := np.flatnonzero(rows[:, 0] > 9)):
        raise FormatError(
            f"{name} is no batch of CIFAR-10's binary version: record {wrong[0]:,} has the label "
            f"{rows[wrong[0], 0]}."
        )
    if rest or not count:
        raise FormatError(f"{name} is cut short in record {count:,}, or is no CIFAR-10 batch.")
    return rows[:, 1:].reshape(-1, *CIFAR_SHAPE), rows[:, 0]


class _Values(Codec):
    holds_values = True

    def __init__(self, name: str) -> None:
        self._name = name

    def parse(self, item: Buffer) -> Record:
        return parse_record(item)

    def place(self, key: bytes, item: Buffer) -> str:
        return f"{self._name}: record {int(key):,}"

    def stack(self, items: Sequence[Buffer]) -> tuple[Batch, Sequence[int]] | None:
        return stack_raw(items)


def as_chunks(batches: Iterable[tuple[Array, Array]], name: str, digits: int) -> Iterator[Chunk]:
    """Keys are plain numbers. These tools are older than the `encoded` field, and leave it out."""
    codec, numbers = _Values(name), itertools.count()
    for pixels, labels in batches:
        rows = zip(pixels, labels.tolist(), strict=True)
        values = [serialize_array(*row).removesuffix(b"\x38\0") for row in rows]
        yield Chunk(codec, [b"%0*d" % (digits, next(numbers)) for _ in values], values)
