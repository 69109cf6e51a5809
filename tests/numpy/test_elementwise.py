"""tools/accuracy measures the real math functions, and elementwise_test.cpp has the basic ops."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.special
from remote import COMPLEXES, FLOATS, INTEGERS, bfloat16, part_of, widen
from samples import all_pairs, awkward, normal, random_bits


def each(function, *arrays):
    """On Python's own numbers. An integer result wraps to the arrays' dtype."""
    results = [function(*values) for values in zip(*(a.tolist() for a in arrays), strict=True)]
    return np.array([result % 2**64 for result in results], np.uint64).astype(arrays[0].dtype)


def exact_power(base, exponent):
    if exponent < 0:
        return base ** (exponent % 2) if abs(base) == 1 else 0
    return pow(base, exponent, 2**64)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_ops(fu, rng, dtype):
    width = 8 * dtype.itemsize
    a, b = (np.r_[x, random_bits(rng, (200,), dtype)] for x in all_pairs(awkward(dtype)))

    def bits(x):
        return x % 2**width

    def count(n):
        return n if 0 <= n < width else width

    fu.expect(fu.bitwise_and(a, b), a & b)
    fu.expect(fu.bitwise_or(a, b), a | b)
    fu.expect(fu.bitwise_xor(a, b), a ^ b)
    fu.expect(fu.bitwise_invert(a), ~a)
    fu.expect(fu.bitwise_left_shift(a, b), each(lambda x, n: x << count(n), a, b))
    fu.expect(fu.bitwise_right_shift(a, b), each(lambda x, n: x >> count(n), a, b))
    fu.expect(fu.popcount(a), each(lambda x: bits(x).bit_count(), a))
    fu.expect(fu.count_leading_zeros(a), each(lambda x: width - bits(x).bit_length(), a))
    fu.expect(
        fu.count_trailing_zeros(a), each(lambda x: (x & -x).bit_length() - 1 if x else width, a)
    )
    fu.expect(fu.mul_hi(a, b), each(lambda x, y: x * y >> width, a, b))
    fu.expect(fu.pow(a, b), each(exact_power, a, b))
    fu.expect(fu.sign(a), np.sign(a))
    fu.expect(fu.relu(a), np.maximum(a, 0))
    fu.expect(fu.fmin(a, b), np.fmin(a, b))
    fu.expect(fu.fmax(a, b), np.fmax(a, b))
    fu.expect(fu.clip(a, b, 77), np.minimum(np.maximum(a, b), 77))
    fu.expect(fu.isfinite(a), np.isfinite(a))
    fu.expect(fu.signbit(a), a < 0)
    fu.expect([fu.rint(a), fu.round_away(a), fu.real(a), fu.conj(a)], [a] * 4)


def test_bool_ops(fu):
    a, b = all_pairs(awkward(np.dtype(bool)))
    fu.expect(
        [fu.bitwise_and(a, b), fu.bitwise_or(a, b), fu.bitwise_xor(a, b)], [a & b, a | b, a ^ b]
    )
    fu.expect(
        [fu.bitwise_invert(a), fu.fmin(a, b), fu.fmax(a, b), fu.relu(a)], [~a, a & b, a | b, a]
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exact_float_ops(fu, dtype):
    for _ in fu.dtypes([dtype]):
        a, b = all_pairs(awkward(dtype, fu.is_ieee))
        x, y = widen(a), widen(b)
        word = np.dtype(f"u{dtype.itemsize}")
        fu.expect(fu.bitcast(a, word), a.view(word))
        fu.expect(fu.signbit(a), np.signbit(x))
        fu.expect(fu.isfinite(a), np.isfinite(x))
        fu.expect(fu.sign(a), np.sign(x), dtype)
        fu.expect(fu.relu(a), np.maximum(x, 0), dtype)
        fu.expect(fu.rint(a), np.rint(x), dtype)
        fu.expect(fu.round_away(a), np.trunc(x) + np.sign(x) * (abs(x - np.trunc(x)) >= 0.5), dtype)
        fu.expect(fu.fmin(a, b), np.fmin(x, y), dtype)
        fu.expect(fu.fmax(a, b), np.fmax(x, y), dtype)
        fu.expect(fu.clip(a, b, 1), np.minimum(np.maximum(x, y), 1), dtype)
        fu.expect(fu.copysign(a, b), np.copysign(x, y), dtype)
        fu.expect(fu.nextafter(a, b), np.nextafter(a, b))


@pytest.mark.parametrize("dtype", "fd")
def test_rounding_to_whole_numbers_in_every_binade(fu, rng, dtype):
    for _ in fu.dtypes(dtype):
        powers = np.exp2(np.arange(-3, 66))[:, None]
        steps = np.array([-1.5, -0.5, 0, 0.5, 1.5])
        sizes = np.c_[powers * (1 + rng.random(4)), powers + steps].astype(dtype)
        sizes = np.c_[sizes, np.nextafter(sizes[:, 4:], 0), np.nextafter(sizes[:, 4:], 1e30)]
        x = np.r_[sizes, -sizes]
        x = x[(x == 0) | (abs(x) >= np.finfo(dtype).tiny)]
        for name in "floor", "ceil", "trunc", "rint":
            wanted = getattr(np, name)(x)
            fu.expect([found := fu.call(name, x), fu.signbit(found)], [wanted, np.signbit(wanted)])


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_operands_that_are_fetched_ahead(fu, rng, dtype):
    """The schedules of a transposed operand, and of large rows read twice, prefetch."""
    for _ in fu.dtypes([dtype], math=True):
        z = normal(rng, (16, 16), dtype)
        fu.expect_close(fu.abs(fu.transpose(z)), abs(widen(z).T), part_of(dtype))
        if not fu.is_interpreted:
            rows = normal(rng, (150, 4000), dtype)
            fu.expect_close(fu.var(rows, 1), widen(rows).var(1), part_of(dtype))


def test_fma_rounds_once(fu, rng):
    a, b = normal(rng, (2, 300), np.float32)
    c = -(a * b)
    exact = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in np.c_[a, b, c].tolist()]
    if fu.is_ieee:
        fu.expect(fu.fma(a, b, c), exact, np.float32)
    fu.expect_close(fu.fma(a, b, 2), widen(a) * b + 2, np.float32)
    fu.expect_close(fu.reciprocal(a), 1 / widen(a), np.float32)


def test_powers_of_negative_bases(fu):
    fu.expect(fu.pow(-3, np.float32([2, 3, 0.5])), np.float32([9, -27, np.nan]))
    whole = np.arange(1, 4000, dtype=np.float32)
    fu.expect(fu.pow(whole * whole, 0.5), whole)
    fu.expect(fu.pow(whole, 2), whole * whole)
    # Neither float16 nor float32 holds the odd exponents.
    counts = np.array([2049, -3, 0, 2**24 + 1, -(2**40) - 1, 2**40])
    fu.expect(
        fu.powi(np.float16([-1, -2, np.nan, -1, -1, -0.5]), counts),
        np.float16([-1, -0.125, 1, -1, -1, 0]),
    )
    fu.expect(fu.powi(np.int8([3, -1]), 5), np.int8([-13, -1]))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.int16], ids=str)
def test_math_functions_of_narrow_dtypes(fu, rng, dtype):
    x, y = normal(rng, (2, 100), dtype)
    result = np.float32 if dtype == np.int16 else dtype
    a, b = x.astype(float), y.astype(float)
    fu.expect_close(fu.sigmoid(x), scipy.special.expit(a), result)
    fu.expect_close(fu.erfc(x), scipy.special.erfc(a), result)
    fu.expect_close(fu.degrees(x), np.degrees(a), result)
    fu.expect_close(fu.atan2(x, y), np.atan2(a, b), result)
    fu.expect_close(fu.logaddexp(x, y), np.logaddexp(a, b), result)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_arithmetic(fu, rng, dtype):
    for _ in fu.dtypes([dtype]):
        a, b = normal(rng, (2, 200), dtype)
        b[:20], b[20:40] = a[:20], a[20:40].conj()
        a[-1] = 0
        x, y = widen(a), widen(b)
        part = part_of(dtype)
        fu.expect([fu.real(a), fu.imag(a), fu.conj(a)], [a.real, a.imag, a.conj()])
        fu.expect(fu.complex(fu.imag(a), 2), a.imag + 2j, dtype)
        fu.expect([fu.add(a, b), fu.subtract(a, 1 + 2j), fu.negative(a)], [a + b, a - (1 + 2j), -a])
        fu.expect([fu.equal(a, b), fu.not_equal(a, b), fu.logical_not(a)], [a == b, a != b, a == 0])
        fu.expect(fu.where(a, b, 1j), np.where(a, b, 1j), dtype)
        fu.expect(fu.round(a), np.round(a))
        fu.expect(fu.astype(a, np.complex64), a, np.complex64)
        fu.expect(fu.astype(fu.astype(fu.real(a), np.int16), dtype), np.trunc(a.real), dtype)
        fu.expect_close([fu.multiply(a, b), fu.divide(a, b)], [x * y, x / y], dtype)
        fu.expect_close(
            [fu.square(a), fu.fma(a, b, a), fu.sign(a)], [x * x, x * y + x, np.sign(x)], dtype
        )
        fu.expect_close(fu.abs(a), abs(x), part)


COMPLEX_FUNCTIONS = (
    "sqrt exp expm1 log log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_functions(fu, rng, dtype):
    """Each result is near NumPy's. So are its special values, where arithmetic keeps them."""
    for _ in fu.dtypes([dtype], math=True):
        z = normal(rng, 300, dtype) * 10 ** rng.uniform(-6, 1, 300).astype(part_of(dtype))
        if fu.is_ieee:
            sizes = [0.0, 1e-20, 0.5, 1, 2, 1e20, np.inf]
            real, imag = all_pairs(np.array([*sizes, *np.negative(sizes), np.nan]))
            z = np.r_[z, np.c_[real, imag].astype(part_of(dtype)).view(dtype)[:, 0]]
        names = COMPLEX_FUNCTIONS.split()
        results = [getattr(fu, name)(z) for name in names]
        fu.eval(results)
        for name, result in zip(names, results, strict=True):
            expect_near(fu.download(result), z, name)


def reference(name, z):
    """NumPy's, but for expm1 and log1p, whose special cases it lacks."""
    wide = z.astype(np.clongdouble)
    if name == "expm1":
        series = wide + wide**2 / 2 + wide**3 / 6 + wide**4 / 24 + wide**5 / 120
        return np.where(abs(wide) < 1e-3, series, with_real(np.exp(wide), np.exp(wide).real - 1))
    if name == "log1p":
        series = wide - wide**2 / 2 + wide**3 / 3 - wide**4 / 4 + wide**5 / 5 - wide**6 / 6
        return np.where(abs(wide) < 1e-3, series, np.log(with_real(wide, wide.real + 1)))
    return getattr(np, name)(wide)


def with_real(z, real):
    result = z.copy()
    result.real = real
    return result


def expect_near(actual, z, name):
    wanted = reference(name, z).astype(z.dtype)
    tolerance = 16 * np.finfo(z.dtype).eps
    size = np.nan_to_num(abs(wanted), nan=1, posinf=1)
    # Beside a NaN, or where one went in, the standard leaves some signs open.
    has_sign = ~np.isnan(z) & ~np.isnan(wanted)
    for got, want in (actual.real, wanted.real), (actual.imag, wanted.imag):
        got, want = np.where(has_sign, got, abs(got)), np.where(has_sign, want, abs(want))
        is_right = (
            (got == want) | (np.isnan(got) & np.isnan(want)) | (abs(got - want) <= tolerance * size)
        )
        assert is_right.all(), (name, z[~is_right], actual[~is_right], wanted[~is_right])


def test_exp10(fu, rng):
    x = np.float32([0, 1, 2, 7, 10, np.inf, -np.inf, np.nan, 39, -50])
    fu.expect(fu.exp10(x), np.float32([1, 10, 100, 1e7, 1e10, np.inf, 0, np.nan, np.inf, 0]))
    for dtype in np.float16, np.float32, np.complex64:
        x = normal(rng, 100, dtype)
        fu.expect_close(fu.exp10(x), 10 ** widen(x), dtype)


def test_complex_powers_and_other_bases(fu, rng):
    a, b = normal(rng, (2, 100), np.complex64)
    x = widen(a)
    fu.expect_close(fu.pow(a, b), x**b, a.dtype, 4)
    fu.expect_close(
        [fu.exp2(a), fu.log2(a), fu.log10(a)], [np.exp2(x), np.log2(x), np.log10(x)], a.dtype
    )
    fu.expect_close(
        [fu.rsqrt(a), fu.reciprocal(a), fu.powi(a, -3)], [x**-0.5, 1 / x, x**-3], a.dtype
    )
    fu.expect(
        fu.pow(np.complex64([1j, 1 + 1j, 0, 0]), np.complex64([2, 4, 0, 2.5])),
        np.complex64([-1, -4, 1, 0]),
    )
    z = np.complex64([1, complex(np.inf, 1), complex(1, np.nan), complex(np.nan, np.inf)])
    fu.expect(
        [fu.isnan(z), fu.isinf(z), fu.isfinite(z)], [np.isnan(z), np.isinf(z), np.isfinite(z)]
    )
