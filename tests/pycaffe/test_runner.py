"""`python -m caffetools.pycaffe`. Each run costs a process, so a script checks many things."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools.pycaffe._runner import explain, notebooks
from caffetools.pycaffe._runner.python2 import syntax
from tests.nets.tiny import TinyNet, without_gpu

RUNNER = [sys.executable, "-m", "caffetools.pycaffe"]


def run(*arguments, status=0):
    done = subprocess.run([*RUNNER, *arguments], capture_output=True, text=True, timeout=170)
    assert done.returncode == status, done.stderr
    return done


def write_python2_project():
    Path("old/package").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("python2_script.txt"), "old/script.py")
    Path("old/__init__.py").touch()
    Path("old/beside.py").write_bytes(b"# coding: utf-8\r\n# caf\xe9\r\nHALF = 1 / 2")
    Path("old/future.py").write_text("from __future__ import division\nHALF = 1\nHALF /= 2\n")
    Path("old/package/__init__.py").touch()
    Path("old/package/inner.py").write_text("import os, sibling\nHALF = sibling.ONE / 2\n")
    Path("old/package/sibling.py").write_text("ONE = 1L\n")


def test_python2_keeps_its_meaning_and_no_file_changes():
    write_python2_project()
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    done = run("--python2", "old/script.py", "--python2")
    assert done.stdout.split() == ["done", "['--python2']", "__main__"]
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.slow
def test_python2_without_the_flag_gets_the_command_that_works():
    Path("my script.py").write_text("import helper")
    Path("helper.py").write_text("\nprint 1 / 2")
    message = run("my script.py", status=1).stderr
    assert "helper.py:2 is Python 2" in message
    assert "Traceback" not in message
    assert run(*shlex.split(message.partition("caffetools.pycaffe")[2])).stdout == "0\n"


def test_python2_leaves_libraries_alone_and_keeps_line_numbers(monkeypatch):
    for folder, name in (("env/site-packages", "a"), ("library", "b"), ("lib", "c")):
        Path(folder).mkdir(parents=True)
        Path(folder, f"{name}.py").write_text("HALF = 1 / 2")
    monkeypatch.setenv("PYTHONPATH", "library", prepend=":")
    Path("script.py").write_text(
        "import sys\nsys.path += ['env/site-packages', 'lib']\nimport a, b, c\n"
        "print a.HALF, b.HALF, c.HALF\nopen(sys.executable).read()\n"
    )
    done = run("--python2", "-m", "script", status=1)
    assert done.stdout == "0.5 0.5 0\n"
    assert 'script.py", line 5' in done.stderr.splitlines()[1]
    assert "str also held bytes" in done.stderr


def test_a_fault_in_python2_is_placed_where_it_is():
    with pytest.raises(SyntaxError) as caught:
        syntax.parse("print 1\nx = = 2\n", "script.py")
    assert (caught.value.lineno, caught.value.text) == (2, "x = = 2")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print 'a'", explain.CannotRun),
        ("print >>f, 'a' 1", explain.CannotRun),
        ("if 1:\n\tx = 1\n        x = 2", explain.CannotRun),
        ("x = 0755", explain.CannotRun),
        ("raise ValueError, 'a'", explain.CannotRun),
        ("print(1 +)", SyntaxError),
        ("if 1:\nx = 1", SyntaxError),
    ],
)
def test_only_python2s_syntax_is_called_that(code, expected):
    with pytest.raises(expected), explain.explaining_failure(is_python2=False, is_module=False):
        compile(code, "script.py", "exec")


@pytest.mark.parametrize("code", ["xrange(3)", "import cPickle", "{}.iteritems()"])
def test_python2s_names_get_a_note(code):
    with pytest.raises(Exception, match="--python2"), explain.explaining_failure(False, False):
        exec(code)


@pytest.mark.skipif(cv2.__version__.startswith("4."), reason="it has lost nothing")
def test_what_opencv_5_lost_gets_a_note():
    with pytest.raises(AttributeError, match="<5"), explain.explaining_failure(False, False):
        cv2.dnn.readNetFromTorch("net.t7")


OLD_NAMES = """#!/usr/bin/env python2
import caffe, caffe.draw, numpy as np
from caffe.net_spec import layers
from numpy import product
import cv2, scipy.misc, skimage.io
from PIL import Image
from scipy.misc import imresize

assert (cv2.cv.CV_BGR2GRAY, cv2.cv.CV_FOURCC) == (cv2.COLOR_BGR2GRAY, cv2.VideoWriter_fourcc)
assert (cv2.CV_LOAD_IMAGE_COLOR, Image.ANTIALIAS) == (cv2.IMREAD_COLOR, Image.LANCZOS)
assert scipy.misc.imresize is imresize
assert skimage.io.imread(as_grey=True) == {"as_gray": True}
caffe.set_phase_test()

for _ in range(2):
    caffe.set_device(1)
    caffe.set_mode_gpu()
np.set_printoptions(threshold=np.nan)
net = caffe.Net("deploy.prototxt", "net.caffemodel", caffe.TEST)
data = np.ones((1, 3, 6, 6), np.float)
print(np.int(round(np.asscalar(net.forward(data=data)["prob"].sum()))), product([2, 3]), -np.Inf)
"""


@without_gpu
def test_numpys_old_names_and_gpu_mode_work_only_under_the_runner():
    TinyNet()
    Path("script.py").write_text(OLD_NAMES)
    for package in ("scipy", "skimage"):  # stand-ins, since neither is among our dependencies
        Path(package).mkdir()
        Path(package, "__init__.py").touch()
    Path("skimage/io.py").write_text("def imread(**keywords): return keywords")
    done = run("script.py")
    assert done.stdout == "1 6 -inf\n"
    assert done.stderr.count("nets run on the CPU") == 1
    assert "script.py says that it is Python 2" in done.stderr
    assert not hasattr(np, "product")


WINDOWS = """
import os, cv2, numpy as np
os.chdir("elsewhere")
cv2.namedWindow("Frame", cv2.WINDOW_NORMAL)
cv2.createTrackbar("size", "Frame", 3, 9, print)
picture = np.zeros((2, 3, 3), np.uint8)
for value in (1, 2):
    picture[...] = value
    cv2.imshow("Frame", picture)
    assert cv2.waitKey(0) == -1 and cv2.getTrackbarPos("size", "Frame") == 3
picture[...] = 9
cv2.imshow("../a/b", np.array([[-1, 0.2, 2]]))
cv2.imshow("", np.array([[512]], np.uint16))
cv2.destroyAllWindows()
"""


@pytest.fixture
def no_display(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("a window may open")
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)


def test_each_windows_last_picture_is_saved_and_replaces_nothing(no_display):
    Path("elsewhere").mkdir()
    Path("Frame.png").write_text("mine")
    Path("script.py").write_text(WINDOWS + "cv2.imshow('Frame', None)")
    message = run("script.py", status=1).stderr
    assert "cannot show None" in message
    assert message.count("Frame_2.png, a_b.png, window.png. For real windows") == 1
    assert Path("Frame.png").read_text() == "mine"
    assert np.array_equal(cv2.imread("Frame_2.png"), np.full((2, 3, 3), 2))
    assert cv2.imread("a_b.png", 0).tolist() == [[0, 51, 255]]
    assert cv2.imread("window.png", 0).tolist() == [[2]]


def test_a_script_that_is_terminated_still_saves_its_window(no_display):
    Path("elsewhere").mkdir()
    Path("script.py").write_text(WINDOWS + "import signal; signal.raise_signal(signal.SIGTERM)")
    run("script.py", status=-signal.SIGTERM)
    assert Path("Frame.png").exists()


def write_notebook(path, *cells):
    code = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    text = {"cell_type": "markdown", "source": ["Not code"]}
    Path(path).write_text(json.dumps({"cells": [text, *code], "nbformat": 4}))


def test_a_python2_notebook_runs_in_its_folder():
    Path("notes").mkdir()
    write_notebook(
        "notes/old.ipynb",
        "import caffe\n%matplotlib inline\nprint 1 / 2, (7\n%4)",
        "if True:\n    !echo made > file.txt\n%timeit -n 1 print open('file.txt').read().strip()",
        "import Image\nImage.new\nfrom __future__ import division",
        "1 / 2",
        "\nmissing",
    )
    done = run("--python2", "notes/old.ipynb", status=1)
    assert done.stdout == "0 3\nmade\n0.5\n"
    assert 'old.ipynb [cell 5]", line 2, in <module>\n    missing' in done.stderr
    assert Path("notes/file.txt").exists()


def test_a_notebook_of_the_old_format_runs(capsys):
    cells = [{"cell_type": "code", "input": ["%%time\n", "x = 1 / 2\n", "x"]}]
    Path("old.ipynb").write_text(json.dumps({"worksheets": [{"cells": cells}]}))
    notebooks.run_notebook("old.ipynb", {}, is_python2=False)
    assert capsys.readouterr().out == "0.5\n"


def test_a_notebook_that_needs_ipython_is_refused_before_it_starts():
    write_notebook("a b.ipynb", "open('started', 'w')", "%%bash\necho 1")
    with pytest.raises(explain.CannotRun, match=r"cell 2.*%%bash.*-m IPython 'a b\.ipynb'"):
        notebooks.run_notebook("a b.ipynb", {}, is_python2=False)
    assert not Path("started").exists()


@pytest.mark.parametrize("content", ["<html>", "[]", "{}"])
def test_a_file_that_is_no_notebook_is_refused(content):
    Path("page.ipynb").write_text(content)
    with pytest.raises(explain.CannotRun, match="not a Jupyter notebook"):
        notebooks.run_notebook("page.ipynb", {}, is_python2=False)
