"""Arrays to test with."""

import ml_dtypes
import numpy as np
from remote import COMPLEXES, INTEGERS, is_inexact


def small_integers(rng, shape, dtype, low=-4, high=5):
    """Whole numbers, so that sums and products of them are exact in any order."""
    dtype = np.dtype(dtype)
    values = rng.integers(low, high, shape)
    if dtype in COMPLEXES:
        values = values + 1j * rng.integers(low, high, shape)
    return np.asarray(values % 2 if dtype == np.bool_ else values).astype(dtype)


def normal(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if not is_inexact(dtype):
        return small_integers(rng, shape, dtype)
    imaginary = 1j * rng.normal(size=shape) if dtype in COMPLEXES else 0
    return np.asarray(rng.normal(size=shape) + imaginary).astype(dtype)


def random_bits(rng, shape, dtype):
    bits = rng.integers(0, 2 if dtype == np.bool_ else 256, (*shape, dtype.itemsize), np.uint8)
    return bits.view(dtype).reshape(shape)


def awkward(dtype, subnormals=True):
    """The values at which ops tend to go wrong."""
    if dtype == np.bool_:
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 5, 77, -1, -2, -77, info.bits - 1, info.bits, info.min, info.max]
        return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.5, 0.5 - float(info.eps) / 4, 1, 1.5, 2.5, 3, 1 / float(info.eps) + 1]
    sizes += [info.max, np.inf, np.nan, *[info.smallest_subnormal] * subnormals]
    return np.array([sign * float(size) for size in sizes for sign in (1, -1)]).astype(dtype)


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))
