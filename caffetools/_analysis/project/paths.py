"""Finding the files that a project names. Caffe looks for all of them from the current folder."""

import os
import shlex
from pathlib import Path

from caffetools._analysis.project.findings import Findings

ESCAPE = "In a prototxt a backslash starts an escape: write the path with forward slashes."


def has_escape(path: str) -> bool:
    """In a Windows path, the start of `train` or `new` becomes a control character."""
    return any(character < " " for character in path)


class Finder:
    """A file that is found only from another folder is a failure, but the check goes on with it."""

    def __init__(self, inspected: str, findings: Findings) -> None:
        self._findings = findings
        self._folders: list[Path] = []
        self.search_near(inspected)

    def search_near(self, file: str) -> None:
        """Projects are written to run from their own folder, or from one above such as Caffe's."""
        parents = Path(os.path.abspath(file)).parents
        self._folders += [folder for folder in parents if folder not in self._folders]

    def elsewhere(self, path: str) -> str | None:
        """Another folder from which a relative path leads somewhere."""
        if not path or os.path.isabs(path):
            return None
        for folder in self._folders:
            if os.path.exists(folder / path):
                self._folders.remove(folder)
                self._folders.insert(0, folder)  # the other paths most likely start there too
                return _shortest_name(folder)
        return None

    def find(self, path: str, place: str, field: str) -> str | None:
        """A path that leads to the file, or None. `field` is what the project calls it."""
        if path and os.path.exists(path):
            return path
        name = f"missing_{field}"
        if not path:
            self._findings.fail(name, place, f"its {field} is not set. Give it a path.")
            return None
        if folder := self.elsewhere(path):
            text = f"its {field} {path} does not exist in the current folder. {run_from(folder)}"
            self._findings.fail(name, place, text)
            return os.path.join(folder, path)
        self._findings.fail(name, place, f"its {field} {path} does not exist. {self._hint(path)}")
        return None

    def _hint(self, path: str) -> str:
        if has_escape(path):
            return ESCAPE
        if path.startswith("~") or "$" in path:
            return "Caffe expands neither ~ nor variables: write the path out."
        parts = path.replace("\\", "/").strip().rstrip("/").split("/")
        for start in range(len(parts)):  # a project from another machine keeps the ends of paths
            if not parts[start]:
                continue
            end = "/".join(parts[start:])
            for folder in [Path(), *self._folders[:2]]:
                if os.path.exists(folder / end):
                    return f"If {_shortest_name(folder / end)} is meant, write that path."
        return "Make it, or correct the path. Caffe starts from the current folder."


def run_from(folder: str) -> str:
    return f"It would be found from another folder: cd {shlex.quote(folder)} before you run Caffe."


def _shortest_name(path: Path) -> str:
    return min(os.path.relpath(path), os.path.abspath(path), key=len)
