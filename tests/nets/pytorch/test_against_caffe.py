"""Gradients, training and saved weights, beside real Caffe."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks import architectures
from caffetools import save_caffemodel, to_torch
from caffetools._nets.caffemodel import read_caffemodel
from tests.nets.layer_cases import FIXED, RANDOM_WEIGHTS, layer, net, varied
from tests.nets.pytorch.cases import BLOCK, FILLED, with_fields, written

pytestmark = [pytest.mark.torch, pytest.mark.caffe]

# In the TRAIN phase: the inputs, outputs, seeds and diffs of each net, and its blobs afterwards.
BACKWARD = """
import sys, caffe, numpy as np
for name in sys.argv[1:]:
    net = caffe.Net(name + '.prototxt', caffe.TRAIN, weights=name + '.caffemodel')
    random, found = np.random.RandomState(1), {}
    inputs = {blob: random.randn(*net.blobs[blob].data.shape).astype('f') for blob in net.inputs}
    for blob, values in net.forward(**inputs).items():
        found['output:' + blob] = values.copy()
        net.blobs[blob].diff[...] = found['seed:' + blob] = np.float32(random.randn(*values.shape))
    net.backward()
    for blob in net.inputs:
        found['input:' + blob], found['diff:' + blob] = inputs[blob], net.blobs[blob].diff
    for layer, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            found['%s:%d' % (layer, index)] = blob.diff
    np.savez(name, **found)
    net.save(name + '.after')
"""
# Caffe has no backward pass for these, or one that goes wrong in place or outside the image.
_WITHOUT_BACKWARD = ("argmax", "threshold", "in_place", "phases", "dropout", "mask", "empty")


def assert_near(actual, expected, where, tolerance=1e-4):
    error = np.linalg.norm(np.ravel(actual) - np.ravel(expected))
    assert error <= tolerance * np.linalg.norm(expected) + 1e-5, where


def compare_gradients(cases, reference, torch, tolerance=1e-4):
    for name, text in cases.items():
        written(f"force_backward: true\n{text}", name)
    reference("pycaffe", RANDOM_WEIGHTS, *(f"{name}.prototxt" for name in cases))
    reference("pycaffe", "-c", BACKWARD, *cases)
    for name in cases:
        module = to_torch(f"{name}.prototxt", f"{name}.caffemodel").train()
        found = np.load(f"{name}.npz")
        inputs = {x: torch.tensor(found[f"input:{x}"], requires_grad=True) for x in module.inputs}
        results = module(**inputs)
        results = results if isinstance(results, dict) else {module.outputs[0]: results}
        for blob, result in results.items():
            assert_near(result.detach(), found[f"output:{blob}"], (name, blob))
        seeds = [torch.tensor(found[f"seed:{blob}"]) for blob in results]
        torch.autograd.backward(list(results.values()), seeds)
        for blob, given in inputs.items():
            if given.grad is not None or found[f"diff:{blob}"].any():
                assert_near(given.grad, found[f"diff:{blob}"], (name, blob), tolerance)
        # Saved in place of the weights, the gradients get Caffe's names and layout.
        for parameter in module.parameters():
            parameter.data = parameter.grad
        save_caffemodel(module, "gradients.caffemodel")
        after = read_caffemodel(f"{name}.after")
        for owner, blobs in read_caffemodel("gradients.caffemodel").items():
            is_statistics = [blob.size for blob in blobs[2:]] == [1]
            expected = [found[f"{owner}:{index}"] for index in range(len(blobs))]
            for pair in zip(blobs, after[owner] if is_statistics else expected, strict=True):
                assert_near(*pair, (name, owner), tolerance)


def test_each_layers_gradients(reference, torch):
    cases = {name: FIXED[name] for name in FIXED if not any(x in name for x in _WITHOUT_BACKWARD)}
    cases |= {name: text for name, text in varied(6).items() if name[:3] not in ("max", "ave")}
    cases["mvn"] = cases["mvn"].replace("eps: 0.1", "")  # Caffe's gradient takes it for 0
    cases["maximum_of_ties"] = net(
        *(layer("Power", "scale: 1", "a", top) for top in "xyz"),
        layer("Scale", "filler { value: 1 }", "b", "w"),
        layer("Eltwise", "operation: MAX", "x y z w"),
        b=(2, 4, 5, 6),
    )
    cases["block"] = BLOCK
    compare_gradients(cases, reference, torch)


def test_the_gradients_of_whole_nets(reference, torch):
    resnet = architectures.resnet(2, blocks=(1, 1, 1, 1))
    cases = {"googlenet": architectures.googlenet(1), "resnet": resnet}
    cases["googlenet"] = re.sub(r'.*"Dropout".*', "", cases["googlenet"])
    # Rounding flips a few of their millions of ReLUs.
    compare_gradients(cases, reference, torch, tolerance=2e-2)


SOLVE = """
import caffe, numpy as np
solver = caffe.SGDSolver('solver.prototxt')
solver.net.copy_from('net.caffemodel')
for images, labels in zip(np.load('images.npy'), np.load('labels.npy')):
    solver.net.blobs['a'].data[...], solver.net.blobs['label'].data[...] = images, labels
    solver.step(1)
solver.net.save('by_caffe.caffemodel')
net = caffe.Net('net.prototxt', caffe.TEST, weights='by_torch.caffemodel')
np.save('prob', net.forward(a=images)['prob'])
"""


def test_tuning_gives_caffes_weights_and_caffe_runs_them(reference, torch):
    frozen = with_fields(layer("PReLU", "", "conv", "conv", "relu"), "param { lr_mult: 0 }")
    turned = layer("InnerProduct", f"num_output: 5 transpose: true {FILLED}", "conv", "fc", "fc")
    *start, _, _, softmax = BLOCK.splitlines(keepends=True)
    body = "".join([*start, frozen, turned])
    labels = layer("Input", "shape { dim: 2 }", "", "label")
    written(body + softmax)
    written(labels + body + layer("SoftmaxWithLoss", "", "fc label", "loss"), "train")
    solver = 'net: "train.prototxt" base_lr: 0.05 momentum: 0.9 lr_policy: "fixed" solver_mode: CPU'
    Path("solver.prototxt").write_text(solver)
    reference("pycaffe", RANDOM_WEIGHTS, "net.prototxt")
    images, classes = torch.randn(8, 2, 4, 5, 6), torch.randint(5, (8, 2))
    np.save("images", images)
    np.save("labels", classes)

    module = to_torch("net.prototxt", "net.caffemodel").train()
    optimizer = torch.optim.SGD(module.parameters(), lr=0.05, momentum=0.9)
    for batch, targets in zip(images, classes, strict=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(batch, outputs="fc"), targets).backward()
        optimizer.step()
    save_caffemodel(module, "by_torch.caffemodel")

    reference("pycaffe", "-c", SOLVE)
    ours = read_caffemodel("by_torch.caffemodel")
    for name, blobs in read_caffemodel("by_caffe.caffemodel").items():
        for actual, expected in zip(ours[name], blobs, strict=True):
            assert actual.shape == expected.shape
            assert_near(actual, expected, name)
    assert_near(module.eval()(images[-1]).detach(), np.load("prob.npy"), "prob")
