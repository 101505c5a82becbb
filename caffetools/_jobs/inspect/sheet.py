"""A contact sheet of a database, sampled across its classes."""

import itertools
import os
from collections.abc import Iterable

import numpy as np

from caffetools._jobs.inspect.survey import Survey
from caffetools._staging import StrPath, is_stream, staged_file
from caffetools.errors import FormatError, OptionError
from caffetools.io._class_names import ClassNames
from caffetools.io._codec_log import capturing_codec_messages
from caffetools.io._images import encode, extension_of, record_planes, to_image
from caffetools.io._mean import PICTURE_EXTENSIONS
from caffetools.io._sheet import draw_sheet, shrink_to_cell
from caffetools.io._wire import Array, parse_record

_UNDECODABLE = np.full((8, 8), 128, np.uint8)


def check_picture_name(path: StrPath) -> None:
    if not is_stream(path) and extension_of(os.fspath(path)) not in PICTURE_EXTENSIONS:
        raise OptionError(f"--sheet {path} needs a picture's extension, such as .png or .jpg.")


def write_picture(path: StrPath, image: Array) -> None:
    content = encode(image, "png" if is_stream(path) else extension_of(os.fspath(path)))
    with staged_file(path) as file:
        file.write(content)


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


def draw_records(records: Iterable[tuple[bytes, bytes]], names: ClassNames | None) -> Array:
    """Datums in the order of their labels, each above its class and its key."""
    tiles = []
    for key, value in records:
        record = parse_record(value)
        name = names.names.get(record.label, "") if names else ""
        try:
            with capturing_codec_messages():
                image = shrink_to_cell(viewable(record_planes(record)[0]))
        except FormatError:
            image, name = _UNDECODABLE, "(does not decode)"
        tiles.append((record.label, image, f"{record.label} {name}\n{os.fsdecode(key)}"))
    tiles.sort(key=lambda tile: tile[0])
    return draw_sheet([(image, caption) for _, image, caption in tiles])


def viewable(planes: Array) -> Array:
    """Any C×H×W values as an 8-bit image: BGR without alpha, or else the first channel."""
    planes = planes[:3] if len(planes) in (3, 4) else planes[:1]
    if planes.dtype != np.uint8:
        values = np.where(np.isfinite(planes), planes, 0).astype(float)
        planes = np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)
    return to_image(planes)
