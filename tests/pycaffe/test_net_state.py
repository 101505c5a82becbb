"""What a script can change in a Net, and what it can hold on to."""

from pathlib import Path

import numpy as np
import pytest

from caffetools import CaffeToolsError, FormatError, OptionError
from caffetools import pycaffe as caffe
from caffetools._nets import runner
from tests.nets.layer_cases import FIXED, layer, net, one
from tests.nets.tiny import TinyNet, assert_close, save_weights

BATCH = np.random.RandomState(0).uniform(0, 255, (4, 3, 6, 6)).astype("f")


@pytest.fixture
def tiny():
    return TinyNet()


@pytest.fixture
def loaded(tiny):
    return caffe.Net(*tiny.files, caffe.TEST)


@pytest.fixture
def sessions(monkeypatch):
    """The sessions that are made."""
    made, real = [], runner.Session
    monkeypatch.setattr(runner, "Session", lambda *a, **k: made.append(real(*a, **k)) or made[-1])
    return made


def bare(text):
    Path("net.prototxt").write_text(text)
    return caffe.Net("net.prototxt", caffe.TEST)


def test_arrays_stay_live_and_results_stay_put(loaded, tiny):
    data, row, prob = (loaded.blobs[name].data for name in ("data", "conv", "prob"))
    row, results = row[1], []
    for batch in (BATCH, BATCH[::-1]):
        data[...] = batch
        results.append(loaded.forward()["prob"])
        assert_close(row, tiny.hidden(batch)[1])
        assert_close(prob, tiny(batch))
    assert_close(results[0], tiny(BATCH))
    loaded.forward(data=BATCH / 2)
    assert_close(data, BATCH / 2)
    loaded.forward_all(data=BATCH / 3)
    assert_close(row, tiny.hidden(BATCH / 3)[1])


def test_written_params_take_effect_at_each_pass(loaded, tiny):
    loaded.forward(data=BATCH)
    before, bias = tiny.hidden(BATCH), loaded.params["fc"][1].data[2:]
    loaded.layer_dict["conv"].blobs[0].data *= 2
    assert_close(loaded.blobs["conv"].data, before)
    tiny.conv[0] *= 2
    for _ in range(2):
        bias += 1
        tiny.fc[1][2:] += 1
        assert_close(loaded.forward()["prob"], tiny(BATCH))


def test_looking_costs_no_new_session(loaded, sessions):
    assert [blob.data.ndim for blob in loaded.blobs.values()] == [4, 4, 2, 2]
    held = loaded.params["fc"][0].data
    for _ in range(3):
        loaded.forward(data=BATCH)
        assert loaded.params["conv"][0].data.any() and held.any()
    assert [session._names for session in sessions] == [["prob"]]


def test_all_sizes_after_the_first_share_one_session(sessions):
    pooling = layer("Pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1", "a", "x")
    text = net(pooling, layer("Reshape", "shape { dim: [0, 2, -1] }", "x"))
    loaded = bare(text)
    inputs = [np.random.RandomState(0).rand(1, 4, side, 20 - side) for side in range(4, 10)]
    results = [loaded.forward(a=values)["out"] for values in inputs]
    assert len(sessions) == 2
    for values, result in zip(inputs, results, strict=True):
        assert_close(result, bare(text).forward(a=values)["out"])


def test_a_size_that_does_not_fit_is_refused_by_a_shared_session_too():
    loaded = bare(one("Eltwise", b=(2, 4, 5, 6)))
    for side in (2, 3):
        loaded.forward(a=np.ones((1, 4, side, 2)), b=np.ones((1, 4, side, 2)))
    with pytest.raises(FormatError, match="differ in shape"):
        loaded.forward(a=np.ones((1, 4, 4, 2)), b=np.ones((1, 4, 1, 2)))


def test_a_pass_can_start_from_a_blob_that_was_changed(loaded, tiny):
    loaded.forward(data=BATCH, end="conv")
    loaded.blobs["conv"].data[...] -= 2
    expected = (loaded.blobs["conv"].data.clip(0).reshape(4, -1)) @ tiny.fc[0].T + tiny.fc[1]
    assert_close(loaded.forward(start="relu", end="fc")["fc"], expected)
    assert loaded.blobs["conv"].data.min() == 0
    loaded.blobs["fc"].data[...] = 0
    assert_close(loaded.forward(start="prob")["prob"], np.full((4, 7), 1 / 7))
    assert_close(loaded.forward(start="input")["prob"], tiny(BATCH))
    assert list(loaded.layer_dict) == ["input", "conv", "relu", "fc", "prob"]


@pytest.mark.parametrize("start", [None, "conv"])
def test_a_size_need_fit_only_the_layers_that_run(loaded, tiny, start):
    loaded.blobs["data"].reshape(4, 3, 2, 5)
    loaded.blobs["data"].data[...] = BATCH[..., :2, :5]
    assert_close(loaded.forward(start=start, end="relu")["conv"], tiny.hidden(BATCH)[..., :2, :5])
    with pytest.raises(FormatError, match="'fc' cannot run"):
        loaded.forward()
    loaded.blobs["data"].reshape(*BATCH.shape)
    loaded.reshape()
    assert [loaded.blobs[name].shape for name in loaded._blob_names[:2]] == [
        (4, 3, 6, 6),
        (4, 2, 6, 6),
    ]


def test_a_layer_can_work_in_place_on_the_input():
    loaded = bare(net(layer("Power", "scale: 2", "a", "a"), layer("AbsVal"), a=BATCH.shape))
    assert_close(loaded.forward(a=BATCH, end="Powera")["a"], 2 * BATCH)
    assert_close(loaded.forward(start="AbsValout")["out"], 2 * BATCH)
    assert_close(loaded.forward_all(["a"], a=BATCH)["a"], 2 * BATCH)
    loaded.blobs["a"].data[...] = 1
    assert loaded.forward()["out"].mean() == loaded.blobs["a"].data.mean() == 2


def test_a_net_without_weights_copies_and_saves(tiny, caplog):
    empty = caffe.Net(tiny.files[0], caffe.TEST)
    shapes = {name: [blob.data.shape for blob in blobs] for name, blobs in empty.params.items()}
    assert shapes == {"conv": [(2, 3, 1, 1), (2,)], "fc": [(7, 72), (7,)]}
    assert_close(empty.forward(data=BATCH)["prob"], np.full((4, 7), 1 / 7))
    save_weights("part.caffemodel", {"conv": tiny.conv, "other": [[1.0]]})
    empty.copy_from("part.caffemodel")
    assert_close(empty.forward(["conv"])["conv"], tiny.hidden(BATCH))
    assert "No weights were copied for fc" in caplog.text
    empty.params["fc"][0].data[...], empty.params["fc"][1].data[...] = tiny.fc
    for _ in range(2):  # the second replaces the first
        empty.save("saved.caffemodel")
    again = caffe.Net(tiny.files[0], "saved.caffemodel", caffe.TEST)
    assert_close(again.forward(data=BATCH)["prob"], tiny(BATCH))
    with pytest.raises(CaffeToolsError):
        empty.save(tiny.files[0])


def test_copying_weights_of_another_shape_changes_nothing(loaded, tiny):
    save_weights("other.caffemodel", {"conv": [x * 2 for x in tiny.conv], "fc": tiny.conv})
    with pytest.raises(FormatError, match="'fc' cannot be copied: it needs weights of 7×72"):
        loaded.copy_from("other.caffemodel")
    assert_close(loaded.forward(data=BATCH)["prob"], tiny(BATCH))


def test_a_layer_that_the_caffemodel_lacks_runs_only_once_it_is_written(tiny):
    save_weights("part.caffemodel", {"conv": tiny.conv})
    loaded = caffe.Net(tiny.files[0], "part.caffemodel", caffe.TEST)
    assert_close(loaded.forward(data=BATCH, end="relu")["conv"], tiny.hidden(BATCH))
    with pytest.raises(FormatError, match=r"'fc' cannot run: .* no weights under that name"):
        loaded.forward()
    loaded.params["fc"][0].data[...], loaded.params["fc"][1].data[...] = tiny.fc
    assert_close(loaded.forward()["prob"], tiny(BATCH))


def test_a_prototxt_can_hold_its_weights():
    blobs = "blobs { shape { dim: 2 } data: [3, 5] } top:"
    text = net(layer("Scale").replace("top:", blobs), a=(1, 2))
    assert_close(bare(text).forward(a=[[1, 2]])["out"], [[3, 10]])
    with pytest.raises(FormatError, match="weights of 4, but the prototxt has 2"):
        bare(text.replace("[1, 2]", "[1, 4]"))


@pytest.mark.parametrize("largest", [1, 1e-30])
def test_only_weights_that_are_negligible_in_their_layer_count_as_zero(largest):
    loaded = bare(one("Convolution", "num_output: 40 kernel_size: 1", a=(1, 40, 1, 1)))
    filters = loaded.params["Convolutionout"][0].data
    filters[...], filters[0] = 1e-33, largest
    out = loaded.forward(a=np.ones((1, 40, 1, 1)))["out"].ravel()
    assert np.allclose(out[:2], [40 * largest, 0 if largest == 1 else 4e-32], atol=0)
    assert filters[1].min() > 0


def test_mvn_gives_four_axes():
    loaded = bare(one("MVN", "across_channels: true", a=(1, 2)))
    assert_close(loaded.forward(a=[[1, 5]])["out"], np.reshape([-1, 1], (1, 2, 1, 1)))


def test_layers_share_a_blob_by_its_name():
    loaded = bare(FIXED["shared_weights"])
    loaded.params["InnerProductx"][0].data[...] = 1
    assert_close(loaded.forward(a=np.ones((1, 4, 5, 6)))["y"], [[120, 120]])


@pytest.mark.parametrize(
    ("filler", "mean", "deviation"),
    [
        ('"constant" value: 3', 3, 0),
        ('"gaussian" mean: 1 std: 2', 1, 2),
        ('"uniform" min: -1 max: 5', 2, 3**0.5),
        ('"xavier"', 0, 1 / 8),
        ('"msra" variance_norm: FAN_OUT', 0, 1 / 40),
        ('"positive_unitball"', 1 / 64, 1 / 64 / 3**0.5),
        ('"bilinear"', 0.25, 0.1875),
    ],
)
def test_fillers(filler, mean, deviation):
    text = one("Convolution", f"num_output: 200 kernel_size: 4 weight_filler {{ type: {filler} }}")
    values = bare(text).params["Convolutionout"][0].data
    assert values.std() == pytest.approx(deviation, rel=0.05)
    assert values.mean() == pytest.approx(mean, abs=deviation / 15)


def test_training_and_net_spec_can_be_imported_but_say_why_they_fail():
    from caffetools.pycaffe import NetSpec, SGDSolver, layers

    with pytest.raises(OptionError, match="belongs to training"):
        SGDSolver("s")
    for call in (NetSpec, lambda: layers.ReLU):
        with pytest.raises(OptionError, match="belongs to NetSpec"):
            call()
