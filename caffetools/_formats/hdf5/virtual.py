"""Checking an HDF5 virtual dataset, in which the library reads all that is missing as zeros."""

import os
from typing import Any

from caffetools._base.extras import require

_MOST_LEVELS = 16  # of virtual datasets within each other


def missing_part(array: Any, level: int = 0) -> str | None:
    """What a virtual dataset lacks, as a phrase to follow its name."""
    if not array.is_virtual:
        return None
    if level > _MOST_LEVELS:
        return "refers to itself"
    mapped = 0
    for part in array.virtual_sources():
        if _is_unlimited(part.vspace):  # the library then sizes the array by the parts that exist
            return None
        if cause := _fault(array.file, part, level):
            return cause
        mapped += part.vspace.get_select_npoints()
    return "has values that none of its parts supplies" if mapped < array.size else None


def _is_unlimited(space: Any) -> bool:
    h5s = require("h5py", "hdf5").h5s
    if space.get_select_type() != h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return False
    _, _, count, block = space.get_regular_hyperslab()
    return h5s.UNLIMITED in (*count, *block)


def _fault(whole: Any, part: Any, level: int) -> str | None:
    h5py = require("h5py", "hdf5")
    name, inner = part.file_name.replace("%%", "%"), part.dset_name.replace("%%", "%")
    path = whole.filename if name == "." else _find(name, os.path.dirname(whole.filename))
    if not path:
        return f"has a part in {name}, which does not exist"
    try:
        with open(path, "rb") as opened, h5py.File(opened, "r") as file:
            source = file.get(inner)
            if not isinstance(source, h5py.Dataset):
                return f"has a part in {name}, which holds no array `{inner}`"
            if not _covers(source, part):
                return f"has a part in {name}, whose `{inner}` is too small"
            is_nested = source.is_virtual
        if not is_nested:
            return None
        with h5py.File(path, "r", locking=False) as file:  # by name, to find its own parts
            return missing_part(file[inner], level + 1)
    except OSError:
        return f"has a part in {name}, which is damaged or cannot be read"


def _covers(source: Any, part: Any) -> bool:
    if part.src_space.get_select_type() == require("h5py", "hdf5").h5s.SEL_ALL:
        return bool((source.size or 0) >= part.vspace.get_select_npoints())
    _, last = part.src_space.get_select_bounds()
    return len(last) == source.ndim and all(map(int.__lt__, last, source.shape))


def _find(name: str, folder: str) -> str | None:
    """In the places where the library looks, and in its order."""
    if os.path.isabs(name):
        if os.path.isfile(name):
            return name
        name = os.path.basename(name)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder)
    places = [*filter(None, prefixes.split(os.pathsep)), folder, ""]
    return next(filter(os.path.isfile, (os.path.join(place, name) for place in places)), None)
