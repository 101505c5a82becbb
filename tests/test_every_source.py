"""Every command on every source. A new format is a module, and a row in SOURCES."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import io
from tests.formats.samples import recordio
from tests.nets.tiny import TinyNet, assert_close
from tests.support import datums, picture

LABELS = [0, 0, 0, 1, 1, 2, 2]
NAMES = [f"{label}/{index}.png" for index, label in enumerate(LABELS)]
IMAGES = [picture(index, 6, 6) for index in range(len(LABELS))]
PLANES = np.stack(IMAGES).transpose(0, 3, 1, 2)


def converted(**flags):
    def make():
        caffetools.convert_imageset("photos", "list.txt", "source", **flags)
        return "source", {}

    return make


def copied(name, listing=None, **flags):
    def make():
        caffetools.copy("plain", name, **flags)
        return listing or name, {}

    return make


def mxnets():
    files = [Path("photos", name).read_bytes() for name in NAMES]
    Path("source.rec").write_bytes(recordio(zip(files, LABELS, strict=True)))
    return "source.rec", {}


# Each makes the same seven images from photos/ and list.txt, and gives the path and its flags.
def in_a_split():
    shutil.copytree("photos", "download/train")
    shutil.copytree("photos", "download/valid")
    return "download", {"split": "val"}


def with_metadata():
    shutil.copytree("photos", "download/images")
    rows = (line.replace(" ", ",") for line in Path("list.txt").read_text().splitlines())
    text = "".join(f"images/{row}\n" for row in rows)
    Path("download/metadata.csv").write_text(f"file_name,label\n{text}")
    return "download", {}


SOURCES = {
    "lmdb": converted(),
    "leveldb": converted(backend="leveldb"),
    "encoded": converted(encoded=True),
    "shards": converted(shards=3),
    "folder": lambda: ("photos", {}),
    "list": lambda: ("list.txt", {"root": "photos"}),
    "split folder": in_a_split,
    "metadata": with_metadata,
    "archive": lambda: (shutil.make_archive("photos", "tar", "photos"), {}),
    "archive with a top folder": lambda: (shutil.make_archive("top", "zip", ".", "photos"), {}),
    "hdf5": copied("source.h5"),
    "hdf5 list": copied("source.h5", "source.h5.txt"),
    "webdataset": copied("source-%02d.tar", shard_size=3),
    "parquet": copied("source.parquet"),
    "npz": copied("source.npz"),
    "recordio": mxnets,
}


def assert_holds(database, rows=slice(None)):
    stored = datums(database)
    assert [datum.label for datum in stored] == np.array(LABELS)[rows].tolist()
    np.testing.assert_array_equal(list(map(io.datum_to_array, stored)), PLANES[rows])


def mean(source, flags):
    assert caffetools.compute_image_mean(source, "mean.npy", **flags).count == 7
    np.testing.assert_array_equal(np.load("mean.npy"), PLANES.mean(0).astype("f"))


def inspect(source, flags):
    report = caffetools.inspect(source, verify=True, expect_shape=(3, 6, 6), sheet="s.png", **flags)
    assert (report.count, report.labels, report.failures) == (7, {0: 3, 1: 2, 2: 2}, [])
    assert cv2.imread("s.png").std() > 10
    assert [row.label for row in caffetools.inspect(source, list=True, **flags).rows] == LABELS
    record = caffetools.inspect(source, index=4, **flags)
    assert record.mean == pytest.approx(PLANES[4].mean((1, 2)))
    assert caffetools.inspect(source, key=record.key, **flags) == record
    leaks = caffetools.inspect("plain", disjoint_from=source, **flags).shared[source]
    assert len(leaks) == 7


def copy(source, flags):
    assert caffetools.copy(source, "whole", **flags).copied == 7
    assert_holds("whole")
    caffetools.copy([source, "plain"], "some", labels=[1, 2], range="1:5", **flags)
    assert_holds("some", [4, 5, 6, 3])
    caffetools.copy([source], "mixed", shuffle=True, seed=3, **flags)
    assert_holds("mixed", np.random.RandomState(3).permutation(7))


def diff(source, flags):
    report = caffetools.diff(source, "plain", by_index=True, **flags)
    assert (report.same + report.changed, report.max_pixel_difference or 0) == (7, 0)
    assert caffetools.diff(source, source, **flags).same == 7
    caffetools.copy("plain", "shifted", range="1:")
    report = caffetools.diff(source, "shifted", by_index=True, **flags)
    assert (report.equal, report.changed, report.missing) == (False, 6, 1)


def export(source, flags):
    assert caffetools.export(source, "out", **flags).count == 7
    caffetools.convert_imageset("out", "out/list.txt", "rebuilt")
    assert_holds("rebuilt")


def transform(source, flags):
    assert caffetools.transform(source, "t.npz", crop_size=4, scale=0.5, **flags).shape == [3, 4, 4]
    with np.load("t.npz") as result:
        np.testing.assert_array_equal(result["data"], PLANES[..., 1:5, 1:5] / 2)
        assert result["label"].tolist() == LABELS


def augment(source, flags):
    assert caffetools.augment(source, "a", data_shape=(3, 6, 6), copies=2, **flags).count == 14
    assert_holds("a", np.arange(7).repeat(2))


def classify(source, flags):
    net = TinyNet()
    files = dict(zip(("model_def", "pretrained_model"), net.files, strict=True))
    sizing = {"images_dim": (6, 6), "center_only": True, "ext": "png"}
    assert caffetools.classify(source, "scores", **files, **sizing, **flags).count == 7
    assert_close(np.load("scores.npy"), net(PLANES))


def evaluate(source, flags):
    net = TinyNet()
    files = dict(zip(("model_def", "pretrained_model"), net.files, strict=True))
    Path("classes.txt").write_text("".join(f"{label} {label}\n" for label in range(7)))
    report = caffetools.evaluate(source, labels_file="classes.txt", **files, **flags)
    expected = np.zeros((7, 7), int)
    np.add.at(expected, (LABELS, net(PLANES).argmax(1)), 1)
    assert report.confusion == expected.tolist()


def split(source, flags):
    report = caffetools.split(source, "parts", fractions=(0.5, 0.5), **flags)
    root = {"root": flags.get("root", source)} if report.parts[0].path.endswith(".txt") else {}
    items = [item for part in report.parts for item in caffetools.Dataset(part.path, **root)]
    found = sorted((label, planes.tobytes()) for planes, label in items)
    assert found == sorted(zip(LABELS, (planes.tobytes() for planes in PLANES), strict=True))
    assert report.small_classes == []


def dataset(source, flags):
    arrays, labels = zip(*caffetools.Dataset(source, **flags), strict=True)
    np.testing.assert_array_equal(arrays, PLANES)
    assert list(labels) == LABELS


def loader(source, flags):
    batches, labels = zip(*caffetools.Loader(source, batch_size=3, **flags), strict=True)
    np.testing.assert_array_equal(np.concatenate(batches), PLANES)
    assert np.concatenate(labels).tolist() == LABELS


COMMANDS = [
    *(mean, inspect, copy, split, diff, export, transform, augment),
    *(classify, evaluate, dataset, loader),
]


@pytest.fixture(autouse=True)
def photos(in_scratch_folder):
    for name, image in zip(NAMES, IMAGES, strict=True):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"photos/{name}", image)
    Path("list.txt").write_text("".join(f"{name} {name[0]}\n" for name in NAMES))
    caffetools.convert_imageset("photos", "list.txt", "plain")


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_every_source(command, source):
    command(*SOURCES[source]())


def test_the_mean_of_a_list_is_that_of_its_conversion(cli):
    Path("list.txt").write_text("gone.png 0\n" + Path("list.txt").read_text())
    size = ["--resize_height=5", "--resize_width=9"]
    cli("convert_imageset", *size, "--mean_file=a", "photos", "list.txt", "db")
    assert "gone.png" in cli("compute_image_mean", *size, "--root=photos", "list.txt", "b").err
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_images_are_verified_before_any_conversion(cli):
    Path("photos/1/3.png").write_bytes(b"no image")
    assert "1/3.png: not an image" in cli("inspect", "--verify", "photos", status=1).out
    assert "1/3.png: not an image" in cli("copy", "photos", "db", status=1).err
    assert cli("copy", "--json", "--max_errors=1", "photos", "db").json["skipped"] == 1


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("convert_imageset photos plain db", "`caffetools copy` takes it"),
        ("convert_imageset photos photos db", "make_list"),
        ("make_list plain lists", "no files to list"),
        ("copy --root=photos plain db", "root does not apply"),
    ],
)
def test_a_pairing_without_meaning_says_why(arguments, reason):
    name, *words = arguments.split()
    flags = dict(word[2:].split("=") for word in words if word.startswith("--"))
    with pytest.raises(caffetools.CaffeToolsError, match=reason):
        getattr(caffetools, name)(*(word for word in words if not word.startswith("--")), **flags)
