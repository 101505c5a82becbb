"""What each release left on users' disks still opens, continues and merges."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import caffetools
from caffetools import db, io, proto
from tests.released import files
from tests.released.files import (
    CHECKPOINTED,
    CONVERSIONS,
    LINES,
    blacken,
    convert,
    order,
    record_hashes,
    released,
)

SHARD = LINES // 3


def arrays(path):
    with db.Reader(path) as reader:
        return [io.datum_to_array(proto.Datum.FromString(value)) for _, value in reader]


@pytest.mark.parametrize("name", files.DATABASES)
def test_records_and_fingerprints_are_the_same(run, name):
    assert record_hashes(name) == released(name)["records"]
    assert run(f"inspect {name}").json["fingerprint"] == released(name)["fingerprint"]
    assert len(list(caffetools.Loader(name))) == len(arrays(name)) == len(caffetools.Dataset(name))


@pytest.mark.parametrize("name", ["lmdb", "leveldb", "padded", "unchanged"])
def test_a_fresh_conversion_gives_the_same_records(run, name):
    run(convert("fresh", CONVERSIONS[name]))
    assert record_hashes("fresh") == released(name)["records"]


@pytest.mark.parametrize("name", ["lmdb", "leveldb", "shards"])
def test_databases_can_be_overwritten(run, name):
    run(f"copy --overwrite --limit 2 padded {name}")
    assert record_hashes(name) == released("padded")["records"][:2]


@pytest.mark.parametrize("name", ["lmdb", "leveldb"])
def test_databases_can_be_appended_to(run, name):
    run(f"copy --append padded {name}")
    assert record_hashes(name)[: files.STORED] == released(name)["records"]
    assert len(record_hashes(name)) == 2 * files.STORED


@pytest.mark.parametrize("name", ["mean.binaryproto", "mean.npy"])
def test_means_are_read_and_written_again(run, name):
    np.testing.assert_allclose(io.read_mean(name), np.mean(arrays("lmdb"), 0), rtol=1e-6)
    before = Path(name).read_bytes()
    run(f"compute_image_mean padded {name}")
    assert io.read_mean(name).shape == (1, 6, 9)
    run(f"compute_image_mean lmdb {name}")
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "like"), [*((f"{name}_unfinished", name) for name in CONVERSIONS), ("killed", "lmdb")]
)
def test_resume_continues_the_checkpoint(run, name, like):
    fresh = run(convert("fresh", CONVERSIONS[like])).json
    blacken(order(fresh["seed"])[:CHECKPOINTED])
    resumed = run(convert(name, f"--resume {CONVERSIONS[like]}")).json
    for field in ("count", "skipped", "damaged", "shapes", "seed", "lost_alpha"):
        assert resumed[field] == fresh[field]
    assert record_hashes(name)[:3] == released(like)["records"][:3]
    if like != "recoded":  # JPEG encoders differ between versions
        assert record_hashes(name) == record_hashes("fresh")
    if like == "lmdb":
        assert Path(f"{name}.binaryproto").read_bytes() == Path("mean.binaryproto").read_bytes()
    if like == "padded":
        assert record_hashes(f"{name}_labels") == released("padded_labels")["records"]
    assert not Path(f".{name}.partial").exists()


def test_resume_takes_the_seed_from_the_checkpoint(run):
    line = Path(".unseeded.partial/checkpoint").read_bytes().partition(b"\n")[0]
    seed = json.loads(line)["settings"]["--seed"]
    run(convert("fresh", f"--shuffle --seed {seed}"))
    blacken(order(seed)[:CHECKPOINTED])
    assert run(convert("unseeded", "--shuffle --resume")).json["seed"] == seed
    assert record_hashes("unseeded") == record_hashes("fresh")


def test_resume_names_the_bad_images_from_before_the_checkpoint(run):
    run(convert("fresh", "--rejects fresh.tsv"))
    run(convert("lmdb_unfinished", f"--resume --rejects resumed.tsv {CONVERSIONS['lmdb']}"))
    assert Path("resumed.tsv").read_text() == Path("fresh.tsv").read_text()


def test_resume_with_other_options_is_refused_and_keeps_the_work(run):
    command = convert("lmdb_unfinished", f"--resume {CONVERSIONS['lmdb']}")
    assert "--gray" in run(f"{command} --gray", status=1).err
    blacken(range(CHECKPOINTED))
    run(command)
    assert record_hashes("lmdb_unfinished") == released("lmdb")["records"]


@pytest.mark.parametrize(
    ("name", "done"),
    [
        ("shards", range(LINES)),
        ("some_shards", [*range(SHARD), *range(2 * SHARD, LINES)]),
        ("stopped_shards", range(SHARD + CHECKPOINTED)),
    ],
)
def test_shards_are_completed_without_repeating_work(run, name, done):
    fresh = run(convert("fresh")).json
    blacken(done)
    completed = run(convert(name, "--shards 3")).json
    for field in ("count", "skipped", "damaged", "shapes", "lost_alpha"):
        assert completed[field] == fresh[field]
    assert run(f"inspect {name}").json["fingerprint"] == released("lmdb")["fingerprint"]
    run(f"copy {name} merged")
    assert record_hashes("merged") == released("lmdb")["records"]


def test_old_and_new_shards_give_one_mean(run):
    run(convert("some_shards", "--shards 3 --mean_file new.binaryproto"))
    assert Path("new.binaryproto").read_bytes() == Path("mean.binaryproto").read_bytes()


def test_shards_of_other_options_are_refused(run):
    assert "--gray" in run(convert("some_shards", "--shards 3 --gray"), status=1).err


def test_a_missing_shard_is_noticed(run):
    assert "1/3" in run("copy some_shards merged", status=1).err


def test_a_job_array_is_submitted_again_and_merged(run):
    """Part 0 is finished, part 1 has a checkpoint, and part 2 never started."""
    seed = run(convert("fresh", files.PART_FLAGS)).json["seed"]
    blacken(order(seed)[: SHARD + CHECKPOINTED])
    for part in range(3):
        run(convert(f"parts/{part}", f"{files.PART_FLAGS} --resume --shard {part}/3"))
    run("copy parts/2 parts/0 parts/1 merged")
    assert record_hashes("merged") == record_hashes("parts") == record_hashes("fresh")


def test_a_shard_from_another_machine_merges(run):
    shutil.move("photos", "elsewhere")
    run("convert_imageset --shard 1/3 elsewhere list.txt some_shards/new")
    assert record_hashes("some_shards") == released("lmdb")["records"]


def test_an_export_converts_back(run):
    run("convert_imageset export export/list.txt back")
    np.testing.assert_array_equal(arrays("back"), arrays("lmdb"))


def test_an_export_is_replaced_only_under_overwrite(run):
    assert "--overwrite" in run("export --limit 2 lmdb export", status=1).err
    run("export --overwrite --limit 2 lmdb export")
    assert len(list(Path("export").rglob("*.png"))) == 2


def test_an_export_with_a_users_file_is_kept(run):
    Path("export/notes.txt").write_text("mine")
    assert "notes.txt" in run("export --overwrite lmdb export", status=1).err
    assert Path("export/notes.txt").exists()


def test_lists_are_made_the_same_and_replaced(run):
    before = {path: path.read_bytes() for path in Path("lists").glob("*.txt")}
    run("make_list --overwrite photos lists")
    assert {path: path.read_bytes() for path in Path("lists").glob("*.txt")} == before
