"""create_augmenter against MXNet 1.9.1: live, and by results recorded from it."""

import itertools
import pickle
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest

from caffetools import create_augmenter
from caffetools._transforms import augmenter
from tests.support import picture

RECORDED = Path(__file__).with_name("mxnet_results.npz")
DRAWS = 600
PERCENTILES = np.arange(0.5, 100)
JITTER = {"brightness": 0.4, "contrast": 0.5, "saturation": 0.6}
COLOUR = {**JITTER, "hue": 0.3, "pca_noise": 0.1}
SMALL, IN_ORDER = picture(0, 6, 7), (0, 1, 2)

# The image, the settings, where in its range each random number falls, and the jitter's order.
FIXED = {
    **{
        f"colour {name} {fraction}": (SMALL, {name: amount}, fraction, IN_ORDER)
        for name, amount in {**COLOUR, "rand_gray": 0.5, "rand_mirror": True}.items()
        for fraction in (0.1, 0.8)
    },
    **{
        f"colour all {order}": (SMALL, {**COLOUR, "rand_gray": 0.3}, fraction, order)
        for order, fraction in zip(itertools.permutations(range(3)), [0.2, 0.9] * 3, strict=True)
    },
    "colour normalised": (SMALL, {**COLOUR, "mean": True, "std": True}, 0.7, IN_ORDER),
    **{
        f"resize {method} {shape} {short}": (
            picture(1, *shape),
            {"resize": short, "inter_method": method},
            0.5,
            IN_ORDER,
        )
        for method in (0, 1, 2, 3, 4, 9)
        for shape, short in [((24, 37), 9), ((7, 5), 12), ((5, 4), 0), ((11, 14), 0)]
    },
}

# Each pixel holds its own row and column, so a result's corners show the crop.
PLACES = np.dstack([*np.mgrid[:60, :90], np.zeros((60, 90))]).astype(np.uint8)
NOISE = np.random.RandomState(0).randint(0, 256, (9, 9, 3), np.uint8)
DRAWN = {
    "rand_crop": (PLACES, {"rand_crop": True, "rand_mirror": True}),
    "rand_resize": (PLACES, {"rand_crop": True, "rand_resize": True, "inter_method": 0}),
    "inter_method": (NOISE, {"resize": 7, "inter_method": 10}),
    "jitter": (SMALL, JITTER),
    "hue": (SMALL, {"hue": 0.3, "rand_gray": 0.25}),
    "pca_noise": (SMALL, {"pca_noise": 0.1}),
}


def measures(results):
    """Numbers whose distributions show each choice: two corners and what lies between."""
    first, last = results[..., 0, 0], results[..., -1, -1]
    return np.hstack([first, last, last - first, first - np.roll(first, 1, axis=1)])


def condensed(results):
    return {
        name: np.percentile(measures(values), PERCENTILES, axis=0, method="nearest")
        if name in DRAWN
        else values
        for name, values in results.items()
    }


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as file:
        return dict(file)


@pytest.mark.parametrize("name", FIXED)
def test_each_step_agrees_under_the_same_choices(recorded, name):
    image, settings, fraction, order = FIXED[name]
    words = [int(fraction * 2**32)] * augmenter.Augmenter._words_per_record
    words[augmenter._JITTER_ORDER] = np.argsort(order).tolist()
    result = create_augmenter((3, 6, 7), **settings)._run(image.transpose(2, 0, 1)[::-1], words)
    assert np.abs(result - recorded[name]).max() <= (1e-3 if name.startswith("colour") else 1)


@pytest.mark.parametrize("name", DRAWN)
def test_the_random_choices_have_the_same_distributions(recorded, name):
    image, settings = DRAWN[name]
    augment = create_augmenter((3, 6, 7), **settings, min_area=0.08, seed=0)
    ours = measures(np.array([augment(image) for _ in range(3 * DRAWS)]))
    slack = 1 if name == "inter_method" else 1e-3
    # Kolmogorov and Smirnov's distance, which chance takes this far once in 10,000 times.
    below = (ours[:, None] < recorded[name] - slack).mean(axis=0)
    above = (ours[:, None] <= recorded[name] + slack).mean(axis=0)
    shares = PERCENTILES[:, None] / 100
    assert max((below - shares).max(), (shares - above).max()) < 0.105


@pytest.mark.mxnet
def test_the_recorded_results_are_real_mxnets(reference):
    shape = {"data_shape": (3, 6, 7)}
    fixed = {
        name: (image.tolist(), shape | settings, fraction, order, NormalDist().inv_cdf(fraction))
        for name, (image, settings, fraction, order) in FIXED.items()
    }
    drawn = {name: (image.tolist(), shape | more, DRAWS) for name, (image, more) in DRAWN.items()}
    Path("cases.pickle").write_bytes(pickle.dumps((fixed, drawn), protocol=4))
    reference("pymxnet", RECORDED.with_suffix(".py"), "cases.pickle", "live.npz")
    with np.load("live.npz") as file:
        live = condensed(file)
    np.savez_compressed(RECORDED.name, **live)
    with np.load(RECORDED) as recorded:
        for name, values in live.items():
            assert np.allclose(values, recorded[name], atol=1e-3), Path(RECORDED.name).resolve()
