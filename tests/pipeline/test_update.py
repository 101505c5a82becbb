import os
import random
import shutil
import time
from pathlib import Path

import cv2
import pytest

from caffetools import convert_imageset, db
from caffetools._pipeline import update_index
from caffetools.io._images.recode import Recoding
from tests.pipeline.running import conversion, wait_for_checkpoint, write_long_list
from tests.support import picture, records, snapshot

pytestmark = pytest.mark.usefixtures("images")

NOTE = Path("db/caffetools-update.note")


@pytest.fixture
def decoded(monkeypatch):
    """The paths that this process has decoded."""
    paths, recode = [], Recoding.recode
    monkeypatch.setattr(
        Recoding, "recode", lambda *given: paths.append(given[2].decode()) or recode(*given)
    )
    return paths


def settle():
    """Files this new are read in any case."""
    time.sleep(2 * update_index._CLOCK_TICK / 1e9)


def replace(name, seed, channels=3):
    """With other pixels, but the same size and date."""
    path = Path("images", name)
    date = path.stat().st_mtime_ns if path.exists() else 0
    cv2.imwrite(str(path), picture(seed, channels=channels))
    os.utime(path, ns=(date, date))


def counts(done):
    return done.json["reused"], done.json["converted"]


@pytest.mark.parametrize(
    ("label", "flags"),
    [
        ("{n}", {"encode_type": "jpg", "shuffle": True, "seed": 3, "jobs": 2}),
        ("{n}.5 1", {"backend": "leveldb", "label_db": True}),
        ("m{n}.bmp", {"label_db": True, "resize_short": 12}),
        ("{n}.bmp 1", {"stack": True, "gray": True}),
    ],
)
@pytest.mark.slow
def test_random_edits_give_what_a_fresh_run_gives(label, flags):
    chance = random.Random(label)
    for number in range(6):
        replace(f"{number}.bmp", number)
        replace(f"m{number}.bmp", number, channels=1)

    def line():
        return f"{chance.randrange(7)}.bmp {label.format(n=chance.randrange(6))}\n"

    def run(name, **more):
        outputs = {"mean_file": f"{name}.npy", "rejects": f"{name}.tsv"}
        outputs["label_db"] = f"{name}_labels" if "label_db" in flags else None
        report = convert_imageset(
            "images", "list.txt", name, **{"jobs": 1} | flags | outputs | more
        )
        stored = [records(path) for path in (name, outputs["label_db"]) if path]
        return report, (stored, Path(f"{name}.npy").read_bytes(), Path(f"{name}.tsv").read_bytes())

    lines, reused = [line() for _ in range(12)], 0
    edits = [
        lambda at: lines.insert(at, chance.choice((line(), "\n"))),
        lambda at: lines.pop(at),
        lambda at: lines.insert(0, lines.pop(at)),
        lambda at: lines.__setitem__(at, line()),
        lambda at: replace(f"{at % 7}.bmp", chance.randrange(999)),
        lambda at: replace(f"m{at % 6}.bmp", chance.randrange(999), channels=1),
        lambda at: Path(f"images/{at % 2}.bmp").unlink(missing_ok=True),
        lambda at: Path(f"images/{at % 2}.bmp").write_text("no image"),
    ]
    for _ in range(10):
        for edit in chance.choices(edits, k=chance.randrange(4)):
            edit(chance.randrange(len(lines)))
        Path("list.txt").write_text("".join(lines))
        if chance.random() < 0.7:
            settle()
        (updated, ours), (fresh, right) = run("db", update=True), run("fresh", overwrite=True)
        assert ours == right
        assert updated.to_json().items() >= fresh.to_json().items()
        assert updated.reused + updated.converted == fresh.count
        reused += updated.reused
    assert reused > 30


def test_only_new_and_changed_images_are_decoded(convert, decoded):
    settle()
    assert counts(convert("--update", "--json", "--jobs=1")) == (0, 12)
    before = snapshot("db"), os.stat("db/data.mdb").st_mtime_ns
    assert "Reused 12 and converted 0." in convert("--update").out
    assert (snapshot("db"), os.stat("db/data.mdb").st_mtime_ns) == before
    replace("5.png", 99)
    replace("new.png", 98)
    Path("list.txt").write_text("new.png 1\n5.png 2\n4.png 9\n4.png 8\n")
    decoded.clear()
    assert counts(convert("--update", "--json", "--jobs=1")) == (2, 2)
    assert decoded == ["new.png", "5.png"]


def test_a_fresh_checkout_in_another_folder_costs_no_decoding(convert, monkeypatch, backend):
    flags = ("--update", "--json", "--shuffle", "--backend", backend, "--label_db=labels")
    seed = convert(*flags).json["seed"]
    shutil.copytree(".", "../checkout-" + backend, copy_function=shutil.copy)
    monkeypatch.chdir("../checkout-" + backend)
    done = convert(*flags)
    assert (counts(done), done.json["seed"], done.err) == ((12, 0), seed, "")


def test_other_options_or_a_damaged_note_mean_a_full_conversion(convert):
    convert("--update")
    done = convert("--update", "--json", "--gray")
    assert (counts(done), "--gray was False, now True, so all" in done.err) == ((0, 12), True)
    NOTE.write_bytes(NOTE.read_bytes()[:-1])
    done = convert("--update", "--json", "--gray")
    assert (counts(done), "db has a damaged note" in done.err) == ((0, 12), True)
    convert("--update", "--label_db=labels")
    shutil.rmtree("labels")
    assert "labels lacks the earlier labels" in convert("--update", "--label_db=labels").err
    assert len(records("labels")) == 12


@pytest.mark.parametrize("change", ["no note", "a record", "the labels"])
def test_what_it_did_not_write_is_replaced_only_under_overwrite(convert, change):
    flags = ("--update", "--json", "--label_db=labels")
    convert(*flags)
    name = "labels" if change == "the labels" else "db"
    note, (first, *others) = Path(name, NOTE.name).read_bytes(), records(name)
    with db.Writer(name, overwrite=True) as writer:
        writer.put_many([(first[0], others[0][1]), *others])
    if change != "no note":
        Path(name, NOTE.name).write_bytes(note)
    why = "db has no note" if change == "no note" else f"Something else has changed {name}"
    before = snapshot(name)
    assert why in convert(*flags, status=1).err
    assert snapshot(name) == before
    done = convert(*flags, "--overwrite")
    assert (counts(done), why in done.err) == ((0, 12), True)
    assert records(name)[0] == first


def test_a_run_with_nothing_to_do_still_judges_and_writes_its_companions(convert, cli):
    os.remove("images/3.png")
    settle()
    convert("--update")
    assert "3.png: no such file" in convert("--update", "--max_errors=0", status=1).err
    convert("--update", "--rejects=bad", "--mean_file=mean")
    mean = Path("mean").read_bytes()
    Path("mean").write_bytes(mean[:-4] + bytes(4))
    convert("--update", "--mean_file=mean")
    assert (Path("bad").read_text(), Path("mean").read_bytes()) == (
        "4\t3.png\tno such file\n",
        mean,
    )
    cli("copy", "db", "copied")
    convert("--overwrite")
    assert sorted(os.listdir("db")) == ["data.mdb", "lock.mdb"]
    assert NOTE.name not in os.listdir("copied")


@pytest.mark.slow
def test_a_killed_update_leaves_the_old_database_and_resumes(convert):
    convert("--update")
    old = snapshot("db")
    for number in range(12):
        replace(f"{number}.png", 50 + number)
    write_long_list()
    with conversion("--update") as process:
        wait_for_checkpoint(process)
        process.kill()
    assert snapshot("db") == old
    convert("--update", "--resume")
    convert(to="fresh")
    assert records("db") == records("fresh")
    write_long_list(label="1")
    assert counts(convert("--update", "--json")) == (831, 0)


@pytest.mark.caffe
def test_caffe_reads_the_database_and_its_reading_costs_no_conversion(convert, reference, backend):
    convert("--update", "--backend", backend)
    reference("compute_image_mean", f"--backend={backend}", "db", "mean")
    assert counts(convert("--update", "--json", "--backend", backend)) == (12, 0)


def test_a_namesake_of_the_same_size_and_dates_is_another_file(convert):
    for folder, seed in (("left", 1), ("right", 2)):
        Path("images", folder).mkdir()
        replace(f"{folder}/a.bmp", seed)
    shutil.make_archive("both", "tar", "images")
    Path("list.txt").write_text("a.bmp 0\n")
    settle()
    convert("--update", root="both.tar/left")
    assert counts(convert("--update", "--json", root="both.tar/right")) == (0, 1)
    convert(root="images/right", to="fresh")
    assert records("db") == records("fresh")


def test_another_databases_labels_are_replaced_only_under_overwrite(convert):
    flags = ("--update", "--label_db=labels")
    convert(*flags)
    before = snapshot("labels")
    Path("list.txt").write_text("1.png 5\n")
    assert "does not hold the labels of val" in convert(*flags, to="val", status=1).err
    assert snapshot("labels") == before
    convert(*flags, "--overwrite", to="val")
    assert len(records("labels")) == 1
