"""pycaffe without Caffe: replace `import caffe` by `from caffetools import pycaffe as caffe`.

`python -m caffetools.pycaffe script.py` runs a script with no edit at all.
"""

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING

from caffetools.pycaffe import _absent, proto
from caffetools.pycaffe._mode import set_device, set_mode_cpu, set_mode_gpu, set_random_seed

if TYPE_CHECKING:
    from caffetools.pycaffe import io
    from caffetools.pycaffe._classifier import Classifier
    from caffetools.pycaffe._net import Net
    from caffetools.pycaffe._opencv import readNetFromCaffe

TRAIN, TEST = 0, 1
__version__ = "1.0.0"  # of the pycaffe that scripts find here

__all__ = [
    "TEST",
    "TRAIN",
    "Classifier",
    "Net",
    "io",
    "proto",
    "readNetFromCaffe",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
]

# On first use, since a short script spends most of its time importing.
_SUBMODULES = {"_caffe", "classifier", "detector", "draw", "io", "net_spec", "pycaffe"}
_LAZY_MODULES = {"Classifier": "_classifier", "Net": "_net", "readNetFromCaffe": "_opencv"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name in _LAZY_MODULES:
            return getattr(importlib.import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
        if name in _absent.REMEDIES:
            return _absent.Absent(name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _stand_in_for_caffe() -> None:
    """Answer to `import caffe` in this process. Its submodules are then found in our folder."""
    for part in ("", ".proto", ".proto.caffe_pb2"):
        sys.modules[f"caffe{part}"] = sys.modules[f"{__name__}{part}"]


# Scripts go on with `from caffe.proto import caffe_pb2`, which an alias alone does not reach.
# A plain folder named caffe, such as a checkout, has a spec with no origin.
if "caffe" not in sys.modules and not getattr(importlib.util.find_spec("caffe"), "origin", None):
    _stand_in_for_caffe()
