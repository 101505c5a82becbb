import pickle
from pathlib import Path

import numpy as np
import pytest

from caffetools import FormatError, io, proto

MEAN = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
SOLVER = 'net: "données.prototxt"  # 网络\nbase_lr: 0.01\nstepvalue: [10, 20]\nsolver_mode: CPU\n'


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_solver_round_trips(start, newline):
    Path("in").write_text(start + SOLVER, newline=newline)
    solver = io.read_proto_text("in", proto.SolverParameter)
    assert (solver.net, list(solver.stepvalue)) == ("données.prototxt", [10, 20])
    io.write_proto_text("out", solver)
    assert io.read_proto_text("out", proto.SolverParameter) == solver


def test_a_caffemodel_round_trips():
    net = proto.NetParameter(layer=[{"name": "fc", "blobs": [io.array_to_blob(MEAN, diff=-MEAN)]}])
    io.write_proto_binary("model", net)
    blob = io.read_proto_binary("model", proto.NetParameter).layer[0].blobs[0]
    assert np.array_equal(io.blob_to_array(blob), MEAN)
    assert np.array_equal(io.blob_to_array(blob, diff=True), -MEAN)
    Path("model").write_bytes(Path("model").read_bytes()[:-9])
    with pytest.raises(FormatError, match="model is not a binary NetParameter"):
        io.read_proto_binary("model", proto.NetParameter)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"base_lr: 1\nbase_lrr: 2\n", "in:2:1 .*base_lrr"),
        (SOLVER.encode("utf-16"), "UTF-16"),
        (b"net_param { " * 100_000, "limit of 50 levels"),
        (b"", "empty file"),
    ],
    ids=["typo", "utf-16", "deep", "empty"],
)
def test_a_bad_prototxt_is_explained(content, cause):
    Path("in").write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        io.read_proto_text("in", proto.SolverParameter)


@pytest.mark.parametrize("name", ["mean.binaryproto", "mean", "mean.npy", "mean.png"])
def test_a_mean_round_trips(name):
    io.write_mean(name, MEAN)
    result = io.read_mean(name)
    assert (result.dtype, result.tolist()) == (np.float32, MEAN.tolist())


def test_a_binaryproto_is_written_with_four_legacy_dims():
    io.write_mean("mean", MEAN)
    expected = proto.BlobProto(num=1, channels=3, height=4, width=5, data=MEAN.ravel())
    assert Path("mean").read_bytes() == expected.SerializeToString()


@pytest.mark.parametrize("dims", [(3, 4, 5), (1, 3, 4, 5)])
@pytest.mark.parametrize("field", ["data", "double_data"])
def test_a_mean_with_a_shape_is_read(dims, field):
    io.write_proto_binary("mean", proto.BlobProto(shape={"dim": dims}, **{field: MEAN.ravel()}))
    assert np.array_equal(io.read_mean("mean"), MEAN)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("mean", proto.BlobProto(channels=3, height=3, width=4, data=[1] * 48), "fit 1×3×4×4"),
        ("mean", proto.BlobProto(shape={"dim": [2**40] * 3}, data=[1]), "holds 1 values"),
        ("mean", MEAN.tobytes(), "neither a whole BlobProto"),
        ("mean.npy", pickle.dumps(MEAN), "pickle is never loaded"),
    ],
    ids=["wrong dims", "huge dims", "bare floats", "pickle"],
)
def test_a_defective_mean_is_diagnosed(name, content, cause):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    with pytest.raises(FormatError, match=cause):
        io.read_mean(name)
