import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffetools import FormatError
from caffetools._formats.lists.labels_file import read_class_names
from caffetools._formats.lists.list_reader import read_list

CLEAN = [(0, b"a.jpg", 3), (1, b"b.jpg", 17)]


def read(content, **options):
    Path("list.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    entries = read_list("list.txt", **options)
    return [
        (entries.positions[i], entries.paths[i], entries.labels[i]) for i in range(len(entries))
    ]


@pytest.mark.parametrize(
    "content",
    [
        "a.jpg 3\nb.jpg 17\n",
        "a.jpg 3\r\nb.jpg 17\r\n",
        "a.jpg 3\rb.jpg 17\r",
        "a.jpg\t3\nb.jpg\t17",
        "a.jpg  3 \n  b.jpg 017\t\n\n\n",
        "\ufeffa.jpg 3\n\ufeffb.jpg +17\n",
        "# made by hand\na.jpg 3\n# c.jpg 4\nb.jpg 17  # checked\n",
        "a.jpg,3\nb.jpg, 17\n",
        "a.jpg;3;;\nb.jpg;17;;\n",
        '"a.jpg","3"\n\'b.jpg\' 17\n',
        '"a.jpg 3"\n"b.jpg 17"\n',
        "0\t3.000000\ta.jpg\n1\t17.000000\tb.jpg\n",
        '"0"\t"3"\t"a.jpg"\n"1"\t"17"\t"b.jpg"\n',
        "a.jpg 3.0\nb.jpg 1.7e1\n",
    ],
)
def test_lists_as_people_save_them_equal_the_clean_one(content, caplog):
    assert read(content) == CLEAN
    assert not caplog.messages


@pytest.mark.parametrize("heading", ["path,label\n", "Training images\n\nfile\tclass\n"])
def test_a_heading_is_skipped_and_mentioned(heading, caplog):
    assert read(heading + "a.jpg,3\nb.jpg,17\n") == CLEAN
    assert "skipped the heading" in caplog.text


def test_a_blank_line_keeps_its_key_position():
    assert read("\na.jpg 3\n\nb.jpg 17\n") == [(1, b"a.jpg", 3), (3, b"b.jpg", 17)]


@pytest.mark.parametrize(
    "name",
    [
        *(b"my photo 2.jpg", b"a,b.jpg", b"#1.jpg", b"a;1.jpg", b"a.jpg copy.jpg", b"5\\0.jpg"),
        *(b"caf\xe9.jpg", "猫.jpg".encode(), b"no extension", b"it's.jpg", b'"a".jpg', b" a.jpg"),
    ],
)
def test_awkward_names_are_that_file(name):
    open(name, "w").close()
    assert read(name + b" 3\n") == [(0, name, 3)]


def test_a_line_commented_out_without_a_space_is_a_comment():
    Path("1.jpg").touch()
    assert read("#1.jpg 5\n1.jpg 3\n") == [(0, b"1.jpg", 3)]


def test_no_labels_at_all_is_label_0_said_once(caplog):
    assert read("a.jpg\nmy photo 2.jpg\n") == [(0, b"a.jpg", 0), (1, b"my photo 2.jpg", 0)]
    assert caplog.messages == ["list.txt has no labels, so every image gets label 0."]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b.jpg 0.85", "not a whole number.*--label_db"),
        ("b.jpg 0,85", "decimal or several labels"),
        ("b.jpg cat", "not a number.*--labels_file"),
        ("b.jpg nan", "not a number"),
        ("b.jpg 4294967297", "does not fit in 32 bits"),
        ("b.jpg", "has no label, but line 1 has one"),
        ("b.jpg 1 2", "has 2 numbers"),
        ("b.jpg b.png", "is a mask.*--label_db"),
    ],
)
def test_a_label_that_caffe_would_corrupt_is_an_error(line, cause):
    with pytest.raises(FormatError, match=rf"list\.txt:2: .*{cause}"):
        read(f"a.jpg 3\n{line}\n")


@pytest.mark.parametrize("content", ["3,a.jpg\n", "3 a.jpg\n", ",path,label\n0,a.jpg,3\n"])
def test_a_path_in_a_later_column_is_ambiguous(content):
    Path("a.jpg").touch()
    with pytest.raises(FormatError, match=r"'a\.jpg' is not in the first column"):
        read(content)


def test_utf16_names_its_remedy_which_works():
    content = "a.jpg 3\r\nb.jpg 17\r\n".encode("utf-16")
    with pytest.raises(FormatError, match=r"UTF-16.*--list_encoding"):
        read(content)
    assert read(content, encoding="utf-16") == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "lists no images"), ("# only this\n", "lists no images"), ("x" * 2**21, "the limit")],
    ids=["empty", "comment", "long"],
)
def test_an_empty_list_and_an_endless_line_are_refused(content, cause):
    with pytest.raises(FormatError, match=cause):
        read(content)


stems = st.text(st.sampled_from("ab1 9,;-_/\\é猫()"), max_size=12).map(lambda text: "x" + text)
rows = st.lists(
    st.tuples(stems, st.sampled_from([".jpg", ".PNG", ".JPEG"]), st.integers(-(2**31), 2**31 - 1)),
    min_size=1,
    max_size=5,
)
forms = st.sampled_from(
    ["{} {}", "{}\t{}", "{}  {} ", "{},{}", "{};{}", '"{}",{}', "7\t{1}.0\t{0}"]
)


@given(rows, forms, st.sampled_from(["\n", "\r\n"]))
def test_any_list_in_any_form_gives_its_paths_and_labels(rows, form, newline):
    content = newline.join(form.format(stem + end, label) for stem, end, label in rows)
    assert read(content) == [
        (index, os.fsencode(stem + end), label) for index, (stem, end, label) in enumerate(rows)
    ]


@given(st.lists(st.sampled_from([*"\t\n ,;#\"'.-e19\0", "a.jpg", "b.png", "1e999"]), max_size=12))
def test_any_text_is_read_or_refused_with_its_name(pieces):
    for wide_labels in (False, True):
        try:
            assert all(path for _, path, _ in read("".join(pieces), wide_labels=wide_labels))
        except FormatError as error:
            assert str(error).startswith("list.txt")


@pytest.mark.parametrize(
    "content",
    [
        "cat\nsea lion\n",
        "\ufeffcat \r\nsea lion\r\n\r\n",
        "0 cat\n1 sea lion\n",
        "0.0,cat\n1.0,sea lion\n",
        "sea lion,1\ncat,0\n",
        'id;name\n0;"cat"\n1;"sea lion"\n',
    ],
)
def test_label_files_in_their_usual_forms(content):
    Path("labels.txt").write_text(content, newline="")
    names = read_class_names("labels.txt")
    assert names.names == {0: "cat", 1: "sea lion"}
    assert read("a.jpg sea lion\nb.jpg cat\n", class_names=names) == [
        (0, b"a.jpg", 1),
        (1, b"b.jpg", 0),
    ]


def test_a_class_without_its_number_among_numbered_ones_is_refused():
    Path("labels.txt").write_text("0 cat\n1 dog\nsea lion\n3 cow\n")
    with pytest.raises(FormatError, match="numbers its classes, but not 'sea lion'"):
        read_class_names("labels.txt")


def test_synset_ids_map_and_doubtful_names_do_not():
    Path("labels.txt").write_text("n01 tench, Tinca tinca\nn02 goldfish\ncrane\ncrane\n")
    names = read_class_names("labels.txt")
    assert read("a.jpg n02", class_names=names) == [(0, b"a.jpg", 1)]
    with pytest.raises(FormatError, match="'crane' may be class 2 or 3"):
        read("a.jpg crane", class_names=names)
    with pytest.raises(FormatError, match=r":1: the class 'dog' is not in labels\.txt"):
        read("a.jpg dog", class_names=names)


@pytest.mark.parametrize(
    ("content", "label", "number"),
    [
        ("cat 5\ndog 7\ncar 9\n", "dog", 7),
        ("cat,2\ndog,3\ncar,4\n", "dog", 3),
        ("cat 0\ndog 0\ncar 1\n", "cat", 0),
        ("cat 0\ndog 0\ncar 1\n", "car", 1),
        ("Boeing 737\nBoeing 747\nAirbus 320\n", "Boeing 747", 1),
        ("stop\nyield\n2 lanes\n0 parking\nexit\nbump\nturn\n", "0", 0),
        ("stop\nyield\n2 lanes\n0 parking\n", "0 parking", 3),
        ('# signs\n#\n"#tag"\nplus\n', "plus", 2),
    ],
)
def test_a_class_gets_the_number_that_its_file_means(content, label, number):
    Path("labels.txt").write_text(content)
    entries = read(f"a.jpg {label}", class_names=read_class_names("labels.txt"))
    assert entries == [(0, b"a.jpg", number)]


def test_a_hash_without_a_space_is_ambiguous_in_a_label_file():
    Path("labels.txt").write_text("#classes\ncat\ndog\n")
    with pytest.raises(FormatError, match="may be a comment or a class"):
        read_class_names("labels.txt")


def test_a_missing_file_of_an_unknown_kind_is_no_heading():
    assert read("a.heic,3\nb.jpg,17\n") == [(0, b"a.heic", 3), (1, b"b.jpg", 17)]


def test_a_list_from_find_print0_is_read():
    names = [b"./a.jpg", b"./my b, 2.jpg", b"./new\nline.jpg", b"./return\r.jpg"]
    found = read(b".\0" + b"".join(name + b"\0" for name in names))
    assert [path for _, path, _ in found] == names
    assert read("a.jpg 3\0b.jpg 17\0") == CLEAN


@pytest.mark.parametrize("content", ["a.jpg 3\n".encode("utf-16-le"), b"a.jpg 3\n\0\0\0\0"])
def test_other_nul_bytes_are_refused(content):
    with pytest.raises(FormatError, match="NUL bytes"):
        read(content)


@pytest.mark.parametrize("unit", ["a,", "1", "'"])
def test_a_very_long_line_is_just_a_path(unit):
    assert len(read(f"{unit * 200_000}x{unit}\n")) == 1
