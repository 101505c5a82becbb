"""Small detection datasets, as files."""

import json
from pathlib import Path

import cv2

from tests.support import picture

IMAGE = cv2.imencode(".jpg", picture(0, 24, 32))[1].tobytes()
CORNERS = (0.25, 0.25, 0.75, 0.5)  # of every box below, as shares


def put(files):
    """A file without content is an image."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content or IMAGE)


def voc(*names):
    box = "<bndbox><xmin>8</xmin><ymin>6</ymin><xmax>24</xmax><ymax>12</ymax></bndbox>"
    objects = "".join(f"<object><name>{name}</name>{box}</object>" for name in names)
    return f"<annotation>{objects}</annotation>"


def yolo(*numbers):
    return "".join(f"{number} 0.5 0.375 0.5 0.25\n" for number in numbers)


def coco(categories, **images):
    """Each image's name, without `.jpg`, is given the ids of its boxes."""
    boxes = [(name, number) for name, numbers in images.items() for number in numbers]
    fields = {
        "images": [{"id": name, "file_name": f"{name}.jpg"} for name in images],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
        "annotations": [{"image_id": i, "category_id": n, "bbox": [8, 6, 16, 6]} for i, n in boxes],
    }
    return json.dumps(fields)
