"""These need bench/requirements.txt. To run them by hand:

PYTHONPATH=build/release/python:tests/support build/bench-venv/bin/python -m pytest tests/pytorch
"""

import os
import tempfile
import warnings

import pytest
import torch

CACHE = tempfile.TemporaryDirectory()
os.environ["FUSILE_CACHE_DIR"] = CACHE.name

from fusile.torch import FallbackWarning, _partition  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler():
    """A fallback is an error, unless the test expects it."""
    torch.compiler.reset()
    torch.manual_seed(0)
    _partition._reported.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("error", FallbackWarning)
        yield


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param
