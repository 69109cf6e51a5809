"""Integer division by values that are not known until a kernel runs."""

import numpy as np
import pytest

import fusile as fu


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_quotients_are_exact_beside_the_multiples_of_any_divisor(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    draw = np.random.default_rng(0).integers
    b = draw(least, most, 4000, endpoint=True) >> draw(0, 8 * np.dtype(dtype).itemsize, 4000)
    b[b == 0] = most
    multiples = np.concatenate([[least, most] * 500, draw(least, most, 3000)]) // b * b
    a = np.clip(multiples + np.array([[-1], [0], [1]]), least, most)
    x, y = fu.asarray(a.astype(dtype)), fu.asarray(b.astype(dtype))
    np.testing.assert_array_equal(np.from_dlpack(x // y), (a // b).astype(dtype))
    np.testing.assert_array_equal(np.from_dlpack(x % y), (a % b).astype(dtype))
    np.testing.assert_array_equal(np.from_dlpack(x % 7), a % 7)
