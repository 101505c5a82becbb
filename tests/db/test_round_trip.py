import multiprocessing
import os
import pickle
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmdb
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from caffetools import DatabaseError, OptionError
from caffetools.db import Reader, Writer
from caffetools.db._reader import ReaderViews
from tests.support import records, snapshot, without_root_powers

RECORDS = [(b"%08d_\xff" % index, bytes([index]) * (index * 50)) for index in range(100)]


@pytest.fixture
def database(backend):
    with Writer("db", backend=backend) as writer:
        writer.put_many(RECORDS)
    return "db"


def test_what_is_written_is_read(database, backend):
    with Reader(database) as reader:
        assert (reader.backend, len(reader), list(reader)) == (backend, 100, RECORDS)
        assert list(reader.keys()) == [key for key, _ in RECORDS]
        assert reader.get(RECORDS[7][0]) == RECORDS[7][1]
        assert [reader.get(key) for key in (b"absent", b"", b"x" * 600)] == [None] * 3
    with pytest.raises(DatabaseError, match="closed"):
        list(reader)


def test_keys_in_any_order_are_all_kept(backend):
    with Writer("db", backend=backend) as writer:
        writer.put_many(RECORDS[50:] + RECORDS[49::-1])
    assert records("db") == RECORDS


@pytest.mark.parametrize("gap", [b"", b"x" * (5 << 20)], ids=["same batch", "earlier batch"])
def test_a_repeated_key_is_refused_and_nothing_appears(backend, gap):
    refusal = pytest.raises(DatabaseError, match="'a' is written twice")
    with refusal, Writer("db", backend=backend) as writer:
        writer.put_many([(b"a", b"1"), (b"b", gap), (b"a", b"2")])
    assert os.listdir() == []


@pytest.mark.parametrize("key", [b"", b"k" * 512])
def test_a_key_that_lmdb_cannot_hold_is_refused_on_both_backends(backend, key):
    writer = Writer("db", backend=backend)
    with pytest.raises(DatabaseError, match="1 to 511"):
        writer.put(key, b"value")
    with pytest.raises(DatabaseError, match="closed"):
        writer.commit()
    assert os.listdir() == []


def test_the_database_appears_only_on_commit(backend):
    writer = Writer("new/parent/db", backend=backend)
    writer.put(b"k", b"v")
    assert not Path("new/parent/db").exists()
    writer.commit()
    assert records("new/parent/db") == [(b"k", b"v")]
    assert os.listdir("new/parent") == ["db"]


def test_overwrite_keeps_the_old_database_until_the_new_is_complete(database):
    with pytest.raises(DatabaseError, match="--overwrite"):
        Writer(database)
    with pytest.raises(KeyError), Writer(database, overwrite=True) as writer:
        writer.put(b"k", b"v")
        raise KeyError
    assert records(database) == RECORDS
    with Writer(database, overwrite=True) as writer:
        writer.put(b"k", b"v")
    assert (records(database), os.listdir()) == ([(b"k", b"v")], [database])


def test_overwrite_never_deletes_what_is_no_database(database):
    Path("photos").mkdir()
    Path("photos/a.jpg").write_text("precious")
    Path(database, "notes.txt").write_text("precious")
    before = snapshot(".")
    with pytest.raises(DatabaseError, match="not a database"):
        Writer("photos", overwrite=True)
    with pytest.raises(DatabaseError, match=r"also holds notes\.txt"):
        Writer(database, overwrite=True)
    assert snapshot(".") == before


def test_permissions_follow_the_umask(backend):
    previous = os.umask(0o027)
    try:
        with Writer("db", backend=backend) as writer:
            writer.put(b"k", b"v")
    finally:
        os.umask(previous)
    assert stat.S_IMODE(os.stat("db").st_mode) == 0o750
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("db").iterdir()} == {0o640}


def test_reading_changes_nothing(database):
    Path(database, "lock.mdb").unlink(missing_ok=True)
    before = snapshot(".")
    assert records(database) == RECORDS
    assert snapshot(".") == before


def test_a_read_only_folder_is_read_by_two_processes_at_once(database):
    for path in [*Path(database).iterdir(), Path(database)]:
        path.chmod(0o555)
    script = "from caffetools.db import Reader; print(len(list(Reader('db'))))"
    with Reader(database) as reader:
        assert next(iter(reader)) == RECORDS[0]
        command = [sys.executable, "-c", script]
        assert subprocess.check_output(command, preexec_fn=without_root_powers) == b"100\n"


def test_a_reader_that_outlives_our_modules_at_exit_is_quiet(database):
    """PyTorch keeps modules alive, and Python then clears their globals before their objects."""
    program = (
        "import os, sys; from caffetools import db; reader = db.Reader('db'); "
        "os.modules = list(sys.modules.values())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stderr == b""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of mapped pages")
@pytest.mark.parametrize("size", [3000, 200_000])
def test_a_workers_scan_keeps_few_pages_mapped(size):
    value = b"x" * size
    with Writer("db") as writer:
        writer.put_many((b"%08d" % index, value) for index in range((60 << 20) // size))
    with Reader("db") as whole, ReaderViews(whole).only(0) as reader:
        for chunk in ReaderViews(reader).chunks(1 << 20):
            assert all(bytes(stored) == value for stored in chunk.values)
        maps = psutil.Process().memory_maps()
        assert sum(m.rss for m in maps if m.path == os.path.abspath("db/data.mdb")) < 20 << 20


def test_a_reader_dropped_in_mid_scan_survives_the_cycle_collector(database):
    script = (
        "import gc; from caffetools.db import Reader\n"
        "cycle = [iter(Reader('db'))]; cycle.append(cycle); next(cycle[0])\n"
        "del cycle; gc.collect(); print('collected')"
    )
    environment = {**os.environ, "MALLOC_PERTURB_": "85"}  # using freed memory then crashes
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert output == b"collected\n"


def test_one_path_opens_twice_and_through_a_link(database):
    os.symlink(database, "link")
    with Reader(database) as first, Reader("link") as second:
        first.close()
        assert list(second) == RECORDS


def _exit_with_count(reader):
    sys.exit(len(list(reader)))


def test_a_reader_serves_threads_forks_and_pickles(database):
    with Reader(database) as reader:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda _: list(reader), range(4))) == [RECORDS] * 4
        child = multiprocessing.get_context("fork").Process(target=_exit_with_count, args=[reader])
        child.start()
        child.join(30)
        assert child.exitcode == 100
        assert list(pickle.loads(pickle.dumps(reader))) == list(reader) == RECORDS


def pieces_of(database, count):
    with Reader(database) as reader:
        views = ReaderViews(reader)
        return [
            [bytes(key) for chunk in views.chunks(999, keys=keys) for key in chunk.keys]
            for _, keys in views.split(count)
        ]


def test_numbered_keys_split_into_even_pieces(database):
    assert [len(piece) in range(8, 21) for piece in pieces_of(database, 8)] == [True] * 8


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.lists(st.sampled_from(b"\0\1a\xff"), min_size=1, max_size=3).map(bytes)))
def test_any_keys_split_into_pieces_that_hold_each_once(backend, keys):
    with Writer("db", backend=backend, overwrite=True) as writer:
        writer.put_many((key, b"") for key in keys)
    assert [key for piece in pieces_of("db", 64) for key in piece] == sorted(keys)


def test_a_wrong_backend_is_named(database, backend):
    other = "lmdb" if backend == "leveldb" else "leveldb"
    with pytest.raises(DatabaseError, match=f"is {backend}, not {other}"):
        Reader(database, backend=other)
    with pytest.raises(OptionError, match="not 'hdf5'"):
        Writer("other", backend="hdf5")


def test_lmdb_grows_on_demand_and_stores_a_modest_map():
    big = [(b"%02d" % index, bytes([index]) * (1 << 20)) for index in range(40)]
    with Writer("db") as writer:
        writer.put_many(big)
    assert records("db") == big
    with open("db/data.mdb", "rb") as file:
        stored_map_size = int.from_bytes(file.read(40)[32:], "little")
    assert 40 << 20 < stored_map_size <= 128 << 20


def test_lmdb_is_written_in_caffes_format_whatever_the_environment_prefers():
    script = "from caffetools.db import Writer; Writer('db').commit()"
    environment = {**os.environ, "LMDB_DEFAULT_LIB_VERSION": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert Path("db/data.mdb").read_bytes()[16:24] == bytes.fromhex("dec0efbe01000000")


@pytest.mark.parametrize("lib_version", [0, 1])
def test_a_single_file_lmdb_with_a_terabyte_map_is_read(lib_version):
    env = lmdb.open("one", subdir=False, map_size=1 << 40, lib_version=lib_version)
    with env, env.begin(write=True) as transaction:
        transaction.put(b"k", b"v")
    assert records("one") == [(b"k", b"v")]


def test_leveldb_is_left_in_uncompressed_tables():
    with Writer("db", backend="leveldb") as writer:
        writer.put(b"k", b"a" * 100_000)
    assert [log.stat().st_size < 100 for log in Path("db").glob("*.log")] == [True]
    assert any(b"a" * 100_000 in table.read_bytes() for table in Path("db").glob("*.ldb"))


def test_a_buffer_may_be_reused_after_put(backend):
    buffer = bytearray(1)
    with Writer("db", backend=backend) as writer:
        for buffer[0] in b"abc":
            writer.put_many([(bytes(buffer), memoryview(buffer))])
    assert records("db") == [(b"a", b"a"), (b"b", b"b"), (b"c", b"c")]
