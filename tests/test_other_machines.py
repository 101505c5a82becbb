"""Other Pythons, tight limits, containers, and file systems that can do less."""

import ctypes
import errno
import fcntl
import os
import stat
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from caffetools._base.machine import usable_cores
from caffetools._base.parallel import map_ordered
from tests.support import picture, raw_datums, records, run_program, under_limits, write_database

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("in_libc", [True, False])
def test_workers_need_no_memfd_create(monkeypatch, in_libc):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    if not in_libc:
        monkeypatch.setattr(ctypes, "CDLL", lambda _: object())
    with map_ordered(lambda size: bytes(size), range(20), jobs=2, fork=True) as results:
        assert list(map(len, results)) == list(range(20))


def test_many_jobs_fit_a_low_limit_on_open_files():
    cv2.imwrite("a.png", picture(0))
    Path("list").write_text("a.png 0\n" * 200)
    arguments = ["convert_imageset", "--jobs=64", "--backend=leveldb", ".", "list", "db"]
    done = run_program("caffetools", *arguments, preexec_fn=under_limits(RLIMIT_NOFILE=256))
    assert (done.returncode, done.stderr, len(records("db"))) == (0, "", 200)


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "4:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "99"},
            1,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "99"}, 64),
        ("0::/", {}, 64),
    ],
)
def test_the_default_for_jobs_follows_a_cpu_quota(monkeypatch, group, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": group, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert usable_cores(Path()) == cores


@pytest.fixture
def plain_file_system(monkeypatch):
    """No locks, and no syncing of folders."""
    fsync = os.fsync

    def refuse(code):
        raise OSError(code, os.strerror(code))

    def sync_files_only(descriptor):
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        return refuse(errno.EINVAL) if is_folder else fsync(descriptor)

    monkeypatch.setattr(fcntl, "lockf", lambda *_: refuse(errno.ENOLCK))
    monkeypatch.setattr(os, "fsync", sync_files_only)


def test_a_file_system_without_locks_or_folder_syncs_will_do(cli, plain_file_system, backend):
    write_database("db", raw_datums(3), backend)
    cli("copy", "--renumber", "db", "new")
    assert records("new") == records("db")
    assert sorted(os.listdir()) == ["db", "new"]
    assert not any(file.is_symlink() for file in Path("new").iterdir())


def test_without_locks_a_run_that_may_be_alive_is_left_alone(cli, plain_file_system):
    write_database("db", raw_datums(3))
    Path(".new.partial").mkdir()
    holder, host = Path(".new.partial/holder"), os.uname().nodename
    for other in (f"{os.getppid()}@{host}", "77@elsewhere"):
        holder.write_text(other)
        assert "Another run is writing new. If process" in cli("copy", "db", "new", status=1).err
    holder.write_text(f"{2**30}@{host}")  # no process has such a number
    cli("copy", "db", "new")
    assert sorted(os.listdir()) == ["db", "new"]


def test_every_path_may_be_other_than_utf8(cli, backend):
    name = os.fsdecode(b"caf\xe9")
    write_database(name, raw_datums(3), backend)
    cli("copy", name, f"{name}-copy")
    cli("compute_image_mean", f"{name}-copy", f"{name}.mean")
    assert "caf\\xe9" in cli("inspect", "--verify", name).out


def test_without_plyvel_only_writing_a_leveldb_asks_for_its_extra():
    write_database("db", raw_datums(3), "leveldb")
    script = """
import sys; sys.modules.update(plyvel=None, plyvel_next=None)
import caffetools; caffetools.copy("db", "lmdb", backend="lmdb")
from caffetools._cli.main import main; main()"""
    command = [sys.executable, "-c", script, "copy", "db", "new"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "from the extra 'leveldb'" in done.stderr) == (1, True)
    assert sorted(os.listdir()) == ["db", "lmdb"]
