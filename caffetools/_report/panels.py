"""The overview of a dataset in the HTML report: its figures, classes, sizes and mean image."""

from collections.abc import Iterator, Sequence

import numpy as np

from caffetools._analysis.contents import IGNORED, SeveralLabels
from caffetools._analysis.copies import images_of
from caffetools._analysis.examined import Examined
from caffetools._analysis.findings import class_title, size_text
from caffetools._analysis.summary import DatasetReport
from caffetools._base.wording import shape_text
from caffetools._report.colours import class_colour, mask_colour
from caffetools._report.markup import bars, css_colour, facts, image_tag, note, section, tag
from caffetools._report.pictures import pictures_of, spread
from caffetools.io._images.resize import Resize

_MOST_BARS = 1000
_BARS_IN_VIEW = 12
_RAREST = 5
_MOST_SHAPES = 8
_MOST_IN_MEAN = 1000
_MEAN_SIDE = 256


def overview(found: Examined) -> Iterator[str]:
    report = found.report
    yield facts(_facts(report))
    panels = [
        section("Splits", [bars(report.splits.items())] if report.splits else []),
        section("Labels", _ranges(report.several_labels)),
        section("Floats beside the images", _ranges(report.floats)),
        section("Class balance", _balance(report)),
        section("Sizes", _sizes(report)),
        section("Mean image", _mean_image(found)),
    ]
    yield tag("div", panels, "panels")


def _facts(report: DatasetReport) -> Iterator[tuple[str, str]]:
    yield "Records", f"{report.count:,}"
    if boxes := report.boxes:
        yield "Boxes", f"{boxes.classes.total():,}"
        yield "Difficult", f"{boxes.difficult:,}"
        yield "Without boxes", f"{boxes.images_without:,}"
    if report.several_labels:
        yield "Labels a record", ", ".join(f"{row.length:,}" for row in report.several_labels[:3])
    elif report._has_target_images:
        yield "Labels", "images"
    else:
        yield "Classes", f"{len(report._classes()):,}"
    yield "Stored as", f"{report.backend}: {', '.join(report.formats) or 'no images'}"
    yield "On disk", size_text(report.bytes)


def _ranges(lengths: Sequence[SeveralLabels]) -> Iterator[str]:
    for row in lengths[:1]:
        yield note(f"{row.length:,} a record. By place: {'; '.join(row.ranges()[:20])}.")


def _balance(report: DatasetReport) -> Iterator[str]:
    counts = report._class_counts()
    if not counts or report.several_labels or report._has_target_images:
        return
    titles = {label: class_title(label, report._names) for label in counts}
    unit, colours = "Records", None
    if report.mask_classes:
        titles[IGNORED] = f"{IGNORED} (ignored)"
        unit, colours = "Pixels", {titles[n]: css_colour(mask_colour(n)) for n in counts}
    elif report.boxes:
        unit, colours = "Boxes", {titles[n]: css_colour(class_colour(n)) for n in counts}
    shown = list(counts)
    if len(shown) > _BARS_IN_VIEW:
        shown.sort(key=lambda label: -counts[label])
    if len(shown) > _MOST_BARS:
        del shown[_MOST_BARS // 2 : -_MOST_BARS // 2]
    yield bars(((titles[label], counts[label]) for label in shown), colours)

    if report.mask_classes and counts.pop(IGNORED, 0):
        yield note(f"{IGNORED} is no class: set the loss's ignore_label to it. It shows white.")
    fewest, most = min(counts.values()), max(counts.values())
    yield note(f"{unit} of each class: {fewest:,} to {most:,}.")
    if len(counts) > _BARS_IN_VIEW and fewest < most:
        rarest = sorted(counts, key=lambda label: counts[label])[:_RAREST]
        yield note(f"The rarest: {', '.join(f'{titles[n]} ({counts[n]:,})' for n in rarest)}.")
    if len(counts) > len(shown):
        left_out = len(counts) - len(shown)
        yield note(f"Left out: {left_out:,} classes between the largest and the smallest.")


def _sizes(report: DatasetReport) -> Iterator[str]:
    if not report.shapes:
        return
    yield bars((shape_text(row.shape), row.count) for row in report.shapes[:_MOST_SHAPES])
    if rest := report.shapes[_MOST_SHAPES:]:
        heights, widths = ([row.shape[axis] for row in report.shapes] for axis in (1, 2))
        yield note(
            f"Left out: {len(rest):,} rarer shapes. Heights run from {min(heights):,} to "
            f"{max(heights):,}, and widths from {min(widths):,} to {max(widths):,}."
        )
    else:
        yield note("Channels × height × width.")


def _mean_image(found: Examined) -> Iterator[str]:
    """The mean of the images as they are pictured, each stretched to the commonest size."""
    images = images_of(found.survey)
    indices = images[spread(len(images), _MOST_IN_MEAN)].tolist()
    if not indices:
        return
    _, *sides = found.report.shapes[0].shape
    height, width = (max(1, side * _MEAN_SIDE // max(*sides, _MEAN_SIDE)) for side in sides)
    total, resize = np.zeros((height, width, 3)), Resize(height=height, width=width)
    for picture in pictures_of(found.source, indices, _MEAN_SIDE):
        if picture.image is not None:
            total += np.atleast_3d(resize.apply(picture.image))
    yield tag("div", image_tag(np.rint(total / len(indices)).astype(np.uint8)), "mean")
    share = "all" if len(indices) == len(images) else f"{len(indices):,}, spread over the"
    yield note(f"Of {share} {len(images):,} images.")
