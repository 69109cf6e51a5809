import numpy as np
import pytest
from remote import COMPLEXES, DTYPES, FLOATS, widen
from samples import awkward, normal, small_integers


def order_of(x, axis=-1, descending=False):
    """Stable, with NaN last in either direction."""
    x = widen(x)
    if not descending:
        return np.argsort(x, axis, stable=True)
    return np.argsort(-x if x.dtype.kind in "fc" else ~x, axis, stable=True)


def expect_sorted(fu, x, axis=-1, descending=False):
    order = order_of(x, axis, descending)
    fu.expect(fu.argsort(x, axis, descending=descending), order)
    fu.expect(fu.sort(x, axis, descending=descending), np.take_along_axis(x, order, axis))


@pytest.mark.parametrize("descending", [False, True])
def test_sorts_are_stable_at_any_length(fu, rng, descending):
    shapes = [(0,), (3, 1), (2,), (50, 7), (9, 100), (2, 176), (3, 1000), (2, 8200)]
    for shape in shapes + [(300_007,)] * (not fu.is_interpreted):
        x = small_integers(rng, shape, np.float32, -50, 50)
        x[rng.random(shape) < 0.05] = np.nan
        expect_sorted(fu, x, -1, descending)


def test_sorts_take_every_dtype(fu, rng):
    for number, dtype in enumerate(fu.dtypes(DTYPES)):
        values = (
            small_integers(rng, 30, dtype) if dtype in COMPLEXES else awkward(dtype, fu.is_ieee)
        )
        x = rng.choice(values, (2, 60))
        descending = number % 2 == 1
        order = order_of(x, -1, descending)
        fu.expect(
            fu.top_k(x, 60, -1, largest=descending), [np.take_along_axis(x, order, -1), order]
        )


def test_sorts_go_along_any_axis(fu, rng):
    x = normal(rng, (4, 5, 6), np.float32)
    expect_sorted(fu, x, 0)
    order = order_of(x, 1, descending=True)[:, :2]
    fu.expect(fu.top_k(x, 2, 1), [np.take_along_axis(x, order, 1), order])


def test_zeros_of_either_sign_keep_their_order(fu):
    x = np.float32([0, -0.0, 1, -0.0, 0, -1])
    fu.expect(fu.bitcast(fu.sort(x, 0), np.uint32), np.sort(x, stable=True).view(np.uint32))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(fu, rng, side):
    for length, dtype in (0, FLOATS[2]), (1, np.dtype("B")), (37, FLOATS[2]):
        line = np.sort(rng.choice(awkward(dtype, False), length))
        values = rng.choice(awkward(dtype, False), (5, 20))
        fu.expect(fu.searchsorted(line, values, side=side), np.searchsorted(line, values, side))
    fu.expect(
        fu.searchsorted(np.int32([1, 2, 2, 3]), 2, side=side), np.int64(1 if side == "left" else 3)
    )


def test_unique(fu, rng):
    floats = np.float32([[3, np.nan, -1, 3], [np.nan, 7, -1, 3]])
    for x in (
        floats,
        small_integers(rng, (6, 50), np.float32, -90, 90),
        np.zeros((0, 2), np.int8),
        np.array(4),
    ):
        values, indices, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
        fu.expect(fu.unique_all(x), [values, indices, inverse, counts])
        fu.expect(fu.unique_inverse(x), [values, inverse])
        fu.expect(fu.unique_counts(x), [values, counts])
    z = small_integers(rng, 40, np.complex64, 0, 3)
    fu.expect(fu.unique_values(z), np.unique(z))
