"""Reading HDF5 arrays whose chunks span many rows, as those that h5py chooses by itself do.

A chunk is unpacked whole, so one row costs as much as the band of all rows that share its chunks.
A band can be larger than memory. Each is therefore unpacked once, into a temporary file.
"""

import collections
import itertools
import math
import os
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from caffetools._base.types import Array
from caffetools._formats.scratch import ScratchFile

_SMALL_BAND_BYTES = 4 << 20  # the library's own cache serves these well
_SLAB_BYTES = 32 << 20
_RECENT_BANDS = 3  # for threads, which ask only roughly in order


def has_large_bands(array: Any) -> bool:
    if not array.chunks or array.chunks[0] == 1:
        return False
    splits_rows = array.chunks[1:] != array.shape[1:]
    is_filtered = array.id.get_create_plist().get_nfilters() > 0
    band_bytes: int = array.chunks[0] * math.prod(array.shape[1:]) * array.dtype.itemsize
    return band_bytes > _SMALL_BAND_BYTES and (splits_rows or is_filtered)


class _Slab(NamedTuple):
    """The same part of each row of a band."""

    part: tuple[slice, ...]
    file: ScratchFile
    offset: int


class UnpackedBands:
    """The bands of a dataset's arrays: the last few in a scan, and all once reads jump about."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._bands: collections.OrderedDict[Hashable, list[_Slab]] = collections.OrderedDict()
        self._dropped: set[Hashable] = set()
        self._keeps_all = False
        self._start_in_this_process()

    def _start_in_this_process(self) -> None:
        """A fork reads its parent's bands, but must not write to its file or wait for its lock."""
        self._turn = threading.Lock()
        self._shared_file: ScratchFile | None = None
        self._process = os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return UnpackedBands, (self._name,)

    def unpack_all(self, key: Hashable, array: Any) -> None:
        self._keeps_all = True
        for first_row in range(0, len(array), array.chunks[0]):
            self._band(key, array, first_row)

    def read(self, key: Hashable, array: Any, start: int, stop: int) -> Array:
        """`array[start:stop]`, where `key` tells it from the other arrays."""
        stop, band_rows = min(stop, len(array)), array.chunks[0]
        rows = np.empty((stop - start, *array.shape[1:]), array.dtype)
        for first_row in range(start - start % band_rows, stop, band_rows):
            low, high = max(start, first_row), min(stop, first_row + band_rows)
            for slab in self._band(key, array, first_row):
                place = rows[low - start : high - start, *slab.part]
                offset = slab.offset + (low - first_row) * place[0].nbytes
                content = slab.file.read(offset, place.nbytes)
                place[...] = np.frombuffer(content, rows.dtype).reshape(place.shape)
        return rows

    def _band(self, key: Hashable, array: Any, first_row: int) -> list[_Slab]:
        if self._process != os.getpid():
            self._start_in_this_process()
        band = key, first_row
        if slabs := self._bands.get(band):
            return slabs
        with self._turn:
            if band not in self._bands:
                self._keeps_all |= band in self._dropped
                if not self._keeps_all and len(self._bands) >= _RECENT_BANDS:
                    self._dropped.add(self._bands.popitem(last=False)[0])
                self._bands[band] = self._unpack(array, first_row)
            return self._bands[band]

    def _unpack(self, array: Any, first_row: int) -> list[_Slab]:
        rows = slice(first_row, first_row + array.chunks[0])
        file = self._shared_file or ScratchFile(self._name)
        if self._keeps_all:
            self._shared_file = file
        return [
            _Slab(part, file, file.append(array[rows, *part].ravel().view("B").data))
            for part in _parts(array)
        ]


class BandedArray:
    """An HDF5 array that is sliced by rows through the unpacked bands."""

    def __init__(self, array: Any, bands: UnpackedBands, key: Hashable) -> None:
        self._array, self._bands, self._key = array, bands, key
        self.shape, self.dtype, self.band_rows = array.shape, array.dtype, array.chunks[0]

    def __getitem__(self, rows: slice) -> Array:
        return self._bands.read(self._key, self._array, rows.start, rows.stop)

    def unpack_all(self) -> None:
        self._bands.unpack_all(self._key, self._array)


def _parts(array: Any) -> list[tuple[slice, ...]]:
    """A row, cut along its chunks on as few axes as it takes for a slab to be small."""
    slab, cuts = [array.chunks[0], *array.shape[1:]], []
    for axis in range(1, array.ndim):
        slab_bytes = math.prod(slab) * array.dtype.itemsize
        if slab_bytes <= _SLAB_BYTES:
            break
        chunk = array.chunks[axis]
        step = slab[axis] = max(slab[axis] * _SLAB_BYTES // slab_bytes // chunk, 1) * chunk
        cuts.append([slice(start, start + step) for start in range(0, array.shape[axis], step)])
    return list(itertools.product(*cuts))
