from pathlib import Path

import cv2
import pytest

from tests.support import picture


@pytest.fixture
def images():
    """Twelve PNGs of 3×24×32 in `images`, and `list.txt` with the labels 0 to 11."""
    Path("images").mkdir()
    for index in range(12):
        cv2.imwrite(f"images/{index}.png", picture(index))
    Path("list.txt").write_text("".join(f"{index}.png {index}\n" for index in range(12)))


@pytest.fixture
def convert(cli):
    """Convert `images` and `list.txt` to `db`, with more flags."""

    def invoke(*flags, root="images", to="db", status=0):
        return cli("convert_imageset", *flags, root, "list.txt", to, status=status)

    return invoke
