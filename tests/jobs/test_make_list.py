import os
from collections import Counter
from pathlib import Path

import pytest

from caffetools._formats.lists.labels_file import read_class_names
from caffetools._formats.lists.list_reader import read_list
from tests.jobs.samples import write_files
from tests.support import snapshot


def make_classes(**sizes):
    write_files("root", [f"{name}/{i}.jpg" for name, size in sizes.items() for i in range(size)])


def listed(path):
    entries = read_list(path, root="root")
    return {os.fsdecode(entries.paths[i]): entries.labels[i] for i in range(len(entries))}


def test_the_split_is_stratified_disjoint_and_mixed(cli):
    make_classes(dog=8, cat=20, owl=2)
    before = snapshot("root")
    report = cli("make_list", "--json", "--val_fraction=0.25", "root", "new/lists").json
    train, val = listed("new/lists/train.txt"), listed("new/lists/val.txt")
    assert Path("new/lists/labels.txt").read_text() == "cat\ndog\nowl\n"
    assert Counter(val.values()) == {0: 5, 1: 2, 2: 1}
    assert (len(train), len(train | val)) == (22, 30)
    assert all(path.startswith(["cat", "dog", "owl"][n]) for path, n in (train | val).items())
    assert list(train.values()) != sorted(train.values())
    assert report["classes"][1] == {"label": 1, "name": "dog", "train": 6, "val": 2}
    assert snapshot("root") == before


def test_a_seed_repeats_the_split_and_another_needs_overwrite(cli):
    make_classes(cat=10, dog=10)
    cli("make_list", "--seed=1", "root", "lists")
    first = snapshot("lists")
    assert list(listed("lists/val.txt")) == ["dog/0.jpg", "cat/2.jpg", "dog/1.jpg", "cat/9.jpg"]
    cli("make_list", "--seed=1", "root", "lists")
    assert "--overwrite" in cli("make_list", "--seed=2", "root", "lists", status=1).err
    assert snapshot("lists") == first
    cli("make_list", "--seed=2", "--overwrite", "root", "lists")
    assert Path("lists/val.txt").read_bytes() != first[Path("lists/val.txt")]


def test_a_class_of_one_image_goes_to_training(cli):
    make_classes(cat=3, owl=1)
    assert "one image only: owl" in cli("make_list", "--val_fraction=0.9", "root", "lists").err
    assert Counter(listed("lists/train.txt").values()) == {0: 1, 1: 1}


def test_what_is_listed_and_what_is_left_out(cli):
    images = ["cat/a.JPG", "cat/b.Png", "cat/deep/er/c.jpeg", "dog/d.webp"]
    hidden = ["cat/._a.JPG", ".git/e.jpg", "dog/.cache/f.jpg", "__MACOSX/cat/a.JPG"]
    write_files("root", [*images, *hidden, "cat/Thumbs.db", "loose.jpg", "docs/read.me"])
    Path("root/dog/broken.jpg").symlink_to("nowhere")
    Path("root/dog/loop").symlink_to("..")
    outcome = cli("make_list", "--json", "--val_fraction=0", "root", "lists")
    assert listed("lists/train.txt") == dict(zip(images, [0, 0, 0, 1], strict=True))
    assert Path("lists/val.txt").read_text() == ""
    assert outcome.json["skipped"] == 5
    for name in ("Thumbs.db", "loose.jpg", "broken.jpg", "loop", "no classes: docs"):
        assert name in outcome.err


def test_odd_names_read_back_as_they_are(cli):
    classes = ["#1", '"quoted"', "2 dogs", "a,b", "caf\udce9", "x.jpg 3", "猫", " space"]
    images = [f"{name}/my photo, 2.jpg" for name in classes]
    write_files("root", [*images, "a,b/new\nline.jpg"])
    assert "new\\nline.jpg" in cli("make_list", "--val_fraction=0", "root", "lists").err
    labels, names = listed("lists/train.txt"), read_class_names("lists/labels.txt").names
    assert [names[labels[image]] for image in images] == [name.strip() for name in classes]


def test_numbered_folders_keep_their_order(cli):
    make_classes(**{str(number): 1 for number in range(12)})
    cli("make_list", "--val_fraction=0", "root", "lists")
    assert listed("lists/train.txt") == {f"{number}/0.jpg": number for number in range(12)}


def test_a_labels_file_numbers_the_classes(cli):
    make_classes(n02=1, n03=1)
    Path("synsets.txt").write_text("n03 owl\r\nn01 cat\r\nn02 dog, hound\r\n", "utf-16")
    flags = ("--val_fraction=0", "--labels_file=synsets.txt", "--list_encoding=utf-16")
    cli("make_list", *flags, "root", "lists")
    assert listed("lists/train.txt") == {"n03/0.jpg": 0, "n02/0.jpg": 2}
    assert Path("lists/labels.txt").read_text() == "n03 owl\nn01 cat\nn02 dog, hound\n"
    make_classes(n04=1)
    assert "lacks the classes n04" in cli("make_list", *flags, "root", "more", status=1).err


def test_a_rerun_takes_its_classes_from_its_own_labels_and_leaves_them(cli):
    make_classes(cat=1, dog=1)
    cli("make_list", "--val_fraction=0", "root", "lists")
    make_classes(ant=1)
    Path("lists/labels.txt").write_text("# mine\ncat\ndog\nant\n")
    flags = ("--val_fraction=0", "--overwrite", "--labels_file=./lists/labels.txt")
    assert "labels.txt" not in cli("make_list", *flags, "root", "lists").out
    assert listed("lists/train.txt") == {"cat/0.jpg": 0, "dog/0.jpg": 1, "ant/0.jpg": 2}
    assert Path("lists/labels.txt").read_text() == "# mine\ncat\ndog\nant\n"


def test_each_split_gets_its_own_list(cli):
    write_files("root", ["train/cat/1.jpg", "train/dog/2.jpg", "Testing/dog/3.jpg"])
    write_files("lists", ["val.txt"])
    done = cli("make_list", "--json", "--val_fraction=0.5", "root", "lists")
    assert listed("lists/train.txt") == {"train/cat/1.jpg": 0, "train/dog/2.jpg": 1}
    assert listed("lists/test.txt") == {"Testing/dog/3.jpg": 1}
    assert done.json["lists"] == {"train.txt": 2, "test.txt": 1}
    assert done.json["classes"][1] == {"label": 1, "name": "dog", "train": 1, "val": 0, "test": 1}
    assert "--val_fraction is not used" in done.err
    assert "val.txt is not from this run" in done.err
    cli("make_list", "--split=test", "root", "one")
    assert sorted(os.listdir("one")) == ["labels.txt", "test.txt"]


def test_a_lone_training_folder_is_divided_and_a_lone_test_folder_is_not(cli):
    for split in ("train", "test"):
        write_files(split, [f"{split}/cat/{number}.jpg" for number in range(5)])
    assert cli("make_list", "--json", "train", "a").json["lists"] == {"train.txt": 4, "val.txt": 1}
    assert cli("make_list", "--json", "test", "b").json["lists"] == {"test.txt": 5}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["root/cat", "lists"], 1, "Give each class a folder"),
        (["typo", "lists"], 1, "typo does not exist"),
        (["root", "root/cat/0.jpg"], 1, "is a file"),
        (["root", "-"], 2, "cannot go to stdout"),
        (["--val_fraction=20", "root", "lists"], 2, "--val_fraction"),
        (["--val_fraction=nan", "root", "lists"], 2, "--val_fraction"),
    ],
)
def test_refusals(cli, arguments, status, message):
    make_classes(cat=2)
    assert message in cli("make_list", *arguments, status=status).err
    assert not Path("lists").exists()
