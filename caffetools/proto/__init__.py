"""Caffe's protobuf messages, under the names of its `caffe_pb2`: `proto.Datum`, `proto.TRAIN`.

They live in a private descriptor pool. A generated `_pb2` module would clash with any other
copy of Caffe's schema in the process, and refuse older protobuf runtimes.
"""

import functools
from pathlib import Path
from typing import Any


@functools.cache
def _definitions() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

    schema = Path(__file__).with_name("schema.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()
    names: dict[str, Any] = {}
    for source in descriptor_pb2.FileDescriptorSet.FromString(schema).file:
        file = pool.AddSerializedFile(source.SerializeToString())
        for name, message in file.message_types_by_name.items():
            names[name] = message_factory.GetMessageClass(message)
            names[name].__module__ = __name__  # where pickle looks for the class
        for name, enum in file.enum_types_by_name.items():
            names[name] = EnumTypeWrapper(enum)
            names.update(names[name].items())
    return names


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_definitions())
    if name.startswith("_") or name not in _definitions():
        raise AttributeError(f"Caffe's schema has no {name!r}")
    return globals().setdefault(name, _definitions()[name])


def __dir__() -> list[str]:
    return sorted(_definitions())
