"""A whole COCO `instances_*.json`: reading one, and writing one."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np

from caffetools._base.types import StrPath
from caffetools._base.wording import log
from caffetools._formats.boxes.annotations import (
    MAX_ANNOTATION_BYTES,
    Annotation,
    Thing,
    json_size,
    json_thing,
    parse_json,
)
from caffetools._formats.boxes.path_index import PathIndex
from caffetools._formats.label_maps import BACKGROUND, LabelItem
from caffetools.errors import FormatError
from caffetools.io._archives.roots import read_inside
from caffetools.io._messages import MAX_BINARY_BYTES, read_limited
from caffetools.io._records.record import Box

_UNUSED = ("segmentation", "keypoints", "area", "coco_url", "flickr_url", "date_captured")
_NO_TEXT = re.compile("[\0\ud800-\udfff]")  # JSON can spell these


def is_whole_coco(file: bytes) -> bool:
    """Whether a JSON file describes many images, where SSD's describes one."""
    if len(file) > MAX_ANNOTATION_BYTES:
        return True
    return bool(re.search(rb'"images"\s*:\s*\[', file.replace(b"\0", b"")))


class CocoFile:
    """Read it once, before any workers start. Outlines are dropped as they are parsed."""

    def __init__(self, path: StrPath, content: bytes | None = None) -> None:
        self.name = os.fspath(path)
        content = content or read_inside(path) or read_limited(path, MAX_BINARY_BYTES)
        self.digest = hashlib.sha256(content).hexdigest()
        try:
            fields = parse_json(content, _slim)
            self._images = list(fields["images"])
            file_names = [_spelling(image["file_name"]) for image in self._images]
            self._categories = {str(c["id"]): str(c["name"]) for c in fields.get("categories", ())}
            self._entries = defaultdict(list)
            for entry in fields.get("annotations") or ():
                self._entries[str(entry["image_id"])].append(entry)
            ids = {str(image["id"]) for image in fields["images"]}
            self._is_exact = isinstance(info := fields.get("info"), dict) and "exact_boxes" in info
        except FormatError as error:
            raise FormatError(f"{path} is {error}.") from None
        except (KeyError, TypeError, AttributeError) as error:
            lack = f"it lacks {error}" if isinstance(error, KeyError) else "its layout differs"
            raise FormatError(f"{path} is no COCO instances file: {lack}.") from None
        if not len(ids) == len(set(file_names)) == len(self._images):
            raise FormatError(f"{path} has two images of one id or one file_name.")
        names = (*file_names, *self._categories, *self._categories.values())
        if broken := next(filter(_NO_TEXT.search, names), None):
            raise FormatError(f"{path} has the name {broken!a}, which is not text.")
        if stray := self._entries.keys() - ids:
            raise FormatError(
                f"{path} annotates the image_id {min(stray)}, which it does not list."
            )
        if "annotations" not in fields:  # as in COCO's own files for its test images
            log.warning("%s has no `annotations`, so its images have no boxes.", path)
        self._index = PathIndex(name.encode() for name in file_names)
        self.paths = self._index.paths
        self.lines = range(1, len(self.paths) + 1)  # messages give an image's place as its line
        self.splits: dict[str, Sequence[int]] = {}

    def label_items(self) -> list[LabelItem]:
        """Its categories as SSD maps COCO's: named by their ids, and numbered from 1.

        In a file that CocoWriter wrote, the ids are the labels already.
        """
        ids = sorted(self._categories, key=lambda name: (len(name), name))
        are_labels = self._is_exact and all(re.fullmatch(r"-?[0-9]{1,9}", name) for name in ids)
        return _with_background(
            LabelItem(name, int(name) if are_labels else number, self._categories[name])
            for number, name in enumerate(ids, 1)
        )

    def find(self, listed: bytes) -> list[int]:
        return self._index.find(listed)

    def annotation(self, listed: bytes) -> Annotation:
        """The boxes of an image, whose path may have more or fewer folders than `file_name`."""
        rows = self.find(listed)
        if len(rows) != 1:
            raise FormatError(f"it has {'several' if rows else 'no'} images of this name")
        image = self._images[rows[0]]
        entries = enumerate(self._entries.get(str(image["id"]), ()), 1)
        things = (json_thing(entry, f"object {n}", self._is_exact) for n, entry in entries)
        return Annotation(json_size(image), list(map(self._named, things)), self._is_exact)

    def _named(self, thing: Thing) -> Thing:
        category_id = str(thing.name)
        if category_id not in self._categories:
            return thing
        return thing._replace(name=self._categories[category_id], category_id=category_id)


def _with_background(classes: Iterable[LabelItem]) -> list[LabelItem]:
    items = list(classes)
    return items if any(item.label == BACKGROUND.label for item in items) else [BACKGROUND, *items]


def _slim(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in _UNUSED}


def _spelling(path: str) -> str:
    return os.path.normpath(path.replace("\\", "/"))


class CocoWriter:
    """Streams an annotations.json that pycocotools loads, and that gives back the very same boxes.

    A category's id is its label. `label_items` is the label map to convert it back with.
    """

    def __init__(self, file: IO[bytes], names: Mapping[int, str]) -> None:
        self._file, self._names = file, names
        self._images: list[str] = []
        self._labels: set[int] = set()
        self._boxes = 0
        file.write(b'{"info": {"exact_boxes": true}, "licenses": [], "annotations": [')

    def add(self, file_name: str, height: int, width: int, boxes: Sequence[Box]) -> None:
        """The size is that of the image as it is written."""
        number = len(self._images) + 1
        image = {"id": number, "file_name": file_name, "height": height, "width": width}
        self._images.append(json.dumps(image))
        for box in boxes:
            x, box_width = _in_pixels(box.xmin, box.xmax, width)
            y, box_height = _in_pixels(box.ymin, box.ymax, height)
            self._boxes += 1
            self._labels.add(box.label)
            entry = {
                "id": self._boxes,
                "image_id": number,
                "category_id": box.label,
                "bbox": [x, y, box_width, box_height],
                "area": box_width * box_height,
                "iscrowd": int(box.difficult),
            }
            self._file.write((b"\n" if self._boxes == 1 else b",\n") + json.dumps(entry).encode())

    def label_items(self) -> list[LabelItem]:
        labels = sorted(self._labels.union(label for label in self._names if label))
        return _with_background(LabelItem(str(n), n, self._names.get(n, str(n))) for n in labels)

    def finish(self) -> None:
        classes = (item for item in self.label_items() if item != BACKGROUND)
        categories = (json.dumps({"id": c.label, "name": c.display_name}) for c in classes)
        self._file.write(b"\n]" + _member("images", self._images))
        self._file.write(_member("categories", categories) + b"}\n")


def _member(name: str, entries: Iterable[str]) -> bytes:
    return (f', "{name}": [\n' + ",\n".join(entries) + "\n]").encode()


def _in_pixels(low: float, high: float, side: int) -> tuple[float, float]:
    """The start and the length, with as few decimals as give the same float32 shares back."""
    for decimals in (0, 2, 4, 6, 9):
        start = round(low * side, decimals)
        length = round(high * side - start, decimals)
        if np.float32(start / side) == low and np.float32((start + length) / side) == high:
            return start, length
    return low * side, (high - low) * side
