"""A contact sheet of a dataset, sampled across its classes."""

import itertools
import os
from collections.abc import Iterable

import numpy as np

from caffetools._formats.source import Chunk
from caffetools._jobs.inspect.survey import Survey
from caffetools._types import Array
from caffetools.errors import FormatError
from caffetools.io._class_names import ClassNames
from caffetools.io._sheet import draw_sheet, shrink_to_cell, viewable

_UNDECODABLE = np.full((8, 8), 128, np.uint8)


def sample_across_classes(survey: Survey, count: int) -> list[int]:
    """Ascending indices: as many of each class as of any other, spread evenly within it."""
    labels = np.frombuffer(survey.labels, np.int64)
    # Records that are no Datum have the highest label.
    order = np.argsort(labels, kind="stable")[: len(labels) - survey.not_datums]
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    classes = _spread(len(sizes), min(count, len(sizes)))
    turns = (c for turn in range(count) for c in classes if turn < sizes[c])
    shares = np.bincount(np.fromiter(itertools.islice(turns, count), int))
    return sorted(
        int(order[starts[c] + place]) for c in classes for place in _spread(sizes[c], shares[c])
    )


def _spread(size: int, count: int) -> list[int]:
    return [index * size // count for index in range(count)]


def draw_records(chunks: Iterable[Chunk], names: ClassNames | None) -> Array:
    """Datums in the order of their labels, each above its class and its key."""
    tiles = []
    for chunk in chunks:
        for key, item in zip(chunk.keys, chunk.items, strict=True):
            label = chunk.codec.label(item)
            name = names.names.get(label, "") if names else ""
            try:
                image = shrink_to_cell(viewable(chunk.codec.sample(item, "native").planes))
            except FormatError:
                image, name = _UNDECODABLE, "(does not decode)"
            title = os.fsdecode(bytes(key)).replace("\n", "?")
            tiles.append((label, image, f"{label} {name}\n{title}"))
    tiles.sort(key=lambda tile: tile[0])
    return draw_sheet([(image, caption) for _, image, caption in tiles])
