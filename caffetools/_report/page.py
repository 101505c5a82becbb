"""The report on a dataset as one HTML page, which loads nothing and runs nothing."""

import itertools
from collections import Counter
from collections.abc import Iterator
from importlib import resources

import numpy as np

from caffetools import __version__
from caffetools._analysis.copies import images_of
from caffetools._analysis.examined import Examined
from caffetools._analysis.findings import class_title, size_text
from caffetools._analysis.summary import DatasetReport
from caffetools._base.wording import shape_text
from caffetools._report import galleries
from caffetools._report.contact_sheet import pictures_of, spread
from caffetools._report.drawing import class_colour, mask_colour
from caffetools._report.markup import (
    bars,
    css_colour,
    image_tag,
    note,
    section,
    tag,
    text,
)
from caffetools.io._images.resize import Resize

_MOST_BARS = 1000
_MOST_SHAPES = 8
_MOST_IN_MEAN = 1000
_MEAN_SIDE = 256
_HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="generator" content="caffetools {__version__}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
"""


def page_of(found: Examined) -> str:
    report, name = found.report, text(found.source.name)
    panels = [
        section("Class balance", _balance(report)),
        section("Sizes", _sizes(report)),
        section("Mean image", _mean_image(found)),
    ]
    body = [
        tag("header", [tag("p", "caffetools inspect"), tag("h1", name)]),
        _verdict(report),
        tag("dl", (tag("div", tag("dt", t) + tag("dd", text(f))) for t, f in _facts(report))),
        tag("div", panels, "panels"),
        tag("div", galleries.findings(found), "findings"),
        section("Samples", galleries.samples(found)),
        tag("footer", _footer(report)),
    ]
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = [_HEAD, tag("title", f"{name}: dataset report"), tag("style", style), "</head>"]
    return "\n".join([*head, tag("body", tag("main", body)), "</html>\n"])


def _verdict(report: DatasetReport) -> str:
    if report.failures:
        kind, title = "failed", "Failed"
    elif count := len(report.problems):
        kind, title = "doubtful", f"{count} {'problem' if count == 1 else 'problems'} found"
    else:
        kind, title = "sound", "No problems found"
    sentences = [tag("li", text(failure), "failure") for failure in report.failures]
    sentences += [tag("li", text(problem)) for problem in report.problems]
    scope = f"The first {report.count:,} records were" if report.limit else "Every record was"
    compared = (
        "look-alikes" if report.similar is not None else "identical images (not for look-alikes)"
    )
    remarks = [f"{scope} decoded, and searched for {compared}."]
    if report.too_plain:
        remarks.append(
            f"Too flat or too small for that, and compared exactly: {report.too_plain:,}."
        )
    remarks += [f"No image is in {path} too." for path, both in report.shared.items() if not both]
    parts = [tag("h2", title), tag("ul", sentences), note(" ".join(remarks))]
    return tag("section", parts, f"verdict {kind}")


def _facts(report: DatasetReport) -> Iterator[tuple[str, str]]:
    yield "Records", f"{report.count:,}"
    if boxes := report.boxes:
        yield "Boxes", f"{boxes.classes.total():,}"
        yield "Difficult", f"{boxes.difficult:,}"
        yield "Without boxes", f"{boxes.images_without:,}"
    if report.several_labels:
        yield "Labels a record", ", ".join(f"{row.length:,}" for row in report.several_labels[:3])
    else:
        yield "Classes", f"{len(report._classes()):,}"
    yield "Stored as", f"{report.backend}: {', '.join(report.formats) or 'no images'}"
    yield "On disk", size_text(report.bytes)


def _class_counts(report: DatasetReport) -> Counter[int]:
    if report.mask_classes:
        return Counter({label: row.pixels for label, row in report.mask_classes.items()})
    return Counter(report.boxes.classes if report.boxes else report.labels)


def _balance(report: DatasetReport) -> Iterator[str]:
    for row in report.several_labels[:1]:
        ranges = (f"{low:g} to {high:g}" for low, high in zip(row.min, row.max, strict=True))
        yield note(f"The labels by place: {'; '.join(itertools.islice(ranges, 20))}.")
        return
    if not (counts := _class_counts(report)):
        return
    shown = sorted(counts.items())
    if len(shown) > 12:
        shown = counts.most_common()
    if len(shown) > _MOST_BARS:
        shown = shown[: _MOST_BARS // 2] + shown[-_MOST_BARS // 2 :]
    titles = {label: class_title(label, report._names) for label, _ in shown}
    colour = mask_colour if report.mask_classes else class_colour if report.boxes else None
    colours = colour and {title: css_colour(colour(label)) for label, title in titles.items()}
    yield bars(((titles[label], count) for label, count in shown), colours or None)
    unit = "Pixels" if report.mask_classes else "Boxes" if report.boxes else "Records"
    yield note(f"{unit} of each class: {min(counts.values()):,} to {max(counts.values()):,}.")
    if left_out := len(counts) - len(shown):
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
    """Of the images as they are pictured, each stretched to the commonest size."""
    images = images_of(found.survey)
    indices = images[spread(len(images), min(len(images), _MOST_IN_MEAN))].tolist()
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


def _footer(report: DatasetReport) -> Iterator[str]:
    yield f"caffetools {__version__}"
    if report.fingerprint:
        yield f" · fingerprint {tag('code', report.fingerprint)}"
