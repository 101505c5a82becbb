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
from caffetools._formats.boxes.annotations import (
    MAX_ANNOTATION_BYTES,
    Annotation,
    json_size,
    json_thing,
)
from caffetools._formats.label_maps import BACKGROUND, LabelItem, LabelMap
from caffetools.errors import FormatError
from caffetools.io._archives.roots import read_inside
from caffetools.io._messages import MAX_BINARY_BYTES, read_limited
from caffetools.io._records.wire import Box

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
            fields = json.loads(content, object_hook=_slim)
            self._images = {_spelling(image["file_name"]): image for image in fields["images"]}
            self._categories = {str(c["id"]): str(c["name"]) for c in fields.get("categories", ())}
            self._entries = defaultdict(list)
            for entry in fields["annotations"]:
                self._entries[str(entry["image_id"])].append(entry)
            ids = {str(image["id"]) for image in fields["images"]}
            self._is_exact = isinstance(info := fields.get("info"), dict) and "exact_boxes" in info
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise FormatError(f"{path} is not valid JSON ({error}).") from None
        except (KeyError, TypeError, AttributeError) as error:
            lack = f"it lacks {error}" if isinstance(error, KeyError) else "its layout differs"
            raise FormatError(f"{path} is no COCO instances file: {lack}.") from None
        if not len(ids) == len(self._images) == len(fields["images"]):
            raise FormatError(f"{path} has two images of one id or one file_name.")
        names = (*self._images, *self._categories, *self._categories.values())
        if broken := next(filter(_NO_TEXT.search, names), None):
            raise FormatError(f"{path} has the name {broken!a}, which is not text.")
        if stray := self._entries.keys() - ids:
            raise FormatError(
                f"{path} annotates the image_id {min(stray)}, which it does not list."
            )
        self._by_base_name: dict[str, list[str]] = defaultdict(list)
        for name in self._images:
            self._by_base_name[name.rpartition("/")[2]].append(name)
        self._names: Mapping[str, str] = {}

    @property
    def file_names(self) -> list[str]:
        return list(self._images)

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

    def use(self, label_map: LabelMap) -> None:
        """A category is found by its id, as in SSD, unless the map knows all of them by name."""
        shown = {item.display_name: item.name for item in label_map.items}
        if len(shown) < len(label_map.items):
            shown = {}
        names = set(self._categories.values())
        if len(names) == len(self._categories) and names <= shown.keys():
            self._names = {number: shown[name] for number, name in self._categories.items()}
        elif not self._categories.keys() & label_map.labels.keys():
            self._names = self._categories

    def annotation(self, listed: bytes) -> Annotation:
        """That of a listed image, whose path may have more or fewer folders than `file_name`."""
        path = _spelling(os.fsdecode(listed))
        found = [
            name
            for name in self._by_base_name.get(path.rpartition("/")[2], ())
            if f"/{path}".endswith(f"/{name}") or name.endswith(f"/{path}")
        ]
        if path not in found and len(found) != 1:
            raise FormatError(f"it has {len(found) or 'no'} images of this name")
        image = self._images[path if path in found else found[0]]
        entries = enumerate(self._entries.get(str(image["id"]), ()), 1)
        things = (json_thing(entry, f"object {n}", self._is_exact) for n, entry in entries)
        named = [t._replace(name=self._names.get(str(t.name), t.name)) for t in things]
        return Annotation(json_size(image), named, self._is_exact)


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
