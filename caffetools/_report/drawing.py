"""Drawing with Pillow: many images with captions in one picture, and boxes and names on one."""

import functools
import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from caffetools._base.outputs import Kind, Outputs, is_stream
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import escape
from caffetools._formats.lists.class_names import ClassNames
from caffetools._report import name_tags
from caffetools._report.colours import WHITE, ink_on
from caffetools.errors import OptionError
from caffetools.io._image_files import extension_of, read_file
from caffetools.io._images.codecs import encode
from caffetools.io._images.headers import read_header
from caffetools.io._mean import PICTURE_EXTENSIONS
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.record import Box

LARGEST_CELL = 192
_SMALLEST_CELL = 96
_GAP = 6
_FONT_SIZE = 12
_LINE_HEIGHT = 15
_PAPER, _INK = 240, 20  # grays, so that the order of the channels does not matter

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_sheet(
    tiles: Sequence[tuple[Array, str]], columns: int | None = None, cell: int = LARGEST_CELL
) -> Array:
    """Lay out uint8 BGR or gray images in rows, as one BGR picture.

    A caption may have several lines; one that is too long for its cell is cut short.
    """
    columns = min(len(tiles), columns or math.ceil(math.sqrt(1.5 * len(tiles))))
    images = [shrink_to_cell(image, cell) for image, _ in tiles]
    # Small images grow by a whole factor, so that their pixels stay square and sharp.
    zoom = math.ceil(_SMALLEST_CELL / max(max(image.shape[:2]) for image in images))
    height = zoom * max(image.shape[0] for image in images)
    width = max(_SMALLEST_CELL, zoom * max(image.shape[1] for image in images))
    captions = [caption.split("\n") if caption else [] for _, caption in tiles]
    step_x, step_y = width + _GAP, height + _LINE_HEIGHT * max(map(len, captions)) + _GAP
    size = (columns * step_x + _GAP, math.ceil(len(tiles) / columns) * step_y + _GAP)
    sheet = Image.new("RGB", size, (_PAPER,) * 3)
    pen, font = ImageDraw.Draw(sheet), _font()
    for index, (image, lines) in enumerate(zip(images, captions, strict=True)):
        left, top = _GAP + index % columns * step_x, _GAP + index // columns * step_y
        tile = Image.fromarray(image.repeat(zoom, 0).repeat(zoom, 1))
        sheet.paste(tile, (left + (width - tile.width) // 2, top + (height - tile.height) // 2))
        for row, line in enumerate(lines):
            place = (left, top + height + row * _LINE_HEIGHT + 1)
            pen.text(place, _fit(line, font, width), (_INK,) * 3, font)
    return np.array(sheet)


def shrink_to_cell(image: Array, cell: int = LARGEST_CELL) -> Array:
    """An image no larger than a sheet shows it, for callers that gather many."""
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    scale = cell / max(image.shape[:2])
    if scale >= 1:
        return image
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def with_boxes(image: Array, boxes: Sequence[Box], names: ClassNames | None) -> Array:
    """A BGR or gray image with each box in its class's colour, or red if it is bad."""
    if not boxes:
        return image
    boxes = name_tags.bad_first(boxes)
    picture = Image.fromarray(image).convert("RGB")
    pen, (width, height) = ImageDraw.Draw(picture), picture.size
    for box in reversed(boxes):  # so that bad ones lie on top
        frame = np.rint(np.multiply(name_tags.visible_corners(box), [width - 1, height - 1] * 2))
        colour = name_tags.box_colour(box)[::-1]
        if box_problem(box):  # a white rim sets it off from the classes that are nearly red
            rim = frame + np.multiply([-2, -2, 2, 2], _zoom(image))
            pen.rectangle(rim.tolist(), outline=WHITE, width=6 * _zoom(image))
        pen.rectangle(frame.tolist(), outline=colour, width=2 * _zoom(image))
    return with_names(np.array(picture), name_tags.box_tags(boxes, names))


def with_names(image: Array, tags: Iterable[name_tags.Tag]) -> Array:
    picture = Image.fromarray(image).convert("RGB")
    pen, font = ImageDraw.Draw(picture), _font(_zoom(image) * _FONT_SIZE)
    line = _zoom(image) * _LINE_HEIGHT
    placed = name_tags.place_tags(tags, picture.size, line, lambda name: font.getlength(name) + 4)
    for tag, _, left, top, width in placed:
        pen.rectangle((left, top, left + width - 1, top + line - 1), tag.colour[::-1])
        pen.text((left + 2, top + line / 2), tag.text, ink_on(tag.colour), font, anchor="lm")
    return np.array(picture)


def _zoom(image: Array) -> int:
    """Lines and letters grow with a large image."""
    return max(1, int(max(image.shape[:2])) // 500)


_PICTURE = Kind("no picture", lambda stage: bool(read_header(read_file(stage.target))))


def open_picture(
    outputs: Outputs, path: StrPath, outside: Iterable[StrPath] = ()
) -> Callable[[Array], object]:
    """Claim a picture, to be written in the format of its extension, or as a PNG to a stream."""
    extension = "png" if is_stream(path) else extension_of(path)
    if extension not in PICTURE_EXTENSIONS:
        raise OptionError(f"{path} needs a picture's extension, such as .png or .jpg.")
    file = outputs.open(path, _PICTURE, outside=outside)
    return lambda image: file.write(encode(image, extension))


@functools.cache
def _font(size: int = _FONT_SIZE) -> Font:
    """Pillow's own font has little beyond ASCII, so a wider one of the system comes first."""
    for name in ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "DejaVuSans.ttf"):
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    return ImageFont.load_default(size)


def _fit(line: str, font: Font, width: int) -> str:
    text = escape(unicodedata.normalize("NFC", line[:width]))
    if font.getlength(text) <= width:
        return text
    while text and font.getlength(text + "…") > width:
        text = text[:-1]
    return text + "…"
