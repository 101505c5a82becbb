"""Each short cut gives what the plain way gives."""

import random

import numpy as np
import pytest
from google.protobuf import text_format

from caffetools import FormatError, proto
from caffetools._nets.model import Model
from caffetools._nets.quick_text import parse_plain
from caffetools._nets.runtime import Session
from caffetools._nets.window_chain import Chain
from tests.nets.fork_cases import CASES, prepared
from tests.nets.layer_cases import FIXED, layer, net, varied
from tests.nets.tiny import assert_close

ODD = [*"{}:#\"'\\-+.,;[<0e \n", "1e9", "0x1", "inf", "1f", "é", "true", "MAX", "name", "9" * 12]


def test_the_quick_parser_agrees_with_text_format_or_declines():
    draw, taken = random.Random(0), 0
    nets = [text_format.Parse(text, proto.NetParameter()) for text in (FIXED | CASES).values()]
    texts = [text_format.MessageToString(message) for message in nets]
    for text, message in zip(texts, nets, strict=True):
        assert parse_plain(text, quick := proto.NetParameter()) and quick == message
    for _ in range(1500):
        text = draw.choice(texts)
        at = draw.randrange(len(text))
        insert = draw.choice([*ODD, "", text[at:].partition("\n")[2].partition("\n")[0]])
        text = text[:at] + insert + text[at + draw.randrange(3) :]
        if parse_plain(text, quick := proto.NetParameter()):
            taken += 1
            assert quick == text_format.Parse(text, proto.NetParameter()), text
    assert 100 < taken < 1400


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
