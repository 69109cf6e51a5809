"""Recipes for linear systems and factorisations. Their bounds grow with the condition number."""

import numpy as np
from remote import COMPLEXES, is_inexact, part_of
from samples import normal

from .balls import Ball, composite, epsilon, working
from .layout import INT64
from .reductions import norm, size_of
from .writer import INEXACT, NUMBER, recipe, require


def matrices(d, dtype, is_square=True):
    """An exact and regular operand, its values, and each matrix's norm and condition number."""
    rows = d.pick(1, 2, 3, 3, 4, 5, 9)
    columns = rows if is_square else d.pick(2, 3, 6)
    batch = d.shape(d.below(3), 40)
    a = d.exact(d.operand(dtype, (*batch, rows, columns)))
    values = doubles(a)
    sizes = np.linalg.svdvals(values)[..., None]
    condition = sizes[..., :1, :] / sizes[..., -1:, :]
    require(np.all(condition < 500))
    return a, values, sizes[..., :1, :], condition


def doubles(ball):
    return ball.mid.astype("D" if ball.dtype in COMPLEXES else "d")


def from_host(dtype, values, magnification):
    """LAPACK's result in double precision, whose rounding errors are magnified by so much."""
    ball = Ball(working(dtype), values).grown(256 * 2.0**-53 * magnification)
    return ball.with_ulps(0.5).to(dtype)


def on_device(dtype, values, magnification):
    """The same for a result that is computed in the working dtype."""
    wide = working(dtype)
    return Ball(wide, values).grown(8 * epsilon(wide) * magnification).to(dtype)


@recipe("solve inv", INEXACT)
def solved(d, op, dtype):
    a, values, size, _ = matrices(d, dtype)
    order = a.shape[-1]
    right = [d.exact(d.operand(dtype, (order, d.pick(1, 2, 7))))] if op == "solve" else []
    x = np.linalg.solve(values, doubles(right[0]) if right else np.eye(order))
    # Elimination solves a system whose every entry is off by a few roundings of the norm.
    rows = abs(np.linalg.inv(values)).sum(-1, keepdims=True)
    return d.call(op, on_device(dtype, x, rows * size * abs(x).sum(-2, keepdims=True)), a, *right)


@recipe("cholesky", INEXACT)
def rooted(d, op, dtype):
    order, upper = d.pick(1, 2, 3, 4, 5, 9), d.chance()
    x = normal(d.rng, (*d.shape(d.below(3), 40), order, order), "D" if dtype in COMPLEXES else "d")
    square = x @ x.mT.conj()
    a = d.input(((square + square.mT.conj()) / 2 + np.eye(order)).astype(dtype))
    factor = np.linalg.cholesky(doubles(a), upper=upper)
    lengths = np.linalg.norm(factor, axis=-2 if upper else -1, keepdims=True)
    magnification = np.linalg.cond(doubles(a))[..., None, None] * lengths * (factor != 0)
    return d.call(op, on_device(dtype, factor, magnification), a, upper=upper)


@recipe("matrix_power", NUMBER)
def raised(d, op, dtype):
    order, exponent = d.pick(2, 3, 5, 17), d.pick(2, 3, 4)
    power = a = d.operand(dtype, (d.pick(1, 3), order, order))
    for _ in range(exponent - 1):  # each product may be rounded
        power = (
            composite(Ball.__matmul__, power, a).with_ulps(1) if is_inexact(dtype) else power @ a
        )
    return d.call(op, power, a, exponent)


@recipe("det slogdet", INEXACT)
def determinant(d, op, dtype):
    a, values, _, condition = matrices(d, dtype)
    order, condition = a.shape[-1], condition[..., 0, 0]
    if op == "det":
        result = np.linalg.det(values)
        return d.call(op, on_device(dtype, result, order * condition * abs(result)), a)
    sign, logarithm = np.linalg.slogdet(values)
    magnification = order * condition
    results = [
        from_host(dtype, sign, magnification),
        from_host(part_of(dtype), logarithm, magnification + abs(logarithm)),
    ]
    return d.call(op, results, a)


def without_signs(d, factor):
    """A factor's signs or phases are open, so only its sizes are checked."""
    return d.call("abs", composite(size_of, factor), factor)


def least_gap(values):
    """Between any two of a matrix's eigenvalues or singular values."""
    gaps = abs(values[..., None] - values[..., None, :]) + 1e9 * np.eye(values.shape[-1])
    return gaps.min((-1, -2), keepdims=True)


@recipe("qr", INEXACT)
def triangulated(d, op, dtype):
    a, values, size, _ = matrices(d, dtype, is_square=False)
    condition = np.linalg.cond(values[..., : min(a.shape[-2:])])[..., None, None]
    q, r = np.linalg.qr(values)
    factors = [from_host(dtype, q, condition), from_host(dtype, r, condition * size)]
    return [without_signs(d, factor) for factor in d.call(op, factors, a)]


@recipe("svd svdvals", INEXACT)
def decomposed(d, op, dtype):
    a, values, size, condition = matrices(d, dtype, is_square=False)
    u, s, vh = np.linalg.svd(values, full_matrices=False)
    sizes = from_host(part_of(dtype), s, size[..., 0])
    if op == "svdvals":
        return d.call(op, sizes, a)
    u, vh = (from_host(dtype, x, condition + size / least_gap(s)) for x in (u, vh))
    u, s, vh = d.call(op, [u, sizes, vh], a, full_matrices=False)
    return without_signs(d, u), s, without_signs(d, vh)


@recipe("eigh eigvalsh", INEXACT)
def diagonalised(d, op, dtype):
    a, values, size, _ = matrices(d, dtype)
    found, vectors = np.linalg.eigh(values)
    spectrum = from_host(part_of(dtype), found, 2 * size[..., 0])
    if op == "eigvalsh":
        return d.call(op, spectrum, a)
    vectors = from_host(dtype, vectors, 1 + 2 * size / least_gap(found))
    spectrum, vectors = d.call(op, [spectrum, vectors], a)
    return spectrum, without_signs(d, vectors)


@recipe("eig eigvals", INEXACT)
def diagonalised_in_any_order(d, op, dtype):
    a, values, size, _ = matrices(d, dtype)
    found, vectors = np.linalg.eig(values)
    magnification = size * np.linalg.cond(vectors)[..., None, None]
    complex_dtype = np.result_type(working(dtype), "F")
    results = [
        from_host(complex_dtype, found.astype("D"), magnification[..., 0]),
        from_host(complex_dtype, vectors.astype("D"), 1 + magnification / least_gap(found)),
    ]
    results = d.call(op, results, a) if op == "eig" else [d.call(op, results[0], a)]
    return [d.move("sort", np.sort, without_signs(d, x)) for x in results]


@recipe("matrix_rank pinv", INEXACT)
def inverted(d, op, dtype):
    a, values, size, condition = matrices(d, dtype, is_square=False)
    if op == "pinv":
        magnification = min(a.shape[-2:]) * condition**2 / size
        return d.call(op, on_device(dtype, np.linalg.pinv(values), magnification), a, rtol=1e-3)
    shares = np.linalg.svdvals(values) / size[..., 0]
    require(np.all(abs(shares - 0.3) > 0.01))
    return d.call(op, Ball(INT64, np.sum(shares > 0.3, -1)), a, rtol=0.3)


@recipe("matrix_norm", INEXACT)
def normed(d, op, dtype):
    order = d.pick("fro", "nuc", 2.0, 1.0, np.inf)
    if order in ("nuc", 2):
        a, values, *_ = matrices(d, dtype, is_square=False)
        result = np.linalg.matrix_norm(values, ord=order)
        return d.call(op, on_device(part_of(dtype), result, 4 * result), a, ord=order)

    def largest_sum(x):
        return size_of(x).sum(-2 if order == 1 else -1).moved(np.max, -1)

    a = d.operand(dtype, ndim=2)
    function = (lambda x: norm(x, (-2, -1), False, 2)) if order == "fro" else largest_sum
    return d.call(op, composite(function, a), a, ord=order)
