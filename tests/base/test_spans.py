import random

import pytest

from caffetools._base.spans import Spans, are_equal


@pytest.mark.parametrize("size", [0, 3, 511, 512, 5000])
@pytest.mark.parametrize("kinds", [(list, list), (Spans.of, list), (Spans.of, Spans.of)])
def test_are_equal_agrees_with_comparing_lists(size, kinds):
    draw = random.Random(size)
    values = [draw.randbytes(size) for _ in range(4)]
    first, second, third, last = values
    variants = [
        values,
        values[:-1],
        [first, second, third, last + b"x"],
        [first, second, third, last[:-1]],
        [first, second, third[:-1] + draw.randbytes(1), last],
        [first + second[:1], second[1:], third, last],
    ]
    for ours in variants:
        for theirs in variants:
            assert are_equal(kinds[0](ours), kinds[1](theirs)) == (ours == theirs)
