"""Caffe's data tools without Caffe. docs/python.md lists the public names."""

import importlib
import os
from typing import TYPE_CHECKING

from caffetools._base.version import __version__
from caffetools.errors import CaffeToolsError, DatabaseError, FormatError, ImageError, OptionError

if TYPE_CHECKING:
    from caffetools._jobs.augment import augment as augment
    from caffetools._jobs.classify.run import classify as classify
    from caffetools._jobs.clean.run import clean as clean
    from caffetools._jobs.compute_image_mean import compute_image_mean as compute_image_mean
    from caffetools._jobs.convert_annoset.run import convert_annoset as convert_annoset
    from caffetools._jobs.convert_cifar_data import convert_cifar_data as convert_cifar_data
    from caffetools._jobs.convert_imageset import convert_imageset as convert_imageset
    from caffetools._jobs.convert_mean import convert_mean as convert_mean
    from caffetools._jobs.convert_mnist_data import convert_mnist_data as convert_mnist_data
    from caffetools._jobs.convert_mnist_siamese_data import (
        convert_mnist_siamese_data as convert_mnist_siamese_data,
    )
    from caffetools._jobs.copy.run import copy as copy
    from caffetools._jobs.create_label_map import create_label_map as create_label_map
    from caffetools._jobs.diff import diff as diff
    from caffetools._jobs.evaluate.run import evaluate as evaluate
    from caffetools._jobs.export import export as export
    from caffetools._jobs.export_onnx import export_onnx as export_onnx
    from caffetools._jobs.export_torch import export_torch as export_torch
    from caffetools._jobs.extract_features import extract_features as extract_features
    from caffetools._jobs.get_image_size import get_image_size as get_image_size
    from caffetools._jobs.inspect.run import inspect as inspect
    from caffetools._jobs.make_caffe_root.run import make_caffe_root as make_caffe_root
    from caffetools._jobs.make_list.run import make_list as make_list
    from caffetools._jobs.split.run import split as split
    from caffetools._jobs.to_torch import save_caffemodel, to_torch
    from caffetools._jobs.transform import transform as transform
    from caffetools._jobs.upgrade_net_proto_binary import (
        upgrade_net_proto_binary as upgrade_net_proto_binary,
    )
    from caffetools._jobs.upgrade_net_proto_text import (
        upgrade_net_proto_text as upgrade_net_proto_text,
    )
    from caffetools._loader.dataset import Dataset
    from caffetools._loader.loader import Loader
    from caffetools._transforms.augmenter import create_augmenter
    from caffetools._transforms.data_transformer import DataTransformer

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
    "save_caffemodel",
    "to_torch",
]

# On first use, so that importing the package loads neither NumPy nor OpenCV.
_LAZY_MODULES = {
    "DataTransformer": "_transforms.data_transformer",
    "Dataset": "_loader.dataset",
    "Loader": "_loader.loader",
    "create_augmenter": "_transforms.augmenter",
    "save_caffemodel": "_jobs.to_torch",
    "to_torch": "_jobs.to_torch",
}


def _commands() -> list[str]:
    """Each is a function too, but stays out of __all__, where two would shadow standard modules."""
    files = os.listdir(os.path.join(__path__[0], "_cli", "commands"))
    return sorted(name[:-3] for name in files if name.endswith(".py") and name[0].isalpha())


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("db", "io", "proto", "pycaffe"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _LAZY_MODULES and name not in _commands():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_LAZY_MODULES.get(name, f'_jobs.{name}')}")
        if hasattr(module, "__path__"):  # a job that is a package
            module = importlib.import_module(f"{module.__name__}.run")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted([*__all__, *_commands()])
