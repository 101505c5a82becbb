"""Run by real pycaffe: give each NAME.prototxt a NAME.caffemodel of seeded random weights."""

import sys

import caffe  # type: ignore[import-not-found]
import numpy as np

for path in sys.argv[1:]:
    net, random = caffe.Net(path, caffe.TEST), np.random.RandomState(0)
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            if layer.type in ("Convolution", "Deconvolution", "InnerProduct") and index == 0:
                limit = (4 * blob.data.shape[0] / blob.count) ** 0.5  # keeps the values in range
                blob.data[...] = random.uniform(-limit, limit, blob.data.shape)
            elif (layer.type, index) in (("BatchNorm", 1), ("BatchNorm", 2), ("Scale", 0)):
                blob.data[...] = random.uniform(0.8, 1.2, blob.data.shape)
            else:
                blob.data[...] = random.uniform(-0.2, 0.2, blob.data.shape)
    net.save(path.replace(".prototxt", ".caffemodel"))
