"""`caffe.proto.caffe_pb2`: the very classes of `caffetools.proto`."""

from caffetools.proto import __dir__, __getattr__  # noqa: F401
