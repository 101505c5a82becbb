"""Caffe's protobuf messages, under the names of its `caffe_pb2`: `proto.Datum`, `proto.TRAIN`.

They live in a private descriptor pool. A generated `_pb2` module would clash with any other
copy of Caffe's schema in the process, and refuse older protobuf runtimes.
"""

from typing import Any

from caffetools.proto._schema import definitions as _definitions


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_definitions("caffe"))
    if name.startswith("_") or name not in _definitions("caffe"):
        raise AttributeError(f"Caffe's schema has no {name!r}")
    return globals().setdefault(name, _definitions("caffe")[name])


def __dir__() -> list[str]:
    return sorted(_definitions("caffe"))
