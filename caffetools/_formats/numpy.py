"""NumPy's files: .npy for the values alone, .npz for `data` and `label`."""

import errno
import math
import mmap
import os
import shutil
import struct
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from caffetools._base.outputs import Outputs, file_kind
from caffetools._base.types import Array, StrPath
from caffetools._formats.arrays.layout import ArrayFile, ArrayForm
from caffetools._formats.arrays.sink import ArraySink, LabelColumn
from caffetools._formats.arrays.source import ArraySource
from caffetools._formats.files import DATASET_FILE, InputFile, SharedFile
from caffetools._formats.reading import Reading
from caffetools._formats.scratch import ScratchFile
from caffetools._formats.sink import Writing
from caffetools._formats.source import Names
from caffetools._formats.stored_names import MOST_BYTES, names_as_json, names_from_json
from caffetools.errors import CaffeToolsError, FormatError
from caffetools.io._images.npy import NPY, write_npy_header

_NPZ = file_kind("no .npz file", rb"PK\x03\x04.{26}[^\0/]+\.npy")
_NAMES_MEMBER = "caffetools-classes.json"  # np.load gives such a member as bytes
_PIECE_BYTES = 1 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # a zip member's, with the lengths of what follows it


class NpySink(ArraySink):
    format = "npy"
    all_floats = True
    holds_labels = False
    wants_stored_order = False

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._file: IO[bytes] = outputs.open(path, NPY)

    def begin(self, count: int | None) -> None:
        self._count = count

    def start(self, shape: tuple[int, ...], dtype: str, label_width: int) -> None:
        assert self._count is not None, "the header comes first, also on a pipe"
        write_npy_header(self._file, (self._count, *shape), dtype)

    def append(self, batch: Array, labels: Array) -> None:
        self._file.write(batch.data.cast("B"))

    def finish(self) -> None:
        self._file.flush()


class NpzSink(NpySink):
    format = "npz"
    holds_labels = True

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self.all_floats = writing.is_result
        self._outputs, self._class_names = outputs, writing.class_names
        kind = _NPZ if writing.is_result else DATASET_FILE
        self._place = outputs.open(path, kind, outside=writing.outside)
        self._archive = outputs.enter_context(zipfile.ZipFile(self._place, "w"))
        self._file = self._data = outputs.enter_context(self._member("data.npy"))

    def _member(self, name: str) -> IO[bytes]:
        # A bare ZipInfo has a fixed date, so that equal results give equal files.
        return self._archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)

    def start(self, shape: tuple[int, ...], dtype: str, label_width: int) -> None:
        self._shape, self._labels = shape, LabelColumn(self._outputs, label_width)
        if self._count is not None:
            super().start(shape, dtype, label_width)
        else:  # the header needs the count, so the values wait beside the output
            folder = os.path.dirname(self._place.name)
            self._file = self._outputs.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115

    def append(self, batch: Array, labels: Array) -> None:
        super().append(batch, labels)
        self._labels.extend(labels)

    def finish(self) -> None:
        if self._file is not self._data:
            write_npy_header(self._data, (len(self._labels), *self._shape), self._dtype)
            self._file.seek(0)
            shutil.copyfileobj(self._file, self._data, _PIECE_BYTES)
        self._data.close()
        with self._member("label.npy") as member:
            dtype = "<i8" if self._labels.are_whole else "<f4"
            write_npy_header(member, self._labels.shape, dtype)
            member.writelines(block.tobytes() for block in self._labels.blocks(dtype))
        if self._class_names:
            self._archive.writestr(zipfile.ZipInfo(_NAMES_MEMBER), names_as_json(self._class_names))
        self._archive.close()


class NpzSource(ArraySource):
    format = "npz"

    def __init__(self, path: str, reading: Reading) -> None:
        self._is_checked = False
        super().__init__(path, [path], reading)
        self._is_checked = True

    def opened(self, number: int) -> Any:
        """Forks share it, with the arrays that it has unpacked."""
        return next(iter(self._open.values()), None) or super().opened(number)

    def open_file(self, file: InputFile) -> ArrayFile:
        return _NpzFile(file, checks=not self._is_checked)


class _StoredRows:
    """An array in a file, read by rows. Mapped, all that was read would count as memory."""

    def __init__(self, file: SharedFile, offset: int, form: ArrayForm) -> None:
        self._file, self._offset = file, offset
        self.shape, self.dtype = form
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> Array:
        count = min(rows.stop, self.shape[0]) - rows.start
        content = self._file.read(
            self._offset + rows.start * self._row_bytes, count * self._row_bytes
        )
        if len(content) < count * self._row_bytes:
            raise OSError("it has shrunk since it was opened")
        return np.frombuffer(content, self.dtype).reshape(count, *self.shape[1:])


class _NpzFile(ArrayFile):
    """Its arrays are read in place, or from a temporary file if they are compressed."""

    noun = "an .npz file"

    def __init__(self, file: InputFile, *, checks: bool) -> None:
        self.file, self._checks = file, checks
        self._arrays: dict[str, Any] = {}
        with self._archive() as archive:
            self._members = {i.filename.removesuffix(".npy"): i for i in archive.infolist()}
        self.names = [name for name in self._members if name != _NAMES_MEMBER]

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.file.path()) as archive:
                yield archive
        except CaffeToolsError:
            raise
        except Exception as error:  # a damaged zip or header raises all kinds
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            cause = "it is cut short, or no zip" if "not a zip" in str(error) else error
            raise self.file.is_not(self.noun, cause, own="a zip archive") from None

    def form(self, name: str) -> ArrayForm | None:
        try:
            with self._archive() as archive, archive.open(self._members[name]) as member:
                return _read_header(member, name)[0]
        except FormatError:
            return None

    def array(self, name: str) -> Any:
        if name not in self._arrays:
            with self._archive() as archive, archive.open(self._members[name]) as member:
                self._arrays[name] = self._open_array(member, self._members[name])
        return self._arrays[name]

    def _open_array(self, member: IO[bytes], info: zipfile.ZipInfo) -> Any:
        form, is_fortran = _read_header(member, info.filename)
        start, size = member.tell(), math.prod(form.shape) * form.dtype.itemsize
        if start + size != info.file_size:
            raise ValueError(f"the size of {info.filename} does not fit its shape")
        if not size:
            return np.empty(*form)
        if info.compress_type == zipfile.ZIP_STORED:
            while self._checks and member.read(_PIECE_BYTES):
                pass  # at the end, zipfile compares the checksum
            file = self.file.open()
            lengths = _LOCAL_HEADER.unpack(file.read(info.header_offset, _LOCAL_HEADER.size))
            start += info.header_offset + _LOCAL_HEADER.size + sum(lengths)
        else:
            file, start = ScratchFile(self.file.name), 0
            while piece := member.read(_PIECE_BYTES):
                file.append(piece)
        if not is_fortran:
            return _StoredRows(file, start, form)
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)  # a row is spread over all
        return np.ndarray(*form, buffer=mapped, offset=start, order="F")

    def own_class_names(self) -> Names | None:
        if _NAMES_MEMBER not in self._members:
            return None
        with self._archive() as archive, archive.open(self._members[_NAMES_MEMBER]) as member:
            return names_from_json(member.read(MOST_BYTES), self.file.name)


def _read_header(member: IO[bytes], name: str) -> tuple[ArrayForm, bool]:
    """The array's form, and whether it is in Fortran's order."""
    with warnings.catch_warnings(action="ignore"):
        formats = np.lib.format
        is_old = formats.read_magic(member) == (1, 0)
        read = formats.read_array_header_1_0 if is_old else formats.read_array_header_2_0
        shape, is_fortran, dtype = read(member)
    if dtype.hasobject:
        raise ValueError(f"{name} holds objects, and a pickle is never loaded")
    return ArrayForm(shape, dtype), is_fortran
