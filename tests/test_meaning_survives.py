"""Names, splits and each kind of target, through every source and sink: kept, or else reported."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import CaffeToolsError, Dataset
from tests.jobs.samples import annotated_with, image_file
from tests.support import picture, write_database

NAMES = ["cat", "dog", "fox"]
SINKS = ["lmdb", "leveldb", "x.h5", "x.npz", "x.parquet", "x.tar", "x-%02d.tar"]
HOLD_NUMBERS = ["x.h5", "x.npz", "x.parquet"]
NUMBERS = [[0.5, -1], [2, 0.25], [3.5, 7]]
MASKS = [np.full((1, 24, 32), index + 1, np.uint8) for index in range(3)]


@pytest.fixture(autouse=True)
def photos():
    for split in ("train", "val"):
        for index, name in enumerate(NAMES if split == "train" else NAMES[1:]):
            Path("photos", split, name).mkdir(parents=True)
            cv2.imwrite(f"photos/{split}/{name}/a.png", picture(index + 10 * len(split)))


def write_list(labels):
    lines = (f"train/{name}/a.png {label}\n" for name, label in zip(NAMES, labels, strict=True))
    Path("list.txt").write_text("".join(lines))
    return "list.txt"


def copy(source, sink, prefix, **flags):
    backend = {"backend": sink} if "." not in sink else {}
    caffetools.copy(source, prefix + sink, jobs=1, **backend, **flags)
    return prefix + sink


def meaning(path):
    dataset = Dataset(path)
    return [dataset.classes[label] for label in dataset.targets], dataset.classes


@pytest.mark.parametrize("first", SINKS)
def test_names_survive(first):
    source = copy("photos", first, "a_", split="val")
    for sink in SINKS:
        assert meaning(copy(source, sink, "b_")) == (NAMES[1:], NAMES), sink
    caffetools.export(source, "out")
    assert Path("out/labels.txt").read_text().split() == NAMES


def keras():
    pixels, labels = np.zeros((3, 4, 4), np.uint8), np.arange(3)
    np.savez("keras.npz", x_train=pixels, y_train=labels, x_test=pixels[1:], y_test=labels[1:])
    return "keras.npz", "test"


def hub():
    for split in ("train", "validation"):
        caffetools.copy("photos", f"hub/{split}-00000-of-00001.parquet", split=split)
    return "hub", "val"


SPLIT_SOURCES = {
    "folder": lambda: ("photos", "val"),
    "archive": lambda: (shutil.make_archive("photos", "zip", "photos"), "Validation"),
    "keras": keras,
    "hub": hub,
}


@pytest.mark.parametrize("kind", SPLIT_SOURCES)
def test_splits_are_never_pooled(kind):
    source, split = SPLIT_SOURCES[kind]()
    for sink in SINKS:
        with pytest.raises(CaffeToolsError, match="--split"):
            copy(source, sink, "a_")
        assert Dataset(copy(source, sink, "a_", split=split)).targets.tolist() == [1, 2]
    assert caffetools.compute_image_mean(source).count == 5


@pytest.mark.parametrize("first", HOLD_NUMBERS)
def test_numbers_survive_or_are_reported(first, caplog):
    listing = write_list(" ".join(map(str, row)) for row in NUMBERS)
    source = copy(listing, first, "a_", root="photos")
    for sink in SINKS:
        caplog.clear()
        alone = copy(source, sink, "b_")
        assert ("leaves out" in caplog.text) == (sink not in HOLD_NUMBERS), sink
        images = copy(
            alone if sink in HOLD_NUMBERS else source,
            sink,
            "c_",
            label_dest=f"n_{SINKS.index(sink)}",
        )
        targets = Dataset(images, label_db=f"n_{SINKS.index(sink)}").targets
        assert targets.reshape(3, 2).tolist() == NUMBERS


@pytest.mark.parametrize("first", SINKS)
def test_masks_survive(first):
    for index, mask in enumerate(MASKS):
        cv2.imwrite(f"photos/{index}.png", mask[0])
    listing = write_list(f"{index}.png" for index in range(3))
    source = copy(listing, first, "a_", root="photos", label_dest=f"masks_{first}")
    for sink in SINKS:
        images = copy(source, sink, "b_", label_db=f"masks_{first}", label_dest=f"more_{sink}")
        masks = [mask for _, mask in Dataset(images, label_db=f"more_{sink}")]
        np.testing.assert_array_equal(masks, MASKS)


@pytest.mark.parametrize("sink", SINKS)
def test_boxes_survive_or_are_reported(sink, caplog):
    write_database("db", [annotated_with([(1, 0, 0, 0.5, 0.5)], image_file(0))])
    copied = copy("db", sink, "a_")
    if "." in sink:
        assert "has boxes, which the output leaves out" in caplog.text
    else:
        assert Dataset(copied, boxes=True)[0][1]["boxes"].tolist() == [[0, 0, 16, 12]]
