"""Datums, images, mean files and protobuf files: what Caffe's util/io does, in Python's idiom.

An image is an OpenCV array: H×W×C in BGR order, or H×W when gray. A Datum's array is C×H×W.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from caffetools.io._datum import (
        array_to_datum,
        datum_to_array,
        datum_to_image,
        decode_datum,
        file_to_datum,
        image_to_datum,
        read_image,
        read_image_to_datum,
    )
    from caffetools.io._mean import array_to_blob, blob_to_array, read_mean, write_mean
    from caffetools.io._messages import (
        read_proto_binary,
        read_proto_text,
        write_proto_binary,
        write_proto_text,
    )

__all__ = [
    "array_to_blob",
    "array_to_datum",
    "blob_to_array",
    "datum_to_array",
    "datum_to_image",
    "decode_datum",
    "file_to_datum",
    "image_to_datum",
    "read_image",
    "read_image_to_datum",
    "read_mean",
    "read_proto_binary",
    "read_proto_text",
    "write_mean",
    "write_proto_binary",
    "write_proto_text",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # On first use, so that a command which reads only lists or raw records starts without cv2.
        if name in __all__:
            for module in ("_messages", "_mean", "_datum"):
                if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                    return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
