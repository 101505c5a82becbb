"""Damaged inputs, unsafe outputs, full disks and signals, for the commands that read databases."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import (
    PROGRAMS,
    raw_datums,
    records,
    run_program,
    snapshot,
    under_limits,
    write_database,
)

READERS = [
    ("inspect", "db"),
    ("inspect", "--list", "db"),
    ("inspect", "sound", "--disjoint_from=db"),
    ("copy", "db", "out"),
    ("copy", "--shuffle", "db", "out"),
    ("copy", "--append", "db", "sound"),
    ("export", "db", "out"),
    ("diff", "sound", "db"),
]


def names():
    return sorted(os.listdir())


def halved(content):
    return content[: len(content) // 2]


def scrambled(content):
    return halved(content) + bytes(100) + content[len(content) // 2 + 100 :]


@pytest.mark.parametrize(
    ("backend", "damage", "cause"),
    [
        ("lmdb", lambda content: content[:-5000], "is truncated"),
        ("lmdb", lambda _: b"", "is an empty file"),
        ("lmdb", lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("leveldb", halved, "is damaged"),
        ("leveldb", scrambled, "is damaged"),
    ],
)
def test_a_damaged_database_gets_one_sentence_and_no_output(cli, backend, damage, cause):
    write_database("db", raw_datums(100), backend)
    before = snapshot(write_database("sound", raw_datums(100)))
    largest = max(Path("db").glob("*.[lm]db"), key=lambda path: path.name != "lock.mdb")
    largest.write_bytes(damage(largest.read_bytes()))
    for command in READERS:
        (line,) = cli(*command, status=1).err.splitlines()
        assert cause in line
        assert names() == ["db", "sound"]
    assert snapshot("sound") == before


@pytest.mark.parametrize("command", ["copy", "export"])
@pytest.mark.parametrize("output", ["a/db", "a/db/", "link", "a", "a/db/inside", "-"])
def test_an_output_is_never_the_input(cli, command, output):
    before = snapshot(write_database("a/db", raw_datums(3)))
    Path("link").symlink_to("a/db")
    assert "Error:" in cli(command, "--overwrite", "a/db", output, status=2).err
    assert snapshot("a/db") == before


def test_copy_replaces_only_a_database_and_only_when_told(cli, backend):
    write_database("new", raw_datums(3), backend)
    old = records(write_database("old", raw_datums(5)))
    Path("notes").mkdir()
    Path("notes/mine.txt").touch()
    assert "--overwrite" in cli("copy", "new", "old", status=1).err
    assert records("old") == old
    for flag in ("--overwrite", "--append"):
        assert "never replaced" in cli("copy", flag, "new", "notes", status=1).err
    cli("copy", "--overwrite", "new", "old")
    assert records("old") == records("new")


@pytest.mark.parametrize(
    "command",
    [
        ("copy", "--overwrite"),
        ("copy", "--append"),
        ("copy", "--overwrite", "--backend=leveldb"),
        ("export", "--overwrite"),
    ],
)
@pytest.mark.slow
def test_a_full_disk_leaves_the_old_output(cli, command):
    write_database("db", raw_datums(3, (3, 300, 300)))
    cli(command[0], "--limit=1", "db", "out")
    before = snapshot("out")
    full = under_limits(RLIMIT_FSIZE=100_000)
    done = run_program("caffetools", *command, "db", "out", preexec_fn=full)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot write out")
    assert (snapshot("out"), names()) == (before, ["db", "out"])


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("command", [("copy", "--shuffle", "--backend=leveldb"), ("export",)])
@pytest.mark.slow
def test_a_stopped_run_leaves_the_old_output_and_the_next_works(cli, command, stop):
    write_database("db", [raw_datums(1, (1, 2, 2))[0].SerializeToString()] * 60_000)
    cli(*command, "--limit=1", "db", "out")
    before = snapshot("out")
    arguments = [PROGRAMS / "caffetools", *command, "--overwrite", "db", "out"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(Path(".out.partial/output").glob("*")):
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        assert "Another run" in cli(*command, "--overwrite", "db", "out", status=1).err
        process.send_signal(stop)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == (130 if stop == signal.SIGINT else -stop)
    assert snapshot("out") == before
    cli(*command, "--overwrite", "--limit=2", "db", "out")
    assert names() == ["db", "out"]


@pytest.mark.parametrize("source", ["db", "db/data.mdb"])
def test_nothing_is_written_inside_a_source(cli, source):
    before = snapshot(write_database("db", raw_datums(3)))
    write_database("other", raw_datums(3))
    for command in (
        ("copy", source, "db/sub"),
        ("export", source, "db/sub"),
        ("inspect", source, "--sheet=db/s.png"),
        ("inspect", source, "--index=0", "--sheet=db/s.png"),
        ("inspect", "other", "--disjoint_from", source, "--sheet=db/s.png"),
    ):
        assert "lies inside" in cli(*command, status=2).err
    assert snapshot("db") == before
