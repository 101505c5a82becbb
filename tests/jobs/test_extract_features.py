from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import io
from tests.nets.tiny import BODY, TinyNet, assert_close
from tests.support import datums, picture, raw_datums, records, run_program, write_database

IMAGE_DATA = """layer { name: "in" type: "ImageData" top: "data" top: "label"
    transform_param { crop_size: 6 mean_value: 9 }
    image_data_param { source: "list" batch_size: 2 new_height: 8 new_width: 8 } }"""


def arrays(path):
    return np.stack(list(map(io.datum_to_array, datums(path))))


@pytest.fixture
def net():
    write_database("val_lmdb", raw_datums(5, (3, 6, 6)))
    return TinyNet().for_training("scale: 0.5")


def test_batches_run_on_from_the_last_record_to_the_first(net, backend):
    report = caffetools.extract_features(*net.files[::-1], ["fc"], [Path("out")], 2, backend)
    assert (report.features[0].count, report.features[0].shape) == (8, [7, 1, 1])
    assert_close(arrays("out")[..., 0, 0], net.scores(arrays("val_lmdb")[np.arange(8) % 5] / 2))


@pytest.mark.caffe
@pytest.mark.parametrize("data_layer", ["Data", "ImageData"])
def test_the_records_are_caffes(net, reference, data_layer):
    if data_layer == "ImageData":
        for index in range(3):
            cv2.imwrite(f"{index}.png", picture(index))
        Path("list").write_text("0.png 4\n1.png 5\n2.png 6\n")
        Path(net.files[0]).write_text(IMAGE_DATA + BODY)
    start = [*net.files[::-1], "data,label,conv,fc"]
    reference("extract_features", *start, "a0,a1,a2,a3", 2, "lmdb")
    done = run_program("extract_features.bin", *start, "b0,b1,b2,b3", 2, "lmdb", "CPU")
    assert done.returncode == 0, done.stderr
    assert (records("b0"), records("b1")) == (records("a0"), records("a1"))
    assert_close(arrays("b2"), arrays("a2"))
    assert_close(arrays("b3"), arrays("a3"))


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("fc,conv out 1", 2, "one database for each blob"),
        ("fc7 out 1", 2, "has no blob 'fc7'. It has fc"),
        ("fc out 0", 2, "batches"),
        ("fc out 1 rocksdb", 2, "backend"),
        ("fc val_lmdb 1 --overwrite", 2, "would replace the input"),
    ],
)
def test_bad_arguments_leave_nothing(cli, net, arguments, status, cause):
    assert cause in cli("extract_features", *net.files[::-1], *arguments.split(), status=status).err
    assert not Path("out").exists()


def test_a_deploy_net_is_sent_to_classify(cli):
    files = TinyNet().files[::-1]
    assert "classify --blob" in cli("extract_features", *files, "fc", "out", 1, status=1).err
