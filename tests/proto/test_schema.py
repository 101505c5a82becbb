import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from caffetools import proto
from tests.support import PROJECT

_DUMP_CAFFES_SCHEMA = """
import sys
from caffe.proto import caffe_pb2
open(sys.argv[1], "wb").write(caffe_pb2.DESCRIPTOR.serialized_pb)
"""


def compiled_files(path):
    return descriptor_pb2.FileDescriptorSet.FromString(Path(path).read_bytes()).file


def test_the_compiled_schema_is_current():
    subprocess.run([sys.executable, PROJECT / "scripts/compile_schema.py", "fresh"], check=True)
    assert compiled_files("fresh") == compiled_files(PROJECT / "caffetools/proto/schema.binpb")


def test_it_loads_beside_another_caffe_pb2():
    Path("caffe.proto").write_text(
        'syntax = "proto2"; package caffe; message Datum { optional int32 label = 5; }'
    )
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "caffe.proto"]
    subprocess.run(protoc, check=True)
    script = (
        "import caffe_pb2; from caffetools import proto;"
        "print(proto.Datum.FromString(caffe_pb2.Datum(label=7).SerializeToString()).label)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "7\n"


def test_messages_pickle_and_enums_have_caffes_names():
    datum = proto.Datum(label=3, data=b"x")
    assert pickle.loads(pickle.dumps(datum)) == datum
    assert (proto.TRAIN, proto.TEST, proto.Phase.Name(1)) == (0, 1, "TEST")
    assert proto.DataParameter().backend == proto.DataParameter.LEVELDB
    with pytest.raises(AttributeError, match="no 'Datun'"):
        _ = proto.Datun


def describe(message):
    fields = {
        field.name: (
            *(field.number, field.type, field.is_repeated, field.is_packed, field.default_value),
            field.message_type and field.message_type.full_name,
            field.enum_type and {value.name: value.number for value in field.enum_type.values},
        )
        for field in message.fields
    }
    return fields, sorted(enum.name for enum in message.enum_types)


@pytest.mark.caffe
def test_every_field_of_real_caffe_is_ours(reference):
    reference("pycaffe", "-c", _DUMP_CAFFES_SCHEMA, "theirs")
    theirs = descriptor_pool.DescriptorPool().AddSerializedFile(Path("theirs").read_bytes())
    assert len(theirs.message_types_by_name) > 50
    for name, message in theirs.message_types_by_name.items():
        our_fields, our_enums = describe(getattr(proto, name).DESCRIPTOR)
        their_fields, their_enums = describe(message)
        # Ours is the schema of Caffe's last commit, which adds a few fields to release 1.0.
        assert {field: our_fields.get(field) for field in their_fields} == their_fields
        assert our_enums >= their_enums
