"""The pictures of the HTML report: what was found, and samples. They keep to a budget."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from caffetools._analysis.contents import EXAMPLES
from caffetools._analysis.copies import Group, images_of
from caffetools._analysis.examined import Examined, Leak
from caffetools._analysis.findings import class_title
from caffetools._base.wording import shape_text
from caffetools._report.contact_sheet import Picture, label_text, masks_of, pictures_of, spread
from caffetools._report.markup import Budget, figure, note, section, tag, text

_FINDINGS_BYTES = 2_500_000
_SAMPLES_BYTES = 6_000_000
_MOST_FINDINGS = 100  # of each kind
_MOST_IN_GROUP = 6
_MOST_CLASSES = 1000
_MOST_SAMPLES = 2000
_SIDE, _SMALL_SIDE, _LARGE_SIDE = 160, 112, 320


def findings(found: Examined) -> Iterator[str]:
    """A section for each kind of finding."""
    report, kinds = found.report, []
    for leak in found.leaks:
        kinds.append((f"Also in {leak.other.name}", leak.total, _leaks(found, leak)))
    if found.repeats:
        title = "Identical images" if report.similar is None else "Duplicates and look-alikes"
        groups = (_group(found, group) for group in found.repeats.groups)
        kinds.append((title, found.repeats.total, groups))
    damaged = [(record._index, record.cause) for record in report.bad]
    kinds.append(("Bad records", report.not_datums + report.bad_images, _single(found, damaged)))
    if boxes := report.boxes:
        causes = [
            (box._index, f"{class_title(box.label, report._names)}: {box.cause}")
            for box in boxes.bad
        ]
        kinds.append(("Bad boxes", boxes.bad_count, _single(found, causes)))
    kinds = [kind for kind in kinds if kind[1]]
    for title, total, cards in kinds:
        shown = Budget(_FINDINGS_BYTES // len(kinds)).first(itertools.islice(cards, _MOST_FINDINGS))
        parts = [tag("div", shown, "cards")]
        if left_out := total - len(shown):
            parts.append(note(f"Left out: {left_out:,} more. inspect --json lists them."))
        yield section(f"{title} ({total:,})", parts)


def _pictures(found: Examined, indices: Sequence[int], side: int = 0) -> Iterator[Picture]:
    return pictures_of(found.source, indices, side or _side(found), masks_of(found))


def _side(found: Examined) -> int:
    return _LARGE_SIDE if found.report.boxes else _SIDE


def _card(found: Examined, figures: Iterable[str], heading: str = "", kind: str = "") -> str:
    size = "large" if found.report.boxes else ""
    parts = [tag("h3", text(heading)) if heading else "", tag("div", figures, f"row {size}")]
    return tag("article", parts, kind)


def _described(found: Examined, picture: Picture, *remarks: str) -> str:
    names = found.report._names
    label = "" if found.report.mask_classes else label_text(picture, names)[:80]
    return figure(picture, names, *remarks, label, shape_text(picture.shape or ()))


def _group(found: Examined, group: Group) -> str:
    pictures = _pictures(found, group._indices[:_MOST_IN_GROUP])
    heading = f"{group._size:,} records" + (", whose labels differ" if group.conflicts else "")
    if group._size > _MOST_IN_GROUP:
        heading += f"; {group._size - _MOST_IN_GROUP:,} left out"
    figures = (_described(found, picture) for picture in pictures)
    return _card(found, figures, heading, "conflict" if group.conflicts else "")


def _leaks(found: Examined, leak: Leak) -> Iterator[str]:
    for here, there in zip(leak.here, leak.there, strict=True):
        (ours,) = _pictures(found, [here])
        (theirs,) = pictures_of(leak.other, [there], _side(found))
        pair = _described(found, ours, "Here"), _described(found, theirs, "There")
        yield _card(found, pair, kind="titled")


def _single(found: Examined, causes: Iterable[tuple[int, str]]) -> Iterator[str]:
    for index, cause in causes:
        (picture,) = _pictures(found, [index])
        yield _card(found, [_described(found, picture, cause[:300])], kind="titled")


def samples(found: Examined) -> Iterator[str]:
    """Every class gets a picture before any gets a second."""
    classes = _examples(found)
    titles = list(classes)
    titles = [titles[place] for place in spread(len(titles), min(len(titles), _MOST_CLASSES))]
    each = min(EXAMPLES, _MOST_SAMPLES // max(len(titles), 1))
    side = _side(found) if len(titles) * each < 800 else _SMALL_SIDE
    turns = [
        (title, index)
        for turn in range(each)
        for title in titles
        for index in classes[title][turn : turn + 1]
    ]
    pictures = _pictures(found, [index for _, index in turns], side)
    figures = Budget(_SAMPLES_BYTES).first(_sample(found, picture) for picture in pictures)
    rows: dict[str, list[str]] = {}
    for (title, _), shown in zip(turns, figures, strict=False):
        rows.setdefault(title, []).append(shown)
    if rows:
        cards = (_card(found, row, title) for title, row in rows.items())
        yield tag("div", cards, "cards samples")
        yield note(f"{len(figures):,} pictures of {found.report.count:,} records.")
    if left_out := len(classes) - len(rows):
        yield note(f"Left out: {left_out:,} classes.")


def _sample(found: Examined, picture: Picture) -> str:
    return figure(picture, found.report._names, label_text(picture, None) if picture.labels else "")


def _examples(found: Examined) -> dict[str, list[int]]:
    """For each class's title, records that show it."""
    report = found.report
    if report.mask_classes or (report.boxes and report.boxes.classes):
        ordered = sorted(found.examples.items())
        return {class_title(label, report._names): indices for label, indices in ordered}
    indices = images_of(found.survey)
    labels = np.frombuffer(found.survey.labels, np.int64)[indices]
    if report.several_labels:  # which are no classes
        return {"": indices[spread(len(indices), min(len(indices), EXAMPLES))].tolist()}
    order = np.argsort(labels, kind="stable")
    classes, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    return {
        class_title(label, report._names): [
            int(indices[order[start + place]]) for place in spread(size, min(size, EXAMPLES))
        ]
        for label, start, size in zip(classes.tolist(), starts, sizes, strict=True)
    }
