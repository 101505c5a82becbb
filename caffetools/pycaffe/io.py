"""`caffe.io`, with its argument names and the types of its results."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from caffetools import io as _io
from caffetools._base.types import Array
from caffetools._transforms.pycaffe_images import load_image, oversample
from caffetools._transforms.pycaffe_resize import resize_image
from caffetools._transforms.pycaffe_transformer import Transformer
from caffetools.pycaffe.proto import caffe_pb2

__all__ = [
    "Transformer",
    "array_to_blobproto",
    "array_to_datum",
    "arraylist_to_blobprotovector_str",
    "blobproto_to_array",
    "blobprotovector_str_to_arraylist",
    "caffe_pb2",
    "datum_to_array",
    "load_image",
    "oversample",
    "resize_image",
]


def __dir__() -> list[str]:
    return __all__


def blobproto_to_array(blob: caffe_pb2.BlobProto, return_diff: bool = False) -> Array:
    """A blob's data, or its diff, as a float64 array."""
    return _io.blob_to_array(blob, diff=return_diff).astype(np.float64, copy=False)


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> caffe_pb2.BlobProto:
    return _io.array_to_blob(arr, diff=diff)


def arraylist_to_blobprotovector_str(arraylist: Iterable[ArrayLike]) -> bytes:
    """Arrays as a serialized BlobProtoVector."""
    return bytes(
        caffe_pb2.BlobProtoVector(blobs=map(_io.array_to_blob, arraylist)).SerializeToString()
    )


def blobprotovector_str_to_arraylist(str: bytes) -> list[Array]:
    """The arrays of a serialized BlobProtoVector."""
    return list(map(blobproto_to_array, caffe_pb2.BlobProtoVector.FromString(str).blobs))


def array_to_datum(arr: ArrayLike, label: int | None = None) -> caffe_pb2.Datum:
    """A C×H×W array as a Datum: uint8 in `data`, any other type in `float_data`."""
    datum = _io.array_to_datum(arr, label=label)
    datum.ClearField("encoded")  # pycaffe leaves it unset, and the bytes show that
    return datum


def datum_to_array(datum: caffe_pb2.Datum) -> Array:
    """A Datum's C×H×W values, as uint8 or float64. An encoded one is decoded to BGR or gray."""
    array = _io.datum_to_array(datum)
    return array.astype(np.float64) if array.dtype.kind == "f" else array
