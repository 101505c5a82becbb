"""Trained models beside OpenCV 4. Both run the same script, `opencv_script.py`.

CAFFE_MODELS names a folder of NAME/deploy.prototxt and NAME/weights.caffemodel. The pyramid needs
`mtcnn_pnet` among them. Models that OpenCV 4 cannot run are left out.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import REFERENCE_TOOLS, Bench, Command, measure, self_timed
from caffetools._nets.model import Model

_SCRIPT = Path(__file__).with_name("opencv_script.py")
_PASSES = 20
_PYRAMIDS = 10


def _commands(bench: Bench, folder: Path, work: str, count: int) -> tuple[Command, Command]:
    """Ours and theirs. An installed package has its bytecode compiled, so ours gets a cache."""
    (shape, *_) = Model(folder / "deploy.prototxt", None).input_shapes().values()
    arguments = [str(each) for each in (_SCRIPT, folder, work, count, *shape[1:])]
    cached = ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={bench.work}/bytecode"]
    return (
        [*cached, sys.executable, "-m", "caffetools.pycaffe", *arguments],
        [*cached, REFERENCE_TOOLS / "pyopencv4", *arguments],
    )


def _models(bench: Bench, pattern: str = "*") -> Iterator[Path]:
    if not (root := os.environ.get("CAFFE_MODELS")):
        print("Set CAFFE_MODELS to a folder of models.", file=sys.stderr)
        return
    for prototxt in sorted(Path(root).glob(f"{pattern}/deploy.prototxt")):
        theirs = _commands(bench, prototxt.parent, "passes", 0)[1]
        if subprocess.run(theirs, capture_output=True, check=False).returncode == 0:
            yield prototxt.parent


def bench_forward(bench: Bench) -> None:
    for folder in _models(bench):
        count = _PASSES * (100 if (folder / "weights.caffemodel").stat().st_size < 30_000 else 1)
        count = {"vdsr": 2, "wechat_sr": 50}.get(folder.name, count)
        runs = (partial(self_timed, each) for each in _commands(bench, folder, "passes", count))
        bench.compare(f"{folder.name}: {count:,} forward passes", *runs, peer="OpenCV 4")


def bench_first_result(bench: Bench) -> None:
    for folder in _models(bench):
        runs = (partial(measure, each) for each in _commands(bench, folder, "passes", 0))
        title = f"{folder.name}: from a cold process to the first result"
        bench.compare(title, *runs, peer="OpenCV 4")


def bench_pyramid(bench: Bench) -> None:
    for folder in _models(bench, "mtcnn_pnet"):
        runs = (partial(self_timed, x) for x in _commands(bench, folder, "pyramids", _PYRAMIDS))
        title = f"MTCNN's PNet over {_PYRAMIDS} image pyramids, a new size each call"
        bench.compare(title, *runs, peer="OpenCV 4")
