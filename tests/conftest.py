import os
from pathlib import Path

import matplotlib
import pytest

import jaxsysid  # noqa: F401  (sets up JAX before any test computes)

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def published():
    """The folder of published data, which the project does not ship."""
    folder = os.environ.get("JAXSYSID_DATA")
    if not folder:
        pytest.skip("JAXSYSID_DATA is not set")
    return Path(folder)
