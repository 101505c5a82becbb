"""LMDB has no checksums, so its tree is checked. A miss here would kill the test's process."""

import os
import random
from pathlib import Path

import lmdb
import pytest

from caffetools import DatabaseError
from caffetools._base.spans import Spans
from caffetools.db import Reader
from caffetools.db._reader import ReaderViews
from caffetools.db._store import StoreReader
from tests.support import raw_datums, records, write_database

PAGE = os.sysconf("SC_PAGE_SIZE")


def edited_database(seed, lib_version=0, count=600):
    """Keys of all lengths, values small and large, and deletions, in a tree of several levels."""
    draw, expected = random.Random(seed), {}
    with lmdb.open("db", map_size=1 << 28, lib_version=lib_version, sync=False) as env:
        for _ in range(4):
            with env.begin(write=True) as transaction:
                for _ in range(count // 4):
                    key = bytes(draw.choices(b"\0a\xff", k=draw.choice([1, 2, 3, 9, 300, 511])))
                    expected[key] = draw.randbytes(draw.choice([0, 7, 500, 1500, 5000]))
                    transaction.put(key, expected[key])
                for key in draw.sample(sorted(expected), len(expected) // 8):
                    del expected[key]
                    transaction.delete(key)
    return sorted(expected.items())


@pytest.mark.parametrize("lib_version", [0, 1])
@pytest.mark.parametrize(("seed", "count"), [(0, 0), (1, 8), (2, 60), (3, 600), (4, 3000)])
def test_a_sound_database_passes_however_it_was_edited(seed, count, lib_version):
    expected = edited_database(seed, lib_version, count)
    with Reader("db") as reader:
        assert [(key, reader.get(key)) for key, _ in expected] == expected
    with Reader("db") as reader:
        views = ReaderViews(reader)
        pieces = [chunk for _, keys in views.split(16) for chunk in views.chunks(keys=keys)]
        assert records_in(pieces) == list(reader) == expected
        views.verify()


@pytest.mark.parametrize("lib_version", [0, 1])
@pytest.mark.parametrize(("seed", "count"), [(1, 8), (3, 600), (4, 3000)])
def test_chunks_from_the_pages_are_those_of_a_cursor(seed, count, lib_version):
    keys, draw = [key for key, _ in edited_database(seed, lib_version, count)], random.Random(seed)
    with Reader("db") as reader:
        (store,) = reader._stores
        assert isinstance(next(store.chunks(1, (b"", None))).values, Spans)
        for _ in range(20):
            start, stop = sorted(draw.choice(keys) + draw.choice([b"", b"\0"]) for _ in range(2))
            asked = draw.choice([1, 9000, 1 << 20]), (start, draw.choice([stop, None]))
            quick, plain = store.chunks(*asked), StoreReader.chunks(store, *asked)
            assert [records_in([c]) for c in quick] == [records_in([c]) for c in plain]


def records_in(chunks):
    return [(bytes(k), bytes(v)) for chunk in chunks for k, v in zip(*chunk, strict=True)]


def harmed(content, draw):
    start = draw.randrange(len(content) // PAGE) * PAGE
    other = draw.randrange(len(content) // PAGE) * PAGE
    offset, patch = draw.choice(
        [
            (0, bytes(PAGE)),
            (0, draw.randbytes(PAGE)),
            (0, content[other : other + PAGE]),
            (draw.randrange(0, PAGE, 512), bytes(512)),
            (draw.randrange(0, PAGE, 512), draw.randbytes(512)),
            (draw.randrange(160), draw.randbytes(1)),
        ]
    )
    return content[: start + offset] + patch + content[start + offset + len(patch) :]


def in_pieces(reader, keys):
    views = ReaderViews(reader)
    return records_in(chunk for _, piece in views.split(8) for chunk in views.chunks(keys=piece))


def by_key(reader, keys):
    return [(key, reader.get(key)) for key in keys]


def copied(reader, keys):
    return ReaderViews(reader).copy_pages(Path("copy.mdb"), lambda *_: None)


def outcome(read, keys):
    try:
        with Reader("db") as reader:
            return read(reader, keys)
    except DatabaseError as error:
        assert str(error).startswith("db ")
        return None


@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGE_SEEDS", "2"))))
@pytest.mark.slow
def test_no_damaged_page_kills_the_reader_or_loses_a_record_in_silence(seed):
    keys = [key for key, _ in edited_database(seed, count=200)]
    content, draw, noticed = Path("db/data.mdb").read_bytes(), random.Random(seed), 0
    for _ in range(40):
        Path("db/data.mdb").write_bytes(harmed(content, draw))
        whole = outcome(lambda reader, _: list(reader), keys)
        pieces, looked_up = outcome(in_pieces, keys), outcome(by_key, keys)
        is_copied = outcome(copied, keys) is not None
        if whole is None:
            noticed += 1
            assert not is_copied
            assert pieces is None or len(pieces) != len(keys) or looked_up == pieces
        elif len(whole) == len(keys):  # else a meta page is damaged, and the older one serves
            # A scan of the pages refuses more than a cursor does.
            assert pieces == whole or (pieces is None and not is_copied)
            assert len(looked_up) == len(keys)
    assert noticed


@pytest.mark.parametrize("shape", [(1, 20, 20), (3, 40, 40)], ids=["in leaves", "large"])
def test_verify_and_copy_notice_a_zeroed_page(cli, shape):
    write_database("db", raw_datums(300, shape))
    with open("db/data.mdb", "r+b") as file:
        pages = iter(lambda: file.read(PAGE), b"")
        starts = [n for n, page in enumerate(pages) if page[:8] == n.to_bytes(8, "little")]
        file.seek(starts[10] * PAGE)
        file.write(bytes(PAGE))
    with pytest.raises(DatabaseError, match=f"^db .* damaged: page {starts[10]} "):
        ReaderViews(Reader("db")).verify()
    for command in ("copy db out", "copy db out.npz", "compute_image_mean db", "inspect db"):
        assert "db cannot be read as an LMDB" in cli(*command.split(), status=1).err
    assert os.listdir() == ["db"]


@pytest.mark.parametrize("record", [0, 150, 299])
@pytest.mark.parametrize("pages", [0, 1, 5000, 2**31 - 1, 2**32 - 1])
def test_copy_refuses_a_large_value_with_a_wrong_count_of_pages(cli, record, pages):
    """LMDB is already copying when this check is made, and takes the count on trust."""
    write_database("db", raw_datums(300, (3, 40, 40)))
    content = bytearray(Path("db/data.mdb").read_bytes())
    count_at = content.index(records("db")[record][1]) - 4
    content[count_at : count_at + 4] = pages.to_bytes(4, "little")
    Path("db/data.mdb").write_bytes(content)
    assert f"damaged: page {count_at // PAGE} " in cli("copy", "db", "out", status=1).err
    assert os.listdir() == ["db"]


def test_keys_out_of_order_are_damage():
    write_database("db", raw_datums(300, (1, 20, 20)))
    data = Path("db/data.mdb")
    data.write_bytes(data.read_bytes().replace(b"00000123", b"00000923"))
    with pytest.raises(DatabaseError, match=r"^db .* damaged: .* out of order"):
        records("db")


def test_a_wrong_stored_count_is_damage():
    write_database("db", raw_datums(30))
    with open("db/data.mdb", "r+b") as file:
        for meta in (0, PAGE):
            file.seek(meta + 120)
            file.write(b"\x1f")
    with pytest.raises(DatabaseError, match="30 of its 31 records"):
        ReaderViews(Reader("db")).verify()
