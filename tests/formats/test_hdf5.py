"""HDF5 files as other programs write them: chunked, virtual, listed, or not sound."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import caffetools
from caffetools._formats.hdf5 import bands

PLANES = np.random.RandomState(0).randint(0, 256, (23, 3, 10, 12), np.uint8)


def write(name, rows=slice(None), **form):
    with h5py.File(name, "w") as file:
        file.create_dataset("data", data=PLANES[rows], **form)
        file["label"] = np.arange(len(PLANES))[rows]


def labels(source):
    return [label for _, label in caffetools.Dataset(source)]


@pytest.mark.parametrize("slab_bytes", [1, 700, 1 << 20])
def test_chunks_of_many_rows_are_unpacked_once_a_pass(monkeypatch, slab_bytes):
    write("a.h5", chunks=(4, 2, 3, 5), compression="gzip")
    monkeypatch.setattr(bands, "_SMALL_BAND_BYTES", 0)
    monkeypatch.setattr(bands, "_SLAB_BYTES", slab_bytes)
    unpacked, parts = [], bands._parts
    monkeypatch.setattr(bands, "_parts", lambda array: unpacked.append(1) or parts(array))
    caffetools.copy("a.h5", "a.npz")
    np.testing.assert_array_equal(np.load("a.npz")["data"], PLANES)
    assert len(unpacked) == 6
    for batch, indices in caffetools.Loader("a.h5", batch_size=5, shuffle=True):
        np.testing.assert_array_equal(batch, PLANES[indices])
    assert len(unpacked) == 12


def write_virtual(parts):
    layout = h5py.VirtualLayout((4, *PLANES.shape[1:]), np.uint8)
    for start in parts:
        write(f"set/{start}.h5", slice(start, start + 2))
        layout[start : start + 2] = h5py.VirtualSource(f"{start}.h5", "data", PLANES[:2].shape)
    with h5py.File("set/all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
        file["label"] = range(4)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: os.remove("set/2.h5"), "2.h5, which does not exist"),
        (lambda: os.truncate("set/2.h5", 900), "2.h5, which is damaged"),
        (lambda: h5py.File("set/2.h5", "w").close(), "2.h5, which holds no array `data`"),
        (lambda: write("set/2.h5", slice(1)), "too small"),
        (lambda: write_virtual([0]), "none of its parts supplies"),
    ],
)
def test_a_virtual_dataset_needs_all_its_parts(cli, damage, cause):
    os.mkdir("set")
    write_virtual([0, 2])
    caffetools.copy("set/all.h5", "a.npz")
    np.testing.assert_array_equal(np.load("a.npz")["data"], PLANES[:4])
    damage()
    assert cause in cli("inspect", "--verify", "set/all.h5", status=1).err


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.dtype("f"), "a group or a type"),
        (h5py.Empty("f"), "no array of numbers"),
        (3, "no array of numbers"),
        (h5py.SoftLink("/absent"), "a link"),
        (h5py.ExternalLink("absent.h5", "data"), "a link"),
    ],
)
def test_data_that_is_no_array_is_named(cli, data, cause):
    with h5py.File("a.h5", "w") as file:
        file["data"] = data
    assert cause in cli("inspect", "a.h5", status=1).err


def test_a_row_past_the_limit_on_pixels_is_refused_unread(cli):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", (1, 22_000, 22_000), "B", chunks=(1, 100, 100))
    assert "1×22000×22000" in cli("copy", "a.h5", "db", status=1).err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.h5 b.hdf\tc\n", [0, 1, 2]),
        ("c\r\n\r\nb.hdf  a.h5", [2, 1, 0]),
        ("b.hdf c\n", [3]),
        ("/old place/a.h5\n/old/a.h5 /old/c\n", [0, 0, 2]),
    ],
)
def test_a_list_is_split_as_caffe_splits_it_unless_a_whole_line_names_a_file(text, expected):
    for row, name in enumerate(["a.h5", "b.hdf", "c", "b.hdf c"]):
        write(name, slice(row, row + 1))
    Path("list.txt").write_text(text)
    assert labels("list.txt") == expected


def test_a_list_names_its_file_that_is_missing_or_has_no_rows(cli):
    write("a.h5")
    Path("list.txt").write_text("a.h5 b.h5\n")
    assert "list.txt:1" in cli("inspect", "list.txt", status=1).err
    write("b.h5", slice(0))
    assert "b.h5, which has no rows" in cli("inspect", "--verify", "list.txt", status=1).err
