"""Contact sheets: many images with their captions in one picture."""

import colorsys
import functools
import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from caffetools._base.outputs import Kind, Outputs, is_stream
from caffetools._base.types import Array, StrPath
from caffetools._formats.lists.class_names import ClassNames
from caffetools.errors import OptionError
from caffetools.io._image_files import extension_of, read_file
from caffetools.io._images.codecs import encode
from caffetools.io._images.headers import read_header
from caffetools.io._mean import PICTURE_EXTENSIONS
from caffetools.io._records.wire import Box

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


def class_colour(label: int) -> tuple[int, int, int]:
    """Red, green and blue. Steps of the golden angle keep neighbouring classes far apart."""
    red, green, blue = colorsys.hls_to_rgb((label * 0.381966 + 0.2) % 1, 0.6, 0.9)
    return round(255 * red), round(255 * green), round(255 * blue)


def box_name(box: Box, names: ClassNames | None) -> str:
    name = (names.names.get(box.label) if names else None) or str(box.label)
    return f"{name} (difficult)" if box.difficult else name


def visible_corners(box: Box) -> list[float]:
    """Left, top, right and bottom from 0 to 1, so that a bad box shows too."""
    corners: list[float] = (
        np.sort(np.nan_to_num(box[1:5]).clip(0, 1).reshape(2, 2), 0).ravel().tolist()
    )
    return corners


def with_boxes(image: Array, boxes: Sequence[Box], names: ClassNames | None) -> Array:
    """A BGR or gray image with each box in its class's colour, under its name."""
    if not boxes:
        return image
    picture = Image.fromarray(image).convert("RGB")
    (width, height), zoom = picture.size, max(1, max(picture.size) // 500)
    pen, font, line = ImageDraw.Draw(picture), _font(zoom * _FONT_SIZE), zoom * _LINE_HEIGHT
    frames = [
        np.rint(np.multiply(visible_corners(box), [width - 1, height - 1] * 2)).tolist()
        for box in boxes
    ]
    for box, frame in zip(boxes, frames, strict=True):
        pen.rectangle(frame, outline=class_colour(box.label)[::-1], width=2 * zoom)
    for box, (left, top, _, _) in zip(boxes, frames, strict=True):  # over all lines
        text = _fit(box_name(box, names), font, width)
        length = font.getlength(text) + 4
        left, top = max(0, min(left, width - length)), max(0, top - line)
        pen.rectangle((left, top, left + length, top + line), class_colour(box.label)[::-1])
        pen.text((left + 2, top + line / 2), text, (_INK,) * 3, font, anchor="lm")
    return np.array(picture)


def with_mask(image: Array, mask: Array, *, alone: bool) -> Array:
    """A BGR or gray image tinted by class. 0 leaves it as it is, and 255 is white."""
    height, width = image.shape[:2]
    fitted = cv2.resize(mask.astype("f"), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    labels, places = np.unique(fitted, return_inverse=True)
    colours = np.array([mask_colour(int(label))[::-1] for label in labels], np.uint8)
    tint: Array = colours[places.reshape(height, width)]
    if alone:
        return tint
    under = np.atleast_3d(image)
    return np.where(fitted[..., None] == 0, under, under // 2 + tint // 2)


def mask_colour(label: int) -> tuple[int, int, int]:
    return {0: (0, 0, 0), 255: (255, 255, 255)}.get(label) or class_colour(label)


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
    text = "".join(
        c if c.isprintable() else "?" for c in unicodedata.normalize("NFC", line[:width])
    )
    if font.getlength(text) <= width:
        return text
    while text and font.getlength(text + "…") > width:
        text = text[:-1]
    return text + "…"
