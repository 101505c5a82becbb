"""A list's entries, written as lines, read back as they were."""

from pathlib import Path

import pytest

from caffetools._formats.lists.entry_lines import entry_line
from caffetools._formats.lists.layout import ListLayout
from caffetools._formats.lists.list_reader import read_list


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("path,label\r\nmy cat.jpg,3\r\n", {}, "my cat.jpg 3\n"),
        ("a.jpg,0.1,2,-1e-07\n", {}, "a.jpg 0.1 2 -1e-07\n"),
        ("a.jpg\tmasks/a b.png\n", {}, "a.jpg masks/a b.png\n"),
        ("a.jpg 16777217\n", {}, "a.jpg 16777217\n"),
        ("a b.jpg\n", {}, '"a b.jpg"\n'),
        ("a.jpg,a.xml\n", {"partner": "annotation"}, "a.jpg a.xml\n"),
        ("a.jpg,b c.jpg,1\n", {"layout": ListLayout(stack=True)}, 'a.jpg "b c.jpg" 1\n'),
    ],
)
def test_each_form_of_line(text, settings, expected):
    for content in (text, expected):
        Path("list.txt").write_bytes(content.encode())
        entries = read_list("list.txt", wide_labels=True, **settings)
        assert entry_line(entries, 0) == expected.encode()
