"""transform against Caffe's data layers, bit for bit: live, and by hashes recorded from them."""

import hashlib
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from caffetools import DataTransformer, Loader, io, proto
from tests.support import picture, write_database

RECORDED = Path(__file__).with_name("caffe_hashes.json")
COUNT, SEED = 12, 1701
ALL = 'crop_size: 17 mirror: true scale: 0.017 mean_file: "{mean}"'

RUN_NETS = f"""
import sys, caffe, numpy
for name in sys.argv[1:]:
    caffe.set_random_seed({SEED})
    net = caffe.Net(name + ".prototxt", caffe.TEST if name.endswith("test") else caffe.TRAIN)
    epochs = [{{k: v.copy() for k, v in net.forward().items()}} for epoch in range(2)]
    numpy.savez(name + "-caffe.npz", second=epochs[1]["data"], **epochs[0])
"""


def modern(source, fields):
    return f"""layer {{
        name: "data" type: "Data" top: "data" top: "label" transform_param {{ {fields} }}
        data_param {{ source: "{source}" backend: LMDB batch_size: {COUNT} }} }}"""


def image_data(fields):
    return f"""layer {{
        name: "data" type: "ImageData" top: "data" top: "label"
        transform_param {{ crop_size: 9 mirror: true mean_value: 100.5 }}
        image_data_param {{ source: "list.txt" batch_size: {COUNT} {fields} }} }}"""


SMALL, LARGE = ALL.format(mean="small.mean"), ALL.format(mean="large.mean").replace("17 ", "75 ")
NETS = {
    "plain_test": ("small", modern("small", "")),
    "all_train": ("small", modern("small", SMALL)),
    "all_test": ("small", modern("small", SMALL)),
    "crop_train": ("small", modern("small", 'crop_size: 24 mean_file: "small.mean"')),
    "centre_test": ("small", modern("small", 'crop_size: 21 mean_file: "small.mean"')),
    "mirror_train": ("small", modern("small", 'mirror: true mean_file: "small.mean"')),
    "values_train": ("small", modern("small", "crop_size: 5 mean_value: [104.1, 117.2, 123.3]")),
    "large_train": ("large", modern("large", LARGE)),
    "large_test": ("large", modern("large", LARGE)),
    "floats_train": ("floats", modern("floats", SMALL)),
    "encoded_train": ("encoded", modern("encoded", SMALL)),
    "gray_train": ("encoded", modern("encoded", "force_gray: true crop_size: 8 mean_value: 3")),
    "colour_train": ("encoded_gray", modern("encoded_gray", "force_color: true " + SMALL)),
    "unforced_raw_test": ("small", modern("small", "force_gray: true")),
    "list_train": ("list.txt", image_data("new_height: 20 new_width: 15")),
    "gray_list_test": ("list.txt", image_data("is_color: false")),
    "v1_train": (
        "small",
        f"""layers {{ name: "data" type: DATA top: "data" top: "label"
        data_param {{ source: "small" backend: LMDB batch_size: {COUNT} {SMALL} }} }}""",
    ),
    "v0_train": (
        "leveldb",
        f"""layers {{ top: "data" top: "label" layer {{ name: "data" type: "data"
        source: "leveldb" batchsize: {COUNT} meanfile: "small.mean" cropsize: 17 mirror: true
        scale: 0.017 }} }}""",
    ),
}


def digest(data, labels):
    content = repr(data.shape).encode() + data.tobytes() + labels.astype(np.int32).tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nets")
    images = [picture(seed) for seed in range(COUNT)]

    def encoded(image, label):
        return proto.Datum(data=cv2.imencode(".png", image)[1].tobytes(), label=label, encoded=True)

    def raw(image, label):
        return io.image_to_datum(image, label=label)

    for name, make, content in [
        ("small", raw, images),
        ("leveldb", raw, images),
        ("large", raw, [picture(seed, 90, 101) for seed in range(COUNT)]),
        ("floats", raw, [image / np.float32(7) - 9 for image in images]),
        ("encoded", encoded, images),
        ("encoded_gray", encoded, [image[..., 0] for image in images]),
    ]:
        backend = "leveldb" if name == "leveldb" else "lmdb"
        write_database(folder / name, map(make, content, range(COUNT)), backend)
    for name, shape in ("small", (3, 24, 32)), ("large", (3, 90, 101)):
        io.write_mean(folder / f"{name}.mean", np.random.RandomState(0).uniform(0, 255, shape))
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"{number}.png"), image)
    (folder / "list.txt").write_text("".join(f"{n}.png {n % 5}\n" for n in range(COUNT)))
    for name, (_, text) in NETS.items():
        (folder / f"{name}.prototxt").write_text(text)
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, in_scratch_folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("name", NETS)
def test_the_command_gives_caffes_tensors(cli, name, jobs):
    flags = ["--prototxt", f"{name}.prototxt", "--phase", name.rpartition("_")[2]]
    cli("transform", *flags, "--seed", SEED, "--jobs", jobs, NETS[name][0], "out.npz")
    with np.load("out.npz") as result:
        assert digest(result["data"], result["label"]) == json.loads(RECORDED.read_text())[name]


def test_a_loader_carries_caffes_sequence_into_the_next_epoch():
    settings = {"crop_size": 17, "mirror": True, "scale": 0.017, "mean_file": "small.mean"}
    transformer = DataTransformer(**settings, phase="train", seed=SEED)
    loader = Loader("small", batch_size=COUNT, transform=transformer)
    [first], [second] = loader, loader
    recorded = json.loads(RECORDED.read_text())
    assert [digest(*first), digest(*second)] == [recorded["all_train"], recorded["second_epoch"]]


@pytest.mark.caffe
def test_the_recorded_hashes_are_real_caffes(reference):
    reference("pycaffe", "-c", RUN_NETS, *NETS)
    results = {name: dict(np.load(f"{name}-caffe.npz")) for name in NETS}
    hashes = {name: digest(result["data"], result["label"]) for name, result in results.items()}
    hashes["second_epoch"] = digest(results["all_train"]["second"], results["all_train"]["label"])
    Path(RECORDED.name).write_text(json.dumps(hashes, indent=2) + "\n")
    assert hashes == json.loads(RECORDED.read_text()), f"see {Path(RECORDED.name).resolve()}"
