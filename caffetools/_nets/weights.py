"""Reading a caffemodel."""

from caffetools import proto
from caffetools._nets.definition import refuse_v0
from caffetools._types import Array, StrPath
from caffetools.errors import FormatError
from caffetools.io._mean import blob_to_array
from caffetools.io._messages import read_proto_binary

Weights = dict[str, list[Array]]


def read_weights(path: StrPath) -> Weights:
    """The float32 blobs of each layer that has some, by the layer's name."""
    if str(path).endswith((".h5", ".solverstate")):
        raise FormatError(f"{path} is HDF5 or a solver's state. Use the binary .caffemodel.")
    net = read_proto_binary(path, proto.NetParameter)
    refuse_v0(net, path)
    if not net.layer and not net.layers:
        raise FormatError(f"{path} is not a caffemodel: it holds no layers.")
    weights: Weights = {}
    for layer in (*net.layer, *net.layers):
        try:
            if layer.blobs:
                weights[layer.name] = [
                    blob_to_array(blob).astype("float32", copy=False) for blob in layer.blobs
                ]
        except FormatError as error:
            raise FormatError(f"{path}: in the layer '{layer.name}', {error}.") from None
    return weights
