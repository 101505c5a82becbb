import itertools
import os
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import DatabaseError, DataTransformer, FormatError, Loader, OptionError, db, io
from caffetools._loader import planning
from caffetools.db._numbering import Scan
from tests.support import picture, raw_datums, write_database

TRAIN = {"crop_size": 5, "mirror": True, "phase": "train"}


@pytest.fixture(autouse=True)
def many_tasks(monkeypatch):
    monkeypatch.setattr(planning, "CHUNK_BYTES", 8_000)


@pytest.fixture
def numbered(backend):
    return write_database("db", raw_datums(53, classes=53), backend)


def epoch(loader):
    return tuple(map(np.concatenate, zip(*loader, strict=True)))


def order(loader):
    return [label for _, labels in loader for label in labels.tolist()]


def test_batches_hold_the_stored_values_in_order(numbered):
    loader = Loader(numbered, batch_size=25)
    assert len(loader) == 3
    assert [data.shape for data, _ in loader] == [(25, 3, 8, 10), (25, 3, 8, 10), (3, 3, 8, 10)]
    data, labels = epoch(loader)
    assert (data.dtype, labels.dtype) == (np.uint8, np.int64)
    assert np.array_equal(data, list(map(io.datum_to_array, raw_datums(53))))
    assert labels.tolist() == list(range(53))


@pytest.mark.parametrize("shuffle", [False, True])
def test_results_depend_on_neither_jobs_nor_batch_size(numbered, shuffle):
    def two_epochs(**settings):
        transform = DataTransformer(**TRAIN)
        loader = Loader(numbered, transform=transform, shuffle=shuffle, seed=1, **settings)
        return epoch(loader)[0], epoch(loader)[0]

    expected = two_epochs(jobs=1)
    assert not np.array_equal(*expected)
    for jobs, batch_size in (2, 3), (4, 20), (3, 1000):
        assert np.array_equal(two_epochs(jobs=jobs, batch_size=batch_size), expected)


def test_each_epoch_has_its_own_order_and_a_seed_repeats_them(numbered):
    first, second, unseeded = (Loader(numbered, shuffle=True, seed=seed) for seed in (1, 1, None))
    orders = [order(first), order(first)]
    assert orders == [order(second), order(second)]
    assert orders[0] != orders[1] != order(unseeded)
    assert sorted(orders[1]) == list(range(53))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("parts", [4, 60])
def test_the_parts_cover_every_record_once(shuffle, parts):
    write_database("db", raw_datums(53, classes=53))
    loaders = [Loader("db", shuffle=shuffle, part_index=i, num_parts=parts) for i in range(parts)]
    assert sorted(itertools.chain(*map(order, loaders))) == list(range(53))
    assert max(map(len, loaders)) - min(map(len, loaders)) == 1


def test_shards_are_one_dataset(cli, backend):
    cv2.imwrite("a.png", picture(0))
    Path("list.txt").write_text("".join(f"a.png {label}\n" for label in range(23)))
    cli("convert_imageset", "--shards=5", f"--backend={backend}", ".", "list.txt", "shards")
    cli("convert_imageset", ".", "list.txt", "whole")
    for settings in {}, {"shuffle": True}, {"part_index": 1, "num_parts": 3}:
        settings |= {"transform": DataTransformer(**TRAIN), "seed": 0, "batch_size": 4}
        split, whole = (epoch(Loader(name, **settings)) for name in ("shards", "whole"))
        assert all(map(np.array_equal, split, whole))


def test_an_abandoned_epoch_stops_its_threads_and_the_next_is_repeatable(numbered):
    def after_a_break(jobs):
        loader = Loader(numbered, transform=DataTransformer(**TRAIN, seed=1), jobs=jobs)
        threads = threading.active_count()
        for _ in loader:
            break
        assert threading.active_count() == threads
        return epoch(loader)[0]

    assert np.array_equal(after_a_break(1), after_a_break(3))


def test_memory_is_reused_only_when_no_view_of_it_is_left(numbered):
    expected = epoch(Loader(numbered))[0]
    kept = {
        row: memoryview(data[0, 1:].ravel()[5:])
        for row, (data, _) in enumerate(Loader(numbered, jobs=2))
        if row % 20 == 0
    }
    for row, view in kept.items():
        assert bytes(view) == expected[row, 1:].tobytes()[5:]


def test_any_function_transforms_an_array_of_its_own(numbered):
    def first_row(planes):
        planes += 1
        return planes[0, 0]

    data, _ = epoch(Loader(numbered, batch_size=7, transform=first_row))
    assert np.array_equal(data, epoch(Loader(numbered))[0][:, 0, 0] + 1)


def test_the_next_batch_is_made_while_this_one_is_in_use():
    write_database("db", raw_datums(400))
    made = threading.Semaphore(0)

    def counting(planes):
        made.release()
        return planes

    batches = iter(Loader("db", batch_size=100, transform=counting, jobs=2))
    next(batches)
    assert all(made.acquire(timeout=20) for _ in range(200))
    batches.close()


def test_large_raw_records_come_as_stored(backend):
    datums = raw_datums(7, (3, 90, 100))
    data, _ = epoch(Loader(write_database("db", datums, backend), batch_size=5))
    assert np.array_equal(data, list(map(io.datum_to_array, datums)))


def test_odd_records_among_small_ones_get_the_same_choices(backend):
    datums = raw_datums(40)
    datums[7] = io.array_to_datum(np.full((3, 9, 9), 0.5), label=-1)
    datums[30] = io.image_to_datum(picture(0), label=70_000)
    write_database("db", datums, backend)
    data, labels = epoch(Loader("db", batch_size=6, transform=DataTransformer(**TRAIN, seed=2)))
    assert np.array_equal(data, DataTransformer(**TRAIN, seed=2)(datums))
    assert labels.tolist() == [datum.label for datum in datums]
    assert [data.shape[2] for data, _ in Loader("db")] == [datum.height for datum in datums]
    with pytest.raises(FormatError, match="'00000007' gives 3×9×9, but db: record '00000006'"):
        epoch(Loader("db", batch_size=6))


def test_large_images_behind_a_small_one_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(planning, "CHUNK_BYTES", 4 << 20)
    monkeypatch.setattr(planning, "MOST_TASK_BYTES", 1 << 20)
    cv2.imwrite("small.png", picture(0, 4, 4))
    cv2.imwrite("large.bmp", large := picture(1, 400, 400))
    Path("list.txt").write_text("small.png 0\n" + "large.bmp 1\n" * 40)
    batches = iter(Loader("list.txt", transform=DataTransformer(), jobs=2))
    tracemalloc.start()
    next(batches)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 12 * large.size  # what the threads are decoding; all the results are 160
    assert sum(np.array_equal(data[0], large.transpose(2, 0, 1)) for data, _ in batches) == 40


def test_a_scan_serves_runs_that_arrive_out_of_order(numbered):
    with db.Reader(numbered) as reader:
        values = [value for _, value in reader]
        scan = Scan(reader, 10, b"00000010")
        for run in range(20, 25), range(15, 20), range(25, 53), range(10, 15):
            assert list(map(bytes, scan.take(run))) == values[run.start : run.stop]
        assert scan.take(range(10, 15)) is None


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_damaged_table_is_never_a_short_epoch(shuffle):
    write_database("db", raw_datums(300), "leveldb")
    loader = Loader("db", shuffle=shuffle)
    with next(Path("db").glob("*.ldb")).open("r+b") as table:
        table.seek(40_000)
        table.write(b"damage")
    with pytest.raises(DatabaseError, match="changed after it was opened"):
        epoch(loader)
    with pytest.raises(DatabaseError, match="damaged"):
        epoch(Loader("db", shuffle=shuffle))


def test_a_list_is_still_found_from_another_folder():
    cv2.imwrite("a.png", picture(0))
    Path("list.txt").write_text("a.png 4\n")
    loader = Loader("list.txt", resize_height=5, resize_width=6)
    os.chdir("/")
    [(data, labels)] = loader
    assert (data.shape, labels.tolist()) == ((1, 3, 5, 6), [4])


def test_an_empty_database_has_no_batches(backend):
    loader = Loader(write_database("db", [], backend), shuffle=True)
    assert (len(loader), list(loader)) == (0, [])


@pytest.mark.parametrize(
    "settings",
    [{"batch_size": 0}, {"part_index": 1}, {"num_parts": 0}, {"jobs": 0}, {"transform": [len]}],
)
def test_bad_settings_are_refused_at_once(settings):
    with pytest.raises(OptionError, match=f"^{next(iter(settings))} must be"):
        Loader("db", **settings)


def test_an_epoch_that_is_unfinished_at_exit_is_quiet():
    """PyTorch keeps modules alive, and Python then clears their globals before their objects."""
    write_database("unfinished", raw_datums(5))
    program = (
        "import os, sys, caffetools; epoch = iter(caffetools.Loader('unfinished')); next(epoch); "
        "os.modules = list(sys.modules.values())"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b""
