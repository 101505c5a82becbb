"""evaluate on a detector, against VOC's rules as its development kit states them."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import caffetools
from caffetools import pycaffe
from caffetools._analysis.metrics.detections import Detections, PrecisionCurves, match
from caffetools.io._records.record import Box
from tests.jobs import scenes
from tests.nets.tiny import TinyNet, save_weights
from tests.support import raw_datums, write_database

DEPLOY = 'input: "data" input_dim: [1, 3, 16, 16]'
SSD_DATA = """
layer { name: "data" type: "AnnotatedData" top: "data" top: "label" include { phase: TEST }
  transform_param { mean_value: 120
    resize_param { prob: 1 resize_mode: WARP height: 16 width: 16 interp_mode: LINEAR } }
  data_param { source: "gone" batch_size: 8 backend: LMDB }
  annotated_data_param { batch_sampler { } label_map_file: "labelmap.prototxt" } }
"""
SSD_EVALUATE = """
layer { name: "eval" type: "DetectionEvaluate" bottom: "out" bottom: "label" top: "eval"
  include { phase: TEST }
  detection_evaluate_param { num_classes: 4 background_label_id: 0 overlap_threshold: 0.6
    evaluate_difficult_gt: false name_size_file: "gone.txt" } }
"""
HEAD = """
layer {{ name: "{0}" type: "Convolution" bottom: "data" top: "{0}"
  convolution_param {{ num_output: 4 kernel_size: 4 stride: 4 }} }}
layer {{ name: "{0}_p" type: "Permute" bottom: "{0}" top: "{0}_p"
  permute_param {{ order: [0, 2, 3, 1] }} }}
"""
BODY = (
    HEAD.format("loc")
    + HEAD.format("conf")
    + """
layer { name: "offsets" type: "Flatten" bottom: "loc_p" top: "offsets" }
layer { name: "rows" type: "Reshape" bottom: "conf_p" top: "rows"
  reshape_param { shape { dim: [0, -1, 4] } } }
layer { name: "soft" type: "Softmax" bottom: "rows" top: "soft" softmax_param { axis: 2 } }
layer { name: "scores" type: "Flatten" bottom: "soft" top: "scores" }
layer { name: "priors" type: "PriorBox" bottom: "loc" bottom: "data" top: "priors"
  prior_box_param { min_size: 6 variance: [0.1, 0.1, 0.2, 0.2] } }
layer { name: "out" type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors"
  top: "out" detection_output_param { num_classes: 4 code_type: CENTER_SIZE keep_top_k: 12
    confidence_threshold: 0.2 nms_param { nms_threshold: 0.45 top_k: 50 }
    save_output_param { output_directory: "results" output_format: "VOC" } } }
"""
)


def overlap(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return width * height / (areas - width * height)


def voc_ap(truths, detections, label, least=0.5):
    """The area and the 11-point AP. A detection is (image, label, score, *corners)."""
    wanted = sum(box.label == label and not box.difficult for boxes in truths for box in boxes)
    taken, right, seen, curve = set(), 0, 0, []
    for image, own, _, *corners in sorted(detections, key=lambda row: -row[2]):
        if own != label:
            continue
        boxes = [(n, box) for n, box in enumerate(truths[int(image)]) if box.label == label]
        number, box = max(boxes, key=lambda pair: overlap(corners, pair[1][1:5]), default=(0, None))
        if box and overlap(corners, box[1:5]) >= least:
            if box.difficult:
                continue
            right += (image, number) not in taken
            taken.add((image, number))
        seen += 1
        curve.append((right, right / seen))

    def best_from(hits):
        return max((precision for found, precision in curve if found >= hits), default=0)

    area = sum(best_from(hits) for hits in range(1, wanted + 1)) / wanted
    return area, sum(best_from(tenths * wanted / 10) for tenths in range(11)) / 11


CORNERS = st.tuples(
    *[st.sampled_from([0, 0.125, 0.25])] * 2, *[st.sampled_from([0.5, 0.625, 1])] * 2
)
BOXES = st.builds(lambda n, c, d: Box(n, *c, d), st.integers(1, 2), CORNERS, st.booleans())
FOUND = st.tuples(st.integers(1, 2), st.sampled_from([0.25, 0.5, 0.75, 1]), CORNERS)


@given(st.lists(st.tuples(st.lists(BOXES, max_size=4), st.lists(FOUND, max_size=5)), max_size=4))
def test_average_precision_follows_vocs_rules(images):
    curves, rows = PrecisionCurves(), []
    for image, (truth, found) in enumerate(images):
        own = np.array([(image, n, s, *c) for n, s, c in sorted(found, key=lambda f: -f[1])])
        own = own.reshape(-1, 7)
        detections = Detections(own[:, 1].astype(int), own[:, 2], own[:, 3:])
        curves.add(truth, detections, match(truth, detections, 0.5).outcomes)
        rows += own.tolist()
    for label in curves.boxes:
        expected = voc_ap([truth for truth, _ in images], rows, label)
        assert curves.average_precision(label) == pytest.approx(expected)


@pytest.fixture
def detected():
    """A database whose boxes are some of the net's own, moved a little; and the net's rows."""
    random = np.random.RandomState(0)
    weights = {name: [random.randn(4, 3, 4, 4) / 150, np.zeros(4)] for name in ("loc", "conf")}
    save_weights("net.caffemodel", weights)
    Path("deploy.prototxt").write_text(DEPLOY + BODY)
    net = pycaffe.Net("deploy.prototxt", "net.caffemodel", pycaffe.TEST)
    values, truths, rows = [], [], []
    for index in range(12):
        image = scenes.scene(index, 16, 16)
        found = net.forward(data=image.transpose(2, 0, 1)[None] - 120.0)["out"][0, 0].clip(0, None)
        found[:, 0], found[:, 3:] = index, found[:, 3:].clip(0, 1)
        chosen = found[random.rand(len(found)) < 0.3] if index else []
        moved = [
            (row[3:] + random.uniform(-0.06, 0.06, 4)).clip(0, 1).astype("f") for row in chosen
        ]
        boxes = zip(chosen, moved, strict=True)
        truths.append([Box(int(row[1]), *own.tolist(), random.rand() < 0.2) for row, own in boxes])
        # Twice as wide, which the net's resize undoes exactly.
        values.append(scenes.detection(image.repeat(2, 1), *truths[-1]))
        rows += found.tolist()
    write_database("db", values)
    return truths, rows


@pytest.mark.parametrize("is_ssds_own", [False, True])
def test_a_deploy_net_and_ssds_test_net(cli, detected, is_ssds_own):
    flags, least = ["--mean_value=120"], 0.5
    if is_ssds_own:
        Path("deploy.prototxt").write_text(SSD_DATA + BODY + SSD_EVALUATE)
        Path("labelmap.prototxt").write_text('item { name: "a" label: 1 display_name: "ant" }')
        flags, least = [], 0.6
    report = cli("evaluate", *TinyNet.flags, "db", "--json", *flags).json
    expected = np.array([voc_ap(*detected, label, least) for label in (1, 2, 3)])
    assert 0.05 < expected.min() < 0.95
    found = [(row["ap"], row["ap_11point"]) for row in report["per_class"]]
    np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose([report["mean_ap"], report["mean_ap_11point"]], expected.mean(0))
    assert report["ignored"] == sum(box.difficult for boxes in detected[0] for box in boxes) > 0
    assert report["per_class"][0]["name"] == ("ant" if is_ssds_own else None)


def test_pycocotools_takes_the_results_with_exports_annotations(cli, detected):
    truths, rows = detected
    cli("evaluate", *TinyNet.flags, "db", "--mean_value=120", "--results=results.json")
    first = json.loads(Path("results.json").read_text())[0]
    _, label, score, left, top, right, bottom = max(rows[:12], key=lambda row: (-row[0], row[2]))
    assert (first["image_id"], first["category_id"]) == (1, label)
    expected = [score, left * 32, top * 16, (right - left) * 32, (bottom - top) * 16]
    assert [first["score"], *first["bbox"]] == pytest.approx(expected, abs=1e-3)
    caffetools.export("db", "files")
    annotations = COCO("files/annotations.json")
    evaluation = COCOeval(annotations, annotations.loadRes("results.json"), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    # COCO samples the curve at 101 points, and a crowd is not quite a difficult box.
    ours = np.mean([voc_ap(truths, rows, label)[0] for label in (1, 2, 3)])
    assert evaluation.stats[1] == pytest.approx(ours, abs=0.03)


def test_each_image_with_a_mistake_gets_a_row_and_two_pictures(cli, detected):
    flags = ("--mean_value=120", "--mistakes=wrong.csv", "--html=page.html", "--json")
    report = cli("evaluate", *TinyNet.flags, "db", *flags).json
    with open("wrong.csv", newline="") as file:
        rows = {row["key"]: row for row in csv.DictReader(file)}
    sure = [row[2] for row in detected[1] if row[0] == 0 and row[2] >= 0.5]
    assert rows["00000000"]["detail"] == f"{len(sure)} not annotated"
    assert float(rows["00000000"]["confidence"]) == pytest.approx(max(sure), abs=1e-5)
    assert Path("page.html").read_text("utf-8").count("<figure>") == 2 * len(rows)
    assert len(rows) == report["mistakes"]


def test_a_folders_classes_meet_the_nets_label_map_by_name(cli, detected):
    Path("voc/JPEGImages").mkdir(parents=True)
    cv2.imwrite("voc/JPEGImages/a.png", scenes.scene(1, 16, 16))
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>7</xmax><ymax>7</ymax>"
    Path("voc/JPEGImages/a.xml").write_text(
        f"<annotation><object><name>cat</name><bndbox>{corners}</bndbox></object></annotation>"
    )
    assert "Pass --labels_file" in cli("evaluate", *TinyNet.flags, "voc", status=1).err
    Path("deploy.prototxt").write_text(SSD_DATA + BODY + SSD_EVALUATE)
    names = enumerate(["background", "ant", "bee", "cat"])
    Path("labelmap.prototxt").write_text(
        "".join(f'item {{ name: "{name}" label: {label} }}\n' for label, name in names)
    )
    report = cli("evaluate", *TinyNet.flags, "voc", "--html=page.html", "--json").json
    assert [(row["name"], row["count"]) for row in report["per_class"]][1:] == [
        ("bee", 0),
        ("cat", 1),
    ]


def test_a_list_of_annotations_gives_what_its_database_gives(cli, detected):
    caffetools.export("db", "files")
    flags = (*TinyNet.flags, "--mean_value=120", "--json")
    listed = ("--root=files", "files/annotations.txt")
    assert "Pass it as --labels_file" in cli("evaluate", *flags, *listed, status=2).err
    report = cli("evaluate", *flags, *listed, "--labels_file=files/labelmap.prototxt").json
    assert report["mean_ap"] == cli("evaluate", *flags, "db").json["mean_ap"]


def test_a_net_that_finds_nothing_scores_0(cli, detected):
    Path("deploy.prototxt").write_text(DEPLOY + BODY.replace("threshold: 0.2", "threshold: 1"))
    flags = ("--results=results.json", "--expect_accuracy=0.1", "--json")
    assert cli("evaluate", *TinyNet.flags, "db", *flags, status=1).json["mean_ap"] == 0
    assert json.loads(Path("results.json").read_text()) == []


@pytest.mark.parametrize(
    ("box", "message"),
    [
        (None, "has no boxes"),
        ((0, 0, 0, 1, 1), "the net's background"),
        ((4, 0, 0, 1, 1), "has the label 4"),
        ((1, 0, 0, 1, 1, True), "no box that is not difficult"),
    ],
)
def test_records_that_do_not_fit_a_detector(cli, detected, box, message):
    write_database("other", [scenes.detection(scenes.scene(0), box)] if box else raw_datums(1))
    assert message in cli("evaluate", *TinyNet.flags, "other", status=1).err


def test_boxes_do_not_fit_a_classifier(cli, detected):
    assert "gives no detections" in cli("evaluate", *TinyNet().flags, "db", status=1).err
