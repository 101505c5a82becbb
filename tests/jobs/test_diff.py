import json

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import io, proto
from tests.jobs.samples import annotated, encoded, write_keyed
from tests.support import picture, raw_datums, write_database


def datum(*values, label=0, dtype=np.uint8):
    return io.array_to_datum(np.array([[values]], dtype), label=label)


def test_equal_databases_across_backends(cli):
    write_database("a", [*raw_datums(5), b"text"])
    write_database("b", [*raw_datums(5), b"text"], "leveldb")
    assert cli("diff", "a", "b").out == "The same 6 records in both.\n"
    assert cli("diff", "--quiet", "a", "b").out == ""
    assert cli("diff", "--json", "a", "b").json["equal"]


def test_missing_added_and_changed(cli, backend):
    write_keyed("a", {b"1": datum(1), b"2": datum(2), b"3": datum(3, 250), b"5": datum(5)})
    write_keyed("b", {b"0": datum(0), b"1": datum(1), b"3": datum(9, 0, label=1)}, backend)
    report = cli("diff", "--json", "a", "b", status=1).json
    counts = [report[name] for name in ("equal", "same", "missing", "added", "changed")]
    assert (counts, report["max_pixel_difference"]) == ([False, 1, 2, 1, 1], 250)
    assert cli("diff", "a", "b", status=1).out.splitlines() == [
        "missing  2",
        "missing  5",
        "added    0",
        "changed  3  label 0 -> 1, pixels differ by up to 250",
        "1 the same, 2 missing, 1 added, 1 changed.",
        "The largest pixel difference is 250.",
    ]


def recompressed(seed):
    file = cv2.imencode(".png", picture(seed), [cv2.IMWRITE_PNG_COMPRESSION, 0])[1]
    return proto.Datum(data=file.tobytes(), label=0, encoded=True)


@pytest.mark.parametrize(
    ("first", "second", "change"),
    [
        (datum(1), datum(1, label=2), "label 0 -> 2"),
        (datum(1), datum(1, 1), "shape 1×1×1 -> 1×1×2"),
        (datum(0), datum(255), "pixels differ by up to 255"),
        (encoded(1), encoded(1, height=32, width=24), "shape 3×24×32 -> 3×32×24"),
        (encoded(1), io.image_to_datum(picture(1), label=0), "format png -> raw"),
        (encoded(1), recompressed(1), "the same pixels, but another encoded file"),
        (annotated(encoded(1)), annotated(encoded(1), 2), "the same pixels, but other annotations"),
        (datum(np.nan, 1, dtype=float), datum(np.nan, 1.5, dtype=float), "differ by up to 0.5"),
        (datum(np.nan, dtype=float), datum(1, dtype=float), "differ by up to inf"),
        (datum(1), b"text", "cannot be compared as images (not a Datum: it does not parse)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_changed(cli, first, second, change):
    write_database("a", [first])
    write_database("b", [second])
    status, key, found = cli("diff", "--list", "a", "b", status=1).out.rstrip("\n").split("\t")
    assert (status, key) == ("changed", "00000000")
    assert found.endswith(change)
    assert cli("diff", "--json", "a", "b", status=1).json["changed"] == 1


def test_a_default_that_older_writers_leave_out_is_no_change(cli):
    write_database("a", [datum(7)])
    write_database("b", [proto.Datum(channels=1, height=1, width=1, data=b"\7")])
    assert cli("diff", "--json", "a", "b").json["same"] == 1


def test_by_index_ignores_the_keys(cli):
    write_keyed("a", {b"a": datum(1), b"b": datum(2)})
    write_keyed("b", {b"x": datum(1), b"y": datum(2)})
    write_keyed("longer", {b"x": datum(1), b"y": datum(2), b"z\x1b": datum(3)})
    assert "--by_index" in cli("diff", "a", "b", status=1).out
    cli("diff", "--by_index", "a", "b")
    assert cli("diff", "--by_index", "a", "longer", status=1).out.startswith("added    z\\x1b\n")


def test_the_first_differences_are_shown_and_list_has_all_in_order(cli):
    write_database("a", [datum(0)] * 2500)
    write_database("b", [datum(1)] * 2500)
    assert "and 2,490 more" in cli("diff", "a", "b", status=1).out
    lines = cli("diff", "--list", "--json", "--jobs=2", "a", "b", status=1).out.splitlines()
    assert [json.loads(line)["key"] for line in lines] == [f"{i:08d}" for i in range(2500)]


@pytest.mark.parametrize("by_index", [False, True])
def test_differences_are_found_among_chunks_that_are_equal(by_index, backend):
    datums = raw_datums(900, (3, 40, 40))
    write_database("a", datums)
    datums[300].label = 7
    datums[600] = raw_datums(1, (3, 80, 80))[0]  # behind which the chunks end at other records
    write_database("b", datums[:-1], backend)
    report = caffetools.diff("a", "b", by_index=by_index)
    assert (report.same, report.changed, report.missing, report.added) == (897, 2, 1, 0)


def numbered(*paths_and_values):
    return {
        b"%08d_%b" % (n, path): datum(value) for n, (path, value) in enumerate(paths_and_values)
    }


def test_by_path_pairs_records_whatever_their_numbers(cli, backend):
    write_keyed("a", numbered((b"x", 1), (b"twice", 2), (b"gone", 3), (b"twice", 4), (b"y", 5)))
    in_b = (b"new", 0), (b"y", 6), (b"twice", 2), (b"x", 1), (b"twice", 4), (b"twice", 7)
    write_keyed("b", numbered(*in_b), backend)
    assert "--by_path" in cli("diff", "a", "b", status=1).out
    report = caffetools.diff("a", "b", by_path=True)
    assert report.same == 3
    assert [(change.status, change.key) for change in report.differences] == [
        ("missing", "00000002_gone"),
        ("added", "00000000_new"),
        ("added", "00000005_twice"),
        ("changed", "00000004_y"),
    ]


def test_by_path_finds_a_shuffled_copy_equal_and_needs_paths(cli):
    write_keyed("a", numbered(*((b"%d.png" % n, n) for n in range(20))))
    cli("copy", "--shuffle", "--seed=1", "a", "b")
    assert cli("diff", "--by_path", "--json", "a", "b").json["same"] == 20
    write_keyed("plain", {b"00000000": datum(0)})
    assert "only numbers" in cli("diff", "--by_path", "a", "plain", status=1).err
    cli("diff", "--by_path", "--by_index", "a", "b", status=2)
