"""Folders of Parquet shards, as Hugging Face's repositories hold them."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import caffetools
from caffetools._formats.reading import Reading
from caffetools._formats.recognise import open_source, recognise
from tests.jobs.samples import image_file, write_files
from tests.support import datums

NAMES = {"fine_label": ["oak", "pine", "rose"], "coarse_label": ["tree", "flower"]}


def write_shard(path, fine=(0, 2), names=NAMES, **more):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    images = [{"path": f"{row}.png", "bytes": image_file(row)} for row in range(len(fine))]
    table = pa.table({"img": images, "fine_label": fine, "coarse_label": [1] * len(fine), **more})
    features = {column: {"names": own, "_type": "ClassLabel"} for column, own in names.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path)


def whole(folder, **options):
    return open_source(folder, Reading(**options).of_all_splits())


@pytest.fixture
def hub():
    write_shard("hub/data/train-00000-of-00002.parquet", [0, 1])
    write_shard("hub/data/train-00001-of-00002.parquet", [2])
    write_shard("hub/data/validation-00000-of-00001.parquet", [2, -1])
    write_shard("hub/.cache/train-00000-of-00001.parquet")
    write_files("hub", ["thumbnail.png"])


def test_a_split_is_read_with_the_names_of_the_chosen_column(cli, hub):
    assert "splits train, val" in cli("copy", "hub", "db", status=2).err
    warnings = cli("copy", "--split=train", "hub", "db").err
    assert "fine_label, coarse_label" in warnings
    assert "--label_column" in warnings
    assert [datum.label for datum in datums("db")] == [0, 1, 2]
    assert whole("db").class_names == dict(enumerate(NAMES["fine_label"]))
    source = whole("hub", label_column="coarse_label")
    assert source.class_names == {0: "tree", 1: "flower"}
    assert source.splits == {"train": range(3), "val": range(3, 5)}
    loader = caffetools.Loader("hub/data", split="val", shuffle=True, batch_size=2)
    assert sorted(next(iter(loader))[1]) == [-1, 2]
    assert "can name img" in cli("inspect", "--image_column=x", "hub", status=1).err


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        ("cifar/train/0000 cifar/train/0001 cifar/test/0000", {"train": 4, "test": 2}),
        ("my_train mnist-valid.1", {"train": 2, "val": 2}),
        ("extra-00000-of-00001-a5f test-00000-of-00001-9c2", {"test": 2, "extra": 2}),
        ("part-10 part-9", {}),
    ],
)
def test_splits_are_found_by_folder_shard_or_word(files, splits):
    for file in files.split():
        write_shard(f"hub/{file}.parquet")
    source = whole("hub")
    assert {name: len(rows) for name, rows in source.splits.items()} == splits
    assert len(source) == 2 * len(files.split())


def test_words_are_numbered_over_all_splits():
    write_shard("hub/train.parquet", label=["fox", "cat"])
    write_shard("hub/test.parquet", label=["fox", "dog"])
    assert [label for _, label in caffetools.Dataset("hub", split="test")] == [2, 1]
    assert whole("hub").class_names == {0: "cat", 1: "dog", 2: "fox"}
    os.rename("hub/train.parquet", "hub/train-00000-of-00002.parquet")
    with pytest.raises(caffetools.FormatError, match="00001-of-00002"):
        caffetools.Dataset("hub", split="test")


LAST = "hub/data/train-00001-of-00002.parquet"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: os.remove(LAST), f"{LAST} is missing"),
        (lambda: os.truncate(LAST, 300), f"{LAST} cannot be read"),
        (lambda: write_shard("hub/data/train-00000-of-00001.parquet"), "more than one version"),
        (lambda: write_shard("hub/large/train-00000-of-00001.parquet"), "hub/data, hub/large"),
        (lambda: write_shard(LAST, names={"fine_label": ["elm"]}), "classes differently"),
        (lambda: write_shard(LAST, img=[1, 2]), f"{LAST} lacks the images"),
        (lambda: write_shard(LAST, [0, None]), f"{LAST}: record"),
    ],
)
def test_a_folder_that_is_not_one_whole_dataset_is_refused(cli, hub, damage, cause):
    damage()
    assert cause in cli("copy", "--split=train", "hub", "db", status=1).err
    assert not Path("db").exists()


def test_class_folders_with_a_table_beside_them_stay_class_folders():
    write_files("photos", ["cat/0.png"])
    write_shard("photos/scores.parquet")
    assert recognise("photos") == "folder"
