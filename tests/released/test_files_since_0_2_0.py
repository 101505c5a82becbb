"""The kinds of files that 0.2.0 began to write still open, continue and update."""

import json
from pathlib import Path

import numpy as np
import pytest

import caffetools
from tests.released import files
from tests.released.files import CHECKPOINTED, UPDATES, blacken, convert, record_hashes, released

pytestmark = pytest.mark.parametrize("release", files.RELEASES[1:])


@pytest.mark.parametrize("name", [*files.CONTAINERS, "data.h5.txt"])
def test_a_dataset_file_opens_whole(run, name):
    assert run(f"inspect --verify {name}").json["count"] == files.STORED
    run(f"copy --raw {name} back")
    assert run("diff --by_index lmdb back").json["same"] == files.STORED
    ours, theirs = caffetools.Dataset(name), caffetools.Dataset("lmdb")
    for index in range(files.STORED):
        np.testing.assert_equal(ours[index], theirs[index])


@pytest.mark.parametrize("name", files.CONTAINERS)
def test_a_dataset_file_is_replaced_whole(run, name):
    run(f"copy --overwrite --limit 2 lmdb {name}")
    assert run(f"inspect {name}").json["count"] == 2


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_with_no_change_keeps_the_records_and_their_order(run, name):
    assert run(convert(name, UPDATES[name])).json["count"] == files.STORED
    assert record_hashes(name) == released(name)["records"]
    assert run(convert(name, UPDATES[name])).json["reused"] >= files.STORED - 3  # damaged JPEGs
    if "--label_db" in UPDATES[name]:
        assert record_hashes(f"{name}_labels") == released(f"{name}_labels")["records"]
    else:
        assert Path(f"{name}.binaryproto").read_bytes() == Path("mean.binaryproto").read_bytes()


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_follows_changed_images_and_lines(run, name):
    blacken([0, 2])
    Path("list.txt").write_text(Path("list.txt").read_text() + "cat/04.png 1\n")
    seed = run(convert(name, UPDATES[name])).json["seed"]
    run(convert("fresh", UPDATES[name] + ("" if seed is None else f" --seed {seed}")))
    assert record_hashes(name) == record_hashes("fresh")
    assert len(record_hashes(name)) == files.STORED + 1


def test_an_update_refuses_a_database_that_something_else_changed(run):
    note = Path("updated/caffetools-update.note").read_bytes()
    run("copy --overwrite padded updated")
    Path("updated/caffetools-update.note").write_bytes(note)
    assert "--overwrite" in run(convert("updated", UPDATES["updated"]), status=1).err


def test_an_interrupted_update_resumes_and_updates_again(run):
    blacken(range(CHECKPOINTED))
    run(convert("update_unfinished", "--update --resume"))
    assert record_hashes("update_unfinished") == released("lmdb")["records"]
    run(convert("update_unfinished", "--update"))
    run(convert("fresh"))
    assert record_hashes("update_unfinished") == record_hashes("fresh")


def test_resume_notices_an_image_that_changed_since_the_checkpoint(run):
    Path("photos/cat/00.png").touch()
    command = convert("lmdb_unfinished", f"--resume {files.CONVERSIONS['lmdb']}")
    assert "cat/00.png" in run(command, status=1).err


def test_detection_records_are_read_made_and_resumed_alike(run):
    assert run("inspect boxes").json["fingerprint"] == released("boxes")["fingerprint"]
    run(f"{files.ANNOSET} fresh")
    run(f"{files.ANNOSET} --resume boxes_unfinished")
    for name in ("boxes", "fresh", "boxes_unfinished"):
        assert record_hashes(name) == released("boxes")["records"]


def test_a_detection_export_converts_back(run):
    run(
        "convert_annoset --anno_type detection --label_type json --encoded --label_map_file "
        "box_export/labelmap.prototxt box_export/ box_export/annotations.txt back"
    )
    assert run("diff --by_index boxes back").json["same"] == 8


def test_a_detection_export_is_replaced_unless_it_was_edited(run):
    annotations = Path("box_export/annotations.json")
    original = annotations.read_bytes()
    annotations.write_text(json.dumps(json.loads(original) | {"info": "mine"}))
    run("export --overwrite boxes box_export", status=1)
    annotations.write_bytes(original)
    run("export --overwrite --limit 2 boxes box_export")
    assert len(list(Path("box_export").rglob("*.png"))) == 2
