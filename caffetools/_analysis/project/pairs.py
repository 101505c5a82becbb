"""Images and labels that come from two data layers, which Caffe pairs by their order alone."""

import os
from typing import NamedTuple

import numpy as np

from caffetools._analysis.project.building import BuiltNet
from caffetools._analysis.project.feed import Feed
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.project.labels import scorings
from caffetools._base.types import Array
from caffetools._formats.source import Source


class FeedPair(NamedTuple):
    images: Feed
    labels: Feed
    is_mask: bool  # whether the labels are pictures, which must line up with the images


def pairs_in(net: BuiltNet) -> list[FeedPair]:
    pairs = []
    for scoring in scorings(net):
        # A target with a num_output behind it is another net's output, and no label.
        targets = [] if scoring.targets.channels else scoring.targets.origins
        inputs = list(dict.fromkeys(origin.feed for origin in scoring.scores.origins))
        for feed, top, _ in targets:
            shape = feed.shapes.get(top, ())
            is_mask = len(shape) == 4 and min(shape[2:]) > 1
            if feed not in inputs and feed.count:
                pairs += [FeedPair(images, feed, is_mask) for images in inputs if images.count]
    return list(dict.fromkeys(pairs))


def check_pairs(net: BuiltNet, findings: Findings) -> None:
    for images, labels, is_mask in pairs_in(net):
        if images.count != labels.count:
            text = (
                f"{labels.path} has {labels.count:,} records and {images.path} has "
                f"{images.count:,}, so labels drift to other images. Convert both from one list."
            )
            findings.note("unpaired_counts", labels.place, text)
        elif _is_in_another_order(images, labels):
            text = (
                f"{labels.path} has the files of {images.path} in another order, so images get "
                "other images' labels. Convert both from one list, shuffled once."
            )
            findings.note("unpaired_keys", labels.place, text)
        for feed, other in ((images, labels), (labels, images)):
            if settings := _random_settings(feed, is_mask):
                text = (
                    f"it draws its {' and '.join(settings)} at random, apart from the layer "
                    f"'{other.layer.name}', so images and labels no longer match. Turn that off."
                )
                findings.note("transformed_apart", feed.place, text)


def _random_settings(feed: Feed, is_mask: bool) -> list[str]:
    """Each layer has a generator of its own, so equal settings do not help."""
    settings, shapes = feed.layer.transform_param, feed.record_shapes
    names = ["shuffle"] if feed.is_shuffled else []
    if feed.layer.image_data_param.rand_skip > 1:
        names.append("rand_skip")
    has_room = shapes is not None and 0 < settings.crop_size < shapes[:, 1:].max()
    if is_mask and feed.is_training and has_room:
        names.append("crop")
    if is_mask and settings.mirror:
        names.append("mirror")
    return names


def _is_in_another_order(images: Feed, labels: Feed) -> bool:
    """Whether the same names come in two orders, as after two runs of --shuffle."""
    if not images.records or not labels.records:
        return False
    ours, theirs = _name_hashes(images.records.source), _name_hashes(labels.records.source)
    return not np.array_equal(ours, theirs) and np.array_equal(np.sort(ours), np.sort(theirs))


def _name_hashes(source: Source) -> Array:
    """A hash of each key's file name, without the key's number, the folders and the extension."""
    paths = (bytes(key).partition(b"_")[2] for chunk in source.chunks() for key in chunk.keys)
    names = (os.path.splitext(os.path.basename(path))[0] for path in paths)
    return np.fromiter(map(hash, names), np.int64)
