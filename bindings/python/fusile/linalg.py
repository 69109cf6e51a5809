"""The array API's linear algebra. The factorisations run on the host, whatever the device."""

from ._ops import (
    Eigenpairs,
    Qr,
    Slogdet,
    Svd,
    cholesky,
    cross,
    det,
    diagonal,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    einsum,
    inv,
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
    svd,
    svdvals,
    vecdot,
    vector_norm,
)  # fmt: skip
from ._products import tensordot, trace

__all__ = [
    "Eigenpairs", "Qr", "Slogdet", "Svd", "cholesky", "cross", "det", "diagonal", "eig", "eigh",
    "eigvals", "eigvalsh", "einsum", "inv", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot",
    "trace", "vecdot", "vector_norm",
]  # fmt: skip
