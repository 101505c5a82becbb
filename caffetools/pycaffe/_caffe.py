"""`caffe._caffe`, the compiled half of pycaffe. Scripts name its classes to test for them."""

from caffetools.pycaffe._absent import REMEDIES, Absent
from caffetools.pycaffe._blob import Blob, BlobVec
from caffetools.pycaffe._mode import set_device, set_mode_cpu, set_mode_gpu, set_random_seed
from caffetools.pycaffe._net import Layer, Net

__all__ = [
    "Blob",
    "BlobVec",
    "Layer",
    "Net",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
]


def __getattr__(name: str) -> Absent:
    if name in REMEDIES:
        return Absent(name)
    raise AttributeError(f"module 'caffe._caffe' has no attribute {name!r}")
