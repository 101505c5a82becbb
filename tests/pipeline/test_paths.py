"""Finding the listed files, ordering them, and choosing where the output goes."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import datums, records, run_program, snapshot

pytestmark = pytest.mark.usefixtures("images")


@pytest.mark.parametrize(
    ("root", "listed"),
    [
        ("images/", "5/0.png"),
        ("images", "5/0.png"),
        ("images", "/5/0.png"),
        ("images", "5\\0.png"),
        ("ima", "ges/5/0.png"),
        ("", "images/5/0.png"),
        ("", "{here}/images/5/0.png"),
        ("/", "{here}/images/5/0.png"),
        ("images", "{here}/images/5/0.png"),
    ],
)
def test_the_file_is_found_and_the_key_keeps_the_lists_spelling(convert, root, listed):
    Path("images/5").mkdir()
    shutil.move("images/0.png", "images/5/0.png")
    listed = listed.format(here=os.getcwd())
    Path("list.txt").write_text(f"{listed} 3\n")
    convert(root=root)
    assert [key for key, _ in records("db")] == [f"00000000_{listed}".encode()]


def test_names_are_opened_by_their_bytes_and_escaped_in_messages(convert):
    shutil.move(b"images/0.png", b"images/caf\xe9.png")
    Path("list.txt").write_bytes(b"caf\xe9.png 1\nx\x1b[2J\xff.png 2\n")
    assert "list.txt:2: x\\x1b[2J\\xff.png: no such file" in convert().err
    assert records("db")[0][0] == b"00000000_caf\xe9.png"


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_the_list_comes_from_a_pipe(name):
    done = run_program("caffetools", "convert_imageset", "images", name, "db", input="3.png 7\n")
    assert (done.returncode, [datum.label for datum in datums("db")]) == (0, [7])


def test_a_wrong_root_stops_early_with_the_first_path_tried(convert):
    (message,) = convert(root="imgs", status=1).err.splitlines()
    assert "The first was imgs/0.png (list.txt:1)" in message


def test_no_list_and_no_record_are_failures(cli, convert):
    assert "absent.txt" in cli("convert_imageset", "images", "absent.txt", "db", status=1).err
    assert "make_list" in cli("convert_imageset", "images", "images", "db", status=2).err
    Path("images/0.png").write_text("text")
    Path("list.txt").write_text("0.png 0\n")
    assert "No image could be read" in convert(status=1).err
    assert sorted(os.listdir()) == ["images", "list.txt"]


def test_a_key_that_is_too_long_is_refused_before_work_starts(convert):
    Path("list.txt").write_text(f"absent.png 0\n0.png 0\n{'./' * 250}1.png 1\n")
    assert convert(status=1).err.startswith("Error: list.txt:3: the path has 505 bytes")


def test_shuffling_is_repeatable_and_independent_of_jobs(convert):
    seed = convert("--shuffle", "--json").json["seed"]
    convert("--shuffle", "--seed", seed, "--jobs", 1, to="again")
    assert records("again") == records("db")
    convert("--shuffle", "--seed", 1, "--jobs", 3, to="fixed")
    order = [2, 3, 4, 10, 1, 6, 0, 7, 11, 9, 8, 5]
    assert [datum.label for datum in datums("fixed")] == order
    assert [key for key, _ in records("fixed")] == [b"%08d_%d.png" % p for p in enumerate(order)]


def test_an_existing_output_needs_overwrite(convert, backend):
    convert()
    before = snapshot("db")
    assert "db exists. Pass --overwrite" in convert("--gray", status=1).err
    assert snapshot("db") == before
    convert("--gray", "--overwrite", "--backend", backend)
    assert datums("db")[0].channels == 1
    assert sorted(os.listdir()) == ["db", "images", "list.txt"]


def test_an_empty_folder_a_missing_parent_and_a_link_are_fine(convert):
    Path("empty").mkdir()
    os.symlink("elsewhere", "link")
    for output in ("empty/", "new/parent/db", "link"):
        assert convert("--quiet", to=output).out == ""
    assert len(records("empty")) == len(records("new/parent/db")) == len(records("elsewhere")) == 12


@pytest.mark.parametrize(
    ("flags", "output"),
    [
        ("", "images"),
        ("", "."),
        ("", "list.txt"),
        ("--rejects list.txt", "db"),
        ("--mean_file db/mean", "db"),
        ("--label_db db", "db"),
        ("--mean_file images/3.png", "db"),
    ],
)
def test_an_output_never_replaces_an_input_or_another_output(convert, flags, output):
    before = snapshot(".")
    assert "output" in convert("--overwrite", *flags.split(), to=output, status=2).err
    assert snapshot(".") == before


def test_an_unset_variable_or_the_working_folder_is_no_output(cli, convert, monkeypatch):
    assert "It is empty" in convert("--label_db", "labels", to="", status=2).err
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    assert (
        "working folder" in cli("convert_imageset", "../images", "../list.txt", ".", status=2).err
    )


def test_absolute_paths_work_from_a_deleted_working_folder(cli, convert, tmp_path, monkeypatch):
    """A cluster's worker may outlive the folder in which it was started."""
    convert(to="expected")
    Path("gone").mkdir()
    monkeypatch.chdir("gone")
    (tmp_path / "gone").rmdir()
    cli("convert_imageset", *(tmp_path / name for name in ("images", "list.txt", "db")))
    assert records(tmp_path / "db") == records(tmp_path / "expected")
