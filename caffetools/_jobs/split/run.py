"""The steps of split: open, place, check, write."""

import contextlib

import numpy as np

from caffetools._analysis.copies import keys_of
from caffetools._base.outputs import Outputs, check_place
from caffetools._base.wording import first_few, log
from caffetools._formats.recognise import open_targets
from caffetools._formats.source import Source
from caffetools._jobs.job import job
from caffetools._jobs.split.dealing import LEFT_OUT
from caffetools._jobs.split.opening import Whole, open_whole
from caffetools._jobs.split.options import SplitOptions
from caffetools._jobs.split.out_dir import OutDir
from caffetools._jobs.split.placing import Placement, place_records
from caffetools._jobs.split.report import ClassCounts, PartReport, SplitReport
from caffetools._jobs.split.writer import PartsWriter
from caffetools._pipeline.inputs import paired
from caffetools.db._writer import DATABASE
from caffetools.errors import FormatError, OptionError


@job(SplitOptions)
def split(options: SplitOptions) -> SplitReport:
    """Split a dataset into train, val and perhaps test, or into folds."""
    check_place(options.out_dir, DATABASE)
    with contextlib.ExitStack() as cleanup:
        whole = open_whole(options)
        source = cleanup.enter_context(whole.source)
        label_db = _open_label_db(whole, options)
        if label_db is not None:
            cleanup.enter_context(label_db)
        out_dir = OutDir(whole, label_db, options)
        cleanup.enter_context(out_dir.tidying())
        # OutDir has judged what may be replaced.
        outputs = cleanup.enter_context(
            Outputs(*options.inputs, source.storage.files_like, overwrite=True)
        )
        writer = PartsWriter(whole, label_db, out_dir, outputs, options)

        placement = place_records(whole, label_db, out_dir.note, options)
        out_dir.check_same_parts(placement.records)
        _refuse_empty_parts(source, placement, options)
        report = _report(source, placement, out_dir, options)
        writer.write(placement, sum(part.count for part in report.parts))
        outputs.publish()
    return report


def _open_label_db(whole: Whole, options: SplitOptions) -> Source | None:
    if options.label_db is None:
        return None
    if whole.entries is not None:
        raise OptionError(
            f"--label_db goes with a database, but {options.source} gives lists. "
            "Name each image's mask on its line instead."
        )
    return paired(whole.source, open_targets(options.label_db, options)).targets


def _refuse_empty_parts(source: Source, placement: Placement, options: SplitOptions) -> None:
    empty = np.setdiff1d(range(len(options.shares)), placement.parts)
    if not len(empty):
        return
    cause = "has too few records in each class"
    if len(np.unique(placement.records["image"])) < len(placement.records):
        cause = "has too few different images in each class, and copies stay together"
    if options.group:
        cause = "has too few groups in each class for --group"
    if not placement.is_new.all() and options.update:
        cause = "has lost the records that were there"
    names = first_few([options.share_name(number) for number in empty])
    raise FormatError(f"Nothing was written, since {names} would be empty: {source.name} {cause}.")


def _report(
    source: Source, placement: Placement, out_dir: OutDir, options: SplitOptions
) -> SplitReport:
    counts = ClassCounts(placement, options)
    counts.warn_of_small_classes()
    if source.codec.holds_values and not options.label_db and list(counts.of([0])) == [0]:
        log.warning(
            "Every label of %s is 0. If a second database goes with it, pass that as --label_db, "
            "or the two no longer pair up.",
            source.name,
        )
    if len(placement.bridges):
        log.warning(
            "Left out, since each belongs with records of two parts: %s.",
            first_few(keys_of(source, placement.bridges[:5]), len(placement.bridges)),
        )
    parts = [
        PartReport(
            name=part.name,
            path=out_dir.path(records),
            label_db=labels and out_dir.path(labels),
            count=int(np.isin(placement.parts, part.numbers).sum()),
            labels=counts.of(list(part.numbers)),
        )
        for part, records, labels in out_dir.places
    ]
    is_left_out, names = placement.parts == LEFT_OUT, placement.classes.names
    return SplitReport(
        count=len(placement.records),
        new=int((placement.is_new & ~is_left_out).sum()),
        left_out=keys_of(source, np.flatnonzero(is_left_out)),
        parts=parts,
        class_names=dict(names) if names else None,
        small_classes=counts.small_classes(),
    )
