"""To run these by hand, on any device: python -m pytest tests/numpy --device=cuda"""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--programs", type=Path, default=ROOT / "build/release/bin")
    parser.addoption("--device", default="cpu")
    parser.addoption("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))


@pytest.fixture(scope="session")
def run(pytestconfig, tmp_path_factory):
    """Runs a built program. Returns its output, or its error output if it is meant to fail."""
    settings = {
        "FUSILE_DEVICE": pytestconfig.getoption("device"),
        "FUSILE_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
    }

    def run_program(name, *arguments, fails=False, **variables):
        result = subprocess.run(
            [pytestconfig.getoption("programs") / name, *map(str, arguments)],
            env=os.environ | settings | variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode >= 0, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        return result.stderr if fails else result.stdout

    return run_program
