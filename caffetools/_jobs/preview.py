"""A picture of transformed images, each beside its original."""

import math
import os
from collections.abc import Iterable

import numpy as np

from caffetools._loader.blocks import Block
from caffetools._staging import staged_file
from caffetools._transforms.arrays import dense_image
from caffetools.io._images import Colour, encode
from caffetools.io._sheet import draw_sheet, shrink_to_cell
from caffetools.io._wire import Array, shape_text

PREVIEW_RECORDS = 12  # unless --limit says otherwise
MAX_PREVIEW_TILES = 1_000
_MOST_COLUMNS = 12


def write_preview(path: str, blocks: Iterable[Block], copies: int, colour: Colour) -> None:
    """`blocks` hold unnormalised BGR results, with `copies` of each record in a row."""
    tiles: list[tuple[Array, str]] = []
    for block in blocks:
        for row, index in enumerate(block.indices.tolist()):
            if len(tiles) % (copies + 1) == 0:
                planes, label, _, _ = next(block.source.samples([index], colour))
                title = _tail(os.fsdecode(block.source.title(index)))
                caption = f"{title}\nlabel {label}, {shape_text(planes.shape)}"
                levels = _levels(planes)
                tiles.append((_tile(planes, *levels), caption))
            number = f" {len(tiles) % (copies + 1)}" if copies > 1 else ""
            caption = f"result{number}\n{shape_text(block.shape(row))}"
            tiles.append((_tile(block[row], *levels), caption))
    groups_in_a_row = max(1, round(math.sqrt(1.5 * len(tiles)) / (copies + 1)))
    columns = groups_in_a_row * (copies + 1) if copies < _MOST_COLUMNS else None
    picture = encode(draw_sheet(tiles, columns), "png")
    with staged_file(path) as file:
        file.write(picture)


def _tail(title: str) -> str:
    """A caption is cut at its end, where the file's name is."""
    return title if len(title) <= 24 else "…" + title[-22:]


def _levels(planes: Array) -> tuple[float, float]:
    """The values to show as black and white. Floats have no fixed range."""
    if planes.dtype == np.uint8:
        return 0, 255
    finite = planes[np.isfinite(planes)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return low, high if high > low else low + 1


def _tile(planes: Array, black: float, white: float) -> Array:
    shown = planes[: 3 if len(planes) in (3, 4) else 1]
    if shown.dtype != np.uint8:
        scaled = np.nan_to_num((shown - np.float32(black)) * np.float32(255 / (white - black)))
        shown = np.rint(scaled.clip(0, 255)).astype(np.uint8)
    return shrink_to_cell(dense_image(shown)).copy()  # never a view of a database's pages
