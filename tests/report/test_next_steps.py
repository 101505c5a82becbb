"""The page's commands, pasted into a shell, mend what they are shown for."""

import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import proto
from tests.jobs.samples import image_file, write_keyed
from tests.jobs.scenes import detection, halved, jpeg, mask, raw, scene
from tests.report.pages import Page
from tests.support import PROGRAMS, raw_datums, write_database

pytestmark = pytest.mark.slow
BOX = (1, 0.1, 0.1, 0.5, 0.5)


def shell(commands):
    environment = {**os.environ, "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", commands], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{commands}\n{done.stderr}"
    return done.stdout


def paste(*arguments, **flags):
    """Run each command of the page once, as a user would."""
    caffetools.inspect(*arguments, html="r.html", **flags)
    for commands in dict.fromkeys(Page("r.html").commands):
        shell(commands)


def problems(path, **flags):
    report = caffetools.inspect(path, verify=True, **flags)
    return {*report.problem_names, *(failure.name for failure in report._failures)}


def write_images(images):
    for path, image in images.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, image)


def test_a_database_with_many_faults_and_an_awkward_name():
    name = "-it's $HOME\tdb"
    records = [jpeg(scene(seed), 1 + 2 * (seed > 2)) for seed in (0, 0, 1, 3, 4)]
    records += [jpeg(halved(scene(5)), 3), jpeg(scene(6)[..., 0], 3)]
    write_database(name, [*records, proto.Datum(data=b"junk", encoded=True, label=3), b"text"])
    write_database("val", [jpeg(halved(scene(1)))])
    checks = {"similar": True, "disjoint_from": "val"}
    paste(name, **checks)
    mended = {
        "clean": {"leak", "duplicates", "bad_images", "not_datums"},
        "resized": {"mixed_shapes"},
        "colour": {"gray_among_colour"},
        "renumbered": {"labels_not_from_zero", "skipped_labels"},
    }
    before = problems(name, **checks)
    for result, names in mended.items():
        assert names <= before - problems(f"it_s_HOME_db_{result}", **checks)


def test_order_and_foreign_records():
    write_database("sorted", [raw(scene(seed, 8, 8), seed // 20) for seed in range(40)])
    write_keyed("keys", dict(sorted((b"%d" % i, d) for i, d in enumerate(raw_datums(12)))))
    write_database("bare", [image_file(0)])
    write_database("planes", [*raw_datums(3), *raw_datums(1, (1, 8, 10))])
    for result in ("sorted_shuffled", "keys_ordered", "bare_datums", "planes_alike"):
        paste(result.partition("_")[0], strict=result == "keys_ordered")
        assert problems(result) == set()


def test_records_without_a_label_do_not_become_a_class():
    write_database("db", [raw(scene(seed), label) for seed, label in enumerate([1, -1, 0])])
    paste("db")
    assert caffetools.inspect("db_renumbered").labels == {0: 1, 1: 1}


def test_boxes():
    records = [detection(scene(0), BOX), detection(scene(1), BOX, (1, 0.5, 0, 0.1, 1))]
    write_database("ssd", [*records, detection(scene(2))])
    paste("ssd")
    assert caffetools.inspect("ssd_no_bad_boxes").boxes.bad_count == 0
    assert caffetools.inspect("ssd_with_boxes").count == 2


def test_masks_in_a_database_stay_in_step():
    write_database("db", [raw(scene(seed)) for seed in range(4)])
    write_database("masks", [b"text", raw(mask(0, 1)), raw(mask(0, 2, width=64)), raw(mask(0, 1))])
    paste("db", label_db="masks")
    assert problems("db_clean", label_db="db_clean_labels") == {"mask_sizes"}
    assert "mask_sizes" not in problems("db_no_misfits", label_db="db_no_misfits_labels")


def test_masks_in_a_list():
    write_images({f"in/{n}.png": scene(n // 2 * 2) for n in range(3)} | {"in/m.png": mask(0, 1)})
    Path("pairs.txt").write_text("".join(f"{n}.png m.png\n" for n in range(3)))
    paste("pairs.txt", root="in")
    assert caffetools.inspect("pairs_db_clean", label_db="pairs_db_clean_labels").count == 2


def test_a_list_of_named_classes():
    write_images({f"in/{n}.png": scene(n % 3) for n in range(4)})
    Path("names.txt").write_text("cat\ndog\nfox\n")
    Path("list.txt").write_text("0.png cat\n1.png dog\n2.png dog\n3.png cat\n")
    paste("list.txt", root="in", labels_file="names.txt")
    assert caffetools.inspect("list_clean").labels == {0: 1, 1: 2}


def test_training_loses_what_another_split_holds():
    train = {f"set/train/{name}/{n}.png": scene(n) for n, name in enumerate(["cat", "dog", "dog"])}
    write_images(train | {"set/val/dog/a.png": scene(2)})
    paste("set")
    assert [caffetools.inspect(f"set_{name}_clean").count for name in ("train", "val")] == [2, 1]


def test_a_file_keeps_its_format_and_meets_other_names():
    write_images({"set/cat/0.png": scene(0), "set/dog/1.png": scene(1)})
    caffetools.copy("set", "set.npz")
    Path("names.txt").write_text("dog\ncat\n")
    paste("set.npz", labels_file="names.txt")
    assert np.load("set_renamed.npz")["label"].ravel().tolist() == [1, 0]


def test_what_is_left_out_of_a_gallery_is_listed():
    write_database("db", [raw(scene(seed, 20 + seed // 30 * seed, 30)) for seed in range(58)])
    caffetools.inspect("db", html="r.html")
    page = Page("r.html")
    assert "Left out: 4 more. This lists them:" in page.texts
    (listing,) = (command for command in page.commands if "awk" in command)
    assert [int(line.split()[0]) for line in shell(listing).splitlines()] == list(range(30, 58))
