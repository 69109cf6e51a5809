"""Polynomials, as their coefficients from the highest power down."""

from typing import Any

import fusile as fu

from .. import _core
from .._core import Array
from . import linalg
from ._array import ArrayLike, array_on, arrays, asarray, inexact, is_traced, promoted
from ._calculus import convolve
from ._creation import count_to, eye, ones, zeros_like
from ._joining import concatenate, trim_zeros
from ._shapes import atleast_1d, result_type
from ._sorting import sort

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub",
    "polyval", "roots", "vander",
]  # fmt: skip


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    points = asarray(x)
    if points.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    points, count = asarray(points, result_type(points, int)), points.size if N is None else N
    repeated = fu.broadcast_to(points[:, None], (points.size, count))
    powers = fu.cumulative_prod(repeated, 1, include_initial=True)[:, :count]
    return _core.copy(powers if increasing else powers[:, ::-1])


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    coefficients, points = arrays(p, x)
    total = zeros_like(points)
    for coefficient in fu.unstack(coefficients):
        total = total * points + coefficient
    return total


def _of_one_degree(a1: ArrayLike, a2: ArrayLike) -> list[Array]:
    both = atleast_1d(a1, a2)
    return [fu.pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    first, second = _of_one_degree(a1, a2)
    return first + second


def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    first, second = _of_one_degree(a1, a2)
    return first - second


def _trimmed(p: Array) -> Array:
    """Traced coefficients cannot be looked at, and keep their leading zeros."""
    return p if is_traced(p) else trim_zeros(p, "f") if fu.any(p) else p[-1:]


def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    first, second = atleast_1d(a1, a2)
    return convolve(_trimmed(first), _trimmed(second))


def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Array, Array]:
    rest, divisor = map(_core.copy, promoted(*map(inexact, atleast_1d(u, v))))
    quotient = zeros_like(rest, shape=max(len(rest) - len(divisor) + 1, 1))
    for place in range(len(rest) - len(divisor) + 1):
        quotient[place] = rest[place] / divisor[0]
        rest[place : place + len(divisor)] -= quotient[place] * divisor
    while len(rest) > 1 and abs(rest[0]) <= 1e-8:
        rest = rest[1:]
    return quotient, rest


def polyder(p: ArrayLike, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    x = asarray(p)
    for _ in range(m):
        x = x[:-1] * count_to(len(x), x.device)[:0:-1]
    return x


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Array:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    x = asarray(p)
    constants = atleast_1d(array_on(0.0 if k is None else k, x.device))
    for step in range(m):
        constant = constants if len(constants) == 1 else constants[step, None]
        x = concatenate([x / (count_to(len(x), x.device)[::-1] + 1), constant])
    return x


def poly(seq_of_zeros: ArrayLike) -> Array:
    given = inexact(atleast_1d(seq_of_zeros))
    zeros = linalg.eigvals(given) if given.ndim == 2 else given
    p = ones(1, zeros.dtype, device=zeros.device)
    for zero in fu.unstack(zeros):
        p = fu.pad(p, (0, 1)) - fu.pad(p, (1, 0)) * zero
    if p.dtype.kind == "c" and not is_traced(p) and fu.all(sort(zeros) == sort(zeros.conj())):
        return _core.copy(p.real)
    return p


def roots(p: ArrayLike) -> Array:
    """The eigenvalues of the companion matrix."""
    given = inexact(atleast_1d(p))
    if given.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    whole = _trimmed(given)
    x = whole if is_traced(whole) or len(whole) == 1 else trim_zeros(whole)
    found = x[:0]
    if len(x) > 1:
        companion = eye(len(x) - 1, k=-1, dtype=x.dtype, device=x.device)
        companion[0] = -x[1:] / x[0]
        found = linalg.eigvals(companion)
    return fu.pad(found, (0, len(whole) - len(x)))


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: bool | str = False,
) -> Any:
    points, values = map(inexact, arrays(x, y))
    if deg < 0 or points.ndim != 1 or values.ndim not in (1, 2) or len(points) != len(values):
        raise TypeError("polyfit: needs a degree of 0 or more, a vector x, and a y of its length")
    rcond = len(points) * fu.finfo(points).eps if rcond is None else rcond
    powers = vander(points, deg + 1)
    if w is not None:
        weights = array_on(w, points.device)
        powers, values = powers * weights[:, None], (values.T * weights).T
    # Columns of one length make the problem far better conditioned.
    lengths = fu.vector_norm(powers, 0)
    powers = powers / lengths
    solution, residuals, rank, singular_values = linalg.lstsq(powers, values, rcond)
    coefficients = (solution.T / lengths).T
    if full:
        return coefficients, residuals, rank, singular_values, rcond
    if not cov:
        return coefficients
    if cov != "unscaled" and len(points) <= deg + 1:
        raise ValueError("the number of data points must exceed order to scale the covariance")
    base = linalg.inv(powers.T @ powers) / fu.outer(lengths, lengths)
    scale = 1 if cov == "unscaled" else residuals / (len(points) - deg - 1)
    return coefficients, (base if values.ndim == 1 else base[..., None]) * scale
