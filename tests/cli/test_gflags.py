import os
import re
import subprocess
from pathlib import Path

import cv2
import pytest

from caffetools import OptionError, io
from caffetools._cli.commands.convert_imageset import command
from caffetools._cli.gflags import translate
from tests.support import PROGRAMS, PROJECT, REFERENCE_TOOLS, datums, picture, run_program

PREFIX = re.compile(r"[IWE]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] ")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-gray a --shuffle b", "--gray --shuffle -- a b"),
        ("--resize_height 8 -resize-width=9 -", "--resize_height=8 --resize_width=9 -- -"),
        ("--gray=YES --shuffle=f --encoded true", "--gray --encoded -- true"),
        ("--gray --nogray --backend lmdb a --backend leveldb", "--backend=leveldb -- a"),
        ("--resize_height -1 -- --gray", "--resize_height=-1 -- --gray"),
        ("--logtostderr --v 2 --log_dir=x -alsologtostderr=1 --stderrthreshold=0 a", "-- a"),
        ("--gray=True --shuffle=False --encode_type= a", "--gray -- a"),
        ("--logmailer /bin/x -alsologtoemail=a -drop_log_memory -nosymbolize_stacktrace", "--"),
        ("--logemaillevel=0 --logfile_mode=384 --log_link= --log_backtrace_at=a.cpp:1", "--"),
        ("--a=1 --nob --stop_logging_if_full_disk --undefok=a,b", "--"),
        ("--fromenv=resize_width --tryfromenv=gray,shuffle", "--resize_width=5 --gray --"),
        ("--gray --flagfile=flags --resize_width=2", "--resize_width=2 --shuffle --"),
    ],
)
def test_gflags_syntax(arguments, expected, monkeypatch):
    monkeypatch.setenv("FLAGS_resize_width", "5")
    monkeypatch.setenv("FLAGS_gray", "true")
    Path("flags").write_bytes(b"\xef\xbb\xbf# x\r\n--nogray\r\n\r\n --resize_width=1\n-shuffle ")
    assert translate(arguments.split(), command)[0] == expected.split()


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--grey", "Unknown flag"),
        ("-g", "It is --gray"),
        ("--fromenv=shuffle", "FLAGS_shuffle"),
        ("--gray=maybe", "true or false"),
        ("--backend", "needs a value"),
        ("--flagfile=loop", "include itself"),
        ("--flagfile=bare", "bare:1"),
    ],
)
def test_gflags_mistakes(argument, cause):
    Path("loop").write_text("--flagfile=loop")
    Path("bare").write_text("gray")
    with pytest.raises(OptionError, match=cause):
        translate([argument], command)


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        ("convert_imageset a/ list db 1", "--shuffle --backend=leveldb"),
        (
            "convert_imageset a/ list db 0 lmdb 8 9",
            "--backend=lmdb --resize_height=8 --resize_width=9",
        ),
        ("compute_image_mean db mean leveldb", "--backend=leveldb"),
    ],
)
def test_the_syntax_of_2014_gets_todays_flags(cli, arguments, flags):
    assert cli(*arguments.split(), status=2).err.endswith(f"In its place, pass {flags}\n")


def test_version_needs_no_other_argument():
    done = run_program("compute_image_mean", "-version")
    assert (done.returncode, done.stdout.split()[0]) == (0, "compute_image_mean")


def messages(programs):
    cv2.imwrite("a.png", picture(0))
    Path("list").write_text("absent.png 0\n" + "a.png 1\n" * 1001)
    lines = []
    for name, *arguments in (
        ["convert_imageset", "-shuffle", "./", "list", "db"],
        ["compute_image_mean", "db", "mean"],
    ):
        done = subprocess.run([programs / name, *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")
        lines += [line[m.end() :] for line in done.stderr.splitlines() if (m := PREFIX.match(line))]
    return lines


@pytest.mark.parametrize(
    "programs",
    [PROGRAMS, pytest.param(REFERENCE_TOOLS, marks=pytest.mark.caffe)],
    ids=["ours", "caffe"],
)
def test_the_executables_log_caffes_messages(programs):
    means = picture(0).mean((0, 1))
    assert set(messages(programs)) >= {
        *("Shuffling data", "A total of 1002 images.", "Opened lmdb db"),
        *("Could not open or find file ./absent.png", "Processed 1000 files."),
        *("Processed 1001 files.", "Write to mean", "Number of channels: 3"),
        *(f"mean_value channel [{index}]: {mean:g}" for index, mean in enumerate(means)),
    }


def test_minloglevel_quiets_all_but_the_failure():
    environment = {**os.environ, "GLOG_minloglevel": "3"}
    done = run_program("compute_image_mean", "absent", env=environment)
    assert (done.returncode, PREFIX.sub("", done.stderr)) == (1, "absent does not exist.\n")


@pytest.mark.slow
def test_the_recipes_in_scripts_work():
    cv2.imwrite("a.png", picture(0))
    for name in ("train.txt", "val.txt"):
        Path(name).write_text("a.png 1\n")
    settings = {"env": {**os.environ, "TOOLS": str(PROGRAMS)}, "check": True}
    subprocess.run([PROJECT / "scripts/create_database.sh", ".", ".", "out"], **settings)
    subprocess.run([PROJECT / "scripts/make_image_mean.sh", "out"], **settings)
    (datum,) = datums("out/val_lmdb")
    assert datum.height == 256
    assert (io.read_mean("out/mean.binaryproto") == io.datum_to_array(datum)).all()
