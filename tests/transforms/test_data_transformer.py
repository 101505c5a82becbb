import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffetools import DataTransformer, FormatError, OptionError, io, proto
from tests.support import picture

IMAGES = [picture(seed, 8, 10) for seed in range(6)]
PLANES = np.stack(IMAGES).transpose(0, 3, 1, 2)
TRAIN = {"crop_size": 5, "mirror": True, "mean_value": (1, 2, 3), "scale": 0.5, "phase": "train"}


def encoded(image):
    return proto.Datum(data=cv2.imencode(".png", image)[1].tobytes(), encoded=True)


def test_the_test_phase_takes_the_centre_then_the_mean_then_the_scale():
    transformer = DataTransformer(crop_size=5, mean_value=[1, 2, 3], scale=0.5)
    result = transformer(IMAGES[0])
    assert result.dtype == np.float32
    assert np.array_equal(result, (PLANES[0, :, 1:6, 2:7] - np.c_[[1.0, 2, 3]][..., None]) / 2)


@pytest.mark.parametrize(
    "form",
    [
        io.image_to_datum,
        encoded,
        lambda image: io.image_to_datum(image.astype(np.float32)),
        lambda image: io.image_to_datum(image).SerializeToString(),
        lambda image: image.astype(np.int64),
        np.asfortranarray,
    ],
)
def test_every_form_of_an_image_gives_one_result_alone_or_in_a_list(form):
    expected = DataTransformer(**TRAIN, seed=1)(IMAGES)
    items = list(map(form, IMAGES))
    together, in_turn = (DataTransformer(**TRAIN, seed=1) for _ in range(2))
    assert together.infer_shape(items) == (6, 3, 5, 5)
    assert together.infer_shape(items[0]) == (3, 5, 5)
    assert np.array_equal(together.transform(items), expected)
    assert np.array_equal([in_turn(item) for item in items], expected)


@pytest.mark.parametrize("seed", range(4))
def test_a_blob_gets_one_crop_and_mirror_and_is_left_unchanged(seed):
    blob = PLANES.astype(np.float32)
    transformer = DataTransformer(**TRAIN, seed=seed)
    assert transformer.infer_shape(blob) == (6, 3, 5, 5)
    each_first = [DataTransformer(**TRAIN, seed=seed)(image) for image in IMAGES]
    assert np.array_equal(transformer(blob), each_first)
    assert np.array_equal(blob, PLANES)


def test_a_rectangle_is_cropped_at_the_centre_or_anywhere():
    assert np.array_equal(DataTransformer(crop_size=(6, 3))(IMAGES[0]), PLANES[0, :, 1:7, 3:6])
    places = np.arange(80, dtype=np.uint8).reshape(8, 10)
    crops = DataTransformer(crop_size=[7, 8], phase="train", seed=0)([places] * 99)
    assert (crops.shape, set(crops[:, 0, 0, 0])) == ((99, 1, 7, 8), {0, 1, 2, 10, 11, 12})


def test_per_image_mean_is_that_of_the_whole_image():
    result = DataTransformer(per_image_mean=True, crop_size=4)(IMAGES[0])
    centred = PLANES[0] - PLANES[0].mean(axis=(1, 2), keepdims=True)
    assert np.allclose(result, centred[:, 2:6, 3:7], atol=1e-4)


def test_a_mean_file_may_hold_one_value_for_each_channel():
    np.save("mean.npy", [1.0, 2, 3])
    by_file = DataTransformer(mean_file="mean.npy")(IMAGES)
    assert np.array_equal(by_file, DataTransformer(mean_value=[1, 2, 3])(IMAGES))


def test_gray_images_and_forced_channels():
    assert DataTransformer()(IMAGES[0][..., 0]).shape == (1, 8, 10)
    assert DataTransformer(force_gray=True).infer_shape(encoded(IMAGES[0])) == (1, 8, 10)
    assert DataTransformer(force_color=True).infer_shape(encoded(IMAGES[0][..., 0])) == (3, 8, 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean_file": "m", "mean_value": [1, 2]}, r"mean_file \(m\) and mean_value \(1, 2\)"),
        ({"mean_value": 1, "per_image_mean": True}, "and per_image_mean cannot both"),
        ({"force_color": True, "force_gray": True}, "cannot both be set"),
        ({"crop_size": -1}, "crop_size must be a whole number, at least 0, not -1"),
        ({"crop_size": 2.5}, "whole number"),
        ({"crop_size": (3, 4, 4)}, "a height and a width"),
        ({"crop_size": (4, 0)}, "Each side in crop_size"),
        ({"phase": "val"}, "not 'val'"),
        ({"scale": float("nan")}, "scale must be finite"),
        ({"scale": [1, 2]}, "scale is one number"),
        ({"mean_value": "imagenet"}, "mean_value must be finite numbers"),
        ({"scale": -1e38}, "overflows float32"),
        ({"mean_file": np.zeros((3, 8, 10))}, "mean_file is a path"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(OptionError, match=message):
        DataTransformer(**arguments)


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({"crop_size": 9}, IMAGES[0], "crop_size 9 is larger than the 8×10 image"),
        ({"mean_value": [1, 2]}, IMAGES[0], r"\(1, 2\) has 2 values, but the image is 3×8×10"),
        ({"mean_file": "mean"}, IMAGES[0], "is 3×10×8, but the image is 3×8×10"),
        ({}, [IMAGES[0], picture(0, 5, 5)], "item 1 gives 3×5×5, but item 0 gives 3×8×10"),
        ({}, [], "the list is empty"),
        ({}, PLANES[0], "looks like C×H×W"),
        ({}, "cat.jpg", "it is a str"),
        ({}, None, "it is a NoneType.*imread gives None"),
        ({"crop_size": (4, 11)}, IMAGES[0], "crop_size 4×11 is larger"),
        ({}, np.zeros((0, 3, 4, 4)), "holds no numbers"),
        ({}, proto.Datum(channels=9, height=9, width=9, data=b"x"), "9×9×9, but it holds 1"),
        ({}, proto.Datum(data=b"text", encoded=True), "not an image"),
    ],
)
def test_bad_input_is_named_with_its_values(arguments, data, message):
    io.write_mean("mean", np.zeros((3, 10, 8)))
    transformer = DataTransformer(**arguments)
    for method in transformer.transform, transformer.infer_shape:
        with pytest.raises(FormatError, match=message):
            method(data)


@settings(max_examples=150)
@given(
    shape=st.tuples(st.integers(1, 7), st.integers(1, 5), st.integers(1, 9), st.integers(1, 9)),
    crop=st.integers(0, 9),
    narrower=st.integers(0, 3),
    mean=st.sampled_from([{}, {"mean_file": "m.npy"}, {"mean_value": 7}, {"per_image_mean": True}]),
    others=st.fixed_dictionaries(
        {
            "mirror": st.booleans(),
            "phase": st.sampled_from(["train", "test"]),
            "scale": st.sampled_from([1, 0.3]),
        }
    ),
)
def test_a_stack_of_small_records_equals_each_in_turn(shape, crop, narrower, mean, others):
    random = np.random.RandomState(crop)
    stack = random.randint(0, 256, shape, np.uint8)
    np.save("m.npy", random.uniform(-9, 255, shape[1:]).round(crop % 2))
    size = crop and (min(crop, shape[2]), min(max(1, crop - narrower), shape[3]))
    transformer = DataTransformer(crop_size=size, **mean, **others, seed=0)
    words = transformer._draw(len(stack))
    plain = np.stack(list(map(transformer._run, stack, words.tolist())))
    recipes = [transformer] if transformer._normalises else [transformer, transformer._in_bytes()]
    for recipe, records in itertools.product(recipes, [stack, list(stack)]):
        fast, fill = np.empty(plain.shape, recipe._dtype), recipe._for_stack(records, words)
        for row in range(0, len(stack), 3):
            fill(slice(row, row + 3), fast[row : row + 3])
        assert fast.astype(np.float32).tobytes() == plain.tobytes()
