"""Problems by name, --strict and --allow."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import caffetools
from caffetools import io
from caffetools._analysis.problems import PROBLEMS
from tests.jobs.scenes import detection, mask, raw, scene
from tests.support import raw_datums, write_database


def test_strict_fails_on_each_kind_that_is_not_allowed(cli):
    write_database("db", [raw(scene(0), 1), raw(scene(0), 2), raw(scene(1, 20, 30), 1)])
    report = cli("inspect", "--json", "--verify", "db").json
    names = ["mixed_shapes", "labels_not_from_zero", "conflicting_labels", "duplicates"]
    assert report["problem_names"] == names
    assert len(report["problems"]) == len(names)
    strict = ("inspect", "--verify", "--strict", "db")
    assert ", ".join(names) in cli(*strict, status=1).err
    allowed = ("--allow=mixed_shapes,duplicates", "--allow=labels-not-from-zero")
    assert "problems: conflicting_labels." in cli(*strict, *allowed, status=1).err
    assert cli(*strict, *allowed, "--allow=conflicting_labels").err == ""
    assert not caffetools.inspect("db", strict=True, allow=names).failures
    assert caffetools.inspect("db", strict=True, allow="mixed_shapes").failures


def test_strict_covers_lists_and_means(cli):
    Path("list.txt").write_text("a.jpg 0\nb.jpg 1\na.jpg 1\n")
    np.save("mean.npy", np.full((3, 2, 2), np.nan))
    io.write_mean("sound.npy", np.zeros((3, 8, 8)))
    error = cli("inspect", "--strict", "list.txt", status=1).err
    assert "conflicting_labels, repeated_paths" in error
    assert "bad_mean" in cli("inspect", "--strict", "mean.npy", status=1).err
    cli("inspect", "--strict", "sound.npy")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--allow=duplicates"], "needs --strict"),
        (["--strict", "--allow=duplicate"], "Did you mean duplicates?"),
        (["--strict", "--list"], "does not apply"),
    ],
)
def test_wrong_uses_of_strict(cli, flags, reason):
    write_database("db", raw_datums(3))
    assert reason in cli("inspect", *flags, "db", status=2).err


def test_every_problem_that_is_noted_can_be_allowed():
    package = Path(caffetools.__file__).parent
    files = [package / f"_analysis/{name}.py" for name in ("findings", "summary", "contents")]
    names = {n for file in files for n in re.findall(r'Problem\(\s*"(\w+)"', file.read_text())}
    assert len(names) > 15
    assert names <= PROBLEMS.keys()


def test_expect_classes_explains_the_background(cli):
    write_database("db", [detection(scene(n), (n, 0.1, 0.1, 0.5, 0.5)) for n in (1, 2, 3)])
    error = cli("inspect", "--expect_classes=3", "db", status=1).err
    assert "background" in error
    assert "--expect_classes 4" in error
    cli("inspect", "--expect_classes=4", "db")


def test_a_named_class_without_a_record_is_a_problem():
    write_database("db", raw_datums(6))
    Path("names.txt").write_text("cat\ndog\nfox\nowl\n")
    report = caffetools.inspect("db", labels_file="names.txt")
    assert report.problems == ["Named classes with no record: 1 (3 owl)."]
    assert caffetools.inspect("db", labels_file="names.txt", limit=3).problems == []


def test_a_leak_counts_records_as_clean_does():
    write_database("train", [raw(scene(seed)) for seed in (0, 1, 2, 2, 3)])
    write_database("val", [raw(scene(seed)) for seed in (0, 1, 2)])
    (failure,) = caffetools.inspect("train", disjoint_from="val").failures
    assert "train and val: 4 (" in failure
    assert caffetools.clean("train", disjoint_from="val", dry_run=True).removed["leak"] == 4


def test_one_damaged_or_misfit_mask_is_named_and_the_rest_count():
    write_database("db", [raw(scene(seed)) for seed in range(4)])
    write_database("masks", [b"text", raw(mask(0, 1)), raw(mask(0, 2, width=64)), raw(mask(0, 1))])
    report = caffetools.inspect("db", label_db="masks")
    assert list(report.mask_classes) == [0, 1, 2]
    assert report.problem_names == ["bad_targets", "mask_sizes"]
    assert "1 (00000002: 96×64 for 96×128)" in report.problems[1]


def test_numbers_in_a_label_database_are_no_class(cli):
    write_database("db", [raw(scene(seed)) for seed in range(2)])
    rows = np.array([[0.5, 7], [1.5, -2]], "f").reshape(2, 2, 1, 1)
    write_database("numbers", [io.array_to_datum(row, label=0) for row in rows])
    text = cli("inspect", "--label_db=numbers", "db").out
    assert "0.5 to 1.5, -2 to 7" in text
    assert "class" not in text
    assert "problems  none" in text


def test_a_listed_mask_fits_its_upright_image_and_a_cut_one_is_named():
    exif = Image.Exif()
    exif[274] = 6  # to be turned by a quarter
    Image.fromarray(scene(0, 128, 96)).save("a.jpg", exif=exif)
    cv2.imwrite("m.png", mask(0, 1))
    Path("cut.png").write_bytes(Path("m.png").read_bytes()[:-60])
    Path("list.txt").write_text("a.jpg m.png\na.jpg cut.png\n")
    report = caffetools.inspect("list.txt", sheet="s.png")
    assert (list(report.mask_classes), report.problem_names) == ([0, 1], ["bad_targets"])
