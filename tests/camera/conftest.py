import pytest

from doortally.face.pack import load_pack
from support.commands import record_visits


@pytest.fixture(scope="session")
def pack():
    return load_pack("lbp")


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    return record_visits(tmp_path_factory.mktemp("clips"))
