"""A small project that trains, and the changes that tests make to it."""

from pathlib import Path

import cv2
import lmdb
import numpy as np

from caffetools import db, io, proto
from tests.nets.tiny import save_weights
from tests.support import picture, raw_datums, write_database

SOLVER = """net: "net.prototxt"
test_iter: 2 test_interval: 2
base_lr: 0.0001 lr_policy: "fixed" max_iter: 6
snapshot: 3 snapshot_prefix: "snapshots/net" solver_mode: CPU
"""
DATA = """
layer { name: "data" type: "Data" top: "data" top: "label" include { phase: %s }
        transform_param { scale: 0.01 }
        data_param { source: "%s" batch_size: 4 backend: LMDB } }"""
CONVOLUTION = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 3 kernel_size: 3 pad: 1 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }"""
CLASSIFIER = """
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool"
        pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "fc" type: "InnerProduct" bottom: "pool" top: "fc"
        inner_product_param { num_output: 3 } }
layer { name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy"
        include { phase: TEST } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""
NET = DATA % ("TRAIN", "train_db") + DATA % ("TEST", "val_db") + CONVOLUTION + CLASSIFIER
SEGMENTER = f"""
layer {{ name: "data" type: "Data" top: "data" transform_param {{ scale: 0.01 }}
        data_param {{ source: "train_db" batch_size: 4 backend: LMDB }} }}
layer {{ name: "masks" type: "Data" top: "label" transform_param {{ }}
        data_param {{ source: "masks_db" batch_size: 4 backend: LMDB }} }}
{CONVOLUTION}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "conv" bottom: "label" top: "loss" }}
"""
SHAPE = (3, 8, 8)


def edit(file, old, new, count=-1):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, count))


def net(old, new, count=-1):
    return lambda: edit("net.prototxt", old, new, count)


def solver(old, new):
    return lambda: edit("solver.prototxt", old, new)


def transform(settings, count=-1):
    """With a count of 1, in training alone."""
    return net("transform_param { ", f"transform_param {{ {settings} ", count)


def more(layers):
    return net('layer { name: "loss"', layers + '\nlayer { name: "loss"')


def data(name, datums, backend="lmdb"):
    """Another database in place of `name`_db."""

    def change():
        write_database(f"other_{name}", datums, backend)
        edit("net.prototxt", f'"{name}_db"', f'"other_{name}"')

    return change


def labelled(labels, shapes=(SHAPE,)):
    datums = []
    for index, label in enumerate(labels):
        (datum,) = raw_datums(1, shapes[index % len(shapes)], seed=100 + index)
        datum.label = label
        datums.append(datum)
    return datums


def newer_lmdb():
    with lmdb.open("newer", lib_version=1) as database, database.begin(write=True) as writing:
        for number, datum in enumerate(labelled([0, 1, 2, 1])):
            writing.put(b"%d" % number, datum.SerializeToString())
    edit("net.prototxt", "train_db", "newer")


def encoded(channels, depth=np.uint8):
    images = (picture(n, 8, 8, count).astype(depth) for n, count in enumerate(channels))
    files = (cv2.imencode(".png", image)[1] for image in images)
    return [proto.Datum(data=bytes(x), encoded=True, label=n % 3) for n, x in enumerate(files)]


def mean(name, shape, value=100):
    return lambda: io.write_mean(name, np.full(shape, value, np.float32))


def weights(**shapes):
    layers = {"conv": [(3, 3, 3, 3), (3,)], "fc": [(3, 48), (3,)]} | shapes
    arrays = {name: [np.full(s, 0.01) for s in blobs] for name, blobs in layers.items() if blobs}
    return lambda: save_weights("start.caffemodel", arrays)


def listed(line="{path} {label}\n", settings='root_folder: "images/"', sizes=(8,), end=""):
    """An ImageData layer for training."""

    def change():
        Path("images").mkdir()
        for n in range(8):
            cv2.imwrite(f"images/{n}.png", picture(n, sizes[n % len(sizes)], 8))
        lines = [line.format(path=f"{n}.png", label=n % 3) for n in range(8)]
        Path("list.txt").write_bytes(("".join(lines) + end).encode())
        edit("net.prototxt", '"Data"', '"ImageData"', 1)
        new = f'image_data_param {{ source: "list.txt" batch_size: 4 {settings}'
        edit("net.prototxt", 'data_param { source: "train_db" batch_size: 4 backend: LMDB', new)

    return change


def hdf5(source="files.txt", name="label", labels=(0, 1, 2, 0, 1, 2, 0, 1), transforms=False):
    """An HDF5Data layer for training."""

    def change():
        import h5py

        with h5py.File("train.h5", "w") as file:
            file["data"], file[name] = np.ones((8, *SHAPE), "f"), np.float32(labels)
        Path("files.txt").write_text("train.h5\n")
        edit("net.prototxt", '"Data"', '"HDF5Data"', 1)
        if not transforms:
            edit("net.prototxt", "transform_param { scale: 0.01 }", "")
        new = f'hdf5_data_param {{ source: "{source}" batch_size: 4'
        edit("net.prototxt", 'data_param { source: "train_db" batch_size: 4 backend: LMDB', new)

    return change


def segmenter(count=12, odd_value=2, sizes=((8, 8),)):
    def change():
        masks = [np.zeros((1, *sizes[n % len(sizes)]), np.uint8) for n in range(count)]
        masks[2][0, 4:] = odd_value
        with db.Writer("masks_db") as writer:
            for n, mask in enumerate(masks):
                writer.put(b"%08d" % n, io.array_to_datum(mask).SerializeToString())
        Path("net.prototxt").write_text(SEGMENTER)
        edit("solver.prototxt", "test_iter: 2 test_interval: 2", "")

    return change


def several_labels(second):
    """Vectors in a database of their own, which a Slice takes apart."""

    def change():
        vectors = [np.uint8([7 + n, second(n)]).reshape(2, 1, 1) for n in range(12)]
        write_database("vectors_db", map(io.array_to_datum, vectors))
        more("""
layer { name: "vectors" type: "Data" top: "vectors" include { phase: TRAIN }
        data_param { source: "vectors_db" batch_size: 4 backend: LMDB } }
layer { name: "slice" type: "Slice" bottom: "vectors" top: "age" top: "kind"
        include { phase: TRAIN } }
layer { name: "kind" type: "SoftmaxWithLoss" bottom: "fc" bottom: "kind" include { phase: TRAIN } }
""")()

    return change
