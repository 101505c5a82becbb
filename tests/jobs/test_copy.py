import shutil
from pathlib import Path

import lmdb
import pytest

from caffetools import db, proto
from tests.jobs.samples import convert_whole_and_in_shards, write_keyed
from tests.support import datums, raw_datums, records, snapshot, write_database


def keys(path):
    return [key for key, _ in records(path)]


def values(path):
    return [value for _, value in records(path)]


@pytest.mark.parametrize("target", [None, "lmdb", "leveldb"])
def test_a_copy_has_the_same_records_whatever_they_are(cli, backend, target):
    undecodable = proto.Datum(data=b"no image", encoded=True)
    write_keyed("a", {b"\0": b"", b"k" * 511: undecodable, b"\xff": b"x" * 9000}, backend)
    before = snapshot("a")
    report = cli("copy", "--json", *["--backend", target] * bool(target), "a", "new/b").json
    expected = {"copied": 3, "count": 3, "renumbered": False, "seed": None}
    assert report == {"backend": target or backend, **expected}
    with db.Reader("new/b", backend=target or backend) as reader:
        assert list(reader) == records("a")
    assert snapshot("a") == before


@pytest.mark.parametrize("version", [0, 1])
def test_a_copy_is_in_caffes_format_with_a_small_map(cli, version):
    with lmdb.open("a", map_size=1 << 40, lib_version=version) as env:
        for key in (b"b", b"a", b"c"):
            with env.begin(write=True) as transaction:
                transaction.put(key, key * 5000)
                transaction.delete(b"b")
    cli("copy", "a", "b")
    assert records("b") == [(b"a", b"a" * 5000), (b"c", b"c" * 5000)]
    stored_map_size = int.from_bytes(Path("b/data.mdb").read_bytes()[32:40], "little")
    assert stored_map_size <= 16 << 20
    with lmdb.open("b", readonly=True, lock=False) as env:
        assert env.lib_version()[:2] == (0, 9)


@pytest.mark.parametrize(("count", "shape"), [(1, (1, 1, 1)), (3000, (1, 9, 9)), (9, (3, 99, 99))])
def test_copying_pages_gives_what_copying_records_does(cli, count, shape):
    write_database("a", raw_datums(count, shape))
    cli("copy", "a/data.mdb", "by_page")
    cli("copy", "--limit", count, "a", "by_record")
    assert records("by_page") == records("by_record") == records("a")
    cli("copy", "--append", "a", "by_page")
    assert values("by_page") == 2 * values("a")


def test_a_lost_page_is_not_copied(cli):
    write_database("a", raw_datums(3000, (1, 9, 9)))
    with open("a/data.mdb", "r+b") as file:
        file.seek(40 * 4096)
        file.write(bytes(4096))
    assert "a cannot be read as an LMDB" in cli("copy", "a", "b", status=1).err
    assert not Path("b").exists()


def test_a_merge_keeps_keys_that_sort_source_after_source(cli):
    write_keyed("a", {b"00000000_x": b"1", b"00000001_x": b"2"})
    write_keyed("b", {b"00000007_y": b"3"}, "leveldb")
    assert not cli("copy", "--json", "a", "b", "merged").json["renumbered"]
    assert records("merged") == records("a") + records("b")
    cli("copy", "--renumber", "a", "b", "afresh")
    assert keys("afresh") == [b"00000000_x", b"00000001_x", b"00000002_y"]
    assert cli("copy", "--json", "b", "a", "reversed").json["renumbered"]
    assert values("reversed") == [b"3", b"1", b"2"]


@pytest.mark.parametrize("flags", [(), ("--shuffle", "--seed=1"), ("--range=1:5",)])
def test_images_and_their_labels_merge_in_step(cli, flags):
    for part in (b"a", b"b"):
        content = [b"%b%d" % (part, i) for i in range(3)]
        images = {b"%08d_%b.jpg" % pair: pair[1] for pair in enumerate(content)}
        write_keyed(f"images_{part.decode()}", images)
        write_database(f"labels_{part.decode()}", content)
    for kind in ("images", "labels"):
        assert "keys renumbered" in cli("copy", *flags, f"{kind}_a", f"{kind}_b", kind).out
    assert values("images") == values("labels")


def test_colliding_keys_are_renumbered_and_never_dropped(cli, backend):
    write_keyed("a", {b"00000000_x": b"1", b"00000005": b"2", b"n" * 511: b"3"}, backend)
    write_keyed("b", {b"00000000_x": b"4", b"name": b"5"})
    assert "keys renumbered" in cli("copy", "a", "b", "merged").out
    long_key = b"00000002_" + b"n" * 502
    assert keys("merged") == [b"00000000_x", b"00000001", long_key, b"00000003_x", b"00000004_name"]
    assert values("merged") == [b"1", b"2", b"3", b"4", b"5"]


def test_merging_other_shapes_warns(cli):
    write_database("a", raw_datums(2))
    write_database("b", raw_datums(2, (1, 4, 4)))
    assert "3×8×10 in a; 1×4×4 in b" in cli("copy", "a", "b", "merged").err


@pytest.mark.parametrize("old_key", [b"00000007_old", b"old"])
def test_append_keeps_the_old_records_and_adds_behind_them(cli, backend, old_key):
    old = records(write_keyed("all", {old_key: b"old"}, backend))
    new = values(write_database("new", raw_datums(3)))
    for turn in (1, 2):
        report = cli("copy", "--json", "--append", "new", "all").json
        assert (report["backend"], report["copied"], report["count"]) == (backend, 3, 1 + 3 * turn)
        assert records("all")[:1] == old
        assert values("all")[1:] == new * turn


@pytest.mark.parametrize(
    ("key", "added"),
    [
        (b"0000000005", [b"0000000006", b"0000000007"]),
        (b"0000000005_a", [b"0000000006_a", b"0000000007_a"]),
        (b"9", [b"9_00000000_9", b"9_00000001_9"]),
        (b"cat", [b"cat_00000000_cat", b"cat_00000001_cat"]),
    ],
)
def test_keys_do_not_grow_with_each_append(cli, key, added):
    for name in ("new", "all"):
        write_keyed(name, {key: b"value"})
    for _ in added:
        cli("copy", "--append", "new", "all")
    assert keys("all") == [key, *added]


def test_append_keeps_the_permissions(cli, backend):
    write_database("new", raw_datums(1))
    for file in Path(write_database("all", raw_datums(1), backend)).iterdir():
        file.chmod(0o660)
    Path("all").chmod(0o2770)
    cli("copy", "--append", "new", "all")
    assert Path("all").stat().st_mode & 0o7777 == 0o2770
    assert {file.stat().st_mode & 0o7777 for file in Path("all").iterdir()} == {0o660}


def test_append_starts_a_database_and_keeps_keys_that_sort_behind(cli):
    write_database("a", raw_datums(6))
    assert "b does not exist" in cli("copy", "--append", "--range=:4", "a", "b").err
    assert cli("copy", "--append", "--range=4:", "a", "b").err == ""
    assert records("b") == records("a")


def test_shuffle_is_repeatable_on_either_backend_and_keeps_the_paths(cli, backend):
    write_keyed("a", {b"%08d_%d.jpg" % (i, i): b"%d" % i for i in range(10)}, backend)
    cli("copy", "--shuffle", "--seed=1", "a", "b")
    order = [2, 9, 6, 4, 0, 3, 1, 7, 8, 5]  # a seed means the same split in every release
    assert records("b") == [(b"%08d_%d.jpg" % (i, n), b"%d" % n) for i, n in enumerate(order)]


def test_shuffle_without_a_seed_tells_the_one_it_drew(cli):
    write_database("a", raw_datums(30))
    outcome = cli("copy", "--json", "--shuffle", "--range=:20", "a", "b")
    assert f"--seed {outcome.json['seed']}" in outcome.err
    cli("copy", "--shuffle", "--seed", outcome.json["seed"], "--range=:20", "a", "c")
    assert records("b") == records("c")


@pytest.mark.parametrize(("edge", "size"), [("17", 17), ("75%", 17), ("33.3%", 7)])
def test_one_seed_and_complementary_ranges_make_a_disjoint_split(cli, backend, edge, size):
    write_database("a", raw_datums(23), backend)
    cli("copy", "--shuffle", "--seed=5", f"--range=:{edge}", "a", "train")
    cli("copy", "--shuffle", "--seed=5", f"--range={edge}:", "a", "val")
    assert len(values("train")) == size
    assert values("train") != values("a")[:size]
    assert sorted(values("train") + values("val")) == sorted(values("a"))


@pytest.mark.parametrize(
    ("flags", "indices"),
    [
        (["--range=2:5"], [2, 3, 4]),
        (["--range=7:99"], [7, 8]),
        (["--limit=2"], [0, 1]),
        (["--limit", 10**30], range(9)),
        (["--range=50%:", "--limit=2"], [4, 5]),
        (["--labels=0,2"], [0, 2, 3, 5, 6, 8]),
        (["--labels=1", "--range=1:"], [4, 7]),
    ],
)
def test_a_subset_keeps_its_keys(cli, backend, flags, indices):
    everything = records(write_database("a", raw_datums(9), backend))
    cli("copy", *flags, "a", "b")
    assert records("b") == [everything[index] for index in indices]


def test_labels_shuffle_and_several_sources_together(cli):
    write_database("a", raw_datums(9))
    write_database("b", raw_datums(9, seed=1), "leveldb")
    cli("copy", "--labels=1", "--shuffle", "--seed=0", "a", "b", "c")
    assert sorted(values("c")) == sorted(values("a")[1::3] + values("b")[1::3])
    assert {datum.label for datum in datums("c")} == {1}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--range=9:", "a"], 1, "no records to copy"),
        (["empty"], 1, "no records to copy"),
        (["--labels=1,7", "a"], 1, "No record has the label 7"),
        (["--labels=1,7", "--limit=2", "a"], 1, "No record has the label 7"),
        (["--labels=1", "text"], 1, "text: record '00000000': not a Datum"),
        (["a", "typo"], 1, "typo does not exist"),
        (["--range=5", "a"], 2, "START:STOP"),
        (["--append", "--overwrite", "a"], 2, "exclude each other"),
    ],
)
def test_a_refusal_leaves_nothing(cli, arguments, status, message):
    for name, content in (("a", raw_datums(9)), ("text", [b"text"]), ("empty", [])):
        write_database(name, content)
    assert message in cli("copy", *arguments, "b", status=status).err
    assert sorted(path.name for path in Path().iterdir()) == ["a", "empty", "text"]


def test_shards_merge_into_the_records_of_a_single_run(cli, backend):
    shards = convert_whole_and_in_shards(cli, backend)
    cli("copy", "shards", "from_folder")
    cli("copy", *reversed(shards), "one_by_one")
    assert records("from_folder") == records("one_by_one") == records("whole")
    for source in ("shards", "whole"):
        cli("copy", "--shuffle", "--seed=2", source, f"{source}_shuffled")
    assert records("shards_shuffled") == records("whole_shuffled")


def test_shards_that_are_missing_given_twice_or_foreign(cli):
    foreign = convert_whole_and_in_shards(cli, seed=2, shards="others")
    first, second, third = convert_whole_and_in_shards(cli)
    for sources, message in (
        ([first, third], "Shard 1/3 is missing"),
        ([first], "Shards 1/3, 2/3 are missing"),
        ([first, second, second, third], "Shard 1/3 is given twice"),
        (["shards", third], "Shard 2/3 is given twice"),
        ([first, foreign[1], third], "different conversions"),
    ):
        assert message in cli("copy", *sources, "merged", status=1).err
    assert "holds shards" in cli("copy", "--append", "whole", "shards", status=1).err
    assert cli("copy", "--json", "shards", "others", "both").json["count"] == 22
    shutil.rmtree(second)
    assert "--partial" in cli("copy", "shards", "merged", status=1).err
    assert "Shard 1/3 is missing" in cli("copy", "--partial", "shards", "merged").err
    assert records("merged") == records(first) + records(third)


@pytest.mark.caffe
@pytest.mark.parametrize("flags", [(), ("--shuffle",)])
def test_caffe_reads_a_copy(cli, reference, backend, flags):
    write_database("a", raw_datums(40))
    cli("copy", "--backend", backend, *flags, "a", "b")
    reference("compute_image_mean", "a", "a.binaryproto")
    reference("compute_image_mean", "--backend", backend, "b", "b.binaryproto")
    assert Path("a.binaryproto").read_bytes() == Path("b.binaryproto").read_bytes()


def test_an_append_to_an_empty_database(cli):
    write_database("empty", [])
    write_database("two", raw_datums(2))
    assert cli("copy", "--json", "--append", "two", "empty").json["count"] == 2


@pytest.mark.parametrize("flags", [(), ("--shuffle",)])
def test_a_bad_record_among_several_sources_is_named(cli, flags):
    write_database("a", raw_datums(2))
    write_database("b", [*raw_datums(1), b"no Datum"])
    assert "b: record '00000001'" in cli("copy", *flags, "--gray", "a", "b", "out", status=1).err
