"""Laying out the scripts, around whatever the folder holds already."""

import dataclasses
import os
from pathlib import Path

from caffetools._base.options import Options
from caffetools._base.outputs import Kind, Outputs, check_place
from caffetools._base.reports import Report
from caffetools._base.types import StrPath
from caffetools._base.wording import escape, first_few, log
from caffetools._jobs.job import job
from caffetools._jobs.make_caffe_root import scripts
from caffetools.errors import CaffeToolsError, OptionError

_FOLDER = Kind("no folder", lambda stage: True, is_folder=True)
_SCRIPT = Kind("no script of ours", lambda stage: scripts.is_ours(stage.target))


@dataclasses.dataclass
class CaffeRootOptions(Options):
    folder: StrPath


@dataclasses.dataclass
class CaffeRootReport(Report):
    written: list[str]  # as paths from the folder
    kept: list[str]  # other files in the places of ours
    path: str  # the folders that go in front of PATH and PYTHONPATH
    pythonpath: str


@job(CaffeRootOptions)
def make_caffe_root(options: CaffeRootOptions) -> CaffeRootReport:
    """Lay out build/tools, build/examples and python/caffe, leading to caffetools."""
    root = _checked_root(options.folder)
    package_folder = "build/python" if _has_own_pycaffe(root) else "python"
    files = _files(root, package_folder)
    kept = [name for name in files if _is_taken(root / name)]
    written = [name for name in files if name not in kept]
    with Outputs() as outputs:
        for name in written:
            output = outputs.claim(root / name, _SCRIPT).output
            mode = 0o666 if name.endswith(".py") else 0o777
            with open(os.open(output, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(scripts.signed(files[name]))
        outputs.publish()
    if kept:
        log.warning(
            "%s has files of its own, which scripts will still use: %s. To use ours, move them "
            "away and run this again.",
            options.folder,
            first_few(kept),
        )
    return CaffeRootReport(written, kept, str(root / "build/bin"), str(root / package_folder))


def _checked_root(folder: StrPath) -> Path:
    check_place(folder, _FOLDER)
    root = Path(folder).absolute()
    if os.pathsep in str(root) or escape(str(root)) != str(root):
        raise OptionError(
            f"{root} cannot go on PATH, since it has a colon or an unprintable character. "
            "Choose another folder."
        )
    for place in (root, root / "build"):
        if os.path.lexists(place) and not place.is_dir():
            raise CaffeToolsError(f"{place} is neither a folder nor a link to one. Move it away.")
    return root


def _has_own_pycaffe(root: Path) -> bool:
    """As a checkout of Caffe has, built or not."""
    package = root / "python/caffe"
    if package.is_dir() and not any(package.iterdir()):
        return False
    return os.path.lexists(package) and not scripts.is_ours(package / "__init__.py")


def _is_taken(path: Path) -> bool:
    return os.path.lexists(path) and not scripts.is_ours(path)


def _files(root: Path, package_folder: str) -> dict[str, str]:
    """Each script, by its path from the root."""
    files = {
        f"{folder}/{name}{suffix}": scripts.tool(name)
        for folder, names in scripts.TOOLS.items()
        for name in names
        for suffix in ("", ".bin")
    }
    for name in ("python", "python3"):
        files[f"build/bin/{name}"] = scripts.python(root / package_folder)
    files[f"{package_folder}/caffe/__init__.py"] = scripts.CAFFE_PACKAGE
    if package_folder != "python":
        files[f"{package_folder}/sitecustomize.py"] = scripts.SITECUSTOMIZE
    return files
