"""By hand: PYTHONPATH=build/release/python:tests/support python -m pytest tests/onnx"""

import os
import tempfile
from pathlib import Path

import pytest

CACHE = tempfile.TemporaryDirectory()
os.environ["FUSILE_CACHE_DIR"] = CACHE.name

import fusile as fu  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build/release")


@pytest.fixture(scope="session")
def build(pytestconfig):
    return pytestconfig.getoption("build").resolve()


@pytest.fixture
def load(tmp_path):
    """Loads a ModelProto by way of a file."""

    def loaded(model, **options):
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        return fu.onnx.load(tmp_path / "model.onnx", **options)

    return loaded
