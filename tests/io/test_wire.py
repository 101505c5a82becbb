"""The hand-written reading and writing of Datum bytes, held to protobuf's own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from caffetools import FormatError, proto
from caffetools.io._record_values import serialize_record
from caffetools.io._records.record import Box
from caffetools.io._records.serializing import (
    serialize_annotated,
    serialize_array,
    serialize_blob,
    serialize_encoded,
)
from caffetools.io._records.wire import parse_record, parse_with_protobuf, stack_raw, view_raw
from tests.jobs.samples import image_file

labels = st.integers(-(2**31), 2**31 - 1) | st.integers(0, 300)
shapes = array_shapes(min_dims=3, max_dims=3, max_side=7)
planes = arrays(np.uint8, shapes) | arrays(np.float32, shapes, elements={"allow_nan": False})


def as_datum(array, **fields):
    payload = (
        {"data": array.tobytes()} if array.dtype == np.uint8 else {"float_data": array.ravel()}
    )
    channels, height, width = array.shape
    return proto.Datum(channels=channels, height=height, width=width, **payload, **fields)


def outcome(parse, value):
    try:
        label, pixels, encoded, *rest = parse(value)
    except FormatError as error:
        return str(error)
    values = None if pixels is None else (pixels.shape, pixels.dtype, pixels.tobytes())
    return label, values, encoded and bytes(encoded), repr(rest)


@given(planes, labels)
def test_raw_records_are_written_as_protobuf_writes_them(array, label):
    expected = as_datum(array, label=label, encoded=False)
    assert serialize_array(array, label) == expected.SerializeToString()


@given(st.binary(max_size=300), labels)
def test_encoded_records_are_written_as_protobuf_writes_them(file, label):
    expected = proto.Datum(data=file, label=label, encoded=True)
    assert serialize_encoded(file, label) == expected.SerializeToString()


@given(planes)
def test_blobs_are_written_as_protobuf_writes_them(array):
    channels, height, width = array.shape
    values = array.astype(np.float32).ravel()
    expected = proto.BlobProto(num=1, channels=channels, height=height, width=width, data=values)
    assert serialize_blob(array, legacy_dims=(1, *array.shape)) == expected.SerializeToString()


optional_fields = st.fixed_dictionaries({}, optional={"label": labels, "encoded": st.booleans()})
sound_values = st.builds(
    lambda array, fields: as_datum(array, **fields).SerializeToString(), planes, optional_fields
) | st.builds(serialize_encoded, st.binary(max_size=200), labels)


@given(sound_values, st.data())
def test_any_bytes_are_read_as_protobuf_reads_them(value, data):
    start = data.draw(st.integers(0, 10) | st.integers(max(0, len(value) - 14), len(value)))
    end = start + data.draw(st.integers(0, 2))
    mutated = value[:start] + data.draw(st.binary(max_size=3)) + value[end:]
    for candidate in (value, mutated, value[:start]):
        expected = outcome(parse_with_protobuf, candidate)
        assert outcome(parse_record, memoryview(candidate)) == expected


@given(st.lists(sound_values, max_size=2), st.lists(optional_fields, min_size=1, max_size=5))
@pytest.mark.parametrize("together", [stack_raw, view_raw])
def test_reading_together_gives_the_same_records_or_declines(together, strangers, fields):
    pixels = np.arange(len(fields) * 6, dtype=np.uint8).reshape(-1, 1, 2, 3)
    values = [as_datum(p, **f).SerializeToString() for p, f in zip(pixels, fields, strict=True)]
    if stacked := together(values + strangers):
        records = list(map(parse_with_protobuf, values + strangers))
        assert [pixels.tolist() for pixels in stacked[0]] == [
            record.pixels.tolist() for record in records
        ]
        assert stacked[1] == [record.label for record in records]
    else:
        assert strangers or any(not f or f.get("encoded") for f in fields)


@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"some text",
        proto.BlobProto(num=1, channels=1, height=1, width=2, data=[1, 2]).SerializeToString(),
        proto.Datum(channels=3, height=2**30, width=2**30, data=b"abc").SerializeToString(),
        proto.Datum(channels=-1, height=-1, width=3, data=b"abc").SerializeToString(),
    ],
)
def test_foreign_records_that_parse_are_still_refused(value):
    with pytest.raises(FormatError, match=r"not a (sound )?Datum"):
        parse_record(value)


def test_an_annotated_datum_is_unwrapped():
    inner = serialize_encoded(b"file", 4)
    record = parse_record(b"\x0a" + bytes([len(inner)]) + inner + b"\x10\x00")
    assert (record.label, record.encoded, record.annotated) == (4, b"file", True)


@pytest.mark.parametrize("boxes", [None, (), (Box(3, 0.25, 0, 0.5, 1, True), Box(1, 0, 0, 1, 1))])
@pytest.mark.parametrize("content", [np.ones((3, 24, 32), np.uint8), image_file(1)], ids="re")
def test_boxes_are_read_and_written_again(content, boxes):
    value = serialize_annotated(content, (3, 24, 32), boxes)
    assert parse_record(value).boxes == boxes
    assert serialize_record(parse_record(value)) == value
