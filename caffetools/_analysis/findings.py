"""What in a dataset's labels, shapes and keys will hurt training or breaks an expectation."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from caffetools._base.reports import Report
from caffetools._base.types import Array, Shape
from caffetools._base.wording import first_few, shape_text
from caffetools._formats.lists.class_names import ClassNames
from caffetools.io._numbers import has_channels_last

MOST_NAMED = 100_000  # keys or paths in each list of a report, which counts them all
LONGEST_NAME = 80  # of a class, where it is shown
_FIRST_GAPS = 10


@dataclasses.dataclass
class Gaps(Report):
    count: int  # of numbers, not of ranges
    first_ranges: list[tuple[int, int]]  # both ends included
    _ranges: int

    def __str__(self) -> str:
        spans = [f"{a}" if a == b else f"{a} to {b}" for a, b in self.first_ranges]
        return first_few(spans, self._ranges)


def gaps_in(ascending: Array, start: int) -> Gaps:
    """The numbers from `start` on that distinct, ascending numbers leave out."""
    before = np.concatenate([[start - 1], ascending[:-1]])
    places = np.flatnonzero(ascending - before > 1)
    first = [(int(before[i]) + 1, int(ascending[i]) - 1) for i in places[:_FIRST_GAPS]]
    return Gaps(int(ascending[-1]) - start + 1 - len(ascending), first, len(places))


def histogram(labels: Array) -> dict[int, int]:
    values, counts = np.unique(labels, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def label_problems(labels: Array, counts: Mapping[int, int], reorder: str | None) -> Iterator[str]:
    """`labels` are in the order of training, and `reorder` is the command that mixes them."""
    if len(counts) < 2:
        if len(labels) > 1:
            yield f"Every label is {labels[0]}."
        return
    lowest, highest = min(counts), max(counts)
    if lowest:
        yield f"The labels start at {lowest}, but Caffe's losses number the classes from 0."
    if (gaps := gaps_in(np.array(list(counts)), lowest)).count:
        yield f"The labels skip {gaps}: {len(counts):,} classes need {highest + 1:,} outputs."
    changes = np.count_nonzero(labels[1:] != labels[:-1])
    if_shuffled = len(labels) - sum(count * count for count in counts.values()) / len(labels)
    is_grouped = changes == len(counts) - 1 and len(labels) >= 2 * len(counts)
    if reorder and (is_grouped or changes < if_shuffled / 10):
        how = "sorted" if is_grouped else "in long runs"
        yield f"The order is {how} by label, so a batch holds few classes. {reorder} mixes it."


def nameless_labels(counts: Collection[int], names: ClassNames | None) -> Iterator[str]:
    if names and (nameless := [label for label in counts if label not in names.names]):
        yield f"{names.file_name} lacks the labels {first_few(nameless)}."


def shape_problems(shapes: Counter[Shape], *, is_resized: bool) -> Iterator[str]:
    """SSD's data layer resizes what it reads, and Caffe's own does not."""
    gray, colour = (sum(n for shape, n in shapes.items() if shape[0] == c) for c in (1, 3))
    if turned := [shape for shape, _ in shapes.most_common() if _is_height_first(shape)]:
        yield (
            f"The shape {shape_text(turned[0])} gives {turned[0][0]:,} channels, so the images "
            "were likely stored H×W×C. A Datum is C×H×W: transpose(2, 0, 1) before storing."
        )
    channels = sorted({shape[0] for shape in shapes})
    if gray and colour:
        yield (
            f"Gray among colour: {gray:,} with one channel, {colour:,} with three. "
            "Caffe stops at the odd one out, unless it is encoded and force_color is set."
        )
    if len(channels) > 1 and channels != [1, 3]:
        yield f"Mixed numbers of channels: {first_few(channels)}. A batch needs one."
    if (sizes := len({shape[1:] for shape in shapes})) > 1 and not is_resized:
        yield (
            f"Mixed shapes: {sizes:,} sizes. Caffe needs a crop_size that fits them all, or a "
            "batch of one. convert_imageset --resize_height and --resize_width make them equal."
        )


def _is_height_first(shape: Shape) -> bool:
    """A signal of a few channels is one wide too."""
    return has_channels_last(shape) and (shape[2] > 1 or min(shape[:2]) >= 16)


def mask_problems(classes: Collection[int]) -> Iterator[str]:
    """`classes` ascend, and leave out the value that losses are set to ignore."""
    if list(classes) in ([], [0]):
        yield "The masks hold no class but 0 and 255. Caffe's losses need 1 for a second class."
    elif min(classes) >= 0 and (gaps := gaps_in(np.array(list(classes)), 0)).count > len(classes):
        yield (
            f"The masks' classes skip {gaps}. They may be gray levels: a palette or a JPEG "
            "gives those. convert_imageset --label_db stores a PNG's own class numbers."
        )


def class_title(label: int, names: ClassNames | None) -> str:
    name = names.names.get(label, "") if names else ""
    return f"{label} {name[:LONGEST_NAME]}".rstrip()


def size_text(size: int) -> str:
    scale, unit = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{size / scale:,.1f} {unit}"


@dataclasses.dataclass(frozen=True)
class Expectations:
    count: int | None = None
    shape: Shape | None = None
    classes: int | None = None
    fingerprint: str | None = None

    def unmet_fingerprint(self, found: str | None) -> Iterator[str]:
        if self.fingerprint not in (None, found):
            yield f"Expected the fingerprint {self.fingerprint}, but it is {found}."

    def unmet_count(self, count: int) -> Iterator[str]:
        if self.count not in (None, count):
            yield f"Expected a count of {self.count:,}, but it is {count:,}."

    def unmet_shape(self, shapes: Counter[Shape], count: int) -> Iterator[str]:
        if self.shape and not 0 < count == shapes[self.shape]:
            found = [f"{shape_text(s)} ({n:,})" for s, n in shapes.most_common() if s != self.shape]
            if shapeless := count - shapes.total():
                found.append(f"no image ({shapeless:,})")
            others = first_few(found) or "no records"
            yield f"Expected the shape {shape_text(self.shape)}, but found {others}."

    def unmet_classes(self, labels: Collection[int]) -> Iterator[str]:
        """N classes are the labels 0 to N-1, which a net with N outputs needs."""
        if self.classes is None:
            return
        if len(labels) != self.classes or (min(labels), max(labels)) != (0, self.classes - 1):
            found = (
                f"{len(labels):,}, labelled {min(labels)} to {max(labels)}" if labels else "none"
            )
            yield (
                f"Expected {self.classes:,} classes, labelled 0 to {self.classes - 1}, "
                f"but found {found}."
            )
