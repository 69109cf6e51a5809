"""The graphs of graphs.cpp, wide_graphs.cpp and random_graphs.cpp, on every target."""

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from targets import opened, target_names


def pytest_generate_tests(metafunc):
    names = target_names(metafunc.config.getoption("build"))
    if "portable" in metafunc.fixturenames:
        metafunc.parametrize("portable", names, indirect=True, scope="module")
    if "wide" in metafunc.fixturenames:
        native = [name for name in names if not name.startswith(("web", "wasm"))]
        metafunc.parametrize("wide", native, indirect=True, scope="module")


@pytest.fixture(scope="module")
def portable(request, build, tmp_path_factory):
    with opened(build, "portable", request.param, tmp_path_factory.mktemp("graphs")) as library:
        yield library


@pytest.fixture(scope="module")
def wide(request, build, tmp_path_factory):
    with opened(build, "wide", request.param, tmp_path_factory.mktemp("graphs")) as library:
        yield library


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def check(found, expected, tolerance=0):
    for actual, wanted in zip(found, map(np.ravel, expected), strict=True):
        assert_allclose(actual, wanted, 0, tolerance * np.abs(wanted).max())


def test_products_and_reductions(portable):
    x, w, rows = normal(33, 70), normal(70, 19), normal(300, 400)
    check(portable.call("score", x, w), [scipy.special.softmax(np.float64(x) @ w, -1)], 1e-5)
    check(portable.call("large", rows), [np.tanh(np.float64(rows) @ rows.T / 64).sum(0)], 1e-5)


def test_routines(portable):
    images, filters = normal(2, 3, 9, 9), normal(5, 3, 3, 3)
    windows, rows = sliding_window_view(images, (3, 3), (2, 3)), np.float64(images).reshape(2, -1)
    expected = np.einsum("ncyxij,ocij->noyx", windows, filters), np.sort(rows), rows.cumsum(1)
    check(portable.call("routines", images, filters), expected, 1e-5)


def test_math(portable):
    x = normal(37)
    z = np.float64(x)
    expected = (
        np.sin(np.float64(x * 1e6)),
        np.exp(z),
        scipy.special.erf(z),
        np.log1p(z * z),
        np.fft.rfft(z),
    )
    check(portable.call("waves", x), expected, 1e-6)


def test_results_may_repeat_each_other_an_argument_or_a_constant(portable):
    x, y = np.int16(normal(5, 3) * 99), np.float16(normal(3))
    check(portable.call("several", x, y), [x, x.argmax(1), x > 0, 2 * y, 2 * y, x])
    check(portable.call("embedded", np.float32([3, 2, 1])), [[3, 20, 100], [1, 10, 100]])


def test_states(portable):
    x, w = normal(8, 3), normal(3)
    errors = np.float64(x) @ w - 1
    expected = w - 0.125 * 2 * x.T @ errors / 8, 5, np.mean(errors**2)
    check(portable.call("descend", x, w, np.int32(4)), expected, 1e-6)
    check(portable.call("exchange", x[0, :2], x[1, :2]), [x[1, :2], x[0, :2], x[0, :2]])


def test_an_index_out_of_range_is_reported_once(portable):
    cache, row = normal(4, 2), np.float32([7, 8])
    with pytest.raises(IndexError):
        portable.call("remember", cache, np.int32(4), row)
    check(portable.call("remember", cache, np.int32(-1), row), [[*cache[:3], row]])


def test_loops_and_branches(portable):
    for start, steps in (1, 0), (6, 8), (3, 7):
        check(portable.call("collatz", np.int32(start)), [steps])
    levels, samples = [np.float64(normal(3))], normal(301, 3)
    for sample in samples:
        levels.append(0.5 * levels[-1][::-1] + sample)
    check(portable.call("smooth", normal(3), samples), [levels[-1], np.sum(levels[:-1], 1)], 1e-6)


def test_a_users_kernel(portable):
    keys = np.uint32(np.arange(1000) ** 2 % 16)
    check(
        portable.call("histogram", keys, np.ones(16, np.uint32)), [np.bincount(keys, None, 16) + 1]
    )


def test_float64_math(wide):
    x = np.float64(normal(21))
    expected = np.exp(x), np.sin(x), abs(x) ** x, scipy.special.erfc(x), np.fmod(x, 0.3)
    check(wide.call("doubles", x), expected, 1e-15)


def check_random_programs(library):
    names = [name for name in library.graphs if name.startswith("random_")]
    assert names
    for name in names:
        *outputs, _ = library.call(name, np.True_)
        count = len(outputs) // 3
        for found, expected, bounds in (outputs[i::count] for i in range(count)):
            if bounds.any():
                is_near = abs(found - expected) <= bounds
                assert_array_equal(np.where(is_near, expected, found), expected, name)
            elif found.dtype.kind in "biu":
                assert_array_equal(found, expected, name)
            else:
                assert_array_equal(np.float64(found), np.float64(expected), name)


def test_random_programs(portable):
    check_random_programs(portable)


def test_random_programs_of_every_dtype(wide):
    check_random_programs(wide)
