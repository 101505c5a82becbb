"""MXNet's RecordIO files."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffetools
from caffetools import FormatError, io
from caffetools._formats.reading import Reading
from caffetools._formats.recordio import RecordIoSource
from caffetools.io._records.record import Box
from caffetools.io._records.wire import parse_record
from tests.formats.samples import MAGIC, recordio
from tests.jobs.samples import image_file
from tests.support import datums, records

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


def with_labels(rows):
    """Each is an id, several labels and an image file, which may be empty."""
    payloads = [struct.pack(f"<IfQQ{len(ls)}f", len(ls), 0, id, 0, *ls) + f for id, ls, f in rows]
    return b"".join(MAGIC + struct.pack("<I", len(p)) + p + bytes(-len(p) % 4) for p in payloads)


@pytest.mark.parametrize("place", [0, 3])
def test_insightfaces_index_records_are_no_images(cli, place):
    rows = [(1 + index, [label, 1], image_file(index)) for index, label in enumerate([0, 0, 1])]
    rows += [(4, [1, 3], b""), (5, [3, 4], b"")]
    rows.insert(place, (0, [4, 6], b""))
    Path("a.rec").write_bytes(with_labels(rows))
    assert not cli("copy", "a.rec", "db").err
    assert [datum.label for datum in datums("db")] == [0, 0, 1]


def test_detections_are_boxes_whose_classes_count_from_one(cli):
    header, padding = [4, 6, 32, 24], [-1] * 6
    objects = [[0, 0.25, 0.5, 0.75, 1, 0, 2, 0, 0, 0.5, 0.5, 1], padding, []]
    rows = [(0, header + own, image_file(0)) for own in objects]
    Path("a.rec").write_bytes(with_labels(rows))
    cli("copy", "a.rec", "db")
    found = [parse_record(value).boxes for _, value in records("db")]
    assert found == [(Box(1, 0.25, 0.5, 0.75, 1), Box(3, 0, 0, 0.5, 0.5, True)), (), ()]
    Path("b.rec").write_bytes(with_labels([(0, [2, 5, 0, 3, 4, 20, 21], image_file(0))]))
    assert "not shares" in cli("copy", "b.rec", "pixels", status=1).err


_MEAN = """
import mxnet
file, image = mxnet.recordio.MXRecordIO("a.rec", "w"), open("0.png", "rb").read()
for index in range(4):
    file.write(mxnet.recordio.pack(mxnet.recordio.IRHeader(0, 0, index, 0), image))
file.close()
shape = 3, *mxnet.image.imdecode(image).shape[:2]
mxnet.io.ImageRecordIter_v1(
    path_imgrec="a.rec", data_shape=shape, batch_size=2, mean_img="mean.bin"
)
"""


@pytest.mark.mxnet
def test_the_mean_that_mxnet_saves_is_ours(reference, cli):
    Path("0.png").write_bytes(image_file(0))
    reference("pymxnet", "-c", _MEAN)
    cli("compute_image_mean", "a.rec", "ours.binaryproto")
    np.testing.assert_array_equal(io.read_mean("mean.bin"), io.read_mean("ours.binaryproto"))
    os.truncate("mean.bin", 100)
    assert "cut short" in cli("inspect", "mean.bin", status=1).err


def test_a_mean_of_mxnets_first_releases_is_read():
    head = struct.pack("<3Q4I3i", 0x112, 0, 1, 3, 3, 1, 1, 1, 0, 0)
    Path("mean.nd").write_bytes(head + np.float32([1, 2, 3]).tobytes() + bytes(8))
    assert io.read_mean("mean.nd").ravel().tolist() == [3, 2, 1]
