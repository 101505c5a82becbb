"""The parts that the HTML report is made of. Users' text enters only through `text`."""

import base64
import html
import re
from collections.abc import Iterable, Mapping

from caffetools._analysis.findings import LONGEST_NAME
from caffetools._base.types import Array
from caffetools._formats.lists.class_names import ClassNames
from caffetools._report.contact_sheet import Picture
from caffetools._report.drawing import box_name, class_colour, visible_corners
from caffetools.io._images.codecs import encode

_MOST_BOXES = 50  # in one picture
_SHARP_UP_TO = 64  # pixels; such an image is kept exact, and enlarged without smoothing


def text(value: object) -> str:
    """Control characters and bytes that were not UTF-8 are spelled out."""
    spelled = (c if c.isprintable() else _spelling(c) for c in str(value))
    return html.escape("".join(spelled))


def _spelling(character: str) -> str:
    code = ord(character)
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(character)[1:-1]


def tag(name: str, content: str | Iterable[str], kind: str = "") -> str:
    """`content` is markup."""
    attributes = f' class="{kind}"' if kind else ""
    return f"<{name}{attributes}>{''.join(content)}</{name}>"


def note(sentence: str) -> str:
    return tag("p", text(sentence), "note")


def section(title: str, parts: Iterable[str]) -> str:
    """Nothing, if there are no parts."""
    content = "".join(parts)
    return tag("section", [tag("h2", text(title)), content]) + "\n" if content else ""


def bars(counts: Iterable[tuple[str, int]], colours: Mapping[str, str] | None = None) -> str:
    rows = list(counts)
    most = max(count for _, count in rows)

    def bar(title: str, count: int) -> str:
        colour = f";background:{colours[title]}" if colours else ""
        length = f'<i style="width:{100 * count / most:.1f}%{colour}"></i>'
        return f"<bdi>{text(title)}</bdi><span>{length}</span><b>{count:,}</b>"

    return tag("div", (bar(*row) for row in rows), "bars")


def css_colour(colour: tuple[int, int, int]) -> str:
    return f"#{bytes(colour).hex()}"


def image_tag(image: Array) -> str:
    is_sharp = max(image.shape[:2]) <= _SHARP_UP_TO
    file = encode(image, "webp", None if is_sharp else 70)
    kind = ' class="sharp"' if is_sharp else ""
    return f'<img{kind} alt="" src="data:image/webp;base64,{base64.b64encode(file).decode()}">'


def figure(picture: Picture, names: ClassNames | None, *remarks: str) -> str:
    """A record above its key and the remarks."""
    if picture.image is None:
        frame = tag("div", "no picture", "absent")
    else:
        height, width = picture.image.shape[:2]
        shares = (100 * side / max(height, width) for side in (width, height))
        size = "width:{:.1f}%;height:{:.1f}%".format(*shares)
        frame = f'<div style="{size}">{image_tag(picture.image)}{_boxes(picture, names)}</div>'
    lines = [tag("span", text(remark)) for remark in remarks if remark]
    if (hidden := len(picture.boxes or ()) - _MOST_BOXES) > 0:
        lines.append(tag("span", f"{hidden:,} boxes left out"))
    key = re.sub("^[0-9]+_", r"\g<0><wbr>", text(picture.key))  # the place for a line to break
    caption = tag("figcaption", [*lines, tag("code", key)])
    return tag("figure", [tag("div", frame, "frame"), caption])


def _boxes(picture: Picture, names: ClassNames | None) -> str:
    parts = []
    for box in (picture.boxes or ())[:_MOST_BOXES]:
        left, top, right, bottom = (100 * corner for corner in visible_corners(box))
        place = f"inset:{top:.1f}% {100 - right:.1f}% {100 - bottom:.1f}% {left:.1f}%"
        kind = "box" + (" high" if top < 12 else "") + (" far" if left > 55 else "")
        colour, name = css_colour(class_colour(box.label)), box_name(box, names)[:LONGEST_NAME]
        parts.append(f'<u class="{kind}" style="{place};--c:{colour}"><b>{text(name)}</b></u>')
    return "".join(parts)


class Budget:
    """The bytes that a part of the page may still take."""

    def __init__(self, size: int) -> None:
        self._left = size

    def first(self, parts: Iterable[str]) -> list[str]:
        """As many of the parts as fit."""
        taken = []
        for part in parts:
            self._left -= len(part.encode())
            if self._left < 0:
                break
            taken.append(part)
        return taken
