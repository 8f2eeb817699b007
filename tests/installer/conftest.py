import logging

import pytest


@pytest.fixture(autouse=True)
def _log_levels():
    """Commands turn logs down for their process, which here is shared with other tests."""
    levels = {log: log.level for log in map(logging.getLogger, ("doortally", "doortally.link"))}
    yield
    for log, level in levels.items():
        log.setLevel(level)
