"""PyTorch's dtypes and symbolic sizes, as Fusile's."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._core import Dim, DType
from .._types import Size

DTYPES = {getattr(torch, dtype.name): dtype for dtype in DType}
SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": pow,
    "FloorDiv": lambda a, b: a // b,
    "CleanDiv": lambda a, b: a // b,
    "Mod": lambda a, b: a % b,
    "PythonMod": lambda a, b: a % b,
    "Max": lambda *sizes: functools.reduce(Dim.max, sizes),
    "Min": lambda *sizes: functools.reduce(Dim.min, sizes),
}


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in DTYPES:
        raise NotImplementedError(f"Fusile has no {dtype}")
    return DTYPES[dtype]


def fills_its_memory(x: torch.Tensor) -> bool:
    is_all = x.untyped_storage().nbytes() == x.numel() * x.element_size()
    return bool(statically_known_true(is_all))


def dim_for(name: str, bounds: Any) -> Dim:
    """`bounds` is a range of PyTorch's shape environment."""
    if bounds.lower < 0:
        raise NotImplementedError(f"the size {name} may be negative")
    is_bounded = bounds.upper < 2**31
    return Dim(name, min=int(bounds.lower), max=int(bounds.upper) if is_bounded else None)


class Sizes:
    """Evaluates symbolic numbers, given an integer or a Dim for each symbol."""

    def __init__(self, values: Mapping[sympy.Symbol, Size]) -> None:
        self._values = values

    def __call__(self, number: Any) -> Any:
        return self._evaluate(number.node.expr) if isinstance(number, SYMBOLIC) else number

    def shape(self, extents: Sequence[Any]) -> tuple[Size, ...]:
        return tuple(map(self, extents))

    def _evaluate(self, expression: Any) -> Any:
        if not expression.free_symbols <= self._values.keys():
            raise NotImplementedError("a size depends on values")
        if expression.is_Symbol:
            return self._values[expression]
        values = {symbol: self._values[symbol] for symbol in expression.free_symbols}
        if not any(isinstance(value, Dim) for value in values.values()):
            number = expression.subs(values)
            if number.is_Boolean:
                return bool(number)
            return int(number) if number.is_Integer else float(number)
        if (name := type(expression).__name__) not in _OPERATIONS:
            raise NotImplementedError(f"a symbolic size goes through {name}")
        return _OPERATIONS[name](*map(self._evaluate, expression.args))
