"""Caffe's data tools without Caffe. docs/python.md lists the public names."""

import importlib
from typing import TYPE_CHECKING

from caffetools.errors import CaffeToolsError, DatabaseError, FormatError, ImageError, OptionError

if TYPE_CHECKING:
    from caffetools._jobs.augment import augment as augment
    from caffetools._jobs.classify.run import classify as classify
    from caffetools._jobs.convert.run import convert_imageset as convert_imageset
    from caffetools._jobs.convert_mean import convert_mean as convert_mean
    from caffetools._jobs.copy.run import copy as copy
    from caffetools._jobs.diff import diff as diff
    from caffetools._jobs.export import export as export
    from caffetools._jobs.export_onnx import export_onnx as export_onnx
    from caffetools._jobs.inspect.run import inspect as inspect
    from caffetools._jobs.make_list import make_list as make_list
    from caffetools._jobs.mean import compute_image_mean as compute_image_mean
    from caffetools._jobs.transform import transform as transform
    from caffetools._loader.dataset import Dataset
    from caffetools._loader.loader import Loader
    from caffetools._transforms.augmenter import create_augmenter
    from caffetools._transforms.data_transformer import DataTransformer

__version__ = "0.1.0"
__all__ = [
    "CaffeToolsError",
    "DataTransformer",
    "DatabaseError",
    "Dataset",
    "FormatError",
    "ImageError",
    "Loader",
    "OptionError",
    "__version__",
    "create_augmenter",
]

# On first use, so that importing the package loads neither NumPy nor OpenCV.
_LAZY_MODULES = {
    "DataTransformer": "_transforms.data_transformer",
    "Dataset": "_loader.dataset",
    "Loader": "_loader.loader",
    "create_augmenter": "_transforms.augmenter",
    # The commands. They stay out of __all__, where two would shadow standard modules.
    "augment": "_jobs.augment",
    "classify": "_jobs.classify.run",
    "compute_image_mean": "_jobs.mean",
    "convert_imageset": "_jobs.convert.run",
    "convert_mean": "_jobs.convert_mean",
    "copy": "_jobs.copy.run",
    "diff": "_jobs.diff",
    "export": "_jobs.export",
    "export_onnx": "_jobs.export_onnx",
    "inspect": "_jobs.inspect.run",
    "make_list": "_jobs.make_list",
    "transform": "_jobs.transform",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("db", "io", "proto", "pycaffe"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_LAZY_MODULES[name]}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*__all__, *_LAZY_MODULES})
