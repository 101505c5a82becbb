"""A picture of transformed images, each beside its original."""

import math
import os
from collections.abc import Iterable

import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._formats.access import sample_at
from caffetools._loader.blocks import Block
from caffetools._report.drawing import draw_sheet, shrink_to_cell
from caffetools.errors import OptionError
from caffetools.io._images.codecs import Colour
from caffetools.io._images.viewing import levels_of, viewable

PREVIEW_RECORDS = 12  # unless --limit says otherwise
MAX_PREVIEW_TILES = 1_000
_MOST_COLUMNS = 12


def check_preview_size(tiles: int) -> None:
    if tiles > MAX_PREVIEW_TILES:
        raise OptionError(
            f"A preview holds up to {MAX_PREVIEW_TILES:,} pictures, not {tiles:,}. Lower --limit."
        )


def draw_preview(blocks: Iterable[Block], copies: int, colour: Colour) -> Array:
    """`blocks` hold unnormalised BGR results, with `copies` of each record in a row."""
    tiles: list[tuple[Array, str]] = []
    for block in blocks:
        for row, index in enumerate(block.indices.tolist()):
            if len(tiles) % (copies + 1) == 0:
                planes, label, _, _ = sample_at(block.source, index, colour)
                title = _tail(os.fsdecode(block.source.title(index)))
                caption = f"{title}\nlabel {label}, {shape_text(planes.shape)}"
                levels = levels_of(planes)
                tiles.append((_tile(planes, levels), caption))
            number = f" {len(tiles) % (copies + 1)}" if copies > 1 else ""
            caption = f"result{number}\n{shape_text(block.shape(row))}"
            tiles.append((_tile(block[row], levels), caption))
    groups_in_a_row = max(1, round(math.sqrt(1.5 * len(tiles)) / (copies + 1)))
    columns = groups_in_a_row * (copies + 1) if copies < _MOST_COLUMNS else None
    return draw_sheet(tiles, columns)


def _tail(title: str) -> str:
    """A caption is cut at its end, where the file's name is."""
    return title if len(title) <= 24 else "…" + title[-22:]


def _tile(planes: Array, levels: tuple[float, float]) -> Array:
    return viewable(np.stack(list(map(shrink_to_cell, planes))), levels)
