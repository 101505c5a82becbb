"""Records as Caffe's forks and neighbours write them."""

import contextlib
import pickle
import struct
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffetools
from caffetools import FormatError, io, proto
from caffetools.io._records.wire import parse_record
from caffetools.io._records.wire_fields import bytes_field, varint
from tests.jobs.samples import image_file, write_keyed
from tests.support import datums, picture, raw_datums, write_database

IMAGE = picture(1, 6, 8)
PLANES = IMAGE.transpose(2, 0, 1)
UNLABELLED = io.array_to_datum(PLANES).SerializeToString()
JPEG = image_file(1, "jpg")


def tensors(*parts):
    """Caffe2's TensorProtos. Each part is dims, a type, a field's number and its content."""
    return b"".join(
        bytes_field(
            1,
            b"".join(b"\x08" + varint(size) for size in dims)
            + bytes([0x10, kind])
            + bytes_field(number, content),
        )
        for dims, kind, number, content in parts
    )


LABEL = ([1], 2, 4, varint(300))
RAW = (IMAGE.shape, 3, 5, IMAGE.tobytes())


@pytest.mark.parametrize(
    ("field", "label", "labels"),
    [
        (b"\x28\x07\x28\x08\x28\x09", 9, (7, 8, 9)),
        (b"\x2d" + struct.pack("<f", 0.1), 0, (0.1,)),
        (b"\x2d" + struct.pack("<f", 3), 3, None),
        (b"\x29" + struct.pack("<d", 2.5), 0, (2.5,)),
        (bytes_field(5, b"\x01\x02\x03\x04"), 1, (1, 2, 3, 4)),
        (bytes_field(5, varint(-1) + varint(300)), -1, (-1, 300)),
        (bytes_field(5, struct.pack("<2f", 2, 0.5)), 2, (2, 0.5)),
    ],
)
def test_every_label_is_read_and_its_loss_is_told_once(cli, field, label, labels):
    for unlabelled in (UNLABELLED, io.array_to_datum(PLANES / 2).SerializeToString()):
        assert parse_record(unlabelled + field)[::5] == (label, labels)
    write_database("db", [UNLABELLED, UNLABELLED + field, UNLABELLED + field])
    done = cli("export", "--json", "db", "out")
    assert done.err.count("record '00000001' has several or fractional labels") == bool(labels)
    assert (done.json["count"], len(done.json["caveats"])) == (3, bool(labels))
    assert not cli("copy", "--shuffle", "db", "db", "same").err


@pytest.mark.parametrize(
    ("value", "dialect", "label", "more"),
    [
        (tensors(RAW, LABEL), "Caffe2", 300, None),
        (tensors((PLANES.shape, 1, 3, PLANES.astype("<f4").tobytes()), LABEL), "Caffe2", 300, None),
        (tensors((IMAGE.shape, 6, 4, b"".join(map(varint, IMAGE.tobytes())))), "Caffe2", 0, None),
        (tensors(([], 4, 6, JPEG), LABEL, ([4], 2, 4, b"\1\2\3\4")), "Caffe2", 300, "tensors"),
        (tensors(([24, 32, 3], 3, 5, JPEG), LABEL), "Caffe2", 300, None),
        (JPEG, "bare", 0, None),
        (proto.Datum(channels=3, height=24, width=32, data=JPEG, label=4), "flag", 4, None),
        (UNLABELLED + b"\x35\0\0\0\0", "", 0, "float_data"),
        (UNLABELLED + b"\x40\1", "", 0, "fields that Caffe does not know"),
    ],
    ids=range(9),
)
def test_the_neighbours_records_are_read(cli, value, dialect, label, more):
    write_database("db", [value])
    record = parse_record(value if isinstance(value, bytes) else value.SerializeToString())
    assert dialect in (record.dialect or "")
    assert record.label == caffetools.Dataset("db")[0][1] == label
    assert record.encoded == JPEG or np.array_equal(record.pixels, PLANES)
    warnings = cli("export", "db", "out").err
    assert more in warnings if more else not warnings


@given(st.data())
def test_a_damaged_caffe2_record_is_read_or_refused(data):
    value = bytearray(tensors(([1, 2, 3], 3, data.draw(st.integers(3, 10)), b"abcdef"), LABEL))
    value[data.draw(st.integers(0, len(value) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(FormatError):
        assert parse_record(bytes(value)).pixels.ndim == 3


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ({b"0": proto.Datum(channels=1, height=1, width=2, data=bytes(16))}, "bytes of float64"),
        ({b"image-1": JPEG, b"label-1": b"STOP", b"num-samples": b"1"}, "CRNN's layout"),
        ({b"0": msgpack.dumps((JPEG, 1)), b"__len__": msgpack.dumps(1)}, "a msgpack pair"),
        ({b"0": msgpack.dumps((JPEG, 1), use_bin_type=False)}, "a msgpack pair"),
        ({b"0": pickle.dumps([1])}, "a Python pickle"),
        ({b"0": tensors(([4], 1, 3, bytes(16)), LABEL)}, "Caffe2 record whose first tensor is no"),
    ],
)
def test_an_error_says_what_the_records_are(cli, items, cause):
    assert cause in cli("export", write_keyed("db", items), "out", status=1).err


@pytest.mark.parametrize(
    ("content", "noun"),
    [
        (b"\x08\x01\x10\x03\x18\x10\x20\x80\x01\x28\x80\x01\x32\x04\0\0\0\0", "C3D"),
        (b"\0\0\x08\x03" + bytes(12), "convert_mnist_data"),
        (b"\x0a\x05LeNet\xa2\x06\x07\x0a\x05mnist", "caffemodel"),
        (b'{"images": []}', "a JSON file"),
    ],
)
def test_an_error_says_what_a_file_is(cli, content, noun):
    Path("file").write_bytes(content)
    assert noun in cli("copy", "file", "db", status=1).err


@pytest.mark.parametrize("form", [b"%d", b"img%d.png", b"%d_a7.png"])
def test_unpadded_keys_are_not_locked_in_silently(cli, form):
    write_keyed("db", {form % i: d for i, d in enumerate(raw_datums(12, classes=12))})
    assert cli("copy", "--renumber", "db", "locked").err.count("--numeric_order") == 1
    assert "--numeric_order" in cli("export", "db", "out").err
    assert not cli("copy", "--numeric_order", "--range=1:", "db", "db", "sorted").err
    assert [datum.label for datum in datums("sorted")] == [*range(1, 12), *range(12)]
    assert not cli("copy", "--renumber", "sorted", "again").err
    assert not cli("copy", "db", "same").err
