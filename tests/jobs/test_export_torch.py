import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import caffetools
from caffetools._nets.caffemodel import read_caffemodel
from tests.nets.fork_cases import CASES, prepared
from tests.nets.layer_cases import layer, net
from tests.nets.pytorch.cases import exported, run
from tests.nets.tiny import TinyNet, assert_close, save_weights
from tests.support import snapshot

pytestmark = pytest.mark.torch

FILES = "net.prototxt", "net.caffemodel"
ALONE = """
import sys
sys.modules["caffetools"] = sys.modules["onnxruntime"] = None
import torch
from out.model import load
print(load()(torch.full((2, 3, 6, 6), 100.0)).tolist())
"""


@pytest.mark.slow
def test_the_files_need_only_pytorch(cli):
    tiny = TinyNet()
    printed = cli("export_torch", *tiny.files, "out").out
    assert printed == "Wrote out/model.py and out/weights.pt: from data 4×3×6×6 to prob 4×7.\n"
    done = subprocess.run([sys.executable, "-c", ALONE], capture_output=True, check=True)
    assert_close(np.array(json.loads(done.stdout)), tiny(np.full((2, 3, 6, 6), 100)))


def test_the_report_and_chosen_outputs(cli):
    tiny = TinyNet().for_training()
    flags = "--outputs", "fc", "--outputs", "relu", "--images_dim", "6,6", "--json"
    assert cli("export_torch", *tiny.files, "out", *flags).json == {
        "model_file": "out/model.py",
        "weights_file": "out/weights.pt",
        "inputs": {"data": [1, 3, 6, 6]},
        "outputs": {"fc": [1, 7], "conv": [1, 2, 6, 6]},
        "stops_before": [],
    }
    prepared("net", CASES["detections"])
    outcome = cli("export_torch", *FILES, "ssd", "--json")
    assert outcome.json["stops_before"] == ["DetectionOutputout"]
    assert "stops before" in outcome.err


def test_a_refusal_leaves_everything_as_it_was(cli):
    tiny = TinyNet()
    cli("export_torch", *tiny.files, "out")
    Path("out/model.py").write_text("# edited")
    save_weights("half.caffemodel", {"conv": tiny.conv})
    before = snapshot(".")
    assert "Pass --overwrite" in cli("export_torch", *tiny.files, "out", status=1).err
    assert "is a file" in cli("export_torch", *tiny.files, tiny.files[0], status=1).err
    assert "stdout" in cli("export_torch", *tiny.files, "-", status=2).err
    assert "swapped" in cli("export_torch", *tiny.files[::-1], "new", status=1).err
    error = cli("export_torch", tiny.files[0], "half.caffemodel", "new", status=1).err
    assert "the layer 'fc' cannot run" in error
    assert snapshot(".") == before
    assert not Path("new").exists()
    cli("export_torch", *tiny.files, "out", "--overwrite")
    assert "class Net" in Path("out/model.py").read_text()


def test_any_name_stays_a_name():
    names = [
        *("a/b", "a.b", "a_b", "1x1", "class", "self", "forward", "training", "_calls", "__x"),
        *("卷积", "ﬁ", "fi", "torch", "nn", "outputs", "None", " ", "a b", "\\"),
        *('x"); print("spoken', "x\nprint('spoken')", '"""', "{0}", "# note"),
    ]
    layers = [
        layer("PReLU", "", "a", "TOP", "NAME")
        .replace('"TOP"', json.dumps(name, ensure_ascii=False))
        .replace('"NAME"', json.dumps(name, ensure_ascii=False))
        for name in names
    ]
    loaded, inputs = prepared("net", net(*layers))
    caffetools.export_torch(*FILES, "out")
    tree = ast.parse(Path("out/model.py").read_bytes())
    assert "print" not in [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    module, expected = caffetools.to_torch(*FILES), loaded.forward(**inputs)
    for each in module, exported("out"):
        for blob, actual in run(each, inputs.values(), sorted(names)).items():
            assert_close(actual, expected[blob])
    children = [name for name, _ in module.named_children()]
    assert children[:7] == ["a_b_2", "a_b_3", "a_b", "layer_1x1", "class_2", "self", "forward_2"]
    caffetools.save_caffemodel(module, "saved.caffemodel")
    assert list(read_caffemodel("saved.caffemodel")) == names
