"""Dense systems in each of their forms, against SciPy."""

import numpy as np
import pytest
import scipy.linalg
from checks import assert_close, check, has_float64, normal
from numpy.testing import assert_array_equal

import fusile as fu

# Elementwise, in registers, and in blocks, with and without padding.
FORMS = [(3, "F"), (7, "f"), (32, "f"), (21, "F")]


def regular(seed, order, dtype, *batch):
    """Well conditioned, yet in need of pivots."""
    q = np.linalg.qr(normal(seed, *batch, order, order, dtype=dtype))[0]
    return (q * np.linspace(1, 3, order)).astype(dtype)


@pytest.mark.parametrize(("order", "dtype"), FORMS)
def test_solve(device, order, dtype):
    check(
        fu.solve, np.linalg.solve, regular(0, order, dtype, 2), normal(1, 2, order, 5, dtype=dtype)
    )


@pytest.mark.parametrize(("order", "dtype"), FORMS)
def test_cholesky(device, order, dtype):
    def gram(xp, x):
        return x @ xp.conj(x).mT

    check(
        lambda x: fu.cholesky(gram(fu, x)),
        lambda x: np.linalg.cholesky(gram(np, x)),
        regular(2, order, dtype, 2),
    )


@pytest.mark.parametrize(("order", "dtype"), FORMS)
def test_lu(device, order, dtype):
    a = regular(3, order, dtype)
    assert_array_equal(
        fu.lu(fu.asarray(a)).permutation, np.argsort(scipy.linalg.lu(a, p_indices=True)[0])
    )
    check(lambda x: fu.stack(fu.lu(x)[1:]), lambda x: np.stack(scipy.linalg.lu(x)[1:]), a)


@pytest.mark.parametrize(
    ("order", "upper", "unit"), [(4, True, False), (18, False, True), (18, True, False)]
)
def test_triangular_systems_read_one_triangle(device, order, upper, unit):
    check(
        lambda b, a: fu.solve_triangular(a, b, upper=upper, unit_diagonal=unit),
        lambda b, a: scipy.linalg.solve_triangular(a, b, lower=not upper, unit_diagonal=unit),
        normal(4, 2, order, 3),
        normal(5, order, order) / order + 2 * np.eye(order, dtype="f"),
    )


def test_large_blocks(device):
    order = 40 if device.name == "check" else 300
    a, b = regular(6, order, "d" if has_float64() else "f"), normal(7, order)
    assert_close(fu.solve(fu.asarray(a), fu.asarray(b)), np.linalg.solve(a, b), 1e-4)
    factor = fu.cholesky(fu.asarray(a @ a.T), upper=True)
    assert_close(
        fu.cholesky_solve(factor, fu.asarray(b), upper=True), np.linalg.solve(a @ a.T, b), 1e-4
    )


@pytest.mark.parametrize("dtype", "fF")
def test_a_few_large_systems(device, dtype):
    """Outside a loop CUDA leaves these to cuSOLVER, also in the replays of a CUDA graph."""
    order = 20 if device.name == "check" else 260
    a, b = regular(8, order, dtype, 2), normal(9, 2, order, 3, dtype=dtype)
    gram = a @ a.conj().mT

    def has_steps_left(state):
        return state[0] < 2

    @fu.jit
    def run(a, gram, b):
        twice = fu.while_loop(has_steps_left, lambda s: (s[0] + 1, fu.solve(a, s[1])), (0, b))[1]
        return fu.solve(a, twice), fu.cholesky(gram)

    for _ in range(4):
        thrice, factor = run(*map(fu.asarray, (a, gram, b)))
        assert_close(thrice, np.linalg.solve(a @ a @ a, b), 1e-4)
        assert_close(factor, np.linalg.cholesky(gram), 1e-4)


@pytest.mark.parametrize("order", [3, 7, 20, 140])
def test_what_has_no_solution_gives_no_number(device, order):
    a = np.eye(order, dtype="f")
    a[1, 1] = 0
    assert not np.isfinite(fu.solve(fu.asarray(a), fu.ones(order))).all()
    assert_array_equal(fu.lu(fu.asarray(a)).U, a)
    assert np.isnan(fu.cholesky(fu.asarray(2 * a - np.eye(order, dtype="f")))[1:, 1]).all()


def test_the_gradient_of_solve_holds_a_few_matrices():
    a, b = fu.asarray(regular(8, 256, "f"), device="cpu"), fu.ones(256, device="cpu")
    fu.eval(a, b)
    fu.reset_stats()
    before = fu.stats().live_bytes
    fu.eval(fu.grad(lambda x: fu.sum(fu.solve(x, b) ** 2))(a))
    assert fu.stats().peak_bytes - before <= 6 * 4 * a.size


def test_least_squares(device):
    check(fu.lstsq, lambda a, b: np.linalg.lstsq(a, b)[0], normal(9, 9, 4), normal(10, 9, 2))
    assert_close(fu.lstsq(fu.ones((2, 3)), fu.asarray([3.0, 9])), [2, 2, 2])


def test_matrix_exponential(device):
    scales = np.array([0.01, 1, 4], "f")[:, None, None]
    check(
        lambda x: fu.expm(x * scales), lambda x: scipy.linalg.expm(x * scales), normal(11, 3, 4, 4)
    )
    if has_float64():
        z = normal(12, 5, 5, dtype="D")
        assert_close(fu.expm(fu.asarray(z)), scipy.linalg.expm(z))
    assert np.isnan(fu.expm(fu.asarray([[np.inf, 0], [0, 1]]))).all()


@pytest.mark.parametrize("shape", [(3, 3), (5, 2), (4, 6)])
def test_small_decompositions_of_awkward_matrices(device, shape):
    rank_one = np.outer(normal(13, shape[0]), normal(14, shape[1]))
    a = np.array(
        [
            normal(15, *shape),
            rank_one,
            0 * rank_one,
            np.eye(*shape),
            1e-30 * rank_one,
            np.ones(shape),
        ],
        "f",
    )
    u, s, vh = (np.asarray(x) for x in fu.svd(fu.asarray(a)))
    square = (a @ a.mT.astype("d")).astype("f")
    values, vectors = (np.asarray(x) for x in fu.eigh(fu.asarray(square)))
    count = min(shape)
    for i in range(len(a)):
        assert_close(s[i], np.linalg.svdvals(a[i].astype("d")), 2e-7)
        assert_close(u[i, :, :count] * s[i] @ vh[i, :count], a[i], 1e-6)
        assert_close(vectors[i] * values[i] @ vectors[i].T, square[i], 1e-6)
        for basis in u[i], vh[i], vectors[i]:
            assert_close(basis @ basis.T, np.eye(len(basis)), 1e-6)
