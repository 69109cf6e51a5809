"""Reading and updating by indices. An update gives a new array."""

import builtins
from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias

from ._array import Array
from ._core import call, call_many, view
from ._creation import asarray
from ._types import Operand
from ._wrapping import binary, named

__all__ = [
    "index_add", "index_set", "masked_scatter", "masked_select", "nonzero", "scatter",
    "scatter_add", "scatter_max", "scatter_min", "set_subscript", "slice", "slice_scatter",
    "subscript", "take", "take_along_axis",
]  # fmt: skip

_Mode: TypeAlias = Literal["raise", "clamp", "wrap", "fill"]


class _Update(Protocol):
    def __call__(
        self, x: Array, indices: Operand, values: Operand, /, *, axis: int = ..., mode: _Mode = ...
    ) -> Array: ...


def _update(op: str, default_axis: int) -> _Update:
    def function(
        x: Array,
        indices: Operand,
        values: Operand,
        /,
        *,
        axis: int = default_axis,
        mode: _Mode = "raise",
    ) -> Array:
        return call(op, x, indices, values, axis, mode=mode)

    return named(op, function)


index_add = _update("index_add", 0)
index_set = _update("index_set", 0)
scatter = _update("scatter", -1)
scatter_add = _update("scatter_add", -1)
scatter_min = _update("scatter_min", -1)
scatter_max = _update("scatter_max", -1)
masked_select = binary("masked_select")


def take(
    x: Array,
    indices: Operand,
    /,
    *,
    axis: int | None = None,
    mode: _Mode = "raise",
    fill_value: complex = False,
) -> Array:
    return call("take", x, indices, axis, mode=mode, fill_value=fill_value)


def take_along_axis(
    x: Array,
    indices: Array,
    /,
    *,
    axis: int = -1,
    mode: _Mode = "raise",
    fill_value: complex = False,
) -> Array:
    return call("take_along_axis", x, indices, axis, mode=mode, fill_value=fill_value)


def slice(x: Array, slices: Sequence[builtins.slice], /) -> Array:
    return view("slice", x, slices)


def slice_scatter(
    x: Array, values: Operand, slices_or_axis: Sequence[builtins.slice] | int, /, start: int = 0
) -> Array:
    return call("slice_scatter", x, values, slices_or_axis, start)


def masked_scatter(x: Array, mask: Array, values: Operand, /) -> Array:
    return call("masked_scatter", x, mask, values)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    return tuple(call_many("nonzero", x))


def subscript(x: Array, key: object, /) -> Array:
    return x[key]


def set_subscript(x: Array, key: object, values: Operand, /) -> Array:
    """What `x` would be after `x[key] = values`."""
    changed = asarray(x, copy=True)
    changed[key] = values
    return changed
