"""The ways in which scripts use `backward`. It runs under real pycaffe and under ours."""

import sys

import caffe
import numpy as np

random, found = np.random.RandomState(0), {}
net = caffe.Net("deploy.prototxt", caffe.TEST, weights="deploy.caffemodel")


def note(step, names, layers=()):
    for name in names:
        found[step + " " + name] = net.blobs[name].diff.copy()
    for name in layers:
        for index, blob in enumerate(net.params[name]):
            found[" ".join([step, name, str(index)])] = blob.diff.copy()


# A saliency map, twice, since the diffs of the weights add up.
net.forward(a=random.randn(2, 3, 8, 8))
found["saliency"] = net.backward(prob=np.eye(5)[[1, 3]])["a"].copy()
net.forward()
net.backward()
note("twice", ["a", "conv", "left", "mixed", "fc"], ["conv", "scale", "left", "fc"])
net.clear_param_diffs()

# Grad-CAM starts before the softmax, and ends early.
net.blobs["fc"].diff[...] = np.eye(5)[[0, 2]]
found["cam"] = net.backward(diffs=["mixed"], start="fc", end="mixed")["mixed"].copy()
note("cam", ["left", "right"], ["conv", "fc"])

# A script changes a hidden blob, and goes on from there.
net.blobs["mixed"].data[:, 0] = 5
net.forward(start="pool")
net.backward(prob=np.eye(5)[[4, 4]])
note("changed", ["mixed", "a"], ["fc"])

# Guided backpropagation clips the diff on its way.
net.forward()
net.backward(start="prob", end="pool")
net.blobs["mixed"].diff[...] = net.blobs["mixed"].diff.clip(0)
net.backward(start="mixed")
note("guided", ["a"])

# Any number of images.
seeds = np.eye(5)[:3]
outputs, diffs = net.forward_backward_all(a=random.randn(3, 3, 8, 8), prob=seeds)
found["all outputs"], found["all diffs"] = outputs["prob"], diffs["a"]

# DeepDream, at a size that only the early layers take.
source, target = net.blobs["a"], net.blobs["mixed"]
source.reshape(1, 3, 11, 13)
source.data[0] = random.randn(3, 11, 13)
for _ in range(3):
    net.forward(end="mixed")
    target.diff[:] = target.data
    net.backward(start="mixed")
    source.data[:] += 0.1 / np.abs(source.diff[0]).mean() * source.diff[0]
found["dream"] = source.data.copy()

# A net that feeds itself starts from its losses, each with its weight.
net = caffe.Net("fed.prototxt", caffe.TEST, weights="deploy.caffemodel")
net.forward()
net.backward()
note("fed", ["conv", "fc"], ["conv", "fc"])

np.savez(sys.argv[1], **found)
