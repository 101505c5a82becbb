"""Telling the shards of one conversion among the sources."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools.db._detect import backend_of
from caffetools.db._shards import in_shard_order, read_note, shard_folders
from caffetools.errors import DatabaseError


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
                log.warning("%s", error)
    return datasets
