"""How a command ends: stopped as a group, failing after its output is published, under --json."""

import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from caffetools._base.parallel import map_ordered
from tests.pipeline.running import conversion, wait_for_checkpoint, write_long_list
from tests.support import picture, raw_datums, records, run_program, write_database

pytestmark = pytest.mark.slow

APPEND = ("copy", "--append", "--renumber", "db", "all")


@pytest.fixture(autouse=True)
def databases(in_scratch_folder):
    for name in ("db", "all"):
        write_database(name, raw_datums(3))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_process_group_keeps_the_work(stop):
    Path("images").mkdir()
    for index in range(13):
        cv2.imwrite(f"images/{index}.png", picture(index))
    write_long_list(20_000)
    with conversion(to="new") as process:
        wait_for_checkpoint(process, "new")
        process.send_signal(stop)  # as `timeout` does
        os.killpg(process.pid, stop)
    assert process.returncode == 128 + stop
    assert "--resume continues it" in Path("stderr").read_text()
    assert Path(".new.partial/checkpoint").exists()


def test_workers_leave_a_stop_signal_to_their_parent():
    parent = os.getpid()

    def work(number):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGTERM)
        return number

    with map_ordered(work, range(9), jobs=2, fork=True) as results:
        assert list(results) == list(range(9))


@pytest.mark.parametrize("streams", [["stdout"], ["stdout", "stderr"]])
def test_a_report_that_cannot_be_written_is_no_failure(streams):
    with open("/dev/full", "w") as full:
        settings = {"stderr": subprocess.PIPE, **dict.fromkeys(streams, full)}
        done = run_program("caffetools", *APPEND, capture_output=False, **settings)
    assert (done.returncode, len(records("all"))) == (0, 6)
    assert "stderr" in streams or done.stderr.startswith("Warning: The output is complete")


def test_a_lost_report_that_is_the_only_result_is_a_failure():
    with open("/dev/full", "w") as full:
        settings = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        done = run_program("caffetools", "compute_image_mean", "db", **settings)
    assert (done.returncode, done.stderr) == (1, "Error: No space left on device.\n")


def test_a_failed_clean_up_is_a_warning_and_the_next_run_does_it(cli, monkeypatch):
    def as_on_nfs(path):
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), path)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", as_on_nfs)
        assert "Warning: Cannot remove" in cli(*APPEND).err
    cli(*APPEND)
    assert (len(records("all")), sorted(os.listdir())) == (9, ["all", "db"])


def test_a_signal_after_publishing_is_no_failure():
    script = """
import shutil, signal
from caffetools._cli.main import main
remove = shutil.rmtree
shutil.rmtree = lambda path: (signal.raise_signal(signal.SIGTERM), remove(path))
main()"""
    assert subprocess.run([sys.executable, "-c", script, *APPEND], check=False).returncode == 0
    assert (len(records("all")), sorted(os.listdir())) == (6, ["all", "db"])


def modes(*paths):
    return {stat.S_IMODE(os.stat(path).st_mode) for path in paths}


def test_a_replaced_output_keeps_its_permissions(cli, backend):
    cli("compute_image_mean", "db", "mean")
    for file in ("mean", *Path("all").iterdir()):
        os.chmod(file, 0o600)
    os.chmod("all", 0o710)
    cli("compute_image_mean", "db", "mean")
    cli("copy", "--overwrite", "--backend", backend, "db", "all")
    assert (modes("mean", *Path("all").iterdir()), modes("all")) == ({0o600}, {0o710})


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("copy --json absent new", 1, "absent does not exist"),
        ("copy --json --append --overwrite db all", 2, "exclude each other"),
        ("copy --jobs=many --json db new", 2, "--jobs"),
        ("copy --json", 2, "Missing argument"),
        ("cpoy --json", 2, "No such command"),
    ],
)
def test_under_json_a_failure_is_one_object(cli, arguments, status, cause):
    outcome = cli(*arguments.split(), status=status)
    assert cause in outcome.json["error"]
    assert cause in outcome.err


def test_the_drop_ins_do_the_same():
    done = run_program("compute_image_mean", "-json", "-grey", "db")
    assert "Unknown flag" in json.loads(done.stdout)["error"]
