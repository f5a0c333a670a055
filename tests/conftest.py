import os
from pathlib import Path

import pytest

from backends import backend, emulated_cupy  # noqa: F401


@pytest.fixture(scope="session")
def published():
    """The folder of other people's data, which is never committed."""
    folder = os.environ.get("MDOPT_TEST_DATA")
    if not folder:
        pytest.skip("MDOPT_TEST_DATA is not set")
    return Path(folder)
