"""classify on a database."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import io, proto
from tests.nets.tiny import CLASSES, TinyNet, assert_close
from tests.support import raw_datums, snapshot, write_database

DATUMS = raw_datums(600, (3, 8, 9), CLASSES)
PIXELS = np.array([io.datum_to_array(datum) for datum in DATUMS], float)
MEAN = np.random.RandomState(1).uniform(0, 255, (3, 8, 9))
CENTRE = np.s_[..., 1:7, 1:7]


@pytest.fixture(autouse=True)
def tiny(in_scratch_folder):
    io.write_mean("mean.binaryproto", MEAN)
    io.write_mean("cropped.npy", MEAN[CENTRE])
    return TinyNet()


@pytest.fixture
def classify(cli):
    def invoke(datums, *flags, status=0):
        write_database("val_lmdb", datums)
        outcome = cli("classify", *TinyNet.flags, "val_lmdb", "out.npy", *flags, status=status)
        assert Path("out.npy").exists() == (not status)
        return outcome

    return invoke


def test_accuracy_over_centre_crops_in_key_order(cli, tiny, backend):
    before = snapshot(write_database("db", DATUMS, backend))
    report = cli("classify", *tiny.flags, "db", "out.npy", "--json", "--print_results").json
    expected = tiny(PIXELS[CENTRE])
    assert_close(np.load("out.npy"), expected)
    labels = np.arange(600) % CLASSES
    ranks = (expected > expected[range(600), labels][:, None]).sum(1)
    assert report["top1_accuracy"] == (ranks == 0).mean()
    assert report["top5_accuracy"] == (ranks < 5).mean()
    last = report["results"][599]
    assert (last["input"], last["label"]) == ("00000599", labels[599])
    assert snapshot("db") == before
    lines = cli("classify", *tiny.flags, "db", "out.npy", "--limit=8", "--quiet").out.splitlines()
    assert lines == [f"Top-{k} accuracy: {(ranks[:8] < k).mean():.2%}" for k in (1, 5)]


LAYER = 'crop_size: 6 mirror: true scale: 0.5 mean_file: "mean.binaryproto"'


@pytest.mark.parametrize(
    ("layer", "flags", "blobs"),
    [
        (None, ["--mean_file=mean.binaryproto", "--input_scale=2"], (PIXELS - MEAN) * 2),
        (None, ["--mean_file=cropped.npy", "--input_scale=2"], (PIXELS - MEAN) * 2),
        (None, ["--mean_file=mean.binaryproto", "--raw_scale=51"], PIXELS / 5 - MEAN),
        (None, ["--mean_value=9", "--raw_scale=51", "--input_scale=3"], (PIXELS / 5 - 9) * 3),
        (LAYER, [], (PIXELS - MEAN) / 2),
        (LAYER, ["--raw_scale=255"], (PIXELS - MEAN) / 2),
        (LAYER, ["--raw_scale=51"], (PIXELS / 5 - MEAN) / 2),
        (LAYER, ["--mean_file="], PIXELS / 2),
        (LAYER, ["--mean_value=9", "--input_scale=2"], (PIXELS - 9) * 2),
        ("crop_size: 6 mean_value: 9", [], PIXELS - 9),
    ],
)
def test_the_data_layer_applies_unless_a_flag_replaces_it(classify, tiny, layer, flags, blobs):
    if layer:
        tiny.for_training(layer)
    classify(DATUMS[:9], *flags)
    assert_close(np.load("out.npy"), tiny(blobs[:9][CENTRE]))


def test_a_training_net_without_a_crop_takes_the_size_of_the_records(classify):
    tiny = TinyNet(3, 8, 9).for_training()
    classify(DATUMS[:2])
    assert_close(np.load("out.npy"), tiny(PIXELS[:2]))


def test_two_scales_are_mentioned(classify, tiny):
    tiny.for_training(LAYER)
    assert "0.5, applies after --raw_scale" in classify(DATUMS[:1], "--raw_scale=1").err


@pytest.mark.parametrize("mean", ["", "mean.binaryproto"])
def test_a_net_that_is_not_square_gets_the_centre(classify, mean):
    tiny = TinyNet(3, 5, 7)
    classify(DATUMS[:3], f"--mean_file={mean}")
    assert_close(np.load("out.npy"), tiny((PIXELS[:3] - MEAN * bool(mean))[..., 1:6, 1:8]))


def test_records_of_several_sizes_each_give_their_centre(classify):
    tiny, large = TinyNet(3, 5, 7), raw_datums(1, (3, 9, 13))[0]
    classify([DATUMS[0], large])
    centres = [PIXELS[0, :, 1:6, 1:8], io.datum_to_array(large)[:, 2:7, 3:10]]
    assert_close(np.load("out.npy"), tiny(np.array(centres)))


@pytest.mark.parametrize("trained_so", [False, True])
def test_a_crop_that_is_a_small_part_of_the_records_is_mentioned(classify, tiny, trained_so):
    if trained_so:
        tiny.for_training("crop_size: 6")
    warnings = classify(raw_datums(1, (3, 20, 30))).err
    assert ("only 6×6 crops of records of 20×30" in warnings) != trained_so


@pytest.mark.parametrize("channels", [1, 3])
def test_encoded_records_are_decoded_to_the_nets_channels(classify, channels):
    tiny, plane = TinyNet(channels), PIXELS[0, 0].astype(np.uint8)
    files = (cv2.imencode(".png", image)[1] for image in (plane, np.dstack([plane] * 3)))
    classify([proto.Datum(data=file.tobytes(), encoded=True) for file in files])
    assert_close(np.load("out.npy"), tiny(np.tile(plane[CENTRE], (2, channels, 1, 1))))


def test_foreign_labels_and_unused_flags_are_mentioned(classify):
    outcome = classify(raw_datums(9, (3, 6, 6), classes=9), "--images_dim=9,9")
    assert "2 of 9 labels are not among the net's classes" in outcome.err
    assert "used as stored: --images_dim" in outcome.err


@pytest.mark.parametrize(
    ("datums", "message"),
    [
        ([], "no records"),
        ([b"text"], "record '00000000'"),
        ([*DATUMS[:300], b"text"], "record '00000300'"),
        (raw_datums(2, (1, 6, 6)), "gives 1×6×6, but the net takes 3×6×6"),
        (raw_datums(2, (3, 5, 5)), "gives 3×5×5, but the net takes 3×6×6"),
    ],
)
def test_records_that_do_not_fit(classify, datums, message):
    assert message in classify(datums, status=1).err


def test_a_data_layers_mean_file_must_exist(classify, tiny):
    tiny.for_training('crop_size: 6 mean_file: "E:/mean"')
    assert "names the mean file E:/mean" in classify(DATUMS[:1], status=1).err


FORWARD = """
import caffe, numpy as np
net = caffe.Net('deploy.prototxt', 'net.caffemodel', caffe.TEST)
print(np.mean([float(net.forward()['accuracy']) for _ in range(25)]))
"""


@pytest.mark.caffe
def test_the_accuracy_is_that_of_live_caffes_test_phase(classify, tiny, reference):
    tiny.for_training(LAYER.replace("mirror: true", ""))
    report = classify(DATUMS[:100], "--json").json
    assert report["top1_accuracy"] == pytest.approx(
        float(reference("pycaffe", "-c", FORWARD).stdout)
    )


@pytest.mark.parametrize("name", ["conv", "relu"])
def test_any_blob_comes_in_its_own_shape_by_its_name_or_its_layers(cli, name):
    net, stored = TinyNet(), raw_datums(3, (3, 6, 6))
    write_database("db", stored)
    report = cli("classify", *net.flags, "--json", "--blob", name, "db", "out.npy").json
    assert (report["blob"], report["top1_accuracy"]) == ("conv", None)
    assert_close(np.load("out.npy"), net.hidden(np.stack(list(map(io.datum_to_array, stored)))))
    assert "It has conv" in cli("classify", *net.flags, "--blob=conv1", "db", "out", status=2).err
