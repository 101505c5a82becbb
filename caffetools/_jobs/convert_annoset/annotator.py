"""The workers' part: an image and its annotation file to an AnnotatedDatum."""

import hashlib
import os

from caffetools._base.types import Shape
from caffetools._formats.boxes.annotations import Annotation, parse_annotation, to_boxes
from caffetools._formats.boxes.coco import CocoFile
from caffetools._formats.label_maps import LabelMap
from caffetools._formats.lists.image_list import ImageList
from caffetools._jobs.convert_annoset.options import AnnosetOptions
from caffetools.errors import FormatError
from caffetools.io._image_files import Stamp
from caffetools.io._images.headers import exif_orientation
from caffetools.io._images.recode import Recoded
from caffetools.io._records.boxes import serialize_annotated

_NOT_TURNED = (
    "the image is stored without its EXIF rotation, so boxes drawn on the upright image are "
    "misplaced unless the net sets force_color; --quality 95 stores it upright"
)


class BoxAnnotator:
    def __init__(
        self,
        options: AnnosetOptions,
        label_map: LabelMap | None,
        coco_files: dict[bytes, CocoFile],
    ) -> None:
        """`coco_files` go by their paths as listed. One that is the list has the path ''."""
        self._label_type = options.label_type
        self._is_detection = options.is_detection
        self._channels = None if options.unchanged else 1 if options.gray else 3
        self._label_map = label_map
        self._coco_files = coco_files
        as_list = coco_files.get(b"")
        facts = label_map and label_map.items, as_list.digest if as_list else ""
        self.digest = hashlib.sha256(repr(facts).encode()).hexdigest()

    def record(
        self,
        entries: ImageList,
        index: int,
        image: Recoded,
        notices: list[str],
        stamps: list[Stamp],
    ) -> tuple[bytes, list[str]]:
        shape, size = self._stated_shape(image, notices)
        if not self._is_detection:
            return serialize_annotated(image.content, shape, None, entries.labels[index]), []
        path = entries.annotations[index] if entries.annotations else b""
        name = os.fsdecode(path) or entries.name
        try:
            annotation = self._annotation(entries, index, path, stamps)
            boxes, doubts = to_boxes(annotation, self._label_map, size)
        except FormatError as error:
            raise FormatError(f"its annotation {name}: {error}") from None
        doubts = [f"its annotation {name}: {doubt}" for doubt in doubts]
        if boxes and "stored_unrotated" in notices:
            doubts.append(_NOT_TURNED)
        return serialize_annotated(image.content, shape, boxes), doubts

    def _stated_shape(self, image: Recoded, notices: list[str]) -> tuple[Shape, tuple[int, ...]]:
        """The Datum's dims, and the size before resizing. The fork takes both from the picture
        that it decoded, in colour and upright, even where it then stores the file's own bytes.
        """
        if not isinstance(image.content, bytes) or self._channels is None:
            return image.shape, image.source_size
        if "stored_unrotated" in notices and exif_orientation(image.content) > 4:
            width, height = image.source_size
            return (self._channels, height, width), (height, width)
        return (self._channels, image.shape[1], image.shape[2]), image.source_size

    def _annotation(
        self, entries: ImageList, index: int, path: bytes, stamps: list[Stamp]
    ) -> Annotation:
        if coco := self._coco_files.get(path):
            if path:
                stamps.append(entries.root.stamp(path))
            return coco.annotation(entries.paths[index])
        return parse_annotation(entries.root.read(path, stamps), self._label_type)
