"""Where caffe.io goes beyond pycaffe's, and what it refuses."""

import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffetools import FormatError, ImageError, OptionError, proto
from caffetools import pycaffe as caffe
from caffetools._transforms.pycaffe_resize import _bilinear, _warp
from tests.support import picture

SIZES = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(SIZES, SIZES, st.sampled_from([1, 3]))
def test_the_fast_bilinear_path_equals_the_plain_one(old, new, channels):
    image = np.random.RandomState(0).rand(*old, channels).astype(np.float32)
    fast = _bilinear(image, new).reshape(*new, channels)
    np.testing.assert_allclose(fast, _warp(image, new, 1), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("image", "size", "order"),
    [
        (np.ones(5), (2, 2), 1),
        (np.ones((0, 4, 3)), (2, 2), 1),
        (np.ones((4, 4, 3)), (0, 2), 1),
        (np.ones((4, 4, 3)), (10**6, 10**6), 1),
        (np.ones((4, 4, 3)), (2, 2), 6),
    ],
)
def test_an_impossible_resize_is_a_value_error(image, size, order):
    with pytest.raises((FormatError, OptionError)):
        caffe.io.resize_image(image, size, order)


def test_load_image_reads_open_files_and_keeps_16_bit_colour():
    pixels = picture(0).astype(np.uint16) * 251
    image = caffe.io.load_image(io.BytesIO(cv2.imencode(".png", pixels)[1]))
    np.testing.assert_allclose(image, pixels[..., ::-1] / 65535, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), (b"", "empty file"), (b"text", "not an image")]
)
def test_load_image_names_the_file_and_the_cause(content, cause):
    if content is not None:
        Path("a.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=f"a.jpg: {cause}"):
        caffe.io.load_image("a.jpg")


def test_load_image_takes_bytes_as_a_path_but_not_as_content():
    cv2.imwrite("a.png", picture(0))
    assert np.array_equal(caffe.io.load_image(b"a.png"), caffe.io.load_image("a.png"))
    with pytest.raises(OptionError, match="BytesIO"):
        caffe.io.load_image(Path("a.png").read_bytes())


def test_datum_to_array_decodes_an_encoded_record():
    datum = proto.Datum(data=cv2.imencode(".png", picture(0))[1].tobytes(), encoded=True)
    assert np.array_equal(caffe.io.datum_to_array(datum), picture(0).transpose(2, 0, 1))


def test_the_messages_are_those_of_caffetools():
    assert caffe.proto.caffe_pb2.Datum is proto.Datum


def test_a_crop_larger_than_the_image_is_refused():
    with pytest.raises(FormatError, match="crop of 5×2"):
        caffe.io.oversample([np.ones((4, 4, 3))], (5, 2))


@pytest.fixture
def transformer():
    return caffe.io.Transformer({"data": (1, 3, 4, 5)})


def test_the_transformer_leaves_the_callers_arrays_alone(transformer):
    image, ready = np.ones((4, 5, 3), np.float32), np.ones((3, 4, 5), np.float32)
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_raw_scale("data", 255)
    assert (transformer.preprocess("data", image) == 255).all()
    assert np.allclose(transformer.deprocess("data", ready), 1 / 255)
    assert (image == 1).all()
    assert (ready == 1).all()


def test_set_mean_takes_what_blobproto_to_array_returns(transformer):
    mean = np.arange(60).reshape(1, 3, 4, 5)
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_mean("data", caffe.io.blobproto_to_array(caffe.io.array_to_blobproto(mean)))
    assert np.array_equal(transformer.preprocess("data", np.zeros((4, 5, 3))), -mean[0])


def test_a_mean_of_another_size_is_resized_by_caffes_formula(transformer, caplog):
    mean = np.random.RandomState(0).uniform(90, 140, (3, 9, 7))
    transformer.set_mean("data", mean)
    shares = ((mean - mean.min()) / np.ptp(mean)).transpose(1, 2, 0)
    expected = caffe.io.resize_image(shares, (4, 5)).transpose(2, 0, 1) * np.ptp(mean) + mean.min()
    np.testing.assert_allclose(transformer.mean["data"], expected, atol=1e-4)
    assert "The mean is 3×9×7, but the input 'data' is 3×4×5, so the mean is resized" in caplog.text


@pytest.mark.parametrize("size", [(2, 3), (256, 256)])
@pytest.mark.parametrize("values", [(128, 128, 128), (104.1, 117.2, 123.3)])
def test_a_constant_mean_stays_constant(transformer, values, size):
    channels = np.reshape(values, (3, 1, 1))
    transformer.set_mean("data", np.broadcast_to(channels, (3, *size)))
    assert np.array_equal(transformer.mean["data"], np.broadcast_to(channels, (3, 4, 5)))


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("set_raw_scale", ("other", 1), "'other' is not among the inputs: data"),
        ("set_transpose", ("data", (1, 0)), "needs 3 axes"),
        ("set_channel_swap", ("data", (1, 0)), "channels are 0 to 2"),
        ("set_channel_swap", ("data", (3, 2, 1)), "channels are 0 to 2"),
        ("set_mean", ("data", np.ones(2)), "The mean is 2, but the input 'data' is 3×4×5"),
        ("set_mean", ("data", np.ones((4, 5, 3))), "channels first"),
    ],
)
def test_settings_that_do_not_fit_are_value_errors(transformer, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(transformer, method)(*arguments)
