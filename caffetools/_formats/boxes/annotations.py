"""One image's annotation file (Pascal VOC's XML, SSD's JSON or text, YOLO's), and its boxes.

Errors and warnings hold the cause alone: the caller knows the line and the file.
"""

import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from caffetools._formats.label_maps import LabelMap
from caffetools.errors import FormatError
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.record import Box

LABEL_TYPES = ("xml", "json", "txt", "yolo")
MAX_ANNOTATION_BYTES = 16 << 20  # of one image's file

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf|unicode)([\w.-]+)""", re.I)
_LINE_OF_NUMBERS = re.compile(r"\W*+[0-9.]++(?:[ \t,]++[0-9.e+-]++){4}")
_CLASS_NUMBER = re.compile(r"[0-9]{1,9}(\.0*)?")
_TRUTH = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class Thing(NamedTuple):
    """An annotated object."""

    name: str | int  # a class's name, or its label itself
    corners: tuple[float, ...]  # xmin, ymin, xmax, ymax
    difficult: bool = False
    category_id: str | None = None  # COCO's, where `name` is that category's


class Annotation(NamedTuple):
    size: tuple[float, float] | None  # the height and width that it states
    things: list[Thing]
    is_exact: bool = False  # the corners need more than SSD's float32 arithmetic
    is_relative: bool = False  # the corners are shares of the image, not pixels


class OtherTypeError(FormatError):
    """An annotation file of another type than --label_type says."""


def parse_annotation(file: bytes, label_type: str) -> Annotation:
    """`label_type` is one of LABEL_TYPES. YOLO's class k is the label k + 1."""
    if len(file) > MAX_ANNOTATION_BYTES:
        raise FormatError(f"larger than the limit of {MAX_ANNOTATION_BYTES:,} bytes")
    declared = _DECLARED.match(file) if label_type == "xml" else None
    try:
        # Folder names come in any encoding, and are not used. A class's name is checked later.
        text = file.decode(
            declared[1].decode() if declared else json.detect_encoding(file), "replace"
        )
    except (LookupError, UnicodeError) as error:
        raise FormatError(str(error)) from None
    found = {"<": "xml", "{": "json"}.get(text.lstrip()[:1], label_type)
    if found != label_type:
        raise OtherTypeError(f"it is {found}, not {label_type}. Pass --label_type {found}")
    if label_type in ("xml", "json") and is_lines_of_numbers(text):
        raise OtherTypeError(
            f"it is text, not {label_type}. Pass --label_type yolo, or txt for corners in pixels"
        )
    parsers = {"xml": _from_xml, "json": _from_json, "txt": _from_text, "yolo": _from_yolo}
    return parsers[label_type](text)


def is_lines_of_numbers(text: str) -> bool:
    return bool(_LINE_OF_NUMBERS.match(text))


def to_boxes(
    annotation: Annotation,
    label_map: LabelMap | None,
    image_size: tuple[int, ...],
    drop_unknown: bool = False,
) -> tuple[list[Box], list[str]]:
    """The boxes as SSD stores them, and warnings. An unknown class is dropped, or an error.

    `image_size` is the height and width of the decoded image, before any resizing.
    """
    height, width = size = annotation.size or image_size
    warnings, boxes = [], []
    if min(size) < 1:
        height, width = image_size
        warnings.append(f"it states {_text(size)}, so the image's own is used")
    elif tuple(size) != tuple(image_size):
        turned = ", as if EXIF had turned one of them" if size[::-1] == tuple(image_size) else ""
        warnings.append(f"it states {_text(size)}, but the image has {_text(image_size)}{turned}")
    kind: Any = np.float64 if annotation.is_exact else np.float32
    sides = np.array([1] * 4 if annotation.is_relative else [width, height] * 2, kind)
    for number, thing in enumerate(annotation.things, 1):
        if (label := label_of(thing, label_map)) is None:
            if drop_unknown:
                continue
            raise _unknown_class(thing, number, label_map)
        x0, y0, x1, y1 = (np.array(thing.corners, kind) / sides).astype(np.float32).tolist()
        boxes.append(Box(label, x0, y0, x1, y1, thing.difficult))
        if problem := box_problem(boxes[-1]):
            corners = ", ".join(f"{corner:g}" for corner in thing.corners)
            warnings.append(f"object {number} ('{thing.name}' at {corners}) is {problem}")
    return boxes, warnings


def _text(size: tuple[float, ...]) -> str:
    return f"width {round(size[1])} and height {round(size[0])}"


def label_of(thing: Thing, label_map: LabelMap | None) -> int | None:
    """An object's label, or None if the map lacks its class."""
    if isinstance(thing.name, int):
        return thing.name if label_map is None or label_map.has_label(thing.name) else None
    if label_map is None:
        raise FormatError(f"it has the class '{thing.name}'. Pass --label_map_file")
    if thing.category_id is None:
        item = label_map.find(thing.name)
    else:
        item = label_map.find_category(thing.category_id, thing.name)
    return item.label if item else None


def unknown_classes(annotation: Annotation, label_map: LabelMap | None) -> list[str]:
    things = (thing for thing in annotation.things if label_of(thing, label_map) is None)
    return list(dict.fromkeys(str(thing.name) for thing in things))


def _unknown_class(thing: Thing, number: int, label_map: LabelMap | None) -> FormatError:
    what = f"label {thing.name}" if isinstance(thing.name, int) else f"class '{thing.name}'"
    if "\ufffd" in what:
        what += " (it is not UTF-8 text)"
    place = label_map.file_name if label_map else "the label map"
    return FormatError(f"object {number} has the {what}, which is not in {place}")


def parse_number(value: object, what: str) -> float:
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not abs(result) < 1e9:
        found = "missing" if value is None else f"{value!r:.80}, not a number"
        raise FormatError(f"{what} is {found}")
    return result


def _from_xml(text: str) -> Annotation:
    if "<!ENTITY" in text:
        raise FormatError("it declares XML entities, which are never expanded")
    try:
        root = ElementTree.fromstring(text.strip(" \t\r\n\ufeff\0\x1a"))
    except ElementTree.ParseError as error:
        raise FormatError(f"not well-formed XML ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise FormatError(f"its root is <{root.tag}>, not Pascal VOC's <annotation>")
    sides = [root.findtext(f"size/{side}", "").strip() for side in ("height", "width")]
    size = (
        (parse_number(sides[0], "the height"), parse_number(sides[1], "the width"))
        if all(sides)
        else None
    )
    if len(objects := root.findall("object")) < sum(1 for _ in root.iter("object")):
        raise FormatError("it has an <object> that is not directly under <annotation>")
    return Annotation(size, [t for n, item in enumerate(objects, 1) for t in _xml_things(item, n)])


def _xml_things(item: ElementTree.Element, index: int) -> Iterator[Thing]:
    name, difficult = (item.findtext(tag, "").strip() for tag in ("name", "difficult"))
    if not name or item.find("bndbox") is None:
        raise FormatError(f"object {index} has no <{'bndbox' if name else 'name'}>")
    if difficult.lower() not in _TRUTH:
        raise FormatError(f"object {index}: <difficult> is '{difficult}', not 0 or 1")
    for box in item.findall("bndbox"):  # those of a <part> do not count
        corners = tuple(
            parse_number(box.findtext(tag), f"object {index}: <{tag}>") for tag in _CORNERS
        )
        yield Thing(name, corners, _TRUTH[difficult.lower()])


def parse_json(content: str | bytes, object_hook: Any = None) -> Any:
    try:
        return json.loads(content, object_hook=object_hook)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise FormatError(f"not valid JSON ({error})") from None
    except ValueError:  # Python refuses to read such an integer
        raise FormatError("not sound JSON: it has a number of thousands of digits") from None


def _from_json(text: str) -> Annotation:
    fields = parse_json(text)
    try:
        image = fields.get("image") or {}
        # COCO's test images have no `annotation`, and SSD stores them without boxes.
        if "annotation" not in fields and "image" not in fields:
            raise FormatError("it has neither `image` nor `annotation`")
        entries = enumerate(fields.get("annotation") or (), 1)
        things = [json_thing(entry, f"object {index}") for index, entry in entries]
        return Annotation(json_size(image), things)
    except (AttributeError, TypeError):
        raise FormatError("it is not an object with `image` and a list `annotation`") from None


def json_size(image: dict[str, Any]) -> tuple[float, float] | None:
    if image.get("height") is None or image.get("width") is None:
        return None
    return parse_number(image["height"], "the height"), parse_number(image["width"], "the width")


def json_thing(entry: dict[str, Any], what: str, is_exact: bool = False) -> Thing:
    box = entry.get("bbox")
    if entry.get("category_id") is None or not isinstance(box, list) or len(box) != 4:
        raise FormatError(f"{what} needs a category_id, and a bbox of x, y, width and height")
    kind = float if is_exact else np.float32  # SSD adds in float32
    x, y, width, height = (kind(parse_number(value, f"{what}: a value of bbox")) for value in box)
    corners = tuple(map(float, (x, y, x + width, y + height)))
    return Thing(str(entry["category_id"]).strip(), corners, entry.get("iscrowd") in (1, "1"))


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    for index, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].replace(",", " ").strip("\x1a").split():
            yield index, fields


def are_shares(numbers: Collection[float]) -> bool:
    """Whether these can only be shares of an image. Those may pass its edge a little."""
    return max(numbers) <= 1.1 and not all(map(float.is_integer, numbers))


def _from_text(text: str) -> Annotation:
    things = []
    for index, fields in _rows(text):
        if len(fields) != 5:
            raise FormatError(f"line {index} is not `label xmin ymin xmax ymax`")
        corners = tuple(parse_number(field, f"line {index}: a corner") for field in fields[1:])
        if are_shares(corners):
            raise OtherTypeError(
                f"line {index} holds shares of the image, as YOLO's do, not pixels. "
                "Pass --label_type yolo"
            )
        is_label = _CLASS_NUMBER.fullmatch(fields[0])
        things.append(Thing(int(float(fields[0])) if is_label else fields[0], corners))
    return Annotation(None, things)


def _from_yolo(text: str) -> Annotation:
    things = []
    for index, (name, *fields) in _rows(text):
        if len(fields) > 5 and "." in "".join(fields):
            raise FormatError(
                f"line {index} has {len(fields)} coordinates: a polygon, a turned box or "
                "keypoints. Export the dataset with plain boxes"
            )
        if len(fields) != 4 or not _CLASS_NUMBER.fullmatch(name):
            raise FormatError(f"line {index} is not YOLO's `class x y width height`")
        x, y, width, height = (parse_number(field, f"line {index}: a value") for field in fields)
        if max(x, y, width, height) >= 2:
            raise FormatError(
                f"line {index} holds pixels, not shares of the image as YOLO's do. "
                "For `label xmin ymin xmax ymax`, convert with --label_type txt"
            )
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        things.append(Thing(int(float(name)) + 1, corners))
    return Annotation(None, things, is_exact=True, is_relative=True)
