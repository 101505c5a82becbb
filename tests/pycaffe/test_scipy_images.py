"""The runner's `scipy.misc`. The expected values are those of SciPy 1.2.1."""

import numpy as np
import pytest
from PIL import Image

from caffetools.pycaffe._runner import scipy_images as misc
from tests.support import picture


@pytest.mark.parametrize(
    ("size", "shape"), [((5, 7, 3), (5, 7, 3)), (50, (12, 16, 3)), (0.3, (7, 9, 3))]
)
def test_a_size_is_a_shape_a_percentage_or_a_factor(size, shape):
    assert misc.imresize(picture(0), size).shape == shape
    assert misc.imresize(picture(0).transpose(2, 0, 1), size).shape == shape


def test_values_other_than_bytes_are_stretched_unless_the_mode_is_float():
    values = np.array([[1.0, 2.0]])
    assert misc.imresize(values, (1, 4)).tolist() == [[0, 64, 191, 255]]
    assert misc.imresize(values, (1, 4), mode="F").tolist() == [[1, 1.25, 1.75, 2]]
    assert misc.imresize(np.uint8(values), (1, 4), "nearest").tolist() == [[1, 1, 2, 2]]
    misc.imsave("stretched.png", values)
    assert misc.imread("stretched.png").tolist() == [[0, 255]]


def test_a_palette_is_read_as_colours():
    image = Image.new("P", (1, 1))
    image.putpalette([10, 20, 30])
    image.save("palette.png")
    assert misc.imread("palette.png").tolist() == [[[10, 20, 30]]]
    assert misc.imread("palette.png", mode="P").tolist() == [[0]]
    assert misc.imread("palette.png", flatten=True)[0, 0] == pytest.approx(18.15)
