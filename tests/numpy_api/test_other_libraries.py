"""NumPy's own functions, SciPy and scikit-learn, on these arrays and on ordinary ones."""

import numpy
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.spatial
import scipy.special
import scipy.stats
from agreement import assert_agrees
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression

import fusile as fu
import fusile.numpy as np

MATRIX = numpy.random.default_rng(0).normal(size=(4, 4))


def with_real_numpy(m):
    total = numpy.zeros((4, 4)) + numpy.sin(m) * numpy.float32(2)
    numpy.add.at(total, [0, 0], m[0])
    numpy.multiply(total, 2, out=total)
    return (
        numpy.concatenate([total, MATRIX]), numpy.linalg.solve(m, m[0]), numpy.fft.rfft(m),
        numpy.mean(m, axis=0), numpy.where(m > 0, m, 0), scipy.special.erf(m),
    )  # fmt: skip


@pytest.mark.parametrize("transform", [lambda f: f, fu.jit], ids=["plain", "jit"])
def test_numpys_functions_stay_on_the_device(transform):
    assert_agrees(transform(with_real_numpy)(np.array(MATRIX)), with_real_numpy(MATRIX))


def test_writes_reach_numpys_arrays():
    host, x = numpy.zeros(3), np.arange(3.0)
    alias = host
    alias += x
    numpy.add.at(host, x.astype(int), x)
    numpy.copyto(host[:1], x[2:])
    scipy.special.j0(x, out=x)
    assert alias is host and host.tolist() == [2, 2, 4] and x[0] == 1


def test_other_functions_run_on_the_host_unless_traced():
    m = np.array(MATRIX)
    assert numpy.emath.sqrt(m).tolist() == numpy.emath.sqrt(MATRIX).tolist()
    assert (numpy.ma.masked_less(MATRIX, 0) + m).count() == (MATRIX >= 0).sum()
    with pytest.raises(NotImplementedError, match=r"scimath\.sqrt"):
        fu.jit(lambda x: numpy.emath.sqrt(x))(m)
    with pytest.raises(NotImplementedError, match="the ufunc j0"):
        fu.jit(lambda x: scipy.special.j0(x))(m)


@pytest.mark.parametrize(
    "use",
    [
        lambda np, m: scipy.integrate.solve_ivp(lambda t, y: m @ np.sin(y), (0, 1), m[0]).y[:, -1],
        lambda np, m: scipy.integrate.odeint(lambda y, t: -np.tanh(m @ y), m[0], np.arange(3.0)),
        lambda np, m: scipy.integrate.simpson(m, x=np.arange(4)),
        lambda np, m: scipy.optimize.minimize(lambda x: np.sum((x - m[0]) ** 2), np.zeros(4)).x,
        lambda np, m: scipy.optimize.curve_fit(lambda x, a: a * np.exp(x), m[0], m[1])[0],
        lambda np, m: scipy.optimize.brentq(lambda x: np.sum(m * m) - x, 0, 99),
        lambda np, m: scipy.interpolate.CubicSpline(np.arange(4), m)(m[0]),
        lambda np, m: scipy.linalg.expm(m) @ scipy.linalg.solve(m, m[0]),
        lambda np, m: scipy.ndimage.gaussian_filter(m, 1),
        lambda np, m: scipy.signal.savgol_filter(m.ravel(), 5, 2),
        lambda np, m: scipy.sparse.csr_array(m) @ m[0] + m[0] @ scipy.sparse.eye_array(4),
        lambda np, m: scipy.spatial.KDTree(m).query(m + 1)[0],
        lambda np, m: scipy.stats.ttest_ind(m[0], m[1]).pvalue + scipy.stats.norm.pdf(m),
        lambda np, m: LinearRegression().fit(m[:, :2], m[:, 3]).predict(m[:, :2]),
        lambda np, m: scipy.stats.gamma.rvs(2, size=3, random_state=np.random.default_rng(0)),
        lambda np, m: KMeans(2, random_state=np.random.RandomState(0)).fit(m).cluster_centers_,
        lambda np, m: np.poly1d(np.polyfit(m[0], m[1], 2))(m[2]),
    ],
)
def test_a_library_takes_them(use):
    numpy.testing.assert_allclose(use(np, np.array(MATRIX)), use(numpy, MATRIX), rtol=1e-5)


def test_numpy_gives_its_own_arrays_for_ordinary_ones():
    x = fu.asarray(MATRIX)
    for function in numpy.sin, numpy.transpose, numpy.sort, lambda m: numpy.clip(m, 0, 1):
        assert type(function(x)) is numpy.ndarray
        numpy.testing.assert_array_equal(function(x), function(MATRIX))
    assert type(numpy.mean(x)) is numpy.float64 and type(MATRIX + x) is fu.Array
    assert type(numpy.stack([x, np.array(MATRIX)])) is np.ndarray


@pytest.mark.parametrize(
    "call",
    [
        "sum(0)", "prod(axis=1, keepdims=True)", "mean()", "var(ddof=1)", "std(0)", "max(1)",
        "min()", "argmax(0)", "argmin()", "all()", "any(0)", "cumsum()", "cumprod(1)", "clip(0, 1)",
        "round(1)", "dot(m[0])", "diagonal(1)", "trace()", "transpose(1, 0)", "swapaxes(0, 1)",
        "ravel()", "flatten()", "squeeze()", "copy()", "conj()", "real", "imag", "repeat(2, 1)",
        "take(m.argmax(0))", "argsort(0)", "nonzero()[1]", "item(5) * m", "sort() or m",
        "view(numpy.int32)", "fill(2) or m", "diagonal().cumsum().clip(9).searchsorted(m)",
    ],
)  # fmt: skip
def test_ordinary_arrays_have_the_methods(call):
    found = eval(f"m.{call}", {"numpy": numpy, "m": fu.asarray(MATRIX, dtype=fu.float32)})
    expected = eval(f"m.{call}", {"numpy": numpy, "m": MATRIX.astype("f4")})
    assert type(found) is fu.Array and found.dtype == expected.dtype
    numpy.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
