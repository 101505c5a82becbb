"""Images whose labels are in a metadata.csv or metadata.jsonl."""

from pathlib import Path

import pytest

import caffetools
from caffetools import FormatError
from tests.formats.box_samples import put


def read(source="set", **options):
    dataset = caffetools.Dataset(source, **options)
    return dataset.targets.tolist(), dataset.classes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,label\nimages/a.jpg,dog\nimages/b.jpg,cat\n"),
        ("metadata.csv", '\ufeff;Class;file_name\r\n0;dog;images\\a.jpg\r\n1;"cat";./images/b.jpg'),
        ("images/metadata.csv", "file_name,text,label,sublabel\na.jpg,hi,dog,x\nb.jpg,,cat,y\n"),
        (
            "metadata.jsonl",
            '{"file_name": "images/a.jpg", "label": "dog"}\n\n'
            '{"label": ["cat"], "file_name": "images/b.jpg", "more": {}}\n',
        ),
    ],
)
def test_words_are_numbered_as_class_folders_are(name, text, caplog):
    put({"set/images/a.jpg": None, "set/images/b.jpg": None, f"set/{name}": text})
    assert read() == ([1, 0], ["cat", "dog"])
    assert not caplog.messages
    put({"labels.txt": "dog\nfox\ncat\n"})
    assert read(labels_file="labels.txt")[0] == [0, 2]


def test_splits_share_the_numbering_and_one_may_lack_labels(cli):
    put(dict.fromkeys(["set/train/a.jpg", "set/train/b.jpg", "set/val/c.jpg", "set/test/d.jpg"]))
    put({"set/train/metadata.csv": "file_name,label\na.jpg,dog\nb.jpg,cat\n"})
    put({"set/val/metadata.jsonl": '{"file_name": "c.jpg", "label": "fox"}'})
    assert [read(split=name)[0] for name in ("train", "val", "test")] == [[1, 0], [2], [-1]]
    cli("make_list", "set", "lists")
    assert Path("lists/val.txt").read_text() == "val/c.jpg 2\n"
    assert Path("lists/labels.txt").read_text() == "cat\ndog\nfox\n"


def test_a_column_may_give_the_splits_and_numbers_stay_as_they_are(caplog):
    put(dict.fromkeys(["set/a.jpg", "set/b.jpg", "set/stray.jpg"]))
    put({"set/metadata.csv": "file_name,label,split\na.jpg,7,train\nb.jpg,3,validation\n"})
    assert read(split="val") == ([3], None)
    assert "no label: stray.jpg" in caplog.text


def test_class_folders_win_unless_a_column_is_named(caplog):
    put(dict.fromkeys(["set/x/a.jpg", "set/y/b.jpg"]))
    put({"set/metadata.csv": "file_name,label\nx/a.jpg,dog\ny/b.jpg,cat\n"})
    assert read() == ([0, 1], ["x", "y"])
    assert "--label_column" in caplog.text
    assert read(label_column="label") == ([1, 0], ["cat", "dog"])


def test_doubtful_columns_are_named_and_captions_are_no_labels():
    put({"set/a.jpg": None, "set/metadata.csv": "file_name,breed,age,text\na.jpg,pug,3,hi\n"})
    with pytest.raises(FormatError, match=r"--label_column: 'breed', 'age'\."):
        read()
    assert read(label_column="age") == ([3], None)
    assert caffetools.compute_image_mean("set").count == 1
    put({"set/metadata.csv": "file_name,text\na.jpg,a pug\n"})
    assert read() == ([0], None)


def test_words_that_are_nearly_the_same_are_named(caplog):
    put({"set/a.jpg": None, "set/metadata.csv": "file_name,label\na.jpg,dog\na.jpg,Dog.\n"})
    assert read()[0] == [1, 0]
    assert "separate classes: 'Dog.' and 'dog'" in caplog.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "is no JSON object"),
        ('{"label": 1}', "it has no 'file_name'"),
        ('{"file_name": "../a.jpg", "label": 1}', "is outside"),
        ('{"file_name": "a.jpg", "label": ["x", "y"]}', "no word, number or list of numbers"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    put({"set/a.jpg": None, "set/metadata.jsonl": '{"file_name": "a.jpg", "label": 1}\n' + line})
    with pytest.raises(FormatError, match=rf"metadata\.jsonl:2.*{cause}"):
        read()
