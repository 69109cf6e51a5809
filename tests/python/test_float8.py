"""The 8-bit floats against ml_dtypes, over all their values; and the dtype of a product's sums."""

import ml_dtypes
import numpy as np
import pytest
from checks import normal
from numpy.testing import assert_array_equal

import fusile as fu

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def every(request):
    return np.arange(256, dtype="B").view(request.param)


def assert_same(found, expected):
    """Signed zeros count, and which NaN it is does not."""
    found = np.asarray(found)
    assert found.dtype == expected.dtype
    found, expected = found.astype("f"), expected.astype("f")
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def near_every_tie(every):
    """Each value and each point between two, up to past the last, with their neighbours."""
    values = np.unique(abs(every[np.isfinite(every)].astype("f")))
    values = np.append(values, [2 * values[-1] - values[-2], 1e30, 1e-30]).astype("f")
    points = np.concat([values, (values[1:] + values[:-1]) / 2])
    points = np.concat([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concat([points, -points, [np.inf, -np.inf, np.nan]], dtype="f")


def test_conversions(device, every):
    x = fu.asarray(every)
    assert x.dtype == every.dtype
    for wider in np.float32, np.float16, ml_dtypes.bfloat16:
        assert_same(x.astype(wider), every.astype("f").astype(wider))
    points = near_every_tie(every)
    assert_same(fu.asarray(points).astype(x.dtype), points.astype(every.dtype))
    for narrow in np.arange(2**16, dtype="H").view("e"), np.arange(-999, 999, dtype="i"):
        assert_same(fu.asarray(narrow).astype(x.dtype), narrow.astype("f").astype(every.dtype))


def test_numbers_round_once(every):
    for point in near_every_tie(every)[::7]:
        assert_same(fu.full((), float(point), dtype=every.dtype), np.asarray(point, every.dtype))
    above_a_tie = 1 + float(ml_dtypes.finfo(every.dtype).eps) / 2 + 2.0**-40
    assert float(fu.asarray(np.float64(above_a_tie)).astype(every.dtype)) > 1


def test_each_op_rounds_to_the_dtype(device, every):
    names = "add", "multiply", "divide", "maximum"
    a, b = every[:, None], every[::3]
    x, y = fu.asarray(a), fu.asarray(b)
    results = [getattr(fu, name)(x, y) for name in names]
    fu.eval(results)
    for name, found in zip(names[:3], results, strict=False):
        assert_same(found, getattr(np, name)(a.astype("f"), b.astype("f")).astype(every.dtype))
    assert_array_equal(results[3].astype(fu.float32), np.maximum(a.astype("f"), b.astype("f")))
    assert_array_equal(x < y, a.astype("f") < b.astype("f"))
    assert_array_equal(fu.isfinite(x), np.isfinite(a))
    assert_same(fu.nextafter(x, y), np.nextafter(a, b))


def test_reductions_and_products_sum_in_float32(device, every):
    a, b = normal(0, 20, 33).astype(every.dtype), np.sign(normal(1, 33, 17)).astype(every.dtype)
    x, wide = fu.asarray(a), a.astype("d")  # in which these few sums are exact
    assert_same(fu.max(-abs(x), axis=0), np.max(-abs(a), axis=0))
    assert_same(fu.sum(x, axis=1), wide.sum(axis=1).astype(a.dtype))
    assert_array_equal(fu.sort(x).astype(fu.float32), np.sort(wide))
    assert_same(x @ fu.asarray(b), (wide @ b.astype("d")).astype(a.dtype))


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "fusile"])
def test_files(every, suffix, tmp_path):
    path, x = tmp_path / f"x.{suffix}", fu.asarray(every)
    if suffix.startswith("np") and x.dtype == fu.float8_e4m3fn:
        with pytest.raises(TypeError, match="no code for float8_e4m3fn"):
            fu.save(path, x if suffix == "npy" else {"x": x})
        return
    if suffix == "fusile":
        fu.export(lambda y: (y * 2, x), fu.Spec((), x.dtype)).save(path)
        found = fu.load_graph(path)(x[0])[1]
    else:
        fu.save(path, x if suffix == "npy" else {"x": x})
        found = fu.load(path) if suffix == "npy" else fu.load(path)["x"]
    assert_same(found, every)


def test_promotion():
    assert fu.result_type(fu.float8_e4m3fn, fu.bfloat16) == fu.bfloat16
    assert fu.result_type(fu.float8_e5m2, fu.int32, 1.5) == fu.float8_e5m2
    assert fu.result_type(fu.float8_e5m2, fu.float8_e4m3fn) == fu.float32
    assert fu.finfo(fu.float8_e4m3fn).max == 448


@pytest.mark.parametrize(
    ("narrow", "wide"), [(ml_dtypes.bfloat16, "f"), (ml_dtypes.float8_e4m3fn, "f"), ("b", "i")]
)
def test_a_product_sums_in_the_dtype_that_is_named(device, narrow, wide):
    a, b = (np.rint(20 * normal(seed, 24, 40)).astype(narrow) for seed in (0, 1))
    found = fu.matmul(fu.asarray(a), fu.asarray(b).T, dtype=np.dtype(wide))
    assert_array_equal(found, (a.astype("d") @ b.astype("d").T).astype(wide), strict=True)


def test_a_product_refuses_a_narrower_dtype():
    with pytest.raises(TypeError, match="matmul: float16 does not hold every value of float32"):
        fu.matmul(fu.ones((2, 2)), fu.ones((2, 2)), dtype=fu.float16)
