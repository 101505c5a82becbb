"""The workers' part: an image and its annotation file to an AnnotatedDatum."""

from collections.abc import Sequence

from caffetools._base.types import Shape
from caffetools._formats.boxes.annotations import to_boxes, unknown_classes
from caffetools._formats.boxes.files import AnnotationFiles, annotation_place
from caffetools._formats.label_maps import LabelMap
from caffetools._formats.lists.image_list import ImageList
from caffetools._jobs.convert_annoset.options import AnnosetOptions
from caffetools._pipeline.identity import digest_of
from caffetools._pipeline.made import Made
from caffetools.errors import FormatError
from caffetools.io._image_files import Stamp
from caffetools.io._images.headers import exif_orientation
from caffetools.io._images.recode import Recoded
from caffetools.io._records.serializing import serialize_annotated

_NOT_TURNED = (
    "the image is stored without its EXIF rotation, so boxes drawn on the upright image are "
    "misplaced unless the net sets force_color; --quality 95 stores it upright"
)


class BoxAnnotator:
    def __init__(
        self, options: AnnosetOptions, label_map: LabelMap | None, files: AnnotationFiles | None
    ) -> None:
        """Without `files`, it makes records for classification."""
        self._channels = None if options.unchanged else 1 if options.gray else 3
        self._drops_unknown = options.drop_unknown
        self._label_map, self._files = label_map, files
        facts = label_map and label_map.items, files.digest if files else ""
        self.digest = digest_of(facts)

    def annotate(
        self, made: Made, entries: ImageList, index: int, image: Recoded, stamps: list[Stamp]
    ) -> None:
        shape, size = self._stated_shape(image, made.notices)
        if self._files is None:
            made.content = serialize_annotated(image.content, shape, None, entries.labels[index])
            return
        place = annotation_place(entries, index)
        try:
            annotation = self._files.of_entry(entries, index, stamps)
            made.unknown_classes = unknown_classes(annotation, self._label_map)
            boxes, doubts = to_boxes(annotation, self._label_map, size, self._drops_unknown)
        except FormatError as error:
            raise FormatError(f"{place}: {error}") from None
        made.doubts = [f"{place}: {doubt}" for doubt in doubts]
        if boxes and "stored_unrotated" in made.notices:
            made.doubts.append(_NOT_TURNED)
        made.content = serialize_annotated(image.content, shape, boxes)

    def _stated_shape(
        self, image: Recoded, notices: Sequence[str]
    ) -> tuple[Shape, tuple[int, ...]]:
        """The Datum's dims, and the size before resizing. The fork takes both from the picture
        that it decoded, in colour and upright, even where it then stores the file's own bytes.
        """
        if not isinstance(image.content, bytes) or self._channels is None:
            return image.shape, image.source_size
        if "stored_unrotated" in notices and exif_orientation(image.content) > 4:
            width, height = image.source_size
            return (self._channels, height, width), (height, width)
        return (self._channels, image.shape[1], image.shape[2]), image.source_size
