"""Drawn stand-ins for photos, copies of them, and detection records."""

import cv2
import numpy as np

from caffetools import io, proto
from caffetools.io._records.record import Box
from caffetools.io._records.serializing import serialize_annotated


def scene(seed, height=96, width=128):
    """Blotches of every size, as a photo has."""
    random = np.random.RandomState(seed)
    layers = [random.rand(side, side, 3).astype("f") for side in (3, 6, 12, 24)]
    total = sum(
        cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers
    )
    return ((total - 2) * 90 + 120).clip(0, 255).astype(np.uint8)


def jpeg(image, label=0, quality=90):
    file = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
    return proto.Datum(data=file, label=label, encoded=True)


def raw(image, label=0):
    return io.image_to_datum(image, label=label)


def halved(image):
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def detection(image, *boxes):
    planes = np.ascontiguousarray(image.transpose(2, 0, 1))
    return serialize_annotated(planes, planes.shape, [Box(*box) for box in boxes])


def mask(*classes, height=96, width=128):
    """A band for each class."""
    return np.array(classes, np.uint8).repeat(height // len(classes))[:, None].repeat(width, 1)
