"""The Data layer: an LMDB or a LevelDB, opened as Caffe opens it."""

import functools
import os
import shlex
from pathlib import Path

from caffetools._analysis.project.feed import Feed, FeedReader, Surveyed
from caffetools._analysis.project.findings import Findings
from caffetools._analysis.survey import is_beyond_caffe
from caffetools._base.wording import first_few
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source
from caffetools._formats.source import Source
from caffetools.db._detect import backend_of, is_database
from caffetools.db._store import LMDB_MAGIC
from caffetools.errors import CaffeToolsError, FormatError
from caffetools.io._images.headers import read_header

_NAMES = {"lmdb": "an LMDB", "leveldb": "a LevelDB"}


def read_database(feed: Feed, reader: FeedReader) -> None:
    """Also for a fork's layer that has a data_param, whose records Caffe's rules do not bind."""
    settings, findings = feed.layer.data_param, reader.findings
    feed.path, feed.batch_size = settings.source, settings.batch_size
    path = reader.finder.find(feed.path, feed.place, "source")
    if not path or not _is_database_for(feed, path, findings):
        return
    try:
        opener = functools.partial(open_source, path, Reading())
        records = reader.survey(os.path.realpath(path), opener)
    except CaffeToolsError as error:
        findings.fail("unreadable_source", feed.place, str(error))
        return
    if not len(records.survey):
        findings.fail("empty_source", feed.place, f"{path} has no records. Convert the data again.")
        return
    feed.records, feed.count = records, len(records.survey)
    feed.class_names = records.source.class_names
    if feed.layer.type == "Data":
        _check_records(feed.place, records, findings)
        _check_depth(feed, records.source, findings)
    if not settings.prefetch:
        findings.fail("prefetch", feed.place, "with a prefetch of 0 Caffe hangs. Remove it.")


def _is_database_for(feed: Feed, path: str, findings: Findings) -> bool:
    """Whether there is something to read, even if Caffe would not open it."""
    settings, backend = feed.layer.data_param, backend_of(Path(path))
    if not is_database(path):
        text = (
            f"its source {path} is neither an LMDB nor a LevelDB. `caffetools copy` makes one of a "
            "folder or a list, or an ImageData layer reads a list."
        )
        findings.fail_unless_forked("no_database", feed.place, text)
        return False
    if backend is None or not os.path.isdir(path):
        text = (
            f"Caffe opens only the folder of one whole database, and {path} is none. Name that "
            f"folder, or make one: caffetools copy {shlex.quote(path)} NEW"
        )
        findings.fail("no_database", feed.place, text)
    elif backend.upper() != settings.DB.Name(settings.backend):
        stated = settings.HasField("backend")
        cause = "its backend is the other one" if stated else "the backend defaults to LEVELDB"
        text = (
            f"{path} is {_NAMES[backend]}, but {cause}. "
            f"Put `backend: {backend.upper()}` in its data_param."
        )
        findings.fail("backend", feed.place, text)
    elif backend == "lmdb" and _has_lmdb_1_format(path):
        text = (
            f"{path} has the format of LMDB 1.0, and Caffe reads only that of 0.9. "
            f"This rewrites it: caffetools copy {shlex.quote(path)} NEW"
        )
        findings.fail("lmdb_format", feed.place, text)
    return True


def _has_lmdb_1_format(folder: str) -> bool:
    """Its pages have a longer header, behind which the magic number stands."""
    with open(os.path.join(folder, "data.mdb"), "rb") as file:
        return file.read(32).find(LMDB_MAGIC) == 24


def _check_depth(feed: Feed, source: Source, findings: Findings) -> None:
    """Fail on image files of 16 bits. The first record decides, since a dataset has one depth."""
    settings = feed.layer.transform_param
    if settings.force_color or settings.force_gray:  # which decode to 8 bits
        return
    chunk = next(source.chunks())
    record = chunk.select([0]).each(chunk.codec.parse)[0]
    if isinstance(record, FormatError) or not record.encoded:
        return
    header = read_header(record.encoded)
    if header and header.deep:
        text = (
            f"{source.name} holds image files of 16 bits, and Caffe takes only 8. Set force_color "
            "or force_gray, or store floats with convert_imageset --unchanged."
        )
        findings.fail("image_depth", feed.place, text)


def _check_records(place: str, records: Surveyed, findings: Findings) -> None:
    survey, name = records.survey, records.source.name
    if survey.bad_count:
        causes = first_few([f"{bad.key}: {bad.cause}" for bad in survey.bad[:3]], survey.bad_count)
        text = (
            f"{name} has bad records ({causes}). "
            f"This drops them: caffetools clean {shlex.quote(name)} NEW"
        )
        # Caffe trains on what it can decode of a damaged image, which still has a shape.
        if survey.forms.total() == len(survey):
            findings.note("bad_images", place, text)
        else:
            findings.fail("bad_records", place, text)
    beyond = {form.format.upper() for form in survey.forms if is_beyond_caffe(form.format)}
    if beyond:
        text = f"{name} holds {' and '.join(sorted(beyond))} files. Store them with copy --raw."
        findings.fail("unsupported_encoding", place, text)
    if survey.annotated:
        text = f"{name} holds SSD's AnnotatedDatum records. Read it with an AnnotatedData layer."
        findings.fail("foreign_records", place, text)
    for dialect in survey.contents.dialects:
        text = f"Caffe cannot read {name}: a record is {dialect}. Rewrite it with copy --raw."
        findings.fail_unless_forked("foreign_records", place, text)
    if survey.contents.several_labels and not survey.contents.dialects:
        text = f"the records of {name} have several labels, and Caffe itself reads only the last."
        findings.note("several_labels", place, text)
