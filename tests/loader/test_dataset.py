import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import Dataset, DataTransformer, FormatError, Loader, OptionError, io
from tests.support import picture, raw_datums, snapshot, write_database


def test_records_come_by_index_as_arrays_of_their_own(backend):
    datums = raw_datums(5, classes=5)
    before = snapshot(write_database("db", datums, backend))
    dataset = Dataset("db")
    assert (len(dataset), [label for _, label in dataset]) == (5, [0, 1, 2, 3, 4])
    array, label = dataset[np.int64(-2)]
    dataset[3][0][:] = 0
    with pytest.raises(IndexError, match="db has 5 records, so none at 5"):
        dataset[5]
    del dataset
    assert np.array_equal(array, io.datum_to_array(datums[3]))
    assert (label, snapshot("db")) == (3, before)


def test_a_seeded_transform_gives_its_own_sequence(backend):
    datums, settings = raw_datums(5), {"crop_size": 4, "phase": "train", "seed": 0}
    dataset = Dataset(write_database("db", datums, backend), DataTransformer(**settings))
    copied = pickle.loads(pickle.dumps(dataset))
    for each in dataset, copied:
        assert np.array_equal([array for array, _ in each], DataTransformer(**settings)(datums))


def test_folders_lists_and_shards_agree(cli):
    for number, name in enumerate(["cat", "dog", "eel"]):
        Path("photos", name).mkdir(parents=True)
        cv2.imwrite(f"photos/{name}/1.png", picture(number))
    Path("list.txt").write_text("cat/1.png 0\ndog/1.png 1\neel/1.png 2\n")
    cli("convert_imageset", "--shards=2", "--encoded", "photos", "list.txt", "shards")
    for dataset in Dataset("photos"), Dataset("list.txt", root="photos"), Dataset("shards"):
        for number in 2, 0, 1:
            assert np.array_equal(dataset[number][0], picture(number).transpose(2, 0, 1))
            assert dataset[number][1] == number


@pytest.mark.parametrize("kind", [Dataset, Loader])
def test_a_bad_size_is_named_as_the_argument(kind):
    with pytest.raises(OptionError, match=r"^resize_height and resize_width go together"):
        kind("photos", resize_height=20)
    with pytest.raises(OptionError, match="resize_height must be a whole number"):
        kind("photos", resize_height=2.5, resize_width=3)


def test_a_table_is_read_by_its_columns():
    cv2.imwrite("a.png", picture(0))
    Path("table.csv").write_text("kind,id\n4,a\n")
    layout = {"image_column": "id", "label_column": "kind", "path_suffix": ".png"}
    [(_, labels)] = Loader("table.csv", **layout)
    assert (Dataset("table.csv", **layout)[0][1], labels.tolist()) == (4, [4])


def test_a_bad_record_is_named():
    dataset = Dataset(write_database("db", [*raw_datums(1), b"text"]))
    with pytest.raises(FormatError, match="db: record '00000001': not a Datum"):
        dataset[1]
