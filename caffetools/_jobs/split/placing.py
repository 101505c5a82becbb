"""From a dataset and an earlier run's note to the part of every record."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from caffetools._analysis.groups import identical_groups, join_groups, with_look_alikes
from caffetools._analysis.survey import Survey
from caffetools._analysis.surveying import Depth, survey_of
from caffetools._base.types import Array
from caffetools._base.wording import log
from caffetools._formats.source import Source
from caffetools._jobs.split.classes import Classes, classes_of
from caffetools._jobs.split.dealing import LEFT_OUT, UNPLACED, deal
from caffetools._jobs.split.identities import image_hashes, named_records, whole_identities
from caffetools._jobs.split.note import Note
from caffetools._jobs.split.opening import Whole
from caffetools._jobs.split.options import SplitOptions
from caffetools._jobs.split.ties import ties_of
from caffetools.errors import FormatError

_LOOKS_AT_ONCE = 50_000
_MOST_DEALS = 20


@dataclasses.dataclass
class Placement:
    records: Array  # an IDENTITY for each of the source's records, with its part or LEFT_OUT
    departed: Array  # those of the note that the source no longer has
    looks: Array | None  # under --similar, the perceptual hashes of both, in that order
    classes: Classes
    is_new: Array  # for each of the source's records, whether no earlier run placed it
    bridges: Array  # the indices of new records that would have joined two parts

    @property
    def parts(self) -> Array:
        parts: Array = self.records["part"]
        return parts

    def remembered(self) -> Array:
        """The rows of the next note."""
        return np.concatenate([self.records[self.parts != LEFT_OUT], self.departed])

    def remembered_looks(self) -> Iterator[bytes]:
        if self.looks is None:
            return
        is_kept = np.concatenate([self.parts != LEFT_OUT, np.ones(len(self.departed), bool)])
        for start in range(0, len(is_kept), _LOOKS_AT_ONCE):
            rows = slice(start, start + _LOOKS_AT_ONCE)
            yield self.looks[rows][is_kept[rows]].tobytes()


def place_records(
    whole: Whole, label_db: Source | None, note: Note | None, options: SplitOptions
) -> Placement:
    """The records that `note` remembers keep their parts only under --update."""
    source = whole.source
    records = named_records(source, options.pattern)
    if not len(records):
        raise FormatError(f"{source.name} is empty: it has no records.")
    likenesses = bytearray() if options.similar else None
    depth = Depth(decode=True, likenesses=likenesses, most_bad=options.max_errors + 1000)
    survey = survey_of(source, depth, options.progress, options.jobs)
    records["image"] = image_hashes(survey.digests())
    records["part"] = np.where(_readable(source, survey, options.max_errors), UNPLACED, LEFT_OUT)
    classes = classes_of(whole, survey, label_db, options)

    departed = records[:0]
    if note:
        has_left = ~np.isin(whole_identities(note.records), whole_identities(records))
        departed = note.records[has_left]
        if likenesses is not None:
            for piece in note.looks_of(has_left):
                likenesses += piece
    if note and options.update:
        _recall(records, note.records)
    is_new = records["part"] == UNPLACED
    looks = survey.likeness_array() if options.similar else None
    del survey

    known = np.concatenate([records, departed]) if options.update else records
    images = identical_groups(known["image"])
    if looks is not None:
        images = with_look_alikes(images, looks, np.arange(len(known)))
    for _ in range(_MOST_DEALS):
        placed, groups = (values[: len(records)] for values in ties_of(known, images))
        parts = deal(classes.strata, groups, placed, options.shares, options.seed)
        if looks is None or not _join_leaks(images, known, looks, parts, options):
            break
    else:
        log.warning(
            "%s has so many look-alikes that a few may be in different parts. "
            "`clean --similar --disjoint_from` removes those.",
            source.name,
        )
    records["part"] = parts
    bridges = np.flatnonzero(is_new & (placed == LEFT_OUT))
    return Placement(records, departed, looks, classes, is_new, bridges)


def _join_leaks(
    images: Array, known: Array, looks: Array, parts: Array, options: SplitOptions
) -> bool:
    """Search two parts at a time, as `inspect --disjoint_from` will. True if that joins any.

    The search compares each hash with its nearest few, so among fewer images it can find more.
    """
    shares = range(len(options.shares))
    has_leak = False
    for together in [shares] if options.folds else itertools.combinations(shares, 2):
        rows = np.flatnonzero(np.isin(parts, together))
        if len(rows) == len(known):  # all of them have been searched
            continue
        firsts = rows[with_look_alikes(identical_groups(known["image"][rows]), looks, rows)]
        has_leak |= bool(((parts[firsts] != parts[rows]) & (images[firsts] != images[rows])).any())
        images[:] = join_groups(images, np.stack([firsts, rows]))
    return has_leak


def _recall(records: Array, remembered: Array) -> None:
    """Give their old parts to the records that have both the path and the image of an old one."""
    theirs, ours = whole_identities(remembered), whole_identities(records)
    order = np.argsort(theirs)
    rows = order[np.searchsorted(theirs, ours, sorter=order).clip(max=len(order) - 1)]
    is_known = theirs[rows] == ours
    records["part"][is_known] = remembered["part"][rows[is_known]]


def _readable(source: Source, survey: Survey, max_errors: int) -> Array:
    """Whether each record has an image. One that has none could be a copy of any other."""
    is_readable: Array = survey.digests() != b""
    causes = {record._index: record.cause for record in survey.bad}
    unreadable = np.flatnonzero(~is_readable).tolist()
    if len(unreadable) > max_errors:
        first = unreadable[0]
        remedy = f"--max_errors {len(unreadable)} leaves such records out."
        if len(unreadable) == len(is_readable):
            files = source.image_files
            remedy = "No record can be read."
            if files and files.lines and not files.root.find(files.paths[first]):
                remedy = "--root names the folder that the list's paths start from."
        raise FormatError(f"{source.where(first)}: {causes.get(first, 'no image')}. {remedy}")
    for index, cause in causes.items():
        outcome = "Kept" if is_readable[index] else "Left out"
        log.warning("%s: %s. %s.", source.where(index), cause, outcome)
    return is_readable
