"""`python -m tests.pycaffe.test_old_script` has real pycaffe record its results again."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from caffetools import pycaffe as caffe
from tests.nets.tiny import TinyNet
from tests.support import REFERENCE_TOOLS, picture

SCRIPT = Path(__file__).resolve().with_name("old_script.py")
RECORDED = SCRIPT.with_name("recorded_by_pycaffe.npz")


def prepare():
    TinyNet()
    for name, channels in (("rgb", 3), ("gray", 1), ("rgba", 4), ("gray_alpha", 2)):
        Image.fromarray(picture(channels, 10, 13, channels)).save(f"{name}.png")
    Image.fromarray(picture(1, 5, 6, 1).astype(np.uint16) * 251).save("gray16.png")
    indexed = Image.fromarray(picture(2, 5, 6, 1) % 8)
    indexed.putpalette(picture(3, 1, 8).tobytes())
    indexed.save("palette.png")


def assert_same(actual_file, expected_file):
    with np.load(actual_file) as actual, np.load(expected_file) as expected:
        assert list(actual) == list(expected)
        for name, wanted in expected.items():
            assert (actual[name].shape, actual[name].dtype) == (wanted.shape, wanted.dtype), name
            np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=1e-5, err_msg=name)


def test_an_old_script_gives_what_pycaffe_recorded():
    prepare()
    script = SCRIPT.read_text().replace(
        "import caffe\n", "from caffetools import pycaffe as caffe\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert_same("results.npz", RECORDED)


@pytest.mark.caffe
def test_the_record_is_what_live_pycaffe_gives(reference):
    prepare()
    reference("pycaffe", SCRIPT)
    assert_same("results.npz", RECORDED)


RESIZE = """
import caffe, numpy as np
images = np.load('images.npz')
np.savez('expected.npz', *[caffe.io.resize_image(images[name], size)
                           for name, size in zip(images, np.load('sizes.npy'))])
"""


@pytest.mark.caffe
def test_resizing_to_varied_sizes_against_live_pycaffe(reference):
    random = np.random.RandomState(0)
    shapes = [(*random.randint(1, 120, 2), random.choice([1, 3, 3, 5])) for _ in range(40)]
    sizes = [*random.randint(1, 120, (40, 2)), (256, 256), (256, 256), (3, 227)]
    shapes += [(375, 500, 3), (90, 333, 3), (2, 4000, 1)]
    images = [random.rand(*shape).astype(np.float32) for shape in shapes]
    np.savez("images.npz", *images)
    np.save("sizes.npy", sizes)
    reference("pycaffe", "-c", RESIZE)
    np.savez("actual.npz", *map(caffe.io.resize_image, images, sizes))
    assert_same("actual.npz", "expected.npz")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        prepare()
        subprocess.run([REFERENCE_TOOLS / "pycaffe", SCRIPT], check=True)
        shutil.copy("results.npz", RECORDED)
