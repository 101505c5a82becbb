"""Sorting images into groups of copies, without comparing all pairs.

A group is known by its first member, so a grouping is an array of those, one for each image.
"""

import numpy as np

from caffetools._base.types import Array

_ORDERS = 24
_NEIGHBOURS = 4
_MOST_DIFFERING_BITS = 18
_PAIRS_AT_ONCE = 1 << 15
_PLACE_BITS = np.uint64(28)


def identical_groups(digests: Array) -> Array:
    _, first, image = np.unique(digests, return_index=True, return_inverse=True)
    return first[image]


def with_look_alikes(groups: Array, likenesses: Array, rows: Array) -> Array:
    """Join the groups that look alike. Image i has the likeness `likenesses[rows[i]]`.

    The hashes are sorted again and again, each time with their bits in another order. That puts
    two which differ in a few bits side by side sooner or later, and `are_alike` then decides.
    """
    from caffetools._analysis.perceptual_hash import are_alike

    is_first = groups == np.arange(len(groups))
    firsts = np.flatnonzero(is_first & (likenesses["tolerance"][rows] > 0))
    rows = rows[firsts]
    hashes, joined = likenesses["hash"][rows], np.arange(len(rows))
    random = np.random.RandomState(0)
    for _ in range(_ORDERS):
        order = _sorted_by_bits(hashes, random.permutation(64))
        in_order = hashes[order]
        for step in range(1, _NEIGHBOURS + 1):
            differing = np.bitwise_count(in_order[step:] ^ in_order[:-step])
            near = np.flatnonzero(differing <= _MOST_DIFFERING_BITS)
            pairs = np.stack([order[near], order[near + step]])
            pairs = pairs[:, joined[pairs[0]] != joined[pairs[1]]]
            confirmed = np.empty(pairs.shape[1], bool)
            for start in range(0, len(confirmed), _PAIRS_AT_ONCE):
                some = slice(start, start + _PAIRS_AT_ONCE)
                confirmed[some] = are_alike(*likenesses.take(rows[pairs[:, some]]))
            joined = join_groups(joined, pairs[:, confirmed])
    new_first = np.arange(len(groups))
    new_first[firsts] = firsts[joined]
    return new_first[groups]


def _sorted_by_bits(hashes: Array, places: Array) -> Array:
    """The order of the hashes, once bit i of each has moved to `places[i]`."""
    bits_of_bytes = np.arange(256, dtype=np.uint64)[:, None] >> np.arange(8, dtype=np.uint64) & 1
    moved = np.zeros(len(hashes), np.uint64)
    for byte, new_places in enumerate(places.astype(np.uint64).reshape(8, 8)):
        moved |= (bits_of_bytes << new_places).sum(1).take(hashes.view(np.uint8)[byte::8])
    # With its place in its lowest bits each is distinct, and the fastest sort is a stable one.
    keys = moved >> _PLACE_BITS << _PLACE_BITS | np.arange(len(hashes), dtype=np.uint64)
    keys.sort()
    return (keys & (1 << _PLACE_BITS) - 1).astype(np.intp)


def join_groups(groups: Array, pairs: Array) -> Array:
    """The grouping in which the two of each pair belong together."""
    while pairs.size:
        pairs = groups[pairs]
        pairs = pairs[:, pairs[0] != pairs[1]]
        np.minimum.at(groups, pairs.max(0), pairs.min(0))
        while not np.array_equal(further := groups[groups], groups):
            groups = further
    return groups
