"""Special functions and random draws, against mpmath and SciPy."""

import functools

import mpmath
import numpy as np
import pytest
from checks import check, inexact_dtypes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fusile as fu


def spread(low, high):
    return np.geomspace(low, high, 101)


def both_signs(x):
    return np.concatenate([-x, x])


def normal_quantile(p):
    return mpmath.findroot(lambda x: mpmath.log(mpmath.ncdf(x) / p), special.ndtri(float(p)))


def scaled_bessel(order):
    return lambda x: mpmath.besseli(order, x) * mpmath.exp(-abs(x))


POSITIVE = np.r_[spread(1e-30, 1e30), np.linspace(0.4, 9, 99)]
# The reference, the operand, and the ULPs that docs/numerics.md promises.
FUNCTIONS = {
    "lgamma": (mpmath.loggamma, POSITIVE, 8),
    "digamma": (mpmath.digamma, POSITIVE, 8),
    "ndtr": (mpmath.ncdf, both_signs(spread(1e-3, 12)), 8),
    "ndtri": (normal_quantile, np.r_[spread(1e-37, 0.49), 1 - spread(1e-7, 0.4)], 8),
    "i0": (functools.partial(mpmath.besseli, 0), both_signs(spread(1e-3, 90)), 12),
    "i1": (functools.partial(mpmath.besseli, 1), both_signs(spread(1e-3, 90)), 12),
    "i0e": (scaled_bessel(0), both_signs(spread(1e-3, 1e9)), 12),
    "i1e": (scaled_bessel(1), both_signs(spread(1e-3, 1e9)), 12),
}


@functools.cache
def exact_values(name, dtype):
    reference, x, _ = FUNCTIONS[name]
    with mpmath.workdps(30):
        return [float(mpmath.re(reference(mpmath.mpf(v)))) for v in x.astype(dtype).tolist()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(device, name):
    _, x, ulps = FUNCTIONS[name]
    for dtype in inexact_dtypes("fd"):
        found = getattr(fu, name)(fu.asarray(x.astype(dtype)))
        assert_allclose(found, exact_values(name, dtype), rtol=ulps * np.finfo(dtype).eps)


def test_incomplete_functions_in_both_tails(device):
    a = np.geomspace(1e-3, 1.5e5, 19)[:, None]
    chances = np.array([1e-12, 1e-4, 0.1, 0.5])
    x = np.c_[special.gammaincinv(a, chances), special.gammainccinv(a, chances)]
    b = np.array([0.3, 2, 40, 3000])[:, None, None]
    z = special.betaincinv(a, b, np.r_[chances, 0.9])
    for dtype in inexact_dtypes("fd"):
        tolerance = {"rtol": 3e-5 if dtype == "f" else 1e-9, "atol": 1e-30}
        for name, operands in ("gammainc", (a, x)), ("gammaincc", (a, x)), ("betainc", (a, b, z)):
            given = [np.where(v < 1e-30, 0, v).astype(dtype) for v in operands]
            expected = getattr(special, name)(*(v.astype("d") for v in given))
            assert_allclose(getattr(fu, name)(*map(fu.asarray, given)), expected, **tolerance)


def test_poles_limits_and_what_is_undefined(device):
    x = np.array([-np.inf, -3, -2.5, -0.7, -0.25, 0, 1, 2, np.inf, np.nan], "f")
    for name in "digamma", "ndtr", "ndtri", "i0e", "i1e":
        assert_allclose(getattr(fu, name)(fu.asarray(x)), getattr(special, name)(x), rtol=1e-5)
    assert_allclose(fu.lgamma(fu.asarray(x[1:])), special.gammaln(x[1:]), rtol=1e-5)
    assert_array_equal(fu.i1(fu.asarray([-np.inf, 0, 100.0])), [-np.inf, 0, np.inf])
    ends = np.array([-1, 0, 2, np.inf, np.nan], "f")
    found = fu.gammainc(fu.asarray(ends[:, None]), fu.asarray(ends))
    assert_allclose(found, special.gammainc(ends[:, None], ends), rtol=1e-5)
    assert_array_equal(fu.betainc(2, 3, fu.asarray([-0.1, 0, 1, 1.1])), [np.nan, 0, 1, np.nan])


@pytest.mark.parametrize("name", [*FUNCTIONS, "gammainc", "gammaincc", "betainc"])
def test_under_every_transform(name):
    # Whole parameters end a continued fraction early, but not its derivative.
    a, x = np.array([[0.3, 1, 2, 3, 7.5, 30, 2000], [0.1, 3, 6, 1.5, 12, 28, 2030]], "f")
    fractions = np.array([1e-4, 0.05, 0.3, 0.5, 0.6, 0.9, 0.997], "f")
    operands = {"gammainc": [a, x], "gammaincc": [a, x], "ndtri": [fractions]}
    operands["betainc"] = [a[:5], a[1:6], fractions[1:6]]
    reference = getattr(special, name.replace("lgamma", "gammaln"))
    check(
        getattr(fu, name), reference, *operands.get(name, [np.float32([-1.3, 0.2, 1, 2.5, 8, 12])])
    )


def test_second_derivatives_and_those_at_zero():
    x = np.array([0.2, 1, 1.5, 3, 20])
    twice = fu.vmap(fu.grad(fu.grad(fu.lgamma)))(fu.asarray(x))
    assert_allclose(twice, special.polygamma(1, x), rtol=1e-12)
    assert float(fu.grad(fu.i1)(fu.asarray(0.0))) == 0.5


def draws_for(device):
    return 400 if device.name == "check" else 40_000


def assert_follows(samples, distribution):
    """By Kolmogorov and Smirnov's test. A count is spread over its own step."""
    samples = np.asarray(samples).astype("d")
    levels = distribution.cdf(samples)
    if hasattr(distribution, "pmf"):
        levels -= np.random.default_rng(1).random(samples.shape) * distribution.pmf(samples)
    assert np.min(stats.kstest(levels, "uniform").pvalue) > 1e-4


def test_draws_follow_their_distributions(device):
    key, count = fu.random.key(3), draws_for(device)
    assert_follows(fu.random.exponential(key, (count,)), stats.expon())
    for dtype in inexact_dtypes("fd"):

        def given(*values, dtype=dtype):
            return fu.asarray(np.array(values, dtype))

        a = [0.3, 1, 2.5, 40, 1e6]
        assert_follows(fu.random.gamma(key, given(*a), (count, 5)), stats.gamma(a))
        rates = [0.5, 9.75, 10, 123.25, 2.0**30]
        assert_follows(fu.random.poisson(key, given(*rates), (count, 5)), stats.poisson(rates))
        n, p = [5, 40, 40, 1000, 10**6], [0.5, 0.25, 0.875, 2.0**-7, 0.375]
        assert_follows(
            fu.random.binomial(key, fu.asarray(n), given(*p), (count, 5)), stats.binom(n, p)
        )
        lower, upper = [-2, 0.5, -np.inf, 5, -41], [2, 0.75, -1, np.inf, -40]
        found = fu.random.truncated_normal(key, given(*lower), given(*upper), (count, 5))
        assert_follows(found, stats.truncnorm(lower, upper))


def test_parameters_without_a_distribution(device):
    key, bad = fu.random.key(0), fu.asarray([-1.0, np.nan])
    assert np.isnan(fu.random.gamma(key, bad)).all()
    assert fu.random.poisson(key, fu.asarray([-1.0, np.nan, 0])).tolist() == [-1, -1, 0]
    assert fu.random.binomial(key, 7, fu.asarray([-1.0, np.nan, 0, 1])).tolist() == [-1, -1, 0, 7]
    assert np.isnan(fu.random.truncated_normal(key, 1, bad)).all()
    with pytest.raises(ValueError, match="-2 is not a positive shape"):
        fu.random.gamma(key, -2)


def test_a_draw_moves_with_its_parameters_and_keeps_its_quantile():
    key, a = fu.random.key(1), np.array([0.5, 1, 3, 20] * 5)
    draws, slopes = fu.jvp(
        lambda x: fu.random.gamma(key, x), (fu.asarray(a),), (fu.ones(20, dtype=fu.float64),)
    )
    levels = special.gammainc(a, np.asarray(draws))
    moved = special.gammaincinv(a + 1e-6, levels) - special.gammaincinv(a - 1e-6, levels)
    assert_allclose(slopes, moved / 2e-6, rtol=1e-6)

    lower = np.array([-1.0, 2, 6])
    draws = np.asarray(fu.random.truncated_normal(key, fu.asarray(lower), np.inf))
    slopes = fu.grad(lambda x: fu.sum(fu.random.truncated_normal(key, x, np.inf)))(
        fu.asarray(lower)
    )
    hazard = [stats.norm.pdf(x) / stats.norm.sf(x) for x in (lower, draws)]
    assert_allclose(slopes, hazard[0] / hazard[1], rtol=1e-9)


def test_sobol_points_are_scipys(device):
    dimensions = 9 if device.name == "check" else 1024
    expected = stats.qmc.Sobol(dimensions, scramble=False).random(128)
    assert_array_equal(fu.random.sobol(100, dimensions, skip=28), expected[28:])
    far = stats.qmc.Sobol(9, scramble=False).fast_forward(2**20).random(4)
    assert_array_equal(fu.random.sobol(4, 9, skip=2**20), far)
    shifted = np.asarray(fu.random.sobol(64, 5, key=fu.random.key(2)))
    assert_array_equal(np.sort(shifted * 64 // 1, axis=0), np.tile(np.arange(64), (5, 1)).T)
    assert shifted.min() > 0 and not np.isin(shifted, expected).any()
