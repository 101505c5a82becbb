from pathlib import Path

import cv2
import pytest

from caffetools._formats.lists.labels_file import read_class_names
from tests.support import picture, run_program, turned_jpeg


def item(name, label, shown):
    return f'item {{\n  name: "{name}"\n  label: {label}\n  display_name: "{shown}"\n}}\n'


def test_a_label_map_has_ssds_text_and_serves_as_a_labels_file():
    Path("names").write_text("1,1,person\r\n13,2,stop sign\r\n")
    flags = ["--delimiter=,", "--include_background=true"]
    assert run_program("create_label_map", *flags, "names", "map").returncode == 0
    rows = [("none_of_the_above", 0, "background"), ("1", 1, "person"), ("13", 2, "stop sign")]
    assert Path("map").read_text() == "".join(item(*row) for row in rows)
    names = read_class_names("map")
    assert names.names == {0: "background", 1: "person", 2: "stop sign"}
    assert names.number("13") == names.number("stop sign") == 2


def test_bare_names_count_from_zero(cli):
    Path("names").write_text("cat\ndog\n")
    cli("create_label_map", "names", "map")
    assert Path("map").read_text() == item("cat", 0, "cat") + item("dog", 1, "dog")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cat\nstop sign\n", "names:2 has 2 fields"),
        ("stop sign\n", "no whole number"),
        ("cat\ncat\n", "'cat' twice"),
        ("cat 0\n", "the background's"),
        ("cat,1\n", "Pass --delimiter"),
        ("\n", "names no classes"),
    ],
)
def test_doubtful_names_are_refused(cli, text, cause):
    Path("names").write_text(text)
    assert cause in cli("create_label_map", "--include_background", "names", "map", status=1).err
    assert not Path("map").exists()


def test_sizes_are_upright_and_a_missing_image_is_left_out(cli):
    cv2.imwrite("a b.png", picture(0, 24, 32))
    Path("c.jpg").write_bytes(turned_jpeg(picture(0, 24, 32)))
    Path("list").write_text("a b.png a b.xml\ngone.jpg gone.xml\nc.jpg c.xml\n")
    assert "list:2: gone.jpg: no such file" in cli("get_image_size", ".", "list", "out").err
    assert Path("out").read_text() == "a b 24 32\nc 32 24\n"
    Path("ids").write_text("a b 7\nc 9\n")
    cli("get_image_size", "--name_id_file=ids", ".", "list", "out")
    assert Path("out").read_text() == "7 24 32\n9 32 24\n"
