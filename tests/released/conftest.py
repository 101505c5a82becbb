import pytest

from tests.released import files


@pytest.fixture(autouse=True)
def released_files(in_scratch_folder):
    files.unpack()
