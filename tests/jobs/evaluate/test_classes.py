"""evaluate on a classifier."""

import csv
import json
import re
import shlex
from html import unescape
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from caffetools import io, proto
from tests.nets.tiny import BODY, CLASSES, SOFTMAX, TRAINING, TinyNet, save_weights
from tests.support import picture, raw_datums, records, write_database

DATUMS = raw_datums(300, (3, 8, 9), CLASSES)
PIXELS = np.array([io.datum_to_array(datum) for datum in DATUMS], float)
LABELS = np.arange(300) % CLASSES
MEAN = np.random.RandomState(1).uniform(0, 255, (3, 8, 9))
CENTRE = np.s_[..., 1:7, 1:7]
LAYER = 'crop_size: 6 scale: 0.5 mean_file: "mean.binaryproto"'


@pytest.fixture(autouse=True)
def tiny(in_scratch_folder):
    io.write_mean("mean.binaryproto", MEAN)
    write_database("val_lmdb", DATUMS)
    return TinyNet()


@pytest.fixture
def evaluate(cli):
    return lambda *arguments, status=0: cli("evaluate", *TinyNet.flags, *arguments, status=status)


def confusion_of(chances, labels):
    confusion = np.zeros((CLASSES, CLASSES), int)
    np.add.at(confusion, (labels, chances.argmax(1)), 1)
    return confusion


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_photos(names, sizes):
    for index, size in enumerate(sizes):
        folder = Path("photos", names[index % len(names)])
        folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{index}.png"), picture(index, *size))
    caffetools.make_list("photos", "lists", val_fraction=0)


def test_the_figures_are_those_of_the_test_phase(evaluate, tiny):
    tiny.for_training(LAYER)
    report = evaluate("val_lmdb", "--json", "--jobs=3").json
    chances = tiny(((PIXELS - MEAN) / 2)[CENTRE])
    confusion = confusion_of(chances, LABELS)
    ranks = (chances > chances[range(300), LABELS][:, None]).sum(1)
    assert report["confusion"] == confusion.tolist()
    assert report["top1_accuracy"] == (ranks == 0).mean()
    assert report["top5_accuracy"] == (ranks < 5).mean()
    for row, true, given, both in zip(
        report["per_class"], confusion.sum(1), confusion.sum(0), confusion.diagonal(), strict=True
    ):
        assert (row["count"], row["recall"]) == (true, both / true)
        assert row["precision"] == (both / given if given else None)
    assert report == evaluate("val_lmdb", "--json", "--jobs=1").json


@pytest.mark.parametrize(
    ("flags", "blobs"),
    [
        (["--mean_file=mean.binaryproto", "--input_scale=2"], (PIXELS - MEAN) * 2),
        (["--raw_scale=51", "--mean_value=9"], PIXELS / 5 - 9),
        (["--channel_swap=", "--mean_value=0,90,200"], PIXELS[:, ::-1] - [[[0]], [[90]], [[200]]]),
    ],
)
def test_a_deploy_net_takes_classifys_flags(evaluate, tiny, flags, blobs):
    confusion = confusion_of(tiny(blobs[CENTRE]), LABELS)
    assert evaluate("val_lmdb", "--json", *flags).json["confusion"] == confusion.tolist()


@pytest.mark.parametrize(
    ("channels", "layer", "sizes", "conversion", "flags"),
    [
        (3, None, [(8, 9)], {}, []),
        (1, None, [(8, 9)], {"gray": True}, []),
        (3, None, [(20, 30), (25, 14)], {"resize_height": 6, "resize_width": 6}, []),
        (3, None, [(20, 30)], {"resize_height": 8, "resize_width": 7}, ["--images_dim=8,7"]),
        (3, None, [(20, 30)], {"encoded": True}, ["--images_dim=8,7"]),
        (3, LAYER, [(20, 30), (25, 14)], {"resize_height": 8, "resize_width": 9}, []),
        (3, "crop_size: 6", [(20, 30), (25, 14)], {"encoded": True}, []),
        (3, "", [(20, 30), (25, 14)], {"resize_height": 6, "resize_width": 6}, []),
    ],
)
def test_files_give_what_a_database_of_them_gives(
    evaluate, channels, layer, sizes, conversion, flags
):
    net = TinyNet(channels)
    if layer is not None:
        net.for_training(layer)
    write_photos("abcdefg", sizes * (14 // len(sizes)))
    caffetools.convert_imageset(
        "photos", "lists/train.txt", "val_lmdb", overwrite=True, **conversion
    )
    tables = []
    for source in (["val_lmdb"], ["photos"], ["--root=photos", "lists/train.txt"]):
        evaluate(*source, *flags, "--mistakes=wrong.csv")
        rows = rows_of("wrong.csv")
        tables.append({row["key"][9:]: (row["predicted"], row["confidence"]) for row in rows})
    assert tables[0] == tables[1] == tables[2] != {}


def test_an_image_data_layer_gives_the_size(evaluate):
    write_photos("abcdefg", [(20, 30), (25, 14)] * 4)
    layer = """layer { name: "files" type: "ImageData" top: "data" top: "label"
        transform_param { crop_size: 6 }
        image_data_param { source: "gone.txt" batch_size: 2 new_height: 8 new_width: 7 } }"""
    expected = evaluate("photos", "--images_dim=8,7", "--mistakes=-").out
    Path("deploy.prototxt").write_text(layer + BODY + SOFTMAX)
    assert evaluate("photos", "--mistakes=-").out == expected


@pytest.mark.parametrize(
    ("pooling", "inputs"), [("global_pooling: true", 3), ("kernel_size: 5", 12)]
)
def test_a_net_that_starts_by_pooling_gets_all_channels(evaluate, tiny, pooling, inputs):
    body = f"""layer {{ type: "Pooling" bottom: "data" top: "p" pooling_param {{ {pooling} }} }}
        layer {{ name: "fc" type: "InnerProduct" bottom: "p" top: "fc"
            inner_product_param {{ num_output: 7 }} }}"""
    Path("deploy.prototxt").write_text(TRAINING % ("crop_size: 6", body))
    save_weights("net.caffemodel", {"fc": [np.zeros((7, inputs)), np.eye(7)[2]]})
    assert evaluate("val_lmdb", "--json").json["top1_accuracy"] == (LABELS == 2).mean()


def test_a_mean_tells_the_size_that_files_are_resized_to(evaluate):
    write_photos("abcdefg", [(20, 30)] * 7)
    report = evaluate("photos", "--mean_file=mean.binaryproto", "--json").json
    assert report["preprocessing"] == (
        "resized to 8×9, cropped to the centre 6×6, minus mean.binaryproto"
    )
    assert "so the images are resized to 6×6" in evaluate("photos").err


def test_fewer_class_folders_than_classes_need_the_nets_names(evaluate):
    write_photos("fc", [(6, 6)] * 4)
    assert "Pass --labels_file" in evaluate("photos", status=1).err
    Path("names.txt").write_text("\n".join("abcdefg"))
    report = evaluate("photos", "--labels_file=names.txt", "--json").json
    assert {row["name"]: row["label"] for row in report["per_class"] if row["count"]} == {
        "c": 2,
        "f": 5,
    }


def test_mistakes_come_surest_first_and_clean_takes_them(evaluate, cli, tiny):
    evaluate("val_lmdb", "--mistakes=wrong.csv")
    chances, rows = tiny(PIXELS[CENTRE]), rows_of("wrong.csv")
    wrong = np.flatnonzero(chances.argmax(1) != LABELS)
    listed = [int(row["key"]) for row in rows]
    assert sorted(listed) == wrong.tolist()
    confidences = [float(row["confidence"]) for row in rows]
    assert confidences == sorted(confidences, reverse=True)
    np.testing.assert_allclose(confidences, chances.max(1)[listed], rtol=1e-4)
    cli("clean", "--exclude=wrong.csv", "val_lmdb", "right")
    assert evaluate("right", "--json").json["top1_accuracy"] == 1
    cli("copy", "--select=wrong.csv", "val_lmdb", "hard")
    assert evaluate("hard", "--json").json["top1_accuracy"] == 0


def test_mistakes_on_stdout_move_the_figures_to_stderr(evaluate):
    outcome = evaluate("val_lmdb", "--mistakes=-", "--json")
    assert len(outcome.out.splitlines()) == 1 + json.loads(outcome.err)["mistakes"]
    assert "Only one output" in evaluate("val_lmdb", "--mistakes=-", "--html=-", status=2).err


def test_the_gate_fails_below_the_accuracy_and_still_writes(evaluate):
    accuracy = evaluate("val_lmdb", "--json").json["top1_accuracy"]
    evaluate("val_lmdb", f"--expect_accuracy={accuracy}")
    outcome = evaluate("val_lmdb", "--expect_accuracy=0.9", "--html=page.html", "--json", status=1)
    assert "below --expect_accuracy 0.9" in outcome.err
    assert len(outcome.json["failures"]) == 1
    assert "<h2>Failed</h2>" in Path("page.html").read_text("utf-8")


def test_users_names_stay_text_and_the_pages_command_works(evaluate, cli):
    write_photos(["<b>", "=1+1", *"cdefg"], [(6, 6)] * 14)
    report = evaluate("photos", "--html=page.html", "--mistakes=my wrong.csv", "--json").json
    page = Path("page.html").read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert page.count("<figure>") == report["mistakes"]
    assert not re.search(r'src="(?!data:)|<script|<bdi><b>', page)
    assert "'=1+1" in {cell for row in rows_of("my wrong.csv") for cell in row.values()}
    _, *command = shlex.split(unescape(re.search("<pre>(.*?)</pre>", page)[1]))
    cli(*command)
    assert len(records(command[-1])) == 14 - report["mistakes"]


def test_the_ignored_label_comes_from_the_prototxt_or_the_flag(evaluate, tiny):
    assert evaluate("val_lmdb", "--ignore_label=2", "--json").json["ignored"] == 43
    tiny.for_training("crop_size: 6")
    net = Path("deploy.prototxt")
    net.write_text(
        net.read_text().replace('"accuracy" }', '"a" accuracy_param { ignore_label: 6 } }')
    )
    report = evaluate("val_lmdb", "--json").json
    assert (report["ignored"], report["per_class"][6]["count"]) == (42, 0)


def test_labels_may_be_in_a_second_database(evaluate):
    write_database("images", [io.array_to_datum(array.astype("B")) for array in PIXELS[:20]])
    write_database("labels", [io.array_to_datum(np.full((1, 1, 1), n, "f")) for n in LABELS[:20]])
    assert "pass --label_db" in evaluate("images").err
    expected = evaluate("val_lmdb", "--limit=9", "--json").json
    assert evaluate("images", "--label_db=labels", "--limit=9", "--json").json == expected


def test_one_sigmoid_output_is_two_classes(evaluate, tiny):
    fc = [tiny.fc[0][:1], -tiny.scores(PIXELS[CENTRE])[:, :1].mean(0) + tiny.fc[1][:1]]
    save_weights("net.caffemodel", {"conv": tiny.conv, "fc": fc})
    head = 'input: "data" input_dim: [1, 3, 6, 6]' + BODY.replace("num_output: 7", "num_output: 1")
    Path("deploy.prototxt").write_text(head)
    write_database("two", raw_datums(300, (3, 8, 9), 2))
    assert "no score for each class" in evaluate("two", status=1).err
    Path("deploy.prototxt").write_text(head + 'layer { type: "Sigmoid" bottom: "fc" top: "p" }')
    scores = tiny.scores(PIXELS[CENTRE])[:, 0]
    expected = ((scores > scores.mean()) == np.arange(300) % 2).mean()
    assert evaluate("two", "--json").json["top1_accuracy"] == expected


@pytest.mark.parametrize(
    ("datums", "flags", "status", "message"),
    [
        ([], [], 1, "no records"),
        ([*DATUMS, b"text"], [], 1, "record '00000300'"),
        (raw_datums(9, (3, 6, 6), 9), [], 1, "has the label 7, but the classes"),
        (raw_datums(2, (3, 5, 5)), [], 1, "--images_dim 6,6 resizes it"),
        (raw_datums(2, (1, 6, 6)), [], 1, "gives 1×6×6, but the net takes 3×6×6"),
        ([proto.Datum(channels=3, height=6, width=6, float_data=[np.nan] * 108)], [], 1, "NaN"),
        (DATUMS[:1], ["--ignore_label=0"], 1, "nothing to measure"),
        (DATUMS[:1], ["--images_dim=5,5"], 2, "Pass --images_dim 6,6 or more"),
        (DATUMS[:1], ["--results=out.json"], 2, "--results does not apply"),
        (DATUMS[:1], ["--expect_accuracy=95"], 2, "a share from 0 to 1"),
        (DATUMS[:1], ["--blob=conv"], 1, "has no masks"),
        (DATUMS[:1], ["--html=net.caffemodel", "--overwrite"], 2, "would replace the input"),
    ],
)
def test_refusals_leave_nothing(evaluate, datums, flags, status, message):
    write_database("db", datums)
    assert message in evaluate("db", "--mistakes=out.csv", *flags, status=status).err
    assert not list(Path().glob("*out*"))


def test_a_source_without_labels_is_refused(evaluate):
    write_photos("a", [(6, 6)])
    Path("paths.txt").write_text("photos/a/0.png\n")
    for source in ("photos/a", "photos/a/0.png", "paths.txt"):
        assert "has no labels to compare with" in evaluate(source, status=1).err


@pytest.mark.caffe
@pytest.mark.parametrize("with_ties", [False, True])
def test_the_accuracies_are_those_of_caffe_test(evaluate, tiny, reference, with_ties):
    tiny.for_training(LAYER)
    text = Path("deploy.prototxt").read_text()
    if with_ties:  # many scores become 0
        relu = 'layer { name: "cut" type: "ReLU" bottom: "fc" top: "fc" }\n'
        text = text.replace('layer { name: "accuracy"', relu + 'layer { name: "accuracy"')
    text += """layer { name: "top5" type: "Accuracy" bottom: "fc" bottom: "label" top: "top5"
        accuracy_param { top_k: 5 } }"""
    Path("deploy.prototxt").write_text(text)
    arguments = ("-model", "deploy.prototxt", "-weights", "net.caffemodel", "-iterations", 75)
    log = reference("caffe", "test", *arguments).stderr
    theirs = [float(re.findall(rf"\] {name} = (\S+)", log)[-1]) for name in ("accuracy", "top5")]
    report = evaluate("val_lmdb", "--json").json
    assert [report["top1_accuracy"], report["top5_accuracy"]] == pytest.approx(theirs, abs=1e-5)
