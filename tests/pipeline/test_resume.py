import json
import os
import random
import time
from pathlib import Path

import pytest

from tests.pipeline.running import conversion, wait_for_checkpoint, write_long_list
from tests.support import datums, records

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("images")]

CHECKPOINT = Path(".db.partial/checkpoint")


def companions(name):
    return [f"--label_db={name}_labels", f"--mean_file={name}_mean", f"--rejects={name}_rejects"]


def results(name):
    files = (Path(f"{name}_{kind}").read_bytes() for kind in ("mean", "rejects"))
    return records(name), records(f"{name}_labels"), *files


def kill_after_a_checkpoint(*flags, delay=0):
    with conversion(*flags) as process:
        wait_for_checkpoint(process)
        time.sleep(delay)
        process.kill()
    assert not Path("db").exists()
    return json.loads(CHECKPOINT.read_bytes().partition(b"\n")[0])


def test_runs_killed_at_random_add_up_to_an_unbroken_one(convert, backend):
    write_long_list(3000, label="{0}.5")
    flags = ["--backend", backend, "--shuffle", "--resume", *companions("db")]
    moments = random.Random(backend)
    states = [kill_after_a_checkpoint(*flags, delay=moments.uniform(0, 0.1)) for _ in range(4)]
    done = [state["tally"]["done"] for state in states]
    assert done == sorted(set(done))
    resumed = convert(*flags, "--json").json
    assert resumed["seed"] == states[0]["settings"]["--seed"]
    whole = ["--shuffle", "--seed", resumed["seed"], "--backend", backend, *companions("whole")]
    assert convert(*whole, "--json", to="whole").json == resumed
    assert results("db") == results("whole")
    assert not [name for name in os.listdir() if name.startswith(".")]


def test_finished_images_are_not_read_again(convert):
    Path("list.txt").write_text("0.png 0\n" + "1.png 1\n" * 900)
    kill_after_a_checkpoint()
    status = os.stat("images/0.png")
    Path("images/0.png").write_bytes(bytes(status.st_size))
    error = convert("--resume", status=1).err
    assert "another size or date than when they were converted (0.png)" in error
    os.utime("images/0.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert convert("--resume", "--json").json["count"] == 901


def test_what_changed_is_named_and_the_work_is_kept(convert):
    write_long_list()
    kill_after_a_checkpoint()
    assert "--gray was False, now True" in convert("--resume", "--gray", status=1).err
    assert "--shuffle was False" in convert("--resume", "--shuffle", status=1).err
    write_long_list(label="1")
    assert "the list's content changed" in convert("--resume", status=1).err
    saved = CHECKPOINT.read_bytes()
    CHECKPOINT.write_bytes(saved.replace(b'"version": 1', b'"version": 2'))
    assert "newer caffetools" in convert("--resume", status=1).err
    CHECKPOINT.write_bytes(saved[:40])
    assert "checkpoint is damaged" in convert("--resume", status=1).err
    CHECKPOINT.write_bytes(saved)
    write_long_list()
    assert convert("--resume", "--jobs", 1, "--json").json["count"] == 831


def test_with_nothing_to_resume_it_starts_afresh(convert):
    convert("--resume")
    assert len(records("db")) == 12
    assert sorted(os.listdir("db")) == ["data.mdb", "lock.mdb"]


def test_labels_that_another_run_left_are_not_resumed(convert):
    write_long_list(label="0.5")
    kill_after_a_checkpoint("--label_db", "labels")
    write_long_list(label="7.5")
    with conversion("--label_db", "labels", to="other") as process:
        wait_for_checkpoint(process, to="other")
        process.kill()
    write_long_list(label="0.5")
    assert "starts again" in convert("--resume", "--label_db", "labels").err
    assert [datum.float_data[0] for datum in datums("labels")] == [0.5] * 831


def test_work_that_has_lost_files_is_not_resumed(convert, backend):
    write_long_list()
    kill_after_a_checkpoint("--backend", backend)
    os.remove(f".db.partial/output/{'data.mdb' if backend == 'lmdb' else 'CURRENT'}")
    assert "are gone" in convert("--resume", "--backend", backend, status=1).err
