"""To run these by hand: PYTHONPATH=build/release/python python -m pytest tests/numpy_api

They run on the default device, which FUSILE_DEVICE names. It must have float64.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

CACHE = tempfile.TemporaryDirectory()
os.environ.setdefault("FUSILE_CACHE_DIR", CACHE.name)
sys.path.append(str(Path(__file__).parents[2] / "bench"))  # for the benchmark's programs


@pytest.fixture(autouse=True)
def without_numpys_warnings():
    """The reference warns of the NaNs, empty slices and deprecated forms that the cases ask for."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
