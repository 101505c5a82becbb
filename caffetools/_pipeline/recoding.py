"""Changing how records hold their images, with convert_imageset's flags."""

import dataclasses
import itertools
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from caffetools._base.options import flag
from caffetools._base.types import Array
from caffetools._base.wording import log, shape_text
from caffetools._formats.images import FileSource
from caffetools._formats.source import Codec, Source
from caffetools.errors import FormatError, ImageError, OptionError
from caffetools.io._images import codecs
from caffetools.io._images.headers import Header, exif_orientation, read_header
from caffetools.io._images.recode import NOTICES, WARNINGS, Recoding
from caffetools.io._images.record_facts import format_of, pixels_by_class
from caffetools.io._records.wire import Record

_FIELDS = [field for field in dataclasses.fields(Recoding) if field.name != "progress"]
_LOSSY = ("jpg", "jpeg", "jpe", "jp2", "avif")
_MASKS_TRIED = 64
_NOTICES = {
    **{name: NOTICES[name] for name in (*WARNINGS, "lost_alpha", "lost_depth")},
    "kept_unturned": "{} with boxes, whose EXIF rotation was dropped and not applied, so that the "
    "boxes lie where inspect's sheet shows them.",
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


class Recipe:
    """A record stays raw or encoded unless a flag, or an output of arrays, says otherwise."""

    def __init__(self, options: RecodeOptions, sources: Sequence[Source], output: str) -> None:
        self._options, self._keeps_boxes = options, output == "database"
        self._to_pixels = options.raw or (output in ("hdf5", "npz") and not options.encoded)
        flags = {field.name: getattr(options, field.name) for field in _FIELDS}
        if not (options.gray or options.unchanged):
            flags |= _keeping_channels(sources)
        self._for_files = Recoding(**{**flags, "encoded": not self._to_pixels})
        self._are_masks = bool(options.resize or options.encoded) and all(map(_has_masks, sources))
        asks_to_blend = options.interpolation not in ("linear", "nearest")  # linear is the default
        self._picks_nearest = self._are_masks and bool(options.resize) and not asks_to_blend
        self._notices: Counter[str] = Counter()
        self._counting = threading.Lock()

    def warn(self) -> None:
        """Of what the records have lost."""
        options = self._options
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
        for name, text in _NOTICES.items():
            if count := self._notices[name]:
                log.warning("%s", text.format(f"{count:,} image{'' if count == 1 else 's'}"))

    def __call__(self, record: Record) -> Record:
        options = self._options
        if not self._keeps_boxes:
            record = record._replace(boxes=None, annotated=False)
        if record.boxes and options.resize_mode != "squash":
            raise FormatError(
                f"--resize_mode {options.resize_mode} would misplace its boxes. They stay right "
                "under squash and --resize_short"
            )
        if record.pixels is not None:
            encoding = (options.encode_type or "png") if options.encoded else None
            content = self._from_pixels(record.pixels, encoding)
        else:
            content = self._from_file(bytes(record.encoded or b""), format_of(record), record)
        if isinstance(content, bytes):
            return record._replace(pixels=None, encoded=content)
        return record._replace(pixels=content, encoded=None)

    def _from_file(self, file: bytes, own_type: str, record: Record) -> Array | bytes:
        recoding, notices = self._for_files, list[str]()
        stays_unturned = record.boxes and exif_orientation(file)
        if not (stays_unturned or self._options.swap_channels or self._picks_nearest):
            recoded = recoding.recode(file, os.fsencode(f"image.{own_type}"), notices)
            content, damage = recoded.content, recoded.damage
        else:
            notices += ["kept_unturned"] if stays_unturned else []
            is_native = stays_unturned or recoding.unchanged
            colour: codecs.Colour = "native" if is_native else "gray" if recoding.gray else "color"
            planes, damage = codecs.record_planes(record, colour)
            if len(planes) == 1 and not (recoding.gray or recoding.unchanged):
                planes = planes.repeat(3, 0)
            encoding = (recoding.encode_type or own_type) if recoding.encoded else None
            content = self._from_pixels(planes, encoding)
        if damage:
            raise ImageError(damage)
        with self._counting:
            self._notices.update(notices)
        return content

    def _from_pixels(self, planes: Array, encoding: str | None) -> Array | bytes:
        options, shape = self._options, shape_text(planes.shape)
        if options.swap_channels and len(planes) != 1:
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
    items = (item for chunk in source.chunks() for item in chunk.items)
    for index, item in enumerate(items):
        if index >= _MASKS_TRIED and len(classes) > 1:
            break
        try:
            sample = source.sample(item, "native")
        except FormatError:  # the copy names it
            continue
        if sample.label or not (pixels := pixels_by_class(sample.planes)):
            return False
        classes.update(pixels)
    return len(classes) > 1


def _keeping_channels(sources: Sequence[Source]) -> dict[str, bool]:
    """Image files become colour, as in convert_imageset. Records do only if theirs are mixed."""
    if any(isinstance(source, FileSource) for source in sources):
        return {}
    forms = set()
    for header in itertools.chain.from_iterable(map(_headers, sources)):
        forms.add((header.channels, header.deep))
        if len(forms) > 1 or (3, False) in forms:
            return {}
    if not forms:
        return {}
    return {"gray": True} if forms == {(1, False)} else {"unchanged": True}


def _headers(source: Source) -> Iterator[Header]:
    """Up to the first raw record, so that a raw dataset is not read twice."""
    for chunk in source.chunks():
        for record in chunk.each(chunk.codec.parse):
            if isinstance(record, FormatError):  # the copy names it
                continue
            if record.encoded is None:
                return
            if header := read_header(record.encoded):
                yield header


class Recoded(Codec):
    def __init__(self, inner: Codec, recipe: Recipe) -> None:
        self._inner, self._recipe = inner, recipe

    def parse(self, item: Any) -> Record:
        return self._recipe(self._inner.parse(item))

    def place(self, key: bytes, item: Any) -> str:
        return self._inner.place(key, item)

    def extras(self, items: Sequence[Any]) -> set[str]:
        return self._inner.extras(items)
