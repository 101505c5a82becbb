"""The sources and outputs that transform and augment share."""

import io as streams
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import DataTransformer, create_augmenter, io, proto
from tests.support import (
    PROGRAMS,
    datums,
    picture,
    raw_datums,
    records,
    run_program,
    snapshot,
    under_limits,
    write_database,
)

IMAGES = [picture(seed) for seed in range(6)]
PLANES = np.stack(IMAGES).transpose(0, 3, 1, 2)
NAMES = [f"{'cat' if n < 3 else 'dog'}/{n}.png" for n in range(6)]
RANDOM = ("--phase=train", "--crop_size=9", "--mirror", "--seed=3")


@pytest.fixture(autouse=True)
def photos(in_scratch_folder):
    for name, image in zip(NAMES, IMAGES, strict=True):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"photos/{name}", image)
    Path("list.txt").write_text("".join(f"{name} {n // 3}\n" for n, name in enumerate(NAMES)))


@pytest.mark.parametrize(
    "command", [("transform", *RANDOM), ("augment", "--rand_resize", "--seed=3")]
)
def test_every_source_gives_the_same_arrays(cli, backend, command):
    cli("convert_imageset", f"--backend={backend}", "photos", "list.txt", "db")
    cli("convert_imageset", f"--backend={backend}", "--shards=4", "photos", "list.txt", "shards")
    Path("names.txt").write_text("cat\ndog\n", "utf-16")
    Path("list.csv").write_text("".join(f"{name},{name[:3]}\r\n" for name in NAMES), "utf-16")
    cli(*command, "db", "expected.npz")
    assert np.load("expected.npz")["label"].tolist() == [0, 0, 0, 1, 1, 1]
    for source in (
        ["shards"],
        ["photos", "--jobs=1"],
        ["list.txt", "--root=photos"],
        ["list.csv", "--root=photos", "--labels_file=names.txt", "--list_encoding=utf-16"],
    ):
        cli(*command, *source, "out.npz")
        for name in ("data", "label"):  # some sources also give it their class names
            assert np.array_equal(np.load("out.npz")[name], np.load("expected.npz")[name]), source


def test_every_output_holds_the_same_values(cli, backend):
    flags = (*RANDOM, "--mean_value=1,2", "--mean_value=3", "--scale=0.5", "--limit=4", "photos")
    settings = {"crop_size": 9, "mirror": True, "mean_value": (1, 2, 3), "scale": 0.5}
    expected = DataTransformer(**settings, phase="train", seed=3)(IMAGES[:4])
    assert cli("transform", *flags, "new/a.npy").out == "Wrote new/a.npy: 4 results of 3×9×9.\n"
    assert np.array_equal(np.load("new/a.npy"), expected)
    report = cli("transform", *flags, f"--backend={backend}", "--json", "db").json
    assert (report["format"], report["count"], report["shape"]) == (backend, 4, [3, 9, 9])
    assert np.array_equal([datum.float_data for datum in datums("db")], expected.reshape(4, -1))
    assert [datum.label for datum in datums("db")] == [0, 0, 0, 1]
    assert records("db")[3][0] == b"00000003_dog/3.png"


def test_stdout_gets_the_array_and_nothing_else():
    done = run_program("caffetools", "transform", "--json", "photos", "-", text=False)
    assert np.array_equal(np.load(streams.BytesIO(done.stdout)), PLANES)
    assert b'"count": 6' in done.stderr


def test_a_closed_pipe_ends_it_quietly():
    command = [PROGRAMS / "caffetools", "augment", "--copies=500", "photos", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(100)
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait(30) != 0


def test_one_image_and_the_resize_flags(cli):
    cli("transform", "--resize_height=5", "--resize_width=7", "photos/cat/0.png", "a.npy")
    assert np.array_equal(np.load("a.npy")[0], cv2.resize(IMAGES[0], (7, 5)).transpose(2, 0, 1))
    cli("transform", "--per_image_mean", "--force_gray", "--resize_short=12", "photos", "a.npy")
    assert np.load("a.npy").shape == (6, 1, 12, 16)
    assert np.allclose(np.load("a.npy").mean(axis=(1, 2, 3)), 0, atol=1e-4)


@pytest.mark.parametrize("jobs", [1, 3])
def test_augment_makes_the_librarys_copies_in_rgb_but_stores_bgr(cli, jobs):
    flags = ["--data_shape=3,9,8", "--rand_crop", "--hue=0.2", "--mean=imagenet", "--std=2,3,4"]
    augment = create_augmenter((3, 9, 8), rand_crop=True, hue=0.2, mean=True, std=(2, 3, 4), seed=1)
    expected = [augment(image[..., ::-1]) for image in IMAGES for _ in range(3)]
    for output in "out.npy", "db":
        cli("augment", *flags, "--copies=3", "--seed=1", f"--jobs={jobs}", "photos", output)
    assert np.array_equal(np.load("out.npy"), expected)
    assert np.array_equal([io.datum_to_array(datum)[::-1] for datum in datums("db")], expected)
    assert [key for key, _ in records("db")][2:4] == [b"00000002_cat/0.png", b"00000003_cat/1.png"]


@pytest.mark.parametrize(
    "command",
    [
        ("transform", "--crop_size=16", "--mean_value=99", "--scale=0.01"),
        ("augment", "--data_shape=3,16,16", "--mean=imagenet", "--std=imagenet"),
    ],
)
def test_a_preview_shows_the_original_and_the_result_in_their_own_colours(cli, command):
    image = np.full((32, 32, 3), (200, 30, 60), np.uint8)
    image[8:24, 8:24] = (10, 220, 90)
    cv2.imwrite("a.png", image)
    cli(*command, "a.png", "preview.png")
    original, result = np.array_split(cv2.imread("preview.png"), 2, axis=1)

    def shows(half):
        return [(half == colour).all(axis=2).any() for colour in (image[0, 0], image[9, 9])]

    assert (shows(original), shows(result)) == ([True, True], [False, True])


def test_a_preview_takes_floats_and_a_dozen_records(cli):
    write_database("db", map(io.array_to_datum, np.random.RandomState(0).randn(20, 2, 6, 6)))
    assert cli("transform", "--json", "db", "preview.png").json["count"] == 12
    assert cv2.imread("preview.png").std() > 30


def test_mixed_shapes_fit_a_database_but_no_array(cli):
    cv2.imwrite("photos/dog/4.png", picture(0, 5, 6))
    error = cli("transform", "photos", "out.npy", status=1).err
    assert "photos/dog/4.png gives 3×5×6, but photos/cat/0.png gives 3×24×32" in error
    assert "mixed shapes" in cli("transform", "photos", "db").out
    assert [datum.height for datum in datums("db")] == [24, 24, 24, 24, 5, 24]


@pytest.mark.parametrize("output", ["out.npy", "out.npz", "out.png", "out_db"])
def test_a_bad_image_stops_the_run_and_leaves_the_old_output(cli, output):
    cli("transform", "photos", output)
    Path("photos/dog/5.png").write_text("<html>")
    before = snapshot(".")
    error = cli("transform", "--overwrite", "--root=photos", "list.txt", output, status=1).err
    assert error == "Error: list.txt:6: dog/5.png: not an image.\n"
    assert snapshot(".") == before


def test_a_damaged_jpeg_is_used_and_named_once(cli):
    file = cv2.imencode(".jpg", picture(0, 64, 64))[1].tobytes()
    write_database("db", [proto.Datum(data=file[:-200], encoded=True)])
    warnings = cli("augment", "--copies=40", "db", "out.npy").err
    assert warnings == "Warning: db: record '00000000': truncated JPEG.\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("db db --overwrite", 2, "would replace the input"),
        ("photos photos", 2, "would replace the input"),
        ("photos photos/cat/1.png", 2, "would replace the input"),
        ("photos photos/dog/5.png --limit=1", 2, "would replace the input"),
        ("list.txt --root=photos photos/cat/1.png", 2, "would replace the input"),
        ("db mean.npy --mean_file=mean.npy", 2, "would replace the input"),
        ("photos db", 1, "Pass --overwrite"),
        ("photos list.txt --overwrite", 1, "is not a database"),
        ("photos out.jpg", 2, "a preview is a .png"),
        ("nothing out.npy", 1, "nothing does not exist"),
        ("empty out.npy", 1, "it has no records"),
        ("foreign out.npy", 1, "foreign: record '00000000': not a Datum"),
        ("list.txt out.npy", 1, "list.txt:1: cat/0.png: no such file"),
        ("db out.npy --resize_short=4", 2, "db is a database"),
        ("db out.npy --root=photos", 2, "root does not apply"),
        ("db out.npy --crop_size=9", 1, "'00000000': crop_size 9 is larger than the 8×10 image"),
        ("db out.npy --mean_file=mean.npy --mean_value=1", 2, "cannot both be set"),
        ("db out.npy --mean_file=nothing", 1, "nothing: No such file"),
        ("db out.npy --mean_value=a", 2, "not of the form"),
        ("db out.npy --scale=1e38", 2, "overflows float32"),
        ("mean.npy out.npy", 1, "mean.npy is a NumPy file"),
        ("db out.png --limit=600", 2, "A preview holds up to 1,000 pictures"),
    ],
)
def test_refusals_change_nothing(cli, arguments, status, message):
    write_database("db", raw_datums(600))
    write_database("empty", [])
    write_database("foreign", [b"some text"])
    np.save("mean.npy", np.zeros((3, 8, 10)))
    before = snapshot(".")
    assert message in cli("transform", *arguments.split(), status=status).err
    assert snapshot(".") == before


def test_a_missing_shard_is_named(cli):
    for index in 0, 2:
        cli("convert_imageset", f"--shard={index}/3", "photos", "list.txt", f"shards/{index}")
    assert "Shard 1/3 is missing" in cli("transform", "shards", "out.npy", status=1).err


@pytest.mark.parametrize("output", ["out.npz", "out_db"])
def test_a_full_disk_leaves_nothing(output):
    limit = under_limits(RLIMIT_FSIZE=1 << 20)
    done = run_program("caffetools", "augment", "photos", output, preexec_fn=limit)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: Cannot write {output}")
    assert sorted(os.listdir()) == ["list.txt", "photos"]


@pytest.mark.parametrize("command", ["transform", "augment"])
def test_a_shuffled_limit_is_the_sample_that_copy_takes(cli, command):
    flags = ["--data_shape=3,24,32"] if command == "augment" else []
    seed = cli(command, *flags, "--shuffle", "--limit=4", "--json", "photos", "db").json["seed"]
    cli("copy", "--raw", "--shuffle", "--seed", seed, "--limit=4", "photos", "copied")
    cli(command, *flags, "copied", "expected")
    assert records("db") == records("expected")
    assert len(records("db")) == 4
