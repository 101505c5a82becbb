"""inspect on mean files and image lists."""

from pathlib import Path

import numpy as np
import pytest

from caffetools import io, proto
from tests.jobs.samples import write_files
from tests.support import run_program, write_database


@pytest.mark.parametrize("name", ["mean.binaryproto", "mean.npy", "mean.png", "no_extension"])
def test_a_mean(cli, name):
    io.write_mean(name, np.arange(24).reshape(3, 2, 4))
    assert cli("inspect", "--json", "--expect_shape=3,2,4", name).json == {
        "kind": "mean",
        "shape": [3, 2, 4],
        "min": 0,
        "max": 23,
        "mean": [3.5, 11.5, 19.5],
        "problems": [],
        "problem_names": [],
        "failures": [],
    }
    outcome = cli("inspect", "--expect_shape=3,4,2", name, status=1)
    assert "0 to 23" in outcome.out
    assert "but found 3×2×4" in outcome.err


def test_a_mean_with_wrong_dims_gets_its_diagnosis(cli):
    blob = proto.BlobProto(channels=3, height=3, width=8, data=[127.5] * 192)
    io.write_proto_binary("mean.binaryproto", blob)
    error = cli("inspect", "mean.binaryproto", status=1).err
    assert "dims are 0×3×3×8, but it holds 192 values, which would fit 1×3×8×8" in error


def test_a_mean_with_nan_or_its_channels_last(cli):
    np.save("mean.npy", np.full((8, 8, 3), np.nan))
    report = cli("inspect", "--json", "mean.npy").json
    assert report["min"] is None
    assert "NaN" in report["problems"][0]
    assert "--channels_last" in report["problems"][1]


def test_a_list(cli):
    write_files("root", ["a.jpg", "sub/b.jpg"])
    Path("list.txt").write_text("a.jpg 0\nsub/b.jpg 1\n\n./a.jpg 0\nsub\\b.jpg 2\ngone.jpg 1\n")
    report = cli("inspect", "--json", "--root=root", "list.txt").json
    assert (report["kind"], report["count"]) == ("list", 5)
    assert report["labels"] == {"0": 2, "1": 2, "2": 1}
    assert report["repeated"] == [
        {"path": "sub/b.jpg", "lines": [2, 5], "conflicts": True},
        {"path": "a.jpg", "lines": [1, 4], "conflicts": False},
    ]
    assert report["missing"] == [{"path": "gone.jpg", "line": 6}]
    text = cli("inspect", "--root=root", "list.txt").out
    assert "gone.jpg (line 6)" in text
    assert "looked for at root/gone.jpg" in text
    assert cli("inspect", "--json", "list.txt").json["missing"] is None
    cli("inspect", "--expect_count=5", "--expect_classes=3", "list.txt")
    assert "it is 5" in cli("inspect", "--expect_count=6", "list.txt", status=1).err


@pytest.mark.parametrize(
    ("label", "kind"),
    [("", "none"), ("0.85", "numbers"), ("1 0 1", "numbers"), ("m.png", "mask"), ("dog", "class")],
)
def test_the_kind_of_label(cli, label, kind):
    Path("list.txt").write_text(f"a.jpg {label}\n")
    Path("names.txt").write_text("cat\ndog\n")
    arguments = ("--labels_file=names.txt", "list.txt")
    assert cli("inspect", "--json", *arguments).json["label_kind"] == kind
    assert "list, 1 image" in cli("inspect", *arguments).out


def test_missing_masks_count_as_missing_files(cli):
    write_files("root", ["a.jpg"])
    Path("list.txt").write_text("a.jpg mask.png\n")
    missing = cli("inspect", "--json", "--root=root", "list.txt").json["missing"]
    assert missing == [{"path": "mask.png", "line": 1}]


def test_a_list_in_utf16_names_the_flag_that_reads_it(cli):
    Path("list.txt").write_text("a.jpg 0\r\n猫.jpg 1\r\n", "utf-16")
    assert "--list_encoding" in cli("inspect", "list.txt", status=1).err
    assert cli("inspect", "--json", "--list_encoding=utf-16", "list.txt").json["count"] == 2


def test_a_list_on_stdin():
    done = run_program("caffetools", "inspect", "-", input="a.jpg 0\nb.jpg 1\n")
    assert "list, 2 images" in done.stdout


def test_paths_that_do_not_exist(cli):
    Path("list.txt").write_text("a.jpg 0\n")
    assert "typo.txt does not exist" in cli("inspect", "--root=.", "typo.txt", status=1).err
    assert "typo is not a folder" in cli("inspect", "--root=typo", "list.txt", status=1).err


def test_labels_of_a_list_that_lack_a_name(cli):
    Path("list.txt").write_text("a.jpg 0\nb.jpg 2\nc.jpg 1\n")
    Path("names.txt").write_text("cat\ndog\n")
    report = cli("inspect", "--json", "--labels_file=names.txt", "list.txt").json
    assert report["problems"] == ["names.txt lacks the labels 2."]


@pytest.mark.filterwarnings("error")
def test_infinities_raise_no_numpy_warning(cli):
    values = np.array([[[np.inf, -np.inf]]])
    np.save("mean.npy", values)
    write_database("db", [io.array_to_datum(values)])
    for arguments in (["mean.npy"], ["--index=0", "db"]):
        assert cli("inspect", "--json", *arguments).json["mean"] == [None]


@pytest.mark.parametrize("labels", [("0.5", "0.5", "1.5"), ("1 2", "1 2", "1 3")])
def test_a_lists_numbers_are_its_labels_when_the_images_are_compared(cli, labels):
    write_files(".", ["a.png"])
    for lines, conflicts in ((labels[:2], False), (labels, True)):
        Path("list.txt").write_text("".join(f"a.png {label}\n" for label in lines))
        report = cli("inspect", "--json", "--verify", "list.txt").json
        assert report["identical"][0]["conflicts"] == conflicts
        assert "Every label is 0." not in report["problems"]


def test_a_list_to_compare_with_says_why_it_has_no_image(cli):
    write_files("photos", ["a.png"])
    Path("list.txt").write_text("a.png 0\n")
    assert "no such file" in cli("inspect", "--disjoint_from=list.txt", "photos", status=1).err
