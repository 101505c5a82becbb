"""Cleaning a dataset."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import io, proto
from caffetools._analysis import groups
from tests.jobs.samples import write_keyed
from tests.jobs.scenes import detection, halved, jpeg, mask, raw, scene
from tests.support import datums, raw_datums, records, snapshot, write_database

A, B, C, D, E = map(scene, range(5))


def table(path):
    with open(path, newline="", encoding="utf-8", errors="surrogateescape") as file:
        return list(csv.reader(file))


def kept(path):
    return [int(key[:8]) for key, _ in records(path)]


def write_dirty(backend="lmdb"):
    truncated = proto.Datum(data=jpeg(E).data[:2000], encoded=True)
    with_unknown_field = raw(A).SerializeToString() + b"\x78\1"
    copies = [with_unknown_field, raw(A), jpeg(halved(A)), raw(B), raw(B, 1)]
    write_database("db", [*copies, jpeg(C), truncated, b"text", raw(D, 1), raw(E)], backend)
    write_database("val", [raw(halved(C))])


def test_by_default_bad_records_and_exact_copies_go(cli, backend):
    write_dirty(backend)
    before = snapshot("db")
    text = cli("clean", "db", "out").out
    assert f"Kept 5 of 10 records in out ({backend})." in text
    assert "00000003 (label 0), 00000004 (label 1)" in text
    assert records("out") == [records("db")[index] for index in (0, 2, 5, 8, 9)]
    assert snapshot("db") == before
    assert cli("inspect", "--json", "--verify", "out").json["identical"] == []
    assert "--overwrite" in cli("clean", "db", "out", status=1).err


def test_each_reject_has_its_reason_and_inspect_then_passes(cli):
    write_dirty()
    Path("drop.txt").write_text("00000008\n")
    flags = ("--similar", "--disjoint_from=val")
    report = cli(
        "clean", "--json", *flags, "--exclude=drop.txt", "--rejects=r.csv", "db", "out"
    ).json
    assert table("r.csv") == [
        ["key", "label", "reason", "detail"],
        ["00000001", "0", "duplicate", "identical to 00000000"],
        ["00000002", "0", "similar", "looks like 00000000"],
        ["00000003", "0", "conflict", "the labels differ in the group of 00000003"],
        ["00000004", "1", "conflict", "the labels differ in the group of 00000003"],
        ["00000005", "0", "leak", "in val as 00000000"],
        ["00000006", "0", "bad", "truncated JPEG"],
        ["00000007", "", "bad", "not a Datum: it does not parse"],
        ["00000008", "1", "excluded", "listed in --exclude"],
    ]
    assert (report["count"], report["kept"], sum(report["removed"].values())) == (10, 2, 8)
    assert kept("out") == [0, 9]
    assert cli("inspect", "--json", "--verify", *flags, "out").json["similar"] == []


def test_a_dry_run_writes_only_its_rejects_which_can_be_excluded_later(cli):
    write_dirty()
    assert (
        "Would keep 4 of 10"
        in cli("clean", "--dry_run", "--similar", "--rejects=r.csv", "db", "out").out
    )
    assert not Path("out").exists()
    assert caffetools.clean("db", "out", exclude="r.csv").removed["excluded"] == 6
    assert kept("out") == [0, 5, 8, 9]


def test_excluding_the_wrong_label_saves_the_image():
    write_database("db", [raw(B, 1), raw(B), raw(A)])
    Path("drop.txt").write_text("0\n")
    assert caffetools.clean("db", "out", exclude="drop.txt").conflicts == []
    assert kept("out") == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "00000001_b c.jpg\n",
        "\ufeff# wrong\r\n\r\n  b c.jpg  \r\n",
        '"b c.jpg",\n',
        "1",
        "Review\nwhy,key\nblurred,b c.jpg\n",
        "00000001_b c.jpg\t1\t3x8x10\t251\n",
        'Key;why\n"00000001_b c.jpg";blurred\n',
    ],
)
def test_keys_to_exclude_as_people_write_them(text):
    keys = [b"00000000_a.jpg", b"00000001_b c.jpg", b"00000002_1.jpg"]
    write_keyed("db", dict(zip(keys, raw_datums(3), strict=True)))
    Path("drop.txt").write_bytes(text.encode())
    caffetools.clean("db", "out", exclude="drop.txt")
    assert kept("out") == [0, 2]


def test_keys_that_are_not_there(cli):
    write_database("db", raw_datums(3))
    Path("drop.txt").write_text("typo\n")
    assert "'typo'" in cli("clean", "--exclude=drop.txt", "db", "out", status=1).err
    Path("drop.txt").write_text("typo\n2\n")
    assert "Warning: db lacks" in cli("clean", "--exclude=drop.txt", "db", "out").err


def test_keys_stay_text_in_the_table_and_come_back():
    keys = [b"!first", b"'quoted", b"+1", b'=cmd|"x",y', b"@a\nb", b"\xff"]
    write_keyed("db", dict.fromkeys(keys, raw(A)))
    caffetools.clean("db", dry_run=True, rejects="r.csv")
    expected = ["''quoted", "'+1", '\'=cmd|"x",y', "'@a\nb", "\udcff"]
    assert [row[0] for row in table("r.csv")[1:]] == expected
    assert caffetools.clean("db", dry_run=True, exclude="r.csv").removed["excluded"] == 5


def test_a_label_database_stays_aligned_and_decides_conflicts(cli):
    write_database("db", [raw(A), raw(B), jpeg(halved(A)), raw(B), raw(C), raw(D)])
    masks = [mask(0, 1), mask(0, 2), mask(0, 1, height=48, width=64), mask(2, 0)]
    write_database("masks", [*map(raw, masks), b"text", raw(mask(3))], "leveldb")
    report = caffetools.clean("db", "out", similar=True, label_db="masks", label_dest="out_masks")
    assert {k: n for k, n in report.removed.items() if n} == {"bad": 1, "conflict": 2, "similar": 1}
    assert kept("out") == [0, 5]
    assert records("out_masks") == [records("masks")[index] for index in (0, 5)]
    assert "pair up" in cli("clean", "--dry_run", "db").err
    write_database("short", [raw(mask(0))])
    error = cli("clean", "--label_db=short", "--label_dest=b", "db", "a", status=1).err
    assert "do not pair up" in error
    assert not Path("a").exists()


def test_numbers_in_a_label_database_have_to_be_equal():
    write_database("db", [raw(A), raw(A), raw(B), raw(B)])
    values = [np.full((2, 1, 1), value, "f") for value in (0.5, 0.5, 0.5, 0.51)]
    write_database("labels", map(io.array_to_datum, values))
    caffetools.clean("db", "out", label_db="labels", label_dest="out_labels")
    assert kept("out") == kept("out_labels") == [0]


def test_boxes_take_the_place_of_labels():
    cat, dog = (1, 0.1, 0.1, 0.5, 0.5), (2, 0.1, 0.1, 0.5, 0.5)
    write_database(
        "db", [detection(A, cat), detection(A, cat), detection(B, cat), detection(B, dog)]
    )
    caffetools.clean("db", "out")
    assert records("out") == records("db")[:1]


def test_what_a_removal_brings_to_light_goes_too(monkeypatch):
    monkeypatch.setattr(groups, "_ORDERS", 1)
    monkeypatch.setattr(groups, "_NEIGHBOURS", 1)
    join = groups.join_groups
    monkeypatch.setattr(groups, "join_groups", lambda so_far, pairs: join(so_far, pairs[:, :1]))
    write_database("db", [raw(A), jpeg(A), raw(B), jpeg(B)])
    assert len(caffetools.inspect("db", similar=True).similar) == 1
    assert caffetools.clean("db", "out", similar=True).removed["similar"] == 2
    assert caffetools.inspect("out", similar=True).similar == []


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.parquet", "a.tar"])
def test_other_formats_are_cleaned_and_pictured(name):
    write_database("db", [raw(A), raw(B, 1), raw(A // 2 + 40), raw(C), raw(B, 1)])
    caffetools.copy("db", name)
    report = caffetools.clean(name, f"clean_{name}", similar=True)
    assert (report.removed["duplicate"], report.removed["similar"]) == (1, 1)
    assert caffetools.inspect(f"clean_{name}", similar=True, html="r.html").similar == []
    caffetools.copy(f"clean_{name}", "back")
    np.testing.assert_array_equal(list(map(io.datum_to_image, datums("back"))), [A, B, C])


def test_a_folder_gives_a_database_of_its_files():
    Path("photos/a").mkdir(parents=True)
    for name, image in (("0", A), ("1", A), ("2", B)):
        cv2.imwrite(f"photos/a/{name}.png", image)
    Path("photos/a/3.png").write_bytes(b"")
    assert caffetools.clean("photos", "out").kept == 2
    caffetools.copy("photos", "all", max_errors=1)
    assert records("out") == records("all")[::2]


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("db", 2, "Name a DEST"),
        ("--overwrite db db", 2, "would replace the input"),
        ("--overwrite --disjoint_from=val db val", 2, "would replace the input"),
        ("--label_db=val db out", 2, "needs --label_dest"),
        ("--label_dest=x db out", 2, "needs --label_db"),
        ("--disjoint_from=db db out", 1, "No record of db would be left (bad 2, leak 8)"),
    ],
)
def test_refusals_leave_everything_as_it_was(cli, arguments, status, reason):
    write_dirty()
    before = snapshot(".")
    assert reason in cli("clean", *arguments.split(), status=status).err
    assert snapshot(".") == before


def test_a_text_recognition_dataset_does_not_lose_its_texts(cli):
    write_keyed("db", {b"image-1": jpeg(A).data, b"label-1": b"STOP", b"num-samples": b"1"})
    assert "CRNN's layout" in cli("clean", "db", "out", status=1).err
    assert not Path("out").exists()


def test_listed_keys_are_excluded_also_where_the_list_spells_them_out(cli):
    keys = [b"0_caf\xe9.jpg", b"1_a\tb", b"2_dir\\train\\x41.jpg", "3_\u202e".encode()]
    write_keyed("db", dict(zip(keys, raw_datums(4), strict=True)))
    Path("drop.txt").write_text(cli("inspect", "--list", "db").out)
    assert caffetools.clean("db", dry_run=True, exclude="drop.txt").removed["excluded"] == 4


def test_pictures_of_cifar_get_the_warning_that_copy_gives(cli):
    write_database("cifar10_test_lmdb", raw_datums(2))
    assert "is RGB" in cli("clean", "cifar10_test_lmdb", "a.tar").err


def test_keys_with_line_breaks_are_excluded_by_our_own_table():
    keys = [b"a", b"b\rc", b"d\r\n\ne", b"f\n# g", b"\rh"]
    with caffetools.db.Writer("db") as writer:
        for key in sorted(keys):
            writer.put(key, raw(A).SerializeToString())
    caffetools.clean("db", dry_run=True, rejects="r.csv")
    assert caffetools.clean("db", dry_run=True, exclude="r.csv").removed["excluded"] == 4


@pytest.mark.parametrize("labels", [("1", "2", "1", "3"), ("0.5 1", "2 2", "0.5 1", "3 3")])
def test_a_list_gives_a_list(labels):
    for name, image in (("a b", A), ("b", B), ("again", A)):
        cv2.imwrite(f"{name}.png", image)
    names = ["a b.png", "b.png", "again.png", "missing.png"]
    lines = [f"{name} {label}\n" for name, label in zip(names, labels, strict=True)]
    Path("list.txt").write_text("".join(lines))
    assert caffetools.clean("list.txt", "clean.txt").backend == "list"
    assert Path("clean.txt").read_text() == "".join(lines[:2])
    with pytest.raises(caffetools.CaffeToolsError, match="--overwrite"):
        caffetools.clean("list.txt", "clean.txt")


def test_copies_in_a_list_conflict_by_their_numbers():
    for name, image in (("a", A), ("b", B), ("again", A)):
        cv2.imwrite(f"{name}.png", image)
    Path("list.txt").write_text("a.png 0.5\nb.png 1.5\nagain.png 9.5\n")
    assert caffetools.clean("list.txt", "clean.txt").removed["conflict"] == 2
