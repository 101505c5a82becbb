"""The one shuffle, so that a seed gives the same order in every command and release."""

import os

import numpy as np

from caffetools._base.types import Array


def new_seed() -> int:
    return int.from_bytes(os.urandom(4))


def shuffled_indices(count: int, seed: int | None) -> Array:
    """0 to `count` - 1 in a random order. RandomState's stream is the same in every NumPy."""
    return np.random.RandomState(seed).permutation(count)
