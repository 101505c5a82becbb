"""What one pass over a dataset has found, in a few bytes for each record."""

import dataclasses
from array import array
from collections import Counter

import numpy as np

from caffetools._analysis.contents import Contents, MaskClass
from caffetools._analysis.image_digest import DIGEST_BYTES
from caffetools._base.reports import Report
from caffetools._base.types import Array, Shape
from caffetools._formats.keys import lacks_zeros
from caffetools.io._images.record_facts import Form

NOT_A_DATUM = 2**31  # in place of the label of a record that is no Datum


@dataclasses.dataclass
class BadRecord(Report):
    """A record that is no Datum, or whose image does not decode soundly."""

    key: str
    cause: str
    _is_datum: bool
    _index: int


@dataclasses.dataclass(eq=False, repr=False)
class Survey:
    """The findings on a run of records. `add` extends it by the next run."""

    labels: "array[int]" = dataclasses.field(default_factory=lambda: array("q"))
    key_numbers: "array[int]" = dataclasses.field(default_factory=lambda: array("q"))
    # Channels, height and width of each record, if they were asked for. Zeros: no image.
    dimensions: "array[int]" = dataclasses.field(default_factory=lambda: array("i"))
    forms: Counter[Form] = dataclasses.field(default_factory=Counter)
    annotated: int = 0
    not_datums: int = 0
    bad_images: int = 0
    bad: list[BadRecord] = dataclasses.field(default_factory=list)
    block_digests: bytearray = dataclasses.field(default_factory=bytearray)
    image_digests: bytearray = dataclasses.field(default_factory=bytearray)  # zeros: no image
    likenesses: bytearray = dataclasses.field(default_factory=bytearray)
    contents: Contents = dataclasses.field(default_factory=Contents)
    first_key: bytes = b""  # of a database
    last_key: bytes = b""
    unpadded: tuple[bytes, bytes] | None = None  # two keys in a row, such as 11 and 2

    def __len__(self) -> int:
        return len(self.labels)

    def shapes(self) -> Counter[Shape]:
        shapes: Counter[Shape] = Counter()
        for form, count in self.forms.items():
            shapes[form.shape] += count
        return shapes

    def label_array(self) -> Array:
        return np.frombuffer(self.labels, np.int64)

    def shape_array(self) -> Array:
        """N×3."""
        return np.frombuffer(self.dimensions, np.int32).reshape(-1, 3)

    @property
    def bad_count(self) -> int:
        return self.not_datums + self.bad_images

    def mask_classes(self) -> dict[int, MaskClass] | None:
        return self.contents.mask_classes(len(self) - self.bad_count)

    def digests(self) -> Array:
        return np.frombuffer(self.image_digests, f"S{DIGEST_BYTES}")

    def likeness_array(self) -> Array:
        from caffetools._analysis.perceptual_hash import LIKENESS

        return np.frombuffer(self.likenesses, LIKENESS)

    def too_plain(self, indices: Array) -> int:
        """How many of these images can be known only by their exact values."""
        return int(np.count_nonzero(self.likeness_array()["tolerance"][indices] == 0))

    def add(self, other: "Survey", most_bad_keys: int) -> None:
        for record in other.bad:
            record._index += len(self)
        if not self.unpadded:
            seam = self.last_key, other.first_key
            self.unpadded = seam if lacks_zeros(*seam) else other.unpadded
        self.last_key = other.last_key
        self.contents.add(other.contents, len(self))
        for is_datum, so_far in ((False, self.not_datums), (True, self.bad_images)):
            alike = [record for record in other.bad if record._is_datum == is_datum]
            self.bad += alike[: max(0, most_bad_keys - so_far)]
        self.labels += other.labels
        self.key_numbers += other.key_numbers
        self.dimensions += other.dimensions
        self.forms.update(other.forms)
        self.annotated += other.annotated
        self.not_datums += other.not_datums
        self.bad_images += other.bad_images
        self.block_digests += other.block_digests
        self.image_digests += other.image_digests
        self.likenesses += other.likenesses


def is_beyond_caffe(format_name: str) -> bool:
    if format_name in ("raw", "float", "jpg", "png"):  # for which OpenCV need not load
        return False
    from caffetools.io._images.codecs import NOT_FOR_CAFFE

    return format_name in NOT_FOR_CAFFE
