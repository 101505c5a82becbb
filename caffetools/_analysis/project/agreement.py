"""Whether a test net measures what the training net learns."""

import math
import os

import numpy as np

from caffetools._analysis.copies import group_images, keys_of, shared_images
from caffetools._analysis.project.building import BuiltNet
from caffetools._analysis.project.feed import Feed
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.project.labels import scorings
from caffetools._base.types import Array
from caffetools._base.wording import first_few

_MEAN_SLACK = 1e-3
_ROUNDED_MEAN_SLACK = 1.0  # people round a mean file's channels to write them as mean_value


def check_coverage(solver_file: str, test: BuiltNet, findings: Findings) -> None:
    feed, iterations = _image_feed(test), test.phase.test_iter
    if not feed or not feed.count or iterations is None:
        return
    seen = max(iterations, 0) * feed.batch_size
    if seen < feed.count:
        text = (
            f"test_iter {iterations:,} with the batch of {feed.batch_size:,} in the layer "
            f"'{feed.layer.name}' covers {seen:,} of the {feed.count:,} records of {feed.path}, so "
            f"each test sees another part. Set test_iter: {-(-feed.count // feed.batch_size)}"
        )
        findings.note("partial_test", solver_file, text)


def check_agreement(training: BuiltNet, test: BuiltNet, findings: Findings) -> None:
    ours, theirs = _image_feed(training), _image_feed(test)
    if not ours or not theirs:
        return
    if not _have_same_mean(ours, theirs):
        text = (
            f"it subtracts {_mean_text(theirs)}, but training subtracts {_mean_text(ours)}. "
            "Use the training mean in both."
        )
        findings.note("other_mean", theirs.place, text)
    scales = [feed.layer.transform_param.scale for feed in (ours, theirs)]
    if not math.isclose(*scales, rel_tol=1e-2):  # 1/255 and 1/256 come to the same
        text = f"its scale is {scales[1]:g}, but {scales[0]:g} in training. Use that in both."
        findings.note("other_scale", theirs.place, text)
    _check_class_names(ours, theirs, findings)


def _image_feed(net: BuiltNet) -> Feed | None:
    """The data layer whose records are scored, or else the first that has a source."""
    scored = [origin.feed for scoring in scorings(net) for origin in scoring.scores.origins]
    return next((feed for feed in (*scored, *net.feeds) if feed.path), None)


def _have_same_mean(ours: Feed, theirs: Feed) -> bool:
    """True also if a mean file could not be read, which is a failure of its own."""
    feeds = ours, theirs
    if any(feed.layer.transform_param.mean_file and feed.mean is None for feed in feeds):
        return True
    if ours.mean is not None and theirs.mean is not None and ours.mean.shape == theirs.mean.shape:
        return np.allclose(ours.mean, theirs.mean, rtol=0, atol=_MEAN_SLACK, equal_nan=True)
    first, second = map(_channel_means, feeds)
    if len({len(first), len(second)} - {1}) > 1:
        return False
    has_file = ours.mean is not None or theirs.mean is not None
    return np.allclose(first, second, rtol=0, atol=_ROUNDED_MEAN_SLACK if has_file else _MEAN_SLACK)


def _channel_means(feed: Feed) -> Array:
    if feed.mean is not None:
        return np.asarray(feed.mean.mean(axis=(1, 2)))
    return np.array(feed.layer.transform_param.mean_value or [0.0])


def _mean_text(feed: Feed) -> str:
    settings = feed.layer.transform_param
    if not settings.mean_file and not settings.mean_value:
        return "no mean"
    values = first_few([f"{value:.5g}" for value in _channel_means(feed)])
    return f"{settings.mean_file} ({values})" if settings.mean_file else f"the mean {values}"


def _check_class_names(ours: Feed, theirs: Feed, findings: Findings) -> None:
    trained, tested = ours.class_names or {}, theirs.class_names or {}
    differing = [
        f"{label} is '{name}' here and '{trained[label]}' there"
        for label, name in tested.items()
        if trained.get(label, name) != name
    ]
    if differing:
        text = (
            f"{theirs.path} names its classes otherwise than {ours.path}: "
            f"{first_few(differing[:3], len(differing))}. Convert both with one --labels_file."
        )
        findings.note("other_class_names", theirs.place, text)


def read_the_same(training: BuiltNet, test: BuiltNet) -> bool:
    ours, theirs = _image_feed(training), _image_feed(test)
    if not ours or not theirs or not ours.count or not theirs.count:
        return False
    roots = {feed.layer.image_data_param.root_folder for feed in (ours, theirs)}
    return os.path.realpath(ours.path) == os.path.realpath(theirs.path) and len(roots) == 1


def check_leak(training: BuiltNet, test: BuiltNet, verify: bool, findings: Findings) -> None:
    ours, theirs = _image_feed(training), _image_feed(test)
    if not ours or not theirs:
        return
    if read_the_same(training, test):
        text = f"it tests on the training data, {ours.path}. `caffetools split` makes two parts."
        findings.note("leak", theirs.place, text)
        return
    if not verify:
        return
    if not ours.records or not theirs.records:
        findings.limit(f"{ours.path} and {theirs.path} are not compared for a leak.")
        return
    trained, tested = group_images([ours.records.survey, theirs.records.survey], similar=False)
    here, there = shared_images(tested, trained)
    if leaked := len(here):
        test_keys = keys_of(theirs.records.source, here[:3])
        keys = zip(test_keys, keys_of(ours.records.source, there[:3]), strict=True)
        text = (
            f"{leaked:,} of the records of {theirs.path} are in the training data {ours.path} too "
            f"({', '.join(f'{a} = {b}' for a, b in keys)}). "
            "`caffetools clean --disjoint_from` removes them from one side."
        )
        findings.note("leak", theirs.place, text)
