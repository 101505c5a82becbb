"""Loading the messages that scripts/compile_schema.py compiled."""

import functools
from pathlib import Path
from typing import Any


@functools.cache
def definitions(package: str) -> dict[str, Any]:
    """The messages, enums and enum values of `caffe`, or of our private package `caffetools`."""
    from google.protobuf import message_factory
    from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

    names: dict[str, Any] = {}
    for file in _files():
        if file.package != package:
            continue
        for name, message in file.message_types_by_name.items():
            names[name] = message_factory.GetMessageClass(message)
            names[name].__module__ = __package__  # where pickle looks for the class
        for name, enum in file.enum_types_by_name.items():
            names[name] = EnumTypeWrapper(enum)
            names.update(names[name].items())
    return names


@functools.cache
def _files() -> list[Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool

    schema = Path(__file__).with_name("schema.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()
    sources = descriptor_pb2.FileDescriptorSet.FromString(schema).file
    return [pool.AddSerializedFile(source.SerializeToString()) for source in sources]
