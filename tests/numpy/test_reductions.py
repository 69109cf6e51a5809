"""reductions_test.cpp has sum, mean, the extremes and softmax, in every schedule."""

import numpy as np
import pytest
import scipy.special
from remote import COMPLEXES, DTYPES, FLOATS, is_inexact, part_of, widen
from samples import normal, small_integers

SOME_DTYPES = [np.dtype(code) for code in "?bHleFd"]


def dtype_of_total(dtype):
    return dtype if is_inexact(dtype) else np.dtype("L" if dtype.kind == "u" else "l")


@pytest.mark.parametrize("dtype", SOME_DTYPES, ids=str)
def test_exact_reductions(fu, rng, dtype):
    for _ in fu.dtypes([dtype]):
        x = small_integers(rng, (3, 40, 2), dtype, 0, 3)
        x[0], x[1] = 1, 0
        x[2] = np.where(rng.random((40, 2)) < 0.9, 1, x[2] + (x[2] == 0))
        axes = (1, -1)
        fu.expect(fu.prod(x, axes), np.prod(widen(x), axes), dtype_of_total(dtype))
        fu.expect(fu.all(x, axes), np.all(x, axes))
        fu.expect(fu.any(x, axes, keepdims=True), np.any(x, axes, keepdims=True))
        fu.expect(fu.count_nonzero(x, axes), np.count_nonzero(x, axes))
        if dtype in COMPLEXES:
            fu.expect(fu.sum(x, axes), np.sum(x, axes))
        elif dtype != np.bool_:
            fu.expect(fu.ptp(x, axes), np.ptp(x, axes))


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "iefFd"], ids=str)
def test_statistics(fu, rng, dtype):
    for _ in fu.dtypes([dtype], math=True):
        x = normal(rng, (5, 70), dtype)
        wide = widen(x * 1.0)
        result = part_of(dtype) if is_inexact(dtype) else np.float32
        fu.expect_close(fu.var(x, 1), wide.var(1), result)
        fu.expect_close(
            fu.std(x, 1, correction=1, keepdims=True), wide.std(1, ddof=1, keepdims=True), result
        )
        for order in 0, 1, 2, 3, -1.5, np.inf, -np.inf:
            fu.expect_close(
                fu.vector_norm(x, -1, ord=order),
                np.linalg.vector_norm(wide, axis=-1, ord=order),
                result,
            )
        if dtype not in COMPLEXES:
            fu.expect_close(fu.logsumexp(x, 1), scipy.special.logsumexp(wide, 1), result)
            fu.expect_close(fu.log_softmax(x, 1), scipy.special.log_softmax(wide, 1), result)


def test_statistics_neither_cancel_nor_overflow(fu, rng):
    x = (1e4 + rng.normal(size=(4, 3000))).astype(np.float32)
    fu.expect_close(fu.var(x), widen(x).var(), np.float32)
    fu.expect_close(fu.logsumexp(x, 0), scipy.special.logsumexp(widen(x), 0), np.float32)
    extremes = np.float32([[-np.inf, -np.inf], [np.inf, 0], [np.nan, 0], [-np.inf, 2]])
    fu.expect(fu.logsumexp(extremes, 1), np.float32([-np.inf, np.inf, np.nan, 2]))


@pytest.mark.parametrize("length", [3, 768, 5001])
def test_the_variance_of_rows_that_hardly_vary(fu, rng, length):
    x = np.repeat(np.float32([[1234.567], [-0.1], [98765.43]]), length, 1)
    if fu.is_ieee:
        fu.expect([fu.var(x, 1), fu.std(x, 1), fu.var(x.T, 0)], [np.zeros(3, "f")] * 3)
    x = np.where(np.arange(length) % 3 == 0, np.nextafter(x, np.inf), x)
    np.testing.assert_allclose(fu.download(fu.var(x, 1)), widen(x).var(1), 1e-4)


@pytest.mark.parametrize("dtype", "fFd")
def test_norms_are_right_at_every_scale(fu, rng, dtype):
    for _ in fu.dtypes(dtype, math=True):
        info = np.finfo(dtype)
        least = info.minexp + (-8 if fu.is_ieee else 24)
        scales = np.exp2(np.linspace(least, info.maxexp - 6, 60).round())
        x = (normal(rng, (60, 9), dtype) * scales[:, None]).astype(dtype)
        plain = widen(x).real / scales[:, None] + 1j * (widen(x).imag / scales[:, None])
        checks = [(fu.std(x, 1), plain.std(1))]
        for order in 2, 3, 40, -2:
            checks.append((fu.vector_norm(x, 1, ord=order), np.linalg.norm(plain, order, 1)))
        for found, wanted in checks:
            np.testing.assert_allclose(
                fu.download(found), wanted * scales, 16 * info.eps, 2 * info.smallest_subnormal
            )


def test_norms_of_special_values(cpu):
    x = np.float32([[np.inf, 1], [np.inf, np.nan], [0, -0.0], [3e38, 3e38], [1e-45, 0]])
    for order in 2, 3:
        cpu.expect(cpu.vector_norm(x, 1, ord=order), [np.inf, np.nan, 0, np.inf, 1e-45], "f")


def test_reductions_of_nothing_and_of_one_number(fu):
    empty = np.zeros((0, 2), np.float32)
    for function, value in (
        (fu.prod, 1),
        (fu.var, np.nan),
        (fu.std, np.nan),
        (fu.logsumexp, -np.inf),
        (fu.vector_norm, 0),
    ):
        fu.expect(function(empty, 0), [value] * 2, np.float32)
    fu.expect([fu.all(empty), fu.any(empty), fu.count_nonzero(empty)], [True, False, 0])
    fu.expect(fu.cumulative_prod(empty, 0, include_initial=True), np.ones((1, 2), np.float32))
    three = np.array(3, np.float32)
    fu.expect([fu.prod(three), fu.var(three), fu.cumulative_sum(three)], [3, 0, [3]], np.float32)
    fu.expect(fu.var(three, None, correction=1), np.float32(np.nan))


SCANS = [
    ((7,), 0),
    ((1000, 3), 1),
    ((5, 100), 1),
    ((3, 1001), -1),
    ((40_000,), None),
    ((9, 70), 0),
    ((3000, 40), 0),
    ((2, 2500, 3), 1),
]


@pytest.mark.parametrize(("shape", "axis"), SCANS, ids=str)
def test_cumulative_sum_in_every_schedule(fu, rng, shape, axis):
    x = small_integers(rng, shape, np.float32)
    fu.expect(fu.cumulative_sum(x, axis), np.cumsum(x, axis))


def test_scans_take_every_dtype(fu, rng):
    for number, dtype in enumerate(fu.dtypes(DTYPES)):
        x = small_integers(rng, (2, 44), dtype, 0, 4)
        if number % 2 == 0:
            fu.expect(fu.cumulative_sum(x, 1), np.cumsum(widen(x), 1), dtype_of_total(dtype))
        else:
            x[:, 5:] = 1
            wanted = np.cumulative_prod(widen(x), axis=1, include_initial=True)
            fu.expect(fu.cumulative_prod(x, 1, include_initial=True), wanted, dtype_of_total(dtype))


def test_long_scans_keep_their_accuracy(fu):
    for dtype in FLOATS[:2]:
        fu.expect(fu.cumulative_sum(np.ones(5000, dtype)), np.arange(1, 5001), dtype)
    tenths = np.full(20_000 if fu.is_interpreted else 5_000_000, 0.1, np.float32)
    fu.expect_close(fu.cumulative_sum(tenths), np.cumsum(widen(tenths)), np.float32, scale=0.25)


@pytest.mark.parametrize("term", [0.1, 0.7])
@pytest.mark.parametrize(
    ("shape", "axis"), [((8, 8003), 1), ((8000, 3), 0), ((8000, 32), 0)], ids=str
)
def test_equal_terms_do_not_pile_up_their_rounding(fu, shape, axis, term):
    terms = np.full(shape, term, np.float32)
    wanted = np.cumsum(widen(terms), axis)
    fu.expect_close(fu.cumulative_sum(terms, axis), wanted, np.float32, scale=0.25)
