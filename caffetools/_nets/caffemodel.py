"""Reading and writing a caffemodel. Only names and blobs are read: forks renumber the rest."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from caffetools import proto
from caffetools._base.outputs import ANY_FILE, Outputs, file_kind
from caffetools._base.staging import Stage
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import shape_text
from caffetools._nets.upgrade import modern_type
from caffetools.errors import FormatError
from caffetools.io._messages import MAX_BINARY_BYTES, read_limited
from caffetools.proto._schema import definitions

_StoredNet = definitions("caffetools")["StoredNet"]
_StoredBlob = definitions("caffetools")["StoredBlob"]

_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}  # NVCaffe's and OpenCV's raw_data_type
_CAFFEMODEL = file_kind("no caffemodel", rb"[\x0a\x12]|\xa2\x06")
_OLD_AXES = ("num", "channels", "height", "width")


class StoredLayer(NamedTuple):
    name: str
    type: str
    blobs: list[Array]  # float32


def read_caffemodel(path: StrPath) -> dict[str, list[Array]]:
    """The blobs of each layer that has some, by the layer's name."""
    _, layers = read_stored_layers(path)
    return {layer.name: layer.blobs for layer in layers if layer.blobs}


def read_stored_layers(path: StrPath) -> tuple[str, list[StoredLayer]]:
    """The net's name, and all of its layers."""
    if str(path).endswith((".h5", ".solverstate")):
        raise FormatError(f"{path} is HDF5 or a solver's state. Use the binary .caffemodel.")
    try:
        net = _StoredNet.FromString(read_limited(path, MAX_BINARY_BYTES))
    except DecodeError:
        raise FormatError(f"{path} is not a binary NetParameter, or is truncated.") from None
    layers = []
    for name, kind, blobs in _layers(net):
        try:
            layers.append(StoredLayer(name, kind, [_array(blob) for blob in blobs]))
        except FormatError as error:
            raise FormatError(f"{path}: in the layer '{name}', {error}.") from None
    if not layers:
        raise FormatError(f"{path} is not a caffemodel: it holds no layers.")
    return _text(net.name), layers


def _layers(net: Any) -> Iterator[tuple[str, str, Sequence[Any]]]:
    """Each layer's name, type and blobs, from any of Caffe's three forms."""
    for old in net.layers:
        if old.HasField("layer"):
            yield _text(old.layer.name), _text(old.layer.type), old.layer.blobs
        else:
            yield _text(old.name), modern_type(old.type), old.blobs
    for layer in net.layer:
        yield _text(layer.name), _text(layer.type), layer.blobs


def _text(name: bytes) -> str:
    return name.decode("utf-8", "replace")


def read_blob(blob: proto.BlobProto) -> Array:
    return _array(_StoredBlob.FromString(blob.SerializeToString()))


def _array(blob: Any) -> Array:
    if any(map(blob.HasField, _OLD_AXES)):
        shape = [getattr(blob, axis) for axis in _OLD_AXES]
    else:
        shape = list(blob.shape.dim)
    values = _values(blob)
    if len(shape) > 32 or min(shape, default=0) < 0 or math.prod(shape) != values.size:
        stated = shape_text(shape[:32]) or "not set"
        raise FormatError(f"the blob's dims are {stated}, but it holds {values.size:,} values")
    return values.astype(np.float32).reshape(shape)


def _values(blob: Any) -> Array:
    if blob.HasField("raw_data"):
        if blob.raw_data_type not in _RAW_TYPES:
            raise FormatError("the blob's raw_data holds whole numbers, not floats")
        content, kind = blob.raw_data, _RAW_TYPES[blob.raw_data_type]
    elif blob.double_data:
        content, kind = b"".join(blob.double_data), "<f8"
    elif blob.data:
        content, kind = b"".join(blob.data), "<f4"
    else:  # numbers that are not packed are unknown fields here
        try:
            plain = proto.BlobProto.FromString(blob.SerializeToString())
        except DecodeError:
            raise FormatError("the blob is damaged") from None
        return np.array(plain.double_data or plain.data)
    if len(content) % np.dtype(kind).itemsize:
        raise FormatError("the blob's last value is cut off")
    return np.frombuffer(content, kind)


def write_caffemodel(
    path: StrPath,
    name: str,
    layers: Iterable[tuple[proto.LayerParameter, Sequence[Array]]],
    prototxt: str,
) -> None:
    """It replaces only another caffemodel."""
    content = serialize_caffemodel(name, layers)
    if len(content) > MAX_BINARY_BYTES:
        raise FormatError(f"{prototxt} has more weights than the 2 GB of a caffemodel.")
    with Outputs(prototxt) as outputs:
        outputs.open(path, dataclasses.replace(ANY_FILE, obstacle=_foreign_file)).write(content)
        outputs.publish()


def _foreign_file(stage: Stage) -> str | None:
    """The functions that save a caffemodel have no `overwrite` to offer."""
    if _CAFFEMODEL.is_own(stage):
        return None
    return f"{stage.name} exists and is no caffemodel. Remove it, or choose another name."


def serialize_caffemodel(
    name: str, layers: Iterable[tuple[proto.LayerParameter, Sequence[Array]]]
) -> bytes:
    """Each layer's name, type, wiring and blobs, which is what Caffe and OpenCV look at."""
    parts = [_StoredNet(name=name.encode()).SerializeToString()]
    for layer, arrays in layers:
        net = _StoredNet()  # messages that follow each other are read as one
        stored = net.layer.add(name=layer.name.encode(), type=layer.type.encode())
        stored.bottom.extend(blob.encode() for blob in layer.bottom)
        stored.top.extend(blob.encode() for blob in layer.top)
        for array in arrays:
            content = array.astype("<f4", copy=False).tobytes()
            if array.ndim:
                stored.blobs.add(data=[content], shape={"dim": array.shape})
            else:  # OpenCV refuses a shape of no axes, and Caffe takes this for one
                stored.blobs.add(data=[content], num=1, channels=1, height=1, width=1)
        parts.append(net.SerializeToString())
    return b"".join(parts)
