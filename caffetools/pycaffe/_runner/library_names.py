"""Giving SciPy, scikit-image and Pillow back their dropped names, when a script imports them."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def add_to_libraries() -> None:
    for name, mend in _MENDS.items():
        if name in sys.modules:
            mend(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


def _add_to_pillow(image: ModuleType) -> None:
    filters = image.Resampling
    for name, value in (
        ("ANTIALIAS", filters.LANCZOS),
        ("CUBIC", filters.BICUBIC),
        ("LINEAR", filters.BILINEAR),
    ):
        vars(image).setdefault(name, value)


def _add_to_scipy(scipy: ModuleType) -> None:
    """Today's `scipy.misc` is empty. Scripts often used it without importing it."""
    misc = importlib.import_module("caffetools.pycaffe._runner.scipy_images")  # heavy: Pillow
    vars(scipy)["misc"] = sys.modules["scipy.misc"] = misc


def _add_to_scikit_image(io: ModuleType) -> None:
    imread = io.imread

    @functools.wraps(imread)
    def imread_with_old_spelling(*arguments: Any, **keywords: Any) -> Any:
        if "as_grey" in keywords:
            keywords["as_gray"] = keywords.pop("as_grey")
        return imread(*arguments, **keywords)

    vars(io)["imread"] = imread_with_old_spelling


_MENDS: dict[str, Callable[[ModuleType], None]] = {
    "PIL.Image": _add_to_pillow,
    "scipy": _add_to_scipy,
    "skimage.io": _add_to_scikit_image,
}


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _MENDS:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _MendingLoader(name, spec.loader.path)
        return spec


class _MendingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _MENDS[self.name](module)
