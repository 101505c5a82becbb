"""The HDF5Data layer: a list of files, each with a dataset for every top."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from caffetools._analysis.project.feed import Feed, FeedReader
from caffetools._analysis.project.findings import Findings
from caffetools._base.extras import require
from caffetools._base.types import Array
from caffetools._base.wording import first_few, shape_text
from caffetools._formats.hdf5 import H5PY_ERRORS
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source
from caffetools._nets.graph import Dims
from caffetools.errors import CaffeToolsError, FormatError

_MOST_VALUES = 2**31 - 1  # Caffe loads a whole dataset into one blob
_VALUES_AT_ONCE = 1 << 22


def read_hdf5_list(feed: Feed, reader: FeedReader) -> None:
    settings, findings = feed.layer.hdf5_data_param, reader.findings
    feed.path, feed.batch_size = settings.source, settings.batch_size
    feed.is_shuffled = settings.shuffle
    if feed.layer.HasField("transform_param"):
        text = "HDF5Data takes no transform_param. Remove it, and store the data transformed."
        findings.fail("hdf5_transform", feed.place, text)
    path = reader.finder.find(feed.path, feed.place, "source")
    files = _listed_files(feed, path, reader) if path else []
    if not path or not files or not feed.layer.top:
        return
    try:
        require("h5py", "hdf5")
    except CaffeToolsError as error:
        findings.limit(f"{feed.place}: the files of {path} are not read. {error}")
        return
    try:
        _read_files(feed, files, findings)
    except FormatError as error:
        findings.fail("hdf5_file", feed.place, str(error))
        return
    # Only files that our commands take as a dataset have class names, and can show a leak.
    with contextlib.suppress(CaffeToolsError):
        source = open_source(path, Reading())
        feed.class_names = source.class_names
        if reader.verify:
            feed.records = reader.survey(os.path.realpath(path), lambda: source)
        else:
            source.storage.close()


def _listed_files(feed: Feed, path: str, reader: FeedReader) -> list[str]:
    """Caffe splits the list at any white space. Nothing, unless all files are there."""
    content = b""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if b"\0" not in file.read(4096):
                content = Path(path).read_bytes()
    if not content.split():
        text = f"its source {path} must be a text file that lists the HDF5 files, one a line."
        reader.findings.fail("empty_source", feed.place, text)
        return []
    reader.finder.search_near(path)
    files = []
    for name in content.split():
        found = reader.finder.find(os.fsdecode(name), feed.place, "listed file")
        if not found:
            return []
        files.append(found)
    return files


def _read_files(feed: Feed, files: list[str], findings: Findings) -> None:
    tops = list(feed.layer.top)
    shapes = [_shapes_in(file, tops) for file in files]
    for file, others in zip(files, shapes, strict=True):
        for top, first, other in zip(tops, shapes[0], others, strict=True):
            text = (
                f"a row of `{top}` is {shape_text(first[1:]) or 1} in {files[0]}, but "
                f"{shape_text(other[1:]) or 1} in {file}. Store one shape in all files."
            )
            if math.prod(other[1:]) < math.prod(first[1:]):
                raise FormatError(text)
            if math.prod(other[1:]) > math.prod(first[1:]):  # Caffe cuts the rows anew
                findings.note("mixed_shapes", feed.place, text)
    feed.count = sum(each[0][0] for each in shapes)
    for top, shape in zip(tops, shapes[0], strict=True):
        feed.shapes[top] = (feed.batch_size, *shape[1:])
        feed.values[top] = functools.partial(_distinct_values, files, top)
        if math.prod(shape[1:]) == 1:
            feed.labels[top] = np.concatenate([_whole(file, top) for file in files])


@contextlib.contextmanager
def _opened(file: str) -> Iterator[Any]:
    try:
        with require("h5py", "hdf5").File(file, "r") as content:
            yield content
    except FormatError:
        raise
    except H5PY_ERRORS as error:
        raise FormatError(f"{file} is no sound HDF5 file: {error}. Write it again.") from None


def _shapes_in(file: str, tops: list[str]) -> list[Dims]:
    with _opened(file) as content:
        arrays = [content.get(top) for top in tops]
        for top, array in zip(tops, arrays, strict=True):
            if not getattr(array, "shape", None):
                raise FormatError(
                    f"{file} has no dataset `{top}`, only {first_few(list(content))}. "
                    "Name each top after its dataset."
                )
            if array.dtype.kind not in "iuf":
                raise FormatError(f"`{top}` in {file} holds no numbers. Store it as float32.")
        shapes: list[Dims] = [array.shape for array in arrays]
    if len({shape[0] for shape in shapes}) > 1 or not shapes[0][0]:
        rows = ", ".join(
            f"{shape[0]:,} in `{top}`" for top, shape in zip(tops, shapes, strict=True)
        )
        raise FormatError(f"the rows of {file} are {rows}. They must be as many, and at least one.")
    if max(map(math.prod, shapes)) > _MOST_VALUES:
        raise FormatError(f"{file} has a dataset of over 2^31 values. Split it into several files.")
    return shapes


def _whole(file: str, top: str) -> Array:
    with _opened(file) as content:
        return np.ravel(content[top])


def _distinct_values(files: list[str], top: str, channels: range) -> Array | None:
    found: Array = np.empty(0)
    try:
        for file in files:
            with _opened(file) as content:
                array = content[top]
                rows = max(1, _VALUES_AT_ONCE * len(array) // max(array.size, 1))
                for start in range(0, len(array), rows):
                    part = array[start : start + rows]
                    if part.ndim > 1:
                        part = part[:, channels.start : channels.stop]
                    found = np.union1d(found, np.unique(np.trunc(part)))
    except FormatError:
        return None
    return found
