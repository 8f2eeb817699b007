import os

import pytest

from support.needs import data_folder

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data."""
    return data_folder()
