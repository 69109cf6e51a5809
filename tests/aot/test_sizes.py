"""The graphs of sized_graphs.cpp, on every target."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from targets import opened, target_names


def pytest_generate_tests(metafunc):
    names = target_names(metafunc.config.getoption("build"))
    # The library has code for one processor.
    kept = [name for name in names if name not in ("x86-64-v2", "x86-64-v3")]
    metafunc.parametrize("sized", kept, indirect=True, scope="module")


@pytest.fixture(scope="module")
def sized(request, build, tmp_path_factory):
    with opened(build, "sized", request.param, tmp_path_factory.mktemp("graphs")) as library:
        yield library


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def check(found, expected, tolerance=1e-5):
    for actual, wanted in zip(found, map(np.ravel, expected), strict=True):
        assert_allclose(actual, wanted, 0, tolerance * np.abs(wanted).max(initial=0))


def test_every_class_of_a_size_and_none(sized):
    for rows in 0, 1, 2, 16, 17, 256, 257, 1000:
        x, weights = normal(rows, 3), normal(3)
        check(sized.call("scale", x, weights, rows=rows), [x * weights], 0)


def test_a_size_out_of_bounds_is_refused(sized):
    for rows in -1, 1001:
        with pytest.raises(ValueError):
            sized.call("scale", rows=rows)
