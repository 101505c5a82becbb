"""Checking a dataset's masks, numbers or target images, and that they pair up with its images."""

import numpy as np

from caffetools._analysis.contents import commonest_first
from caffetools._analysis.copies import keys_of
from caffetools._analysis.examined import Examined
from caffetools._analysis.problems import Problem
from caffetools._analysis.survey import Survey
from caffetools._analysis.surveying import Depth, survey_of
from caffetools._analysis.targets import first_other_key, other_count
from caffetools._base.wording import first_few, shape_text
from caffetools._formats.access import sample_at
from caffetools._formats.source import Source
from caffetools._jobs.inspect.names import shown_names
from caffetools._jobs.inspect.options import InspectOptions
from caffetools.errors import FormatError


def check_targets(found: Examined, targets: Source, decode: bool, options: InspectOptions) -> None:
    report, depth = found.report, Depth(decode, shapes=True, of_targets=True)
    survey = found.target_survey = survey_of(targets, depth, options.progress, options.jobs)
    report.mask_classes = survey.mask_classes()
    if report.mask_classes:
        report._names = shown_names(targets, options.class_names) or report._names
    if survey.contents.several_labels:
        report.several_labels = commonest_first(survey.contents.several_labels)
    elif not report.mask_classes and len(report.labels) == 1:
        report._has_target_images = True

    if survey.bad_count:
        causes = first_few([f"{bad.key}: {bad.cause}" for bad in survey.bad], survey.bad_count)
        sentence = f"Bad labels in {targets.name}: {survey.bad_count:,} ({causes})."
        (report.fail if options.verify else report.note)([Problem("bad_targets", sentence)])
    if odd := survey.contents.odd_labels:
        sentence = f"Records of {targets.name} with a number that is NaN or infinite: {odd:,}."
        report.note([Problem("non_finite_labels", sentence)])
    if mismatch := other_count(found.source, report.count, targets):
        report.fail([Problem("unpaired_counts", mismatch)])
        return
    found.targets = targets
    if options.label_db and (mismatch := first_other_key(found.source, targets)):
        report.note([Problem("unpaired_keys", mismatch)])
    if report.mask_classes:
        _find_misfit_masks(found, survey)


def _find_misfit_masks(found: Examined, of_masks: Survey) -> None:
    images, masks = found.survey.shape_array()[:, 1:], of_masks.shape_array()[:, 1:]
    differ = (images != masks).any(1) & images.all(1) & masks.all(1)
    if found.source.image_files is not None:  # a file is turned upright when it is converted
        for index in np.flatnonzero(differ & (images[:, ::-1] == masks).all(1)):
            differ[index] = _upright_size(found.source, int(index)) != tuple(masks[index])
    misfits = np.flatnonzero(differ)
    if not len(misfits):
        return
    found.misfit_masks, first = misfits.tolist(), misfits[:5]
    examples = [
        f"{key}: {shape_text(masks[index])} for {shape_text(images[index])}"
        for index, key in zip(first, keys_of(found.source, first), strict=True)
    ]
    sentence = (
        f"Masks of another size than their images: {len(misfits):,} "
        f"({first_few(examples, len(misfits))})."
    )
    found.report.note([Problem("mask_sizes", sentence)])


def _upright_size(source: Source, index: int) -> tuple[int, ...] | None:
    try:
        return sample_at(source, index, "native").planes.shape[1:]
    except FormatError:
        return None
