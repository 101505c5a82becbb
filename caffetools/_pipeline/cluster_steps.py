"""The loop's steps on a Dask cluster. Their results are written here, in order, as in any run."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from caffetools._base.types import Buffer, Progress
from caffetools._formats.chunks import Chunk
from caffetools._formats.images import FileSource
from caffetools._pipeline.cluster import Cluster
from caffetools._pipeline.made import Content, Ready
from caffetools._pipeline.step import Step, Work
from caffetools.errors import FormatError
from caffetools.io._image_files import nearest_on_disk
from caffetools.io._records.record import Record


class _Sent(Ready):
    """Stored records that have travelled. One that could not be read is its error."""

    def parse(self, item: Content | FormatError) -> Record:
        if isinstance(item, FormatError):
            raise item
        return super().parse(item)

    def value(self, item: Content | FormatError) -> Buffer:
        return super().value(self.parse(item))


@contextlib.contextmanager
def steps_on_cluster(
    scheduler: str, work: Work, chunks: Iterable[tuple[Chunk, int]]
) -> Iterator[Iterator[Step]]:
    with contextlib.closing(Cluster(scheduler)) as cluster:
        tasks = (task for chunk, place in chunks for task in _portable_runs(chunk, place))
        yield cluster.map_in_order(functools.partial(_step, work), tasks)


def _step(work: Work, task: tuple[Chunk, int], progress: Progress) -> Step:
    return work(*task)


def _portable_runs(chunk: Chunk, place: int) -> Iterator[tuple[tuple[Chunk, int], list[Path]]]:
    """Tasks, each with the paths that its worker must see. Workers read image files themselves."""
    listed = list(map(chunk.codec.listed, chunk.items))
    lists = [entry and id(entry[0]) for entry in listed]
    starts = [row for row in range(len(chunk)) if not row or lists[row] != lists[row - 1]]
    for start, stop in zip(starts, [*starts[1:], len(chunk)], strict=True):
        run = chunk.select(range(start, stop))
        if first := listed[start]:
            entries = first[0].select(entry[1] for entry in listed[start:stop] if entry)
            found = entries.root.find(entries.paths[0])
            must_see = [nearest_on_disk(os.fsdecode(found)).absolute()] if found else []
            keys = list(map(bytes, run.keys))
            files = Chunk(FileSource.in_list_order(entries), keys, range(len(run)))
            yield (files, place + start), must_see
        else:
            yield (_owned(run), place + start), []


def _owned(chunk: Chunk) -> Chunk:
    """The same records without views of mapped pages, which cannot leave this process."""
    items = [
        record._replace(encoded=bytes(record.encoded))
        if isinstance(record, Record) and record.encoded
        else record
        for record in chunk.each(chunk.codec.parse)
    ]
    targets = chunk.targets and _owned(chunk.targets)
    return Chunk(_Sent(), list(map(bytes, chunk.keys)), items, targets)
