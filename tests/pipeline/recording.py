"""Generated images, and hashes of what real Caffe makes of them.

`python -m tests.pipeline.recording` writes both again. It needs the reference tools.
"""

import hashlib
import json
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tests.support import REFERENCE_TOOLS, picture, records, turned_jpeg

FOLDER = Path(__file__).with_name("recorded")
RESIZE = "--resize_height=20 --resize_width=28"
# Left out: --encoded --gray and --encode_type with no resize, which differ on purpose.
FLAG_SETS = [
    *("", "--gray", "--encoded", RESIZE, f"{RESIZE} --gray", f"{RESIZE} --encoded"),
    *(f"{RESIZE} --encode_type=jpg", f"{RESIZE} --encode_type=png --gray", "--encode_type=bmp"),
    "--resize_height=50 --resize_width=41 --check_size",
]
_LIST = (
    "colour.jpg 0\ngray.JPEG 1\n\nturned.jpg -1\nabsent.jpg 2\nwith space.png 300\r\n"
    "alpha.png 017\ndeep.png 2147483647\npalette.png 5\ntruncated.jpg 6"
)


def list_for(flags):
    """Caffe aborts on a blank line when it has to guess the encoding."""
    return _LIST.replace("\n\n", "\n") if "--encoded" in flags else _LIST


def outputs(programs, flags, backend, scratch):
    """What one implementation's two executables write: a hash for each key, and for the mean."""
    database, mean, listing = (Path(scratch, name) for name in ("db", "mean", "list.txt"))
    listing.write_text(list_for(flags), newline="")
    convert = [programs / "convert_imageset", *flags.split(), f"{FOLDER}/", listing, database]
    subprocess.run([*convert, f"--backend={backend}"], check=True, capture_output=True)
    if "resize" in flags:
        average = [programs / "compute_image_mean", f"--backend={backend}", database, mean]
        subprocess.run(average, check=True, capture_output=True)
    return hashes(database, mean)


def hashes(database, mean):
    contents = {key.decode(): value for key, value in records(database)}
    if Path(mean).exists():
        contents["mean"] = Path(mean).read_bytes()
    return {name: hashlib.sha256(value).hexdigest()[:16] for name, value in contents.items()}


def _draw_images():
    FOLDER.mkdir(exist_ok=True)
    for name, image in {
        "colour.jpg": picture(0),
        "gray.JPEG": picture(1, 30, 21, channels=1),
        "with space.png": picture(2, 9, 13),
        "alpha.png": picture(3, 8, 8, channels=4),
        "deep.png": picture(4, 8, 8).astype(np.uint16) * 251,
    }.items():
        cv2.imwrite(str(FOLDER / name), image)
    Image.fromarray(picture(5, 12, 12)).quantize(8).save(FOLDER / "palette.png")
    (FOLDER / "turned.jpg").write_bytes(turned_jpeg(picture(6)))
    (FOLDER / "truncated.jpg").write_bytes(cv2.imencode(".jpg", picture(7, 48))[1][:-400])


if __name__ == "__main__":
    _draw_images()
    by_caffe = {}
    for flags in FLAG_SETS:
        with tempfile.TemporaryDirectory() as scratch:
            by_caffe[flags] = outputs(REFERENCE_TOOLS, flags, "lmdb", scratch)
    (FOLDER / "by_caffe.json").write_text(json.dumps(by_caffe, indent=1) + "\n")
