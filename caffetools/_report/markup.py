"""The parts that an HTML page is made of. Users' text enters only through `text`."""

import base64
import html
from collections.abc import Iterable, Mapping
from importlib import resources

from caffetools._base.types import Array
from caffetools._base.version import __version__
from caffetools._base.wording import escape
from caffetools._report.colours import Rgb
from caffetools.io._images.codecs import encode

_SHARP_UP_TO = 64  # pixels; such an image is kept exact, and enlarged without smoothing
_HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="generator" content="caffetools {__version__}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
"""


def document(title: str, command: str, body: Iterable[str], footer: str = "") -> str:
    """A whole page, which loads nothing and runs nothing. `body` and `footer` are markup."""
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = [_HEAD, tag("title", text(f"{title}: caffetools {command}")), tag("style", style)]
    header = tag("header", [tag("p", f"caffetools {command}"), tag("h1", text(title))])
    main = tag("main", [header, *body, tag("footer", f"caffetools {__version__}{footer}")])
    return "\n".join([*head, "</head>", tag("body", main), "</html>\n"])


def text(value: object) -> str:
    """Control characters and bytes that were not UTF-8 are spelled out."""
    return html.escape(escape(str(value)))


def tag(name: str, content: str | Iterable[str], kind: str = "", **attributes: str) -> str:
    """`content` is markup, and `kind` the class."""
    pairs = {"class": kind, **attributes}.items()
    written = "".join(f' {key}="{html.escape(value)}"' for key, value in pairs if value)
    return f"<{name}{written}>{''.join(content)}</{name}>"


def note(sentence: str) -> str:
    return tag("p", text(sentence), "note")


def section(title: str, parts: Iterable[str], kind: str = "", anchor: str = "") -> str:
    """Nothing, if there are no parts."""
    content = "".join(parts)
    if not content:
        return ""
    return tag("section", [tag("h2", text(title)), content], kind, id=anchor) + "\n"


def verdict(title: str, tone: str, parts: Iterable[str]) -> str:
    """`tone` is sound, doubtful or failed."""
    return tag("section", [tag("h2", text(title)), *parts], f"verdict {tone}")


def facts(pairs: Iterable[tuple[str, str]]) -> str:
    """A row of figures, each under its title."""
    return tag("dl", (tag("div", tag("dt", text(t)) + tag("dd", text(f))) for t, f in pairs))


def command_block(sentence: str, lines: Iterable[str]) -> str:
    """What to do, above the shell commands that do it. One click selects them."""
    commands = "\n".join(map(text, lines))
    return tag("div", [tag("p", text(sentence)), tag("pre", commands) if commands else ""], "step")


def bars(counts: Iterable[tuple[str, int]], colours: Mapping[str, str] | None = None) -> str:
    rows = list(counts)
    most = max(1, *(count for _, count in rows))

    def bar(title: str, count: int) -> str:
        swatch = tag("s", "", style=f"background:{colours[title]}") if colours else ""
        length = tag("i", "", style=f"width:{100 * count / most:.1f}%") if count else ""
        number = tag("b", f"{count:,}", "" if count else "none")
        return tag("bdi", [swatch, text(title)]) + tag("span", length) + number

    return tag("div", (bar(*row) for row in rows), "bars")


def css_colour(colour: Rgb) -> str:
    return f"#{bytes(colour).hex()}"


def image_tag(image: Array) -> str:
    is_sharp = max(image.shape[:2]) <= _SHARP_UP_TO
    file = encode(image, "webp", None if is_sharp else 70)
    kind = ' class="sharp"' if is_sharp else ""
    return f'<img{kind} alt="" src="data:image/webp;base64,{base64.b64encode(file).decode()}">'


class Budget:
    """The bytes that a part of the page may still take."""

    def __init__(self, size: int) -> None:
        self._size = self._left = size

    @property
    def is_half_spent(self) -> bool:
        return self._left < self._size / 2

    def first(self, parts: Iterable[str]) -> list[str]:
        """As many of the parts as fit."""
        taken = []
        for part in parts:
            self._left -= len(part.encode())
            if self._left < 0:
                break
            taken.append(part)
        return taken
