"""Class names, floats and vectors inside HDF5, .npz, Parquet and WebDataset files."""

import tarfile
from pathlib import Path

import cv2
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import caffetools
from caffetools._formats.hdf5 import sink as hdf5_sink
from caffetools._formats.parquet import sink as parquet_sink
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source
from tests.support import picture, raw_datums, write_database

WITH_NUMBERS = ["a.h5", "a.npz", "a.parquet"]
PLANES = np.random.RandomState(0).randint(0, 256, (5, 3, 4, 6), np.uint8)


def names_in(path):
    return open_source(path, Reading()).class_names


def stored_labels(name):
    if name.endswith(".parquet"):
        return pq.read_table(name)["label"].to_pylist()
    with h5py.File(name) if name.endswith(".h5") else np.load(name) as file:
        return file["label"][:].tolist()


@pytest.mark.parametrize("name", [*WITH_NUMBERS, "a.tar", "a-%d.tar"])
@pytest.mark.parametrize(
    "names", [{0: "猫", 1: 'a "dog"', 2: "fox"}, {0: "crane", 1: "crane", 2: "a", 7: "b"}]
)
def test_class_names_come_back(cli, name, names, monkeypatch):
    monkeypatch.setattr(hdf5_sink, "MOST_VALUES", 500)
    write_database("db", raw_datums(4))
    Path("names.txt").write_text("".join(f"{label},{text}\n" for label, text in names.items()))
    caffetools.copy("db", name, labels_file="names.txt", shard_size=2 if "%" in name else None)
    assert not cli("copy", name, "back").err
    assert names_in(name) == names_in("back") == names
    caffetools.copy("db", name, overwrite=True)
    assert names_in(name) is None


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.slow
def test_the_formats_own_readers_pass_over_the_names():
    from webdataset import WebDataset

    write_database("db", raw_datums(3))
    Path("names.txt").write_text("".join(f"class_{number}\n" for number in range(21_000)))
    for name in ("a.h5", "a.npz", "a.tar"):
        caffetools.copy("db", name, labels_file="names.txt")
    assert [sample["cls"] for sample in WebDataset("a.tar", shardshuffle=False).decode()] == [
        0,
        1,
        2,
    ]
    assert list(h5py.File("a.h5")) == ["data", "label"]
    assert dict(np.load("a.npz"))["label"].tolist() == [0, 1, 2]


def test_shards_whose_names_disagree_are_refused_and_damaged_names_ignored(cli):
    write_database("db", raw_datums(2))
    for number, text in enumerate(["cat\ndog\n", "dog\nfox\n"]):
        Path("names.txt").write_text(text)
        caffetools.copy("db", f"a-{number}.tar", labels_file="names.txt")
    assert "name their classes differently" in cli("inspect", "a-%d.tar", status=1).err
    with tarfile.open("a-0.tar") as archive, open("a-0.tar", "r+b") as file:
        file.seek(archive.next().offset_data)
        file.write(b"?")
    assert "damaged class names" in cli("copy", "a-0.tar", "back").err


@pytest.mark.parametrize("name", WITH_NUMBERS)
@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, 3, 0.1, -4e10],
        [[1, 0.1], [2, 3], [0, 0], [-1.5, 7], [1, 0]],
        [[1, 0, 1], [0, 0, 1], [5, 6, 7], [0, 0, 0], [1, 1, 1]],
    ],
    ids=["floats", "vectors", "integers"],
)
def test_numbers_go_both_ways(cli, name, labels):
    np.savez("first.npz", data=PLANES, label=labels)
    assert not cli("copy", "first.npz", name).err
    np.testing.assert_allclose(stored_labels(name), labels, rtol=1e-7)
    assert not cli("copy", name, "back.npz").err
    back = np.load("back.npz")["label"]
    assert back.dtype.kind == np.array(labels).dtype.kind
    np.testing.assert_array_equal(back, np.array(labels, back.dtype))
    assert "several or fractional labels" in cli("copy", name, "a.tar").err


def test_parquet_widens_its_column_for_a_late_fraction_or_vector(cli, monkeypatch):
    monkeypatch.setattr(parquet_sink, "_GROUP_ROWS", 1)
    for number, labels in enumerate([[1, 2], [0.5, 3], [[4, 5], [6, 7]]]):
        np.savez(f"{number}.npz", data=PLANES[:2] + number, label=labels)
    cli("copy", "0.npz", "1.npz", "2.npz", "a.parquet")
    assert stored_labels("a.parquet") == [[1], [2], [0.5], [3], [4, 5], [6, 7]]
    np.testing.assert_array_equal(caffetools.Dataset("a.parquet")[1][0], PLANES[1])
    assert "has 2 labels, but" in cli("copy", "a.parquet", "a.h5", status=1).err


_HDF5_DATA = """
import caffe
layer = 'name: "d" type: "HDF5Data" top: "data" top: "label"'
open("net", "w").write('layer { %s hdf5_data_param { source: "a.h5.txt" batch_size: 3 } }' % layer)
net = caffe.Net("net", caffe.TEST)
print(net.forward()["label"].tolist())
"""


@pytest.mark.caffe
def test_caffe_gives_the_numbers_of_a_regression_list(reference, monkeypatch):
    monkeypatch.setattr(hdf5_sink, "MOST_VALUES", 2 * picture(0).size)
    numbers = [[1, 2], [3, 4], [0.1, -2.5e-3]]
    for index in range(3):
        cv2.imwrite(f"{index}.png", picture(index))
    Path("list.txt").write_text("".join(f"{i}.png {x} {y}\n" for i, (x, y) in enumerate(numbers)))
    caffetools.copy("list.txt", "a.h5", root=".")
    assert reference("pycaffe", "-c", _HDF5_DATA).stdout.strip() == str(
        np.float32(numbers).tolist()
    )
