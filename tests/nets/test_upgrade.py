from pathlib import Path

import pytest

import caffetools
from caffetools import io, proto

V0 = """name: "old"
layers { layer { name: "in" type: "data" source: "db" meanfile: "m" batchsize: 2 cropsize: 3 }
         top: "x" }
layers { layer { name: "pad" type: "padding" pad: 2 } bottom: "x" top: "p" }
layers { layer { name: "c" type: "conv" num_output: 1 kernelsize: 5 biasterm: false
                 weight_filler { std: 0.01 } blobs_lr: 1 weight_decay: 0.5 } bottom: "p" top: "c" }
layers { layer { name: "o" type: "pool" pool: AVE kernelsize: 2 stride: 2 } bottom: "c" top: "o" }
"""
V1 = """input: "x" input_dim: [1, 3, 4, 4]
layers { name: "d" type: IMAGE_DATA top: "y" image_data_param { source: "l" scale: 0.5 } }
layers { name: "f" type: INNER_PRODUCT bottom: "x" top: "f" param: "w" blobs_lr: [1, 2]
         blob_share_mode: PERMISSIVE blobs { num: 1 data: 3 } include { phase: TEST } }
layers { name: "l" type: SOFTMAX_LOSS bottom: "f" loss_weight: 2 }
"""
BATCH_NORM = 'layer { name: "b" type: "BatchNorm" param { lr_mult: 1 } param {} param {} }'


@pytest.mark.caffe
@pytest.mark.parametrize("text", [V0, V1, BATCH_NORM])
def test_both_upgrades_write_caffes_bytes(cli, reference, text):
    Path("text").write_text(text)
    io.write_proto_binary("binary", io.read_proto_text("text", proto.NetParameter))
    for form in ("text", "binary"):
        reference(f"upgrade_net_proto_{form}", form, "theirs")
        cli(f"upgrade_net_proto_{form}", "--overwrite", form, "ours")
        assert Path("ours").read_bytes() == Path("theirs").read_bytes()


def test_padding_moves_into_its_reader_in_place():
    Path("net").write_text(V0)
    assert caffetools.upgrade_net_proto_text("net", "net").upgraded == ["V0 layers", "V1 layers"]
    data, conv, _ = io.read_proto_text("net", proto.NetParameter).layer
    assert (data.transform_param.crop_size, conv.bottom, conv.convolution_param.pad) == (
        3,
        ["x"],
        [2],
    )


def test_a_setting_that_would_be_lost_is_an_error(cli):
    Path("net").write_text(V0.replace("pool: AVE", "group: 2"))
    assert "'o' has no use for group" in cli("upgrade_net_proto_text", "net", "new", status=1).err
    assert not Path("new").exists()
