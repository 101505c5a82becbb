"""A picture as markup, with its boxes, names and key, and the cards that hold such figures."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from caffetools._base.wording import counted, text_width
from caffetools._formats.lists.class_names import ClassNames
from caffetools._report import name_tags
from caffetools._report.colours import Rgb, class_colour, ink_on, mask_colour
from caffetools._report.markup import css_colour, image_tag, tag, text
from caffetools._report.pictures import Picture
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.record import Box

_MOST_BOXES = 100  # in one picture
_MOST_IN_LEGEND = 24
# As in page.css: the least side of a large figure, and a name's line and letters, in pixels.
_LEAST_SIDE, _LINE, _LETTER, _PADDING = 250, 14, 6.2, 6
_ZOOM = '<label class="zoom"><input type="checkbox" aria-label="Enlarge"><span></span></label>'


def card(figures: Iterable[str], heading: str = "", kind: str = "") -> str:
    """A click on it enlarges its pictures. `kind` may hold `large`, `titled` and `conflict`.

    Figures with boxes or masks need a `large` card, or their names may overlap.
    """
    title = tag("h3", text(heading)) if heading else ""
    return tag("article", [_ZOOM, title, tag("div", figures, "row")], kind)


def figure(picture: Picture, names: ClassNames | None, *remarks: str) -> str:
    """A record above the remarks, the legend of its classes, and its key."""
    boxes = name_tags.bad_first(picture.boxes or ())
    lines = [tag("span", text(remark)) for remark in remarks if remark]
    if len(boxes) > _MOST_BOXES:
        lines.append(tag("span", f"{counted(len(boxes) - _MOST_BOXES, 'box', 'boxes')} not drawn"))
    if legend := list(_legend(picture, names)):
        lines.append(tag("div", legend, "legend"))
    key = re.sub("^[0-9]+_", r"\g<0><wbr>", text(picture.key))  # the place for a line to break
    caption = tag("figcaption", [*lines, tag("code", key)])
    return tag("figure", [_frame(picture, boxes[:_MOST_BOXES], names), caption])


def _frame(picture: Picture, boxes: Sequence[Box], names: ClassNames | None) -> str:
    if picture.image is None:
        return tag("div", tag("div", "no picture", "absent"), "frame")
    height, width = picture.image.shape[:2]
    across, down = width / max(height, width), height / max(height, width)
    tags = itertools.chain(
        name_tags.box_tags(boxes, names), name_tags.region_tags(picture.regions, names)
    )
    size = across * _LEAST_SIDE, down * _LEAST_SIDE  # where there is more room, they move apart
    placed = name_tags.place_tags(
        tags, size, _LINE, lambda name: text_width(name) * _LETTER + _PADDING
    )
    parts = [image_tag(picture.image), *map(_box, reversed(boxes)), *map(_name, placed)]
    style = f"width:{across:.1%};aspect-ratio:{width}/{height}"
    return tag("div", tag("div", parts, style=style), "frame")


def _box(box: Box) -> str:
    left, top, right, bottom = name_tags.visible_corners(box)
    place = f"inset:{top:.1%} {1 - right:.1%} {1 - bottom:.1%} {left:.1%}"
    if box_problem(box):
        return tag("u", "", "box bad", style=place)
    return tag("u", "", "box", style=f"{place};--c:{css_colour(class_colour(box.label))}")


def _name(placed: name_tags.Placed) -> str:
    spot, width = placed.spot, placed.width
    left = f"clamp(0px,{spot.x:.1%} - {spot.back * width:.0f}px,100% - {width:.0f}px)"
    top = f"calc({spot.y:.1%} - {spot.up * _LINE:.0f}px)"
    colours = f"background:{css_colour(placed.tag.colour)};color:"
    colours += css_colour(ink_on(placed.tag.colour))
    style = f"left:{left};top:{top};width:{width:.0f}px;{colours}"
    return tag("b", text(placed.tag.text), "name", style=style)


def _legend(picture: Picture, names: ClassNames | None) -> Iterator[str]:
    for label, share, _, _ in picture.regions:
        amount = f"{share:.0%}" if share >= 0.01 else "<1%"
        yield _entry(mask_colour(label), f"{name_tags.mask_class_name(label, names)} {amount}")
    classes = Counter(box.label for box in picture.boxes or ())
    for label, count in classes.most_common(_MOST_IN_LEGEND):
        name = name_tags.class_name(label, names)
        yield _entry(class_colour(label), name if count == 1 else f"{name} ×{count:,}")
    if len(classes) > _MOST_IN_LEGEND:
        yield tag("bdi", f"and {len(classes) - _MOST_IN_LEGEND:,} more")


def _entry(colour: Rgb, title: str) -> str:
    return tag("bdi", [tag("s", "", style=f"background:{css_colour(colour)}"), text(title)])
