"""The converters for MNIST and CIFAR-10."""

import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caffetools
from caffetools import FormatError, io
from caffetools._cli.gflags import GlogConsole, front
from caffetools._cli.main import run
from caffetools._formats.classic import IdxFile, cifar_batch
from tests.formats.samples import digits, idx, write_batches, write_downloads
from tests.support import datums, records

IMAGES, LABELS = digits(30, 5, 7)


def drop_in(name, *arguments):
    assert run(front(name), arguments, GlogConsole(), name) == 0


@pytest.fixture(autouse=True)
def mnist(in_scratch_folder):
    for name, values in (("images", IMAGES), ("labels", LABELS)):
        Path(name).write_bytes(idx(values))
        Path(f"{name}.gz").write_bytes(gzip.compress(idx(values)))


@pytest.mark.caffe
def test_mnist_has_caffes_keys_and_bytes(reference, backend):
    reference("convert_mnist_data", f"--backend={backend}", "images", "labels", "theirs")
    drop_in("convert_mnist_data", "images.gz", "labels.gz", "ours", "-backend", backend)
    assert records("ours") == records("theirs")


@pytest.mark.caffe
def test_cifar_has_caffes_names_keys_and_bytes(reference):
    write_batches("batches", 10_000)
    os.mkdir("theirs")
    reference("convert_cifar_data", "batches", "theirs", "lmdb")
    drop_in("convert_cifar_data", "batches", "ours", "lmdb")
    assert sorted(os.listdir("ours")) == sorted(os.listdir("theirs"))
    for name in os.listdir("theirs"):
        assert records(f"ours/{name}") == records(f"theirs/{name}")
    os.truncate("batches/data_batch_3.bin", 3073 * 500)
    with pytest.raises(FormatError, match=r"data_batch_3\.bin is cut short in record 500"):
        caffetools.convert_cifar_data("batches", "none")
    shutil.rmtree(Path.cwd(), ignore_errors=True)  # 650 MB


def assert_holds_pairs(database):
    classes = {image.tobytes(): label for image, label in zip(IMAGES, LABELS, strict=True)}
    assert [key for key, _ in records(database)] == [b"%08d" % n for n in range(30)]
    assert Path(database, "CURRENT").exists()
    for datum in datums(database):
        assert (datum.channels, datum.height, datum.width) == (2, 5, 7)
        assert not datum.HasField("encoded")
        assert datum.label == (classes[datum.data[:35]] == classes[datum.data[35:]])


@pytest.mark.caffe
def test_caffes_pairs_have_that_format(reference):
    reference("convert_mnist_siamese_data", "images", "labels", "theirs")
    assert_holds_pairs("theirs")


def test_pairs_follow_from_the_seed(cli):
    report = cli("convert_mnist_siamese_data", "--json", "images", "labels", "a").json
    drop_in("convert_mnist_siamese_data", f"--seed={report['seed']}", "images", "labels", "b")
    caffetools.convert_mnist_siamese_data("images", "labels", "c", seed=report["seed"] ^ 1)
    assert_holds_pairs("a")
    assert records("a") == records("b") != records("c")
    assert report["same"] == sum(datum.label for datum in datums("a"))


def test_mnist_goes_to_any_format():
    assert caffetools.convert_mnist_data("images.gz", "labels", "m.npz").shape == [1, 5, 7]
    with np.load("m.npz") as stored:
        assert np.array_equal(stored["data"][:, 0], IMAGES)
        assert np.array_equal(stored["label"], LABELS)


@pytest.mark.parametrize("source", ["cifar-10-binary.tar.gz", "cifar-10-batches-bin", "."])
def test_cifar_is_taken_as_downloaded_and_stays_rgb(cli, source):
    rows = np.concatenate(write_downloads(".")[:5])
    assert "RGB" in cli("convert_cifar_data", source, "out", "leveldb").out
    train = "out/cifar10_train_leveldb"
    assert [(d.label, d.data) for d in datums(train)] == [(r[0], r[1:].tobytes()) for r in rows]
    assert "--swap_channels" in cli("copy", train, "swapped.tar").err
    assert not cli("copy", "--swap_channels", train, "right.tar").err
    blue_first = io.datum_to_array(datums(train)[0])[::-1]
    assert np.array_equal(caffetools.Dataset("right.tar")[0][0], blue_first)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (idx(LABELS), "it holds labels"),
        (idx(IMAGES)[:-40], "cut short in record 28 of 30"),
        (idx(IMAGES) + b"\0", "goes on after"),
        (idx(IMAGES[:9]), "has 9 images, but labels has 30"),
        (gzip.compress(idx(IMAGES), mtime=0)[:-9], "damaged or cut short"),
        (b"<html>Forbidden</html>", "no IDX file"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "impossible shape"),
    ],
    ids=range(7),
)
def test_a_bad_idx_file_leaves_no_output(cli, content, cause):
    Path("bad").write_bytes(content)
    error = cli("convert_mnist_data", "bad", "labels", "db", status=1).err
    assert cause in error
    assert error.startswith("Error: bad ")
    assert not [name for name in os.listdir() if "db" in name]


def test_a_bad_cifar_download_leaves_no_output(cli):
    write_downloads(".")
    os.truncate("cifar-10-binary.tar.gz", 9_000)
    os.remove("cifar-10-batches-bin/test_batch.bin")
    assert "is truncated" in cli("convert_cifar_data", "cifar-10-binary.tar.gz", "o", status=1).err
    assert "no test_batch.bin" in cli("convert_cifar_data", ".", "o", status=1).err
    assert not os.path.exists("o")


@settings(max_examples=60)
@given(st.booleans(), st.integers(0, 60), st.binary(max_size=4), st.integers(0, 4))
def test_a_changed_idx_file_is_refused_or_read_whole(is_packed, start, inserted, removed):
    sound = idx(IMAGES[:1])
    sound = gzip.compress(sound, mtime=0) if is_packed else sound
    Path("changed").write_bytes(changed := sound[:start] + inserted + sound[start + removed :])
    try:
        with IdxFile("changed", 3) as file:
            values = file.take(file.count)
    except FormatError as error:
        assert str(error).startswith("changed ")
    else:
        assert idx(values) == (idx(IMAGES[:1]) if is_packed else changed)


@given(st.lists(st.integers(0, 11), max_size=3), st.sampled_from([0, 0, 1, 3072]))
def test_a_cifar_batch_is_refused_or_read_whole(labels, rest):
    content = b"".join(bytes([label]) * 3073 for label in labels) + bytes(rest)
    if labels and max(labels) < 10 and not rest:
        pixels, read = cifar_batch(content, "batch")
        assert read.tolist() == pixels.min((1, 2, 3)).tolist() == labels
    else:
        with pytest.raises(FormatError, match=r"^batch .* record \d"):
            cifar_batch(content, "batch")
