"""Sparse matrices and iterative solvers, against SciPy and dense NumPy."""

import numpy as np
import pytest
import scipy.sparse
from checks import assert_close, check, normal
from numpy.testing import assert_array_equal

import fusile as fu

ROWS, COLUMNS = np.array([[4, 0, 2, 2, 4, 2, 0], [1, 3, 2, 0, 1, 3, 0]], "i")
SOLVERS = ["cg", "bicgstab", "gmres"]


def in_scipy(values):
    return scipy.sparse.coo_array((values, (ROWS, COLUMNS)), (6, 4))


@pytest.mark.parametrize("shape", [(4,), (4, 3)])
def test_products(device, shape):
    check(
        lambda values, x: fu.sparse.coo(ROWS, COLUMNS, values, (6, 4)) @ x,
        lambda values, x: in_scipy(values) @ x,
        normal(0, 7),
        normal(1, *shape),
    )


def test_conversions(device):
    expected = in_scipy(normal(2, 7)).tocsr()
    a = fu.sparse.csr(expected.indptr, expected.indices, expected.data, expected.shape)
    assert a.shape == (6, 4)
    assert_array_equal(fu.jit(fu.sparse.to_dense)(a.T), expected.toarray().T)
    assert_array_equal(fu.sparse.diagonal(a), expected.diagonal())
    again = fu.sparse.to_csr(fu.sparse.from_dense(fu.asarray(expected.toarray().T)).T)
    for found, wanted in zip(
        again, [expected.indptr, expected.indices, expected.data], strict=True
    ):
        assert_array_equal(found, wanted)


def test_bad_indices_are_errors(device):
    values, x = fu.ones(2), fu.ones(3)
    bad = [
        fu.sparse.coo(rows, columns, values, (3, 3))
        for rows, columns in [([0, 3], [0, 0]), ([0, 0], [0, -1])]
    ]
    bad += [
        fu.sparse.csr(offsets, [0, 1], values, (3, 3))
        for offsets in ([0, 2, 1, 2], [0, 0, 1, 1], [1, 1, 2, 2])
    ]
    for a in bad:
        with pytest.raises(IndexError):
            (a @ x).tolist()
        with pytest.raises(IndexError):
            fu.sparse.to_dense(a).tolist()


@pytest.mark.parametrize(
    ("name", "empty"), [("sum", 0), ("mean", np.nan), ("min", np.inf), ("max", -np.inf)]
)
def test_segments(device, name, empty):
    reduce, x = getattr(fu.sparse, f"segment_{name}"), normal(3, 7, 2)
    check(
        lambda v: reduce(v, fu.asarray(ROWS // 2), 3),
        lambda v: np.array([getattr(np, name)(v[row == ROWS], 0) for row in (0, 2, 4)]),
        x,
    )
    assert_array_equal(reduce(fu.asarray(x), fu.asarray(ROWS), 5)[1], [empty] * 2)


def system_for(solver, root):
    """Far from symmetric, unless the method needs that."""
    return (
        root @ root.conj().T / 12 + np.eye(12, dtype="f")
        if solver == "cg"
        else root / 6 + 1.5 * np.eye(12, dtype="f")
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_solutions_and_their_implicit_derivatives(device, solver):
    def function(b, root):
        a = root @ root.T / 12 + fu.eye(12) if solver == "cg" else root / 6 + 1.5 * fu.eye(12)
        return getattr(fu.sparse, solver)(a, b, rtol=1e-6 if solver == "cg" else 2e-6).x

    check(
        function,
        lambda b, root: np.linalg.solve(system_for(solver, root), b),
        normal(4, 12),
        normal(5, 12, 12),
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_complex_sparse_systems_with_a_preconditioner(solver):
    dense, b = system_for(solver, normal(6, 12, 12, dtype="D")), normal(7, 12, dtype="D")
    a = fu.sparse.from_dense(fu.asarray(dense))
    diagonal = fu.sparse.diagonal(a)
    options = {"restart": 5} if solver == "gmres" else {}
    found = getattr(fu.sparse, solver)(
        a, b, rtol=1e-13, preconditioner=lambda r: r / diagonal, **options
    )
    assert bool(found.converged) and 0 < int(found.iterations) < 60
    np.testing.assert_allclose(found.x, np.linalg.solve(dense, b), rtol=1e-10)


def test_second_derivatives_through_what_a_function_captures():
    b = np.array([[1.0, 2], [3, 4]])

    def total(shift):
        return fu.sum(
            fu.sparse.cg(lambda x: (fu.asarray(b) + shift) * x, fu.asarray(b), rtol=1e-12).x
        )

    found = fu.grad(fu.grad(total))(fu.asarray(0.5, dtype=fu.float64))
    np.testing.assert_allclose(found, np.sum(2 * b / (b + 0.5) ** 3), rtol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_failure_to_converge_shows(solver):
    solve, b = getattr(fu.sparse, solver), fu.ones(4)
    singular = fu.asarray(np.diag(np.float32([1, 2, 0, 3])))
    assert not bool(solve(singular, b).converged)
    assert not bool(solve(singular, b * np.nan).converged)
    assert np.isnan(fu.grad(lambda x: fu.sum(solve(singular, x).x))(b)).all()
    nothing = solve(singular, 0 * b, start=b)
    assert bool(nothing.converged) and nothing.x.tolist() == [0] * 4
    assert_close(solve(singular + fu.eye(4), b * 1e30).x, 1e30 / np.array([2, 3, 1, 4]))
