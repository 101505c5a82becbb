import os
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import psutil
import pytest

from tests.pipeline.running import conversion, wait_for_checkpoint, write_long_list
from tests.support import picture, records, run_program, snapshot, under_limits

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("images")]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_leaves_the_old_database_and_the_next_just_works(convert, backend, stop):
    convert()
    old = snapshot("db")
    write_long_list()
    with conversion("--overwrite", "--backend", backend, "--mean_file", "mean") as process:
        wait_for_checkpoint(process)
        # A terminal sends Ctrl-C to the workers too.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert "Traceback" not in Path("stderr").read_text()
    assert (snapshot("db"), Path("mean").exists()) == (old, False)
    convert("--overwrite", "--backend", backend, "--mean_file", "mean")
    assert len(records("db")) == 831
    assert sorted(os.listdir()) == ["db", "images", "list.txt", "mean", "stderr"]


def test_a_dying_worker_fails_the_run():
    write_long_list()
    with conversion() as process:
        wait_for_checkpoint(process)
        psutil.Process(process.pid).children()[0].kill()
    assert process.returncode == 1
    assert "Error: A worker process died" in Path("stderr").read_text()
    assert sorted(os.listdir()) == ["images", "list.txt", "stderr"]


def test_a_second_run_at_the_same_output_is_refused(convert):
    write_long_list(400)
    with conversion() as process:
        wait_for_checkpoint(process)
        process.send_signal(signal.SIGSTOP)
        assert "Another run is writing db" in convert("--overwrite", status=1).err
        process.send_signal(signal.SIGCONT)
    assert (process.returncode, len(records("db"))) == (0, 370)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_full_disk_is_one_clear_error(convert, backend, jobs):
    convert()
    old = snapshot("db")
    Path("list.txt").write_text("0.png 0\n" * 12_000)
    flags = ["--overwrite", "--jobs", jobs, "--backend", backend, "images", "list.txt", "db"]
    limit = under_limits(RLIMIT_FSIZE=6 << 20)
    done = run_program("caffetools", "convert_imageset", *flags, preexec_fn=limit)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot write db: ")
    assert len(done.stderr.splitlines()) == 1
    assert (snapshot("db"), sorted(os.listdir())) == (old, ["db", "images", "list.txt"])


_KILLED_WHILE_PUBLISHING = """
import os
from caffetools._cli.main import main
from caffetools._base.staging import Stage

swap = Stage._swap
Stage._swap = lambda stage: (swap(stage), os.kill(os.getpid(), 9))
main()
"""


def test_a_kill_between_the_two_databases_is_undone_by_the_next_run(convert):
    Path("list.txt").write_text("0.png 0.5\n")
    convert("--label_db", "labels")
    old = records("db"), records("labels")
    Path("list.txt").write_text("1.png 1.5\n")
    arguments = ["convert_imageset", "--overwrite", "--label_db=labels", "images", "list.txt", "db"]
    killed = subprocess.run([sys.executable, "-c", _KILLED_WHILE_PUBLISHING, *arguments])
    assert (killed.returncode, records("db")) == (-9, old[0])
    Path("list.txt").write_text("absent.png 1.5\n")
    convert("--overwrite", "--label_db", "labels", status=1)
    assert (records("db"), records("labels")) == old


def test_replaced_shards_never_come_back_after_a_kill(convert):
    convert("--shards", 1)
    cv2.imwrite("images/0.png", picture(99))
    arguments = ["convert_imageset", "--overwrite", "--shards=1", "images", "list.txt", "db"]
    killer = _KILLED_WHILE_PUBLISHING.replace("os.kill(", "stage.name == 'db' and os.kill(")
    assert subprocess.run([sys.executable, "-c", killer, *arguments]).returncode == -9
    new = records("db")
    convert("--shards", 1, "--overwrite")
    convert(to="fresh")
    assert records("db") == new == records("fresh")
