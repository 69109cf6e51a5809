"""`numpy.linalg`. A failure raises LinAlgError, but under a transform it gives NaN."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from numpy.linalg import LinAlgError

import fusile as fu

from .._core import Array
from . import _products
from ._array import (
    ArrayLike,
    Axes,
    DTypeLike,
    Out,
    arrays,
    asarray,
    cast,
    inexact,
    into,
    is_traced,
    missing_name,
    refuse,
)
from ._selection import Selection, refuse_length
from ._shapes import matrix_transpose
from ._ufunc import axes_of
from ._ufuncs import matmul, vecdot

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip

__getattr__ = missing_name("linalg")


def _matrices(a: ArrayLike, *, are_square: bool = False) -> Array:
    x = inexact(a)
    if x.ndim < 2:
        raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be at least 2-dimensional")
    if are_square and x.shape[-1] != x.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return x


def _is_finite(x: Array) -> bool:
    return bool(fu.all(fu.isfinite(x)))


def _checked(result: Array, message: str, *inputs: Array) -> Array:
    """The library gives infinities or NaN where NumPy raises an error."""
    if not is_traced(result) and not _is_finite(result) and all(map(_is_finite, inputs)):
        raise LinAlgError(message)
    return result


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    matrix, sides = _products.factors(*map(inexact, arrays(a, b)))
    result = fu.solve(_matrices(matrix, are_square=True), sides)
    return _checked(result, "Singular matrix", matrix, sides)


def inv(a: ArrayLike) -> Array:
    x = _matrices(a, are_square=True)
    return _checked(fu.inv(x), "Singular matrix", x)


def _hermitian(a: ArrayLike, triangle: str) -> Array:
    """Whose lower triangle is the one that counts."""
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    x = _matrices(a, are_square=True)
    return x if triangle.upper() == "L" else x.mT.conj()


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    x = _hermitian(a, "U" if upper else "L")
    lower = _checked(fu.cholesky(x), "Matrix is not positive definite", x)
    return lower.mT.conj() if upper else lower


def det(a: ArrayLike) -> Array:
    return fu.det(_matrices(a, are_square=True))


def slogdet(a: ArrayLike) -> fu.Slogdet:
    return fu.slogdet(_matrices(a, are_square=True))


def _all_real(x: Array, eigenvalues: Array) -> bool:
    return x.dtype.kind != "c" and not is_traced(eigenvalues) and not fu.any(eigenvalues.imag)


def eig(a: ArrayLike) -> fu.Eigenpairs:
    """Under a transform the results are complex, since nobody knows yet that they are real."""
    x = _matrices(a, are_square=True)
    pairs = fu.eig(x)
    _checked(pairs.eigenvalues, "Array must not contain infs or NaNs")
    return fu.Eigenpairs(*(each.real for each in pairs)) if _all_real(x, pairs[0]) else pairs


def eigvals(a: ArrayLike) -> Array:
    x = _matrices(a, are_square=True)
    values = _checked(fu.eigvals(x), "Array must not contain infs or NaNs")
    return values.real if _all_real(x, values) else values


def eigh(a: ArrayLike, UPLO: str = "L") -> fu.Eigenpairs:
    return fu.eigh(_hermitian(a, UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return fu.eigvalsh(_hermitian(a, UPLO))


def qr(a: ArrayLike, mode: Any = "reduced") -> Any:
    if mode == "raw":
        refuse("the mode 'raw' of qr")
    return fu.qr(_matrices(a)).R if mode == "r" else fu.qr(_matrices(a), mode=mode)


def svdvals(x: ArrayLike, /) -> Array:
    return fu.svdvals(_matrices(x))


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    return fu.svd(_matrices(a), full_matrices=bool(full_matrices)) if compute_uv else svdvals(a)


def _tolerance(given: ArrayLike, x: Array) -> Array:
    return asarray(given, x.real.dtype, device=x.device)


def _rounding_of(x: Array) -> float:
    return fu.finfo(x).eps * max(x.shape[-2:])


def pinv(
    a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = 1e-15
) -> Array:
    x = _matrices(a)
    rtol = rcond if rcond is not None else _rounding_of(x) if rtol is None else rtol
    return fu.pinv(x, rtol=_tolerance(rtol, x))


def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Array:
    x = inexact(A)
    if x.ndim < 2:
        return cast(fu.any(x), fu.int64)
    if tol is not None:
        return fu.count_nonzero(svdvals(x) > _tolerance(tol, x)[..., None], -1)
    return fu.matrix_rank(x, rtol=_tolerance(_rounding_of(x) if rtol is None else rtol, x))


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[Array, Array, Array, Array]:
    """Under a transform, the residuals of a tall matrix are there whatever its rank."""
    matrix, sides = _products.factors(*map(inexact, arrays(a, b)))
    if matrix.ndim != 2 or sides.ndim not in (1, 2) or len(matrix) != len(sides):
        raise LinAlgError("Incompatible dimensions")
    rtol = _rounding_of(matrix) if rcond is None else fu.finfo(matrix).eps if rcond < 0 else rcond
    return fu.linalg.lstsq(matrix, sides, rcond=rtol)


def matrix_power(a: ArrayLike, n: int) -> Array:
    _matrices(a, are_square=True)
    return fu.matrix_power(inv(a) if n < 0 else asarray(a), abs(int(n)))


def multi_dot(arrays: Sequence[ArrayLike], *, out: Out = None) -> Any:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    return into(out, functools.reduce(_products.dot, arrays))


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Array:
    return fu.vector_norm(inexact(x), axis, ord=ord, keepdims=keepdims)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return fu.matrix_norm(inexact(x), ord="fro" if ord in (None, "f") else ord, keepdims=keepdims)


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    if isinstance(x, Selection):
        if axis is not None and 0 not in axes_of(x.values, axis):
            return Selection(norm(x.values, ord, axis, keepdims), x.mask)
        if ord is not None and (x.ndim > 1 or ord < 0):
            refuse_length()
        x = x.or_else(0)
    values = inexact(x)
    axes = axes_of(values, axis)
    if len(axes) == 1 and isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(values, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = matrix_norm(fu.moveaxis(values, axes, (-2, -1)), ord=ord)
    return fu.expand_dims(result, axes) if keepdims else result


def cond(x: ArrayLike, p: Any = None) -> Array:
    a = _matrices(x, are_square=p not in (None, 2, -2))
    if p in (None, 2, -2):
        values = svdvals(a)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        ratio = matrix_norm(a, ord=p) * matrix_norm(fu.inv(a), ord=p)
    return fu.where(fu.isnan(ratio) & ~fu.any(fu.isnan(a), (-2, -1)), math.inf, ratio)


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    x = asarray(a)
    return inv(x.reshape(-1, math.prod(x.shape[ind:]))).reshape(x.shape[ind:] + x.shape[:ind])


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    x, sides = arrays(a, b)
    if axes is not None:
        x = fu.moveaxis(x, axes, tuple(range(-len(axes), 0)))
    return solve(x.reshape(sides.size, -1), sides.reshape(-1)).reshape(x.shape[sides.ndim :])


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    return fu.cross(*_products.factors(x1, x2), axis=axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    return fu.diagonal(asarray(x), offset)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Any:
    return _products.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return fu.outer(*_products.factors(x1, x2))


def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> Array:
    return _products.tensordot(x1, x2, axes)
