"""Products and factorisations of matrices."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ._array import Array
from ._core import call, call_many
from ._reductions import in_dtype
from ._types import DTypeLike
from ._wrapping import binary, unary

__all__ = [
    "Eigenpairs", "Qr", "Slogdet", "Svd", "cholesky", "cross", "det", "eig", "eigh", "eigvals",
    "eigvalsh", "einsum", "inv", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "outer",
    "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot",
]  # fmt: skip

matmul = binary("matmul")
outer = binary("outer")
solve = binary("solve")
inv = unary("inv")
det = unary("det")
svdvals = unary("svdvals")
eigvals = unary("eigvals")
eigvalsh = unary("eigvalsh")


class Slogdet(NamedTuple):
    sign: Array
    logabsdet: Array


class Qr(NamedTuple):
    Q: Array
    R: Array


class Svd(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class Eigenpairs(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return call("vecdot", x1, x2, axis)


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return call("cross", x1, x2, axis)


def tensordot(
    x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Array:
    return call("tensordot", x1, x2, *(axes if isinstance(axes, Sequence) else [axes]))


def einsum(subscripts: str, /, *operands: Array) -> Array:
    return call("einsum", subscripts, operands)


def trace(
    x: Array, /, *, offset: int = 0, axis1: int = -2, axis2: int = -1, dtype: DTypeLike = None
) -> Array:
    return in_dtype(dtype, "trace", x, offset, axis1, axis2)


def matrix_power(x: Array, n: int, /) -> Array:
    return call("matrix_power", x, n)


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    return call("cholesky", x, upper=upper)


def slogdet(x: Array, /) -> Slogdet:
    return Slogdet(*call_many("slogdet", x))


def qr(x: Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> Qr:
    return Qr(*call_many("qr", x, mode=mode))


def svd(x: Array, /, *, full_matrices: bool = True) -> Svd:
    return Svd(*call_many("svd", x, full_matrices=full_matrices))


def eigh(x: Array, /) -> Eigenpairs:
    return Eigenpairs(*call_many("eigh", x))


def eig(x: Array, /) -> Eigenpairs:
    return Eigenpairs(*call_many("eig", x))


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    return call("matrix_rank", x, rtol=rtol)


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    return call("pinv", x, rtol=rtol)


def matrix_norm(
    x: Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Array:
    return call("matrix_norm", x, keepdims=keepdims, ord=ord)
