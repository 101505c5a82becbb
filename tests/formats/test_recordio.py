"""MXNet's RecordIO files."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffetools
from caffetools import FormatError
from caffetools._formats.recordio import RecordIoSource
from caffetools._formats.source import Reading
from tests.formats.samples import MAGIC, recordio
from tests.jobs.samples import image_file
from tests.support import datums

_WRITE = """
import mxnet.recordio as rio
file = rio.MXIndexedRecordIO("a.idx", "a.rec", "w")
for index, label in enumerate([7, [1, 2.5, 3], 4]):
    image = open(f"{index}.jpg", "rb").read()
    file.write_idx(index, rio.pack(rio.IRHeader(0, label, index, 0), image))
file.close()
"""


@pytest.mark.mxnet
def test_mxnets_records_are_read_with_their_parts_and_labels(reference, cli):
    jpeg = image_file(0, "jpg")
    files = [jpeg, image_file(1, "jpg"), jpeg + bytes(-len(jpeg) % 4) + MAGIC * 2 + b"abcd" + MAGIC]
    for index, file in enumerate(files):
        Path(f"{index}.jpg").write_bytes(file)
    reference("pymxnet", "-c", _WRITE)
    assert MAGIC + b"\0\0\0\x40" in Path("a.rec").read_bytes(), "a middle part"
    assert RecordIoSource("a.rec", Reading()).parse(1).labels == (1, 2.5, 3)
    for command in ("copy", "export"):
        assert "'00000001' has several" in cli(command, "a.rec", command).err
    assert [(d.data, d.label) for d in datums("copy")] == list(zip(files, [7, 1, 4], strict=True))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (recordio([(image_file(0), 1)] * 3)[:-8], "cut short in record 2"),
        (recordio([(image_file(0), 1)]) + bytes(40), "record 1 lacks the magic number"),
        (recordio([(b"\n\x06source", 0)]), "is a RecordIO file, but not of images"),
        (recordio([(b"", 0), (image_file(0), 1)]), "'00000000': a RecordIO record that holds no"),
        (b"PAR1\x15" + bytes(20), "it is a Parquet file"),
        (b"", "it is empty"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_explained(cli, content, cause):
    Path("a.rec").write_bytes(content)
    assert cause in cli("copy", "a.rec", "db", status=1).err
    assert not Path("db").exists()


def test_a_file_of_any_name_is_recognised():
    Path("train").write_bytes(recordio([(image_file(0), 1)]))
    assert caffetools.inspect("train").backend == "recordio"


@given(st.integers(0, 130), st.binary(max_size=4), st.integers(0, 4) | st.just(200))
def test_a_changed_file_is_refused_or_gives_its_own_bytes(start, inserted, removed):
    sound = recordio([(b"\xff\xd8\xff" * count, count) for count in (1, 2, 4)])
    Path("a.rec").write_bytes(changed := sound[:start] + inserted + sound[start + removed :])
    try:
        source = RecordIoSource("a.rec", Reading())
    except FormatError as error:
        assert str(error).startswith("a.rec ")
        return
    assert len(source) <= 3
    for record in source.take(range(len(source))).each(source.parse):
        assert isinstance(record, FormatError) or bytes(record.encoded) in changed
