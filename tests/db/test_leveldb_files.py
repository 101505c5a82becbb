"""Our reader of LevelDB's files, against LevelDB itself."""

import os
import random
from pathlib import Path

import pytest

from caffetools import DatabaseError
from caffetools.db import Reader
from caffetools.db._leveldb import plyvel
from caffetools.db._reader import ReaderViews
from tests.support import records


def edited_database(seed, compression=None):
    """Tables that overlap, with overwritten and deleted keys, and a log."""
    draw = random.Random(seed)
    settings = {"write_buffer_size": 64 << 10, "compression": compression}
    with plyvel.DB("db", create_if_missing=True, **settings) as database:
        snapshots = []  # they keep a key's old values in the tables
        for step in range(draw.choice([30, 600, 1500])):
            key = bytes(draw.choices(b"\0ab\xff", k=draw.choice([1, 2, 4, 200])))
            if draw.random() < 0.2:
                database.delete(key)
            else:
                database.put(key, draw.randbytes(2) * draw.choice([0, 5, 100, 300, 900, 20_000]))
            if step % 200 == 0:
                snapshots.append(database.snapshot())
        return list(database)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGE_SEEDS", "6"))))
def test_it_reads_what_leveldb_reads(seed):
    expected = edited_database(seed, "snappy" if seed % 2 else None)
    with Reader("db") as reader:
        views, known = ReaderViews(reader), dict(expected)
        assert list(reader) == expected
        for key in [*known, *(bytes([a, b]) for a in b"\0abc\xff" for b in b"\0abc\xff")]:
            assert reader.get(key) == known.get(key)
        pieces = [chunk for _, keys in views.split(16) for chunk in views.chunks(keys=keys)]
        assert [record for chunk in pieces for record in zip(*chunk, strict=True)] == expected
        views.verify()


@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGE_SEEDS", "1"))))
def test_a_flipped_byte_in_any_file_is_noticed_or_harmless(seed):
    expected, draw, noticed = edited_database(seed), random.Random(seed), 0
    files = [file for file in sorted(Path("db").iterdir()) if file.stat().st_size]
    for file in files[:3] + files[-5:]:
        content = file.read_bytes()
        for place in (0, 5, draw.randrange(len(content)), -45 % len(content), len(content) - 1):
            file.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
            try:
                assert records("db") == expected
            except DatabaseError as error:
                noticed += str(error).startswith("db is damaged")
        file.write_bytes(content)
    assert noticed >= 8


@pytest.mark.parametrize("seed", range(3))
def test_a_repaired_database_is_read_as_leveldb_reads_it(seed):
    edited_database(seed)
    plyvel.repair_db("db")
    found = records("db")
    with plyvel.DB("db") as database:
        assert found == list(database)


def test_an_order_of_another_programs_own_is_refused():
    order = {"comparator": lambda a, b: (a < b) - (a > b), "comparator_name": b"backwards"}
    plyvel.DB("db", create_if_missing=True, **order).close()
    with pytest.raises(DatabaseError, match="order of another program"):
        Reader("db")
