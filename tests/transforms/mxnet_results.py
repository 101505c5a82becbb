"""Run by MXNet's own Python: what its CreateAugmenter makes of the cases in a pickle."""

import pickle
import random
import sys
from unittest import mock

import mxnet
import numpy as np


def augment(image, steps):
    result = mxnet.nd.array(image, dtype="uint8")
    for step in steps:
        result = step(result)
    return result.asnumpy().transpose(2, 0, 1)


def with_fixed_choices(image, settings, fraction, order, deviations):
    def shuffle(steps):
        steps[:] = [steps[index] for index in order if index < len(steps)]

    def uniform(low, high):
        return low + (high - low) * fraction

    def normal(mean, std, size):
        return np.full(size, mean + std * deviations)

    fixed = mock.patch.multiple(random, uniform=uniform, random=lambda: fraction, shuffle=shuffle)
    with fixed, mock.patch.object(np.random, "normal", normal):
        return augment(image, mxnet.image.CreateAugmenter(**settings))


with open(sys.argv[1], "rb") as file:
    fixed, drawn = pickle.load(file)
results = {name: with_fixed_choices(*case) for name, case in fixed.items()}
random.seed(0)
np.random.seed(0)
for name, (image, settings, count) in drawn.items():
    steps = mxnet.image.CreateAugmenter(**settings)
    results[name] = np.array([augment(image, steps) for _ in range(count)])
np.savez(sys.argv[2], **results)
