"""Small projects, sound and broken, each a change to one that trains."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffetools import io
from tests.analysis.project.changes import (
    NET,
    SHAPE,
    SOLVER,
    data,
    encoded,
    hdf5,
    labelled,
    listed,
    mean,
    more,
    net,
    newer_lmdb,
    segmenter,
    several_labels,
    solver,
    transform,
    weights,
)
from tests.support import raw_datums, write_database


class Project(NamedTuple):
    changes: tuple[Callable[[], object], ...]
    verdict: str  # Caffe's: it "trains", "aborts", or reads "outside" its arrays
    words: str = ""  # of the one failure, or of a problem
    problems: tuple[str, ...] = ()

    def write(self):
        """In the current folder. The result is the flags that Caffe and we both take."""
        Path("snapshots").mkdir()
        Path("solver.prototxt").write_text(SOLVER)
        Path("net.prototxt").write_text(NET)
        write_database("train_db", raw_datums(12, SHAPE))
        write_database("val_db", raw_datums(8, SHAPE, seed=1))
        for change in self.changes:
            change()
        return ["--weights", "start.caffemodel"] if Path("start.caffemodel").exists() else []


def sound(*changes):
    return Project(changes, "trains")


def wrong(problem, words, *changes):
    return Project(changes, "trains", words, (problem,))


def aborts(words, *changes):
    return Project(changes, "aborts", words)


def outside(words, *changes):
    return Project(changes, "outside", words)


TWO_SIZES = (SHAPE, (3, 10, 12))
MEAN_FILE = 'mean_file: "mean.binaryproto"'
GLOBAL_POOLING = net("kernel_size: 2 stride: 2", "global_pooling: true")
BATCH_OF_ONE = net("batch_size: 4", "batch_size: 1", 1)
IGNORING = net('top: "loss"', 'top: "loss" loss_param { ignore_label: 255 }')
SECOND_FC = 'layer { name: "%s" type: "InnerProduct" bottom: "pool" top: "fc2" %s }'

PROJECTS = {
    "plain": sound(),
    "mean and crop": sound(mean("mean.binaryproto", SHAPE), transform(f"{MEAN_FILE} crop_size: 6")),
    "one mean_value": sound(transform("mean_value: 9 mirror: true")),
    "leveldb": sound(data("train", raw_datums(12, SHAPE), "leveldb"), net(" backend: LMDB", "", 1)),
    "mixed sizes, cropped": sound(
        data("train", labelled([0, 1, 2, 1] * 2, TWO_SIZES)), transform("crop_size: 8")
    ),
    "mixed sizes, one at a time": sound(
        data("train", labelled([0, 1, 2, 1], TWO_SIZES)), BATCH_OF_ONE, GLOBAL_POOLING
    ),
    "gray forced to colour": sound(
        data("train", encoded([3, 1, 3, 3])), transform("force_color: true", 1)
    ),
    "ignored label": sound(data("train", labelled([0, 1, 255, 2])), IGNORING),
    "fine-tuning": sound(weights(fc=None, old_fc=[(9, 48), (9,)])),
    "image list": sound(listed()),
    "image list with CRLF, resized": sound(
        listed("images/{path} {label}\r\n", "new_height: 8 new_width: 8", sizes=(8, 11))
    ),
    "hdf5": sound(hdf5()),
    "masks": sound(segmenter(odd_value=255), IGNORING),
    "sliced labels": sound(several_labels(lambda n: n % 3)),
    "hinge loss": sound(net('"SoftmaxWithLoss"', '"HingeLoss"')),
    "broken test phase that is never built": sound(
        net("val_db", "gone"), solver("test_iter: 2 test_interval: 2", "")
    ),
    "two prototxts": sound(solver("net:", 'test_net: "net.prototxt" train_net:')),
    "net inside the solver": sound(solver('net: "net.prototxt"', f"net_param {{ {NET} }}")),
    "other mean": wrong("other_mean", "subtracts no mean", transform("mean_value: 9", 1)),
    "other mean file": wrong(
        "other_mean",
        "val.binaryproto (90, 90, 90)",
        mean("mean.binaryproto", SHAPE),
        mean("val.binaryproto", SHAPE, 90),
        transform('mean_file: "val.binaryproto"'),
        net("val.binaryproto", "mean.binaryproto", 1),
    ),
    "other scale": wrong("other_scale", "0.5 in training", net("scale: 0.01", "scale: 0.5", 1)),
    "short test": wrong("partial_test", "Set test_iter: 2", solver("test_iter: 2", "test_iter: 1")),
    "sorted": wrong("sorted_labels", "sorted", data("train", labelled(sorted([0, 1, 2] * 4)))),
    "test on training data": wrong("leak", "training data", net("train_db", "val_db")),
    "crop in data_param": wrong(
        "ignored_settings", "ignores crop_size", net("batch_size", "crop_size: 99 batch_size", 1)
    ),
    "pooling in place": wrong(
        "in_place", "in place", net('top: "pool"', 'top: "conv"'), net('"pool" top', '"conv" top')
    ),
    "no filler": wrong("zero_weights", "'conv'", net('weight_filler { type: "xavier" }', "")),
    "fewer masks": wrong("unpaired_counts", "11 records", segmenter(count=11)),
    "mirrored apart": wrong(
        "transformed_apart", "its mirror", segmenter(), transform("mirror: true", 1)
    ),
    "layer only in the test": wrong(
        "untrained_layers",
        "'extra'",
        more(
            SECOND_FC % ("extra", "inner_product_param { num_output: 2 } include { phase: TEST }")
        ),
    ),
    "missing source": aborts("'data' (TEST): its source gone does not", net("val_db", "gone")),
    "missing net": aborts("its net gone.prototxt does not", solver("net.proto", "gone.proto")),
    "missing mean": aborts("its mean_file mean.binaryproto does not", transform(MEAN_FILE, 1)),
    "no backend": aborts("Put `backend: LMDB`", net(" backend: LMDB", "", 1)),
    "other backend": aborts("`backend: LEVELDB`", data("val", raw_datums(8, SHAPE), "leveldb")),
    "data.mdb as the source": aborts("only the folder", net("val_db", "val_db/data.mdb")),
    "one leveldb twice": aborts(
        "opens only once",
        data("train", raw_datums(8, SHAPE), "leveldb"),
        net("val_db", "other_train"),
        net(" backend: LMDB", ""),
    ),
    "empty database": aborts("has no records", data("train", [])),
    "no Datum": aborts("bad records (00000003", data("train", [*labelled([0, 1, 2]), b"text"])),
    "newer LMDB": aborts("format of LMDB 1.0", newer_lmdb),
    "16 bits": aborts("16 bits", data("train", encoded([3] * 4, np.uint16))),
    "mean of the crop's size": aborts(
        "is 3×6×6, but train_db has images of 3×8×8",
        mean("mean.binaryproto", (3, 6, 6)),
        transform("crop_size: 6"),
        transform(MEAN_FILE, 1),
    ),
    "npy mean": aborts("convert_mean", mean("m.npy", SHAPE), transform('mean_file: "m.npy"', 1)),
    "mean of three axes": aborts(
        "only as 1×C×H×W",
        lambda: io.write_proto_binary("mean.binaryproto", io.array_to_blob(np.ones(SHAPE))),
        transform(MEAN_FILE, 1),
    ),
    "two means": aborts(
        "both mean_file and",
        mean("mean.binaryproto", SHAPE),
        transform(f"{MEAN_FILE} mean_value: 1", 1),
    ),
    "two mean_values": aborts("2 of mean_value", transform("mean_value: [1, 2]", 1)),
    "large crop": aborts("Lower it to 8", transform("crop_size: 9", 1), GLOBAL_POOLING),
    "mixed sizes": aborts("needs one shape", data("train", labelled([0, 1, 2, 1], TWO_SIZES))),
    "gray among colour": aborts("Set force_color", data("train", encoded([3, 3, 1, 3]))),
    "mixed sizes before a matrix": aborts(
        "one of 3×10×12 needs 3×90", data("train", labelled([0, 1], TWO_SIZES)), BATCH_OF_ONE
    ),
    "test images of another size": aborts(
        "3×48 and 3 in training, but of 3×90", data("val", raw_datums(8, TWO_SIZES[1]))
    ),
    "unknown bottom": aborts("Did you mean 'pool'?", net('bottom: "pool"', 'bottom: "pool1"')),
    "no phases": aborts("already makes its top", net("include { phase: TRAIN }", "")),
    "sum of two shapes": aborts(
        "differ in shape",
        more('layer { name: "sum" type: "Eltwise" bottom: "conv" bottom: "pool" top: "sum" }'),
    ),
    "large kernel": aborts("'conv': its output would", net("kernel_size: 3", "kernel_size: 13")),
    "groups": aborts("its 2 groups", net("pad: 1", "pad: 1 group: 2")),
    "swapped bottoms": aborts(
        "'loss'", net('"fc" bottom: "label" top: "loss"', '"label" bottom: "fc" top: "loss"')
    ),
    "top 5 of 3": aborts("top_k", net('top: "accuracy"', 'top: "a" accuracy_param { top_k: 5 }')),
    "param without a bias": aborts(
        "more param blocks (2)",
        net("inner_product_param {", "param {} param {} inner_product_param { bias_term: false"),
    ),
    "shared weights of two shapes": aborts(
        "shares the weights 'w'",
        net("inner_product_param {", 'param { name: "w" } inner_product_param {'),
        more(SECOND_FC % ("fc2", 'param { name: "w" } inner_product_param { num_output: 2 }')),
    ),
    "AbsVal in place": aborts("cannot work in place", net('"ReLU"', '"AbsVal"')),
    "in place after another reader": aborts(
        "which the layer 'pool' reads too",
        more('layer { name: "late" type: "ReLU" bottom: "conv" top: "conv" }'),
    ),
    "learned statistics": aborts(
        "cannot have an lr_mult", net('"ReLU"', '"BatchNorm" param { lr_mult: 1 }')
    ),
    "no gradient": aborts("has no gradient", net('"ReLU"', '"Threshold"')),
    "misspelled field": aborts("Did you mean crop_size?", transform("crop_sze: 4", 1)),
    "misspelled type": aborts("Write 'ReLU'", net('"ReLU"', '"Relu"')),
    "misspelled filler": aborts("Did you mean 'xavier'?", net("xavier", "Xavier")),
    "sparse xavier": aborts("only a gaussian", net('"xavier"', '"xavier" sparse: 2')),
    "no infogain matrix": aborts("source is not set", net("SoftmaxWithLoss", "InfogainLoss")),
    "nameless layer with a slip": aborts(
        "Did you mean stride?", net('name: "pool"', ""), net("stride", "strid")
    ),
    "Slice of nothing": aborts("no bottom", more('layer { name: "s" type: "Slice" top: "s" }')),
    "escape in a source": aborts("forward slashes", net("val_db", r"D:\0\test")),
    "escape in a root": aborts("forward slashes", listed(settings=r'root_folder: "D:\001"')),
    "lost brace": aborts("closing", net('top: "loss" }', 'top: "loss"')),
    "byte order mark": aborts("byte order mark", net("\nlayer", "\ufefflayer", 1)),
    "weights of another shape": aborts("rename the layer", weights(fc=[(9, 48), (9,)])),
    "weights without a bias": aborts("has 3×48.", weights(fc=[(3, 48)])),
    "no snapshot folder": aborts("mkdir -p -- gone", solver("snapshots/", "gone/")),
    "no folder for the last snapshot": aborts(
        "after the whole training", solver("snapshots/", "gone/"), solver("snapshot: 3", "")
    ),
    "no lr_policy": aborts("lr_policy", solver('lr_policy: "fixed"', "")),
    "no test_interval": aborts("set test_interval", solver("test_interval: 2", "")),
    "no test_iter": aborts(
        "one test_iter for each", solver("test_iter: 2", 'test_net: "net.prototxt"')
    ),
    "AdaGrad with momentum": aborts(
        "no momentum", solver("max_iter", 'type: "AdaGrad" momentum: 0.9 max_iter')
    ),
    "list with a blank line": aborts("Remove the blank line", listed(end="\n")),
    "list with tabs": aborts("one space", listed("{path}\t{label}\n")),
    "root without a slash": aborts("with a slash", listed(settings='root_folder: "images"')),
    "list of mixed sizes": aborts("Set new_height", listed(sizes=(8, 9))),
    "hdf5 file as the source": aborts("must be a text file", hdf5(source="train.h5")),
    "hdf5 without the top": aborts("no dataset `label`", hdf5(name="labels")),
    "hdf5 with a transform": aborts("takes no transform_param", hdf5(transforms=True)),
    "masks of another size": aborts("'label' is 4×1×8×6", segmenter(sizes=((8, 6),))),
    "one mask of another size": aborts(
        "'label' is 1×1×8×6",
        segmenter(sizes=((8, 8), (8, 8), (8, 6))),
        net("batch_size: 4", "batch_size: 1"),
    ),
    "labels from 1": outside("Number the classes from 0", data("train", labelled([1, 2, 3, 1]))),
    "label -1": outside("ignore_label: -1", data("train", labelled([0, 1, -1, 2]))),
    "large label in hdf5": outside("num_output to 6", hdf5(labels=(0, 1, 2, 0, 1, 2, 0, 5))),
    "255 in a mask": outside("ignore_label: 255", segmenter(odd_value=255)),
    "label that only the loss ignores": outside(
        "accuracy_param { ignore_label: 255 }", data("val", labelled([0, 1, 255, 2])), IGNORING
    ),
    "large sliced label": outside("vectors_db has the label 3", several_labels(lambda n: n % 4)),
}
