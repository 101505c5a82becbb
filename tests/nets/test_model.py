"""Which part of a prototxt runs, and what is refused."""

from pathlib import Path

import numpy as np
import pytest

from caffetools import FormatError, export_onnx, io, proto
from caffetools import pycaffe as caffe
from caffetools.io._records.wire_fields import bytes_field, varint
from tests.nets.layer_cases import layer, net, one
from tests.nets.tiny import BODY, SOFTMAX, TinyNet, assert_close, save_weights
from tests.support import raw_datums, write_database

BATCH = np.random.RandomState(0).uniform(0, 255, (2, 3, 6, 6))
DATA = 'layer { name: "d" type: "%s" top: "data" top: "label" %s }'
LOSS = 'layer { name: "%s" type: "%s" bottom: "%s" bottom: "label" top: "%s" }'


def field(number, value):
    return varint(number << 3) + varint(value) if type(value) is int else bytes_field(number, value)


def load(text):
    Path("net.prototxt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return caffe.Net("net.prototxt", "net.caffemodel", caffe.TEST)


@pytest.fixture(autouse=True)
def tiny(in_scratch_folder):
    return TinyNet()


@pytest.mark.parametrize(
    "head",
    [
        'input: "data" input_dim: 1 input_dim: 3 input_dim: 6 input_dim: 6',
        'input: "data" input_shape { dim: 10 dim: 3 dim: 6 dim: 6 }',
        layer("Input", "shape { dim: [1, 3, 6, 6] }", "", "data"),
        DATA % ("Data", "transform_param { crop_size: 6 }"),
        DATA % ("Data", 'data_param { source: "val_lmdb" }'),
        DATA % ("Data", "transform_param { crop_size: 6 } include { phase: TRAIN }"),
        DATA % ("Data", 'transform_param { crop_size: 6 } include { stage: "val" }'),
        DATA % ("ImageData", "image_data_param { new_height: 6 new_width: 6 }"),
        DATA % ("MemoryData", "memory_data_param { channels: 3 height: 6 width: 6 }"),
        '\ufeff# 网络\r\ninput: "data"\r\ninput_dim: [1, 3, 6, 6]\r\n',
    ],
)
def test_every_way_to_give_the_input(head, tiny):
    write_database("val_lmdb", raw_datums(1, (3, 6, 6)))
    loaded = load(head + BODY + SOFTMAX)
    assert loaded.blobs["data"].shape[1:] == (3, 6, 6)
    assert_close(loaded.forward(data=BATCH)["prob"], tiny(BATCH))


def test_a_training_net_predicts_what_its_loss_was_given(tiny):
    loaded = caffe.Net(*tiny.for_training("crop_size: 6").files, caffe.TEST)
    assert (loaded.inputs, loaded.outputs) == (["data"], ["prob"])
    assert_close(loaded.forward(data=BATCH)["prob"], tiny(BATCH))


def test_the_last_loss_gives_the_first_output(tiny):
    head = DATA % ("Data", "transform_param { crop_size: 6 }")
    auxiliary = LOSS % ("aux", "EuclideanLoss", "conv", "aux")
    loaded = load(head + BODY + auxiliary + LOSS % ("l", "SigmoidCrossEntropyLoss", "fc", "l"))
    assert loaded.outputs == ["prob", "conv"]
    assert_close(loaded.forward(data=BATCH)["prob"], 1 / (1 + np.exp(-tiny.scores(BATCH))))


def test_v1_training_net_with_v1_weights(tiny):
    weights = proto.NetParameter()
    for name, arrays in (("conv", tiny.conv), ("fc", tiny.fc)):
        old = weights.layers.add(name=name)
        for array in arrays:
            dims = (1,) * (4 - array.ndim) + array.shape
            named = dict(zip(("num", "channels", "height", "width"), dims, strict=True))
            old.blobs.add(**named, data=array.ravel())
    io.write_proto_binary("net.caffemodel", weights)
    body = BODY.replace("layer {", "layers {").replace('"InnerProduct"', "INNER_PRODUCT")
    loaded = load(
        'layers { name: "d" type: DATA top: "data" top: "label" data_param { crop_size: 6 } }'
        + body.replace('"Convolution"', "CONVOLUTION").replace('"ReLU"', "RELU")
        + 'layers { name: "loss" type: SOFTMAX_LOSS bottom: "fc" bottom: "label" }'
    )
    assert_close(loaded.forward(data=BATCH)["prob"], tiny(BATCH))


def test_batch_norm_with_a_scale_factor_of_zero_has_no_statistics():
    save_weights("net.caffemodel", {"BatchNormout": [[5.0], [7.0], [0.0]]})
    loaded = load(one("BatchNorm", "eps: 4", a=(1, 1, 1, 2)))
    assert_close(loaded.forward(a=[[[[2, 6]]]])["out"], [[[[1, 3]]]])


HEAD = 'input: "data" input_dim: [1, 3, 6, 6]'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one("SPP"), "the layer 'SPPout' is of the type 'SPP', which is not supported"),
        (one("Reorg", "stride: 2"), "the layer 'Reorgout' is of the type 'Reorg'"),
        (one("ReLU", "slope: 1"), r'net.prototxt:2:.*no field named "slope"'),
        (HEAD + BODY + 'layers { name: "r" type: RELU }', "mixes `layer` with"),
        ('input: "data" input_dim: [1, 3]' + BODY, "2 input_dim values"),
        (BODY, "has no input"),
        (HEAD, "no layer that computes an output"),
        (DATA % ("Data", "") + BODY, "does not state the size of its input"),
        (HEAD.replace("6]", "7]") + BODY, "'fc'.*needs weights of 7×84 and 7, but .* has 7×72"),
        (HEAD + BODY.replace("7", "7 bias_term: false"), "needs weights of 7×72, but"),
        (HEAD.replace("[1,", "[0,") + BODY, "cannot have the shape 0×3×6×6"),
        (one("ReLU", a=(9999,) * 4), "holds from 1 to 2"),
        (net(layer("ReLU", "", "b")), "no earlier layer .* makes its bottom 'b'"),
        (net(layer("ReLU"), layer("TanH")), "already makes its top 'out'"),
        (one("ReLU", "", "x y"), "lists 2 tops, but makes 1"),
        (one("Pooling", "kernel_size: 2 pool: STOCHASTIC"), "stochastic"),
        (one("Pooling", "kernel_size: 2 stride: 0"), "a stride of at least 1"),
        (one("Pooling", "kernel_size: 2 pad: 2"), "must be smaller than its kernel"),
        (one("Pooling", "kernel_size: 9"), "would have the shape"),
        (one("Convolution", "num_output: 3 kernel_size: 1 group: 2"), "multiples of its 2 groups"),
        (one("LRN", "local_size: 4"), "must be odd"),
        (one("Eltwise", b=(2, 4, 5, 1)), "differ in shape"),
        (one("Concat", b=(2, 4, 5, 1)), "differ on other axes"),
        (one("Slice", "", "x y z"), "cannot be cut"),
        (one("Reshape", "shape { dim: [7, -1] }"), "cannot take the dims"),
        (one("Softmax", "axis: 4"), "no axis 4"),
    ],
)
def test_a_net_that_cannot_run_is_refused_with_the_cause(text, message):
    with pytest.raises(FormatError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-9], "is truncated"),
        (lambda content: b"", "empty file"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (lambda content: io.array_to_blob([1.0]).SerializeToString(), "net.caffemodel is not a"),
    ],
)
def test_a_file_that_is_no_caffemodel(change, message):
    Path("net.caffemodel").write_bytes(change(Path("net.caffemodel").read_bytes()))
    with pytest.raises(FormatError, match=message):
        load(HEAD + BODY)


@pytest.mark.parametrize("name", ["net.caffemodel.h5", "net.solverstate"])
def test_the_other_files_of_a_snapshot_are_named(name):
    with pytest.raises(FormatError, match="Use the binary"):
        caffe.Net("deploy.prototxt", name, caffe.TEST)


def test_one_message_names_all_that_a_net_lacks():
    lacking = layer("Reorg", "stride: 2", "a", "x") + layer("Reorg", "", "x", "y")
    lacking += layer("Python", 'module: "m" layer: "L"', "y", "z")
    lacking += layer("Pooling", "kernel_size: 2\nhole: 2", "z")
    lacking += layer("Mix", "", "a", "m").replace(" }", " include { phase: TRAIN } }")
    with pytest.raises(FormatError) as raised:
        load(net(lacking))
    assert str(raised.value).split("; ") == [
        "net.prototxt: the layers 'Reorgx', 'Reorgy' are of the type 'Reorg', "
        "which is not supported",
        "the layer 'Pythonz' is of the type 'Python' m.L, which is not supported",
        "on line 6, an option of 'Poolingout' is not supported: pooling_param has no field "
        'named "hole".',
    ]


def test_a_command_names_every_layer_without_weights():
    save_weights("net.caffemodel", {"other": [[1.0]]})
    with pytest.raises(FormatError, match="the layers 'conv', 'fc' cannot run"):
        export_onnx("deploy.prototxt", "net.caffemodel", "net.onnx")


def test_options_that_cannot_change_the_result_pass(tiny):
    body = BODY.replace("kernel_size: 1", "kernel_size: 1 cudnn_convolution_algo_seeker: GET")
    loaded = load(f"default_forward_type: FLOAT16 {HEAD}{body}{SOFTMAX}")
    assert_close(loaded.forward(data=BATCH)["prob"], tiny(BATCH))


def test_a_forks_layer_in_a_v1_net():
    interp = (
        'layers { name: "i" type: INTERP bottom: "x" top: "y" interp_param { zoom_factor: 2 } }'
    )
    loaded = load(f'{HEAD} layers {{ name: "r" type: RELU bottom: "data" top: "x" }} {interp}')
    assert_close(loaded.forward(data=BATCH)["y"][..., ::2, ::2], BATCH)


def test_a_v0_net_with_v0_weights(tiny):
    weights = proto.NetParameter()
    weights.layers.add(layer={"name": "conv", "blobs": map(io.array_to_blob, tiny.conv)})
    io.write_proto_binary("net.caffemodel", weights)
    conv = 'layer { name: "conv" type: "conv" num_output: 2 kernelsize: 1 }'
    loaded = load(f'{HEAD} layers {{ {conv} bottom: "data" top: "conv" }}')
    assert_close(loaded.forward(data=BATCH)["conv"].clip(0), tiny.hidden(BATCH))


@pytest.mark.parametrize(
    "values",
    [
        field(10, 2) + field(12, np.float16([1.5, -2]).tobytes()),
        field(10, 1) + field(12, np.float32([1.5, -2]).tobytes()),
        field(8, np.float64([1.5, -2]).tobytes()),
        b"".join(b"\x2d" + np.float32(value).tobytes() for value in (1.5, -2)),
    ],
    ids=["half", "raw", "double", "unpacked"],
)
def test_only_names_and_blobs_are_read_however_they_are_stored(values):
    clash = field(143, b"\x0a\x01\xff")  # PSPNet's interp_param has the number of input_param
    blob = values + field(7, field(1, 2))
    Path("net.caffemodel").write_bytes(field(100, field(1, b"Biasout") + clash + field(7, blob)))
    assert load(one("Bias", a=(1, 2))).forward(a=[[0, 0]])["out"].tolist() == [[1.5, -2]]


@pytest.mark.parametrize(
    "filler", ['weight_filler { type: "xavier" gain: 2 }', 'weight_filler { type: "orthogonal" }']
)
def test_a_forks_filler_matters_only_without_weights(tiny, filler):
    text = HEAD + BODY.replace("num_output: 7", f"num_output: 7 {filler}") + SOFTMAX
    assert_close(load(text).forward(data=BATCH)["prob"], tiny(BATCH))
    bare = caffe.Net("net.prototxt", caffe.TEST)
    with pytest.raises(FormatError, match=r"'fc' cannot run: it has no weights, and a .*filler"):
        bare.forward(data=BATCH)
    bare.copy_from("net.caffemodel")
    assert_close(bare.forward(data=BATCH)["prob"], tiny(BATCH))


def test_a_huge_input_is_refused_before_it_is_made():
    with pytest.raises(FormatError, match=r"'a' cannot have the shape 1×3×25000×25000, which"):
        load(one("ReLU", a=(1, 3, 25_000, 25_000)))
    with pytest.raises(FormatError, match=r"passes the limit of 2\^30 values"):
        load(one("ReLU", a=(1, 3, 5, 5))).blobs["a"].reshape(1, 3, 25_000, 25_000)
