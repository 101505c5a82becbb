"""Reading an HDF5 file, the files that one was split into, or a list of them."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from caffetools._base.extras import require
from caffetools._formats.arrays.layout import ArrayFile, ArrayForm
from caffetools._formats.arrays.source import ArraySource
from caffetools._formats.files import InputFile
from caffetools._formats.hdf5 import H5PY_ERRORS
from caffetools._formats.hdf5.bands import BandedArray, UnpackedBands, has_large_bands
from caffetools._formats.hdf5.listing import listed_files
from caffetools._formats.hdf5.virtual import missing_part
from caffetools._formats.patterns import refuse_part_of_half_replaced
from caffetools._formats.reading import Reading
from caffetools._formats.source import Names
from caffetools._formats.stored_names import names_from_json
from caffetools.errors import FormatError

FILE_COUNT = "caffetools_files"  # an attribute of the first file of a split dataset
CLASS_NAMES = "caffetools_classes"  # an attribute of `label`, so that it goes when that does
_NOUN = "an HDF5 file"
_CACHE = 10_007, 64 << 20, 0.75  # slots, bytes and the usual policy, for compressed chunks
_MOST_IN_GROUP = 50  # a larger one has an array for each image


class _Hdf5File(ArrayFile):
    noun = _NOUN

    def __init__(self, file: InputFile, bands: UnpackedBands) -> None:
        self._h5py = require("h5py", "hdf5")
        self.file, self._bands, self._root = file, bands, _open(file)
        self._arrays: dict[str, Any] = {}
        try:
            self.names = list(self._names())
        except H5PY_ERRORS as error:
            raise file.is_not(_NOUN, error) from None

    def _names(self) -> Iterator[str]:
        """The names at the top of the file, and in the small groups there."""
        is_small = len(self._root) <= _MOST_IN_GROUP
        for name in map(str, self._root):
            group = self._root.get(name) if is_small and name not in ("data", "label") else None
            if isinstance(group, self._h5py.Group) and 0 < len(group) <= _MOST_IN_GROUP:
                yield from (f"{name}/{inner}" for inner in group)
            else:
                yield name

    def has(self, name: str) -> bool:
        try:
            return name in self.names or name in self._root
        except H5PY_ERRORS:
            return False

    def form(self, name: str) -> ArrayForm | None:
        try:
            found = self._root.get(name)
            is_array = isinstance(found, self._h5py.Dataset)
            return ArrayForm(found.shape or (), found.dtype) if is_array else None
        except H5PY_ERRORS:
            return None

    def array(self, name: str) -> Any:
        if name not in self._arrays:
            try:
                self._arrays[name] = self._open_array(name)
            except H5PY_ERRORS as error:
                raise self.file.is_not(_NOUN, error) from None
        return self._arrays[name]

    def _open_array(self, name: str) -> Any:
        array = self._root.get(name)
        if array is None:
            raise ValueError(f"`{name}` is damaged, or a link to something that is missing")
        if not isinstance(array, self._h5py.Dataset):
            raise ValueError(f"`{name}` is a group or a type, where an array is needed")
        if cause := missing_part(array):
            raise ValueError(f"the virtual dataset `{name}` {cause}")
        if array.dtype.kind != "O" and has_large_bands(array):
            return BandedArray(array, self._bands, (self.file.name, name))
        if not array.id.get_create_plist().get_nfilters():
            return array  # with a cache, a row would cost a chunk
        del array  # its cache is set when it is first opened
        settings = self._h5py.h5p.create(self._h5py.h5p.DATASET_ACCESS)
        settings.set_chunk_cache(*_CACHE)
        opened = self._h5py.h5d.open(self._root.id, os.fsencode(name), settings)
        return self._h5py.Dataset(opened, readonly=True)

    def own_class_names(self) -> Names | None:
        try:
            stored = self._root["label"].attrs.get(CLASS_NAMES)
        except H5PY_ERRORS as error:
            raise self.file.is_not(_NOUN, error) from None
        return None if stored is None else names_from_json(stored, self.file.name)


def _open(file: InputFile) -> Any:
    h5py = require("h5py", "hdf5")
    path = file.path()
    try:
        return h5py.File(path, "r", rdcc_nbytes=0, locking=False)
    except OSError as error:
        if "locking" in str(error):  # this process has it open already, in h5py's usual way
            return h5py.File(path, "r")
        raise file.is_not(_NOUN, error) from None


class Hdf5Source(ArraySource):
    format = "hdf5"

    def __init__(self, name: str, paths: Iterable[str], reading: Reading) -> None:
        self._bands = UnpackedBands(name)
        super().__init__(name, paths, reading)

    def open_file(self, file: InputFile) -> ArrayFile:
        return _Hdf5File(file, self._bands)

    def _images(self) -> Iterator[Any]:
        return (self.opened(part.file).array(part.layout.image) for part in self.parts)

    def pieces(self, wanted: int) -> Sequence[Any]:
        """Whole bands where there are any, since each worker unpacks those that it touches."""
        edges, has_bands = [0], False
        for array in self._images():
            start, end = edges[-1], edges[-1] + array.shape[0]
            if isinstance(array, BandedArray):
                edges += range(start + array.band_rows, end, array.band_rows)
                has_bands = True
            edges.append(end)
        if not has_bands:
            return super().pieces(wanted)
        return [range(start, end) for start, end in itertools.pairwise(edges) if start < end]

    def prepare_random_access(self) -> None:
        for part, array in zip(self.parts, self._images(), strict=True):
            if isinstance(array, BandedArray):
                try:
                    array.unpack_all()
                except OSError as error:
                    raise self.files[part.file].is_not(_NOUN, error) from None


def file_name(first: str, number: int) -> str:
    stem, extension = os.path.splitext(first)
    return f"{stem}-{number}{extension}" if number else first


def split_files(path: str) -> Iterator[str]:
    """One file, or all those that `copy` had to split it into."""
    file = InputFile(path)
    with _open(file) as first:
        try:
            count = int(first.attrs.get(FILE_COUNT, 1))
        except H5PY_ERRORS as error:
            raise file.is_not(_NOUN, error) from None
    return (file_name(path, number) for number in range(max(count, 1)))


def open_file(path: str, reading: Reading) -> Hdf5Source:
    refuse_part_of_half_replaced(path)
    return Hdf5Source(path, split_files(path), reading)


def open_list(path: str, reading: Reading) -> Hdf5Source:
    source = Hdf5Source(path, listed_files(path, reading.list_encoding), reading)
    for part in source.parts:
        if not part.images.count:
            raise FormatError(
                f"{path} lists {source.files[part.file].name}, which has no rows, and Caffe "
                "aborts on such a file. Take it out of the list."
            )
    return source
