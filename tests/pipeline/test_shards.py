import os
import shutil
from pathlib import Path

import pytest

from caffetools import DatabaseError
from tests.pipeline.running import conversion, wait_for_checkpoint, write_long_list
from tests.support import records, snapshot

SHUFFLED = ("--shuffle", "--seed", 5)


@pytest.fixture(autouse=True)
def listing(images):
    write_long_list(50)


def test_shards_are_the_parts_of_a_single_run(cli, convert, backend):
    convert(*SHUFFLED, "--mean_file", "whole_mean", to="whole")
    for index in range(3):
        convert(*SHUFFLED, "--backend", backend, "--shard", f"{index}/3", to=f"db/{9 - index}")
    assert records("db/9") + records("db/8") + records("db/7") == records("whole") == records("db")
    cli("compute_image_mean", "db", "mean")
    assert Path("mean").read_bytes() == Path("whole_mean").read_bytes()


def test_shards_writes_them_all_with_every_companion(convert):
    write_long_list(50, label="{0}.5")

    def run(name, *flags):
        outputs = [f"--{kind}={name}_{kind}" for kind in ("label_db", "mean_file", "rejects")]
        report = convert(*SHUFFLED, *outputs, *flags, "--json", to=name).json
        files = (Path(f"{name}_{kind}").read_bytes() for kind in ("mean_file", "rejects"))
        return report, records(name), records(f"{name}_label_db"), *files

    assert run("db", "--shards", 4) == run("whole")
    assert sorted(os.listdir("db")) == [f"shard-0000{i}-of-00004" for i in range(4)]


def test_a_rerun_keeps_finished_shards(convert):
    convert("--shards", 3, "--mean_file", "mean")
    expected, mean = records("db"), Path("mean").read_bytes()
    kept = os.stat("db/shard-00000-of-00003/data.mdb")
    shutil.rmtree("db/shard-00001-of-00003")
    with pytest.raises(DatabaseError, match="Shard 1/3 is missing"):
        records("db")
    convert("--shards", 3, "--mean_file", "mean")
    assert (records("db"), Path("mean").read_bytes()) == (expected, mean)
    assert os.stat("db/shard-00000-of-00003/data.mdb").st_mtime_ns == kept.st_mtime_ns


def test_shards_of_another_conversion_are_replaced_only_when_all_are_done(convert):
    convert("--shards", 3)
    before = snapshot("db")
    assert "--gray was False" in convert("--shards", 3, "--gray", status=1).err
    convert("--shards", 2, "--gray", "--overwrite", "--max_errors", 2, status=1)
    assert snapshot("db") == before
    convert("--shards", 2, "--gray", "--overwrite")
    assert (len(os.listdir("db")), len(records("db"))) == (2, 47)


def test_too_many_errors_over_all_shards_leave_no_complete_folder(convert):
    convert("--shards", 3, "--max_errors", 2, status=1)
    with pytest.raises(DatabaseError, match="missing"):
        records("db")


def test_shards_of_different_conversions_do_not_mix(convert):
    convert("--shard", "0/2", to="db/a")
    convert("--shard", "1/2", "--gray", to="db/b")
    with pytest.raises(DatabaseError, match="different conversions"):
        records("db")


def test_a_job_array_can_be_submitted_again(convert):
    first = convert("--shard", "0/2", "--resume", "--json").json
    again = convert("--shard", "0/2", "--resume", "--json")
    assert (again.json, "finished already" in again.err) == (first, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shard 0/2 --shuffle", "--seed"),
        ("--shard 2/2", "I from 0"),
        ("--shards 51", "too few images"),
        ("--shard 0/2 --shards 2", "Choose one"),
    ],
)
def test_wrong_usage(convert, flags, cause):
    assert cause in convert(*flags.split(), status=2).err
    assert sorted(os.listdir()) == ["images", "list.txt"]


def test_a_failed_rerun_keeps_every_finished_shard(convert):
    convert("--shards", 3)
    before = snapshot("db")
    convert("--shards", 3, "--max_errors", 0, status=1)
    assert snapshot("db") == before


def test_a_shard_that_lost_its_data_is_not_taken_for_finished(convert):
    convert("--shards", 3)
    os.remove("db/shard-00001-of-00003/data.mdb")
    assert "shard-00001-of-00003" in convert("--shards", 3, status=1).err


def test_an_interrupted_runs_leftovers_never_join_the_shards(convert):
    convert()
    write_long_list()
    with conversion("--overwrite") as process:
        wait_for_checkpoint(process)
        process.kill()
    write_long_list(13)
    convert("--shards", 2, "--overwrite")
    assert (len(os.listdir("db")), len(records("db"))) == (2, 12)


def test_overwrite_replaces_a_folder_of_half_finished_shards(convert):
    convert("--shards", 3)
    os.rename("db/shard-00001-of-00003", "db/.shard-00001-of-00003.partial")
    convert("--shards", 2, "--gray", "--overwrite")
    assert len(os.listdir("db")) == 2
