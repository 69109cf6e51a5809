"""The graphs of sized_graphs.cpp, on every target."""

import numpy as np
import pytest
import scipy.special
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


def test_products_reductions_and_indices(sized):
    table = normal(11, 8)
    for batch, length in (1, 1), (1, 16), (5, 1), (2, 2), (3, 17), (1, 70), (5, 70), (4, 33):
        ids = np.random.default_rng(length).integers(11, size=(batch, length))
        x = np.float64(table[ids])
        expected = (scipy.special.softmax(x @ x.swapaxes(1, 2), -1) @ x).mean(1), ids.cumsum(1)
        check(sized.call("attend", ids, table, batch=batch, length=length), expected)
    with pytest.raises(IndexError):
        sized.call("attend", np.int64([3, 11]), table, batch=1, length=2)


def test_a_loop_of_any_length(sized):
    for batch, length in (1, 1), (3, 2), (5, 7), (2, 70):
        levels, samples = [np.float64(normal(batch))], normal(length, batch)
        for sample in samples:
            levels.append(0.5 * levels[-1][::-1] + sample)
        found = sized.call("smooth_batch", normal(batch), samples, batch=batch, length=length)
        check(found, [levels[-1], np.sum(levels[:-1], 1)])


def test_every_size_at_which_something_is_empty(sized):
    for past in range(10):
        cache, row = normal(past, 2), normal(1, 2)
        expected = np.concatenate([cache, row]), cache[: past // 4] * 2, cache.sum(0)
        check(sized.call("append", cache, row, past=past), expected)
