"""Readers and Writers under threads, forks, replacement and their callers' slips."""

import gc
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from caffetools import DatabaseError, OptionError, proto
from caffetools.db import Reader, Writer
from tests.support import records

pytestmark = pytest.mark.slow

OLD = [(b"%08d" % index, b"old" * 100) for index in range(300)]
NEW = [(key, b"new" * 100) for key, _ in OLD]


def write(content, backend, path="db"):
    with Writer(path, backend=backend, overwrite=True) as writer:
        for start in range(0, len(content), 100):
            writer.put_many(content[start : start + 100])
            writer._store.checkpoint()  # several tables


def in_a_fork(work):
    """The result of `work`, or its DatabaseError."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run():
        try:
            sender.send(work())
        except DatabaseError as error:
            sender.send(error)

    child = context.Process(target=run)
    child.start()
    try:
        assert receiver.poll(60), "it hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def four_at_once(work):
    start = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda number: (start.wait(), work(number))[1], range(4)))


def test_threads_may_be_the_first_to_use_a_pickled_or_forked_reader(backend):
    write(OLD, backend)
    with Reader("db") as reader:
        for _ in range(10):
            with pickle.loads(pickle.dumps(reader)) as twin:
                assert four_at_once(lambda _, twin=twin: list(twin)) == [OLD] * 4
        assert in_a_fork(lambda: four_at_once(lambda _: list(reader))) == [OLD] * 4


def test_reading_a_leveldb_starts_no_thread_for_a_fork_to_wait_for():
    """Overlapping tables, like those that Caffe leaves, make LevelDB's own library compact."""
    write(OLD[::3] + OLD[1::3] + OLD[2::3], "leveldb")
    script = """
import os; from caffetools.db import Reader
reader = Reader("db"); [reader.get(key) for key in [*reader.keys()] * 3]
if not (child := os.fork()): print(reader.get(b"00000007")[:3], flush=True); os._exit(0)
os.waitpid(child, 0); print(len(os.listdir("/proc/self/task")))"""
    settings = {"env": {**os.environ, "OPENBLAS_NUM_THREADS": "1"}, "timeout": 60}
    assert subprocess.check_output([sys.executable, "-c", script], **settings) == b"b'old'\n1\n"


def refill(backend):
    write(NEW, backend, "other")
    for file in Path("db").iterdir():
        file.unlink()
    shutil.copytree("other", "db", dirs_exist_ok=True)


def copy_over(backend):
    write(NEW, backend, "other")
    for file in Path("other").iterdir():
        os.utime(shutil.copy(file, "db"), (1, 1))  # a date that surely differs


def overwrite(backend):
    write(NEW, backend)


@pytest.mark.parametrize("replace", [overwrite, refill, copy_over])
def test_a_replaced_database_never_gives_its_new_records(backend, replace):
    write(OLD, backend)
    with Reader("db") as reader:
        scan, pickled = iter(reader), pickle.dumps(reader)
        first = next(scan)
        replace(backend)
        reads = [lambda: [first, *scan], lambda: [(key, reader.get(key)) for key, _ in OLD]]
        if replace is overwrite:
            reads.append(lambda: list(pickle.loads(pickled)))
        for read in reads:
            result = in_a_fork(read)
            assert result == OLD or "db was replaced or changed" in str(result)


def test_touching_or_moving_a_database_does_not_disturb_its_reader(backend):
    write(OLD, backend)
    with Reader("db") as reader:
        for file in Path("db").iterdir():
            os.utime(file, (1, 1))
        os.rename("db", "moved")
        assert list(reader) == OLD


def test_an_lmdb_that_is_overwritten_in_place_is_an_error():
    write(OLD, "lmdb")
    with Reader("db") as reader:
        os.truncate("db/data.mdb", 0)
        for read in (lambda: list(reader), lambda: reader.get(OLD[0][0])):
            with pytest.raises(DatabaseError, match="db was replaced or changed"):
                read()


def test_closing_a_reader_under_threads_gives_them_an_error(backend):
    write([(key, value * 30) for key, value in OLD], backend)
    for _ in range(15):
        reader = Reader("db")

        def work(number, reader=reader):
            with pytest.raises(DatabaseError, match="closed"):
                while True:
                    assert len(list(reader)) == 300 if number % 2 else reader.get(OLD[9][0])
                    if number == 1:
                        reader.close()

        four_at_once(work)


def test_threads_may_share_a_writer(backend):
    content = [(b"%08d" % index, bytes([index % 256]) * 9000) for index in range(2000)]
    with Writer("db", backend=backend) as writer:
        four_at_once(lambda number: [writer.put(*record) for record in content[number::4]])
    assert records("db") == content


def test_a_forked_child_neither_uses_nor_spoils_its_parents_writer(backend):
    with Writer("db", backend=backend) as writer:
        writer.put(b"a", b"1")
        for use in (lambda: writer.put(b"b", b"2"), lambda: writer.put_many([]), writer.commit):
            assert "after a fork" in str(in_a_fork(use))
        in_a_fork(writer.abort)
        in_a_fork(lambda: writer.__exit__(None))
        with pytest.raises(OptionError, match="cannot be pickled"):
            pickle.dumps(writer)
    assert records("db") == [(b"a", b"1")]


def test_a_fork_of_a_process_that_wrote_a_leveldb_is_refused_instead_of_hanging():
    write(OLD, "leveldb")
    assert "in a fork" in str(in_a_fork(lambda: write(NEW, "leveldb", "other")))
    assert os.listdir() == ["db"]


def test_a_caught_failure_of_put_fails_the_block(backend):
    refusal = pytest.raises(DatabaseError, match=r"Nothing was stored.*1 to 511")
    with refusal, Writer("db", backend=backend) as writer:
        writer.put(b"a", b"1")
        with pytest.raises(DatabaseError):
            writer.put(b"", b"2")
    assert os.listdir() == []


def test_a_writer_dropped_without_commit_says_so_and_frees_its_place(caplog):
    Writer("db").put(b"a", b"1")
    gc.collect()
    assert "without commit()" in caplog.text
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda writer: writer.put("k", b"v"), r"key must be bytes.*key\.encode"),
        (lambda writer: writer.put(7, b"v"), "key must be bytes, but is of type int"),
        (lambda writer: writer.put(b"k", proto.Datum()), r"value\.SerializeToString"),
        (lambda writer: writer.put(b"k", None), "value must be bytes, but is None"),
        (lambda writer: writer.put_many({b"ab": b"v"}), r"records\.items"),
        (lambda writer: writer.put_many((b"key", b"value")), r"\(key, value\) pair"),
        (lambda _: Reader("old").get("k"), "key must be bytes"),
        (lambda _: Reader(None), "path must be a str or a Path"),
        (lambda _: Writer(b"new"), "path must be a str or a Path"),
    ],
)
def test_a_slip_names_its_argument_and_loses_nothing(slip, message):
    write(OLD[:1], "lmdb", "old")
    with Writer("db") as writer:
        writer.put(b"a", b"1")
        with pytest.raises(OptionError, match=message) as caught:
            slip(writer)
    assert isinstance(caught.value, TypeError)
    assert records("db") == [(b"a", b"1")]


def test_a_path_need_not_be_utf8(backend):
    path = os.fsdecode(b"caf\xe9/db\xff")
    write(OLD, backend, path)
    assert records(path) == OLD
