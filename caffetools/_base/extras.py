"""Importing what only an extra installs."""

import importlib
from types import ModuleType

from caffetools.errors import CaffeToolsError


def require(module: str, extra: str) -> ModuleType:
    """The module, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise CaffeToolsError(
            f"This needs {error.name}, from the extra '{extra}'. Run: {_install_command(extra)}"
        ) from None


def _install_command(extra: str) -> str:
    """We are on no package index, so name the place that this copy was installed from."""
    import json
    import shlex
    from importlib.metadata import distributions
    from urllib.parse import unquote, urlsplit

    records = (found.read_text("direct_url.json") for found in distributions(name="caffetools"))
    origin = json.loads(next(filter(None, records), "{}"))
    url = origin.get("url", "file:PATH/TO/caffetools")
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # older pips insist on a host
        requirement = f"caffetools[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif url.startswith("file:"):
        requirement = f"{unquote(urlsplit(url).path)}[{extra}]"
    else:
        requirement = f"caffetools[{extra}] @ {url}"
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    return shlex.join(["pip", "install", *editable, requirement])
