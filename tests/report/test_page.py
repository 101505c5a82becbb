"""The HTML report."""

from pathlib import Path

import cv2
import numpy as np

import caffetools
from caffetools import proto
from caffetools._report import page as page_module
from caffetools._report.colours import class_colour
from tests.jobs.samples import write_keyed
from tests.jobs.scenes import detection, jpeg, mask, raw, scene
from tests.report.pages import Page
from tests.support import raw_datums, write_database


def test_a_failed_check_still_gives_its_page_with_every_finding(cli):
    broken = proto.Datum(data=b"nothing", encoded=True)
    write_database("db", [raw(scene(0)), jpeg(scene(0), 1), raw(scene(1), 1), broken])
    write_database("val", [jpeg(scene(1))])
    cli("inspect", "--similar", "--disjoint_from=val", "--html=r.html", "db", status=1)
    page = Page("r.html")
    headings = ["Failed", "Class balance", "Sizes", "Mean image", "Also in val (1)"]
    headings += ["Bad records (1)", "Duplicates and look-alikes (1)", "Samples"]
    assert [text for text in page.texts if text in headings] == headings
    assert {"2 records, whose labels differ", "not an image", "00000003"} <= set(page.texts)
    assert len(page.images) == 1 + 2 + 2 + 3
    assert not page.tags & {"script", "link", "iframe"}
    assert len(page.links) == 4
    assert set(page.links) == page.anchors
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
    monkeypatch.setattr(page_module, "_PICTURES_BYTES", 12_000)
    monkeypatch.setattr(page_module, "_FINDINGS_BYTES", 4000)
    write_database("db", raw_datums(30, classes=30) * 2)
    caffetools.inspect("db", html="r.html")
    page = Page("r.html")
    groups = page.texts.count("2 records")
    samples = len(page.images) - 1 - 2 * groups
    assert 0 < samples < 30
    assert 0 < groups < 30
    assert f"Left out: {30 - samples} classes." in page.texts
    assert f"Left out: {30 - groups} more. This lists them:" in page.texts


def test_it_replaces_only_an_earlier_report(cli):
    write_database("db", [])
    for _ in range(2):
        cli("inspect", "--html=r.html", "db")
    assert "The database is empty." in Page("r.html").texts
    Path("mine.html").write_text("<!DOCTYPE html><p>mine")
    assert "--overwrite" in cli("inspect", "--html=mine.html", "db", status=1).err


def test_a_bad_box_is_marked_with_its_corners_however_late_it_comes():
    good = [(1, 0.1, 0.1, 0.2 + n / 1000, 0.3) for n in range(150)]
    write_database(
        "db", [detection(scene(0), *good, (2, 0.5, 0.25, 0.25, 0.5)), detection(scene(1))]
    )
    caffetools.inspect("db", html="r.html")
    texts = Page("r.html").texts
    assert {"2 is inverted: x 64 to 32, y 24 to 48", "BAD: 2", "51 boxes not drawn"} <= set(texts)
    assert texts.index("Records without boxes (1)") < texts.index("00000001")


def test_each_mask_names_its_classes():
    Path("names.txt").write_text("background\ncar\nperson\n")
    write_database("db", [raw(scene(0))])
    write_database("masks", [raw(mask(0, 1, 2, 255))])
    caffetools.inspect("db", label_db="masks", labels_file="names.txt", html="r.html")
    texts = set(Page("r.html").texts)
    assert {"car", "person", "background 25%", "car 25%", "255 (ignored) 25%"} <= texts


def test_twenty_classes_have_colours_that_differ():
    colours = np.array([[class_colour(label) for label in range(1, 21)]], "f") / 255
    lab = cv2.cvtColor(colours, cv2.COLOR_RGB2Lab)[0]
    assert np.sort(np.linalg.norm(lab[:, None] - lab, axis=2))[:, 1].min() > 20


def test_odd_records_are_pictured_with_their_keys():
    odd = [raw(scene(3, 20, 30)), raw(scene(4)[..., 0])]
    write_database("db", [*(raw(scene(seed), seed % 2) for seed in range(3)), *odd])
    caffetools.inspect("db", html="r.html")
    texts = Page("r.html").texts
    for title, key in (("Odd sizes (1)", "00000003"), ("Gray images (1)", "00000004")):
        assert next(t for t in texts[texts.index(title) :] if t.startswith("0000")) == key


def test_the_rarest_of_many_classes_are_named_in_their_own_letters():
    names = [f"class {number}" for number in range(18)] + ["a\u3000b\xa0c", "می\u200cروم"]
    Path("names.txt").write_text("\n".join(f"{n}\t{name}" for n, name in enumerate(names)), "utf-8")
    write_database("db", raw_datums(37, classes=19))
    caffetools.inspect("db", labels_file="names.txt", html="r.html")
    (rarest,) = (text for text in Page("r.html").texts if text.startswith("The rarest"))
    assert rarest.startswith(f"The rarest: 19 {names[19]} (0), 18 {names[18]} (1), ")
