"""Installed as users install it: from wheels alone, outside the checkout, with no extras."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import caffetools
from tests.nets.tiny import TinyNet
from tests.support import PROJECT, records

pytestmark = pytest.mark.install

# Other interpreters to try, as in `OTHER_PYTHONS="python3.13 conda/bin/python"`. conda-forge's
# is built for an old glibc, and lacks functions such as os.memfd_create.
PYTHONS = [sys.executable, *os.environ.get("OTHER_PYTHONS", "").split()]

_CLASSIFY = "caffetools classify --model_def deploy.prototxt --pretrained_model net.caffemodel"
NEEDS_EXTRA = {  # the arguments of `python -m`
    "hdf5": "caffetools copy lmdb out.h5",
    "parquet": "caffetools copy lmdb out.parquet",
    "leveldb": "caffetools copy --backend leveldb lmdb out",
    "dask": "caffetools compute_image_mean --scheduler tcp://127.0.0.1:1 lmdb",
    "torch": "caffetools export_torch deploy.prototxt net.caffemodel torch_net",
    "classify": f"{_CLASSIFY} lmdb out.npy",
    "gpu": f"{_CLASSIFY} --gpu lmdb out.npy",
    "python2": "caffetools.pycaffe --python2 old.py",
}
_EVERY_HELP = """
import caffetools
from caffetools._cli.main import cli

for name in caffetools._commands():
    cli.main([name, "--help"], standalone_mode=False)
"""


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
    helps = run("venv/bin/python", "-c", _EVERY_HELP)
    assert helps.count("Example:") == len(caffetools._commands())
    assert list(Path("venv").glob("lib/*/site-packages/caffetools/py.typed"))


def advice_for(extra):
    """The command that the error names when this extra is missing."""
    command = ["venv/bin/python", "-m", *NEEDS_EXTRA[extra].split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done
    return shlex.split(done.stderr.rpartition("Run: ")[2])


def check_missing_extras(origin):
    """Each names the command that installs it, from the place that this copy came from."""
    TinyNet()
    Path("old.py").write_text("print 'old'\n")
    # As on a machine that has no wheel of either LevelDB package.
    run("venv/bin/pip", "uninstall", "--yes", "plyvel", "plyvel-next")
    for extra in NEEDS_EXTRA:
        *command, requirement = advice_for(extra)
        assert command == ["pip", "install"]
        assert f"[{extra}]" in requirement
        assert origin in requirement
    run("venv/bin/python", "-m", *advice_for("python2"))
    assert run("venv/bin/python", "-m", *NEEDS_EXTRA["python2"].split()) == "old\n"


def test_every_extra_is_tried():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["optional-dependencies"].keys() - {"dev"} == NEEDS_EXTRA.keys()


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
