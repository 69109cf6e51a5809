"""Products, linear systems, distances and Fourier transforms."""

from typing import Any

import fusile as fu
from fusile import Array

from .table import Ints, Result, aten, cast, is_same, lowers, require, wide


@lowers(aten.mm.default, aten.bmm.default)
def product(_: Result, a: Array, b: Array) -> Array:
    return a @ b


def _times(factor: Any, x: Array) -> Array:
    return x if factor == 1 else cast(factor, wide(x).dtype) * wide(x)


def _blend(base: Array, y: Array, beta: Any, alpha: Any) -> Array:
    # With a beta of 0, not even a NaN of the base counts.
    return _times(alpha, y) if beta == 0 else _times(alpha, y) + _times(beta, base)


@lowers(aten.addmm.default, aten.baddbmm.default)
def add_product(_: Result, base: Array, a: Array, b: Array, beta: Any, alpha: Any) -> Array:
    return _blend(base, a @ b, beta, alpha)


@lowers(aten.addbmm.default)
def add_products(_: Result, base: Array, a: Array, b: Array, beta: Any, alpha: Any) -> Array:
    return _blend(base, fu.tensordot(a, b, axes=([0, 2], [0, 1])), beta, alpha)


@lowers(aten.linalg_solve_triangular.default)
def solve_triangular(_: Result, a: Array, b: Array, upper: bool, left: bool, unit: bool) -> Array:
    if left:
        return fu.solve_triangular(a, b, upper=upper, unit_diagonal=unit)
    return fu.solve_triangular(a.mT, b.mT, upper=not upper, unit_diagonal=unit).mT


@lowers(aten.triangular_solve.default)
def triangular_solve(
    out: Result, b: Array, a: Array, upper: bool, transposes: bool, unit: bool
) -> Any:
    x = solve_triangular(out, a.mT if transposes else a, b, upper != transposes, True, unit)
    return x, fu.broadcast_to(a, x.shape[:-2] + a.shape[-2:])


@lowers(aten.cholesky_solve.default)
def cholesky_solve(_: Result, b: Array, factor: Array, upper: bool) -> Array:
    return fu.cholesky_solve(factor, b, upper=upper)


@lowers(aten.cholesky_inverse.default)
def cholesky_inverse(out: Result, factor: Array, upper: bool) -> Array:
    return cholesky_solve(out, fu.eye(factor.shape[-1], dtype=factor.dtype), factor, upper)


@lowers(aten.linalg_matrix_exp.default)
def matrix_exp(_: Result, a: Array) -> Array:
    return fu.expm(a)


@lowers(aten._linalg_det.default)
def det(_: Result, a: Array) -> list[Array]:
    return [fu.det(a)]


@lowers(aten._linalg_slogdet.default)
def slogdet(_: Result, a: Array) -> list[Array]:
    return list(fu.slogdet(a))


def _first_failure(has_failed: Array) -> Array:
    """LAPACK's `info`: the first bad pivot, counted from one, or else zero."""
    blank = fu.zeros((*has_failed.shape[:-1], 1), dtype=fu.bool)
    return fu.argmax(fu.concat([blank, has_failed], axis=-1), -1)


def _zero_pivot(a: Array, checks: bool) -> Array:
    require(not checks, "it checks for errors itself")
    return _first_failure(fu.diagonal(fu.lu(a).U) == 0)


@lowers(aten.linalg_inv_ex.default)
def inverse(_: Result, a: Array, checks: bool) -> tuple[Array, Array]:
    return fu.inv(a), _zero_pivot(a, checks)


@lowers(aten._linalg_solve_ex.default)
def solve(out: Result, a: Array, b: Array, left: bool, checks: bool) -> list[Array | None]:
    if len(out.shape) == a.ndim - 1:
        x = fu.solve(a, b[..., None])[..., 0]
    else:
        x = fu.solve(a, b) if left else fu.solve(a.mT, b.mT).mT
    return [x, None, None, _zero_pivot(a, checks)]


@lowers(aten.linalg_qr.default)
def qr(out: Result, a: Array, mode: Any) -> tuple[Array, Array]:
    if mode == "r":
        return fu.zeros(0), fu.qr(a).R
    return fu.qr(a, mode=mode)


# The vectors of these two might have other signs than PyTorch's, so they give only the values.
@lowers(aten._linalg_svd.default)
def singular_values(_: Result, a: Array, *_options: Any) -> list[Array | None]:
    return [None, fu.svdvals(a)]


@lowers(aten._linalg_eigh.default)
def eigenvalues(_: Result, a: Array, triangle: str, _has_vectors: bool) -> list[Array]:
    return [fu.eigvalsh(a if triangle.upper() == "L" else a.mT)]


@lowers(aten.linalg_cholesky_ex.default)
def cholesky(_: Result, a: Array, upper: bool, checks: bool) -> tuple[Array, Array]:
    require(not checks, "it checks for errors itself")
    factor = fu.cholesky(a, upper=upper)
    return factor, _first_failure(~(fu.real(fu.diagonal(factor)) > 0))


@lowers(aten.linalg_pinv.atol_rtol_tensor)
def pseudo_inverse(_: Result, a: Array, atol: Any, rtol: Any, is_hermitian: bool) -> Array:
    if is_same(a.size, 0):
        return a.mT
    if is_hermitian:
        a = fu.tril(a) + fu.conj(fu.tril(a, k=-1)).mT
    u, values, vh = fu.svd(a, full_matrices=False)
    atol = fu.zeros(()) if atol is None else atol
    if rtol is None:
        rtol = fu.where(atol > 0, 0.0, fu.finfo(values).eps * max(a.shape[-2:]))
    least = fu.maximum(atol, rtol * values[..., 0])[..., None]
    return fu.conj(u * fu.where(values > least, 1 / values, 0)[..., None, :] @ vh).mT


@lowers(aten._cdist_forward.default)
def distances(_: Result, a: Array, b: Array, order: float, _mode: Any) -> Array:
    return fu.vector_norm(a[..., :, None, :] - b[..., None, :, :], -1, ord=order)


@lowers(aten._pdist_forward.default)
def distances_within(out: Result, x: Array, order: float) -> Array:
    # The pairs of row i start after those of the i rows before it.
    rows, pairs = fu.arange(x.shape[0]), fu.arange(out.shape[0])
    starts = rows * (2 * x.shape[0] - rows - 1) // 2
    first = fu.searchsorted(starts, pairs, side="right") - 1
    return fu.vector_norm(x[first] - x[first + 1 + pairs - starts[first]], -1, ord=order)


# By PyTorch's number: no scaling, by the root of the length, and by the length.
_FORWARD_NORMS: tuple[Any, ...] = "backward", "ortho", "forward"


@lowers(aten._fft_c2c.default)
def fft(_: Result, x: Array, axes: Ints, scaling: int, is_forward: bool) -> Array:
    if is_forward:
        return fu.fft.fftn(x, axes=axes, norm=_FORWARD_NORMS[scaling])
    return fu.fft.ifftn(x, axes=axes, norm=_FORWARD_NORMS[2 - scaling])


@lowers(aten._fft_r2c.default)
def fft_of_reals(_: Result, x: Array, axes: Ints, scaling: int, is_one_sided: bool) -> Array:
    transform = fu.fft.rfftn if is_one_sided else fu.fft.fftn
    return transform(x, axes=axes, norm=_FORWARD_NORMS[scaling])


@lowers(aten._fft_c2r.default)
def fft_to_reals(out: Result, x: Array, axes: Ints, scaling: int, _length: int) -> Array:
    lengths = [out.shape[axis] for axis in axes]
    return fu.fft.irfftn(x, s=lengths, axes=axes, norm=_FORWARD_NORMS[2 - scaling])
