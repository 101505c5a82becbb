"""Zips whose names are in a Windows code page."""

import zipfile
from pathlib import Path

import pytest

import caffetools
from tests.formats.box_samples import IMAGE
from tests.support import records


def write_zip(classes, encoding):
    """zipfile would mark such names as UTF-8, so they replace stand-ins of their length."""
    names = [name.encode(encoding) for name in classes]
    stand_ins = [chr(ord("Q") + place) * len(name) for place, name in enumerate(names)]
    with zipfile.ZipFile("set.zip", "w") as archive:
        for stand_in in stand_ins:
            archive.writestr(f"{stand_in}/1.jpg", IMAGE)
    content = Path("set.zip").read_bytes()
    for stand_in, name in zip(stand_ins, names, strict=True):
        content = content.replace(f"{stand_in}/1.jpg".encode(), name + b"/1.jpg")
    Path("set.zip").write_bytes(content)


@pytest.mark.parametrize(
    ("classes", "encoding"),
    [(["犬", "表示", "表紙"], "cp932"), (["狗", "猫"], "gbk"), (["zoo", "été"], "cp850")],
)
def test_the_names_are_decoded_and_our_lists_still_fit(classes, encoding, cli):
    write_zip(classes, encoding)
    assert caffetools.Dataset("set.zip", list_encoding=encoding).classes == classes
    flag = f"--list_encoding={encoding}"
    assert cli("make_list", flag, "--val_fraction=0", "set.zip", "lists").err == ""
    assert cli("convert_imageset", flag, "set.zip", "lists/train.txt", "ours").err == ""
    Path("theirs.txt").write_text(Path("lists/train.txt").read_text(), encoding)
    cli("convert_imageset", flag, "set.zip", "theirs.txt", "theirs")
    assert records("theirs") == records("ours")


def test_without_the_code_page_no_name_is_cut(caplog):
    write_zip(["犬", "表示", "表紙"], "cp932")
    assert sorted(caffetools.Dataset("set.zip").targets) == [0, 1, 2]
    assert "--list_encoding" in caplog.text
    with pytest.raises(caffetools.FormatError, match="is not ascii text"):
        caffetools.Dataset("set.zip", list_encoding="ascii")
