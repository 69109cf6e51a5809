"""Selection, quantiles, counts and interpolation, against NumPy."""

import numpy as np
import pytest
from checks import assert_close, check, normal
from numpy.testing import assert_array_equal

import fusile as fu


def with_ties(seed, *shape, dtype="f"):
    x = np.round(normal(seed, *shape) * 20).astype(dtype)
    if dtype == "f":
        x.flat[::7], x.flat[3::11], x.flat[5::301] = np.nan, -0.0, -np.inf
    return x


@pytest.mark.parametrize("dtype", "fb")
def test_top_k_is_the_start_of_a_stable_sort(device, dtype):
    x = with_ties(0, 2, 4099, dtype=dtype)
    if dtype == "f":
        x[1, 3:] = np.nan  # fewer numbers than are asked for
    for k, largest in (5, True), (5, False), (200, True):
        order = np.argsort(-x.astype("d") if largest else x, stable=True)[:, :k]
        values, indices = fu.top_k(fu.asarray(x), k, largest=largest)
        assert_array_equal(indices, order)
        assert_array_equal(values, np.take_along_axis(x, order, 1))


def test_top_k_neither_sorts_nor_stores_a_long_row():
    x = fu.asarray(normal(0, 4, 2**18), device="cpu")
    fu.eval(x)
    fu.reset_stats()
    before = fu.stats().live_bytes
    fu.eval(*fu.top_k(fu.exp(x), 10))
    assert fu.stats().peak_bytes - before < 4 * x.size / 8


def test_top_k_under_every_transform():
    x = normal(1, 700, 3)
    check(lambda v: fu.top_k(v, 4, axis=0).values, lambda v: -np.sort(-v, 0)[:4], x)
    n = fu.Dim("n", min=4, max=5000)
    graph = fu.export(lambda v: fu.top_k(v, 4).indices, fu.Spec((n,), fu.float32))
    for length in 4, 130, 2100:
        row = x.ravel()[:length]
        assert_array_equal(graph(fu.asarray(row)), np.argsort(-row)[:4])


@pytest.mark.parametrize("length", [9, 4100])
def test_a_partition_is_stable(device, length):
    for x in with_ties(1, 2, length), with_ties(1, 2, length, dtype="h"):
        pivot = np.sort(x)[:, [-length // 2]]
        sides = np.where(np.isnan(x), 1, np.sign(np.nan_to_num(x.astype("d")) - pivot))
        order = np.argsort(sides, stable=True)
        assert_array_equal(fu.argpartition(fu.asarray(x), -length // 2), order)
    assert_array_equal(
        fu.partition(fu.asarray(x.T), -length // 2, axis=0).T, np.take_along_axis(x, order, 1)
    )


@pytest.mark.parametrize("shape", [(5, 9), (3, 40), (2, 4100)])
def test_medians_and_quantiles(device, shape):
    x = normal(2, *shape)
    check(lambda v: fu.median(v, axis=1), lambda v: np.median(v, axis=1), x)
    q = np.array([0.125, 1], "f")
    check(lambda v: fu.quantile(v, fu.asarray(q), axis=-1), lambda v: np.quantile(v, q, axis=-1), x)


@pytest.mark.parametrize("dtype", "?bBhHeiIfqQd")
def test_long_rows_of_every_dtype_are_selected_from(dtype):
    bits = np.random.default_rng(0).integers(0, 256, (3, 4100 * np.dtype(dtype).itemsize), "B")
    x = bits > 99 if dtype == "?" else np.nan_to_num(bits.view(dtype))
    for kth in 7, 1500, 3000:
        found = fu.partition(fu.asarray(x), kth)[:, kth]
        assert_array_equal(found, np.sort(x)[:, kth], strict=True)


@pytest.mark.parametrize("method", ["lower", "higher", "nearest", "midpoint"])
def test_quantile_methods(method):
    x, options = with_ties(3, 3, 4, 5, dtype="i"), {"axis": (0, 2), "keepdims": True}
    for q in 0.3, np.array([[0, 0.25], [0.5, 0.75]], "f"):
        found = fu.quantile(fu.asarray(x), q, method=method, **options)
        assert_close(found, np.quantile(x, q, method=method, **options))


def test_quantiles_of_special_values(device):
    inf, nan = np.inf, np.nan
    x = fu.asarray([[1, nan, 2, 3], [inf, inf, inf, 0], [-inf, -inf, 1, 2], [3e38, -3e38] * 2])
    assert_array_equal(fu.median(x, axis=1), [nan, inf, -inf, 0])
    assert_array_equal(fu.quantile(x[2], fu.asarray([-0.1, 1, nan])), [nan, 2, nan])
    assert np.isnan(fu.median(fu.zeros(0)))
    with pytest.raises(ValueError, match="q is 50; use 0 to 1"):
        fu.quantile(x, 50)


def test_histograms(device):
    x, weights = np.round(normal(4, 30, 20) * 8) / 8, normal(5, 30, 20)
    edges = np.array([-1, -0.25, 0, 0.125, 2], "f")
    for bins, options in (16, {"range": (-1, 1)}), (7, {}), (edges, {}), (edges, {"density": True}):
        found = fu.histogram(fu.asarray(x), bins, **options)
        for one, expected in zip(found, np.histogram(x, bins, **options), strict=True):
            assert_close(one, expected)
    check(
        lambda w: fu.histogram(fu.asarray(x), 8, range=(-2, 2), weights=w).counts,
        lambda w: np.histogram(x, 8, (-2, 2), weights=w)[0],
        weights,
    )
    assert fu.histogram(fu.asarray([1, np.nan, 1, np.inf]), 2).counts.tolist() == [0, 2]


def test_bincount(device):
    x = np.array([3, 0, 3, 7, 1], "B")
    assert_array_equal(fu.bincount(fu.asarray(x)), np.bincount(x))
    assert_array_equal(fu.bincount(fu.asarray(x), minlength=11), np.bincount(x, minlength=11))
    check(lambda w, v: fu.bincount(v, w, length=8), lambda w, v: np.bincount(v, w), normal(6, 5), x)
    for bad in -1, 4:
        with pytest.raises(IndexError):
            fu.bincount(fu.asarray([0, bad]), length=4).tolist()


def test_interp(device):
    x, knots, values = normal(7, 4, 5) * 2, np.array([-2, -0.5, 0, 0.25, 3], "f"), normal(8, 5)
    check(fu.interp, np.interp, x, knots, values)
    at = np.r_[knots, -9, 9, np.nan, np.inf].astype("f")
    for ends in {}, {"left": -7, "right": 7}:
        assert_close(
            fu.interp(fu.asarray(at), knots, values, **ends), np.interp(at, knots, values, **ends)
        )


def test_cumulative_extremes(device):
    check(lambda v: fu.cumulative_max(v, axis=0), np.maximum.accumulate, normal(9, 21, 3))
    for x in with_ties(9, 300)[1:], with_ties(9, 300, dtype="b"):
        assert_array_equal(fu.cumulative_min(fu.asarray(x)), np.minimum.accumulate(x))
