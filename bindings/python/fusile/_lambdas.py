"""A function of scalars: on each element, as a reduction's or a scan's, and as source text.

It is traced at each call with `fusile.lang.Value`s, and may use that module's branches and loops.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _lang, tree
from ._core import DType
from ._dtypes import NARROW_FLOATS
from ._flat import as_arrays
from ._notebooks import Text
from ._types import Axes, DTypeLike, Operand, Tree
from .lang._values import as_traced, dtype_for_argument, real_dtype, value_of

__all__ = ["associative_scan", "map", "reduce", "to_source"]


def _values(parameters: list[_lang.Traced], dtypes: Sequence[DType]) -> list[Any]:
    return [value_of(x, dtype) for x, dtype in zip(parameters, dtypes, strict=True)]


def _trace(
    op: str, function: Callable[..., Tree], dtypes: Sequence[DType]
) -> tuple[_lang.Function, tree.Structure]:
    """With the structure of its result."""
    structure: tree.Structure = None

    def body(parameters: list[_lang.Traced]) -> list[_lang.Traced]:
        nonlocal structure
        results, structure = tree.flatten(function(*_values(parameters, dtypes)))
        if not results:
            raise TypeError(f"{op}: the function returns no value")
        return [as_traced(x) for x in results]

    traced = _lang.trace_function(dtypes, body)
    return traced, structure


def map(
    function: Callable[..., Tree], /, *operands: Operand, dtypes: Sequence[DTypeLike] | None = None
) -> Any:
    """The function of each element, fused with its neighbours. It may return a tree of values.

    The operands broadcast, and unless `dtypes` are given, they keep their own. What the function
    captures is part of the kernel, so pass a number that changes as an operand.
    """
    arrays = as_arrays(list(operands))
    if not arrays or (dtypes is not None and len(dtypes) != len(arrays)):
        raise TypeError("map: it takes an operand or more, and if any dtypes, one for each")
    if dtypes is None:
        dtypes = [dtype_for_argument(x, arrays) for x in arrays]
    traced, structure = _trace("map", function, [real_dtype(x) for x in dtypes])
    return tree.unflatten(structure, traced.map(arrays))


class _Combination:
    """A function that joins two trees of scalars, with the arrays and the identity of that tree."""

    def __init__(
        self, op: str, combine: Callable[[Any, Any], Tree], identity: Tree, x: Tree
    ) -> None:
        leaves, self.structure = tree.flatten(x)
        if not leaves:
            raise TypeError(f"{op}: it is given no array")
        self.arrays = as_arrays(leaves)
        self.identity = [
            _number(op, each)
            for each in tree.leaves_like(identity, self.structure, f"{op}: the arrays and identity")
        ]
        dtypes = [dtype_for_argument(each, self.arrays) for each in self.arrays]

        def body(parameters: list[_lang.Traced]) -> list[_lang.Traced]:
            values = iter(_values(parameters, dtypes * 2))
            joined = combine(*(tree.unflatten(self.structure, values) for _ in range(2)))
            results = tree.leaves_like(joined, self.structure, f"{op}: the arrays and the result")
            return [as_traced(each, dtype) for each, dtype in zip(results, dtypes, strict=True)]

        self.function = _lang.trace_function(dtypes * 2, body)


def _number(op: str, identity: Any) -> float:
    number = identity.item() if hasattr(identity, "item") else identity
    if not isinstance(number, int | float):
        raise TypeError(f"{op}: the identity is made of real numbers, not of {identity!r}")
    return number


def reduce(
    combine: Callable[[Any, Any], Tree],
    identity: Tree,
    x: Tree,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
) -> Any:
    """Joins the elements by `combine(a, b)`, in any order and any grouping.

    `identity` changes nothing that it is joined to. If `x` is a tree of arrays, they broadcast,
    and `identity`, `a`, `b` and the result are such trees too.
    """
    given = _Combination("reduce", combine, identity, x)
    axes = axis if axis is None or isinstance(axis, Sequence) else [axis]
    results = given.function.reduce(given.identity, given.arrays, axes, keepdims)
    return tree.unflatten(given.structure, results)


def associative_scan(
    combine: Callable[[Any, Any], Tree], identity: Tree, x: Tree, /, axis: int = 0
) -> Any:
    """The running combinations along an axis, of an array or a tree as in `reduce`.

    The grouping is any, but `a` is always the earlier.
    """
    given = _Combination("associative_scan", combine, identity, x)
    return tree.unflatten(given.structure, given.function.scan(given.identity, given.arrays, axis))


def to_source(
    function: Callable[..., Tree],
    language: Literal["c", "cuda", "opencl", "wgsl"],
    /,
    *dtypes: DTypeLike,
    name: str = "f",
    parameters: Sequence[str] = (),
) -> str:
    """The function, with parameters of these dtypes, as text to paste into another program.

    It calls the language's own math functions. Several results go through pointers.
    """
    if language not in _lang.Language.__members__:
        raise ValueError(f"to_source: {language!r} is not 'c', 'cuda', 'opencl' or 'wgsl'")
    typed = [real_dtype(x) for x in dtypes]
    if not NARROW_FLOATS.isdisjoint(typed):
        raise TypeError("to_source: these languages share no 8- or 16-bit floats; use float32")
    traced, _ = _trace("to_source", function, typed)
    return Text(traced.to_source(_lang.Language[language], name, parameters))
