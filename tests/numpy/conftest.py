"""To run these by hand: FUSILE_TEST_DEVICES=cuda,opencl python -m pytest tests/numpy"""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from remote import Fusile

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--programs", type=Path, default=ROOT / "build/release/bin")
    parser.addoption("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))


def device_names(config):
    if chosen := os.environ.get("FUSILE_TEST_DEVICES"):
        return chosen.split(",")
    listing = subprocess.check_output([config.getoption("programs") / "fusile", "devices"])
    return [
        words[0]
        for words in map(str.split, listing.decode().splitlines())
        if words[1] == "available"
    ]


def pytest_generate_tests(metafunc):
    if "on_device" in metafunc.fixturenames:
        names = device_names(metafunc.config)
        metafunc.parametrize(
            "on_device", names, ids=[f"on_{name}" for name in names], indirect=True, scope="session"
        )


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    with np.errstate(all="ignore"):
        result = yield
        for argument in pyfuncitem.funcargs.values():
            if isinstance(argument, Fusile):
                argument.settle()
    return result


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    return os.environ | {"FUSILE_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}


@contextmanager
def start_driver(config, environment, device):
    program = config.getoption("programs") / "numpy_driver"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [program], env=environment | {"FUSILE_DEVICE": device}, **pipes
    ) as process:
        yield Fusile(process, device)
    assert process.returncode == 0


@pytest.fixture(scope="session")
def on_device(request, environment):
    with start_driver(request.config, environment, request.param) as library:
        yield library


@pytest.fixture(scope="session")
def on_cpu(request, environment):
    with start_driver(request.config, environment, "cpu") as library:
        yield library


@pytest.fixture
def fu(on_device):
    """The library, on each device in turn."""
    on_device.reset()
    return on_device


@pytest.fixture
def cpu(on_cpu):
    """The library, for what no device has a part in."""
    on_cpu.reset()
    return on_cpu


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def run(pytestconfig, environment):
    """Runs a built program. Returns its output, or its error output if it is meant to fail."""

    def run_program(name, *arguments, fails=False, ranks=None, typed=None, **variables):
        launcher = [ROOT / "tests/launch", str(ranks)] if ranks else []
        result = subprocess.run(
            [*launcher, pytestconfig.getoption("programs") / name, *map(str, arguments)],
            env=environment | variables,
            input=typed,
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert result.returncode >= 0, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        return result.stderr if fails else result.stdout

    return run_program
