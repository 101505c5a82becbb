"""A colour for each class, the same in every picture."""

import functools

import cv2
import numpy as np

from caffetools._analysis.contents import IGNORED

Rgb = tuple[int, int, int]  # red, green, blue

BLACK: Rgb = (0, 0, 0)
WHITE: Rgb = (255, 255, 255)
ALARM: Rgb = (255, 0, 0)  # of a bad box
_PALETTE_SIZE = 128
_BRIGHTNESS = (0.299, 0.587, 0.114)  # of red, green and blue


def class_colour(label: int) -> Rgb:
    return _palette()[(label - 1) % _PALETTE_SIZE]


def mask_colour(label: int) -> Rgb:
    return {0: BLACK, IGNORED: WHITE}.get(label) or class_colour(label)


def ink_on(colour: Rgb) -> Rgb:
    """Black or white, whichever is easier to read on it."""
    return BLACK if np.dot(colour, _BRIGHTNESS) > 135 else WHITE


@functools.cache
def _palette() -> list[Rgb]:
    """Each colour is the one that looks least like all before it, by its distance in CIELAB."""
    levels = np.arange(0, 256, 17)
    colours = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(-1, 3)
    colours = np.concatenate([[BLACK, WHITE, ALARM], colours[colours @ _BRIGHTNESS > 70]])
    lab = cv2.cvtColor((colours[None] / 255).astype(np.float32), cv2.COLOR_RGB2Lab)[0]
    # The eye tells strong colours apart less well than their distance says.
    lab[:, 1:] /= np.sqrt(1 + np.linalg.norm(lab[:, 1:], axis=1, keepdims=True) / 25)
    nearest = np.linalg.norm(lab[:, None] - lab[:3], axis=2).min(1)
    palette = []
    for _ in range(_PALETTE_SIZE):
        farthest = int(nearest.argmax())
        red, green, blue = colours[farthest].tolist()
        palette.append((red, green, blue))
        nearest = np.minimum(nearest, np.linalg.norm(lab - lab[farthest], axis=1))
    return palette
