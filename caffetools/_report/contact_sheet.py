"""A contact sheet of a dataset, sampled across its classes."""

import itertools

import numpy as np

from caffetools._analysis.examined import Examined
from caffetools._analysis.survey import Survey
from caffetools._base.types import Array
from caffetools._report.drawing import LARGEST_CELL, draw_sheet, with_boxes, with_names
from caffetools._report.name_tags import region_tags
from caffetools._report.pictures import label_text, pictures_of, spread

_CELL_WITH_NAMES = 300
_UNDECODABLE = np.full((8, 8), 128, np.uint8)


def sample_across_classes(survey: Survey, count: int) -> list[int]:
    """Ascending indices: as many of each class as of any other, spread evenly within it."""
    labels = survey.label_array()
    # Records that are no Datum have the highest label.
    order = np.argsort(labels, kind="stable")[: len(labels) - survey.not_datums]
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    classes = spread(len(sizes), count)
    turns = (c for turn in range(count) for c in classes if turn < sizes[c])
    shares = np.bincount(np.fromiter(itertools.islice(turns, count), int))
    return sorted(
        int(order[starts[c] + place]) for c in classes for place in spread(sizes[c], shares[c])
    )


def draw_dataset(found: Examined, count: int) -> Array:
    """Records in the order of their labels, each above its class and its key."""
    report, names = found.report, found.report._names
    side = _CELL_WITH_NAMES if report.boxes or found.masks is not None else LARGEST_CELL
    indices = sample_across_classes(found.survey, count)
    pictures = pictures_of(found.source, indices, side, found.masks, found.numbers)
    tiles = []
    for picture in sorted(pictures, key=lambda picture: picture.label or 0):
        image, lines = picture.image, [picture.key.replace("\n", "?")]
        if image is None:
            image = _UNDECODABLE
            lines.insert(0, f"{picture.label} (does not decode)")
        elif report._has_own_labels() or picture.labels:
            lines.insert(0, label_text(picture, names))
        if picture.image is not None and (picture.boxes is not None or picture.regions):
            zoom = side // max(image.shape[:2])  # so that lines and names stay fine
            image = with_boxes(image.repeat(zoom, 0).repeat(zoom, 1), picture.boxes or (), names)
            image = with_names(image, region_tags(picture.regions, names))
        tiles.append((image, "\n".join(lines)))
    return draw_sheet(tiles, cell=side)
