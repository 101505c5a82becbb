from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import Image

from caffetools.io._images.fast_jpeg import decode_sound_jpeg
from tests.support import picture, turned_jpeg

FLAGS = {"color": cv2.IMREAD_COLOR, "gray": cv2.IMREAD_GRAYSCALE, "native": cv2.IMREAD_UNCHANGED}


@pytest.mark.parametrize("sampling", ["411", "420", "422", "440", "444"])
def test_the_pixels_are_those_of_opencv(sampling):
    random = np.random.RandomState(0)
    factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
    for _ in range(30):
        shape = (*random.randint(1, 50, 2), random.choice([1, 3]))
        settings = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor]
        settings += [cv2.IMWRITE_JPEG_PROGRESSIVE, random.randint(2)]
        settings += [cv2.IMWRITE_JPEG_QUALITY, random.randint(5, 101)]
        file = cv2.imencode(".jpg", random.randint(0, 256, shape, np.uint8), settings)[1]
        for colour, flag in FLAGS.items():
            image = decode_sound_jpeg(memoryview(file.tobytes()), colour, has_exif=False)
            assert np.array_equal(image, cv2.imdecode(file, flag))


def test_damaged_turned_and_cmyk_files_are_left_to_opencv():
    sound = cv2.imencode(".jpg", picture(0, 64, 64))[1].tobytes()
    cmyk = BytesIO()
    Image.fromarray(picture(0)).convert("CMYK").save(cmyk, "JPEG")
    broken = sound[:-400] + b"\xff\xd3" + sound[-400:]
    for file in sound[:-200], broken, sound[:100], cmyk.getvalue():
        assert decode_sound_jpeg(file, "color", has_exif=False) is None
    assert decode_sound_jpeg(turned_jpeg(picture(0)), "color", has_exif=True) is None
