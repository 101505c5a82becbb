"""Translating a Python 2 script's own modules as it imports them."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from caffetools.pycaffe._runner.python2.builtin_names import python2_builtins
from caffetools.pycaffe._runner.python2.syntax import compile_file

_INSTALLED = {"site-packages", "dist-packages"}


def translate_own_modules(libraries: Sequence[str], script_folder: str) -> None:
    """`libraries` is `sys.path` before the script has added to it, and holds Python 3."""
    folders = {os.path.realpath(folder) for folder in libraries} - {script_folder}
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folders))


def is_translated(module: str) -> bool:
    """Whether the code that `python -m module` runs is one of the script's own."""
    spec = importlib.util.find_spec(module)
    return spec is not None and isinstance(spec.loader, _Loader)


class _Finder:
    def __init__(self, libraries: set[str]) -> None:
        self._libraries = libraries
        self._own_packages: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_submodule = "." in name
        if is_submodule and name.partition(".")[0] not in self._own_packages:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or not (is_submodule or self._is_own(spec)):
            return spec
        self._own_packages.add(name)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec

    def _is_own(self, spec: ModuleSpec) -> bool:
        """Whether it lies in the script's folder, or in one that the script put on `sys.path`."""
        place = next(iter(spec.submodule_search_locations or ()), spec.origin or "")
        folder = Path(place).parent.resolve()
        return str(folder) not in self._libraries and _INSTALLED.isdisjoint(folder.parts)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """It neither reads nor writes `__pycache__`, whose code has Python 3's meaning."""
        return compile_file(self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = python2_builtins()
        super().exec_module(module)
