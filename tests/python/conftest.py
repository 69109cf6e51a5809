"""To run these by hand: PYTHONPATH=build/release/python python -m pytest tests/python"""

import os
import tempfile

import pytest

CACHE = tempfile.TemporaryDirectory()
os.environ["FUSILE_CACHE_DIR"] = CACHE.name
os.environ["SCIPY_ARRAY_API"] = "1"  # read when SciPy is imported

import fusile as fu  # noqa: E402


def device_names():
    chosen = os.environ.get("FUSILE_TEST_DEVICES")
    names = chosen.split(",") if chosen else [device.name for device in fu.devices()]
    return [name for name in names if not name.startswith("check:")]


@pytest.fixture(params=device_names())
def device(request):
    with fu.defaults(device=request.param):
        yield fu.default_device()
