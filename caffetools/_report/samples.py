"""Some records of each class, for the HTML report."""

from collections.abc import Iterator

import numpy as np

from caffetools._analysis.contents import EXAMPLES, IGNORED
from caffetools._analysis.copies import images_of
from caffetools._analysis.examined import Examined
from caffetools._analysis.findings import class_title
from caffetools._report.figures import card, figure
from caffetools._report.galleries import card_size, own_pictures
from caffetools._report.markup import Budget, note, tag
from caffetools._report.pictures import Picture, numbers_text, spread

_MOST_CLASSES = 1000
_MOST_SAMPLES = 2000
_FEW_SAMPLES = 800
_LARGE_IN_A_ROW = 4
_SIDE, _SMALL_SIDE, _LARGE_SIDE = 192, 112, 320


def samples(found: Examined, budget: Budget) -> Iterator[str]:
    """Every class gets a picture before any gets a second."""
    classes = _examples(found)
    all_titles = list(classes)
    titles = [all_titles[place] for place in spread(len(all_titles), _MOST_CLASSES)]
    size = card_size(found)
    each = min(_LARGE_IN_A_ROW if size else EXAMPLES, _MOST_SAMPLES // max(len(titles), 1))
    side = _LARGE_SIDE if size else _SIDE
    if len(titles) * each >= _FEW_SAMPLES:
        side = _SMALL_SIDE
    turns = [
        (title, index)
        for turn in range(each)
        for title in titles
        for index in classes[title][turn : turn + 1]
    ]
    pictures = own_pictures(found, [index for _, index in turns], side)
    figures = budget.first(_sample(found, picture) for picture in pictures)
    rows: dict[str, list[str]] = {}
    for (title, _), shown in zip(turns, figures, strict=False):
        rows.setdefault(title, []).append(shown)
    if rows:
        yield tag("div", (card(row, title, size) for title, row in rows.items()), "cards samples")
        yield note(f"{len(figures):,} pictures of {found.report.count:,} records.")
    if left_out := len(classes) - len(rows):
        yield note(f"Left out: {left_out:,} classes.")


def _sample(found: Examined, picture: Picture) -> str:
    return figure(picture, found.report._names, numbers_text(picture.labels or picture.floats))


def _examples(found: Examined) -> dict[str, list[int]]:
    """For each class's title, records that show it."""
    report = found.report
    if report.mask_classes or (report.boxes and report.boxes.classes):
        shown = [label for label in sorted(found.examples) if report.boxes or label != IGNORED]
        return {class_title(label, report._names): found.examples[label] for label in shown}
    indices = images_of(found.survey)
    if report.several_labels or report._has_target_images:  # which are no classes
        return {"": indices[spread(len(indices), EXAMPLES)].tolist()}
    labels = found.survey.label_array()[indices]
    order = np.argsort(labels, kind="stable")
    classes, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    return {
        class_title(label, report._names): indices[order[start:][spread(size, EXAMPLES)]].tolist()
        for label, start, size in zip(classes.tolist(), starts, sizes, strict=True)
    }
