"""Writing NAME.h5, then NAME-1.h5 and so on as Caffe's limit asks, and their list NAME.h5.txt."""

import io
import itertools
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._base.extras import require
from caffetools._base.outputs import Outputs
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import log
from caffetools._formats.arrays.sink import ArraySink, LabelColumn
from caffetools._formats.files import DATASET_FILE, OutputFile
from caffetools._formats.hdf5.source import CLASS_NAMES, FILE_COUNT, file_name, split_files
from caffetools._formats.sink import Writing
from caffetools._formats.stored_names import names_as_json
from caffetools.errors import FormatError

MOST_VALUES = 2**31 - 1  # Caffe loads a whole file into one blob, and counts that in an int
_CHUNK_BYTES = 1 << 20
_LIST_START = rb"(?i)[^\n]*\.(h5|hdf5)\r?\n"


class Hdf5Sink(ArraySink):
    format = "hdf5"

    def __init__(self, outputs: Outputs, path: StrPath, writing: Writing) -> None:
        self._h5py = require("h5py", "hdf5")
        self._outputs, self._class_names = outputs, writing.class_names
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

    def start(self, shape: tuple[int, ...], dtype: str, label_width: int) -> None:
        self._room = max(MOST_VALUES // max(math.prod(shape), label_width), 1)
        self._labels = LabelColumn(self._outputs, label_width)
        if self._left is None:
            rows = max(_CHUNK_BYTES // (math.prod(shape) * np.dtype(dtype).itemsize), 1)
            form = {"shape": (0, *shape), "maxshape": (None, *shape), "chunks": (rows, *shape)}
        else:
            form = {"shape": (min(self._left, self._room), *shape)}
            self._left -= self._room
        self._data = self._file.create_dataset("data", dtype=dtype, **form)

    def append(self, batch: Array, labels: Array) -> None:
        while len(batch):
            if len(self._labels) == self._room:
                self._write_labels()
                self._paths.append(file_name(self._paths[0], len(self._paths)))
                self._file = self._create(self._outputs.claim_member(self._stage, self._paths[-1]))
                self.start(batch.shape[1:], self._dtype, labels.shape[1])
            done = len(self._labels)
            count = min(len(batch), self._room - done)
            if self._left is None:
                self._data.resize(done + count, axis=0)
            self._data[done : done + count] = batch[:count]
            self._labels.extend(labels[:count])
            batch, labels = batch[count:], labels[count:]

    def _write_labels(self) -> None:
        dtype = "<i4" if self._labels.are_whole else "<f4"
        array, done = self._file.create_dataset("label", self._labels.shape, dtype), 0
        for block in self._labels.blocks(dtype):
            array[done : done + len(block)] = block
            done += len(block)
        if self._class_names:
            array.attrs[CLASS_NAMES] = names_as_json(self._class_names).decode()

    def finish(self) -> None:
        self._write_labels()
        if len(self._paths) > 1:
            self._open_files[0].attrs[FILE_COUNT] = len(self._paths)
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


def _surplus_files(new_files: Sequence[str]) -> list[str]:
    """The last files of an older dataset of that name, which was split into more."""
    try:
        older = list(itertools.takewhile(os.path.isfile, split_files(new_files[0])))
    except (FormatError, FileNotFoundError):
        return []
    return older[len(new_files) :]
