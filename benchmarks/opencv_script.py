"""opencv_script.py FOLDER passes|pyramids COUNT C H W: print the seconds that they take."""

import sys
import time
from typing import Any

import cv2
import numpy as np

folder, work = sys.argv[1:3]
count, *shape = map(int, sys.argv[3:])
dnn: Any = cv2.dnn
net = dnn.readNetFromCaffe(f"{folder}/deploy.prototxt", f"{folder}/weights.caffemodel")
outputs = net.getUnconnectedOutLayersNames()


def noise(*sizes: int) -> Any:
    values = np.zeros(sizes, np.float32)
    cv2.randu(values.reshape(1, -1), np.zeros(1), np.ones(1))
    return values


def forward(blob: Any) -> None:
    net.setInput(blob)
    net.forward(outputs)


if work == "passes":
    forward(first := noise(1, *shape))
    blobs = [first] * count
else:  # MTCNN's scales for faces from 20 pixels on, in photos of about 500×375
    scales = [0.6 * 0.709**level for level in range(9)]
    sizes = [((375 + 7 * n) * s, (500 - 9 * n) * s) for n in range(count) for s in scales]
    blobs = [noise(1, 3, int(height), int(width)) for height, width in sizes]
started = time.perf_counter()
for blob in blobs:
    forward(blob)
print(time.perf_counter() - started)
