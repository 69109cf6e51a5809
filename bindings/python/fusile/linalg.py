"""The array API's linear algebra, and a few more solvers."""

from typing import Any, overload

from . import _core, _ops
from ._core import Array
from ._ops import (
    Eigenpairs,
    Lu,
    Qr,
    Slogdet,
    Svd,
    cholesky,
    cholesky_solve,
    cross,
    det,
    diagonal,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    einsum,
    expm,
    inv,
    lu,
    matmul,
    matrix_norm,
    matrix_power,
    matrix_rank,
    matrix_transpose,
    outer,
    pinv,
    qr,
    slogdet,
    solve,
    solve_triangular,
    svd,
    svdvals,
    vecdot,
    vector_norm,
)  # fmt: skip
from ._products import tensordot, trace
from ._types import Operand

__all__ = [
    "Eigenpairs", "Lu", "Qr", "Slogdet", "Svd", "cholesky", "cholesky_solve", "cross", "det",
    "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "einsum", "expm", "inv", "lstsq", "lu",
    "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv",
    "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip


@overload
def lstsq(a: Operand, b: Operand, /, *, rtol: float | Array | None = None) -> Array: ...
@overload
def lstsq(a: Array, b: Array, /, *, rcond: float) -> tuple[Array, Array, Array, Array]: ...
def lstsq(a: Any, b: Any, /, *, rtol: Any = None, rcond: float | None = None) -> Any:
    """The least-squares solution.

    With NumPy's `rcond`, which is how SciPy calls it, it has NumPy's results: the solution, the
    residuals, the rank and the singular values.
    """
    if rcond is None:
        return _ops.lstsq(a, b, rtol=rtol)
    u, values, vh = svd(a, full_matrices=False)
    is_kept = values > values[:1] * rcond
    columns = b[:, None] if b.ndim == 1 else b
    x = vh.conj().T @ (_ops.where(is_kept, 1 / values, 0)[:, None] * (u.conj().T @ columns))
    rank, residuals = _ops.count_nonzero(is_kept), (abs(columns - a @ x) ** 2).sum(0)
    if len(a) <= len(x) or (not _core.is_traced(rank) and rank < len(x)):
        residuals = residuals[:0]
    return x[:, 0] if b.ndim == 1 else x, residuals, rank.astype("int32"), values
