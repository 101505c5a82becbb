"""Each layer as a module, as exported source and as saved weights."""

import numpy as np
import pytest

from caffetools import export_torch, save_caffemodel, to_torch
from caffetools import pycaffe as caffe
from caffetools._nets.caffemodel import read_caffemodel
from caffetools._nets.translate import SCORES, TRANSLATIONS
from tests.nets.fork_cases import prepared
from tests.nets.layer_cases import FIXED, RECORDED, one, varied
from tests.nets.pytorch.cases import FORK_CASES, exported, run, written
from tests.nets.test_layers import MIXING
from tests.nets.tiny import assert_close

pytestmark = pytest.mark.torch

FILES = "net.prototxt", "net.caffemodel"
# Their results' shapes depend on the values, which the meta device does not have.
BY_VALUE = {"proposal", "python_proposal", "roi_pooling"}


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as results:
        return dict(results)


def assert_all_forms_give(expected, inputs):
    module = to_torch(*FILES)
    arrays = [inputs[name] for name in module.inputs]
    export_torch(*FILES, "exported", overwrite=True)
    source = exported("exported")
    assert list(source.state_dict()) == list(module.state_dict())
    assert set(module.outputs) == set(expected)
    for each in module, source:
        for blob, actual in run(each, arrays, module.outputs).items():
            assert_close(actual, expected[blob])
    save_caffemodel(module, "saved.caffemodel")
    before, after = map(read_caffemodel, (FILES[1], "saved.caffemodel"))
    assert list(after) == list(before)
    for name, blobs in before.items():
        for old, new in zip(blobs, after[name], strict=True):
            np.testing.assert_allclose(new.squeeze(), old.squeeze(), rtol=1e-6)
    return module


@pytest.mark.parametrize("name", FIXED)
def test_each_layer_gives_what_caffe_recorded(name, recorded):
    recorded[name].tofile(FILES[1])
    net, draw = caffe.Net(written(FIXED[name]), caffe.TEST), np.random.RandomState(1)
    inputs = {blob: draw.randn(*net.blobs[blob].shape).astype("f") for blob in net.inputs}
    expected = {blob: recorded[f"{name}:{blob}"] for blob in net.outputs}
    module = assert_all_forms_give(expected, inputs)
    if name not in MIXING:
        larger = [np.concatenate([inputs[blob], inputs[blob][:1]]) for blob in module.inputs]
        for blob, actual in run(module, larger, module.outputs).items():
            first = expected[blob][: len(expected[blob]) // len(inputs["a"])]
            assert_close(actual, np.concatenate([expected[blob], first]))


@pytest.mark.parametrize("name", FORK_CASES)
def test_each_forks_layer_gives_what_net_does(name):
    net, inputs = prepared("net", FORK_CASES[name])
    assert_all_forms_give(net.forward(**inputs), inputs)


def test_windows_of_any_geometry_give_what_net_does():
    cases = {name: text for name, text in varied(30).items() if name[:3] in ("max", "ave")}
    cases |= varied(4, seed=1)
    cases["floor"] = one("Pooling", "pool: AVE kernel_size: 3 pad: 2 stride: 2 ceil_mode: false")
    cases["empty_mask"] = one("Pooling", "kernel_size: 1 stride: 2", "x y")
    for text in cases.values():
        net, inputs = prepared("net", text)
        actual = run(to_torch(*FILES), inputs.values(), net.outputs)
        for blob, expected in net.forward(**inputs).items():
            np.testing.assert_allclose(actual[blob], expected, rtol=1e-4, atol=1e-4, err_msg=text)


@pytest.mark.slow
@pytest.mark.parametrize(("device", "kind"), [("meta", "float32"), ("cpu", "float64")])
def test_no_layer_is_tied_to_a_device_or_a_precision(device, kind, torch):
    place = {"device": device, "dtype": getattr(torch, kind)}
    for name, text in {**FIXED, **FORK_CASES}.items():
        if name in BY_VALUE and device == "meta":
            continue
        _, inputs = prepared("net", text)
        module = to_torch(*FILES).to(**place).train()
        given = [torch.from_numpy(inputs[blob]).to(**place) for blob in module.inputs]
        results = module(*(each.requires_grad_() for each in given))
        for result in results.values() if isinstance(results, dict) else [results]:
            assert result.device.type == device, name
            if result.requires_grad:
                assert result.dtype == place["dtype"], name
                result.sum().backward(retain_graph=True)


@pytest.mark.parametrize("name", ["roi_pooling", "psroi_pooling", "unpool", "lstm", "normalize"])
def test_gradients_that_caffe_cannot_check_match_finite_differences(name, torch):
    _, inputs = prepared("net", FORK_CASES[name])
    module = to_torch(*FILES).double()
    first, *others = (torch.from_numpy(inputs[blob]).double() for blob in module.inputs)
    check = torch.autograd.gradcheck
    assert check(lambda x: module(x, *others), [first.requires_grad_()], fast_mode=True)


def test_every_type_of_layer_has_a_module_or_is_known_to_have_none():
    from caffetools._nets.layers import regions, windows
    from caffetools._nets.pytorch import translate

    known = {*translate._PARTS, *translate._WITHOUT_MODULE, "BatchNorm", "BN"}
    others = {how for kind, how in (TRANSLATIONS | SCORES).items() if kind not in known}
    assert others == {windows.convolution, regions.proposal}
