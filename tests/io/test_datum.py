from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import FormatError, ImageError, OptionError, io, proto
from tests.support import picture, turned_jpeg

IMAGE = picture(0)


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    cv2.imwrite("a.png", IMAGE)
    cv2.imwrite("gray.png", IMAGE[..., 0])


def test_an_image_is_read_in_colour_or_gray_at_any_size():
    assert np.array_equal(io.read_image("a.png"), IMAGE)
    assert io.read_image("gray.png").shape == (24, 32, 3)
    assert io.read_image("a.png", color=False).shape == (24, 32)
    assert np.array_equal(io.read_image("a.png", height=5, width=7), cv2.resize(IMAGE, (7, 5)))
    with pytest.raises(OptionError, match="go together"):
        io.read_image("a.png", height=5)
    with pytest.raises(ImageError, match=r"b\.png: no such file"):
        io.read_image("b.png")


def test_a_raw_datum_holds_bgr_planes():
    datum = io.read_image_to_datum("a.png", label=5)
    assert (datum.channels, datum.height, datum.width, datum.label) == (3, 24, 32, 5)
    assert datum.data == IMAGE.transpose(2, 0, 1).tobytes()
    assert datum == io.image_to_datum(IMAGE, label=5)
    assert np.array_equal(io.datum_to_image(datum), IMAGE)


def test_an_encoded_datum_keeps_the_file_unless_it_must_change():
    own = proto.Datum(data=Path("a.png").read_bytes(), label=2, encoded=True)
    assert io.file_to_datum("a.png", label=2) == own
    assert io.read_image_to_datum("a.png", label=2, encoding="png") == own
    assert io.read_image_to_datum("a.png", encoding="jpg").data.startswith(b"\xff\xd8")
    resized = io.read_image_to_datum("a.png", height=5, width=7, color=False, encoding="png")
    assert io.datum_to_array(resized).shape == (1, 5, 7)


@pytest.mark.parametrize(
    ("file", "flags", "channels"),
    [
        ("a.png", {}, 3),
        ("gray.png", {}, 1),
        ("gray.png", {"force_color": True}, 3),
        ("a.png", {"force_gray": True}, 1),
    ],
)
def test_decoding_is_native_unless_forced(file, flags, channels):
    datum = io.decode_datum(io.file_to_datum(file, label=9), **flags)
    assert (datum.channels, datum.height, datum.label, datum.encoded) == (channels, 24, 9, False)


def test_only_forced_decoding_applies_exif_rotation():
    Path("turned.jpg").write_bytes(turned_jpeg(IMAGE))
    datum = io.file_to_datum("turned.jpg")
    assert io.datum_to_array(datum).shape == (3, 24, 32)
    assert io.datum_to_array(datum, force_color=True).shape == (3, 32, 24)
    with pytest.raises(OptionError, match="both"):
        io.datum_to_array(datum, force_color=True, force_gray=True)


@pytest.mark.parametrize(("dtype", "field"), [(np.uint8, "data"), (np.float32, "float_data")])
def test_arrays_round_trip(dtype, field):
    array = (np.arange(30).reshape(5, 2, 3) * 1.5).astype(dtype)
    datum = io.array_to_datum(array)
    result = io.datum_to_array(datum)
    assert (len(getattr(datum, field)), datum.HasField("label")) == (30, False)
    assert (result.dtype, result.tolist(), result.flags.writeable) == (dtype, array.tolist(), True)


def test_a_wrong_shape_is_refused():
    with pytest.raises(FormatError, match=r"C×H×W.*\(2, 3\)"):
        io.array_to_datum(np.zeros((2, 3)))
    with pytest.raises(FormatError, match="3×9×9, but it holds 3 values"):
        io.datum_to_array(proto.Datum(channels=3, height=9, width=9, data=b"abc"))
