"""Streaming transformed records into an .npy, an .npz or a database."""

import zipfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from caffetools._loader.blocks import Block
from caffetools._staging import staged_file
from caffetools.db import Writer
from caffetools.db._store import MAX_KEY_BYTES
from caffetools.errors import FormatError
from caffetools.io._wire import Array, serialize_array


def write_npy(path: str, blocks: Iterable[Block], count: int) -> None:
    with staged_file(path) as file:
        _write_data(file, blocks, count)


def write_npz(path: str, blocks: Iterable[Block], count: int) -> None:
    with staged_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal results give equal files.
        with archive.open(zipfile.ZipInfo("data.npy"), "w", force_zip64=True) as member:
            labels = _write_data(member, blocks, count)
        with archive.open(zipfile.ZipInfo("label.npy"), "w", force_zip64=True) as member:
            np.save(member, labels)


def _write_data(file: IO[bytes], blocks: Iterable[Block], count: int) -> Array:
    """Write an .npy of `count` results, and return their labels."""
    labels = np.empty(count, np.int64)
    done = 0
    for block in blocks:
        if not done:
            shape, first = block.shape(0), block.indices[0]
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, *shape)}
            np.lib.format.write_array_header_1_0(file, header)
        block.require_shape(0, shape, first)
        file.write(block.batch(0, len(block)).astype("<f4", copy=False).data.cast("B"))
        labels[done : done + len(block)] = block.labels
        done += len(block)
    return labels


def write_database(writer: Writer, blocks: Iterable[Block], count: int, renumber: bool) -> None:
    """Records keep their keys, unless there are several copies of each to keep in order."""
    digits = max(8, len(str(count - 1)))

    def records() -> Iterator[tuple[bytes, bytes]]:
        position = 0
        for block in blocks:
            rows = zip(block.indices.tolist(), block.labels.tolist(), strict=True)
            for row, (index, label) in enumerate(rows):
                if renumber:
                    title = block.source.title(index)[: MAX_KEY_BYTES - digits - 1]
                    key = b"%0*d_%b" % (digits, position, title)
                else:
                    key = block.source.key(index)
                try:
                    yield key, serialize_array(block[row], label)
                except FormatError as error:
                    raise block.source.located(error, index) from None
                position += 1

    writer.put_many(records())
