"""Reading and writing a caffemodel. Only names and blobs are read: forks renumber the rest."""

import collections
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from caffetools import proto
from caffetools._base.types import Array, StrPath
from caffetools._base.wording import shape_text
from caffetools._nets.wire import field, read_fields, read_varints
from caffetools.errors import FormatError
from caffetools.io._messages import MAX_BINARY_BYTES, read_limited

_MODERN, _V1 = 100, 2  # NetParameter's fields for layers
_NAME_AND_BLOBS = {_MODERN: (1, 7), _V1: (4, 6), 0: (1, 50)}  # 0 for the V0 layer inside a V1 one
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}  # NVCaffe's and OpenCV's raw_data_type


def read_caffemodel(path: StrPath, content: bytes | None = None) -> dict[str, list[Array]]:
    """The float32 blobs of each layer that has some, by the layer's name."""
    if str(path).endswith((".h5", ".solverstate")):
        raise FormatError(f"{path} is HDF5 or a solver's state. Use the binary .caffemodel.")
    data = memoryview(read_limited(path, MAX_BINARY_BYTES) if content is None else content)
    weights = {}
    try:
        layers = list(_layers(data))
        for name, blobs in layers:
            if blobs:
                weights[name] = list(map(read_blob, blobs))
    except FormatError as error:
        raise FormatError(f"{path}: in the layer '{name}', {error}.") from None
    except ValueError:
        raise FormatError(f"{path} is not a binary NetParameter, or is truncated.") from None
    if not layers:
        raise FormatError(f"{path} is not a caffemodel: it holds no layers.")
    return weights


def _layers(net: memoryview) -> Iterator[tuple[str, list[memoryview]]]:
    for form, layer in read_fields(net):
        if form in (_MODERN, _V1):
            fields = _grouped(layer)
            if form == _V1 and fields[1]:
                form, fields = 0, _grouped(fields[1][-1])
            names, blobs = (fields[number] for number in _NAME_AND_BLOBS[form])
            yield str(names[-1] if names else b"", "utf-8", "replace"), blobs


def _grouped(message: memoryview) -> dict[int, list[memoryview]]:
    fields = collections.defaultdict(list)
    for number, value in read_fields(message):
        fields[number].append(value)
    return fields


def read_blob(blob: memoryview) -> Array:
    fields = _grouped(blob)

    def number(key: int, default: int) -> int:
        return next(read_varints(fields[key][-1]), default) if fields[key] else default

    if any(fields[key] for key in (1, 2, 3, 4)):
        shape = [number(key, 0) for key in (1, 2, 3, 4)]
    else:
        dims = (part for message in fields[7] for part in _grouped(message)[1])
        shape = [size for part in dims for size in read_varints(part)]
    if not fields[12]:
        parts, kind = (fields[8], "<f8") if fields[8] else (fields[5], "<f4")
    elif (raw_type := number(10, 1)) in _RAW_TYPES:
        parts, kind = fields[12], _RAW_TYPES[raw_type]
    else:
        raise FormatError("the blob's raw_data holds whole numbers, not floats")
    values = np.frombuffer(parts[0] if len(parts) == 1 else b"".join(parts), kind)
    if len(shape) > 32 or math.prod(shape) != values.size:
        stated = shape_text(shape[:32]) or "not set"
        raise FormatError(f"the blob's dims are {stated}, but it holds {values.size:,} values")
    return values.astype(np.float32).reshape(shape)  # a copy, since the file's are not aligned


def serialize_caffemodel(
    name: str, layers: Iterable[tuple[proto.LayerParameter, Sequence[Array]]]
) -> bytes:
    """Each layer's name, type, wiring and blobs, which is what Caffe and OpenCV look at."""
    parts = [field(1, name)]
    for layer, arrays in layers:
        head = proto.LayerParameter(
            name=layer.name, type=layer.type, bottom=layer.bottom, top=layer.top
        )
        blobs = [
            field(7, field(5, array.astype("<f4", copy=False).tobytes()) + _shape_field(array))
            for array in arrays
        ]
        parts.append(field(_MODERN, b"".join([head.SerializeToString(), *blobs])))
    return b"".join(parts)


def _shape_field(array: Array) -> bytes:
    if not array.ndim:  # OpenCV refuses a shape of no axes, and Caffe takes this for one
        return b"".join(field(number, 1) for number in (1, 2, 3, 4))
    return field(7, proto.BlobShape(dim=array.shape).SerializeToString())
