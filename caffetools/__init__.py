"""Caffe's data tools without Caffe. docs/python.md lists the public names."""

from caffetools.errors import CaffeToolsError

__version__ = "0.1.0"
__all__ = ["CaffeToolsError", "__version__"]
