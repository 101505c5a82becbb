"""What inspect says of a dataset's splits and of its own class names."""

from pathlib import Path

import cv2

import caffetools
from tests.jobs.scenes import halved, raw, scene
from tests.report.pages import Page
from tests.support import write_database


def write_images(images):
    for path, image in images.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, image)


def write_splits():
    write_images(
        {
            "set/train/cat/a.png": scene(0),
            "set/train/dog/b.png": scene(1),
            "set/train/dog/c.png": scene(2),
            "set/valid/cat/d.png": scene(0),
            "set/test/dog/e.png": halved(scene(1)),
        }
    )


def test_splits_are_counted_and_leaks_between_them_are_problems(cli):
    write_splits()
    plain = cli("inspect", "--json", "set").json
    assert (plain["splits"], plain["split_leaks"]) == ({"train": 3, "val": 1, "test": 1}, None)
    assert "splits    train (3), val (1), test (1)" in cli("inspect", "set").out
    assert caffetools.inspect("set", split="valid").splits == {"val": 1}

    verified = caffetools.inspect("set", verify=True)
    (leak,) = verified.split_leaks
    assert (leak.splits, leak.count, verified.failures) == (("train", "val"), 1, [])
    assert [Path(key).name for key in leak.shared[0]] == ["a.png", "d.png"]
    similar = caffetools.inspect("set", verify=True, similar=True)
    assert [leak.splits[1] for leak in similar.split_leaks] == ["val", "test"]
    assert similar.problem_names.count("leak") == 2


def test_one_split_is_compared_with_the_others(cli):
    write_splits()
    error = cli("inspect", "--split=train", "--disjoint_from=set", "set", status=1).err
    assert "Images in both train and its other splits: 1 " in error
    cli("inspect", "--split=test", "--disjoint_from=set", "set")


def test_each_side_of_a_leak_has_its_own_names():
    write_images({"a/cat/0.png": scene(0), "a/dog/1.png": scene(1), "b/dog/2.png": scene(1)})
    write_database("plain", [raw(scene(0), 1)])
    caffetools.inspect("a", disjoint_from=["b", "plain"], html="r.html")
    texts = Page("r.html").texts
    assert texts[texts.index("b") + 1] == "0 dog"
    assert texts[texts.index("plain") + 1] == "1"


def test_a_limited_database_is_still_a_database():
    write_database("db", [raw(scene(0)), raw(scene(1))])
    assert caffetools.inspect("db", limit=1).kind == "database"
