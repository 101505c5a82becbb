"""Finding look-alikes."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffetools
from caffetools import io, proto
from caffetools._analysis import groups, perceptual_hash
from tests.jobs.scenes import halved, jpeg, raw, scene
from tests.support import turned_jpeg, write_database

COPIES = {
    "recompressed": lambda image: jpeg(image, quality=30),
    "halved": lambda image: jpeg(halved(image)),
    "squashed": lambda image: raw(cv2.resize(image, (64, 64))),
    "enlarged": lambda image: raw(cv2.resize(image, (300, 200))),
    "brightened": lambda image: raw(cv2.convertScaleAbs(image, alpha=1.25, beta=10)),
    "gray": lambda image: raw(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)),
    "floats": lambda image: raw(image / np.float32(255)),
    "turned by EXIF": lambda image: proto.Datum(data=turned_jpeg(np.rot90(image)), encoded=True),
}


def numbers(report):
    return [list(map(int, group.keys)) for group in report.similar]


@pytest.mark.parametrize("kind", COPIES)
def test_copies_are_found_and_other_images_are_not(kind):
    images = list(map(scene, range(20)))
    write_database("db", [*map(raw, images), *map(COPIES[kind], images[:10])])
    report = caffetools.inspect("db", similar=True)
    assert numbers(report) == [[index, 20 + index] for index in range(10)]
    assert "Records that look like an earlier image: 10." in report.problems
    assert report.failures == []


def test_a_leak_between_sources_and_sizes_fails(cli):
    Path("photos/a").mkdir(parents=True)
    for seed in range(3):
        cv2.imwrite(f"photos/a/{seed}.jpg", scene(seed))
    write_database("val", [raw(cv2.resize(scene(seed), (48, 48))) for seed in (7, 1, 8)])
    assert "unless you pass --similar" in cli("inspect", "val", "--disjoint_from=photos").err
    outcome = cli("inspect", "--json", "--similar", "val", "--disjoint_from=photos", status=1)
    assert outcome.json["shared"] == {"photos": [["00000001", "00000001_a/1.jpg"]]}
    assert outcome.err.startswith("Error: Look-alike images in both val and photos: 1 ")


def test_look_alikes_whose_labels_differ_come_first(cli):
    a, b = scene(1), scene(2)
    write_database("db", [raw(a), raw(b), jpeg(a), jpeg(b, label=1), raw(a)])
    report = caffetools.inspect("db", similar=True, jobs=2)
    assert numbers(report) == [[1, 3], [0, 2, 4]]
    assert [group.conflicts for group in report.similar] == [True, False]
    text = cli("inspect", "--similar", "db").out
    assert "similar   00000001 (label 0), 00000003 (label 1)" in text
    assert "Groups of look-alikes whose labels differ: 1." in text


def test_strokes_pages_and_colours_that_merely_resemble_each_other_stay_apart():
    random, images = np.random.RandomState(0), []
    for top, bottom in np.ndindex(8, 8):  # the digit 1, moved by a pixel at either end
        images.append(cv2.line(np.zeros((28, 28), "u1"), (10 + top, 4), (10 + bottom, 23), 255, 2))
    for _ in range(20):
        page = np.full((400, 300), 255, np.uint8)
        for row in range(40, 370, 12):
            words = "".join(random.choice(list("abcdefghijklmnopqrstuvwxyz    "), 60))
            cv2.putText(page, words, (30, row), cv2.FONT_HERSHEY_SIMPLEX, 0.35, 0)
        images.append(page[:, :280])
    for colour in ((0, 0, 200), (0, 200, 0), (200, 0, 0)):
        images.append(cv2.circle(np.full((64, 64, 3), 255, "u1"), (32, 32), 20, colour, -1))
    write_database("db", [*map(raw, images), raw(cv2.resize(images[5], (64, 64)))])
    assert numbers(caffetools.inspect("db", similar=True)) == [[5, len(images)]]


def test_where_the_method_does_not_apply_it_says_so_and_finds_exact_copies(cli):
    flat = [raw(np.full((40, 40, 3), value, np.uint8)) for value in (0, 1, 200, 0)]
    features = [io.array_to_datum(np.full((9, 1, 1), value), label=0) for value in (0.5, 0.6)]
    write_database("db", [*flat, *features, b"text"])
    report = caffetools.inspect("db", similar=True)
    assert (numbers(report), report.too_plain) == ([[0, 3]], 6)
    assert "only exact copies show for 6 images" in cli("inspect", "--similar", "db").out


def test_many_copies_of_one_image_take_few_comparisons(monkeypatch):
    noise = np.random.RandomState(0).randint(0, 6, (2000, 3, 32, 32), np.uint8)
    thumbnails = perceptual_hash.Thumbnails(len(noise))
    for row, planes in enumerate(scene(0, 32, 32).transpose(2, 0, 1) // 2 + noise):
        thumbnails.put(row, planes)
    compared, are_alike = [], perceptual_hash.are_alike
    monkeypatch.setattr(
        perceptual_hash, "are_alike", lambda a, b: compared.extend(a) or are_alike(a, b)
    )
    rows = np.arange(len(noise))
    assert not groups.with_look_alikes(rows, thumbnails.likenesses(), rows).any()
    assert len(compared) < 2 * len(noise)


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=14))
def test_joining_gives_each_group_its_first_member(pairs):
    expected = list(range(12))
    for pair in pairs:
        low, high = sorted(expected[member] for member in pair)
        expected = [low if group == high else group for group in expected]
    assert (
        groups.join_groups(np.arange(12), np.array(pairs, int).reshape(-1, 2).T).tolist()
        == expected
    )
