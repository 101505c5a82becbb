"""Pairing two datasets' records by the paths in their keys, whatever numbers those have."""

import numpy as np

from caffetools._base.types import Array
from caffetools._formats.keys import without_number
from caffetools._formats.source import Source
from caffetools.errors import FormatError

NO_PARTNER = -1
_KEYS_AT_ONCE = 50_000


def partners_by_path(first: Source, second: Source) -> Array:
    """For each record of `first`, the index of the one with its path in `second`.

    Of a path that is repeated, the n-th records pair up.
    """
    ours, theirs = _path_hashes(first), _path_hashes(second)
    our_order, their_order = ours.argsort(kind="stable"), theirs.argsort(kind="stable")
    ours, theirs = ours[our_order], theirs[their_order]
    repeats_before = np.arange(len(ours)) - ours.searchsorted(ours)
    places = theirs.searchsorted(ours) + repeats_before
    is_found = places < theirs.searchsorted(ours, side="right")
    partners = np.full(len(ours), NO_PARTNER)
    partners[our_order[is_found]] = their_order[places[is_found]]
    return partners


def _path_hashes(source: Source) -> Array:
    """64 bits for each record, where a million paths themselves would take 100 MB."""
    hashes, has_paths = np.empty(len(source), np.int64), False
    for start in range(0, len(source), _KEYS_AT_ONCE):
        keys = source.keys(range(start, min(start + _KEYS_AT_ONCE, len(source))))
        hashes[start : start + len(keys)] = [hash(without_number(key)) for key in keys]
        has_paths = has_paths or not all(key.isdigit() for key in keys)
    if len(source) and not has_paths:
        raise FormatError(
            f"The keys of {source.name} are only numbers, with no paths to pair them by. "
            "--by_index pairs the records by position."
        )
    return hashes
