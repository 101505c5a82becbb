"""Ordinary mistakes with caffetools.io get a warning, or an error that names the argument."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from caffetools import CaffeToolsError, io, proto
from caffetools._base import arguments
from tests.support import picture

IMAGE = picture(0)
PLANES = IMAGE.transpose(2, 0, 1)


@pytest.fixture(autouse=True)
def files(in_scratch_folder, monkeypatch):
    monkeypatch.setattr(arguments, "_slips", {})
    cv2.imwrite("a.png", IMAGE)
    io.write_mean("mean", PLANES)


@pytest.mark.parametrize(
    ("call", "warning"),
    [
        (lambda: io.array_to_datum(IMAGE), "looks like H×W×C"),
        (lambda: io.array_to_datum(IMAGE[..., :1]), "looks like H×W×C"),
        (lambda: io.image_to_datum(PLANES), "looks like C×H×W"),
        (lambda: io.write_mean("out", IMAGE), "looks like H×W×C"),
        (lambda: io.write_mean("out", PLANES * np.nan), "NaN"),
        (lambda: io.write_mean("out.png", PLANES * -1.0), "cuts the values off"),
        (lambda: io.array_to_datum([[[2**24 + 1]]]), "float32 rounds"),
        (lambda: io.image_to_datum(np.full((2, 2), 2**31 - 1, np.int32)), "float32 rounds"),
        (lambda: io.array_to_blob([2**40 + 1]), "float32 rounds"),
        (lambda: io.array_to_blob([1j]), "complex"),
        (lambda: io.array_to_blob([1, 2], diff=[1]), "diff is 1, but array is 2"),
        (lambda: io.read_image("a.png", color=cv2.IMREAD_UNCHANGED), "counts as True"),
        (lambda: io.read_proto_binary("mean", proto.BlobProtoVector), "another kind of message"),
    ],
)
def test_a_call_that_may_be_meant_works_with_a_warning(caplog, call, warning):
    call()
    assert warning in caplog.text


def test_sound_calls_are_quiet(caplog):
    for shape in [(3, 32, 32), (1, 28, 28), (4096, 1, 1), (3, 3, 3), (20, 64, 64), (1, 1, 3)]:
        planes = np.arange(np.prod(shape)).reshape(shape)
        datum = io.array_to_datum(planes, label=np.int64(-1))
        io.image_to_datum(io.datum_to_image(io.decode_datum(datum)))
        io.write_mean("out", planes / 7)
    io.read_image_to_datum("a.png", height=np.int64(3), width=8, color=0)
    assert not caplog.text


def test_a_slip_in_a_loop_does_not_fill_the_log(caplog):
    for _ in range(100):
        io.array_to_datum(IMAGE)
    assert len(caplog.records) == 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: io.image_to_datum(None), "image must be .* is None. cv2.imread"),
        (lambda: io.image_to_datum(Image.fromarray(IMAGE)), "image must be a NumPy array"),
        (lambda: io.array_to_datum(None), "array must be an array, but is None"),
        (lambda: io.array_to_datum([[[1], [1, 2]]]), "array is a list that is no array"),
        (lambda: io.array_to_blob(None), "array must be an array"),
        (lambda: io.write_mean("out", "mean"), "mean is a str"),
        (lambda: io.write_mean(PLANES, "out"), "path must be"),
        (lambda: io.array_to_datum(PLANES, label=0.5), "label must be a whole number"),
        (lambda: io.image_to_datum(IMAGE, label=2**31), "label must fit in 32 bits"),
        (lambda: io.file_to_datum("a.png", label="3"), "label must be a whole number"),
        (lambda: io.read_image_to_datum("a.png", label=1.0, encoding="png"), "label must be"),
        (lambda: io.read_image_to_datum("a.png", encoding=True), "encoding must be"),
        (lambda: io.read_image("a.png", height=8.5, width=8), "height must be a whole number"),
        (lambda: io.read_image(None), "path must be"),
        (lambda: io.read_mean(None), "path must be"),
        (lambda: io.datum_to_array(b"\x08\x03"), r"proto\.Datum\.FromString\(datum\)"),
        (lambda: io.datum_to_image(None), "datum must be a Datum"),
        (lambda: io.decode_datum(proto.BlobProto()), "datum must be a Datum"),
        (lambda: io.blob_to_array(b""), r"proto\.BlobProto\.FromString"),
        (lambda: io.read_proto_text("mean", proto.NetParameter()), "message_type must be"),
        (lambda: io.read_proto_binary("mean", "BlobProto"), "message_type must be"),
        (lambda: io.write_proto_text("out", "name: 'a'"), "message must be a message"),
        (lambda: io.write_proto_binary(proto.Datum(), "out"), "path must be"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(CaffeToolsError, match=message):
        call()
    assert not Path("out").exists()


def test_a_c3d_mean_is_named():
    dims = bytes([8, 1, 16, 3, 24, 2, 32, 1, 40, 1])
    Path("c3d").write_bytes(dims + b"\x32\x18" + bytes(24))
    with pytest.raises(CaffeToolsError, match="a mean of the C3D fork"):
        io.read_mean("c3d")


def test_an_integer_past_any_float_names_the_argument():
    with pytest.raises(ValueError, match="array is a list"):
        io.array_to_datum([[[10**400]]])
