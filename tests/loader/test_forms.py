"""uint8 batches, PIL images and forced colours, and slips in asking for them."""

import cv2
import numpy as np
import pytest

from caffetools import (
    Dataset,
    DataTransformer,
    FormatError,
    Loader,
    OptionError,
    create_augmenter,
    io,
    proto,
)
from tests.support import picture, raw_datums, write_database


def mixed_database():
    files = (cv2.imencode(".png", picture(0, channels=channels))[1] for channels in (3, 1, 4))
    return write_database("db", [proto.Datum(data=file.tobytes(), encoded=True) for file in files])


@pytest.mark.parametrize("shape", [(3, 8, 10), (3, 90, 100), (1, 90, 100)])
@pytest.mark.parametrize(
    "make",
    [
        lambda: DataTransformer(crop_size=(5, 7), mirror=True, phase="train", seed=0),
        lambda: DataTransformer(mirror=True, mean_value=0, seed=0),
        lambda: create_augmenter((3, 6, 6), rand_resize=True, contrast=0.9, hue=0.3, seed=0),
        lambda: create_augmenter((1, 6, 6), rand_crop=True, brightness=0.9, seed=0),
    ],
)
def test_uint8_results_are_the_floats_rounded(shape, make):
    write_database("db", raw_datums(9, shape))
    [(floats, _)] = Loader("db", batch_size=9, transform=make())
    [(narrow, _)] = Loader("db", batch_size=9, transform=make(), as_uint8=True)
    items = np.stack([array for array, _ in Dataset("db", make(), as_uint8=True)])
    assert narrow.dtype == items.dtype == np.uint8
    assert np.array_equal(narrow, floats.round().clip(0, 255))
    assert np.array_equal(narrow, items)


def test_uint8_never_loses_a_mean_or_a_value():
    write_database("db", [*raw_datums(1), io.array_to_datum(np.full((3, 8, 10), 0.5))])
    for transform in DataTransformer(mean_value=1), create_augmenter((3, 4, 4), std=True):
        with pytest.raises(OptionError, match="no mean, scale or std"):
            Loader("db", transform=transform, as_uint8=True)
    with pytest.raises(FormatError, match="'00000001': it holds float32 values"):
        list(Loader("db", transform=DataTransformer(), as_uint8=True))


def test_forced_colours_need_no_transform():
    [(data, _)] = Loader(mixed_database(), batch_size=3, force_color=True)
    assert (data.shape, data.dtype) == ((3, 3, 24, 32), np.uint8)
    assert {array.shape for array, _ in Dataset("db", force_gray=True)} == {(1, 24, 32)}
    assert {len(array) for array, _ in Dataset("db", DataTransformer(), force_color=True)} == {3}
    with pytest.raises(OptionError, match="force_gray contradicts the transform"):
        Dataset("db", create_augmenter((3, 4, 4)), force_gray=True)


def test_pil_images_are_rgb_whatever_is_stored():
    images = [picture(0), picture(0, channels=1), picture(0, channels=4)]
    write_database("raw", map(io.image_to_datum, images))
    for source in "raw", mixed_database():
        colour, gray, alpha = (image for image, _ in Dataset(source, as_pil=True))
        assert np.array_equal(colour, images[0][..., ::-1])
        assert np.array_equal(gray, np.dstack(images[1:2] * 3))
        assert np.array_equal(alpha, images[2][..., 2::-1])
        assert np.array_equal(Dataset(source, as_pil=True, force_gray=True)[1][0], images[1])
    with pytest.raises(FormatError, match="as_pil needs 1, 3 or 4 channels of bytes"):
        Dataset(write_database("pairs", raw_datums(1, (2, 4, 4))), as_pil=True)[0]


@pytest.mark.parametrize("kind", [Dataset, Loader])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": None}, "source must be a path, not a NoneType"),
        ({"source": ["db", "db"]}, "source must be a path, not a list"),
        ({"transform": DataTransformer}, r"what DataTransformer\(...\) returns"),
        ({"transform": create_augmenter}, r"what create_augmenter\(...\) returns"),
        ({"label_db": True}, "label_db must be a path"),
        ({"force_color": True, "force_gray": True}, "cannot both be set"),
    ],
)
def test_slips_name_their_argument(kind, arguments, message):
    with pytest.raises(OptionError, match=message):
        kind(**{"source": write_database("db", raw_datums(2)), **arguments})


def test_slips_that_may_be_meant_warn(caplog):
    write_database("db", raw_datums(2))
    with pytest.raises(TypeError, match="index is a whole number, not a slice"):
        Dataset("db")[:2]
    assert Dataset("db", DataTransformer(crop_size=4).transform)[0][0].shape == (3, 4, 4)
    assert caplog.text == ""
    Loader("db", shuffle="False")
    list(Dataset("db", lambda planes: None))
    create_augmenter((3, 4, 4), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    DataTransformer(scale=1 // 255, mean_value=True)
    DataTransformer()(np.zeros((2, 8, 10, 3)))
    DataTransformer(mean_value=[104, 117, 123])(picture(0) / 255)
    remarks = ["'False' is taken as True", "returned None", "look like torchvision's"]
    remarks += ["subtracts 1", "scale is 0", "looks like N×H×W×C", "The image is in 0..1"]
    for remark, message in zip(remarks, caplog.messages, strict=True):
        assert remark in message
