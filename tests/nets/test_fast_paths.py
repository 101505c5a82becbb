"""Each short cut gives what the plain way gives."""

import random

import numpy as np
import pytest

from caffetools import FormatError
from caffetools._nets.model import Model
from caffetools._nets.runtime import Session
from caffetools._nets.window_chain import Chain
from tests.nets.fork_cases import prepared
from tests.nets.layer_cases import layer, net, varied
from tests.nets.tiny import assert_close


def test_a_chain_of_windows_resizes_as_a_translation_would():
    draw, chains = random.Random(0), 0
    for text in varied(12).values():
        prepared("net", text + layer("PReLU", "", "out", "out") + layer("Split", "", "out", "x y"))
        model = Model("net.prototxt", "net.caffemodel")
        shapes = model.input_shapes()
        if not (chain := Chain.of(model.graph(shapes, free_size=True), model.net.layers)):
            continue
        chains += 1
        for _ in range(8):
            shape = (*shapes["a"][:2], draw.randint(1, 12), draw.randint(1, 12))
            if quick := chain.resized(shape):
                plain = model.graph({"a": shape}, free_size=True)
                assert (quick.blobs, quick.tops) == (plain.blobs, plain.tops)
                assert quick.is_same(plain)
            else:
                with pytest.raises(FormatError):
                    model.graph({"a": shape})
    assert chains > 12


def test_tuned_operators_give_what_the_plain_ones_give():
    text = net(layer("PReLU", "", "a", "x"), layer("Softmax", "", "x"), a=(2, 3, 40, 40))
    inputs = {"a": prepared("net", text)[1]["a"] * np.float32(30)}
    model, results, operators = Model("net.prototxt", "net.caffemodel"), [], []
    for model.plain in (False, True):
        graph = model.graph(model.input_shapes())
        results.append(Session(graph, ["out"], threads=1).run(inputs)["out"])
        operators.append({node.operator for node in graph.nodes})
    assert_close(*results)
    assert operators[1] == {"PRelu", "Softmax"} and operators[0].isdisjoint(operators[1])
