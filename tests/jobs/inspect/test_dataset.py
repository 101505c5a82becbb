"""What inspect says about a whole database."""

import hashlib
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffetools import io, proto
from caffetools._analysis import fingerprint
from caffetools._formats.chunks import Chunk
from tests.jobs.samples import annotated, convert_whole_and_in_shards, encoded, write_keyed
from tests.support import picture, raw_datums, records, snapshot, write_database


def labelled(labels):
    datums = raw_datums(len(labels), (1, 2, 2))
    for datum, label in zip(datums, labels, strict=True):
        datum.label = label
    return datums


def test_a_sound_database(cli, backend):
    write_database("db", raw_datums(7), backend)
    before = snapshot("db")
    report = cli("inspect", "--json", "db").json
    assert (report["kind"], report["backend"], report["count"]) == ("database", backend, 7)
    assert report["shapes"] == [{"shape": [3, 8, 10], "count": 7}]
    assert report["labels"] == {"0": 3, "1": 2, "2": 2}
    assert report["formats"] == {"raw": 7}
    assert report["bytes"] == sum(map(len, before.values()))
    assert report["key_gaps"] == {"count": 0, "first_ranges": []}
    assert report["problems"] == report["failures"] == []
    text = cli("inspect", "db").out
    assert f"db: {backend}, 7 records" in text
    assert "3×8×10 (7)" in text
    assert "3 classes of 2 to 3" in text
    assert snapshot("db") == before


def test_a_data_file_and_a_single_file_lmdb_are_databases(cli):
    write_database("db", raw_datums(4))
    shutil.copy("db/data.mdb", "single")
    reports = [cli("inspect", "--json", path).json for path in ("db", "db/data.mdb", "single")]
    assert len({(report["count"], report["fingerprint"]) for report in reports}) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["db", "single"]


@pytest.mark.parametrize("flags", [(), ("--verify",)])
def test_formats_and_the_true_shapes_of_encoded_records(cli, flags):
    floats = io.array_to_datum(np.ones((5, 1, 1), np.float32), label=0)
    gray = encoded(3, extension="jpg", height=32, width=24, channels=1)
    write_database("db", [encoded(1, extension="jpg"), encoded(2), gray, floats, *raw_datums(1)])
    report = cli("inspect", "--json", *flags, "db").json
    assert report["formats"] == {"jpg": 2, "png": 1, "float": 1, "raw": 1}
    shapes = [(*row["shape"], row["count"]) for row in report["shapes"]]
    assert shapes == [(3, 24, 32, 2), (1, 32, 24, 1), (5, 1, 1, 1), (3, 8, 10, 1)]
    problems = " ".join(report["problems"])
    assert "Gray among colour: 1 with one channel, 3 with three" in problems
    assert "Mixed shapes: 4 sizes" in problems
    assert "Mixed numbers of channels: 1, 3, 5" in problems


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        ([1, 2, 1, 2], "The labels start at 1"),
        ([-1, 0, -1, 0], "The labels start at -1"),
        ([0, 5, 2, 0], "The labels skip 1, 3 to 4: 3 classes need 6 outputs"),
        ([0, 0, 1, 1, 2, 2], "The order is sorted by label"),
        (([0] * 50 + [1] * 50) * 2, "The order is in long runs by label"),
        ([7, 7], "Every label is 7"),
    ],
)
def test_labels_that_will_hurt_training(cli, labels, problem):
    write_database("db", labelled(labels))
    (found,) = cli("inspect", "--json", "db").json["problems"]
    assert found.startswith(problem)


def test_many_classes_show_the_largest_and_the_smallest_with_their_names(cli):
    write_database("db", labelled([*range(60), *range(1, 60), 30]))
    Path("names.txt").write_text("".join(f"name{label}\n" for label in range(59)))
    text = cli("inspect", "--labels_file", "names.txt", "db").out
    rows = [line.split()[:3] for line in text.splitlines() if line.endswith("#")]
    assert (rows[0], rows[-1], len(rows)) == (["30", "name30", "3"], ["0", "name0", "1"], 10)
    assert "names.txt lacks the labels 59." in text


@pytest.mark.parametrize(
    ("keys", "gaps"),
    [
        (
            [b"00000001_a", b"00000002_b", b"00000006"],
            {"count": 4, "first_ranges": [[0, 0], [3, 5]]},
        ),
        ([b"0", b"10", b"2"], {"count": 8, "first_ranges": [[1, 1], [3, 9]]}),
        ([b"2007_000027", b"2007_000032", b"2008_000002"], None),
        ([b"0_a", b"1a", b"2_c"], None),
        ([b"0", b"1\x002", b"x"], None),
    ],
)
def test_gaps_in_the_key_numbers(cli, keys, gaps):
    write_keyed("db", dict(zip(keys, raw_datums(3), strict=True)))
    assert cli("inspect", "--json", "db").json["key_gaps"] == gaps


def test_records_that_are_no_datum_are_counted_and_named(cli):
    blob = io.array_to_blob(np.ones((2, 2)))
    lying = proto.Datum(channels=3, height=2**15, width=2**15, data=b"short")
    write_database("db", [*raw_datums(3), b"", blob, lying, *[b"\xff text"] * 20])
    report = cli("inspect", "--json", "db").json
    assert (report["count"], report["not_datums"], sum(report["labels"].values())) == (26, 23, 3)
    assert [record["key"] for record in report["bad"]] == [f"{i:08d}" for i in range(3, 13)]
    assert "Records that are no Datum: 23 (00000003, 00000004," in cli("inspect", "db").out
    assert len(cli("inspect", "--json", "--verify", "db", status=1).json["bad"]) == 23


def test_annotated_datums_are_unwrapped(cli):
    write_database("db", [annotated(encoded(seed, label=-1)) for seed in range(3)])
    report = cli("inspect", "--json", "--verify", "db").json
    assert (report["annotated"], report["not_datums"]) == (3, 0)
    assert report["problems"] == ["No image has a box."]
    assert report["shapes"] == [{"shape": [3, 24, 32], "count": 3}]
    mean = cli("compute_image_mean", "--json", "--jobs=1", "db").json["mean"]
    assert mean == pytest.approx(np.mean([picture(seed) for seed in range(3)], (0, 1, 2)))


def test_an_empty_database_passes_no_check_by_default(cli, backend):
    write_database("db", [], backend)
    assert cli("inspect", "--json", "--expect_count=0", "db").json["problems"] == [
        "The database is empty."
    ]
    for check in ("--verify", "--expect_shape=3,8,10", "--expect_classes=1", "--sheet=a.png"):
        assert "Error:" in cli("inspect", check, "db", status=1).err


def test_limit_looks_at_the_first_records(cli, backend):
    write_database("db", raw_datums(9), backend)
    write_database("first", raw_datums(9)[:4])
    report, first = (
        cli("inspect", "--json", *rest).json for rest in (["--limit=4", "db"], ["first"])
    )
    assert (report["count"], report["fingerprint"]) == (4, first["fingerprint"])
    assert (report["limit"], first["limit"]) == (4, None)
    assert "the first 4 records" in cli("inspect", "--limit=4", "db").out


def test_a_folder_of_shards_reads_as_the_merged_database(cli, backend):
    shards = convert_whole_and_in_shards(cli, backend)
    whole, parts = (cli("inspect", "--json", "--verify", path).json for path in ("whole", "shards"))
    assert parts == {**whole, "shards": 3, "bytes": parts["bytes"]}
    assert cli("inspect", "--json", shards[1]).json["key_gaps"]["count"] == 0
    for lookup in ("--index=9", "--key=9"):
        assert cli("inspect", lookup, "shards").out == cli("inspect", lookup, "whole").out
    shutil.rmtree(shards[1])
    assert "Shard 1/3 is missing" in cli("inspect", "shards", status=1).err


def documented_fingerprint(pairs, block_bytes=4 << 20, block_records=4096):
    blocks, size = [[]], 0
    for pair in pairs:
        if size >= block_bytes or len(blocks[-1]) == block_records:
            blocks, size = [*blocks, []], 0
        blocks[-1].append(pair)
        size += len(pair[1])
    whole = hashlib.sha256()
    for block in filter(None, blocks):
        parts = [key for key, _ in block] + [value for _, value in block]
        sizes = struct.pack(f"<{1 + len(parts)}I", len(block), *map(len, parts))
        whole.update(hashlib.sha256(sizes + b"".join(parts)).digest())
    return whole.hexdigest()


@pytest.mark.parametrize(("count", "shape"), [(9000, (1, 1, 2)), (10, (1, 1000, 1000))])
def test_the_fingerprint_is_as_documented_on_either_backend(cli, backend, count, shape):
    write_database("db", raw_datums(count, shape), backend)
    found = {cli("inspect", "--json", "--jobs", n, "db").json["fingerprint"] for n in (1, 2)}
    assert found == {documented_fingerprint(records("db"))}


def test_the_fingerprint_never_changes(cli):
    write_keyed("db", {b"a": b"1", b"bc": b"23"})
    promised = "900fff3f7c84a3aba1b2bb7f6709e3d3c010834dd7648a2829608c95dc84cccf"
    assert cli("inspect", "--json", "db").json["fingerprint"] == promised


@given(st.lists(st.lists(st.tuples(st.binary(max_size=2), st.binary(max_size=12)), max_size=9)))
def test_the_fingerprint_does_not_depend_on_how_records_arrive(chunks):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fingerprint, "_BLOCK_BYTES", 10)
        patch.setattr(fingerprint, "_BLOCK_RECORDS", 4)
        given = [Chunk(None, [k for k, _ in chunk], [v for _, v in chunk]) for chunk in chunks]
        digests = b"".join(map(fingerprint.block_digest, fingerprint.blocks(given)))
    pairs = [pair for chunk in chunks for pair in chunk]
    assert fingerprint.fingerprint_of(digests) == documented_fingerprint(pairs, 10, 4)
