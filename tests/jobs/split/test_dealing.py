"""Each class gets its share of each part, as far as groups allow."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffetools._jobs.split.dealing import UNPLACED, deal
from caffetools._jobs.split.strata import one_class_each, several_classes_each

SHARES = st.sampled_from([(0.8, 0.2), (0.6, 0.2, 0.2), (0.8, 0.1, 0.1), (0.2,) * 5, (0.1, 0.9)])


def dealt(strata, groups, shares, seed=0, placed=None):
    placed = np.full(len(groups), UNPLACED, np.int16) if placed is None else placed
    parts = deal(strata, np.asarray(groups), placed, shares, seed)
    return parts, strata.table(parts, len(shares))


def worst_deviation(table, shares):
    return abs(table - np.outer(shares, table.sum(0))).max().round(6)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), SHARES, st.integers(0, 9))
def test_single_records_come_within_one_of_their_share(sizes, shares, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    _, table = dealt(one_class_each(labels), range(len(labels)), shares, seed)
    assert table.sum(0).tolist() == sizes
    assert worst_deviation(table, shares) < 1


def test_roundings_of_many_classes_cancel_out():
    _, table = dealt(one_class_each(np.arange(700) // 7), range(700), (0.2,) * 5)
    assert table.sum(1).tolist() == [140] * 5


def test_a_small_class_reaches_every_part_that_its_share_allows():
    _, table = dealt(one_class_each(np.array([0, 1, 1, 2, 2, 2])), range(6), (0.6, 0.2, 0.2))
    assert table[0].tolist() == [1, 1, 1]
    assert (table > 0).sum(0).tolist() == [1, 2, 3]


@settings(max_examples=60)
@given(st.lists(st.integers(1, 9), min_size=3, max_size=7), SHARES.filter(lambda s: len(s) < 4))
def test_groups_stay_whole_and_reach_the_shares_if_any_assignment_does(sizes, shares):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    parts, table = dealt(one_class_each(np.zeros_like(groups)), groups, shares)
    assert len(set(zip(groups, parts, strict=True))) == len(sizes)
    every = np.array(list(itertools.product(range(len(shares)), repeat=len(sizes))))
    deviations = [abs((every == p) @ sizes - share * sum(sizes)) for p, share in enumerate(shares)]
    if np.max(deviations, 0).min() < 0.999:
        assert worst_deviation(table, shares) <= 1


def test_large_groups_are_not_all_kept_for_training():
    groups = np.concatenate([np.arange(500) // 10, 50 + np.arange(500)])
    parts, _ = dealt(one_class_each(np.zeros(1000, int)), groups, (0.8, 0.2))
    assert np.bincount(parts[:500]).tolist() == [400, 100]


@pytest.mark.parametrize("seed", range(3))
def test_rare_boxes_reach_every_part(seed):
    random = np.random.RandomState(seed)
    rare = [(record, 2 + label) for label in range(8) for record in random.choice(100, 3, False)]
    records, labels = np.array([*((record, 1) for record in range(90)), *rare]).T
    _, table = dealt(several_classes_each(100, records, labels), range(100), (0.8, 0.1, 0.1), seed)
    assert table.all()
    assert abs(table[:, 0] - [80, 10, 10]).max() <= 1


def test_new_records_make_up_for_what_the_placed_ones_lack():
    placed = np.array([0] * 16 + [UNPLACED] * 4, np.int16)
    parts, _ = dealt(one_class_each(np.zeros(20, int)), range(20), (0.8, 0.2), placed=placed)
    assert parts.tolist() == [0] * 16 + [1] * 4


def test_a_seed_gives_the_same_parts_everywhere():
    strata, groups = (
        one_class_each(np.arange(24) % 2),
        np.minimum(np.arange(24), np.arange(24) // 3 + 8),
    )
    parts, _ = dealt(strata, groups, (0.5, 0.25, 0.25), seed=7)
    assert "".join(map(str, parts)) == "010020022110111222000000"
    assert dealt(strata, groups, (0.5, 0.25, 0.25), seed=8)[0].tolist() != parts.tolist()
