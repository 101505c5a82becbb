"""The checks that make inspect exit with 1."""

from pathlib import Path

import numpy as np
import pytest

from caffetools import io, proto
from tests.jobs.samples import encoded, image_file
from tests.support import picture, raw_datums, run_program, write_database


def test_expectations_that_are_met(cli):
    write_database("db", raw_datums(6))
    checks = ("--expect_count=6", "--expect_shape=3,8,10", "--expect_classes=3", "--verify")
    assert cli("inspect", *checks, "db").err == ""


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("--expect_count=5", "Expected a count of 5, but it is 6."),
        ("--expect_count=0", "Expected a count of 0, but it is 6."),
        ("--expect_shape=3,10,8", "Expected the shape 3×10×8, but found 3×8×10 (6)."),
        (
            "--expect_classes=4",
            "Expected 4 classes, labelled 0 to 3, but found 3, labelled 0 to 2.",
        ),
    ],
)
def test_an_unmet_expectation_gives_its_reason(cli, check, reason):
    write_database("db", raw_datums(6))
    outcome = cli("inspect", "--json", check, "db", status=1)
    assert outcome.json["failures"] == [reason]
    assert outcome.err == f"Error: {reason}\n"


def test_one_odd_record_breaks_an_expectation(cli):
    write_database("odd_shape", [*raw_datums(300), *raw_datums(1, (3, 10, 8))])
    write_database("no_datum", [*raw_datums(3), b"text"])
    write_database("from_one", raw_datums(3)[1:])
    assert "3×10×8 (1)" in cli("inspect", "--expect_shape=3,8,10", "odd_shape", status=1).err
    assert "no image (1)" in cli("inspect", "--expect_shape=3,8,10", "no_datum", status=1).err
    assert "labelled 1 to 2" in cli("inspect", "--expect_classes=2", "from_one", status=1).err


def test_verify_names_each_bad_key_and_no_codec_speaks():
    jpeg = image_file(1, "jpg", height=96, width=96)
    scrambled = jpeg[:1500] + b"\xff\xd3" * 10 + jpeg[1520:]
    files = [jpeg, jpeg[:1500], scrambled, image_file(2)[:200], b"text"]
    nan = io.array_to_datum(np.full((1, 2, 2), np.nan), label=0)
    write_database("db", [*(proto.Datum(data=file, encoded=True) for file in files), nan])
    done = run_program("caffetools", "inspect", "--verify", "--jobs=2", "db")
    assert (done.returncode, done.stderr) == (1, "Error: Bad records: 5 of 6.\n")
    causes = ["truncated JPEG", "damaged (Corrupt JPEG", "damaged or", "not an image", "holds NaN"]
    for index, cause in enumerate(causes, 1):
        assert f"{index:08d}: {cause}" in done.stdout


def test_verify_reports_identical_images_with_conflicts_first(cli, backend):
    raw = io.image_to_datum(picture(2), label=1)
    turned = io.array_to_datum(io.datum_to_array(raw).reshape(3, 32, 24), label=1)
    write_database("db", [encoded(1), encoded(2), encoded(1), raw, turned, encoded(3)], backend)
    report = cli("inspect", "--json", "--verify", "db").json
    assert report["identical"] == [
        {"keys": ["00000001", "00000003"], "labels": [0, 1], "conflicts": True},
        {"keys": ["00000000", "00000002"], "labels": [0, 0], "conflicts": False},
    ]
    assert "Images that appear under different labels: 1." in report["problems"]
    assert "00000001 (label 0), 00000003 (label 1)" in cli("inspect", "--verify", "db").out


def test_small_raw_records_match_their_encoded_twins(cli):
    write_database("raw", [io.image_to_datum(picture(seed), label=0) for seed in (0, 1, 0, 2)])
    write_database("png", [encoded(2)])
    report = cli("inspect", "--json", "--verify", "--disjoint_from=png", "raw", status=1).json
    assert report["identical"] == [
        {"keys": ["00000000", "00000002"], "labels": [0, 0], "conflicts": False}
    ]
    assert report["shared"] == {"png": [["00000003", "00000000"]]}


def test_floats_match_bytes_and_three_equal_planes_match_one(cli):
    colour, gray = picture(1).transpose(2, 0, 1), picture(2, channels=1).reshape(1, 24, 32)
    floats = colour.astype(np.float32)
    arrays = [floats + 0.5, floats + 256, floats, gray.repeat(3, 0)]
    write_database("a", [io.array_to_datum(array, label=0) for array in arrays])
    write_database("b", [io.array_to_datum(colour, label=0), encoded(2, channels=1)])
    report = cli("inspect", "--json", "--verify", "--disjoint_from=b", "a", status=1).json
    assert report["shared"] == {"b": [["00000002", "00000000"], ["00000003", "00000001"]]}
    assert report["identical"] == []


def test_disjoint_from_warns_when_it_cannot_fail(cli):
    for name, shape in (("a", (3, 8, 10)), ("gray", (1, 8, 10)), ("small", (3, 4, 5))):
        write_database(name, raw_datums(2, shape))
    assert cli("inspect", "a", "--disjoint_from=gray").err == ""
    assert "share no height×width" in cli("inspect", "a", "--disjoint_from=small").err


def test_a_report_counts_all_but_names_only_so_many(cli, monkeypatch):
    modules = (
        "_analysis.surveying",
        "_analysis.copies",
        "_jobs.inspect.copies",
        "_jobs.inspect.files",
    )
    for module in modules:
        monkeypatch.setattr(f"caffetools.{module}.MOST_NAMED", 2)
    write_database("db", [*raw_datums(3) * 2, *[b"text"] * 3])
    Path("list.txt").write_text("a.jpg 0\nb.jpg 1\nc.jpg 2\n" * 2)
    report = cli("inspect", "--json", "--verify", "--disjoint_from=db", "db", status=1).json
    assert len(report["bad"]) == len(report["shared"]["db"]) == 2 * len(report["identical"]) == 2
    assert "Records that repeat an earlier image: 3." in report["problems"]
    assert [failure.split(": ")[1][0] for failure in report["failures"]] == ["3", "6"]
    report = cli("inspect", "--json", "--root=.", "list.txt").json
    assert len(report["repeated"]) == len(report["missing"]) == 2
    assert "more than once: 3. Missing files: 6." in " ".join(report["problems"])


def test_disjoint_from_compares_images_and_not_keys_labels_or_formats(cli):
    write_database("train", [encoded(seed) for seed in range(4)])
    write_database("clean", [encoded(seed) for seed in range(4, 8)], "leveldb")
    write_database("leaky", [encoded(9), io.image_to_datum(picture(2), label=5)], "leveldb")
    assert "disjoint  from clean" in cli("inspect", "train", "--disjoint_from=clean").out
    both = ("--disjoint_from=clean", "--disjoint_from=leaky")
    outcome = cli("inspect", "--json", "train", *both, status=1)
    assert outcome.json["shared"] == {"clean": [], "leaky": [["00000002", "00000001"]]}
    assert "Images in both train and leaky: 1 (00000002 = 00000001)." in outcome.err
    assert "train and train: 4" in cli("inspect", "train", "--disjoint_from=train", status=1).err


def test_a_database_without_images_proves_nothing_disjoint(cli):
    write_database("train", raw_datums(2))
    write_database("text", [b"text"])
    outcome = cli("inspect", "train", "--disjoint_from=text", status=1)
    assert "text holds no image to compare" in outcome.err
    assert "disjoint" not in outcome.out


@pytest.mark.parametrize(
    "arguments",
    [
        ("db", "--list", "--verify"),
        ("db", "--index=0", "--expect_count=1"),
        ("db", "--index=0", "--key=0"),
        ("db", "--limit=1", "--expect_count=1"),
        ("db", "--limit=1", "--expect_classes=1"),
        ("db", "--limit=1", "--expect_shape=3,8,10"),
        ("db", "--limit=1", "--disjoint_from=db"),
        ("db", "--root=."),
        ("db", "--sheet_count=3"),
        ("db", "--sheet=sheet.txt"),
        ("db", "--expect_shape=3,8"),
        ("mean.npy", "--expect_count=1"),
        ("mean.npy", "--verify"),
    ],
)
def test_a_flag_that_would_be_ignored_is_wrong_usage(cli, arguments):
    write_database("db", raw_datums(2))
    io.write_mean("mean.npy", np.zeros((3, 2, 2)))
    Path("list.txt").write_text("a.jpg 0\n")
    assert cli("inspect", *arguments, status=2).out == ""
