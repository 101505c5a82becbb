"""The names of boxes and of a mask's classes, placed on a picture so that none covers another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.contents import IGNORED
from caffetools._base.wording import escape
from caffetools._formats.lists.class_names import ClassNames
from caffetools._report.colours import ALARM, Rgb, class_colour, mask_colour
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.record import Box

_LONGEST_TAG = 24  # characters
_MOST_TRIED = 200


class Spot(NamedTuple):
    """A point as shares of the picture's sides, and how the tag lies to it."""

    x: float
    y: float
    back: float  # the share of the tag's width that is left of the point
    up: float  # the share of its height that is above the point


class Tag(NamedTuple):
    text: str
    colour: Rgb
    spots: Sequence[Spot]  # the best first


class Placed(NamedTuple):
    tag: Tag
    spot: Spot
    left: float  # in pixels
    top: float
    width: float


def class_name(label: int, names: ClassNames | None) -> str:
    name = escape(names.names.get(label, "") if names else "") or str(label)
    return name if len(name) <= _LONGEST_TAG else name[: _LONGEST_TAG - 1] + "…"


def mask_class_name(label: int, names: ClassNames | None) -> str:
    return f"{IGNORED} (ignored)" if label == IGNORED else class_name(label, names)


def visible_corners(box: Box) -> list[float]:
    """Left, top, right and bottom from 0 to 1, so that a bad box shows too."""
    corners = np.nan_to_num(box[1:5]).clip(0, 1).reshape(2, 2)
    return [float(corner) for corner in np.sort(corners, 0).ravel()]


def box_colour(box: Box) -> Rgb:
    return ALARM if box_problem(box) else class_colour(box.label)


def bad_first(boxes: Iterable[Box]) -> list[Box]:
    return sorted(boxes, key=lambda box: not box_problem(box))


def box_tags(boxes: Sequence[Box], names: ClassNames | None) -> Iterator[Tag]:
    """Where some are bad, only those are named, so that they stand out."""
    for box in [box for box in boxes if box_problem(box)] or boxes:
        name = class_name(box.label, names)
        if box_problem(box):
            name = f"BAD: {name}"
        elif box.difficult:
            name += " (difficult)"
        left, top, _, bottom = visible_corners(box)
        spots = [Spot(left, y, 0, up) for y, up in ((top, 1), (top, 0), (bottom, 1), (bottom, 0))]
        yield Tag(name, box_colour(box), spots)


def region_tags(
    regions: Iterable[tuple[int, float, float, float]], names: ClassNames | None
) -> Iterator[Tag]:
    """The background and the ignored pixels are told by the legend alone."""
    for label, _, x, y in regions:
        if label not in (0, IGNORED):
            spots = [Spot(x, y, 0.5, up) for up in (0.5, 1.5, -0.5)]
            yield Tag(class_name(label, names), mask_colour(label), spots)


def place_tags(
    tags: Iterable[Tag], size: tuple[float, float], line: float, measure: Callable[[str], float]
) -> list[Placed]:
    """Each at its first free spot on a picture of this width and height, or else left out."""
    placed: list[Placed] = []
    for _, tag in zip(range(_MOST_TRIED), tags, strict=False):
        width = measure(tag.text)
        for spot in tag.spots:
            left = max(0, min(spot.x * size[0] - spot.back * width, size[0] - width))
            top = spot.y * size[1] - spot.up * line
            is_covered = any(
                abs(top - other.top) < line and -width < left - other.left < other.width
                for other in placed
            )
            if 0 <= top <= size[1] - line and not is_covered:
                placed.append(Placed(tag, spot, left, top, width))
                break
    return placed
