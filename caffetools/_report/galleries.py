"""The pictures of what inspect found, a gallery for each topic."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.copies import Group
from caffetools._analysis.examined import Examined, Leak
from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._formats.lists.class_names import ClassNames
from caffetools._report.figures import card, figure
from caffetools._report.name_tags import class_name
from caffetools._report.pictures import Picture, label_text, pictures_of
from caffetools.io._records.boxes import box_problem

_MOST_IN_GROUP = 6
_MOST_BAD_BOXES = 5  # whose corners are given, in one record
_LONGEST_CAUSE, _LONGEST_TITLE = 300, 60

Card = Callable[[int], str]  # its markup, with pictures of up to this side


class Gallery(NamedTuple):
    topic: str
    title: str
    total: int
    cards: Iterable[Card]
    subject: str = ""  # as in a Problem
    most: int = 100  # cards


def galleries_of(found: Examined) -> list[Gallery]:
    makers = (_leaks, _copies, _bad_records, _boxes, _targets, _odd_shapes)
    return [gallery for make in makers for gallery in make(found) if gallery.total]


def own_pictures(found: Examined, indices: Sequence[int], side: int) -> Iterator[Picture]:
    return pictures_of(found.source, indices, side, found.masks, found.numbers)


def card_size(found: Examined) -> str:
    return "large" if found.report.boxes or found.report.mask_classes else ""


def _described(picture: Picture, names: ClassNames | None, *remarks: str, labelled: bool) -> str:
    label = label_text(picture, names) if labelled else ""
    return figure(picture, names, *remarks, label, shape_text(picture.shape or ()))


def _own_figure(found: Examined, picture: Picture, *remarks: str) -> str:
    report = found.report
    labelled = report._has_own_labels() or bool(picture.labels)
    return _described(picture, report._names, *remarks, labelled=labelled)


def _singles(found: Examined, causes: Iterable[tuple[int, str]]) -> Iterator[Card]:
    def single(index: int, cause: str, side: int) -> str:
        (picture,) = own_pictures(found, [index], side)
        shown = _own_figure(found, picture, cause[:_LONGEST_CAUSE])
        return card([shown], kind=f"{'titled' if cause else ''} {card_size(found)}")

    return (functools.partial(single, index, cause) for index, cause in causes)


def _leaks(found: Examined) -> Iterator[Gallery]:
    def pair(leak: Leak, here: int, there: int, side: int) -> str:
        (ours,) = own_pictures(found, [here], side)
        if leak.other is None:
            (theirs,) = own_pictures(found, [there], side)
        else:
            (theirs,) = pictures_of(leak.other, [there], side)
        our_title, their_title = (title[-_LONGEST_TITLE:] for title in leak.titles)
        figures = [
            _own_figure(found, ours, our_title),
            _described(theirs, leak.names, their_title, labelled=found.target_survey is None),
        ]
        return card(figures, kind=f"titled {card_size(found)}")

    for leak in found.leaks:
        pairs = zip(leak.here, leak.there, strict=True)
        cards = [functools.partial(pair, leak, here, there) for here, there in pairs]
        title = f"In both {leak.subject}" if leak.other is None else f"Also in {leak.titles[1]}"
        yield Gallery("leak", title, leak.total, cards, leak.subject)


def _copies(found: Examined) -> Iterator[Gallery]:
    def members(group: Group, side: int) -> str:
        pictures = own_pictures(found, group._indices[:_MOST_IN_GROUP], side)
        heading = f"{group._size:,} records"
        if group.conflicts:
            heading += ", whose labels differ"
        if group._size > _MOST_IN_GROUP:
            heading += f"; {group._size - _MOST_IN_GROUP:,} left out"
        kind = f"{'conflict' if group.conflicts else ''} {card_size(found)}"
        return card((_own_figure(found, picture) for picture in pictures), heading, kind)

    if found.repeats:
        title = "Identical images" if found.report.similar is None else "Duplicates and look-alikes"
        cards = (functools.partial(members, group) for group in found.repeats.groups)
        yield Gallery("copies", title, found.repeats.total, cards)


def _bad_records(found: Examined) -> Iterator[Gallery]:
    causes = ((record._index, record.cause) for record in found.report.bad)
    yield Gallery("bad_records", "Bad records", found.survey.bad_count, _singles(found, causes))


def _boxes(found: Examined) -> Iterator[Gallery]:
    def marked(index: int, side: int) -> str:
        (picture,) = own_pictures(found, [index], side)
        lines = _bad_box_lines(picture, found.report._names)
        return card([_own_figure(found, picture, *lines)], kind="titled large")

    if boxes := found.report.boxes:
        indices = dict.fromkeys(box._index for box in boxes.bad)
        cards = (functools.partial(marked, index) for index in indices)
        yield Gallery("bad_boxes", "Records with bad boxes", boxes._images_with_bad, cards)
        cards_without = _singles(found, zip(boxes._without, itertools.repeat("")))
        yield Gallery(
            "no_boxes", "Records without boxes", boxes.images_without, cards_without, most=12
        )


def _bad_box_lines(picture: Picture, names: ClassNames | None) -> Iterator[str]:
    """The corners are in pixels, or in shares of the sides where the image does not decode."""
    _, height, width = picture.shape or (1, 1, 1)
    bad = [box for box in picture.boxes or () if box_problem(box)]
    for box in bad[:_MOST_BAD_BOXES]:
        xs = f"{box.xmin * width:.4g} to {box.xmax * width:.4g}"
        ys = f"{box.ymin * height:.4g} to {box.ymax * height:.4g}"
        yield f"{class_name(box.label, names)} is {box_problem(box)}: x {xs}, y {ys}"
    if len(bad) > _MOST_BAD_BOXES:
        yield f"and {len(bad) - _MOST_BAD_BOXES:,} more bad boxes"


def _targets(found: Examined) -> Iterator[Gallery]:
    survey, misfits = found.target_survey, found.misfit_masks
    if survey is None or found.targets is None:
        return
    causes = ((record._index, record.cause) for record in survey.bad)
    yield Gallery("bad_targets", "Bad masks or labels", survey.bad_count, _singles(found, causes))
    shapes = survey.shape_array()
    sizes = ((index, f"Its mask is {shape_text(shapes[index, 1:].tolist())}") for index in misfits)
    yield Gallery("mask_sizes", "Masks of another size", len(misfits), _singles(found, sizes))


def _odd_shapes(found: Examined) -> Iterator[Gallery]:
    def gallery(topic: str, title: str, indices: Array) -> Gallery:
        cards = _singles(found, zip(map(int, indices), itertools.repeat("")))
        return Gallery(topic, title, len(indices), cards, most=24)

    names, shapes = set(found.report.problem_names), found.survey.shape_array()
    images = np.flatnonzero(shapes[:, 0])
    if names & {"gray_among_colour", "mixed_channels"}:
        odd = images[shapes[images, 0] != found.report._usual_shape()[0]]
        are_gray = (shapes[odd, 0] == 1).all()
        yield gallery("channels", "Gray images" if are_gray else "Other channels", odd)
    if "mixed_shapes" in names:
        oddness = abs(np.log(shapes[images, 1:] / found.report._usual_shape()[1:])).sum(1)
        oddest_first = np.argsort(-oddness, kind="stable")[: np.count_nonzero(oddness)]
        yield gallery("mixed_shapes", "Odd sizes", images[oddest_first])
