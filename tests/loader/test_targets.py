"""label_db and boxes: a target stays with its image, wherever a transform moves that."""

import pickle
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from caffetools import (
    Dataset,
    DataTransformer,
    FormatError,
    Loader,
    OptionError,
    create_augmenter,
    db,
    io,
    proto,
)
from caffetools.io._records.record import Box
from caffetools.io._records.serializing import serialize_annotated
from tests.support import picture, raw_datums, write_database

TRAIN = {"crop_size": (6, 4), "mirror": True, "phase": "train", "seed": 0}
PLANES = np.stack([io.datum_to_array(datum) for datum in raw_datums(12)])


def write_arrays(path, arrays, backend="lmdb"):
    return write_database(path, map(io.array_to_datum, arrays), backend)


def all_of(kind, source, transform=None, **settings):
    if kind is Dataset:
        dataset = pickle.loads(pickle.dumps(Dataset(source, transform, **settings)))
        return map(np.stack, zip(*dataset, strict=True))
    loader = Loader(source, transform=transform, batch_size=5, **settings)
    return map(np.concatenate, zip(*loader, strict=True))


@pytest.fixture(params=[Dataset, Loader])
def kind(request):
    return request.param


@pytest.mark.parametrize(
    "make",
    [
        lambda planes: planes[:, :1],
        lambda planes: planes,
        lambda planes: planes[:, :1] * np.float32(257),
        lambda planes: planes.repeat(2, axis=2).repeat(2, axis=3),
    ],
    ids=["mask", "colour", "16 bits", "twice the size"],
)
def test_a_target_gets_the_crop_and_mirror_but_no_mean_or_scale(kind, backend, make):
    write_arrays("images", PLANES, backend), write_arrays("targets", make(PLANES), backend)
    transformer = DataTransformer(**TRAIN, mean_value=100, scale=0.5)
    data, targets = all_of(kind, "images", transformer, label_db="targets")
    crops = DataTransformer(**TRAIN)(raw_datums(12))
    assert np.array_equal(data, (crops - 100) / 2)
    assert np.array_equal(targets, make(crops.astype(np.uint8)))
    assert targets.dtype == make(PLANES).dtype


@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 1, 1), (1, 1, 4)])
def test_floats_and_vectors_come_as_stored(kind, shape, caplog):
    vectors = np.random.RandomState(0).rand(12, *shape).astype(np.float32)
    write_arrays("images", PLANES), write_arrays("vectors", vectors)
    for transform in None, DataTransformer(**TRAIN), np.flipud:
        assert np.array_equal([*all_of(kind, "images", transform, label_db="vectors")][1], vectors)
    assert np.array_equal(Dataset("images", label_db="vectors").targets, vectors)
    assert caplog.text == ""


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("depth", [np.uint8(1), np.uint16(257)])
def test_converted_image_targets_lose_no_value(cli, channels, depth):
    image = picture(0, channels=channels)
    cv2.imwrite("a.png", image), cv2.imwrite("b.png", image * depth)
    Path("pairs.txt").write_text("a.png b.png\n" * 6)
    cli("convert_imageset", "--label_db=targets", "--label_images", ".", "pairs.txt", "images")
    data, targets = all_of(Loader, "images", DataTransformer(**TRAIN), label_db="targets")
    assert np.array_equal(targets, data[:, :channels] * depth)


def test_shuffled_pairs_stay_together():
    write_arrays("images", PLANES), write_arrays("masks", PLANES[:, :1])
    data, masks = all_of(Loader, "images", label_db="masks", shuffle=True, seed=0)
    assert np.array_equal(data[:, :1], masks)
    assert not np.array_equal(data, PLANES)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_resized_mask_follows_the_augmenter_and_invents_no_class(kind, dtype):
    squares = np.random.RandomState(0).choice([0, 200], (6, 1, 4, 5)).astype(np.uint8)
    masks = squares.repeat(10, axis=2).repeat(10, axis=3)
    write_arrays("images", masks.repeat(3, axis=1)), write_arrays("masks", masks.astype(dtype))
    settings = {"resize": 55, "rand_resize": True, "rand_mirror": True, "inter_method": 1}
    augmenter = create_augmenter((3, 33, 47), **settings, seed=0)
    data, moved = all_of(kind, "images", augmenter, label_db="masks")
    assert set(np.unique(moved)) == {0, 200}
    assert np.mean((data[:, :1] > 100) == (moved > 100)) > 0.97
    data, same = all_of(kind, "images", augmenter, label_db="images")
    assert np.array_equal(data, same)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_forced_colour_does_not_turn_an_image_away_from_its_mask(kind, orientation):
    exif, file = Image.Exif(), BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(picture(0, channels=1)).save(file, "PNG", exif=exif)
    write_database("images", [proto.Datum(data=file.getvalue(), encoded=True)])
    write_arrays("masks", [picture(0, channels=1)[None]])
    data, masks = all_of(kind, "images", label_db="masks", force_color=True)
    assert np.array_equal(data, masks.repeat(3, axis=1))


def test_databases_that_are_not_aligned_are_refused(kind, caplog):
    def keyed(path, *keys):
        with db.Writer(path) as writer:
            for key in keys:
                writer.put(key, raw_datums(1)[0].SerializeToString())
        return path

    keyed("images", b"00_a.jpg", b"01_b.jpg")
    with pytest.raises(FormatError, match="images has 2 records, but short has 1"):
        kind("images", label_db=keyed("short", b"00_a.jpg"))
    with pytest.raises(FormatError, match=r"record 0 is '00_a.jpg' in one and '00_b.jpg'"):
        kind("images", label_db=keyed("shuffled", b"00_b.jpg", b"01_a.jpg"))
    with pytest.raises(FormatError, match="not aligned: record 1"):
        kind("images", label_db=keyed("gap", b"0000", b"0002"))
    assert caplog.text == ""
    assert len(kind("images", label_db=keyed("numbers", b"0000", b"0001"))) == 2
    assert "agree only in their numbers" in caplog.text


def test_a_mask_that_cannot_follow_is_never_silent(kind, caplog):
    write_arrays("images", PLANES), write_arrays("small", PLANES[:, :1, :4, :5])
    assert [*all_of(kind, "images", DataTransformer(scale=2), label_db="small")][1].shape[2] == 4
    with pytest.raises(FormatError, match="'00000000': its target is 1×4×5, and so cannot follow"):
        all_of(kind, "images", DataTransformer(**TRAIN), label_db="small")
    all_of(kind, "images", np.fliplr, label_db="images")
    assert caplog.text.count("its mask follows no crop") == 1


def detection_database(*more_boxes):
    """A white box of class 3, and a small one of class 5 in a corner. Then no box at all."""
    planes = np.zeros((3, 40, 80), np.uint8)
    planes[:, 10:30, 24:48] = 255
    boxes = [Box(3, 0.3, 0.25, 0.6, 0.75), Box(5, 0, 0, 0.05, 0.1, True), *more_boxes]
    values = [serialize_annotated(planes, planes.shape, found) for found in (boxes, [])]
    return write_database("boxes", values)


def test_boxes_come_in_pixels_on_request(caplog):
    (_, target), (_, empty) = Dataset(detection_database(), boxes=True)
    assert np.allclose(target["boxes"], [[24, 10, 48, 30], [0, 0, 4, 4]])
    assert (target["labels"].tolist(), target["difficult"].tolist()) == ([3, 5], [False, True])
    assert (empty["boxes"].shape, empty["boxes"].dtype) == ((0, 4), np.float32)
    assert (empty["labels"].dtype, caplog.text) == (np.int64, "")


@pytest.mark.parametrize(
    "transform",
    [
        DataTransformer(crop_size=(25, 50), mirror=True, phase="train", seed=0),
        create_augmenter((3, 50, 60), resize=64, rand_resize=True, rand_mirror=True, seed=0),
    ],
)
def test_boxes_follow_our_transforms(transform):
    dataset, counts = Dataset(detection_database(), transform, boxes=True), set()
    for _ in range(40):
        image, target = dataset[0]
        left, top, width, height = cv2.boundingRect((image[0] > 127).astype(np.uint8))
        assert np.allclose(target["boxes"][0], [left, top, left + width, top + height], atol=1)
        counts.add(len(target["labels"]))
    assert 1 in counts, "a box outside the crop is gone"


def test_what_cannot_give_or_carry_boxes_says_so(caplog):
    detection_database(Box(1, 0.5, 0.5, 0.4, 0.6))
    assert Dataset("boxes", boxes=True)[0][1]["labels"].tolist() == [3, 5]
    assert "an empty or inverted box" in caplog.text
    with pytest.raises(OptionError, match="cannot carry boxes"):
        Dataset("boxes", np.fliplr, boxes=True)
    with pytest.raises(FormatError, match="'00000000': no detection record"):
        Dataset(write_arrays("images", PLANES), boxes=True)[0]


def test_dropped_boxes_and_labels_are_named_once(cli, kind, caplog):
    *_, labels = all_of(kind, detection_database())
    assert (labels.tolist(), caplog.text.count("boxes holds boxes, which are dropped")) == (
        [-1, -1],
        1,
    )
    values = [datum.SerializeToString() for datum in raw_datums(30)]
    write_database("several", values[:20] + [value + b"\x28\x07" for value in values[20:]])
    all_of(kind, "several")
    assert caplog.text.count("several holds several or fractional labels") == 1
    command = ["transform"] if kind is Dataset else ["augment", "--data_shape=3,4,4"]
    for source in "boxes", "several":
        assert cli(*command, source, f"{source}.npz").err.count("which are dropped") == 1
