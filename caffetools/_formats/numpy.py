"""NumPy's files: .npy for the values alone, .npz for `data` and `label`."""

import errno
import math
import os
import shutil
import struct
import tempfile
import warnings
import zipfile
from array import array
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from caffetools._base.outputs import Outputs, file_kind
from caffetools._base.types import Array, StrPath
from caffetools._formats.arrays import Arrays, ArraySink, ArraySource
from caffetools._formats.files import DATASET_FILE, InputFile
from caffetools._formats.sink import Writing
from caffetools._formats.source import Reading
from caffetools.io._images.npy import NPY, write_npy_header

_NPZ = file_kind("no .npz file", rb"PK\x03\x04.{26}[^\0/]+\.npy")
_PIECE_BYTES = 1 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # a zip member's, with the lengths of what follows it


class NpySink(ArraySink):
    format = "npy"
    all_floats = True

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._file: IO[bytes] = outputs.open(path, NPY)

    def begin(self, count: int | None) -> None:
        self._count, self._labels = count, array("q")

    def start(self, shape: tuple[int, ...], dtype: str) -> None:
        assert self._count is not None, "the header comes first, also on a pipe"
        write_npy_header(self._file, (self._count, *shape), dtype)

    def append(self, batch: Array, labels: Sequence[int]) -> None:
        self._file.write(batch.data.cast("B"))
        self._labels.extend(labels)

    def finish(self) -> None:
        self._file.flush()


class NpzSink(NpySink):
    format = "npz"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self.all_floats = writing.is_result
        self._outputs = outputs
        kind = _NPZ if writing.is_result else DATASET_FILE
        self._place = outputs.open(path, kind, outside=writing.outside)
        self._archive = outputs.enter_context(zipfile.ZipFile(self._place, "w"))
        self._file = self._data = outputs.enter_context(self._member("data.npy"))

    def _member(self, name: str) -> IO[bytes]:
        # A bare ZipInfo has a fixed date, so that equal results give equal files.
        return self._archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)

    def start(self, shape: tuple[int, ...], dtype: str) -> None:
        self._shape = shape
        if self._count is not None:
            super().start(shape, dtype)
        else:  # the header needs the count, so the values wait beside the output
            folder = os.path.dirname(self._place.name)
            self._file = self._outputs.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115

    def finish(self) -> None:
        if self._file is not self._data:
            write_npy_header(self._data, (len(self._labels), *self._shape), self._dtype)
            self._file.seek(0)
            shutil.copyfileobj(self._file, self._data, _PIECE_BYTES)
        self._data.close()
        with self._member("label.npy") as member:
            np.save(member, np.array(self._labels))
        self._archive.close()


class NpzSource(ArraySource):
    """Its arrays are mapped: in place, or from a temporary file if they are compressed."""

    format = "npz"
    noun = "an .npz file"

    def __init__(self, path: str, reading: Reading) -> None:
        self._is_checked = False
        super().__init__(path, [path], reading)
        self._is_checked = True

    def opened(self, number: int) -> Any:
        return next(iter(self._open.values()), None) or super().opened(number)  # forks share maps

    def open_file(self, file: InputFile) -> Arrays:
        try:
            with open(file.path(), "rb") as whole, zipfile.ZipFile(whole) as archive:
                members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
                data, label = (
                    self._mapped(whole, archive, members[name]) if name in members else None
                    for name in ("data", "label")
                )
        except Exception as error:  # a damaged zip or header raises all kinds
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            cause = "it is cut short, or no zip" if "not a zip" in str(error) else error
            raise file.is_not(self.noun, cause, own="a zip archive") from None
        return Arrays(data, label, list(members))

    def _mapped(self, whole: Any, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
        with archive.open(info) as member, warnings.catch_warnings(action="ignore"):
            formats = np.lib.format
            is_old = formats.read_magic(member) == (1, 0)
            read = formats.read_array_header_1_0 if is_old else formats.read_array_header_2_0
            shape, is_fortran, dtype = read(member)
            start, size = member.tell(), math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                raise ValueError(f"{info.filename} holds objects, and a pickle is never loaded")
            if start + size != info.file_size:
                raise ValueError(f"the size of {info.filename} does not fit its shape")
            if not size:
                return np.empty(shape, dtype)
            form: Any = {"dtype": dtype, "shape": shape, "order": "F" if is_fortran else "C"}
            if info.compress_type != zipfile.ZIP_STORED:
                with tempfile.TemporaryFile() as unpacked:
                    shutil.copyfileobj(member, unpacked, _PIECE_BYTES)
                    unpacked.flush()
                    return np.asarray(np.memmap(unpacked, mode="r", **form))
            while not self._is_checked and member.read(_PIECE_BYTES):
                pass  # at the end, zipfile compares the checksum
        whole.seek(info.header_offset)
        start += sum(_LOCAL_HEADER.unpack(whole.read(_LOCAL_HEADER.size))) + whole.tell()
        return np.asarray(np.memmap(whole, mode="r", offset=start, **form))
