"""classify against Caffe's classify.py, and resize_image against pycaffe's."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import architectures
from benchmarks.harness import CAFFETOOLS, REFERENCE_TOOLS, Bench, measure, self_timed

_PHOTOS = 100
_RESIZE = """
import glob, sys, time
{}
images = [caffe.io.load_image(path) for path in sorted(glob.glob(sys.argv[1] + '/*.jpg'))]
started = time.perf_counter()
for image in images:
    caffe.io.resize_image(image, (256, 256))
print(time.perf_counter() - started)
"""


def _photo_folder(bench: Bench) -> Path:
    folder = bench.work / f"classify-{_PHOTOS}"
    folder.mkdir(exist_ok=True)
    for index, line in enumerate(bench.photo_list(_PHOTOS).read_text().splitlines()):
        (folder / f"{index:03}.jpg").write_bytes(
            (bench.photos / line.rsplit(" ", 1)[0]).read_bytes()
        )
    return folder


def bench_classify(bench: Bench) -> None:
    net, weights = bench.work / "alexnet.prototxt", bench.work / "alexnet.caffemodel"
    net.write_text(architectures.alexnet())
    if not weights.exists():
        measure([REFERENCE_TOOLS / "pycaffe", Path(__file__).with_name("random_weights.py"), net])
    mean, output = bench.work / "channel-means.npy", bench.work / "scores.npy"
    np.save(mean, [104.0, 117.0, 123.0])
    files = [f"--model_def={net}", f"--pretrained_model={weights}", f"--mean_file={mean}"]
    arguments = [*files, str(_photo_folder(bench)), str(output)]
    bench.compare(
        f"classify {_PHOTOS} photos, ten crops each, with an AlexNet-shaped net",
        partial(measure, [CAFFETOOLS, "classify", *arguments], outputs=[output]),
        partial(measure, [REFERENCE_TOOLS / "classify", *arguments], outputs=[output]),
        peer="classify.py",
    )


def bench_resize_image(bench: Bench) -> None:
    folder = _photo_folder(bench)
    ours = _RESIZE.format("from caffetools import pycaffe as caffe")
    theirs = _RESIZE.format("import caffe")
    bench.compare(
        f"resize_image on {_PHOTOS} photos, to 256×256",
        partial(self_timed, [sys.executable, "-c", ours, folder]),
        partial(self_timed, [REFERENCE_TOOLS / "pycaffe", "-c", theirs, folder]),
        peer="pycaffe",
    )
