"""Small datasets to split, and reading the parts back."""

from pathlib import Path

import cv2

from tests.support import picture


def write_images(paths, first_seed=0, root="photos"):
    """Each gets an image of its own."""
    for seed, path in enumerate(paths, first_seed):
        write_image(path, picture(seed, 8, 8), root)


def write_image(path, image, root="photos"):
    Path(root, path).parent.mkdir(parents=True, exist_ok=True)
    Path(root, path).write_bytes(cv2.imencode(".png", image)[1].tobytes())


def class_folders(**sizes):
    write_images(f"{name}/{index}.png" for name, size in sizes.items() for index in range(size))


def listed_parts(folder="out"):
    """The name of each path's list."""
    lists = (path for path in Path(folder).glob("*.txt") if path.name != "labels.txt")
    return {
        line.rpartition(" ")[0]: path.stem
        for path in lists
        for line in path.read_text().splitlines()
    }


def counts(report):
    return {part.name: part.labels for part in report.parts}
