"""Splits: folders above the class folders, and the lists that name them."""

import shutil
from pathlib import Path

import cv2
import pytest

import caffetools
from caffetools import OptionError
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.list_reader import read_list
from tests.support import datums, picture, records


def put(*paths):
    for seed, path in enumerate(paths):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, picture(seed))


def labelled(source, **options):
    dataset = caffetools.Dataset(source, **options)
    return {k[9:].decode(): int(n) for k, n in zip(dataset.keys, dataset.targets, strict=True)}


@pytest.fixture
def pets():
    put(*(f"pets/Training/{name}/1.png" for name in ("cat", "dog", "fox")))
    put("pets/valid/cat/2.png", "pets/valid/fox/2.png")


def test_splits_share_one_numbering(pets, cli):
    expected = {"valid/cat/2.png": 0, "valid/fox/2.png": 2}
    assert labelled("pets", split="VALIDATION") == expected
    assert caffetools.Dataset("pets", split="val").classes == ["cat", "dog", "fox"]
    assert next(iter(caffetools.Loader("pets", split="val", batch_size=9)))[1].tolist() == [0, 2]
    cli("copy", "--split=val", "pets", "db")
    assert [key for key, _ in records("db")][1] == b"00000001_valid/fox/2.png"
    assert [datum.label for datum in datums("db")] == [0, 2]
    archive = shutil.make_archive("packed", "zip", ".", "pets")
    assert list(labelled(archive, split="val").values()) == [0, 2]


def test_only_what_needs_no_labels_reads_all_splits(pets, cli):
    assert "the splits train, val. Choose one" in cli("copy", "pets", "db", status=2).err
    assert not Path("db").exists()
    with pytest.raises(OptionError, match="the splits train, val"):
        caffetools.Dataset("pets")
    assert caffetools.compute_image_mean("pets").count == 5
    assert caffetools.compute_image_mean("pets", split="train").count == 3
    assert "Its splits are train, val" in cli("copy", "--split=test", "pets", "db", status=2).err
    assert "has no splits" in cli("copy", "--split=val", "pets/valid", "db", status=2).err
    cli("copy", "pets/valid", "db")
    assert "--split does not apply" in cli("copy", "--split=val", "db", "out", status=2).err


def test_folders_are_splits_only_if_all_are_named_so_and_no_file_says_otherwise(caplog):
    put("ways/train/1.png", "ways/test/1.png")
    Path("labels.txt").write_text("train\ntest\n")
    assert labelled("ways", labels_file="labels.txt") == {"train/1.png": 0, "test/1.png": 1}
    put("ways/car/1.png")
    assert labelled("ways") == {"car/1.png": 0, "test/1.png": 1, "train/1.png": 2}
    assert "splits only if all" in caplog.text


@pytest.mark.parametrize("folder", ["test", "test/images", "test/test"])
def test_a_split_without_classes_has_no_labels(folder, caplog):
    put("set/train/train/cat/1.png", "set/train/train/dog/1.png", f"set/{folder}/1.png")
    assert list(labelled("set", split="train").values()) == [0, 1]
    assert labelled("set", split="test") == {f"{folder}/1.png": -1}
    assert "the split test has no labels" in caplog.text


def test_a_list_is_split_by_its_folders_or_by_a_column(pets, cli):
    Path("all.txt").write_text("Training/cat/1.png 0\nvalid/fox/2.png 2\n")
    Path("all.csv").write_text(
        "path,y,Split\nTraining/cat/1.png,0,train\nvalid/fox/2.png,2,Valid\n"
    )
    cli("convert_imageset", "--split=val", "pets", "all.txt", "listed")
    cli("convert_imageset", "--split=val", "--label_column=y", "pets", "all.csv", "tabled")
    assert [key for key, _ in records("listed")] == [b"00000000_valid/fox/2.png"]
    assert records("tabled") == records("listed")
    assert cli("get_image_size", "--split=val", "pets", "all.txt", "-").out == "2 24 32\n"


def test_a_split_of_a_list_keeps_its_stacks_and_numbers():
    Path("all.txt").write_text("train/a.png x.png 1 2\nval/b.png y.png 3 4\n")
    entries = read_list("all.txt", wide_labels=True, layout=ListLayout(split="val", stack=True))
    assert entries.images(0) == [b"val/b.png", b"y.png"]
    assert (list(entries.vectors), list(entries.lines)) == ([3, 4], [2])


def test_a_folder_with_splits_can_be_its_own_list(pets, cli):
    cli("convert_imageset", "--split=val", "--encoded", "pets", "pets/", "converted")
    cli("copy", "--split=val", "pets", "copied")
    assert records("converted") == records("copied")
    assert caffetools.Dataset("converted").classes == ["cat", "dog", "fox"]


def test_under_relabel_a_file_may_name_the_new_classes_of_a_folder(pets, cli):
    Path("new.txt").write_text("0 0\n1 0\n2 1\n")
    Path("names.txt").write_text("tame\nwild\n")
    cli("copy", "--split=train", "--relabel=new.txt", "--labels_file=names.txt", "pets", "db")
    dataset = caffetools.Dataset("db")
    assert (dataset.targets.tolist(), dataset.classes) == ([0, 0, 1], ["tame", "wild"])
