"""Plain numbers mean under a transform what they mean without one."""

import cmath
import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusile as fu

TRANSFORMS = {
    "jit": fu.jit,
    "jit of jit": lambda f: fu.jit(fu.jit(f)),
    "jit of a tree": lambda f: lambda *x: fu.jit(lambda tree: f(*tree["all"]))({"all": x}),
    "vjp": lambda f: lambda *x: fu.vjp(f, *x)[0],
    "jit of vjp": lambda f: fu.jit(lambda *x: fu.vjp(f, *x)[0]),
    "jvp": lambda f: lambda *x: fu.jvp(f, x, x)[0],
}


def floats_of(device):
    return [dtype for dtype in (fu.bfloat16, fu.float32, fu.float64) if device.supports(dtype)]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_arithmetic_on_numbers_is_done_in_64_bits_and_stays_weak(device, name):
    for dtype in floats_of(device):
        x = fu.ones(2, dtype=dtype)
        found = TRANSFORMS[name](lambda x, a, b: x * -(a - b))(x, 1.7e9, 1.7e9 + 10)
        assert (found.dtype, found.tolist()) == (dtype, [10, 10])


def test_math_on_numbers_is_the_hosts():
    f = fu.jit(lambda x, t, z: x * fu.exp(-1j * t) * fu.sqrt(abs(z)) / fu.radians(t) ** 2)
    for t, z in (0.1, 3 + 4j), (1e9 + 0.1, 0.1j):
        expected = cmath.exp(-1j * t) * math.sqrt(abs(z)) / math.radians(t) ** 2
        assert_allclose(f(fu.ones(1, dtype=fu.float64), t, z), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "f",
    [
        *[operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv],
        *[operator.mod, operator.lt, operator.eq, lambda a, b: a**2 - b**-1],
    ],
)
def test_a_function_of_numbers_gives_pythons_number(f):
    jitted = fu.jit(f)
    for a, b in (7, -2), (True, True), (2**31, 2**31 + 1), (0.1, 3), (1.7e9, -0.3):
        found = jitted(a, b).item()
        assert (type(found), found) == (type(f(a, b)), f(a, b))


def test_a_number_that_jit_returns_goes_on_as_a_number():
    def tick(t):
        before = t
        t += 0.25
        return t, before

    jitted, t = fu.jit(tick), 1.7e9
    for _ in range(4):
        t, before = jitted(t)
    assert (t.item(), before.item()) == (1.7e9 + 1, 1.7e9 + 0.75)
    assert (t * fu.ones(1, dtype=fu.float16)).dtype == fu.float16
    assert (fu.asarray(t) * fu.ones(1, dtype=fu.float16)).dtype == fu.float32


def test_integers_that_leave_64_bits_are_refused():
    square = fu.jit(lambda x, n: x * (n * n))
    assert square(fu.ones((), dtype=fu.uint64), 2**32 - 1).item() == (2**32 - 1) ** 2
    with pytest.raises(ValueError, match="does not fit 64 bits"):
        square(fu.ones((), dtype=fu.uint64), 2**32)
    with pytest.raises(ValueError, match="negative power"):
        fu.jit(lambda n: 10**n)(-1)


def test_numbers_as_directions_and_in_rules_take_the_tensors_dtype(device):
    scaled = fu.custom_vjp(lambda x, r: x * r, lambda x, r, y, g: (g * r, 0.0))
    pushed = fu.custom_jvp(lambda x, r: x * r, lambda x, r, y, dx, dr: dx * r + x * dr)
    for dtype in floats_of(device):
        x = fu.full((), 3.0, dtype=dtype)
        found = [
            fu.vjp(fu.square, x)[1](0.5)[0],
            fu.jvp(fu.square, (x,), (0.5,))[1],
            fu.grad(scaled)(x, 3.0),
            fu.grad(pushed)(x, 3.0),
            fu.jit(scaled)(x, 1.0),
            fu.vmap(scaled, (0, None))(x[None], 1.0)[0],
        ]
        assert [(each.dtype, each.item()) for each in found] == [(dtype, 3)] * len(found)


def test_a_float_gets_its_derivative():
    x = fu.asarray([0.3, 0.4], dtype=fu.float64)
    found = fu.grad(lambda p: fu.sum(p["x"] * p["vol"] ** 2))({"x": x, "vol": 0.1})
    assert_allclose(found["vol"], 2 * 0.1 * 0.7, rtol=1e-15)
    assert_allclose(found["x"], [0.1**2] * 2, rtol=1e-15)


def test_derivatives_of_numbers_alone(device):
    assert fu.grad(fu.grad(lambda r: r**3))(2.0) == 12
    assert fu.grad(lambda r: r * fu.detach(r))(2.0).dtype == fu.float32
    assert fu.jacobian(lambda r: fu.ones(2) * r * r)(2.0).tolist() == [4, 4]


def test_a_number_in_a_loops_state_takes_the_type_of_what_it_meets(device):
    for dtype in floats_of(device):
        xs = fu.ones((3, 2), dtype=dtype)
        (total, count), _ = fu.scan(lambda s, x: ((s[0] + x, s[1] + 1), None), (0.0, 0), xs)
        assert (total.dtype, total.tolist(), count.item()) == (dtype, [3, 3], 3)
        chosen = fu.cond(xs[0, 0] > 1, lambda x: x, lambda x: 0.5, xs[0, 0])
        assert (chosen.dtype, chosen.item()) == (dtype, 0.5)


def test_a_number_that_stays_one_in_a_loop_keeps_64_bits():
    end = fu.while_loop(lambda t: t < 1.7e9 + 1, lambda t: t + 0.25, 1.7e9)
    assert (fu.ones((), dtype=fu.float64) * end).item() == 1.7e9 + 1
    assert fu.while_loop(lambda t: t < 1, lambda t: t + 0.75, 0).item() == 1.5


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint64, np.int64])
def test_integers_compare_with_numbers_past_their_range(device, dtype):
    values = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    x = fu.asarray(values)

    def compare(x, n):
        return [x < n, x == n, x != n, n < x, n >= x, x >= n]

    jitted = fu.jit(compare)
    for n in 256, -1, 1, -(2**63), 2**64 - 1:
        for found in compare(x, n), jitted(x, n):
            assert_array_equal(fu.stack(found), compare(values, n))


def test_numpys_scalars_keep_their_dtypes():
    for values in np.ones(2, np.int64), np.ones(2, np.float32), np.ones(2, np.uint8):
        x = fu.asarray(values)
        for number in np.float64(0.1), np.complex128(1j):
            assert_array_equal(x * number, values * number, strict=True)
            assert_array_equal(
                fu.where(x > 1, x, number), np.where(values > 1, values, number), strict=True
            )
            assert fu.result_type(x, number) == (number * x).dtype
    assert (fu.ones(1, dtype=fu.uint8) + np.int16(300)).tolist() == [301]
    assert fu.full(1, np.float64(0.1)).tolist() == [0.1]
