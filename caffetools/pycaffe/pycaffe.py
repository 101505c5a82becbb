"""`caffe.pycaffe`, from which some scripts import `Net`."""

from caffetools.pycaffe._net import Net

__all__ = ["Net"]
