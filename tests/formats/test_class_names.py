"""A dataset's class names go with it, and datasets meet by name."""

import shutil
from pathlib import Path

import lmdb
import pytest

import caffetools
from caffetools import Dataset, FormatError, proto
from tests.jobs.samples import annotated_with, write_files
from tests.support import raw_datums, records, write_database

NOTE = "caffetools-classes.json"


def named(path, *names, **flags):
    """A dataset with an image of each class, in this order."""
    write_files("photos", [f"{index}.png" for index in range(len(names))])
    Path("list.txt").write_text("".join(f"{i}.png {i}\n" for i in range(len(names))))
    caffetools.copy("list.txt", path, root="photos", labels_file=labels(*names), **flags)
    return path


def labels(*names):
    Path("labels.txt").write_text("".join(f"{name}\n" for name in names))
    return "labels.txt"


def meaning(path):
    """Each record's class, by name."""
    dataset = Dataset(path)
    return [dataset.classes[label] for label in dataset.targets]


def test_names_pass_from_folders_through_databases_and_an_export(backend):
    write_files("pets", ["cat/0.png", "dog, small/1.png", "猫/2.png"])
    caffetools.copy("pets", "first", backend=backend)
    caffetools.copy("first", "second")
    caffetools.clean("second", "third")
    caffetools.transform("third", "fourth")
    caffetools.export("third", "out")
    caffetools.convert_imageset("out", "out/list.txt", "fifth", labels_file="out/labels.txt")
    for path in ("pets", "first", "second", "third", "fourth", "fifth"):
        assert meaning(path) == ["cat", "dog, small", "猫"], path
    assert Dataset("third").keys == [key for key, _ in records("third")]
    assert (
        "--labels_file out/labels.txt" in caffetools.export("third", "out", overwrite=True).rebuild
    )


def test_plain_numbers_get_no_note_and_overwriting_removes_one():
    named("db", "cat", "dog")
    caffetools.convert_imageset("photos", "list.txt", "db", overwrite=True)
    assert not Path("db", NOTE).exists()
    assert Dataset("db").classes is None


@pytest.mark.parametrize("flags", [{"update": True}, {"shards": 2}], ids=["update", "shards"])
def test_a_rerun_that_converts_nothing_still_rewrites_the_names(flags):
    named("unused", "a", "b")
    for names in (["cat", "dog"], ["fox", "owl"], None):
        file = names and labels(*names)
        caffetools.convert_imageset("photos", "list.txt", "db", labels_file=file, **flags)
        assert Dataset("db").classes == names


@pytest.mark.parametrize("change", ["added", "replaced", "damaged note"])
def test_a_note_that_does_not_fit_is_ignored(caplog, change):
    named("db", "cat", "dog")
    if change == "added":
        with lmdb.open("db", map_size=1 << 24) as database, database.begin(write=True) as writing:
            writing.put(b"00000009", raw_datums(1)[0].SerializeToString())
    elif change == "replaced":
        shutil.copy(Path(write_database("other", raw_datums(2)), "data.mdb"), "db")
    else:
        Path("db", NOTE).write_text('{"version": 1')
    assert Dataset("db").classes is None
    assert "class names are ignored" in caplog.text
    caffetools.copy("db", "out")
    assert not Path("out", NOTE).exists()


def test_a_leveldbs_note_is_tied_to_its_records(caplog):
    named("db", "cat", "dog", backend="leveldb")
    shutil.copy(Path("db", NOTE), write_database("other", raw_datums(2), "leveldb"))
    assert (Dataset("db").classes, Dataset("other").classes) == (["cat", "dog"], None)
    assert "no longer fits" in caplog.text


@pytest.mark.parametrize("first", ["a", "a.parquet", "folder"])
def test_datasets_meet_by_name(first):
    if first == "folder":
        write_files(first, ["cat/0.png", "dog/1.png"])
    else:
        named(first, "cat", "dog")
    named("b", "dog", "fox")
    with pytest.raises(FormatError, match=f"class 0 is 'cat' in {first}, but 'dog' in b"):
        caffetools.copy([first, "b"], "out")
    with pytest.raises(FormatError, match="but not 'fox'"):
        caffetools.copy([first, "b"], "out", labels_file=labels("cat", "dog"))
    caffetools.copy([first, "b"], "out", labels_file=labels("fox", "dog", "cat"))
    assert sorted(meaning("out")[:2]) + meaning("out")[2:] == ["cat", "dog", "dog", "fox"]
    assert Dataset("out").classes == ["fox", "dog", "cat"]


def test_an_append_meets_by_name():
    named("a", "cat", "dog")
    named("b", "dog", "fox")
    with pytest.raises(FormatError, match="would not agree"):
        caffetools.copy("b", "a", append=True)
    caffetools.copy("b", "a", append=True, labels_file=labels("fox", "dog", "cat"))
    assert meaning("a") == ["cat", "dog", "dog", "fox"]


def test_a_file_with_other_names_renames_and_unused_names_may_lack():
    named("db", "cat", "dog", "fox")
    caffetools.copy("db", "renamed", labels_file=labels("Katze", "Hund", "Fuchs"))
    assert meaning("renamed") == ["Katze", "Hund", "Fuchs"]
    caffetools.copy("db", "some", labels=[1, 2])
    caffetools.copy("some", "fewer", labels_file=labels("fox", "dog"))
    assert (meaning("fewer"), Dataset("fewer").classes) == (["dog", "fox"], ["fox", "dog"])


def test_named_and_unnamed_records_join_without_names(caplog):
    caffetools.copy([named("a", "cat", "dog"), write_database("b", raw_datums(3))], "out")
    assert (Dataset("out").classes, Dataset("out").targets.tolist()) == (None, [0, 1, 0, 1, 2])
    assert "b has no class names" in caplog.text


def test_relabelling_drops_names_unless_new_ones_are_given():
    named("db", "cat", "dog", "fox")
    Path("map.txt").write_text("0 1\n1 0\n2 0\n")
    caffetools.copy("db", "nameless", relabel="map.txt")
    assert Dataset("nameless").classes is None
    caffetools.copy("db", "out", relabel="map.txt", labels_file=labels("canine", "cat"))
    assert meaning("out") == ["cat", "canine", "canine"]


def test_boxes_are_renumbered_by_name_and_dropping_a_class_keeps_the_image():
    write_database("plain", [annotated_with([(1, 0, 0, 0.5, 0.5), (2, 0.5, 0.5, 1, 1)])])
    caffetools.copy("plain", "db", labels_file=labels("background", "cat", "dog"))
    caffetools.copy("db", "out", labels_file=labels("background", "dog", "cat"))
    assert Dataset("out", boxes=True)[0][1]["labels"].tolist() == [2, 1]
    [(_, value)] = records("plain")
    write_database(
        "zero", [value.replace(b"\x28" + b"\xff" * 9 + b"\x01", b"\x28" + b"\x80" * 9 + b"\0")]
    )
    Path("map.txt").write_text("0 -\n1 -\n")
    caffetools.copy("zero", "dropped", relabel="map.txt")
    assert Dataset("dropped", boxes=True)[0][1]["labels"].tolist() == [2]


@pytest.mark.parametrize("append", [False, True])
def test_a_file_with_the_names_of_only_one_source_is_refused(append):
    named("pets", "cat", "dog")
    named("wild", "fox", "owl")
    paths = ("wild", "pets") if append else (["pets", "wild"], "out")
    for names in (["fox", "owl"], ["owl", "fox"]):
        with pytest.raises(FormatError, match="but not 'cat', 'dog'"):
            caffetools.copy(*paths, append=append, labels_file=labels(*names))


def test_joining_other_names_by_number_is_told(caplog):
    sources = [named("pets", "cat", "dog"), named("wild", "dog", "fox")]
    caffetools.copy(sources, "out", labels_file=labels("a", "b"))
    assert meaning("out") == ["a", "b", "a", "b"]
    assert "joined by number" in caplog.text


def test_under_relabel_a_file_names_the_new_classes_of_a_folder_and_of_what_it_joins():
    write_files("pets", ["cat/0.png", "dog/1.png"])
    Path("swap.txt").write_text("0 1\n1 0\n")
    caffetools.copy("pets", "out", relabel="swap.txt")
    caffetools.copy("pets", "out", relabel="swap.txt", labels_file=labels("a", "b"), append=True)
    assert meaning("out") == ["b", "a", "b", "a"]


def detections():
    """Boxes of the classes 2 and 5, in folders that look like classes."""
    write_files("photos", ["day/0.png", "night/1.png"])
    Path("photos/boxes.csv").write_text(
        "filename,class,xmin,ymin,xmax,ymax\nday/0.png,nose,1,1,4,4\nnight/1.png,eye,1,1,4,4\n"
    )
    Path("map.prototxt").write_text(
        'item { name: "background" label: 0 } item { name: "nose" label: 2 } '
        'item { name: "eye" label: 5 }'
    )
    caffetools.convert_annoset(
        "photos", "photos/boxes.csv", "db", anno_type="detection", label_map_file="map.prototxt"
    )
    return "db"


def box_classes(path):
    classes = Dataset(path, boxes=True).classes
    found = (proto.AnnotatedDatum.FromString(value) for _, value in records(path))
    numbers = [group.group_label for record in found for group in record.annotation_group]
    return [(number, classes[number]) for number in numbers]


def test_no_box_becomes_the_background_by_a_list_of_names():
    caffetools.copy(detections(), "out", labels_file=labels("eye", "nose"))
    assert box_classes("out") == [(2, "nose"), (1, "eye")]


@pytest.mark.parametrize("labels_file", [None, "out/labels.txt"])
def test_an_export_of_boxes_reads_back(labels_file):
    caffetools.export(detections(), "out")
    caffetools.copy("out", "again", labels_file=labels_file)
    assert box_classes("again") == [(2, "nose"), (5, "eye")]


def test_an_export_that_is_read_as_a_folder_points_to_its_list(caplog):
    caffetools.export(named("db", "cat", "dog"), "out")
    caffetools.copy("out", "again")
    assert "an export's labels are in its list.txt" in caplog.text
