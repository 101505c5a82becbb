"""A folder of images with boxes as a Source, whose records are those of a detection database."""

import dataclasses
from collections.abc import Sequence

from caffetools._base.types import Buffer
from caffetools._formats.boxes.annotations import to_boxes
from caffetools._formats.boxes.files import AnnotationFiles, annotation_place
from caffetools._formats.images import FileSource
from caffetools._formats.label_maps import LabelMap
from caffetools.errors import FormatError, ImageError
from caffetools.io._images.codecs import NOT_FOR_CAFFE, decode, encode
from caffetools.io._images.record_facts import form_of, pending_turn
from caffetools.io._record_values import serialize_record
from caffetools.io._records.record import Record


@dataclasses.dataclass(kw_only=True)
class BoxSource(FileSource):
    """A record has its file's own bytes, unless Caffe would not see the picture that was boxed."""

    files: AnnotationFiles
    label_map: LabelMap | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.image_files = None  # no list of `path label` could stand for these records
        self.lists_target_files = self.format == "list"

    def listed(self, item: int) -> None:  # type: ignore[override]
        return None

    def extras(self, items: Sequence[int]) -> set[str]:
        return {"boxes"}

    def parse(self, item: int) -> Record:
        record, index = super().parse(item), self.order[item]
        kind, (_, *size) = form_of(record)
        is_turned = bool(pending_turn(record))
        if is_turned or kind in NOT_FOR_CAFFE:
            image = decode(record.encoded or b"", "color").image
            file = encode(image, "jpg" if kind == "jpg" else "png")
            record, size = record._replace(encoded=file), list(image.shape[:2])
        try:
            annotation = self.files.of_entry(self.entries, index)
            if is_turned and size[0] != size[1] and annotation.size == (size[1], size[0]):
                raise FormatError("its boxes were drawn without the image's EXIF rotation")
            boxes, _ = to_boxes(annotation, self.label_map, tuple(size))
        except FormatError as error:
            raise ImageError(f"{annotation_place(self.entries, index)}: {error}") from None
        return record._replace(annotated=True, boxes=tuple(boxes))

    def value(self, item: int) -> Buffer:
        """A file that is in no dataset yet is checked for damage."""
        record = self.parse(item)
        if damage := decode(record.encoded or b"", "check").damage:
            raise ImageError(damage)
        return serialize_record(record)
