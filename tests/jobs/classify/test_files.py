"""classify on image files and .npy batches."""

import io
import os
import pickle
import sys
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import pycaffe as caffe
from caffetools.io import write_mean
from tests.nets.layer_cases import one
from tests.nets.tiny import CLASSES, TinyNet, assert_close, without_gpu
from tests.support import picture, run_program

WHOLE = ("--images_dim", "6,6", "--center_only")
IMAGE = picture(0, 6, 6)
BLOB = IMAGE.transpose(2, 0, 1)[None].astype(float)


@pytest.fixture(autouse=True)
def tiny(in_scratch_folder):
    cv2.imwrite("a.png", IMAGE)
    return TinyNet()


@pytest.fixture
def classify(cli):
    def invoke(source, *flags, status=0):
        outcome = cli("classify", *TinyNet.flags, source, "out.npy", *flags, status=status)
        if status:
            assert not list(Path().glob("*out.npy*"))
        else:
            outcome.scores = np.load("out.npy")
            os.remove("out.npy")
        return outcome

    return invoke


def write_images(*names, size=(6, 6)):
    images = [picture(seed, *size) for seed in range(len(names))]
    for name, image in zip(names, images, strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return np.array(images).transpose(0, 3, 1, 2)


def test_by_default_the_net_gets_bgr_from_0_to_255_and_no_mean(classify, tiny):
    outcome = classify("a.png", *WHOLE)
    assert_close(outcome.scores, tiny(BLOB))
    assert outcome.scores.dtype == np.float32
    assert (outcome.out, outcome.err) == ("Wrote out.npy: 1 row of 7 classes.\n", "")


@pytest.mark.parametrize(
    ("flags", "blob"),
    [
        (["--channel_swap", ""], BLOB[:, ::-1]),
        (["--channel_swap=1,2,0"], BLOB[:, [1, 0, 2]]),
        (["--mean_file", ""], BLOB),
        (["--mean_value", "9"], BLOB - 9),
        (
            ["--raw_scale=51", "--mean_value=1,2,3", "--input_scale=4"],
            (BLOB / 5 - np.reshape([1, 2, 3], (3, 1, 1))) * 4,
        ),
        (["--force_grayscale"], np.tile(IMAGE @ [0.0721, 0.7154, 0.2125], (1, 3, 1, 1))),
    ],
)
def test_each_preprocessing_flag(classify, tiny, flags, blob):
    assert_close(classify("a.png", *WHOLE, *flags).scores, tiny(blob))


def test_ten_crops_are_averaged_whatever_the_jobs(classify, tiny):
    names = [f"photos/{index:02}.jpg" for index in range(60)]
    write_images(*names, size=(11, 14))
    classifier = caffe.Classifier(*tiny.files, (8, 9), raw_scale=255, channel_swap=(2, 1, 0))
    alone, shared = (classify("photos", "--images_dim=8,9", "--jobs", n).scores for n in (1, 3))
    assert_close(alone, classifier.predict(map(caffe.io.load_image, names)))
    assert np.array_equal(alone, shared)


@pytest.mark.parametrize("flags", [[], ["--force_grayscale"], ["--channel_swap=2,1,0"]])
def test_a_one_channel_net_needs_no_channel_flags(classify, flags):
    gray = TinyNet(channels=1)
    expected = gray((IMAGE @ [0.0721, 0.7154, 0.2125])[None, None])
    assert_close(classify("a.png", *WHOLE, *flags).scores, expected)


def test_a_folder_gives_its_own_files_of_one_extension_in_sorted_order(classify, tiny):
    blobs = write_images(*(f"f[1]/{n}" for n in ("b.jpg", "a.JPG", "c.png", "._a.jpg", "d/e.jpg")))
    outcome = classify("f[1]", *WHOLE)
    assert_close(outcome.scores, tiny(blobs[[1, 0]]))
    assert "Left out: c.png. --ext jpg,png" in outcome.err
    assert_close(classify("f[1]", *WHOLE, "--ext=.png,jpg").scores, tiny(blobs[[1, 0, 2]]))
    assert_close(classify("f[1]", *WHOLE, "--limit=1").scores, tiny(blobs[[1]]))
    assert "Try --ext jpg,png" in classify("f[1]", "--ext=bmp", status=1).err


def test_a_folder_of_folders_gives_theirs(classify, tiny):
    blobs = write_images("photos/dog/1.jpg", "photos/cat/2.jpg")
    assert_close(classify("photos", *WHOLE).scores, tiny(blobs[::-1]))


def test_a_bad_image_stops_the_run_since_rows_would_shift(classify):
    write_images("photos/1.jpg")
    Path("photos/2.jpg").write_text("<html>")
    assert "photos/2.jpg: not an image" in classify("photos", status=1).err


@pytest.mark.parametrize("shape", [(2, 6, 6, 3), (6, 6, 3), (2, 6, 6, 1), (2, 6, 6), (6, 6)])
def test_an_npy_holds_rgb_or_gray_images_from_0_to_1(classify, tiny, shape):
    batch = np.random.RandomState(0).rand(*shape)
    np.save("batch.npy", np.asfortranarray(batch))
    images = batch.reshape(-1, 6, 6, 3 if shape[-1] == 3 else 1) * np.full(3, 255)
    outcome = classify("batch.npy", *WHOLE)
    assert_close(outcome.scores, tiny(images[..., ::-1].transpose(0, 3, 1, 2)))
    assert not outcome.err


def test_an_npy_of_bytes_is_pointed_to_raw_scale(classify, tiny):
    np.save("batch.npy", IMAGE[..., ::-1])
    assert "pass --raw_scale 1" in classify("batch.npy", *WHOLE).err
    assert_close(classify("batch.npy", *WHOLE, "--raw_scale=1").scores, tiny(BLOB))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.ones((2, 3, 6, 6))), "transpose(0, 2, 3, 1)"),
        (npy(np.ones((0, 6, 6, 3))), "not N×H×W×C images"),
        (npy(np.array([["a"]])), "not N×H×W×C images"),
        (npy(np.ones((2, 6, 6, 3)))[:-1], "truncated"),
        (npy(np.array([None])), "no plain array"),
        (pickle.dumps([1]), "a pickle is never loaded"),
    ],
    ids=range(6),
)
def test_an_npy_that_is_no_batch(classify, content, message):
    Path("batch.npy").write_bytes(content)
    assert message in classify("batch.npy", status=1).err


@pytest.mark.parametrize("name", ["mean.npy", "mean.binaryproto"])
@pytest.mark.parametrize(
    ("side", "flags", "how"),
    [
        (6, [], None),
        (1, [], None),
        (8, [], "its centre"),
        (8, ["--mean_fit=resize"], "it resized"),
        (12, [], "it resized"),
        (12, ["--mean_fit=crop"], "its centre"),
    ],
)
def test_a_mean_of_another_size_is_fitted(classify, tiny, name, side, flags, how):
    blobs = write_images("b.png", size=(8, 8))
    mean = np.random.RandomState(0).uniform(0, 255, (3, side, side)).astype(np.float32)
    write_mean(name, mean)
    if how == "its centre":
        mean = mean[:, side // 2 - 3 :, side // 2 - 3 :][:, :6, :6]
    elif how:
        mean = np.array([cv2.resize(plane, (6, 6)) for plane in mean])
    outcome = classify("b.png", "--images_dim=8,8", "--center_only", "--mean_file", name, *flags)
    assert_close(outcome.scores, tiny(blobs[..., 1:7, 1:7] - mean))
    assert f"using {how}" in outcome.err if how else not outcome.err


def test_print_results_gives_the_top_five_with_escaped_names(classify, tiny):
    Path("names.txt").write_text("".join(f"n{number}\x1b[2J\n" for number in range(CLASSES)))
    flags = (*WHOLE, "--print_results", "--labels_file=names.txt")
    scores = tiny(BLOB)[0]
    best = np.argsort(-scores)[:5].tolist()
    lines = classify("a.png", *flags, "--quiet").out.splitlines()
    assert lines == [f"a.png\t{scores[n]:.4f}\t{n}\tn{n}\\x1b[2J" for n in best]
    top = [
        {"class": n, "name": f"n{n}\x1b[2J", "score": pytest.approx(scores[n], abs=1e-5)}
        for n in best
    ]
    assert classify("a.png", *flags, "--json").json == {
        "output": "out.npy",
        "blob": "prob",
        "count": 1,
        "classes": CLASSES,
        "top1_accuracy": None,
        "top5_accuracy": None,
        "results": [{"input": "a.png", "label": None, "top": top}],
    }


def test_what_would_be_silently_wrong_is_mentioned(classify, tiny):
    assert "--images_dim 6,6 shows it whole images" in classify("a.png").err
    Path("names.txt").write_text("cat\ndog\n")
    assert "0 to 1, but the net's are 0 to 6" in classify("a.png", "--labels_file=names.txt").err
    np.save("batch.npy", np.full((6, 6, 3), np.nan))
    assert "1 of 1 results hold NaN" in classify("batch.npy", *WHOLE).err
    tiny.for_training("scale: 0.5 mean_value: [1, 2, 3]")
    outcome = classify("a.png", *WHOLE)
    assert "pass --input_scale 0.5 --mean_value 1,2,3." in outcome.err
    assert_close(outcome.scores, tiny(BLOB))
    assert "pass --input_scale 0.5" in classify("a.png", *WHOLE, "--raw_scale=255").err
    assert "--raw_scale 255 --input_scale 0.5" in classify("a.png", *WHOLE, "--raw_scale=1").err


def test_a_training_net_of_no_stated_size_points_to_images_dim(classify, tiny):
    tiny.for_training()
    assert "--images_dim H,W" in classify("a.png", status=1).err


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (one("Eltwise", b=(2, 4, 5, 6)), 1, "classify feeds one N×C×H×W input"),
        (one("Softmax", "axis: 0", a=(2, 3, 6, 6)), 0, "works across the batch"),
        (one("Reshape", "shape { dim: [3, -1] }", a=(2, 3, 6, 6)), 1, "not a row for each"),
        (one("Split", "", "x y", a=(1, 3, 6, 6)), 0, "has 2 outputs; using 'x'"),
    ],
)
def test_nets_that_are_no_plain_classifiers(classify, text, status, message):
    Path("deploy.prototxt").write_text(text)
    assert message in classify("a.png", *WHOLE, status=status).err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["gone.jpg"], 1, "gone.jpg does not exist"),
        (["empty"], 1, "holds no images"),
        (["a.png", "--model_def=gone"], 1, "gone: No such file"),
        (["a.png", "--model_def=net.caffemodel"], 1, "is a caffemodel"),
        (["a.png", "--images_dim=5,9"], 2, "Pass --images_dim 6,6 or more"),
        (["a.png", "--images_dim=99999,99999"], 2, "--images_dim"),
        (["a.png", "--channel_swap=1,2,3"], 2, "channels are 0 to 2"),
        (["a.png", "--channel_swap=bgr"], 2, "not of the form"),
        (["a.png", "--raw_scale=nan"], 2, "finite"),
        (["a.png", "--mean_value=1,2"], 1, "a mean of 2 channels"),
        (["a.png", "--mean_value=1", "--mean_file=m.npy"], 2, "exclude each other"),
        (["a.png", "--mean_file=out.npy"], 2, "would replace the input"),
    ],
)
def test_bad_arguments(classify, arguments, status, message):
    Path("empty").mkdir()
    assert message in classify(*arguments, status=status).err


def test_the_output_gains_npy_as_in_classify_py(cli):
    assert cli("classify", *TinyNet.flags, "a.png", "a.png", "--json").json["output"] == "a.png.npy"
    assert np.array_equal(cv2.imread("a.png"), IMAGE)


def test_the_output_is_no_folder(cli):
    write_images("im/1.jpg")
    assert "names a folder" in cli("classify", *TinyNet.flags, "im", "im/", status=2).err
    assert os.listdir("im") == ["1.jpg"]


def test_the_output_may_be_stdout(tiny):
    done = run_program("caffetools", "classify", *tiny.flags, *WHOLE, "a.png", "-", text=False)
    assert_close(np.load(io.BytesIO(done.stdout)), tiny(BLOB))


@without_gpu
def test_gpu_is_never_a_silent_cpu_run(classify):
    assert "gpu" in classify("a.png", "--gpu", status=1).err.lower()


def test_without_the_extra_the_error_gives_its_command(classify, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "[classify]" in classify("a.png", status=1).err


@pytest.mark.caffe
@pytest.mark.parametrize("flags", [[], ["--center_only", "--raw_scale=99", "--channel_swap="]])
def test_against_live_classify_py(classify, reference, flags):
    np.save("mean.npy", np.random.RandomState(0).uniform(0, 99, (3, 6, 6)))
    np.save("batch.npy", np.float32([picture(seed, 15, 7) for seed in range(5)]) / 255)
    flags = [*flags, "--mean_file=mean.npy", "--images_dim=9,8", "--input_scale=0.5"]
    reference("classify", *TinyNet.flags, *flags, "batch.npy", "expected")
    assert_close(classify("batch.npy", *flags).scores, np.load("expected.npy"))


def test_ten_crops_are_said_to_mirror(classify):
    assert "five of them mirrored" in classify("a.png", "--images_dim=7,7").out
    Path("val.txt").write_text("a.png 0\n")
    assert "accuracy is over ten crops" in classify("val.txt", "--images_dim=7,7", "--quiet").err
    assert classify("val.txt", *WHOLE).err == ""


@pytest.mark.parametrize("folders", [CLASSES, 3])
def test_the_inputs_own_names_show_if_there_is_one_for_each_class(cli, classify, folders):
    write_images(*(f"photos/kind{label}/1.jpg" for label in range(folders)))
    cli("copy", "photos", "db")
    for source, flags in (("photos", WHOLE), ("db", ())):
        (result,) = classify(source, *flags, "--limit=1", "--print_results", "--json").json[
            "results"
        ]
        best = result["top"][0]
        assert best["name"] == (f"kind{best['class']}" if folders == CLASSES else None)


def test_the_output_never_replaces_the_archive_of_the_images(cli):
    Path("val.txt").write_text("a.png 0\n")
    with tarfile.open("images.npy", "w") as archive:
        archive.add("a.png")
    arguments = ("--root=images.npy", "--overwrite", "val.txt", "images.npy")
    assert "would replace the input" in cli("classify", *TinyNet.flags, *arguments, status=2).err


def test_an_archive_for_detection_is_classified_whole_or_by_split(cli):
    Path("a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    with tarfile.open("yolo.tar", "w") as archive:
        for split in ("train", "val"):
            archive.add("a.png", f"{split}/images/a.png")
            archive.add("a.txt", f"{split}/labels/a.txt")
    for flags, count in (([], 2), (["--split=val"], 1)):
        done = cli("classify", *TinyNet.flags, *flags, "--json", "yolo.tar", f"out{count}")
        assert done.json["count"] == count
