"""Whether a data layer's transform_param fits its records, and what comes out of it."""

import functools
import shlex
from typing import Literal

import numpy as np

from caffetools import proto
from caffetools._analysis.project.feed import Feed, FeedReader
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.survey import NOT_A_DATUM
from caffetools._base.types import Array
from caffetools._base.wording import first_few, shape_text
from caffetools._formats.access import scan
from caffetools._nets.caffemodel import read_blob
from caffetools._nets.graph import Dims
from caffetools._nets.transform_param import MOVED_FIELDS
from caffetools.errors import FormatError
from caffetools.io._mean import mean_format, mean_problems
from caffetools.io._messages import read_proto_binary


def check_transform_param(feed: Feed, reader: FeedReader) -> None:
    """What holds whatever the records are. This reads the mean."""
    layer, settings, findings = feed.layer, feed.layer.transform_param, reader.findings
    for home in (layer.data_param, layer.image_data_param):
        if ignored := [name for name in MOVED_FIELDS if home.HasField(name)]:
            text = f"Caffe ignores {', '.join(ignored)} here. Move that to transform_param."
            findings.note("ignored_settings", feed.place, text)
    if not settings.HasField("mean_file"):
        return
    if settings.mean_value:
        findings.fail("two_means", feed.place, "it has both mean_file and mean_value. Keep one.")
    if path := reader.finder.find(settings.mean_file, feed.place, "mean_file"):
        feed.mean = _read_mean(path, feed.place, findings)


def _read_mean(path: str, place: str, findings: Findings) -> Array | None:
    remedy = f"This converts it: caffetools convert_mean {shlex.quote(path)} NEW.binaryproto"
    try:
        blob = read_blob(read_proto_binary(path, proto.BlobProto))
    except (FormatError, IsADirectoryError):
        if mean_format(path) == "binaryproto":
            remedy = "Compute it again with compute_image_mean."
        text = f"Caffe cannot read {path} as a mean's binaryproto. {remedy}"
        findings.fail("unreadable_mean", place, text)
        return None
    if blob.ndim != 4 or not blob.size:
        text = f"{path} is {shape_text(blob.shape)}, but Caffe reads a mean only as 1×C×H×W."
        findings.fail("unreadable_mean", place, f"{text} {remedy}")
        return None
    mean: Array = blob[0]
    for sentence in mean_problems(mean):
        findings.note("bad_mean", place, f"{path}: {sentence}")
    return mean


def transform_records(feed: Feed, findings: Findings) -> None:
    """Check each record's shape against the layer, and work out the tops."""
    assert feed.records is not None
    layer, survey = feed.layer, feed.records.survey
    labels = survey.label_array()
    if len(layer.top) > 1:
        feed.labels[layer.top[1]] = labels = labels[labels != NOT_A_DATUM]
        feed.values[layer.top[1]] = lambda channels: np.unique(labels)
    shapes = _decoded_shapes(feed, findings)
    if not len(shapes):
        return
    feed.record_shapes = shapes
    distinct = np.unique(shapes[np.append(0, _changes(shapes))], axis=0)
    _check_mean_and_crop(feed, [tuple(row) for row in distinct.tolist()], findings)
    _check_batches(feed, cropped(feed, shapes), findings)
    feed.shapes[layer.top[0]] = (feed.batch_size, *cropped(feed, shapes[:1])[0].tolist())
    feed.values[layer.top[0]] = functools.partial(_distinct_values, feed)


def _changes(shapes: Array) -> Array:
    """The indices of the records that differ in shape from the one before."""
    return np.flatnonzero((shapes[1:] != shapes[:-1]).any(axis=1)) + 1


def cropped(feed: Feed, shapes: Array) -> Array:
    result = shapes.copy()
    if crop := feed.layer.transform_param.crop_size:
        result[:, 1:] = min(crop, np.iinfo(shapes.dtype).max)
    return result


def _decoded_shapes(feed: Feed, findings: Findings) -> Array:
    """The shapes of the sound records, as the transformation meets them."""
    assert feed.records is not None
    settings, survey = feed.layer.transform_param, feed.records.survey
    shapes = survey.shape_array()
    shapes = shapes[shapes[:, 0] > 0]
    if feed.layer.type == "ImageData":
        images = feed.layer.image_data_param
        shapes[:, 0] = 3 if images.is_color else 1
        if images.new_height and images.new_width:
            shapes[:, 1:] = np.minimum([images.new_height, images.new_width], 2**31 - 1)
    elif settings.force_color or settings.force_gray:
        raw = {form.shape for form in survey.forms if form.format in ("raw", "float")}
        has_encoded = any(form.format not in ("raw", "float") for form in survey.forms)
        if settings.force_color and settings.force_gray and has_encoded:
            text = "it has both force_color and force_gray. Keep one."
            findings.fail("force_both", feed.place, text)
        channels = 3 if settings.force_color else 1
        is_raw = np.zeros(len(shapes), bool)
        for shape in raw:
            is_raw |= (shapes == shape).all(axis=1)
        shapes[~is_raw, 0] = channels
        if any(shape[0] != channels for shape in raw):
            text = "force_color and force_gray do nothing to raw records. Convert those again."
            findings.note("ignored_settings", feed.place, text)
    return shapes


def _check_mean_and_crop(feed: Feed, shapes: list[Dims], findings: Findings) -> None:
    settings, source = feed.layer.transform_param, feed.path
    if small := [shape for shape in shapes if min(shape[1:]) < settings.crop_size]:
        text = (
            f"its crop_size of {settings.crop_size} is larger than the {_listed(small)} images of "
            f"{source}. Lower it to {min(min(shape[1:]) for shape in small)}, or enlarge them."
        )
        findings.fail("crop_size", feed.place, text)
    mean_shape = None if feed.mean is None else feed.mean.shape
    if mean_shape and (others := [shape for shape in shapes if shape != mean_shape]):
        text = (
            f"the mean {settings.mean_file} is {shape_text(mean_shape)}, but {source} has images "
            f"of {_listed(others)} before any crop. Compute the mean of these images with "
            "compute_image_mean, or give a mean_value for each channel in its place."
        )
        findings.fail("mean_shape", feed.place, text)
    count = len(settings.mean_value)
    if count > 1 and (others := [shape for shape in shapes if shape[0] != count]):
        text = (
            f"it has {count} of mean_value, but {source} has images of {_listed(others)}. "
            "Give one value, or one for each channel."
        )
        findings.fail("mean_values", feed.place, text)


def _listed(shapes: list[Dims]) -> str:
    return first_few([shape_text(shape) for shape in shapes[:3]], len(shapes))


def _check_batches(feed: Feed, shapes: Array, findings: Findings) -> None:
    """Caffe shapes each batch after its first record, so shapes may change between batches."""
    changes = _changes(shapes)
    size = max(feed.batch_size, 1)
    if not len(changes):
        return
    if size == 1 or not (feed.is_shuffled or len(shapes) % size or (changes % size).any()):
        feed.varies = True
        return
    first, other = shapes[0].tolist(), shapes[changes[0]].tolist()
    if first[0] != other[0]:
        remedy = "Set force_color for encoded records, or convert all to one number of channels."
    elif feed.layer.type == "ImageData":
        remedy = "Set new_height and new_width, or a crop_size."
    else:
        remedy = "Set a crop_size, or use caffetools copy with --resize_height and --resize_width."
    text = (
        f"a batch of {size} needs one shape, but {feed.path} gives both {shape_text(first)} and, "
        f"in record {changes[0]:,}, {shape_text(other)}. {remedy}"
    )
    findings.fail("mixed_shapes", feed.place, text)


def _distinct_values(feed: Feed, channels: range) -> Array | None:
    """For a first top that serves as labels: a mask, or a vector. It costs a pass of its own."""
    assert feed.records is not None
    settings, images = feed.layer.transform_param, feed.layer.image_data_param
    means = set(settings.mean_value)
    if settings.HasField("mean_file") or len(means) > 1:
        return None
    colour: Literal["native", "color", "gray"] = "native"
    if feed.layer.type == "ImageData":
        colour = "color" if images.is_color else "gray"
    elif settings.force_color or settings.force_gray:
        colour = "color" if settings.force_color else "gray"
    found: set[float] = set()
    for chunk in scan(feed.records.source):
        for sample in chunk.each(functools.partial(chunk.codec.sample, colour=colour)):
            if not isinstance(sample, FormatError):
                planes = sample.planes[channels.start : channels.stop]
                values = planes if planes.dtype.kind == "u" else np.round(planes, 2)
                found.update(np.unique(values).tolist())
    shifted = np.array(list(found), np.float32) - np.float32(means.pop() if means else 0)
    return np.unique(shifted * np.float32(settings.scale))
