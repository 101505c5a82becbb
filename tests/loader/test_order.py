"""Parts for distributed training, balanced classes, and repeating an epoch."""

import itertools
import pickle
from collections import Counter

import numpy as np
import pytest

from caffetools import Dataset, DataTransformer, Loader, OptionError, copy, create_augmenter, io
from tests.support import raw_datums, write_database

SKEWED = [0] * 34 + [1] * 4 + [7] * 2


def numbered(labels, backend="lmdb"):
    """Each record's pixels are its index."""
    pixels = (np.full((1, 2, 2), index, np.uint8) for index in range(len(labels)))
    datums = (io.array_to_datum(array, label=n) for array, n in zip(pixels, labels, strict=True))
    return write_database("db", datums, backend)


def batches(loader):
    return [data[:, 0, 0, 0].tolist() for data, _ in loader]


def flat(lists):
    return list(itertools.chain(*lists))


@pytest.mark.parametrize(("total", "count"), [(53, 4), (48, 4), (3, 5), (10, 1)])
@pytest.mark.parametrize("shuffle", [False, True])
def test_even_parts_have_equal_batches_and_cover_every_record(total, count, shuffle):
    numbered(range(total))
    settings = {"batch_size": 3, "num_parts": count, "even_parts": True, "seed": 1}
    for drop_last in False, True:
        settings |= {"shuffle": shuffle, "drop_last": drop_last}
        loaders = [Loader("db", part_index=part, **settings) for part in range(count)]
        parts = list(map(batches, loaders))
        assert list(map(len, loaders)) == list(map(len, parts))
        assert len({tuple(map(len, part)) for part in parts}) == 1
        seen = flat(flat(parts))
        if drop_last:
            assert len(seen) == len(set(seen)) == total - total % (3 * count)
        else:
            assert set(seen) == set(range(total))
            assert len(seen) < total + count


def test_an_even_part_of_a_sorted_database_sees_every_class_and_new_records(backend):
    numbered(np.repeat(range(4), 20).tolist(), backend)
    loader = Loader("db", batch_size=40, shuffle=True, seed=0, num_parts=2, even_parts=True)
    [first], [second] = batches(loader), batches(loader)
    assert {index // 20 for index in first} == {0, 1, 2, 3}
    assert set(first) != set(second)


@pytest.mark.parametrize("settings", [{"shuffle": True, "even_parts": True}, {"balanced": True}])
def test_parts_of_one_order_need_a_seed(settings):
    assert len(Loader(numbered(SKEWED), **settings)) == 40
    with pytest.raises(OptionError, match="Shuffling several parts needs a seed"):
        Loader("db", num_parts=2, **settings)


def test_drop_last_leaves_whole_batches(caplog):
    loader = Loader(numbered(range(7)), batch_size=3, drop_last=True)
    assert (len(loader), batches(loader), caplog.text) == (2, [[0, 1, 2], [3, 4, 5]], "")
    assert batches(Loader("db", batch_size=8, drop_last=True)) == []
    assert "drop_last leaves no batch of 8" in caplog.text


@pytest.mark.parametrize("transform", [None, lambda planes: planes])
def test_balanced_batches_hold_the_classes_equally(backend, transform):
    numbered(SKEWED, backend)
    loader = Loader("db", batch_size=6, balanced=True, seed=0, transform=transform)
    for data, labels in loader:
        assert labels.tolist() == [SKEWED[index] for index in data[:, 0, 0, 0]]
        assert len(labels) < 6 or Counter(labels.tolist()) == {0: 2, 1: 2, 7: 2}
    epochs = [flat(batches(loader)) for _ in range(20)]
    common = [index for index in epochs[0] if index < 34]
    assert (len(epochs[0]), len(set(common))) == (40, len(common))
    assert set(flat(epochs)) == set(range(40))


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.tar", "a.parquet"])
def test_other_formats_serve_any_order_with_repeats(name):
    copy(numbered(SKEWED), name)
    assert Dataset(name).targets.tolist() == SKEWED
    for settings in {"balanced": True}, {"even_parts": True, "num_parts": 3, "shuffle": True}:
        theirs, ours = (Loader(path, batch_size=7, seed=0, **settings) for path in (name, "db"))
        assert batches(pickle.loads(pickle.dumps(theirs))) == batches(ours)


def test_each_balanced_part_is_balanced():
    numbered(SKEWED)
    settings = {"balanced": True, "seed": 0, "num_parts": 3}
    parts = [flat(batches(Loader("db", part_index=part, **settings))) for part in range(3)]
    for part in parts:
        assert len(part) == 14
        assert min(Counter(SKEWED[index] for index in part).values()) >= 4
    assert parts[0] != parts[1]


def test_targets_need_no_decoding(backend):
    unreadable = [b"\x22\x04junk\x28" + bytes([label]) + b"\x38\x01" for label in (5, 6)]
    targets = Dataset(write_database("db", raw_datums(4) + unreadable, backend)).targets
    assert (targets.tolist(), targets.dtype) == ([0, 1, 2, 0, 5, 6], np.int64)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"shuffle": True, "drop_last": True},
        {"shuffle": True, "even_parts": True, "num_parts": 2, "part_index": 1},
        {"balanced": True, "transform": create_augmenter((3, 4, 4), rand_crop=True, hue=0.2)},
    ],
)
def test_set_epoch_repeats_an_epoch_of_an_unbroken_run(settings):
    write_database("db", raw_datums(23))
    transform = DataTransformer(crop_size=5, mirror=True, phase="train")
    settings = {"batch_size": 4, "seed": 3, "transform": transform, **settings}

    def epoch(loader):
        return np.concatenate([data for data, _ in loader]).tobytes()

    unbroken, resumed = Loader("db", **settings), Loader("db", **settings)
    expected = [epoch(unbroken) for _ in range(5)]
    assert len(set(expected)) == 5
    for number in 2, 0, 3:
        next(iter(resumed))
        resumed.set_epoch(number)
        assert [epoch(resumed), epoch(resumed)] == expected[number : number + 2]
    for loader in unbroken, resumed:
        loader.set_epoch(2**32 - 1)
    assert epoch(unbroken) == epoch(resumed)
