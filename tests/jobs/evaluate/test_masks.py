"""evaluate on a net that gives each pixel a class, against plain NumPy."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffetools
from tests.jobs import scenes
from tests.nets.tiny import TinyNet, save_weights

DEPLOY = 'input: "data" input_dim: [1, 3, 12, 16]'
TRAINING = """
layer { name: "masks" type: "Data" top: "label" transform_param { crop_size: 8 }
  data_param { source: "masks" backend: LMDB batch_size: 2 } }
layer { name: "images" type: "Data" top: "data" transform_param { crop_size: 8 mean_value: 120 }
  data_param { source: "images" backend: LMDB batch_size: 2 } }
%s
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss"
  loss_param { ignore_label: 255 } }
"""
BODY = """layer { name: "score" type: "Convolution" bottom: "data" top: "score"
  convolution_param { num_output: 4 kernel_size: 1 bias_term: false } }"""
ARGMAX = 'layer { type: "ArgMax" bottom: "score" top: "best" argmax_param { axis: 1 } }'
POOL = """layer { type: "Pooling" bottom: "score" top: "small"
  pooling_param { pool: AVE kernel_size: %d stride: %d } }"""
WEIGHTS = np.vstack([np.random.RandomState(0).randn(3, 3), np.zeros(3)])


@pytest.fixture(autouse=True)
def net(in_scratch_folder):
    save_weights("net.caffemodel", {"score": [WEIGHTS[..., None, None]]})
    Path("deploy.prototxt").write_text(DEPLOY + BODY)


@pytest.fixture
def evaluate(cli):
    def invoke(*arguments, status=0):
        flags = ("--mean_value=120", "--json")
        return cli("evaluate", *TinyNet.flags, *flags, *arguments, status=status)

    return invoke


def write_pairs(sizes):
    """Each image's H×W×4 scores, and a mask that agrees with them in most pixels."""
    random, pairs = np.random.RandomState(1), []
    for index, size in enumerate(sizes):
        image = scenes.scene(index, *size)
        scores = (image - 120.0) @ WEIGHTS.T
        noise = random.choice([0, 1, 255], size)
        mask = np.where(random.rand(*size) < 0.1 * (index + 1), noise, scores.argmax(2))
        cv2.imwrite(f"{index}.png", image)
        cv2.imwrite(f"{index}_mask.png", mask.astype(np.uint8))
        pairs.append((scores, mask))
    Path("list.txt").write_text("".join(f"{i}.png {i}_mask.png\n" for i in range(len(sizes))))
    caffetools.convert_imageset(".", "list.txt", "images", label_db="masks")
    return pairs


def assert_figures(report, pairs):
    predicted = np.concatenate([scores.argmax(2).ravel() for scores, _ in pairs])
    truth = np.concatenate([mask.ravel() for _, mask in pairs])
    assert report["ignored"] == (truth == 255).sum()
    predicted, truth = predicted[truth != 255], truth[truth != 255]
    ious = [
        ((predicted == n) & (truth == n)).sum() / union if union else None
        for n in range(4)
        for union in [((predicted == n) | (truth == n)).sum()]
    ]
    assert report["pixel_accuracy"] == pytest.approx((predicted == truth).mean())
    assert [row["iou"] for row in report["per_class"]] == pytest.approx(ious)
    assert report["mean_iou"] == pytest.approx(np.mean([iou for iou in ious if iou is not None]))


@pytest.mark.parametrize("sizes", [[(12, 16)] * 3, [(12, 16), (9, 7), (30, 20)]])
@pytest.mark.parametrize("ending", ["", ARGMAX])
def test_whole_images_from_databases_and_from_a_list(evaluate, sizes, ending):
    Path("deploy.prototxt").write_text(DEPLOY + BODY + ending)
    pairs = write_pairs(sizes)
    assert_figures(evaluate("images", "--label_db=masks").json, pairs)
    assert_figures(evaluate("list.txt").json, pairs)


def test_a_mask_is_cropped_with_its_image(cli):
    Path("deploy.prototxt").write_text(TRAINING % BODY)
    pairs = write_pairs([(12, 16)] * 3)
    report = cli("evaluate", *TinyNet.flags, "images", "--label_db=masks", "--json").json
    assert_figures(report, [(scores[2:10, 4:12], mask[2:10, 4:12]) for scores, mask in pairs])


def test_resized_files_give_what_resized_databases_give(evaluate):
    write_pairs([(30, 20), (21, 33)])
    resize = {"resize_height": 12, "resize_width": 16}
    caffetools.convert_imageset(".", "list.txt", "small", label_db="small_masks", **resize)
    expected = evaluate("small", "--label_db=small_masks").json["confusion"]
    assert evaluate("list.txt", "--images_dim=12,16").json["confusion"] == expected


def test_coarse_scores_are_enlarged_to_the_mask(evaluate):
    Path("deploy.prototxt").write_text(DEPLOY + BODY + POOL % (2, 2))
    pairs = write_pairs([(12, 16)] * 2)
    outcome = evaluate("list.txt")
    coarse = (scores.reshape(6, 2, 8, 2, 4).mean((1, 3)) for scores, _ in pairs)
    enlarged = [cv2.resize(scores, (16, 12)) for scores in coarse]
    assert_figures(outcome.json, list(zip(enlarged, (mask for _, mask in pairs), strict=True)))
    assert outcome.err.count("resized bilinearly") == 1


def test_scores_without_borders_meet_the_masks_centre(evaluate):
    Path("deploy.prototxt").write_text(DEPLOY + BODY + POOL % (3, 1))
    pairs = write_pairs([(12, 16)] * 2)
    inner = [(cv2.blur(scores, (3, 3))[1:-1, 1:-1], mask[1:-1, 1:-1]) for scores, mask in pairs]
    assert_figures(evaluate("list.txt", "--html=page.html").json, inner)


def test_the_worst_image_comes_first(evaluate):
    write_pairs([(12, 16)] * 3)
    evaluate("images", "--label_db=masks", "--mistakes=wrong.csv", "--html=page.html")
    with open("wrong.csv", newline="") as file:
        assert [row["key"][9:] for row in csv.DictReader(file)] == ["2.png", "1.png", "0.png"]
    assert Path("page.html").read_text("utf-8").count("<figure>") == 6


def test_masks_that_do_not_fit(evaluate):
    write_pairs([(12, 16)])
    assert "has no masks" in evaluate("images", status=1).err
    assert "its mask has the label 255" in evaluate("list.txt", "--ignore_label=0", status=1).err
    assert "a mask has one channel" in evaluate("images", "--label_db=images", status=1).err
    cv2.imwrite("0_mask.png", np.zeros((5, 5), np.uint8))
    assert "its mask is 5×5, but the image is 12×16" in evaluate("list.txt", status=1).err
    Path("0_mask.png").unlink()
    assert "list.txt:1: 0.png: its mask" in evaluate("list.txt", status=1).err
