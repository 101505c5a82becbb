import json
from pathlib import Path

import numpy as np
import pytest

from caffetools import FormatError, OptionError, create_augmenter, io
from tests.support import picture, write_database

RGB = picture(0, 8, 10)
PLANES = RGB.transpose(2, 0, 1)
SHAPE = (3, 8, 10)


def by_channel(values):
    return np.reshape(values, (3, 1, 1))


def test_an_image_is_rgb_and_a_datum_is_bgr():
    augment = create_augmenter(SHAPE)
    assert augment(RGB).dtype == np.float32
    assert np.array_equal(augment(RGB), PLANES)
    assert np.array_equal(augment(io.image_to_datum(RGB[..., ::-1].copy())), PLANES)


def test_gray_and_alpha_become_the_channels_of_data_shape():
    assert np.array_equal(create_augmenter(SHAPE)(RGB[..., 0]), PLANES[[0, 0, 0]])
    assert np.array_equal(create_augmenter(SHAPE)(np.dstack([RGB, RGB[..., 0]])), PLANES)
    gray = create_augmenter((1, 8, 10), mean=10, std=2)(RGB)
    assert np.allclose(gray[0], (RGB @ [0.299, 0.587, 0.114] - 10) / 2, atol=0.3)


def test_gray_jitter_equals_that_of_three_equal_channels():
    jitter = {"brightness": 0.5, "contrast": 0.5, "seed": 3}
    one, three = (create_augmenter((count, 8, 10), **jitter)(RGB[..., 0]) for count in (1, 3))
    assert np.allclose(one, three, atol=1e-3)


def test_mean_and_std_each_work_alone():
    assert np.allclose(create_augmenter(SHAPE, mean=[1, 2, 3])(RGB), PLANES - by_channel([1, 2, 3]))
    deviations = by_channel([58.395, 57.12, 57.375])
    assert np.allclose(create_augmenter(SHAPE, std=True)(RGB), PLANES / deviations)


def test_float_images_are_taken_as_they_are():
    image = RGB / 255
    assert np.allclose(create_augmenter(SHAPE)(image), PLANES / 255)
    assert 0 < create_augmenter((3, 4, 4), resize=5, inter_method=1)(image).max() <= 1


def test_a_seed_repeats_a_sequence_that_varies():
    first, second = (create_augmenter((3, 4, 4), rand_resize=True, hue=1, seed=5) for _ in "ab")
    results = [first(RGB) for _ in range(3)]
    assert np.array_equal(results, [second(RGB) for _ in range(3)])
    assert not np.array_equal(results[0], results[1])


def test_rand_resize_keeps_three_tenths_of_the_area_by_default():
    places = np.dstack([*np.mgrid[:100, :100], np.zeros((100, 100))]).astype(np.uint8)
    augment = create_augmenter((3, 100, 100), rand_resize=True, inter_method=0, seed=0)
    areas = [(np.ptp(augment(places)[:2], axis=(1, 2)) + 1).prod() for _ in range(200)]
    assert 2_900 < min(areas) < 3_300


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1)])
def test_slivers_are_enlarged(size):
    for settings in {}, {"rand_crop": True}, {"rand_resize": True, "resize": 3}:
        result = create_augmenter(SHAPE, **settings, seed=0)(np.full(size, 7, np.uint8))
        assert np.array_equal(result, np.full(SHAPE, 7))


def test_stats_come_from_compute_image_mean_in_rgb(cli):
    """Only red varies much, so only red may get the lighting noise."""
    bgr = np.random.RandomState(0).normal([50, 100, 150], [1, 1, 30], (20, 8, 10, 3))
    images = bgr.clip(0, 255).astype(np.uint8)
    write_database("db", map(io.image_to_datum, images))
    Path("stats.json").write_text(cli("compute_image_mean", "--pca", "--json", "db").out)
    rgb = images[..., ::-1]
    plain = np.array(list(map(create_augmenter(SHAPE, stats="stats.json"), rgb)))
    assert np.allclose(plain.mean(axis=(0, 2, 3)), 0, atol=1e-3)
    assert np.allclose(plain.std(axis=(0, 2, 3)), 1, atol=1e-3)
    noisy = create_augmenter(SHAPE, stats="stats.json", mean=0, std=1, pca_noise=1, seed=0)
    red, *others = np.std([noisy(RGB)[:, 0, 0] for _ in range(300)], axis=0)
    assert red == pytest.approx(30**2 / 255, rel=0.15)
    assert max(others) < 0.05


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_stats_as_a_shell_redirects_them(encoding):
    fields = {"mean": [1, 2, 3], "std": [1, 1, 1], "channel_order": "BGR"}
    Path("stats.json").write_text(json.dumps(fields), encoding)
    result = create_augmenter(SHAPE, stats="stats.json")(RGB)
    assert np.allclose(result, PLANES - by_channel([3, 2, 1]))
    with pytest.raises(FormatError, match="compute_image_mean --pca --json"):
        create_augmenter(SHAPE, stats="stats.json", pca_noise=0.1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mean 3", "line 1 column 1"),
        ("[1]", "channel_order must be"),
        ('{"channel_order": "BGR", "mean": [1], "std": [1]}', "mean must hold 3 finite"),
        ('{"channel_order": "gray", "mean": [1], "std": [null]}', "std must hold 1 finite"),
    ],
)
def test_other_files_are_no_stats(text, cause):
    Path("stats.json").write_text(text)
    with pytest.raises(FormatError, match=f"not what compute_image_mean --json prints: .*{cause}"):
        create_augmenter(SHAPE, stats="stats.json")


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((224, 224, 3), {}, "data_shape is C,H,W"),
        (224, {}, "data_shape is C,H,W"),
        ((3, 0, 4), {}, "Each side"),
        ((3, 10**6, 4), {}, "Each side"),
        (SHAPE, {"inter_method": 5}, "0 to 4, 9 or 10"),
        (SHAPE, {"min_area": 2}, "min_area must be a number from 0 to 1"),
        (SHAPE, {"brightness": -1}, "brightness must be a number of 0 or more"),
        (SHAPE, {"std": 0}, "std must be above 0"),
        (SHAPE, {"mean": [1, 2]}, "mean has 2 values"),
        ((1, 4, 4), {"hue": 0.1}, "need three channels"),
    ],
)
def test_bad_settings_are_refused_at_once(shape, settings, message):
    with pytest.raises(OptionError, match=message):
        create_augmenter(shape, **settings)


def test_numpys_booleans_are_switches_too():
    by_numpy = create_augmenter(SHAPE, mean=np.True_, std=np.False_)
    assert np.array_equal(by_numpy(RGB), create_augmenter(SHAPE, mean=True)(RGB))


def test_the_advice_for_stored_planes_keeps_their_colours():
    augment, array = create_augmenter(SHAPE), PLANES[::-1]
    with pytest.raises(FormatError, match=r"pass array\[::-1\]\.transpose\(1, 2, 0\)"):
        augment(array)
    assert np.array_equal(augment(array[::-1].transpose(1, 2, 0)), PLANES)


def test_bad_images_are_named():
    with pytest.raises(FormatError, match="has 1, 3 or 4 channels"):
        create_augmenter(SHAPE)(picture(0, 8, 10, 2))
    with pytest.raises(FormatError, match="over the limit"):
        create_augmenter(SHAPE, resize=16_000)(picture(0, 5, 500))
