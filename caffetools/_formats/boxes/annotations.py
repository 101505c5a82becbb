"""One image's annotation file (Pascal VOC's XML, SSD's JSON or text), and its boxes.

Errors and warnings hold the cause alone: the caller knows the line and the file.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from caffetools._formats.label_maps import LabelMap
from caffetools.errors import FormatError
from caffetools.io._records.boxes import box_problem
from caffetools.io._records.wire import Box

LABEL_TYPES = ("xml", "json", "txt")
MAX_ANNOTATION_BYTES = 16 << 20  # of one image's file

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf|unicode)([\w.-]+)""", re.I)
_TRUTH = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class Thing(NamedTuple):
    """An annotated object. Its corners are in pixels."""

    name: str | int  # a class's name, or its label itself
    corners: tuple[float, ...]  # xmin, ymin, xmax, ymax
    difficult: bool = False
    category_id: str | None = None  # COCO's, where `name` is that category's


class Annotation(NamedTuple):
    size: tuple[float, float] | None  # the height and width that it states
    things: list[Thing]
    is_exact: bool = False  # the corners need more than SSD's float32 arithmetic


class UnknownClassError(FormatError):
    """An object's class is not in the label map, through no fault of its image."""


def parse_annotation(file: bytes, label_type: str) -> Annotation:
    """`label_type` is xml, json or txt. `_annotations_coco` reads a whole COCO file."""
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
        raise FormatError(f"it is {found}, not {label_type}. Pass --label_type {found}")
    return {"xml": _from_xml, "json": _from_json, "txt": _from_text}[label_type](text)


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
    sides = np.array([width, height, width, height], kind)
    for number, thing in enumerate(annotation.things, 1):
        if (label := label_of(thing, label_map)) is None:
            if drop_unknown:
                continue
            raise _unknown_class(thing, number, label_map)
        x0, y0, x1, y1 = (np.array(thing.corners, kind) / sides).astype(np.float32).tolist()
        boxes.append(Box(label, x0, y0, x1, y1, thing.difficult))
        if problem := box_problem(boxes[-1]):
            pixels = ", ".join(f"{corner:g}" for corner in thing.corners)
            warnings.append(f"object {number} ('{thing.name}' at {pixels}) is {problem}")
    return boxes, warnings


def _text(size: tuple[float, ...]) -> str:
    return f"width {round(size[1])} and height {round(size[0])}"


def label_of(thing: Thing, label_map: LabelMap | None) -> int | None:
    """None if the map lacks its class."""
    if isinstance(thing.name, int):
        return thing.name if label_map is None or label_map.has_label(thing.name) else None
    if label_map is None:
        raise FormatError(f"it has the class '{thing.name}'. Pass --label_map_file")
    if thing.category_id is None:
        item = label_map.find(thing.name)
    else:
        item = label_map.find_category(thing.category_id, thing.name)
    return item.label if item else None


def _unknown_class(thing: Thing, number: int, label_map: LabelMap | None) -> UnknownClassError:
    what = f"label {thing.name}" if isinstance(thing.name, int) else f"class '{thing.name}'"
    if "\ufffd" in what:
        what += " (it is not UTF-8 text)"
    place = label_map.file_name if label_map else "the label map"
    return UnknownClassError(f"object {number} has the {what}, which is not in {place}")


def _number(value: object, what: str) -> float:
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
    size = (_number(sides[0], "the height"), _number(sides[1], "the width")) if all(sides) else None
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
        corners = tuple(_number(box.findtext(tag), f"object {index}: <{tag}>") for tag in _CORNERS)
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
    return _number(image["height"], "the height"), _number(image["width"], "the width")


def json_thing(entry: dict[str, Any], what: str, is_exact: bool = False) -> Thing:
    box = entry.get("bbox")
    if entry.get("category_id") is None or not isinstance(box, list) or len(box) != 4:
        raise FormatError(f"{what} needs a category_id, and a bbox of x, y, width and height")
    kind = float if is_exact else np.float32  # SSD adds in float32
    x, y, width, height = (kind(_number(value, f"{what}: a value of bbox")) for value in box)
    corners = tuple(map(float, (x, y, x + width, y + height)))
    return Thing(str(entry["category_id"]).strip(), corners, entry.get("iscrowd") in (1, "1"))


def _from_text(text: str) -> Annotation:
    things = []
    for index, line in enumerate(text.splitlines(), 1):
        if not (fields := line.partition("#")[0].replace(",", " ").strip("\x1a").split()):
            continue
        if len(fields) != 5:
            raise FormatError(f"line {index} is not `label xmin ymin xmax ymax`")
        corners = tuple(_number(field, f"line {index}: a corner") for field in fields[1:])
        if max(corners) <= 1 and not all(map(float.is_integer, corners)):
            raise FormatError(f"line {index} holds shares of the image, as YOLO's do, not pixels")
        is_label = re.fullmatch(r"[0-9]{1,9}(\.0*)?", fields[0])
        things.append(Thing(int(float(fields[0])) if is_label else fields[0], corners))
    return Annotation(None, things)
