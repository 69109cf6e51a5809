"""To run these by hand: PYTHONPATH=build/release/python:bench python -m pytest tests/numpy_api

They run on the default device, which FUSILE_DEVICE names. It must have float64.
"""

import warnings

import pytest


@pytest.fixture(autouse=True)
def without_numpys_warnings():
    """The reference warns of the NaNs, empty slices and deprecated forms that the cases ask for."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
