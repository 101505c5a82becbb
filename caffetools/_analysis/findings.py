"""What in a dataset's labels, shapes and keys will hurt training."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from caffetools._analysis.problems import Problem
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
    """The numbers that a sequence leaves out."""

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


def label_problems(
    labels: Array, counts: Mapping[int, int], reorder: str | None
) -> Iterator[Problem]:
    """`labels` are in the order of training, and `reorder` is the command that mixes them."""
    if len(counts) < 2:
        if len(labels) > 1:
            yield Problem("one_label", f"Every label is {labels[0]}.")
        return
    lowest, highest = min(counts), max(counts)
    if lowest:
        yield Problem(
            "labels_not_from_zero",
            f"The labels start at {lowest}, but Caffe's losses number the classes from 0.",
        )
    gaps = gaps_in(np.array(list(counts)), lowest)
    if gaps.count:
        yield Problem(
            "skipped_labels",
            f"The labels skip {gaps}: {len(counts):,} classes need {highest + 1:,} outputs.",
        )
    if reorder and (how := _how_ordered(labels, counts)):
        yield Problem(
            "sorted_labels",
            f"The order is {how} by label, so a batch holds few classes. {reorder} mixes it.",
        )


def _how_ordered(labels: Array, counts: Mapping[int, int]) -> str | None:
    """A word for the order, or None if the label changes about as often as after a shuffle."""
    changes = np.count_nonzero(labels[1:] != labels[:-1])
    if changes == len(counts) - 1 and len(labels) >= 2 * len(counts):
        return "sorted"
    if_shuffled = len(labels) - sum(count * count for count in counts.values()) / len(labels)
    return "in long runs" if changes < if_shuffled / 10 else None


def name_problems(
    labels: Collection[int], empty: Sequence[int], names: ClassNames | None
) -> Iterator[Problem]:
    """`labels` are those in use, and `empty` those that only have a name."""
    if not names:
        return
    if nameless := [label for label in labels if label not in names.names]:
        yield Problem(
            "nameless_labels", f"{names.file_name} lacks the labels {first_few(nameless)}."
        )
    if empty:
        titles = first_few([class_title(label, names) for label in empty[:5]], len(empty))
        yield Problem("empty_classes", f"Named classes with no record: {len(empty):,} ({titles}).")


def empty_classes(labels: Collection[int], names: ClassNames | None) -> list[int]:
    """The named classes that are not among `labels`, ascending."""
    return sorted(names.names.keys() - set(labels)) if names and labels else []


def shape_problems(shapes: Counter[Shape], *, is_resized: bool) -> Iterator[Problem]:
    """SSD's data layer resizes what it reads, and Caffe's own does not."""
    if turned := [shape for shape, _ in shapes.most_common() if _is_height_first(shape)]:
        yield Problem(
            "channels_last",
            f"The shape {shape_text(turned[0])} gives {turned[0][0]:,} channels, so the images "
            "were likely stored H×W×C. A Datum is C×H×W: transpose(2, 0, 1) before storing.",
        )
    by_channels: Counter[int] = Counter()
    for shape, count in shapes.items():
        by_channels[shape[0]] += count
    gray, colour, channels = by_channels[1], by_channels[3], sorted(by_channels)
    if gray and colour:
        yield Problem(
            "gray_among_colour",
            f"Gray among colour: {gray:,} with one channel, {colour:,} with three. "
            "Caffe stops at the odd one out, unless it is encoded and force_color is set.",
        )
    if len(channels) > 1 and channels != [1, 3]:
        yield Problem(
            "mixed_channels",
            f"Mixed numbers of channels: {first_few(channels)}. A batch needs one.",
        )
    sizes = {shape[1:] for shape in shapes}
    if len(sizes) > 1 and not is_resized:
        yield Problem(
            "mixed_shapes",
            f"Mixed shapes: {len(sizes):,} sizes. Caffe needs a crop_size that fits them all, or a "
            "batch of one. copy --resize_height and --resize_width make them equal.",
        )


def _is_height_first(shape: Shape) -> bool:
    """A signal of a few channels is one wide too."""
    return has_channels_last(shape) and (shape[2] > 1 or min(shape[:2]) >= 16)


def mask_problems(classes: Sequence[int]) -> Iterator[Problem]:
    """`classes` ascend, and leave out the value that losses are set to ignore."""
    if list(classes) in ([], [0]):
        yield Problem(
            "blank_masks",
            "The masks hold no class but 0 and 255. Caffe's losses need 1 for a second class.",
        )
        return
    gaps = gaps_in(np.array(classes), 0)
    if classes[0] >= 0 and gaps.count > len(classes):
        yield Problem(
            "gray_level_masks",
            f"The masks' classes skip {gaps}. They may be gray levels: a palette or a JPEG "
            "gives those. convert_imageset --label_db stores a PNG's own class numbers.",
        )


def class_title(label: int, names: ClassNames | None) -> str:
    name = names.names.get(label, "") if names else ""
    return f"{label} {name[:LONGEST_NAME]}".rstrip()


def size_text(size: int) -> str:
    for scale, unit in ((1e9, "GB"), (1e6, "MB")):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:,.1f} kB"
