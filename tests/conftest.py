import dataclasses
import importlib.util
import json
import os
import signal
import subprocess

import hypothesis
import pytest

from caffetools._cli.console import Console
from caffetools._cli.main import cli as command_group
from caffetools._cli.main import run
from tests.support import REFERENCE_TOOLS

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "dask_client" in item.fixturenames:
            item.add_marker("slow")


def pytest_runtest_setup(item):
    stop = pytest.fail if os.environ.get("REQUIRE_REFERENCE_TOOLS") else pytest.skip
    for tool in ("caffe", "mxnet", "opencv_contrib"):
        if item.get_closest_marker(tool) and not (REFERENCE_TOOLS / f"py{tool}").exists():
            stop(f"needs scripts/install_reference_tools.sh {tool}")
    if item.get_closest_marker("torch") and not importlib.util.find_spec("torchvision"):
        stop("needs PyTorch and torchvision")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["lmdb", "leveldb"])
def backend(request):
    return request.param


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Run `caffetools ARGUMENTS` in this process, and check its exit status."""

    def invoke(*arguments, status=0):
        capfd.readouterr()
        actual = run(command_group, list(map(str, arguments)), Console(), "caffetools")
        outcome = Outcome(actual, *capfd.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return invoke


@pytest.fixture(scope="session")
def reference():
    """Run a program of real Caffe or MXNet, such as `convert_imageset` or `pycaffe`."""

    def invoke(name, *arguments):
        command = [REFERENCE_TOOLS / name, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=170, check=False)
        assert done.returncode == 0, done.stderr
        return done

    return invoke


@pytest.fixture(scope="module")
def dask_client(tmp_path_factory):
    """A real scheduler and two worker processes. Without these addresses Dask leaves loopback."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """xdist cannot pass on a captured log that names a file whose name is not UTF-8."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report
