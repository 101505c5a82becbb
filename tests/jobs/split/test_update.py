"""Running split again into the same folder."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import caffetools
from caffetools._jobs.split.identities import IDENTITY
from tests.jobs import scenes
from tests.jobs.split.helpers import class_folders, counts, listed_parts, write_image, write_images
from tests.support import datums, picture, raw_datums, snapshot, write_database

NOTE = Path("out/.caffetools_split")


def a_path_in(part):
    return next(path for path, own in sorted(listed_parts().items()) if own == part)


def test_only_new_records_are_placed_and_the_shares_still_hold():
    class_folders(cat=10, dog=5)
    caffetools.split("photos", "out")
    before = listed_parts()
    write_images([f"dog/new{index}.png" for index in range(10)], first_seed=100)
    report = caffetools.split("photos", "out", update=True, seed=5)
    assert before.items() <= listed_parts().items()
    assert (report.new, counts(report)["val"]) == (10, {0: 2, 1: 3})


def test_a_record_without_a_path_is_known_by_its_pixels():
    def held_out():
        return {datum.data for datum in datums("out/val")}

    stored = raw_datums(40)
    caffetools.split(write_database("first", stored[:20]), "out")
    before = held_out()
    caffetools.split(write_database("second", stored[::-1]), "out", update=True)
    assert held_out() & {datum.data for datum in stored[:20]} == before


def test_renamed_edited_and_returning_images_keep_their_parts():
    class_folders(cat=20)
    caffetools.split("photos", "out", fractions=(0.5, 0.5))
    before = listed_parts()
    shutil.move("photos", "away")
    write_images([f"cat/other{index}.png" for index in range(4)], first_seed=100)
    caffetools.split("photos", "out", fractions=(0.5, 0.5), update=True)
    assert len(listed_parts()) == 4

    expected = {}
    for index in range(20):
        old = f"cat/{index}.png"
        new = f"cat/renamed{index}.png" if index % 2 else old
        write_image(new, picture(index if index % 2 else 200 + index, 8, 8))
        expected[new] = before[old]
    caffetools.split("photos", "out", fractions=(0.5, 0.5), update=True, seed=1)
    assert expected.items() <= listed_parts().items()


def test_a_look_alike_of_an_image_that_left_goes_to_its_part():
    images = [scenes.scene(seed) for seed in range(12)]
    flags = {"similar": True, "update": True, "fractions": (0.5, 0.5)}
    caffetools.split(write_database("first", map(scenes.raw, images)), "out", **flags)
    held_out = caffetools.Dataset("out/val").keys
    others = [scenes.raw(scenes.scene(seed)) for seed in (50, 51)]
    caffetools.split(write_database("second", others), "out", **flags)
    copies = write_database("third", [scenes.jpeg(scenes.halved(image)) for image in images])
    caffetools.split(copies, "out", seed=3, **flags)
    assert list(caffetools.Dataset("out/val").keys) == list(held_out)


def test_only_the_image_that_joins_two_parts_is_left_out(cli):
    write_images(f"cat/v{video}_{frame}.png" for video in range(5) for frame in range(2))
    arguments = ("split", r"--group=(v\d+)_", "--update", "--json", "photos", "out")
    cli(*arguments)
    before, trained, tested = listed_parts(), a_path_in("train"), a_path_in("val")
    bridge, sound = trained.replace("_0", "_8"), trained.replace("_0", "_9")
    shutil.copy(f"photos/{tested}", f"photos/{bridge}")
    write_images([sound, "cat/v7_2.png"], first_seed=100)
    # A new video with a frame from each part.
    shutil.copy(f"photos/{trained}", "photos/cat/v7_0.png")
    shutil.copy(f"photos/{tested}", "photos/cat/v7_1.png")
    joined = dict.fromkeys([sound, "cat/v7_0.png", "cat/v7_2.png"], "train")
    for _ in range(2):
        outcome = cli(*arguments)
        assert [key[9:] for key in outcome.json["left_out"]] == [bridge, "cat/v7_1.png"]
        assert bridge in outcome.err
        assert listed_parts() == before | joined


@pytest.mark.parametrize(
    "flags", [["--fractions=0.5,0.5"], ["--folds=2"], [r"--group=(\d+)\."], ["--similar"]]
)
def test_other_settings_need_overwrite(cli, flags):
    class_folders(cat=10)
    cli("split", "photos", "out")
    before = snapshot("out")
    error = cli("split", "photos", "out", "--update", *flags, status=1).err
    assert "was split with --fractions 0.8,0.2" in error
    assert snapshot("out") == before
    cli("split", "photos", "out", "--overwrite", *flags)


def test_the_same_parts_may_be_written_again_but_no_others(cli):
    write_database("db", raw_datums(20))
    cli("split", "db", "out")
    cli("split", "db", "out")
    before = snapshot("out")
    assert "holds other parts" in cli("split", "db", "out", "--seed=1", status=1).err
    assert snapshot("out") == before


def test_overwrite_removes_the_old_parts_and_nothing_else(cli):
    write_database("db", raw_datums(20))
    cli("split", "db", "out", "--folds=2")
    Path("out/README").write_text("mine")
    cli("split", "db", "out", "--overwrite")
    assert {path.name for path in Path("out").iterdir()} == {NOTE.name, "README", "train", "val"}


def test_lists_that_are_not_ours_or_were_edited_stay(cli):
    class_folders(cat=10)
    caffetools.make_list("photos", "out")
    assert (
        "there is no .caffetools_split" in cli("split", "photos", "out", "--update", status=1).err
    )
    cli("split", "photos", "out", "--overwrite", "--seed=1")
    before = listed_parts()
    Path("out/val.txt").write_text("")
    assert "has been edited" in cli("split", "photos", "out", "--update", status=1).err
    cli("split", "photos", "out", "--update", "--overwrite")
    assert listed_parts() == before


def test_a_new_class_that_shifts_the_numbers_is_mentioned(cli):
    class_folders(dog=5)
    cli("split", "photos", "out")
    write_images([f"cat/{index}.png" for index in range(5)], first_seed=100)
    assert (
        "other numbers than in the last run: dog" in cli("split", "photos", "out", "--update").err
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "a later caffetools"),
        ({"files": {"../photos": None}}, "is damaged"),
        (None, "is damaged"),
    ],
)
def test_a_note_that_cannot_be_read_stops_an_update(cli, change, message):
    class_folders(cat=5)
    cli("split", "photos", "out")
    with zipfile.ZipFile(NOTE) as archive:
        header, rows = json.loads(archive.read("note.json")), archive.read("records")
    with zipfile.ZipFile(NOTE, "w") as archive:
        archive.writestr("note.json", json.dumps(header | (change or {})))
        archive.writestr("records", rows if change else rows[:-1])
    assert message in cli("split", "photos", "out", "--update", status=1).err
    cli("split", "photos", "out", "--overwrite")


def test_version_1_of_the_note_keeps_its_hashes():
    """With others, an update would take every record of an existing split for a new one."""
    for index in range(2):
        write_image(f"cat/{index}.png", picture(index, 8, 8))
    caffetools.split("photos", "out", group=r"(\d)", similar=True)
    with zipfile.ZipFile(NOTE) as archive:
        assert len(archive.read("looks")) == 2 * 161
        rows = np.frombuffer(archive.read("records"), IDENTITY)
    assert rows[:1].tobytes().hex() == "33fa0bd83b0b96dd3b6a63f30ffff11f842b7d9d43cddf750100"
