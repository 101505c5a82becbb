"""The HTML report."""

import base64
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np

import caffetools
from caffetools import proto
from caffetools._report import galleries
from tests.jobs.samples import write_keyed
from tests.jobs.scenes import detection, jpeg, raw, scene
from tests.support import raw_datums, write_database


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self.images = set(), set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))
        if source := dict(attributes).get("src"):
            file = base64.b64decode(source.removeprefix("data:image/webp;base64,"), validate=True)
            self.images.append(cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR))

    def handle_data(self, data):
        self.texts.append(data)


def test_a_failed_check_still_gives_its_page_with_every_finding(cli):
    broken = proto.Datum(data=b"nothing", encoded=True)
    write_database("db", [raw(scene(0)), jpeg(scene(0), 1), raw(scene(1), 1), broken])
    write_database("val", [jpeg(scene(1))])
    cli("inspect", "--similar", "--disjoint_from=val", "--html=r.html", "db", status=1)
    page = Page("r.html")
    headings = ["Failed", "Class balance", "Sizes", "Mean image", "Also in val (1)"]
    headings += ["Duplicates and look-alikes (1)", "Bad records (1)", "Samples"]
    assert [text for text in page.texts if text in headings] == headings
    assert {"2 records, whose labels differ", "not an image", "00000003"} <= set(page.texts)
    assert len(page.images) == 1 + 2 + 2 + 3
    assert not page.tags & {"script", "link", "a", "iframe"}
    assert "url(" not in Path("r.html").read_text("utf-8")


def test_the_mean_image_is_the_mean(cli):
    images = [scene(seed, 20, 30) for seed in range(4)]
    write_database("db", [raw(image, seed % 2) for seed, image in enumerate(images)])
    outcome = cli("inspect", "--html=-", "db")
    Path("r.html").write_text(outcome.out, "utf-8")
    assert "No problems found" in Page("r.html").texts
    assert "problems  none" in outcome.err
    np.testing.assert_array_equal(Page("r.html").images[0], np.rint(np.mean(images, 0)))


def test_keys_and_class_names_stay_text():
    hostile = '</code><script src="x">&amp;x'
    Path("names.txt").write_text(f"none\n{hostile}\n")
    record = detection(scene(0), (1, 0.1, 0.1, 0.5, 0.5))
    write_keyed("<b>db", {hostile.encode(): record, b"\xff\x1b\xe2\x80\xae": record})
    caffetools.inspect("<b>db", labels_file="names.txt", html="r.html")
    page = Page("r.html")
    assert {hostile, f"1 {hostile}", "<b>db", r"\xff\x1b\u202e"} <= set(page.texts)
    assert "script" not in page.tags


def test_it_keeps_to_its_budget_and_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr(galleries, "_SAMPLES_BYTES", 5000)
    monkeypatch.setattr(galleries, "_MOST_FINDINGS", 2)
    write_database("db", raw_datums(30, classes=30) * 2)
    caffetools.inspect("db", html="r.html")
    page = Page("r.html")
    samples = len(page.images) - 1 - 2 * 2
    assert 0 < samples < 30
    assert f"Left out: {30 - samples} classes." in page.texts
    assert "Left out: 28 more. inspect --json lists them." in page.texts


def test_it_replaces_only_an_earlier_report(cli):
    write_database("db", [])
    for _ in range(2):
        cli("inspect", "--html=r.html", "db")
    assert "The database is empty." in Page("r.html").texts
    Path("mine.html").write_text("<!DOCTYPE html><p>mine")
    assert "--overwrite" in cli("inspect", "--html=mine.html", "db", status=1).err
