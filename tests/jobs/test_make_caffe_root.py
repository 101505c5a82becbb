"""make_caffe_root, and scripts in the style of Caffe's that run in its folders."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

import caffetools
from caffetools._jobs.make_caffe_root.scripts import TOOLS, signed
from tests.formats.samples import write_batches
from tests.support import PROJECT, records, snapshot

IMPORTING = """
import sys
sys.path.insert(0, "python")
import caffe
from caffe.proto import caffe_pb2
print(caffe.io.__name__, caffe_pb2.LabelMap.__name__)
"""


def shell(script, folder):
    done = subprocess.run(["sh", "-euc", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_every_tool_is_installed_and_laid_out_under_both_names():
    installed = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["scripts"]
    names = {name + end for names in TOOLS.values() for name in names for end in ("", ".bin")}
    assert installed.keys() - {"caffetools"} == names


def test_a_script_runs_the_tools_with_no_variables():
    caffetools.make_caffe_root("my caffe's")
    write_batches("my caffe's/data", 2)
    put("my caffe's/click.py", "raise SystemExit('the working folder is on the path')")
    shell(
        "./build/examples/cifar10/convert_cifar_data.bin data . lmdb\n"
        "./build/tools/compute_image_mean -backend=lmdb cifar10_train_lmdb mean.binaryproto",
        "my caffe's",
    )
    assert len(records("my caffe's/cifar10_train_lmdb")) == 10
    assert caffetools.io.read_mean("my caffe's/mean.binaryproto").shape == (3, 32, 32)


@pytest.mark.parametrize("is_checkout", [False, True])
def test_import_caffe_gives_ours(cli, is_checkout):
    root = "my $caffe's"
    if is_checkout:
        put(f"{root}/python/caffe/__init__.py", "from ._caffe import Net")
    put(f"{root}/script.py", IMPORTING)
    put(f"{root}/site/sitecustomize.py", "print('theirs')")
    exports = cli("make_caffe_root", root).out
    printed = shell(f"{exports}\nPYTHONPATH=site:{PROJECT} python script.py", root)
    assert printed.split() == ["theirs", "caffetools.pycaffe.io", "LabelMap"]


def test_only_its_own_unedited_files_are_replaced(cli):
    caffetools.make_caffe_root("root")
    fresh, tools = snapshot("root"), Path("root/build/tools")
    (tools / "get_image_size").write_bytes(signed("#!/bin/sh\nexec an earlier release\n"))
    assert caffetools.make_caffe_root("root").kept == []
    assert snapshot("root") == fresh
    assert os.access(tools / "get_image_size", os.X_OK)

    (tools / "convert_imageset.bin").write_bytes(b"\x7fELF")
    (tools / "convert_imageset").unlink()
    (tools / "convert_imageset").symlink_to("convert_imageset.bin")
    edited = tools / "compute_image_mean"
    edited.write_text(edited.read_text().replace("exec", "exec nice"))
    before = snapshot("root")
    done = cli("make_caffe_root", "--json", "root")
    assert snapshot("root") == before
    assert len(done.json["kept"]) == 3
    assert "build/tools/convert_imageset.bin" in done.err


@pytest.mark.parametrize(
    ("folder", "status", "cause"), [("a:b", 2, "colon"), ("file", 1, "neither a folder")]
)
def test_an_unusable_folder_is_refused(cli, folder, status, cause):
    Path("file").touch()
    assert cause in cli("make_caffe_root", folder, status=status).err
    assert os.listdir() == ["file"]
