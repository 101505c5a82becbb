import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from caffetools import CaffeToolsError, FormatError, OptionError, save_caffemodel, to_torch
from caffetools import pycaffe as caffe
from caffetools._nets.caffemodel import read_caffemodel
from tests.nets.fork_cases import CASES, prepared
from tests.nets.layer_cases import layer, net, one
from tests.nets.pytorch.cases import BLOCK, FILLED, run, with_fields, written
from tests.nets.tiny import TinyNet, assert_close, save_weights
from tests.support import raw_datums, write_database

pytestmark = pytest.mark.torch

FILES = "net.prototxt", "net.caffemodel"


def dense(top, fields="", bottom="a", settings=""):
    text = layer("InnerProduct", f"num_output: 4 {FILLED} {settings}", bottom, top, top)
    return with_fields(text, fields)


def test_a_training_prototxt_gives_its_prediction_for_any_batch(torch):
    tiny = TinyNet().for_training("crop_size: 6")
    module, batch = to_torch(*tiny.files), torch.rand(3, 3, 6, 6) * 255
    assert not module.training
    assert list(module.state_dict()) == ["conv.weight", "conv.bias", "fc.weight", "fc.bias"]
    assert_close(module(data=batch).detach().numpy(), tiny(batch.numpy()))
    tiny.for_training()
    with pytest.raises(FormatError, match="images_dim"):
        to_torch(*tiny.files)
    assert torch.equal(to_torch(*tiny.files, images_dim=(6, 6))(batch), module(batch))


def test_without_weights_the_database_gives_the_input_its_channels():
    write_database("val_lmdb", raw_datums(2, (1, 5, 4)))
    module = to_torch(TinyNet().for_training().files[0])
    assert (module.conv.in_channels, module.fc.in_features) == (1, 2 * 5 * 4)


def test_inner_blobs_come_by_name(torch):
    loaded, inputs = prepared("net", BLOCK)
    expected, batch = loaded.forward(["conv", "fc"], **inputs), torch.from_numpy(inputs["a"])
    module = to_torch(*FILES).requires_grad_(False)
    for blob, actual in module(batch, outputs=["fc", "conv", "prob"]).items():
        assert_close(actual.numpy(), expected[blob])
    assert_close(module(batch, outputs="fc").numpy(), expected["fc"])
    features = to_torch(*FILES, outputs="relu")
    assert not hasattr(features, "fc")
    assert_close(features(batch).detach().numpy(), expected["conv"])
    with pytest.raises(OptionError, match=r"has no blob 'fc'. It holds only"):
        features(batch, outputs="fc")
    with pytest.raises(OptionError, match=r"has no blob 'prop'. It has prob"):
        to_torch(*FILES, outputs="prop")
    for given, named in ([], {}), ([batch, batch], {}), ([batch], {"a": batch}), ([], {"b": batch}):
        with pytest.raises(OptionError, match=r"takes the inputs \['a'\]"):
            module(*given, **named)


def test_the_value_between_a_batch_norm_and_its_scale_can_be_read():
    layers = layer("BatchNorm", "", "a", "x"), layer("Scale", "", "x", "y")
    for rest, outputs in ("", ["x", "y"]), (layer("Eltwise", "", "x y"), ["out"]):
        loaded, inputs = prepared("net", net(*layers, rest))
        expected = loaded.forward(outputs, **inputs)
        for blob, actual in run(to_torch(*FILES, outputs=outputs), [inputs["a"]], outputs).items():
            assert_close(actual, expected[blob])


def test_a_relu_overwrites_only_what_no_gradient_needs(torch):
    relu = layer("ReLU", "", "x", "x", "relu")
    assert to_torch(written(net(dense("x"), relu))).relu.inplace
    for text in (
        net(dense("x"), dense("y", bottom="x"), relu, layer("Eltwise", "", "x y")),
        net(layer("Sigmoid", "", "a", "x"), relu),
        net(layer("ReLU", "", "a", "a", "relu")),
    ):
        module, batch = to_torch(written(text)), torch.randn(2, 4, 5, 6, requires_grad=True)
        assert not module.relu.inplace
        module(batch).sum().backward()


def test_a_detector_stops_before_its_last_step_and_says_so(caplog):
    loaded, inputs = prepared("net", CASES["detections"])
    module = to_torch(*FILES)
    assert "stops before 'DetectionOutputout'" in caplog.text
    expected = loaded.forward(["loc", "scores", "priors"], **inputs)
    for blob, actual in run(module, inputs.values(), ["loc", "scores", "priors"]).items():
        assert_close(actual, expected[blob])
    with pytest.raises(OptionError, match="stops before the DetectionOutput layer"):
        to_torch(*FILES, outputs="out")


def test_one_message_names_all_that_a_net_lacks():
    text = net(
        layer("Warp", "", "a", "x"), layer("Flow", "", "x"), layer("ReLU", "tilt: 1", "a", "z")
    )
    with pytest.raises(FormatError, match=r"'Warp'.*'Flow'.*tilt"):
        to_torch(written(text))


def test_a_template_without_its_number_of_classes_is_refused():
    with pytest.raises(FormatError, match="it needs a num_output"):
        to_torch(written(one("InnerProduct", FILLED)))


def test_fillers_stand_in_for_a_renamed_layer_but_not_for_a_whole_net(torch, caplog):
    prepared("net", BLOCK)
    renamed = written(BLOCK.replace('name: "fc"', 'name: "new"'), "renamed")
    heads = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        heads.append(to_torch(renamed, FILES[1]).new.weight)
    assert "no weights for 'new', so fillers stand in" in caplog.text
    assert torch.equal(heads[0], heads[1])
    assert not torch.equal(heads[0], heads[2])
    save_weights("other.caffemodel", {"other": [np.ones(2)]})
    with pytest.raises(FormatError, match="has no weights under those"):
        to_torch(renamed, "other.caffemodel")
    to_torch(written(one("InnerProduct", "num_output: 2")))
    assert "are all 0" in caplog.text


def test_lr_mult_freezes_and_propagate_down_stops(torch):
    text = net(
        dense("x"),
        dense("y", "param { lr_mult: 0 } param { lr_mult: 2 } propagate_down: false", "x"),
    )
    module = to_torch(written(text))
    module(torch.ones(2, 4, 5, 6)).sum().backward()
    assert [name for name, each in module.named_parameters() if each.grad is not None] == ["y.bias"]
    assert not module.y.weight.requires_grad


@pytest.mark.parametrize("fields", ["", "include { phase: TRAIN }"])
def test_dropout_acts_in_train_mode_alone(fields, torch):
    dropout = with_fields(layer("Dropout", "dropout_ratio: 0.75", "x", "x"), fields)
    text = net(layer("AbsVal", "", "a", "x"), dropout, layer("Power", "shift: 1", "x"))
    module, ones = to_torch(written(text)), torch.ones(100, 100)
    assert module(ones).unique().tolist() == [2]
    dropped = module.train()(ones)
    assert dropped.unique().tolist() == [1, 5]
    assert dropped.mean() == pytest.approx(2, abs=0.1)


def test_dropouts_of_forks(torch):
    ones = torch.ones(100)
    late = to_torch(written(one("Dropout", "scale_train: false")))
    assert late(ones).unique().tolist() == [0.5]
    assert late.train()(ones).unique().tolist() == [0, 1]
    sampling = to_torch(written(one("Dropout", "sample_weights_test: true")))
    assert sampling(ones).unique().tolist() == [0, 2]


def test_batch_norm_follows_the_layer_of_each_phase(torch):
    def norm(stored, phase=None):
        text = layer("BatchNorm", f"use_global_stats: {stored}", name="bn")
        return with_fields(text, f"include {{ phase: {phase} }}" if phase else "")

    batch = torch.randn(2, 4, 5, 6) + 3
    twins = to_torch(written(net(norm("false", "TRAIN"), norm("true", "TEST")))).train()
    assert twins(batch).mean() == pytest.approx(0, abs=1e-5)
    assert_close(twins.bn.running_mean.numpy(), batch.mean((0, 2, 3)).numpy())
    prepared("net", net(norm("true")))
    fixed = to_torch(*FILES)
    assert torch.equal(fixed.eval()(batch), fixed.train()(batch))


def test_shared_weights_stay_one_and_are_saved_for_every_layer(torch):
    both, first = 'param { name: "w" } param { name: "b" }', 'param { name: "w" }'
    prepared("net", net(dense("x", both), dense("y", both), dense("z", first)))
    module = to_torch(*FILES).double()
    assert module.x is module.y
    assert module.z.weight is module.x.weight
    assert len(list(module.parameters())) == 3
    half = to_torch(*FILES, outputs="x")
    torch.nn.init.constant_(half.x.weight, 7)
    save_caffemodel(half, "tuned.caffemodel")
    saved = read_caffemodel("tuned.caffemodel")
    assert all((saved[name][0] == 7).all() for name in "xyz")
    assert_close(saved["z"][1], read_caffemodel(FILES[1])["z"][1])
    text = net(dense("x", first), dense("y", first, settings="transpose: true"), a=(2, 4))
    with pytest.raises(FormatError, match="'x' and 'y' use one blob in different ways"):
        to_torch(written(text))


def test_a_siamese_net_starts_from_the_weights_of_either_half(caplog):
    shared = 'param { name: "w" } param { name: "b" }'
    loaded, _ = prepared("net", net(dense("y")))
    module = to_torch(written(net(dense("x", shared), dense("y", shared))), FILES[1])
    assert_close(module.x.weight.detach().numpy(), loaded.params["y"][0].data)
    assert not caplog.text


def test_a_module_survives_copying_pickling_and_tracing(torch):
    _, inputs = prepared("net", BLOCK)
    module, batch = to_torch(*FILES), torch.from_numpy(inputs["a"])
    blank = to_torch(FILES[0])
    blank.load_state_dict(module.state_dict())
    for other in copy.deepcopy(module), pickle.loads(pickle.dumps(module)), blank:
        assert torch.equal(other(batch), module(batch))
        save_caffemodel(torch.nn.Sequential(other), "copy.caffemodel")
        saved = caffe.Net(FILES[0], "copy.caffemodel", caffe.TEST).forward(**inputs)
        assert_close(saved["prob"], module(batch).detach().numpy())


def test_saving_a_replaced_head_warns_and_anything_else_is_refused(torch, caplog):
    prepared("net", BLOCK)
    module = to_torch(*FILES)
    module.fc = torch.nn.Linear(36, 2)
    assert module(torch.ones(1, 4, 5, 6)).shape == (1, 2)
    save_caffemodel(module, "two.caffemodel")
    assert "'fc' are now 2×36, not 5×36" in caplog.text
    caffe.Net(written(BLOCK.replace("output: 5", "output: 2"), "two"), "two.caffemodel", caffe.TEST)
    with pytest.raises(OptionError, match="would replace the input"):
        save_caffemodel(module, FILES[0])
    with pytest.raises(CaffeToolsError, match=r"is no caffemodel\. Remove it"):
        save_caffemodel(module, "two.prototxt")
    module.relu = torch.nn.PReLU()
    with pytest.raises(OptionError, match=r"relu.weight has no place"):
        save_caffemodel(module, "bad.caffemodel")
    module.fc = torch.nn.Identity()
    with pytest.raises(OptionError, match=r"no values for fc.weight"):
        save_caffemodel(module, "bad.caffemodel")
    with pytest.raises(CaffeToolsError, match="this Linear holds none"):
        save_caffemodel(torch.nn.Linear(1, 1), "bad.caffemodel")
    assert not Path("bad.caffemodel").exists()


@pytest.mark.slow
def test_two_processes_train_as_one_and_need_no_onnx_runtime(torch):
    written(BLOCK)
    command = [sys.executable, Path(__file__).with_name("two_ranks.py")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=170, check=False)
    assert done.returncode == 0, done.stderr
    first, second, start = (read_caffemodel(f"{name}.caffemodel") for name in (0, 1, "start"))
    for name in "conv", "scale", "fc":
        assert np.array_equal(first[name][0], second[name][0])
        assert not np.allclose(first[name][0], start[name][0])
    assert first["bn"][2] == pytest.approx(1 + 0.9 + 0.81)
