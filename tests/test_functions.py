"""The commands as functions in somebody's program, and the one rule for outputs."""

import ctypes
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import cv2
import pytest

import caffetools
from caffetools._cli.main import cli as command_group
from tests.nets.tiny import TinyNet
from tests.support import picture, records

NET = "--model_def=deploy.prototxt --pretrained_model=net.caffemodel --images_dim=6,6"
FILE_OUTPUTS = [
    ("compute_image_mean db {}", "mean.binaryproto"),
    ("convert_imageset --mean_file={} photos list.txt new", "mean.binaryproto"),
    ("convert_imageset --rejects={} photos list.txt new", "rejects.tsv"),
    ("inspect db --sheet={}", "sheet.png"),
    ("transform db {}", "out.npy"),
    ("transform db {}", "out.npz"),
    ("augment db {}", "out.png"),
    (f"classify {NET} db {{}}", "scores.npy"),
    ("export_onnx deploy.prototxt net.caffemodel {}", "net.onnx"),
]


@pytest.fixture(autouse=True)
def dataset(in_scratch_folder):
    Path("photos/a").mkdir(parents=True)
    for index in range(4):
        cv2.imwrite(f"photos/a/{index}.jpg", picture(index, 64, 64))
    Path("list.txt").write_text("".join(f"a/{index}.jpg {index % 2}\n" for index in range(5)))
    caffetools.convert_imageset("photos", "list.txt", "db")


def damage_a_photo():
    content = bytearray(Path("photos/a/1.jpg").read_bytes())
    content[-300:-290] = b"\xff\xd0" * 5
    Path("photos/a/1.jpg").write_bytes(content)


def convert(name):
    return caffetools.convert_imageset(Path("photos"), Path("list.txt"), name, jobs=2)


def test_every_command_is_a_function_that_stays_out_of_all():
    for name in command_group.list_commands(click.Context(command_group)):
        assert getattr(caffetools, name).__name__ == name
        assert name not in caffetools.__all__


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, caffetools; sys.exit(bool({'numpy', 'cv2', 'click'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("convert_imageset", ["photos", "list.txt", "out"]),
        ("compute_image_mean", ["db"]),
        ("inspect", ["db"]),
        ("inspect", ["list.txt"]),
        ("diff", ["db", "photos"]),
        ("copy", ["db", "out"]),
        ("export", ["db", "out"]),
        ("make_list", ["photos", "out"]),
        ("transform", ["db", "out"]),
    ],
)
def test_a_report_is_what_json_prints(cli, name, arguments):
    printed = cli(name, "--json", *arguments, status=int(name == "diff")).json
    report = getattr(caffetools, name)(
        *arguments, **({} if name == "diff" else {"overwrite": True})
    )
    assert report.to_json() == printed == json.loads(json.dumps(report.to_json()))
    assert all(hasattr(report, field) for field in printed)


@pytest.mark.parametrize(
    "flags",
    [
        {"jobs": 0},
        {"backend": "rocksdb"},
        {"quality": 101, "encoded": True},
        {"resize_height": 2.5, "resize_width": 2},
        {"resize_height": 8},
        {"gray": "no"},
        {"shard": "4/4"},
        {"label_db": ""},
    ],
)
def test_wrong_usage_is_an_option_error(flags):
    with pytest.raises(caffetools.OptionError):
        caffetools.convert_imageset("photos", "list.txt", "out", **flags)


def test_a_missing_file_is_one_of_our_errors():
    with pytest.raises(caffetools.CaffeToolsError, match=r"gone\.txt"):
        caffetools.convert_imageset("photos", "gone.txt", "out")


def test_the_caller_keeps_its_stderr_signals_and_logging(capfd):
    damage_a_photo()
    logger, libc = logging.getLogger("caffetools"), ctypes.CDLL(None)

    def state():
        return os.fstat(2).st_ino, signal.getsignal(signal.SIGINT), logger.level, [*logger.handlers]

    def progress(done, total):
        assert (state(), total) == (before, 5)
        os.write(2, b"from Python\n")
        libc.fputs(b"from C\n", ctypes.c_void_p.in_dll(libc, "stderr"))

    before = state()
    assert caffetools.convert_imageset("photos", "list.txt", "out", progress=progress).damaged == 1
    assert set(capfd.readouterr().err.splitlines()) == {"from Python", "from C"}


def test_damage_is_seen_with_no_room_for_temporary_files(monkeypatch):
    damage_a_photo()
    monkeypatch.setattr(tempfile, "tempdir", "/dev/full")
    assert convert("out").damaged == 1


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, multiprocessing.get_context("fork").Pool])
def test_they_work_in_threads_and_in_a_pool(pool):
    damage_a_photo()
    with pool(2) as workers:
        reports = list(workers.map(convert, ["a", "b"]))
    assert [(report.count, report.damaged) for report in reports] == [(4, 1), (4, 1)]
    assert records("a") == records("b")


@pytest.mark.parametrize(("command", "name"), FILE_OUTPUTS)
def test_a_file_replaces_only_an_empty_one_or_its_own_kind(cli, command, name):
    TinyNet()
    Path(name).write_text("my notes\n")
    assert "--overwrite" in cli(*command.format(name).split(), status=1).err
    assert Path(name).read_text() == "my notes\n"
    cli(*command.format(name).replace("new", "a").split(), "--overwrite")
    written = Path(name).read_bytes()
    cli(*command.format(name).replace("new", "b").split())
    Path(name).write_bytes(b"")
    cli(*command.format(name).replace("new", "c").split())
    assert Path(name).read_bytes() == written != b"my notes\n"


def test_a_mean_may_lie_in_its_databases_folder(cli):
    for _ in range(2):
        cli("compute_image_mean", "db", "db/mean.binaryproto")
    assert caffetools.inspect("db/mean.binaryproto").shape == [3, 64, 64]


@pytest.mark.parametrize(
    "command", ["copy db", "export db", "make_list photos", "compute_image_mean db", "transform db"]
)
def test_a_url_is_no_output(cli, command):
    assert "URL" in cli(*command.split(), "s3://bucket/db", status=2).err
    assert not Path("s3:").exists()


def test_a_url_is_no_output_as_a_path_either():
    with pytest.raises(caffetools.OptionError, match="URL"):
        caffetools.io.write_mean(Path("s3://bucket/mean"), [1, 2, 3])
