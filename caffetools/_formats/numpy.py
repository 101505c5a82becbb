"""NumPy's files as outputs: .npy for the values alone, .npz for `data` and `label`."""

import zipfile
from typing import IO, Any

import numpy as np

from caffetools._formats.sink import Sink
from caffetools._formats.source import Chunk
from caffetools._outputs import Outputs, file_kind
from caffetools._types import StrPath
from caffetools._wording import two_shapes
from caffetools.errors import FormatError
from caffetools.io._npy import NPY, write_npy_header

_NPZ = file_kind("no .npz file", rb"PK\x03\x04.{26}[^\0/]+\.npy")


class NpySink(Sink):
    format = "npy"
    needs_keys = False

    def __init__(self, outputs: Outputs, path: StrPath) -> None:
        self._file: IO[bytes] = outputs.open(path, NPY)

    def begin(self, count: int | None) -> None:
        assert count is not None, "the header comes first, also on a pipe"
        self._labels = np.empty(count, np.int64)
        self._done = 0

    def encode(self, chunk: Chunk) -> Any:
        codec = chunk.codec
        return codec.stack(chunk.items) or chunk.each(lambda item: codec.sample(item, "native"))

    def write(self, chunk: Chunk, encoded: Any) -> None:
        runs = (
            [([s.planes], [s.label]) for s in encoded] if isinstance(encoded, list) else [encoded]
        )
        for row, (batch, labels) in enumerate(runs):
            if not self._done:
                self._first = chunk.where(row), batch[0].shape
                write_npy_header(self._file, (len(self._labels), *batch[0].shape))
            if batch[0].shape != self._first[1]:
                raise FormatError(two_shapes(chunk.where(row), batch[0].shape, *self._first))
            self._file.write(np.ascontiguousarray(batch, "<f4").data.cast("B"))
            self._labels[self._done : self._done + len(labels)] = labels
            self._done += len(labels)

    def finish(self) -> None:
        self._file.flush()


class NpzSink(NpySink):
    format = "npz"

    def __init__(self, outputs: Outputs, path: StrPath) -> None:
        self._archive = outputs.enter_context(zipfile.ZipFile(outputs.open(path, _NPZ), "w"))
        self._file = outputs.enter_context(self._member("data.npy"))

    def _member(self, name: str) -> IO[bytes]:
        # A bare ZipInfo has a fixed date, so that equal results give equal files.
        return self._archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)

    def finish(self) -> None:
        self._file.close()
        with self._member("label.npy") as member:
            np.save(member, self._labels)
        self._archive.close()
