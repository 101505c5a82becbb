"""HDF5 and .npz files under other names, in other orders, with splits, or of image files."""

from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest

import caffetools
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source
from tests.support import datums

PLANES = np.random.RandomState(0).randint(0, 256, (5, 3, 6, 8), np.uint8)
BGR = PLANES.transpose(0, 2, 3, 1)
RGB = BGR[..., ::-1]
LABELS = [2, 0, 1, 1, 0]
FILES = [cv2.imencode(".png", image)[1].tobytes() for image in BGR]


@pytest.fixture(params=["a.h5", "a.npz"])
def save(request):
    def write(**arrays):
        if request.param == "a.npz":
            np.savez_compressed("a.npz", **arrays)
        else:
            with h5py.File("a.h5", "w") as file:
                file.update(arrays)
        return request.param

    return write


def assert_holds(source, planes=PLANES, labels=LABELS, **options):
    arrays, read = zip(*caffetools.Dataset(source, **options), strict=True)
    np.testing.assert_array_equal(arrays, planes)
    assert list(read) == labels


def test_the_flags_name_the_arrays_and_their_order(cli, save):
    name = save(pictures=RGB, kinds=LABELS)
    error = cli("copy", name, "db", status=1).err
    assert "pictures (5×6×8×3)" in error
    assert "--image_column" in error
    named = "--image_column=pictures", "--label_column=kinds"
    assert "--channels_last" in cli("inspect", *named, name).err
    assert not cli("copy", *named, "--channels_last", "--swap_channels", name, "db").err
    assert_holds("db")
    columns = {"image_column": "pictures", "label_column": "kinds"}
    assert_holds(name, PLANES[:, ::-1], channels_last=True, **columns)
    assert "can name kinds" in cli("inspect", named[0], "--label_column=x", name, status=1).err


@pytest.mark.parametrize(
    "names",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("X_train", "y_train", "X_test", "Y_test"),
        ("train_images", "train_labels", "test_images", "test_labels"),
    ],
)
def test_kerass_and_medmnists_names_are_rgb_splits(cli, save, names):
    labels = np.array(LABELS)[:, None]
    name = save(**dict(zip(names, (RGB[:3], labels[:3], RGB[3:], labels[3:]), strict=True)))
    assert "splits train, test" in cli("copy", name, "db", status=2).err
    assert not cli("copy", "--split=testing", name, "db").err
    assert_holds("db", PLANES[3:], LABELS[3:])
    assert_holds(name, PLANES[:3], LABELS[:3], split="train")
    whole = open_source(name, Reading().of_all_splits())
    assert whole.splits == {"train": range(3), "test": range(3, 5)}


def test_image_files_as_rows_pass_through(cli, save):
    padded = np.array(FILES)
    for rows in (padded, padded.view(np.uint8).reshape(len(FILES), -1)):
        cli("copy", "--overwrite", save(data=rows, labels=LABELS), "db")
        assert [(d.data, d.label) for d in datums("db")] == list(zip(FILES, LABELS, strict=True))
    names = np.array([b"a.png"] * 5)
    assert "nor of image files" in cli("inspect", save(data=names), status=1).err


def test_hdf5_rows_of_any_length_in_a_group_with_names_and_words():
    with h5py.File("a.h5", "w") as file:
        rows = file.create_dataset("set/png", (5,), h5py.vlen_dtype(np.uint8))
        for row, content in enumerate(FILES):
            rows[row] = np.frombuffer(content, np.uint8)
        file["set/y"], file["classes"] = LABELS, ["ant", "bee", "cat"]
        file["word"] = [["ant", "bee", "cat"][label] for label in LABELS]
    assert_holds("a.h5", image_column="set/png")
    source = open_source("a.h5", Reading(image_column="set/png"))
    assert source.class_names == {0: "ant", 1: "bee", 2: "cat"}
    Path("names.txt").write_text("cat\nbee\nant\n")
    options = {"image_column": "set/png", "label_column": "word", "labels_file": "names.txt"}
    assert_holds("a.h5", labels=[2 - label for label in LABELS], **options)


def test_several_labels_are_named_and_commas_join_them(cli, save):
    name = save(data=PLANES, fine_labels=LABELS, size_labels=np.full(5, 0.5, "f"))
    assert "has the labels fine_labels, size_labels" in cli("copy", name, "db").err
    assert not cli("copy", "--label_column=size_labels,fine_labels", name, "b.npz").err
    assert np.load("b.npz")["label"].tolist() == [[0.5, label] for label in LABELS]


def test_resized_image_files_keep_their_channels_and_depth_as_from_a_database(cli):
    with h5py.File("a.h5", "w") as file:
        rows = file.create_dataset("data", (5,), h5py.vlen_dtype(np.uint8))
        for row, planes in enumerate(PLANES):
            rows[row] = cv2.imencode(".png", planes[0] * np.uint16(257))[1].ravel()
        file["label"] = LABELS
    cli("copy", "a.h5", "db")
    cli("copy", "--resize_short=3", "db", "from_db")
    cli("copy", "--resize_short=3", "a.h5", "from_file")
    assert datums("from_file") == datums("from_db")


def test_label_dest_is_not_advised_for_a_further_array_that_it_would_not_write(cli, save):
    warning = cli("copy", save(data=PLANES, label=LABELS, soft_labels=np.ones((5, 2))), "db").err
    assert "further arrays (soft_labels)" in warning
    assert "--label_dest" not in warning


def test_label_dest_does_not_take_a_further_array_for_a_records_numbers(cli, save):
    source = save(data=PLANES, label=LABELS, soft_labels=np.ones((5, 2)))
    refusal = cli("copy", "--label_dest=targets", source, "db", status=2).err
    assert "has no masks or numbers for --label_dest" in refusal
