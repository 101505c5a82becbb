import gc
import itertools
import os
import types

import pytest

from caffetools._base.parallel import CHUNK_BYTES, map_ordered, map_spans


@pytest.mark.parametrize("jobs", [1, 3])
def test_tasks_come_back_in_order_and_are_taken_only_a_few_ahead(jobs):
    tasks = itertools.count()
    with map_ordered(lambda task: task * 2, tasks, jobs=jobs) as results:
        assert list(itertools.islice(results, 50)) == list(range(0, 100, 2))
    assert next(tasks) <= 50 + 3 * jobs


@pytest.mark.parametrize("jobs", [1, 3])
def test_spans_cover_each_index_once_when_work_stops_early(jobs):
    def work(span):
        taken = span[: 1 + span.start % 7]
        return types.SimpleNamespace(done=len(taken), nbytes=span.start % 2 * 99, indices=taken)

    with map_spans(work, range(5, 400), jobs=jobs) as chunks:
        assert [index for chunk in chunks for index in chunk.indices] == list(range(5, 400))


def test_large_items_travel_one_at_a_time():
    def work(span):
        return types.SimpleNamespace(done=len(span), nbytes=len(span) * 5 * CHUNK_BYTES)

    with map_spans(work, range(20), jobs=2) as chunks:
        assert [chunk.done for chunk in chunks] == [1] * 20


@pytest.mark.parametrize("parallel_map", [map_ordered, map_spans])
def test_a_workers_exception_reaches_the_consumer(parallel_map):
    with pytest.raises(ZeroDivisionError), parallel_map(lambda _: 1 / 0, range(9), jobs=2) as out:
        next(out)


def test_workers_leave_their_parents_garbage_alone(tmp_path):
    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    gc.collect()
    gc.disable()
    try:
        Cycle()
        with map_ordered(lambda _: gc.collect(), range(4), jobs=2, fork=True) as results:
            list(results)
    finally:
        gc.enable()
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
