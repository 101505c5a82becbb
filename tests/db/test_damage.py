import os
import shlex
import shutil
import subprocess
from pathlib import Path

import lmdb
import pytest

from caffetools import DatabaseError
from caffetools.db import Reader
from caffetools.db._leveldb import plyvel
from tests.support import raw_datums, records, snapshot, write_database


def flip_a_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize("missing", [1, 4096, 40_960, 500_000])
def test_a_truncated_lmdb_is_refused(missing):
    write_database("db", raw_datums(50, (3, 64, 64)))
    os.truncate("db/data.mdb", os.path.getsize("db/data.mdb") - missing)
    with pytest.raises(DatabaseError, match="db is truncated"):
        Reader("db")


def test_a_sound_lmdb_that_ends_before_its_last_free_page_is_read():
    with lmdb.open("db", map_size=1 << 26, lib_version=0) as env:
        for round_number in range(200):
            with env.begin(write=True) as transaction:
                transaction.put(b"kept", b"value")
                for index in range(round_number):
                    transaction.put(b"%d" % index, bytes(9000))
                for index in range(round_number):
                    transaction.delete(b"%d" % index)
            if is_short := os.path.getsize("db/data.mdb") < (env.info()["last_pgno"] + 1) * 4096:
                break
    assert is_short
    assert records("db") == [(b"kept", b"value")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"<html>not found</html>" * 1000, "is not an LMDB"),
    ],
    ids=["empty", "lfs", "html"],
)
def test_a_stand_in_for_data_mdb_is_named(content, cause):
    Path("db").mkdir()
    Path("db/data.mdb").write_bytes(content)
    with pytest.raises(DatabaseError, match=cause):
        Reader("db")
    assert os.listdir("db") == ["data.mdb"]


def test_what_is_no_database_is_explained():
    Path("empty").mkdir()
    write_database("parent/train_lmdb", raw_datums(1))
    for path, cause in [
        ("absent", "absent does not exist"),
        ("empty", "neither an LMDB"),
        ("parent", "such as parent/train_lmdb"),
    ]:
        with pytest.raises(DatabaseError, match=cause):
            Reader(path)
    assert os.listdir("empty") == []


@pytest.mark.parametrize(
    "harm",
    [
        lambda table: flip_a_byte(table, table.stat().st_size // 2),
        lambda table: os.truncate(table, table.stat().st_size // 2),
        lambda table: table.unlink(),
    ],
    ids=["flipped", "truncated", "missing"],
)
def test_a_damaged_leveldb_table_is_never_a_short_read(harm):
    write_database("db", raw_datums(50, (3, 32, 32)), "leveldb")
    harm(next(Path("db").glob("*.ldb")))
    with pytest.raises(DatabaseError, match="db is damaged"):
        records("db")


@pytest.fixture
def log():
    """The log of a LevelDB that holds all its records there, as Caffe leaves a small one."""
    database = plyvel.DB("db", create_if_missing=True)
    for index in range(30):
        database.put(b"%02d" % index, bytes([index]) * 3000)
    database.close()
    return next(Path("db").glob("*.log"))


def test_records_in_a_leveldb_log_are_read_and_left_there(log):
    before = snapshot("db")
    assert len(records("db")) == 30
    assert snapshot("db") == before


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda log: flip_a_byte(log, 5000), "damaged"),
        (lambda log: os.truncate(log, 40_000), "middle of a record"),
        (lambda log: os.truncate(log, 32_768), "middle of a record"),
        (lambda log: log.unlink(), r"lost its \.log"),
        (lambda log: log.with_name("CURRENT").unlink(), "lost its CURRENT"),
    ],
    ids=["flipped", "truncated", "cut at a block", "missing", "no CURRENT"],
)
def test_a_damaged_leveldb_log_is_refused_and_kept(log, harm, cause):
    harm(log)
    before = snapshot("db")
    with pytest.raises(DatabaseError, match=cause):
        records("db")
    assert snapshot("db") == before


def zero_from(path, offset):
    path.write_bytes(path.read_bytes()[:offset].ljust(path.stat().st_size, b"\0"))


@pytest.mark.parametrize("tear", [os.truncate, zero_from])
@pytest.mark.parametrize("size", [4000, 32_768, 40_000])
def test_the_remedy_for_a_torn_log_keeps_what_leveldb_keeps(log, tear, size):
    tear(log, size)
    shutil.copytree("db", "it's torn")
    with pytest.raises(DatabaseError, match="writer crashed") as refusal:
        Reader("it's torn")
    subprocess.run(shlex.split(str(refusal.value).split("`")[1]), check=True)
    with plyvel.DB("db") as recovered:
        assert records("it's torn") == list(recovered)


def test_old_sst_tables_are_read():
    write_database("db", raw_datums(5), "leveldb")
    for table in Path("db").glob("*.ldb"):
        shutil.move(table, table.with_suffix(".sst"))
    assert len(records("db")) == 5


@pytest.mark.parametrize("command", ["copy named out", "copy --limit=1 named out", "inspect named"])
def test_an_lmdb_of_sub_databases_is_refused(cli, command):
    with lmdb.open("named", max_dbs=1) as env, env.begin(write=True) as transaction:
        transaction.put(b"0", b"record", db=env.open_db(b"images", transaction))
    assert "sub-databases" in cli(*command.split(), status=1).err
    assert not os.path.exists("out")
