"""HDF5 files of `data` and `label`, and the list of them that Caffe's HDF5Data layer reads."""

import io
import itertools
import math
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._base.extras import require
from caffetools._base.outputs import Outputs
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.arrays import Arrays, ArraySink, ArraySource
from caffetools._formats.files import DATASET_FILE, InputFile, OutputFile
from caffetools._formats.hdf5_chunks import BandedArray, UnpackedBands, has_large_bands
from caffetools._formats.hdf5_list import listed_files
from caffetools._formats.hdf5_virtual import missing_part
from caffetools._formats.patterns import refuse_part_of_half_replaced
from caffetools._formats.sink import Writing
from caffetools._formats.source import Reading
from caffetools.errors import FormatError

MOST_VALUES = 2**31 - 1  # Caffe loads a whole file into one blob, and counts that in an int
_FILE_COUNT = "caffetools_files"  # an attribute of the first file of a split dataset
_CHUNK_BYTES = 1 << 20
_CACHE_BYTES = 64 << 20  # for compressed chunks
_LIBRARY_ERRORS = (OSError, RuntimeError, KeyError, TypeError, ValueError)
_LIST_START = rb"(?i)[^\n]*\.(h5|hdf5)\r?\n"


def _file_name(path: str, number: int) -> str:
    stem, extension = os.path.splitext(path)
    return f"{stem}-{number}{extension}" if number else path


class Hdf5Source(ArraySource):
    format = "hdf5"
    noun = "an HDF5 file"

    def __init__(self, name: str, paths: Iterable[str], reading: Reading) -> None:
        self._bands = UnpackedBands(name)
        super().__init__(name, paths, reading)

    def open_file(self, file: InputFile) -> Arrays:
        try:
            whole = _open(file, 0)
            data, label = (_array(whole, name) for name in ("data", "label"))
            if data is not None and data.compression and not has_large_bands(data):
                whole.close()  # for other arrays, the cache would make a row cost a chunk
                whole = _open(file, _CACHE_BYTES)
                data, label = map(whole.get, ("data", "label"))
            if data is not None and has_large_bands(data):
                data = BandedArray(data, self._bands, file.name)
            return Arrays(data, label, list(map(str, whole)))
        except FormatError:
            raise
        except _LIBRARY_ERRORS as error:
            raise file.is_not(self.noun, error) from None

    def prepare_random_access(self) -> None:
        for number, file in enumerate(self.files):
            if isinstance(data := self.opened(number).data, BandedArray):
                try:
                    data.unpack_all()
                except OSError as error:
                    raise file.is_not(self.noun, error) from None


def _array(file: Any, name: str) -> Any:
    """None if the file has nothing of that name."""
    if file.get(name, getlink=True) is None:
        return None
    array = file.get(name)
    if array is None:
        raise ValueError(f"`{name}` is damaged, or a link to something that is missing")
    if not isinstance(array, require("h5py", "hdf5").Dataset):
        raise ValueError(f"`{name}` is a group or a type, where an array is needed")
    if cause := missing_part(array):
        raise ValueError(f"the virtual dataset `{name}` {cause}")
    return array


def _open(file: InputFile, cache_bytes: int) -> Any:
    h5py = require("h5py", "hdf5")
    path = file.path()
    try:
        return h5py.File(path, "r", rdcc_nbytes=cache_bytes, locking=False)
    except OSError as error:
        if "locking" in str(error):  # this process has it open already, in h5py's usual way
            return h5py.File(path, "r")
        raise file.is_not(Hdf5Source.noun, error) from None


def _split_files(path: str) -> Iterator[str]:
    """One file, or all those that `copy` had to split it into."""
    file = InputFile(path)
    with _open(file, 0) as first:
        try:
            count = int(first.attrs.get(_FILE_COUNT, 1))
        except _LIBRARY_ERRORS as error:
            raise file.is_not(Hdf5Source.noun, error) from None
    return (_file_name(path, number) for number in range(max(count, 1)))


def open_file(path: str, reading: Reading) -> Hdf5Source:
    refuse_part_of_half_replaced(path)
    return Hdf5Source(path, _split_files(path), reading)


def open_list(path: str, reading: Reading) -> Hdf5Source:
    source = Hdf5Source(path, listed_files(path, reading.list_encoding), reading)
    if empty := source.empty_files():
        raise FormatError(
            f"{path} lists {empty[0]}, which has no rows, and Caffe aborts on such a file. "
            "Take it out of the list."
        )
    return source


def _surplus_files(new_files: Sequence[str]) -> list[str]:
    """Those of an older dataset of that name, which was split into more."""
    try:
        older = list(itertools.takewhile(os.path.isfile, _split_files(new_files[0])))
    except (FormatError, FileNotFoundError):
        return []
    return older[len(new_files) :]


class Hdf5Sink(ArraySink):
    """NAME.h5, then NAME-1.h5 and so on, and their list NAME.h5.txt."""

    format = "hdf5"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._h5py = require("h5py", "hdf5")
        self._outputs = outputs
        self.all_floats = writing.is_result
        self._paths = [os.fspath(path)]
        self._open_files: list[Any] = []
        self._stage = outputs.claim(path, DATASET_FILE, outside=writing.outside)
        self._file = self._create(self._stage.output)
        self._list = outputs.claim_member(self._stage, f"{path}.txt", _LIST_START)

    def _create(self, output: Path) -> Any:
        # Through a Python file, a full disk is an ordinary error.
        place = self._outputs.enter_context(io.BufferedRandom(OutputFile(output, "w+")))
        file = self._h5py.File(place, "w", rdcc_nbytes=0, libver=("earliest", "v108"))
        self._open_files += [self._outputs.enter_context(file), place]
        return file

    def begin(self, count: int | None) -> None:
        self._left = count

    def start(self, shape: tuple[int, ...], dtype: str) -> None:
        self._room = max(MOST_VALUES // math.prod(shape), 1)
        self._labels = array("i")
        if self._left is None:
            rows = max(_CHUNK_BYTES // (math.prod(shape) * np.dtype(dtype).itemsize), 1)
            form = {"shape": (0, *shape), "maxshape": (None, *shape), "chunks": (rows, *shape)}
        else:
            form = {"shape": (min(self._left, self._room), *shape)}
            self._left -= self._room
        self._data = self._file.create_dataset("data", dtype=dtype, **form)

    def append(self, batch: Array, labels: Sequence[int]) -> None:
        while len(batch):
            if len(self._labels) == self._room:
                self._file["label"] = np.array(self._labels)
                self._paths.append(_file_name(self._paths[0], len(self._paths)))
                self._file = self._create(self._outputs.claim_member(self._stage, self._paths[-1]))
                self.start(batch.shape[1:], self._dtype)
            done = len(self._labels)
            count = min(len(batch), self._room - done)
            if self._left is None:
                self._data.resize(done + count, axis=0)
            self._data[done : done + count] = batch[:count]
            self._labels.extend(labels[:count])
            batch, labels = batch[count:], labels[count:]

    def finish(self) -> None:
        self._file["label"] = np.array(self._labels)
        if len(self._paths) > 1:
            self._open_files[0].attrs[_FILE_COUNT] = len(self._paths)
        for file in self._open_files:
            file.close()
        listed = list(map(os.path.abspath, self._paths))
        if re.search(r"\s", listed[0]):  # Caffe splits its list at any white space
            listed = list(map(os.path.relpath, self._paths))
        if re.search(r"\s", listed[0]):
            log.warning("Caffe cannot read a list whose paths hold spaces, as in %s.", listed[0])
        self._list.write_bytes(b"".join(os.fsencode(path) + b"\n" for path in listed))
        for path in _surplus_files(self._paths):
            self._outputs.retire_member(self._stage, path)
        self.files = [*self._paths, f"{self._paths[0]}.txt"]
