"""The databases to copy, opened and read as one sequence of records."""

import contextlib
import itertools
import logging
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from caffetools._staging import StrPath
from caffetools.db._detect import backend_of
from caffetools.db._reader import Reader, ReaderViews
from caffetools.db._shards import in_shard_order, read_note, shard_folders
from caffetools.db._store import Value
from caffetools.errors import DatabaseError

Entry = tuple[bytes, Value, int]
"""A key, its value, and the place of its database among the readers."""

_log = logging.getLogger(__name__)


def group_shards(sources: Sequence[StrPath], *, partial: bool) -> list[list[Path]]:
    """Each dataset as its databases: one, or the shards of one conversion in their order."""
    datasets: list[list[Path]] = []
    runs: dict[tuple[str, int], list[Path]] = {}
    for source in map(Path, sources):
        for path in [source] if backend_of(source) else shard_folders(source) or [source]:
            if not (note := read_note(path)):
                datasets.append([path])
            elif shards := runs.get((note.run, note.count)):
                shards.append(path)
            else:
                datasets.append(runs.setdefault((note.run, note.count), [path]))
    for shards in runs.values():
        shards[:] = in_shard_order(shards, partial=True)
    for (_, count), shards in runs.items():
        if len(shards) < count:
            # A shard of another conversion may have been meant to fill the gap: say that first.
            given = shards if partial else list(itertools.chain(*runs.values()))
            try:
                in_shard_order(given)
            except DatabaseError as error:
                if not partial:
                    raise DatabaseError(f"{error} --partial copies them as they are.") from None
                _log.warning("%s", error)
    return datasets


class Sources:
    """One dataset after the other, whatever their keys: images and labels must merge alike."""

    def __init__(self, datasets: list[list[Path]], cleanup: contextlib.ExitStack) -> None:
        self.readers = [cleanup.enter_context(Reader(path)) for path in itertools.chain(*datasets)]
        self._is_single = len(datasets) == 1

    @property
    def known_count(self) -> int | None:
        counts = [ReaderViews(reader).known_count for reader in self.readers]
        return None if None in counts else sum(count or 0 for count in counts)

    def entries(self, *, values: bool = True) -> Iterator[Entry]:
        """Without `values`, each one is empty, and an LMDB's images are never read."""
        for place, reader in enumerate(self.readers):
            if values:
                for chunk in ReaderViews(reader).chunks(1 << 20):
                    yield from [(bytes(key), value, place) for key, value in chunk]
            else:
                yield from zip(reader.keys(), itertools.repeat(b""), itertools.repeat(place))

    def keys_ascend(self) -> bool:
        """Whether the keys as they are would keep the entries in their order."""
        keys = itertools.chain.from_iterable(reader.keys() for reader in self.readers)
        return self._is_single or all(itertools.starmap(operator.lt, itertools.pairwise(keys)))

    def fetch(self, wanted: Iterable[tuple[bytes, int]]) -> Iterator[Entry]:
        """The entries with these keys and places, in that order."""
        # An LMDB's values are views, which take no memory. A LevelDB's are copies.
        size = 2048 if all(reader.backend == "lmdb" for reader in self.readers) else 8
        wanted = iter(wanted)
        while batch := list(itertools.islice(wanted, size)):
            keys: dict[int, list[bytes]] = {}
            for key, place in batch:
                keys.setdefault(place, []).append(key)
            found = {p: iter(ReaderViews(self.readers[p]).get_many(keys[p])) for p in keys}
            for key, place in batch:
                if (value := next(found[place])) is None:
                    raise DatabaseError(
                        f"{self.readers[place].path} is damaged: "
                        f"it lists the key '{os.fsdecode(key)}', but cannot find it."
                    )
                yield key, value, place
