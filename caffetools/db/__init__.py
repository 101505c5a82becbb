"""LMDB and LevelDB behind one Reader and one Writer of `(key, value)` bytes."""

from caffetools.db._reader import Reader
from caffetools.db._writer import Writer

__all__ = ["Reader", "Writer"]
