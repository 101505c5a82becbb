"""A net whose batches differ in shape, as with a batch of one, must take each of those shapes."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from caffetools._analysis.project.building import BuiltNet, build
from caffetools._analysis.project.feed import Feed
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.project.transformation import cropped
from caffetools._base.types import Array
from caffetools._base.wording import shape_text
from caffetools._nets.weights import Weights, shapes_text

_MOST_LAYERS = 20_000  # over all trials, which bounds the time to a few seconds


def check_other_sizes(
    net: BuiltNet, feeds: Mapping[int, Feed], weights: Weights, findings: Findings
) -> None:
    varying = {number: feed for number, feed in feeds.items() if feed.varies}
    if not varying:
        return
    batches = _distinct_batches(list(varying.values()))
    trials = batches[: max(_MOST_LAYERS // len(net.layers), 1)]
    for shapes in trials.tolist():
        resized = dict(feeds)
        for (number, feed), shape in zip(varying.items(), shapes, strict=True):
            tops = {**feed.shapes, feed.layer.top[0]: (feed.batch_size, *shape)}
            resized[number] = dataclasses.replace(feed, shapes=tops)
        other = build(net.phase, resized, weights, findings.needs_fork)
        _check_same_weights(net, other, shapes[0])
        findings.add(other.findings)
        if other.findings.failures:
            return
    if len(trials) < len(batches):
        place = next(iter(varying.values())).place
        findings.limit(f"{place}: {len(trials):,} of its {len(batches):,} shapes were tried.")


def _distinct_batches(feeds: list[Feed]) -> Array:
    """The shapes that the layers give at the same time, as batches×layers×3.

    Those in which the layers differ come first, and then the smallest: they fail soonest.
    """
    shapes = [
        cropped(feed, feed.record_shapes)[:: feed.batch_size]
        for feed in feeds
        if feed.record_shapes is not None
    ]
    count = max(map(len, shapes))
    together = np.stack([np.resize(each, (count, 3)) for each in shapes], axis=1)
    batches = np.unique(together, axis=0)
    sizes = batches[:, :, 1:]
    are_alike = (sizes == sizes[:, :1]).all(axis=(1, 2))
    return batches[np.lexsort((sizes.min(axis=(1, 2)), are_alike))]


def _check_same_weights(net: BuiltNet, other: BuiltNet, shape: list[int]) -> None:
    for first, later in zip(net.layers, other.layers, strict=True):
        if first.weights and later.weights and first.weights != later.weights:
            text = (
                f"the first image gives it weights of {shapes_text(first.weights)}, but one of "
                f"{shape_text(shape)} needs {shapes_text(later.weights)}. Bring the images to one "
                "shape, or set a crop_size."
            )
            other.findings.fail("mixed_shapes", first.place, text)
            return
