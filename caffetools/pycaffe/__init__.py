"""pycaffe without Caffe: replace `import caffe` by `from caffetools import pycaffe as caffe`."""

import importlib.util
import sys

from caffetools.pycaffe import io, proto
from caffetools.pycaffe._classifier import Classifier
from caffetools.pycaffe._mode import set_device, set_mode_cpu, set_mode_gpu
from caffetools.pycaffe._net import Net

TRAIN: int = proto.caffe_pb2.TRAIN
TEST: int = proto.caffe_pb2.TEST

__all__ = [
    "TEST",
    "TRAIN",
    "Classifier",
    "Net",
    "io",
    "proto",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
]


def __dir__() -> list[str]:
    return __all__


# Scripts go on with `from caffe.proto import caffe_pb2`, which an alias alone does not reach.
# A plain folder named caffe, such as a checkout, has a spec with no origin.
if "caffe" not in sys.modules and not getattr(importlib.util.find_spec("caffe"), "origin", None):
    for _part in ("", ".io", ".proto", ".proto.caffe_pb2"):
        sys.modules[f"caffe{_part}"] = sys.modules[f"{__name__}{_part}"]
