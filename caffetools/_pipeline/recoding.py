"""Changing how records hold their images, with convert_imageset's flags."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from caffetools._base.options import flag
from caffetools._base.types import Array
from caffetools._base.wording import counted, log, shape_text
from caffetools._formats.source import Source, Stores
from caffetools.errors import FormatError, ImageError, OptionError
from caffetools.io._images import codecs
from caffetools.io._images.headers import Header, exif_orientation, read_header
from caffetools.io._images.npy import NPY_MAGIC
from caffetools.io._images.recode import NOTICES, Recoded, Recoding
from caffetools.io._images.record_facts import format_of, pixels_by_class
from caffetools.io._records.record import Record

_FIELDS = [field for field in dataclasses.fields(Recoding) if field.name != "progress"]
_ENCODING = ("encoded", "encode_type", "quality")
_LOSSY = ("jpg", "jpeg", "jpe", "jp2", "avif")
_MASKS_TRIED = 64
_LOSSES = {  # of stored records, which had survived one conversion
    **{name: NOTICES[name] for name in ("lost_alpha", "lost_depth")},
    "kept_unturned": "{} with boxes or masks, whose EXIF rotation was dropped and not applied, so "
    "that those lie where inspect's sheet shows them.",
}


@dataclasses.dataclass(kw_only=True)
class RecodeOptions(Recoding):
    raw: bool = flag(False, "Store pixels rather than image files.")
    swap_channels: bool = flag(
        False, "Swap red and blue, as CIFAR's RGB records need for pictures."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.raw and self.encoded:
            raise OptionError("--raw excludes --encoded and --encode_type.")

    @property
    def recodes(self) -> bool:
        changed = (getattr(self, field.name) != field.default for field in _FIELDS)
        return self.raw or self.swap_channels or any(changed)


class RecordRecipe:
    """How a copy recodes images. They stay raw or encoded, if the flags and the output allow."""

    def __init__(
        self,
        options: RecodeOptions,
        sources: Sequence[Source],
        stores: Stores,
        *,
        of_masks: bool = False,
    ) -> None:
        """`of_masks` says that a TargetRecipe has mapped and resized the records already."""
        flags = {field.name: getattr(options, field.name) for field in _FIELDS}
        if of_masks:
            flags = {name: flags[name] for name in _ENCODING} | {"unchanged": True}
        self.recodes = options.recodes
        self._asked = Recoding(**flags)
        self._swaps_channels, self._keeps_boxes = options.swap_channels, stores == "values"
        self._has_files = any(source.image_files is not None for source in sources)
        if self.recodes and not (self._asked.gray or self._asked.unchanged or self._has_files):
            flags |= _keeping_channels(sources)
        are_stacks = any(source.image_files and source.image_files.stack_size for source in sources)
        to_pixels = options.raw or stores == "pixels" or are_stacks
        self._for_files = Recoding(**{**flags, "encoded": not to_pixels})
        may_blend = bool(options.resize or options.encoded)
        self._are_masks = of_masks or (may_blend and all(map(_has_masks, sources)))
        asks_to_blend = options.interpolation not in ("linear", "nearest")  # linear is the default
        self._picks_nearest = self._are_masks and bool(self._asked.resize) and not asks_to_blend

    def warn(self, notices: Mapping[str, int]) -> None:
        """Warn of what the records have lost, and of masks that were taken for pictures."""
        options = self._asked
        if self._picks_nearest and options.interpolation != "nearest":
            log.warning(
                "The records look like masks, so they were resized as by --interpolation nearest, "
                "which makes up no classes. If they are pictures, pass --interpolation area."
            )
        if self._are_masks and (options.encode_type in _LOSSY or options.quality is not None):
            log.warning(
                "The records look like masks, and a lossy format makes up classes along their "
                "edges. --encode_type png keeps them."
            )
        for name, text in _LOSSES.items():
            if not self._has_files and (count := notices.get(name)):
                log.warning("%s", text.format(counted(count, "image")))

    def of_file(self, file: bytes, path: bytes, notices: list[str]) -> Recoded:
        """As convert_imageset does it. Only --encoded takes the type from the file's name."""
        if not file:
            raise ImageError("empty file")
        is_array = file.startswith(NPY_MAGIC)
        if not (is_array or self._swaps_channels or self._picks_nearest):
            return self._for_files.recode(file, path if self._asked.encoded else b"", notices)
        as_decoded = Recoding(
            gray=self._asked.gray and not is_array, unchanged=self._asked.unchanged
        )
        image = as_decoded.recode(file, path, notices)
        encoding = self._pixel_encoding if is_array else self._file_encoding(Record(0, None, file))
        content = self._from_pixels(np.asarray(image.content), encoding)
        shape = codecs.stored_header(content)[1:4] if isinstance(content, bytes) else content.shape
        return image._replace(content=content, shape=shape)

    def of_record(self, record: Record, notices: list[str], *, has_mask: bool) -> Record:
        has_boxes = bool(record.boxes) and self._keeps_boxes
        if has_boxes and self._asked.resize_mode != "squash":
            raise FormatError(
                f"--resize_mode {self._asked.resize_mode} would misplace its boxes. They stay "
                "right under squash and --resize_short"
            )
        if record.pixels is not None:
            content = self._from_pixels(record.pixels, self._pixel_encoding)
        else:
            content = self._from_encoded(record, notices, is_pinned=has_boxes or has_mask)
        if isinstance(content, bytes):
            return record._replace(pixels=None, encoded=content)
        return record._replace(pixels=content, encoded=None)

    @property
    def _pixel_encoding(self) -> str | None:
        return (self._asked.encode_type or "png") if self._asked.encoded else None

    def _file_encoding(self, record: Record) -> str | None:
        if not self._for_files.encoded:
            return None
        return self._asked.encode_type or format_of(record)

    def _from_encoded(
        self, record: Record, notices: list[str], *, is_pinned: bool
    ) -> Array | bytes:
        """Boxes and masks are pinned to the pixels as they are stored, so those are not turned."""
        recoding, file = self._for_files, bytes(record.encoded or b"")
        stays_unturned = is_pinned and exif_orientation(file)
        if not (stays_unturned or self._swaps_channels or self._picks_nearest):
            recoded = recoding.recode(file, os.fsencode(f"image.{format_of(record)}"), notices)
            content, damage = recoded.content, recoded.damage
        else:
            colour: codecs.Colour = "gray" if recoding.gray else "color"
            if stays_unturned:
                notices.append("kept_unturned")
            planes, damage = codecs.record_planes(
                record, "native" if stays_unturned or recoding.unchanged else colour
            )
            if len(planes) == 1 and not (recoding.gray or recoding.unchanged):
                planes = planes.repeat(3, 0)
            content = self._from_pixels(planes, self._file_encoding(record))
        if damage:
            raise ImageError(damage)
        return content

    def _from_pixels(self, planes: Array, encoding: str | None) -> Array | bytes:
        options, shape = self._asked, shape_text(planes.shape)
        if self._swaps_channels and len(planes) != 1:
            if len(planes) not in (3, 4):
                raise FormatError(f"its shape is {shape}, so it has no red and blue to swap")
            planes = planes[[2, 1, 0, 3][: len(planes)]]
        if not (options.gray or options.resize or encoding):
            return planes
        image = codecs.to_image(planes)
        if options.gray and len(planes) != 1:
            if len(planes) not in (3, 4):
                raise FormatError(f"its shape is {shape}, which is no colour image for --gray")
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        image = options.resize.apply(image, is_mask=self._picks_nearest)
        if not encoding:
            return codecs.to_planes(image)
        channels = np.atleast_3d(image).shape[2]
        if image.dtype.kind != "f" and channels in (1, 3, 4):
            file = codecs.encode(image, encoding, options.quality)
            header = codecs.stored_header(file)
            if header.channels >= channels and header.deep == (image.dtype != np.uint8):
                return file
        raise FormatError(f"a {encoding} file cannot hold its {shape} values of {image.dtype}")


def _has_masks(source: Source) -> bool:
    """As inspect judges that, but by the first records alone, once they show two classes."""
    classes: set[int] = set()
    items = ((chunk.codec, item) for chunk in source.chunks() for item in chunk.items)
    for index, (codec, item) in enumerate(items):
        if index >= _MASKS_TRIED and len(classes) > 1:
            break
        try:
            sample = codec.sample(item, "native")
        except FormatError:  # the copy names it
            continue
        if sample.label or not (pixels := pixels_by_class(sample.planes)):
            return False
        classes.update(pixels)
    return len(classes) > 1


def _keeping_channels(sources: Sequence[Source]) -> dict[str, bool]:
    """Encoded records keep their channels and depth if all agree. Otherwise they become colour."""
    forms = set()
    for header in itertools.chain.from_iterable(map(_headers, sources)):
        forms.add((header.channels, header.deep))
        if len(forms) > 1 or (3, False) in forms:
            return {}
    if not forms:
        return {}
    return {"gray": True} if forms == {(1, False)} else {"unchanged": True}


def _headers(source: Source) -> Iterator[Header]:
    """The image header of each encoded record."""
    if source.storage.has_only_pixels:
        return
    for chunk in source.chunks():
        if chunk.codec.stack(chunk.items):  # all are raw
            continue
        for record in chunk.each(chunk.codec.parse):
            # The copy names a record that cannot be read.
            if isinstance(record, Record) and record.encoded:
                yield from filter(None, [read_header(record.encoded)])
