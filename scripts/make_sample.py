"""Draw a small sample dataset, as class folders of JPEGs: make_sample.py FOLDER [--boxes].

With --boxes, each image gets a Pascal VOC file beside it.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

CLASSES = ("circle", "cross", "square", "triangle")
IMAGES_A_CLASS = 10

# Each outline, on a circle of radius 1 around the origin.
_ARM = np.array([0.3 + 0.3j, 0.3 + 1j, -0.3 + 1j])
OUTLINES = {
    "circle": np.exp(2j * np.pi * np.arange(90) / 90),
    "cross": np.concatenate([_ARM * 1j**turn for turn in range(4)]),
    "square": np.exp(2j * np.pi * np.arange(4) / 4),
    "triangle": np.exp(2j * np.pi * np.arange(3) / 3),
}
BOX = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
VOC = """<annotation>
  <size><width>{}</width><height>{}</height></size>
  <object><name>{}</name><bndbox>{}</bndbox></object>
</annotation>
"""

random = np.random.RandomState(0)
for name in CLASSES:
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(IMAGES_A_CLASS):
        height, width = random.randint(260, 320), random.randint(280, 360)
        corners = random.randint(150, 256, (2, 2, 3)).astype(np.uint8)
        image = cv2.resize(corners, (width, height))
        centre = complex(width, height) / 2 + complex(*random.uniform(-30, 30, 2))
        points = centre + OUTLINES[name] * random.uniform(60, 95) * np.exp(
            1j * random.uniform(0, 7)
        )
        polygon = np.column_stack([points.real, points.imag]).round().astype(np.int32)
        cv2.fillPoly(image, [polygon], random.randint(0, 160, 3).tolist(), cv2.LINE_AA)
        cv2.imwrite(str(folder / f"{number:02d}.jpg"), image)
        if "--boxes" in sys.argv[2:]:
            box = BOX.format(*polygon.min(0), *polygon.max(0))
            (folder / f"{number:02d}.xml").write_text(VOC.format(width, height, name, box))
