import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import io, proto

MEAN = np.random.RandomState(0).uniform(0, 255, (3, 7, 10)).astype(np.float32)


@pytest.fixture(autouse=True)
def mean_file(in_scratch_folder):
    np.save("mean.npy", MEAN.astype(np.float64))


def test_through_each_format(cli):
    assert cli("convert_mean", "mean.npy", "a.binaryproto").out == "Wrote a.binaryproto: 3×7×10.\n"
    cli("convert_mean", "a.binaryproto", "b.npy")
    assert np.array_equal(np.load("b.npy"), MEAN)
    cli("convert_mean", "b.npy", "c.png")
    assert np.array_equal(cv2.imread("c.png"), np.rint(MEAN).transpose(1, 2, 0))
    cli("convert_mean", "c.png", "d.npy")
    assert np.array_equal(np.load("d.npy"), np.rint(MEAN))


def test_a_binaryproto_always_has_four_dims(cli):
    io.write_proto_binary("three.binaryproto", io.array_to_blob(MEAN))
    np.save("two.npy", MEAN[0])
    for source, channels in (("three.binaryproto", 3), ("two.npy", 1)):
        cli("convert_mean", source, "out")
        blob = io.read_proto_binary("out", proto.BlobProto)
        assert (blob.num, blob.channels, blob.height, blob.width) == (1, channels, 7, 10)


def test_without_an_output_it_prints_lines_for_a_prototxt(cli):
    Path("lines.prototxt").write_text(cli("convert_mean", "--quiet", "mean.npy").out)
    pasted = io.read_proto_text("lines.prototxt", proto.TransformationParameter)
    assert list(pasted.mean_value) == pytest.approx(MEAN.mean((1, 2)), abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--crop=4"], MEAN[:, 1:5, 3:7]),
        (["--crop=7,3"], MEAN[:, :, 3:6]),
        (["--swap_channels"], MEAN[::-1]),
        (["--resize=5,20", "--swap_channels"], [cv2.resize(c, (20, 5)) for c in MEAN[::-1]]),
    ],
)
def test_crop_resize_and_swap(cli, flags, expected):
    cli("convert_mean", *flags, "mean.npy", "out.binaryproto")
    assert np.array_equal(io.read_mean("out.binaryproto"), expected)


def test_an_array_with_its_channels_last(cli):
    np.save("last.npy", MEAN.transpose(1, 2, 0))
    assert "--channels_last" in cli("convert_mean", "last.npy").err
    assert cli("convert_mean", "--channels_last", "last.npy", "out.npy").err == ""
    assert np.array_equal(np.load("out.npy"), MEAN)


def test_a_picture_that_cuts_values_off_warns(cli):
    np.save("signed.npy", MEAN - 128)
    assert "cuts the values off" in cli("convert_mean", "signed.npy", "out.png").err


@pytest.mark.parametrize("source", ["one.npy", "two.npy", "picture.png"])
def test_channels_last_needs_an_array_of_three_dims(cli, source):
    np.save("one.npy", MEAN[:, 0, 0])
    np.save("two.npy", MEAN[0])
    io.write_mean("picture.png", MEAN)
    assert "no H×W×C array" in cli("convert_mean", "--channels_last", source, status=1).err


@pytest.mark.parametrize(("channels", "output"), [(4, "o.jpg"), (1, "o.webp"), (2, "o.png")])
def test_a_picture_that_would_change_the_channels_is_refused(cli, channels, output):
    np.save("odd.npy", MEAN[[0] * channels])
    assert "cannot be a" in cli("convert_mean", "odd.npy", output, status=1).err
    assert not Path(output).exists()


@pytest.mark.parametrize("output", ["train.txt", "out.npy", "out.png"])
def test_only_a_mean_or_an_empty_file_is_replaced(cli, output):
    Path(output).write_text("a.jpg 0\n")
    assert "is no mean" in cli("convert_mean", "mean.npy", output, status=1).err
    assert Path(output).read_text() == "a.jpg 0\n"
    Path(output).write_text("")
    for side in (4, 2):
        cli("convert_mean", "--crop", side, "mean.npy", output)
        assert io.read_mean(output).shape == (3, side, side)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[1e300, 1e300], [np.inf, -np.inf]])
def test_infinity_gets_our_warning_and_none_of_numpys(cli, values):
    np.save("huge.npy", np.array([[values]]))
    for arguments in (["huge.npy"], ["--resize=4", "huge.npy", "out.png"]):
        assert "NaN or infinity" in cli("convert_mean", *arguments).err


class _MakesAFile:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_nothing_is_unpickled(cli):
    np.save("objects.npy", np.array([_MakesAFile()]), allow_pickle=True)
    Path("pickle.npy").write_bytes(pickle.dumps(_MakesAFile()))
    for name in ("objects.npy", "pickle.npy"):
        assert "pickle" in cli("convert_mean", name, "out.npy", status=1).err
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--crop=8", "mean.npy", "out"], 1, "too small to crop to 8×8"),
        (["--crop=0", "mean.npy", "out"], 2, "Give a side"),
        (["--crop=2", "--resize=2", "mean.npy", "out"], 2, "exclude each other"),
        (["--resize=99999", "mean.npy", "out"], 2, "limit"),
        (["--crop=2", "mean.npy", "./mean.npy"], 2, "would replace the input"),
        (["-", "out"], 2, "IN must be a file"),
        (["typo.npy", "out"], 1, "typo.npy: No such file"),
    ],
)
def test_refusals(cli, arguments, status, message):
    assert message in cli("convert_mean", *arguments, status=status).err
    assert [path.name for path in Path().iterdir()] == ["mean.npy"]
    assert np.array_equal(np.load("mean.npy"), MEAN)
