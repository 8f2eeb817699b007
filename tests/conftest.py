import logging
import os

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from doortally import load_pack
from support.broker import broker, embedded, mosquitto  # noqa: F401
from support.commands import record_visits
from support.needs import data_folder
from support.portraits import faces, portrait  # noqa: F401


@pytest.fixture(scope="session")
def data():
    """The folder of public test data."""
    return data_folder()


@pytest.fixture(scope="session")
def pack():
    return load_pack("lbp")


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    # This compiles the kernels, so that no command that plays the clips has to say so on stderr.
    import doortally.app.standalone.door  # noqa: F401

    return record_visits(tmp_path_factory.mktemp("clips"))


@pytest.fixture(autouse=True)
def _log_levels():
    """Commands turn logs down for their process, which here is shared with other tests."""
    levels = {log: log.level for log in map(logging.getLogger, ("doortally", "doortally.protocol.link"))}
    yield
    for log, level in levels.items():
        log.setLevel(level)


@pytest.fixture
def brief_backlog_waits(monkeypatch):
    """For tests in which one node delivers at a time, so that waiting for the others' backlogs only idles."""
    monkeypatch.setattr("doortally.coordinator.ingest.backlogs.WAIT_S", 0.2)
    monkeypatch.setattr("doortally.coordinator.ingest.node_registry.NEWCOMERS_S", 0)
