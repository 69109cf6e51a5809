"""Sorting, selection and searching. To PyTorch, NaN is the greatest number."""

from typing import Any

import fusile as fu
from fusile import Array

from .table import Result, aten, cast, is_float, lowers, positions, require, wide, with_axis


def _keys(x: Array) -> Array:
    """Integers in the order of `x`."""
    if not is_float(x.dtype):
        return x
    dtype = fu.int64 if x.dtype is fu.float64 else fu.int32
    most = fu.iinfo(dtype).max
    bits = fu.bitcast(wide(x), dtype)
    return fu.where(fu.isnan(x), most, fu.where(bits < 0, -(bits & most), bits))


def _chosen(x: Array, order: Array, axis: int, keepdims: bool = True) -> tuple[Array, Array]:
    values = fu.take_along_axis(x, order, axis=axis)
    return (values, order) if keepdims else (fu.squeeze(values, axis), fu.squeeze(order, axis))


@lowers(aten.sort.default)
def sort(_: Result, x: Array, axis: int, descending: bool) -> tuple[Array, Array]:
    x = with_axis(x)
    return _chosen(x, fu.argsort(_keys(x), axis=axis, descending=descending), axis)


@lowers(aten.sort.stable)
def stable_sort(out: Result, x: Array, _: bool, axis: int, descending: bool) -> Any:
    return sort(out, x, axis, descending)


@lowers(aten.topk)
def top_k(_: Result, x: Array, k: int, axis: int, largest: bool, _sorted: bool) -> Any:
    x = with_axis(x)
    return _chosen(x, fu.top_k(_keys(x), k, axis=axis, largest=largest).indices, axis)


@lowers(aten.kthvalue.default)
def kth_value(_: Result, x: Array, k: int, axis: int, keepdims: bool) -> tuple[Array, Array]:
    x = with_axis(x)
    return _chosen(x, fu.narrow(fu.argsort(x, axis=axis), axis, k - 1, 1), axis, keepdims)


@lowers(aten.mode.default)
def mode(_: Result, x: Array, axis: int, keepdims: bool) -> tuple[Array, Array]:
    """The least of the commonest values, at its last position."""
    x = with_axis(x)
    order = fu.argsort(x, axis=axis)
    ascending, places = fu.take_along_axis(x, order, axis=axis), positions(x, axis)
    starts = fu.where(ascending != fu.roll(ascending, 1, axis=axis), places, 0)
    best = fu.argmax(places - fu.cumulative_max(starts, axis), axis, keepdims=True)
    return _chosen(x, fu.take_along_axis(order, best, axis=axis), axis, keepdims)


def _median(x: Array, axis: int, keepdims: bool, skips_nan: bool) -> tuple[Array, Array]:
    """The lower of two middle elements."""
    count = fu.sum(~fu.isnan(x), axis, keepdims=True)
    place = fu.maximum(count - 1, 0) // 2
    if not skips_nan:
        place = fu.where(count < x.shape[axis], count, place)
    return _chosen(
        x, fu.take_along_axis(fu.argsort(x, axis=axis), place, axis=axis), axis, keepdims
    )


def _enter_median(op: Any, skips_nan: bool) -> None:
    lowers(op.dim)(lambda _, x, axis, keepdims: _median(with_axis(x), axis, keepdims, skips_nan))

    @lowers(op.default)
    def of_all(_: Result, x: Array) -> Array:
        require(x.size > 0, "of nothing")
        return _median(fu.reshape(x, -1), 0, False, skips_nan)[0]


_enter_median(aten.median, False)
_enter_median(aten.nanmedian, True)


@lowers(aten.searchsorted)
def search(
    _: Result, rows: Array, values: Any, _narrow: bool, right: bool, side: Any, sorter: Array | None
) -> Array:
    if sorter is not None:
        rows = fu.take_along_axis(rows, sorter)
    values = fu.asarray(values)
    dtype = fu.result_type(rows, values)

    def in_row(row: Array, wanted: Array) -> Array:
        return fu.searchsorted(row, wanted, side="right" if right or side == "right" else "left")

    function = in_row
    for _axis in rows.shape[1:]:
        function = fu.vmap(function)
    return function(cast(rows, dtype), cast(values, dtype))


@lowers(aten.bucketize)
def bucketize(out: Result, values: Any, edges: Array, narrow: bool, right: bool) -> Array:
    return search(out, edges, values, narrow, right, None, None)
