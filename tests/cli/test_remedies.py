"""A refusal names the true cause, and its remedy works when it is followed."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import cv2
import pytest

from tests.support import picture


@pytest.fixture(autouse=True)
def photos_of_two_sizes(in_scratch_folder, cli):
    Path("photos/cat").mkdir(parents=True)
    for size in (8, 9):
        cv2.imwrite(f"photos/cat/{size}.png", picture(size, size, size))
    Path("list.txt").write_text("cat/8.png 0\ncat/9.png 0\n")
    cli("convert_imageset", "photos", "list.txt", "db")


def quoted_command(message):
    return shlex.split(re.search("`(.*?)`", message)[1])


@pytest.mark.parametrize(
    "command", ["copy list.txt out", "compute_image_mean --per_channel list.txt"]
)
def test_a_list_whose_images_are_elsewhere_needs_root(cli, command):
    assert "--root" in cli(*command.split(), status=1).err
    cli(*command.split(), "--root", "photos")


def test_one_missing_image_is_not_blamed_on_root(cli):
    Path("list.txt").write_text("absent.png 0\nphotos/cat/8.png 0\n")
    assert "--root" not in cli("copy", "list.txt", "out", status=1).err


def test_the_mean_of_mixed_sizes_follows_a_resizing_copy(cli):
    remedy = quoted_command(cli("compute_image_mean", "db", status=1).err)
    cli(*(word.replace("N", "4") for word in remedy), "db", "resized")
    assert cli("compute_image_mean", "--json", "resized").json["shape"] == [3, 4, 4]


def test_a_lone_path_is_not_taken_for_a_missing_source(cli):
    assert "DEST" in cli("copy", "db", status=2).err.splitlines()[-1]


@pytest.mark.skipif(not shutil.which("zip"), reason="needs Info-ZIP")
def test_a_split_zip_is_joined(cli):
    Path("photos/cat/notes.bin").write_bytes(os.urandom(100_000))
    subprocess.run(["zip", "-qr", "-s", "64k", "my parts.zip", "photos"], check=True)
    assert "split zip" in cli("inspect", "my parts.z01", status=1).err
    remedy = quoted_command(cli("inspect", "my parts.zip", status=1).err)
    subprocess.run(remedy, check=True, capture_output=True)
    assert cli("inspect", "--verify", "--json", "whole.zip").json["count"] == 2


def test_a_leveldb_without_its_log_is_read_with_an_empty_one(cli):
    cli("copy", "--backend", "leveldb", "db", "level")
    next(Path("level").glob("*.log")).unlink()
    assert "create an empty 000000.log" in cli("inspect", "level", status=1).err
    Path("level/000000.log").touch()
    cli("diff", "db", "level")
