"""Caffe's data tools without Caffe. docs/python.md lists the public names."""

import importlib
from typing import TYPE_CHECKING

from caffetools.errors import CaffeToolsError, DatabaseError, FormatError, ImageError, OptionError

if TYPE_CHECKING:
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
        return __all__
