import pytest

from tests.released import files


@pytest.fixture(params=files.RELEASES)
def release(request):
    return request.param


@pytest.fixture
def released_files(in_scratch_folder, release):
    files.unpack(release)


@pytest.fixture
def run(cli, released_files):
    """Run a command among the files that a release wrote."""
    return lambda command, status=0: cli(*command.split(), "--json", status=status)
