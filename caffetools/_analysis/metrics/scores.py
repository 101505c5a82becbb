"""From a net's scores, whose second axis runs over the classes, to ranks and probabilities."""

import numpy as np

from caffetools._base.types import Array

_SUM_SLACK = 1e-3


def best_classes(scores: Array) -> Array:
    """Of equal scores the higher class wins, as in Caffe's Accuracy and ArgMax layers."""
    best: Array = scores.shape[1] - 1 - scores[:, ::-1].argmax(1)
    return best


def ranks_of(scores: Array, labels: Array) -> Array:
    """For each row of N×C scores, how many classes beat its label."""
    own = scores[np.arange(len(scores)), labels][:, None]
    wins_tie = np.arange(scores.shape[1]) > labels[:, None]
    ranks: Array = ((scores > own) | ((scores == own) & wins_tie)).sum(1)
    return ranks


def probabilities(scores: Array, *, are_logits: bool) -> Array:
    """The softmax of each row of N×C scores. Unless `are_logits`, a row may be one already.

    They are float64, so that near-certain predictions keep an order.
    """
    scores = scores.astype(np.float64)
    powers = np.exp(scores - scores.max(1, keepdims=True))
    softmax: Array = powers / powers.sum(1, keepdims=True)
    if are_logits:
        return softmax
    sums_to_one = abs(scores.sum(1, keepdims=True) - 1) < _SUM_SLACK
    return np.where(sums_to_one & (scores.min(1, keepdims=True) >= 0), scores, softmax)
