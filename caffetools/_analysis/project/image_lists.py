"""The ImageData layer: a list read by Caffe's own rules, which forgive less than our commands."""

import codecs
import os
import re

from caffetools._analysis.project.feed import Feed, FeedReader
from caffetools._analysis.project.paths import ESCAPE, has_escape, run_from
from caffetools._base.wording import first_few
from caffetools._formats.images import FileSource
from caffetools._formats.lists.image_list import ImageList
from caffetools.io._image_files import Root

_NUMBER = re.compile(rb"\s*([+-]?\d{1,9})(?!\d)")


def read_image_list(feed: Feed, reader: FeedReader) -> None:
    settings, findings = feed.layer.image_data_param, reader.findings
    feed.path, feed.batch_size = settings.source, settings.batch_size
    feed.is_shuffled = settings.shuffle
    if (settings.new_height > 0) != (settings.new_width > 0):
        text = "it has only one of new_height and new_width. Set both."
        findings.fail("new_size", feed.place, text)
    path = reader.finder.find(feed.path, feed.place, "source")
    if not path:
        return
    lines = _lines(path) if os.path.isfile(path) else []
    if not lines:
        text = f"its source {path} lists no image. It takes a text file of `path label` lines."
        findings.fail("empty_source", feed.place, text)
        return
    if has_escape(settings.root_folder):
        findings.fail("missing_images", feed.place, f"its root_folder does not exist. {ESCAPE}")
        return
    entries = _entries(path, lines, _root(feed, lines[0], reader))
    if not _are_all_there(feed, entries, lines, reader):
        return
    _check_label_columns(feed, path, lines, reader)
    if settings.rand_skip > len(entries):
        text = f"its rand_skip can pass the end of the {len(entries):,} images. Lower it."
        findings.fail("rand_skip", feed.place, text)
    source = FileSource.in_list_order(entries)
    feed.records = reader.survey((os.path.realpath(path), entries.root.path), lambda: source)
    feed.count, survey = len(entries), feed.records.survey
    if any(form.format in ("raw", "float") for form in survey.forms):
        text = f"{path} lists .npy arrays, which Caffe cannot read. Convert it to a database."
        findings.fail("unsupported_encoding", feed.place, text)
    if survey.bad_count:
        causes = [f"{entries.where(bad._index)}: {bad.cause}" for bad in survey.bad[:3]]
        text = f"bad images: {first_few(causes, survey.bad_count)}. Take them out of the list."
        if survey.forms.total() == len(survey):  # Caffe takes what it can decode of them
            findings.note("bad_images", feed.place, text)
        else:
            findings.fail("bad_records", feed.place, text)


def _lines(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return [line.removesuffix(b"\n") for line in file]


def _split(line: bytes) -> tuple[bytes, bytes]:
    """At the last space. Without one, the whole line is both the path and the label."""
    path, space, label = line.rpartition(b" ")
    return (path, label) if space else (line, line)


def _root(feed: Feed, first_line: bytes, reader: FeedReader) -> str:
    root: str = feed.layer.image_data_param.root_folder
    first = root + os.fsdecode(_split(first_line)[0])
    folder = None if os.path.exists(first) else reader.finder.elsewhere(first)
    if folder:
        text = f"its image {first} does not exist in the current folder. {run_from(folder)}"
        reader.findings.fail("images_elsewhere", feed.place, text)
    return os.path.join(folder, root) if folder else root


def _entries(name: str, lines: list[bytes], root: str) -> ImageList:
    entries = ImageList(name, Root(root))
    for path, label in map(_split, lines):
        number = _NUMBER.match(label)
        entries.paths.append(path)
        entries.labels.append(int(number[1]) if number else 0)
    entries.lines.extend(range(1, len(lines) + 1))
    entries.positions.extend(range(len(lines)))
    return entries


def _are_all_there(feed: Feed, entries: ImageList, lines: list[bytes], reader: FeedReader) -> bool:
    root = entries.root.path
    missing = [n for n, path in enumerate(entries.paths) if not os.path.isfile(root + path)]
    if missing:
        first = missing[0]
        looked_for = os.fsdecode(root + entries.paths[first][:300])
        text = (
            f"Caffe cannot find {len(missing):,} of the {len(lines):,} images of {entries.name}. "
            f"For line {first + 1} it opens '{looked_for}'. {_remedy(entries, first, lines[first])}"
        )
        reader.findings.fail("missing_images", feed.place, text)
    return not missing


def _remedy(entries: ImageList, index: int, line: bytes) -> str:
    root, path = entries.root.path, entries.paths[index]
    if not line.strip():
        return "Remove the blank line."
    if line.startswith(codecs.BOM_UTF8):
        return "Save the list without a byte order mark."
    if b"\0" in line:
        return "Save the list as UTF-8 text."
    if root and os.path.isfile(root + b"/" + path):
        return "End root_folder with a slash."
    if os.path.isfile(root + re.split(rb"[\s,;]", line.strip())[0]):
        return "A line must be a path, one space and one label, with nothing after it."
    if os.path.isfile(root + path.replace(b"\\", b"/")):
        return "Write the paths with forward slashes."
    beside_list = os.path.join(os.path.dirname(entries.name), "")
    if os.path.isfile(os.fsencode(beside_list) + path):
        return f'Set root_folder: "{beside_list}".'
    return "Check root_folder, or take such lines out of the list."


def _check_label_columns(feed: Feed, path: str, lines: list[bytes], reader: FeedReader) -> None:
    """A list of masks has no labels, and needs none."""
    labels = (_split(line)[1] for line in lines if b" " in line)
    odd = next((text for text in labels if not re.fullmatch(rb"[+-]?\d+(\.0*)?\s*", text)), None)
    if odd is not None:
        text = (
            f"{path} has the label '{os.fsdecode(odd[:80])}', of which Caffe reads only the digits "
            "at the start, or else 0. Use whole numbers, or HDF5 for other targets."
        )
        reader.findings.note("misread_labels", feed.place, text)
