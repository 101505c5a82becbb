import json
import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffetools
from caffetools import io, proto
from caffetools._formats.export import file_names
from caffetools._formats.lists.list_reader import read_list
from tests.jobs.samples import annotated, encoded, image_file, write_files, write_keyed
from tests.support import picture, raw_datums, records, snapshot, write_database


def floats(seed):
    values = np.random.RandomState(seed).randn(2, 3, 4).astype(np.float32)
    values[0, 0, :2] = np.nan, np.inf
    return io.array_to_datum(values, label=-seed)


KINDS = {
    "colour": (raw_datums(3), {"png": 3}),
    "gray": (raw_datums(3, (1, 5, 4)), {"png": 3}),
    "alpha": (raw_datums(3, (4, 5, 4)), {"png": 3}),
    "six channels": (raw_datums(2, (6, 5, 4)), {"npy": 2}),
    "too long for a PNG": (raw_datums(1, (1, 1, 70_000)), {"npy": 1}),
    "float": ([floats(0), floats(1)], {"npy": 2}),
    "mixed": ([*raw_datums(1), *raw_datums(1, (1, 5, 4)), floats(1)], {"png": 2, "npy": 1}),
    "encoded": (
        [encoded(0, 1, "jpg"), encoded(1, 2, "jpg", channels=1), encoded(2), encoded(3, 0, "bmp")],
        {"jpg": 2, "png": 1, "bmp": 1},
    ),
}


def rebuild(cli, report):
    _, *arguments = shlex.split(report["rebuild"])
    cli(*arguments, "--jobs=1", "--max_errors=0")
    return arguments[-1]


@pytest.mark.parametrize("kind", KINDS)
def test_the_printed_command_rebuilds_the_same_values(cli, kind):
    datums, files = KINDS[kind]
    write_database("db", datums)
    report = cli("export", "--json", "db", "my photos; $x").json
    assert (report["count"], report["files"]) == (len(datums), files)
    for (_, value), datum in zip(records(rebuild(cli, report)), datums, strict=True):
        assert value == datum.SerializeToString()


def test_encoded_files_come_out_untouched_under_their_own_names(cli, backend):
    names = ["cat/1.png", "dog/my photo 2.PNG", "猫/a,b.png"]
    write_files("root", names)
    Path("list.txt").write_text("".join(f"{name} {i}\n" for i, name in enumerate(names)))
    cli("convert_imageset", "--jobs=1", "--encoded", "--backend", backend, "root", "list.txt", "db")
    before = snapshot("db")
    report = cli("export", "--json", "db", "out").json
    assert Path("out/list.txt").read_bytes() == Path("list.txt").read_bytes()
    assert all(Path("out", name).read_bytes() == Path("root", name).read_bytes() for name in names)
    assert records(rebuild(cli, report)) == records("db")
    assert snapshot("db") == before


def test_a_raw_record_is_the_picture_that_it_was_made_from(cli):
    write_keyed("db", {b"00000000_cat/1.jpg": io.image_to_datum(picture(1), label=3)})
    cli("export", "db", "out")
    assert Path("out/list.txt").read_text() == "cat/1.png 3\n"
    assert np.array_equal(cv2.imread("out/cat/1.png"), picture(1))


def test_keys_never_write_outside_the_folder_or_over_one_another(cli, tmp_path):
    keys = [
        *(b"../up.png", b"a/../../../up.png", b"..\\..\\up.png", b"C:\\up.png", b"..", b"/", b"."),
        *(bytes(tmp_path / "absolute.png"), b"list.txt", b"list.txt/a.png", b".hidden", b"-rf"),
        *(b"00000000_same.png", b"00000001_same.png", b"00000002_same.jpg", b"same~1.png", b"same"),
        *(b"same.png/inside.png", b"00000003_dir.png/a.png", b"dir.png", b"#1.png", b'"a" 5'),
        *(b"new\nline 7", b"\0\x1b\xff", b"x" * 511, b"d/" * 255, "é".encode() * 255, b"a.png 1 b"),
    ]
    write_keyed("db", {key: encoded(seed, seed) for seed, key in enumerate(keys)})
    before = set(snapshot("."))
    report = cli("export", "--json", "db", "deep/er/out").json
    written = set(snapshot(".")) - before
    assert len(written) == len(keys) + 2  # with the list and the marker
    assert all(path.is_relative_to("deep/er/out") for path in written)
    rebuilt = records(rebuild(cli, report))
    assert [value for _, value in rebuilt] == [value for _, value in records("db")]


@given(st.lists(st.sampled_from([*"./\\ -#'\",;|\t\na1é", ".png", "..", "\u3000", "\ufeff"])))
def test_any_name_stays_inside_and_reads_back_from_a_list(tmp_path_factory, pieces):
    listing = tmp_path_factory.getbasetemp() / "names.txt"
    names = list(file_names("".join(pieces).encode(), 7, "png"))
    listing.write_text("".join(f"{name} 3\n" for name in names))
    entries = read_list(listing)
    for index, name in enumerate(names):
        assert all(part and not part.startswith(".") for part in name.split("/"))
        assert (entries.paths[index].decode(), entries.labels[index]) == (name, 3)


def test_annotated_datums_are_unwrapped(cli):
    write_database("db", [annotated(encoded(1, extension="jpg"))])
    assert cli("export", "--json", "db", "out").json["boxes"] == 0
    assert Path("out/00000000.jpg").read_bytes() == image_file(1, "jpg")


def test_what_one_command_cannot_rebuild_is_said(cli):
    write_database("db", [*raw_datums(1), proto.Datum(data=b"sound", encoded=True)])
    report = cli("export", "--json", "db", "out").json
    assert (report["rebuild"], len(report["caveats"])) == (None, 2)
    assert Path("out/00000001.bin").read_bytes() == b"sound"


def test_records_that_are_no_datum_stop_it_unless_allowed(cli):
    write_database("db", [*raw_datums(2), b"text", *raw_datums(1)])
    error = cli("export", "db", "out", status=1).err
    assert "db: record '00000002': not a Datum" in error
    assert "--max_errors" in error
    assert [path.name for path in Path().iterdir()] == ["db"]
    report = cli("export", "--json", "--max_errors=1", "db", "out").json
    assert (report["count"], report["skipped"]) == (3, 1)
    assert cli("export", "--json", "--limit=2", "db", "first").json["count"] == 2


def test_only_an_earlier_export_is_replaced(cli):
    write_database("db", raw_datums(3))
    Path("out").mkdir()
    cli("export", "db", "out")
    assert "--overwrite" in cli("export", "db", "out", status=1).err
    cli("export", "--overwrite", "--limit=1", "db", "out")
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["00000000.png", "list.txt"]
    Path("out/notes.md").write_text("mine")
    assert "also holds notes.md" in cli("export", "--overwrite", "db", "out", status=1).err
    Path("out/list.txt").unlink()
    assert "never replaced" in cli("export", "--overwrite", "db", "out", status=1).err
    assert Path("out/notes.md").read_text() == "mine"


def test_a_users_own_photos_and_list_are_never_replaced(cli):
    write_database("db", raw_datums(1))
    cli("export", "db", "extended")
    for folder, cause in (("mine", "is no export"), ("extended", "was edited")):
        write_files(folder, ["cat.jpg"])
        with Path(folder, "list.txt").open("a") as listing:
            listing.write("cat.jpg 0\n")
        before = snapshot(folder)
        assert cause in cli("export", "--overwrite", "db", folder, status=1).err
        assert snapshot(folder) == before


def test_folders_and_links_added_to_an_export_are_kept(cli):
    write_keyed("db", {b"a/b/1.png": encoded(1)})
    for _ in range(2):
        cli("export", "--overwrite", "db", "out")
    Path("out/a/empty").mkdir()
    assert "also holds a/empty" in cli("export", "--overwrite", "db", "out", status=1).err
    Path("out/a/empty").rmdir()
    Path("out/a/b").rename("moved")
    Path("out/a/b").symlink_to("../../moved")
    assert "also holds a/b," in cli("export", "--overwrite", "db", "out", status=1).err


@pytest.mark.caffe
@pytest.mark.parametrize("kind", ["colour", "gray", "encoded"])
def test_caffe_rebuilds_the_same_values_too(cli, reference, kind):
    write_database("db", KINDS[kind][0])
    reference(*shlex.split(cli("export", "--json", "db", "out").json["rebuild"])[1:])
    cli("diff", "--by_index", "db", "out_rebuilt")


@pytest.mark.parametrize("name", ["data.h5", "data.npz", "data.parquet"])
def test_the_numbers_that_a_file_has_as_labels_go_into_the_list(name):
    write_files("photos", ["0.png", "1.png"])
    Path("numbers.txt").write_text("0.png 0.5 2\n1.png -1 0.25\n")
    caffetools.copy("numbers.txt", name, root="photos", resize_height=8, resize_width=8)
    assert not caffetools.export(name, "out").caveats
    lines = Path("out/list.txt").read_text().splitlines()
    assert [line.split()[1:] for line in lines] == [["0.5", "2.0"], ["-1.0", "0.25"]]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_of_keys_is_refused_rather_than_partly_read(indent):
    write_files("photos", ["0.png", "1.png"])
    rows = [{"key": "00000000_0.png", "label": 0}, {"key": "00000001_1.png", "label": 0}]
    Path("keys.json").write_text(json.dumps(rows, indent=indent))
    with pytest.raises(caffetools.FormatError, match="no JSON object with a key"):
        caffetools.export("photos", "out", select="keys.json")
