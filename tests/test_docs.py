"""The manual's examples run and print what it shows, and it lists what the code offers."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest

import caffetools
from caffetools import db, io
from caffetools._cli.main import cli as command_group
from tests.formats.samples import write_downloads
from tests.nets.lenet import write_lenet
from tests.nets.tiny import save_weights
from tests.support import PROGRAMS, PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
COMMANDS = command_group.list_commands(click.Context(command_group))

_SET_UP = """
python "$PROJECT/scripts/make_sample.py" photos
python "$PROJECT/scripts/make_sample.py" voc --boxes
caffetools make_list photos lists
size="--resize_height 256 --resize_width 256"
caffetools convert_imageset $size --mean_file mean.binaryproto photos lists/train.txt train_lmdb
caffetools convert_imageset $size photos lists/val.txt val_lmdb
"""
_INPUT = 'input: "data" input_dim: [10, 3, 227, 227]'
_DATA_LAYER = """layer { name: "in" type: "Data" top: "data" top: "label"
    transform_param { crop_size: 227 }
    data_param { source: "val_lmdb" backend: LMDB batch_size: 4 } }"""
_NET = (
    _INPUT
    + """
layer { name: "pool" type: "Pooling" bottom: "data" top: "pool"
        pooling_param { pool: AVE global_pooling: true } }
layer { name: "fc" type: "InnerProduct" bottom: "pool" top: "fc"
        inner_product_param { num_output: 4 } }
layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }
"""
)


def run(language, code, folder=".", **variables):
    interpreter = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
    path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "PROJECT": str(PROJECT), **variables}
    done = subprocess.run(
        [*interpreter, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    run("sh", _SET_UP, folder)
    (folder / "deploy.prototxt").write_text(_NET)
    (folder / "train_val.prototxt").write_text(_NET.replace(_INPUT, _DATA_LAYER))
    write_downloads(folder)
    write_lenet(folder)
    save_weights(folder / "net.caffemodel", {"fc": [np.eye(4, 3) / 100, np.zeros(4)]})
    return folder


# An sh or python block, and the text block with its output if one follows directly.
_EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.M | re.S)


def examples(page):
    """Each as (language, code, output). The Python blocks run as one, in the place of the last."""
    blocks = _EXAMPLE.findall(page.read_text("utf-8"))
    python = [block for block in blocks if block[0] == "python"]
    joined = ("python", *("\n".join(block[part] for block in python) for part in (1, 2)))
    return [
        block if block[0] == "sh" else joined
        for block in blocks
        if block[0] == "sh" or block is python[-1]
    ]


def comparable_lines(output):
    """Decimal numbers are left out, since means and sizes depend on the version of the codecs."""
    return set(re.sub(r"\d+\.\d+", "N.N", output).splitlines()) - {"", "..."}


def with_marks(page):
    needs_torch = re.search(r"^import torch", page.read_text("utf-8"), re.M)
    marks = [pytest.mark.torch] if needs_torch else []
    if page.name != "README.md":  # each example starts a process
        marks.append(pytest.mark.slow)
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if examples(page)])
def test_the_examples_run(page, sample, request):
    shutil.copytree(sample, ".", dirs_exist_ok=True)
    if page.name == "README.md":  # it starts from the photos alone
        for path in Path().glob("*_lmdb"):
            shutil.rmtree(path)
    variables = {"SLURM_ARRAY_TASK_ID": "3"}
    if "$SCHEDULER" in page.read_text("utf-8"):
        variables["SCHEDULER"] = request.getfixturevalue("dask_client").scheduler.address
    for language, code, shown in examples(page):
        printed = run(language, code, **variables)
        if page.name != "commands.md":  # its text blocks are help, and not an example's output
            assert comparable_lines(shown) <= comparable_lines(printed), f"{code}\n{printed}"


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.torch] * ("torch" in name)) for name in COMMANDS],
)
def test_each_help_ends_with_an_example_that_works(name, sample, cli):
    shutil.copytree(sample, ".", dirs_exist_ok=True)
    example = cli(name, "--help").out.partition("Example:")[2].replace("\\\n", "")
    assert f"caffetools {name} " in example
    for line in example.strip().splitlines():
        cli(*line.split()[1:])


def test_the_main_help_has_each_command_in_one_group(cli):
    listed = re.findall(r"^  (\w+)  ", cli("--help").out.partition("Example:")[0], re.M)
    assert sorted(listed) == COMMANDS


def test_the_command_reference_is_current():
    run("sh", 'python "$PROJECT/scripts/write_command_reference.py" fresh.md')
    assert Path("fresh.md").read_bytes() == (PROJECT / "docs/commands.md").read_bytes()


def test_every_public_name_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    methods = [name for kind in (db.Reader, db.Writer) for name, _ in inspect.getmembers(kind)]
    names = [*caffetools.__all__, *db.__all__, *io.__all__, *methods]
    assert [n for n in names if not n.startswith("_") and not re.search(rf"\b{n}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
