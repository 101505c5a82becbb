"""WebDatasets with dots in their names, other fields, labels in JSON, or compressed."""

import io
import json
import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest

import caffetools
from caffetools._formats.recognise import recognise
from caffetools._formats.webdataset import samples
from tests.jobs.samples import image_file
from tests.support import datums


def write_tar(name, fields, stems=("a", "b", "c"), mode="w"):
    """Sample i has the image i and the label i, except in a field that gives its own content."""
    with tarfile.open(name, mode) as archive:
        for index, stem in enumerate(stems):
            for field, content in fields.items():
                usual = image_file(index) if field.endswith("png") else b"%d" % index
                member = tarfile.TarInfo(f"{stem}.{field}")
                member.size = len(data := content(index).encode() if content else usual)
                archive.addfile(member, io.BytesIO(data))


def assert_copies(cli, *arguments, count=3):
    warnings = cli("copy", "--overwrite", *arguments, "db").err
    expected = [(image_file(index), index) for index in range(count)]
    assert [(datum.data, datum.label) for datum in datums("db")] == expected
    return warnings


@pytest.mark.parametrize(
    "fields", ["cls png", "png cls", "input.png output.cls", "cls depth.png png", "png cls a.json"]
)
@pytest.mark.parametrize("stem", ["{}", "cat.{}", "v1.0/cat.{}.x"])
def test_samples_are_told_apart_whatever_their_names(cli, fields, stem, monkeypatch):
    monkeypatch.setattr(samples, "_MOST_MEMBERS", 7)
    write_tar("a.tar", dict.fromkeys(fields.split()), [stem.format(i) for i in range(12)])
    warnings = assert_copies(cli, "a.tar", count=12)
    assert ("further files" in warnings) == (len(fields.split()) > 2)


def test_a_label_in_json_is_found_or_named(cli):
    write_tar("a.tar", {"png": None, "json": lambda i: json.dumps({"key": "x", "label": i})})
    assert not assert_copies(cli, "a.tar")
    write_tar("b.tar", {"png": None, "json": lambda i: json.dumps({"w": 9, "of": {"kind": i}})})
    assert "--label_column can name w, of.kind" in cli("copy", "b.tar", "zeros").err
    assert_copies(cli, "--label_column=of.kind", "b.tar")
    write_tar("c.tar", {"png": None, "json": lambda i: "{" if i else '{"label": 0}'})
    assert "'00000001_b.png': its json file does not" in cli("copy", "c.tar", "x", status=1).err


def test_the_flags_choose_among_fields_and_words_need_their_names(cli):
    fields = {"left.png": lambda i: "", "right.png": None, "cls": lambda i: "7"}
    write_tar("a.tar", {**fields, "txt": lambda i: "xyz"[i]})
    Path("names.txt").write_text("x\ny\nz\n")
    flags = "--image_column=right.png", "--label_column=txt"
    assert "--labels_file must name" in cli("copy", *flags, "a.tar", "db", status=1).err
    assert_copies(cli, *flags, "--labels_file=names.txt", "a.tar")


@pytest.mark.parametrize("stems", ["aab", "aba", ["a.1", "a.2", "a.1"]])
def test_two_samples_of_one_name_are_refused(cli, stems):
    write_tar("a.tar", {"png": None, "cls": None}, stems)
    assert f"two samples named {stems[0]}" in cli("copy", "a.tar", "db", status=1).err


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz"])
def test_compressed_shards_are_read_also_from_a_pickle(cli, kind):
    for number in range(2):
        write_tar(f"a-{number}.tar.{kind}", {"png": None, "cls": None}, "abc"[number:], f"w:{kind}")
    assert_copies(cli, f"a-0.tar.{kind}")
    dataset = pickle.loads(pickle.dumps(caffetools.Dataset(f"a-%d.tar.{kind}")))
    assert [dataset[index][1] for index in (4, 2, 3)] == [1, 2, 0]
    np.testing.assert_array_equal(dataset[4][0], dataset[1][0])
    os.truncate(f"a-1.tar.{kind}", os.path.getsize(f"a-1.tar.{kind}") - 4)
    assert f"a-1.tar.{kind} is truncated" in cli("inspect", f"a-%d.tar.{kind}", status=1).err


def test_class_folders_with_remarks_in_json_stay_class_folders():
    write_tar("a.tar", {"png": None, "json": lambda i: '{"width": 3}'}, ["cat/0", "dog/0"])
    assert recognise("a.tar") == "folder"
