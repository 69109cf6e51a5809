"""Python functions for the ops that have no options."""

from collections.abc import Callable
from typing import TypeVar

from ._array import Array
from ._core import elementwise
from ._types import Operand

_Function = TypeVar("_Function", bound=Callable[..., object])


def named(op: str, function: _Function) -> _Function:
    *namespaces, function.__name__ = op.split(".")
    function.__qualname__ = function.__name__
    function.__module__ = ".".join(["fusile", *namespaces])
    return function


def unary(op: str) -> Callable[[Operand], Array]:
    def function(x: Operand, /) -> Array:
        return elementwise(op, x)

    return named(op, function)


def binary(op: str) -> Callable[[Operand, Operand], Array]:
    def function(x1: Operand, x2: Operand, /) -> Array:
        return elementwise(op, x1, x2)

    return named(op, function)
