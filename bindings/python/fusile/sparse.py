"""Sparse matrices, reductions over segments, and Krylov solvers with implicit derivatives."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from . import _core
from ._core import Array, call, call_many
from ._creation import asarray
from ._flat import Flat, as_arrays
from ._ops import sparse as _ops
from ._ops.sparse import *
from ._types import Operand, Size, Sizes

__all__ = [
    "Matrix", "Solution", "bicgstab", "cg", "coo", "csr", "from_dense", "gmres", "transpose",
]  # fmt: skip
__all__ += _ops.__all__


class Matrix(NamedTuple):
    """A list of entries, in which those of one place add up. It passes through the transforms."""

    rows: Array
    columns: Array
    values: Array
    extents: Array  # without elements; its shape is the matrix's, followed by 0

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.extents.shape[:2]

    @property
    def T(self) -> "Matrix":  # noqa: N802
        return transpose(self)

    def __matmul__(self, x: Operand) -> Array:
        return call("sparse.matmul", self, x)


class Solution(NamedTuple):
    x: Array
    converged: Array  # if it is false, x is just the last iterate
    iterations: Array
    residual: Array


_Operator: TypeAlias = Array | Matrix | Callable[[Array], Array]


def coo(rows: Operand, columns: Operand, values: Operand, shape: Sizes) -> Matrix:
    """A matrix from the coordinates of each value. Products are fastest if the rows ascend."""
    return Matrix(*call_many("sparse.coo", *as_arrays([rows, columns, values]), shape))


def csr(offsets: Operand, columns: Operand, values: Operand, shape: Sizes) -> Matrix:
    """A matrix from compressed rows: SciPy's `indptr`, `indices` and `data`."""
    return Matrix(*call_many("sparse.csr", *as_arrays([offsets, columns, values]), shape))


def from_dense(x: Operand) -> Matrix:
    """The elements that are not zero."""
    return Matrix(*call_many("sparse.from_dense", x))


def transpose(a: Matrix) -> Matrix:
    """A matrix's transpose, which costs nothing."""
    return Matrix(*call_many("sparse.transpose", a))


def _solve(
    method: str,
    operators: list[_Operator | None],
    b: Operand,
    start: Array | None,
    *limits: Size | float | None,
) -> Solution:
    side = asarray(b)

    def flat(a: _Operator) -> Callable[[list[Array]], list[Array]]:
        function = Flat(a if callable(a) else lambda x: a @ x, side)

        def apply(x: list[Array]) -> list[Array]:
            results = function(x)
            if function.effect_count:
                raise ValueError(f"{method}: an operator must not write to older arrays")
            return results

        return apply

    functions = [None if a is None else flat(a) for a in operators]
    return Solution(*_core.solve_iteratively(method, functions, side, start, list(limits)))


def cg(
    a: _Operator,
    b: Operand,
    *,
    start: Array | None = None,
    rtol: float = 1e-5,
    atol: float = 0,
    max_iterations: Size | None = None,
    preconditioner: _Operator | None = None,
) -> Solution:
    """Conjugate gradients, for a matrix or a linear function that is positive definite."""
    return _solve("cg", [a, preconditioner], b, start, rtol, atol, max_iterations, 1)


def bicgstab(
    a: _Operator,
    b: Operand,
    *,
    start: Array | None = None,
    rtol: float = 1e-5,
    atol: float = 0,
    max_iterations: Size | None = None,
    preconditioner: _Operator | None = None,
) -> Solution:
    """The stabilised biconjugate gradient method, for a matrix or a linear function."""
    return _solve("bicgstab", [a, preconditioner], b, start, rtol, atol, max_iterations, 1)


def gmres(
    a: _Operator,
    b: Operand,
    *,
    start: Array | None = None,
    rtol: float = 1e-5,
    atol: float = 0,
    max_iterations: Size | None = None,
    preconditioner: _Operator | None = None,
    restart: int = 20,
) -> Solution:
    """GMRES, for a matrix or a linear function. Its iterations are cycles of `restart` steps."""
    return _solve("gmres", [a, preconditioner], b, start, rtol, atol, max_iterations, restart)
