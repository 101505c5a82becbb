"""Installed as users install it: from wheels alone, outside the checkout, with no extras."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.nets.tiny import TinyNet
from tests.support import PROJECT, records

pytestmark = pytest.mark.install

# Other interpreters to try, as in `OTHER_PYTHONS="python3.13 conda/bin/python"`. conda-forge's
# is built for an old glibc, and lacks functions such as os.memfd_create.
PYTHONS = [sys.executable, *os.environ.get("OTHER_PYTHONS", "").split()]


def run(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository():
    """The files as they are now, committed to a repository of their own."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT)
    for name in filter(lambda name: (PROJECT / name).is_file(), names.split("\0")):
        Path("repository", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, Path("repository", name))
    git = ["git", "-C", "repository", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run(*git, *arguments)
    return Path("repository").absolute()


def install_and_convert(python, *requirements):
    run(python, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--only-binary", ":all:", *requirements)
    run("venv/bin/python", PROJECT / "scripts/make_sample.py", "photos")
    run("venv/bin/caffetools", "make_list", "photos", "lists")
    for backend in ("lmdb", "leveldb"):
        flags = [f"-backend={backend}", "-resize_height=8", "-resize_width=8", "-jobs=2"]
        run("venv/bin/convert_imageset", *flags, "photos/", "lists/train.txt", backend)
        run("venv/bin/compute_image_mean", backend, f"{backend}.mean")
    assert len(records("lmdb")) == 32
    assert records("leveldb") == records("lmdb")
    assert Path("leveldb.mean").read_bytes() == Path("lmdb.mean").read_bytes()
    assert list(Path("venv").glob("lib/*/site-packages/caffetools/py.typed"))


def check_missing_extras(origin):
    """Each names the command that installs it, from the place that this copy came from."""
    TinyNet()
    for extra, arguments in {
        "hdf5": "copy lmdb out.h5",
        "parquet": "copy lmdb out.parquet",
        "dask": "compute_image_mean --scheduler tcp://127.0.0.1:1 lmdb",
        "torch": "export_torch deploy.prototxt net.caffemodel torch_net",
        "classify": "classify --model_def deploy.prototxt --pretrained_model net.caffemodel lmdb x",
    }.items():
        command = ["venv/bin/caffetools", *arguments.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        advice = done.stderr.rpartition("Run: pip install")[2]
        assert (done.returncode, f"[{extra}]" in advice, origin in advice) == (1, True, True), done


@pytest.mark.parametrize("python", PYTHONS)
def test_from_a_wheel(repository, python):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository)
    install_and_convert(python, *Path().glob("*.whl"))
    check_missing_extras(".whl")


@pytest.mark.parametrize("python", PYTHONS[:2])
def test_from_a_git_url_with_the_oldest_protobuf(repository, python):
    install_and_convert(python, f"git+{repository.as_uri()}", "protobuf==5.*")
    check_missing_extras("git+file:")


def test_the_readmes_demo(repository):
    printed = run("scripts/demo.sh", cwd=repository, env={**os.environ, "PYTHON": sys.executable})
    assert "Wrote 32 records" in printed
    assert (repository / "demo/sheet.png").stat().st_size > 10_000
