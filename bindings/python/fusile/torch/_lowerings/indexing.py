"""Reads and updates at positions that tensors give."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import fusile as fu
from fusile import Array

from ..._core import call
from .table import Result, aten, cast, flat, is_float, is_same, lowers, require, wide, with_axis

Indices = Sequence[Array | None]


@lowers(aten.embedding)
def embedding(_: Result, table: Array, indices: Array, *_for_gradients: Any) -> Array:
    return fu.nn.embedding(indices, table)


@lowers(aten.embedding_renorm.default)
def limit_norms(_: Result, table: Array, indices: Array, most: float, order: float) -> Array:
    places = flat(indices)
    rows = wide(fu.take(table, places, axis=0))
    norms = fu.vector_norm(rows, 1, keepdims=True, ord=order)
    limited = fu.where(norms > most, rows * (most / (norms + 1e-7)), rows)
    return fu.index_set(table, places, cast(limited, table.dtype))


@lowers(aten.index_select.default)
def index_select(_: Result, x: Array, axis: int, indices: Array) -> Array:
    return fu.take(with_axis(x), with_axis(indices), axis=axis)


def _key(indices: Indices) -> list[object]:
    require(not any(map(_is_mask, indices)), "a mask gives a size that depends on values")
    return [slice(None) if each is None else each for each in indices]


def _is_mask(indices: Array | None) -> bool:
    return indices is not None and indices.dtype in (fu.bool, fu.uint8)


@lowers(aten.index.Tensor, aten._unsafe_index)
def index(_: Result, x: Array, indices: Indices) -> Array:
    return call("subscript", x, _key(indices))


@lowers(aten.index_put.default, aten._unsafe_index_put)
def index_put(_: Result, x: Array, indices: Indices, values: Array, accumulates: bool) -> Array:
    values = cast(values, x.dtype)
    (axis, first), *others = ((i, each) for i, each in enumerate(indices) if each is not None)
    if _is_mask(first) and not others and is_same(values.size, 1):
        mask = fu.reshape(first, first.shape + (1,) * (x.ndim - axis - first.ndim))
        value = fu.reshape(values, ())
        return fu.where(mask, x + value if accumulates else value, x)
    if _is_mask(first) and not others and axis == 0 and not accumulates:
        return _put_rows(x, first, values)
    key = _key(indices)
    if not accumulates:
        return call("set_subscript", x, key, values)
    if not others:
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        rows = fu.broadcast_to(values, before + first.shape + after)
        rows = fu.reshape(rows, (*before, first.size, *after))
        return fu.index_add(x, flat(first), rows, axis=axis)
    places = call("subscript", fu.reshape(fu.arange(x.size), x.shape), key)
    terms = flat(fu.broadcast_to(values, places.shape))
    sums = fu.index_add(flat(x), flat(places), terms)
    return fu.reshape(sums, x.shape)


def _put_rows(x: Array, mask: Array, values: Array) -> Array:
    """`x[mask] = values`, where those have a row for each true element, or one for all."""
    inner = x.shape[mask.ndim :]
    if values.ndim > len(inner):
        values = _handed_out(fu.broadcast_to(values, (values.shape[0], *inner)), mask)
    return fu.where(fu.reshape(mask, mask.shape + (1,) * len(inner)), values, x)


def _handed_out(rows: Array, mask: Array) -> Array:
    """The next row for each true element. Too few are an IndexError, unless there is one."""
    require(not is_same(rows.shape[0], 0), "from nothing")
    if is_same(rows.shape[0], 1):
        return rows[0]
    counts = fu.reshape(fu.cumulative_sum(flat(mask)), mask.shape)
    return fu.take(rows, fu.maximum(counts - 1, 0), axis=0)


@lowers(aten.put.default)
def put(out: Result, x: Array, indices: Array, values: Array, accumulates: bool) -> Array:
    return fu.reshape(index_put(out, flat(x), [flat(indices)], flat(values), accumulates), x.shape)


@lowers(aten.diagonal_scatter.default)
def replace_diagonal(_: Result, x: Array, values: Array, offset: int, *axes: int) -> Array:
    steps = fu.arange(values.shape[-1])
    key = ..., steps + max(-offset, 0), steps + max(offset, 0)
    updated = call(
        "set_subscript", fu.moveaxis(x, axes, (-2, -1)), list(key), cast(values, x.dtype)
    )
    return fu.moveaxis(updated, (-2, -1), axes)


@lowers(aten.nonzero_static.default)
def first_nonzeros(out: Result, x: Array, count: int, fill: int) -> Array:
    if x.ndim == 0 or is_same(x.size, 0):
        return fu.full(out.shape, fill)
    places = fu.searchsorted(fu.cumulative_sum(flat(x != 0)), fu.arange(count) + 1)
    columns = [places // math.prod(x.shape[i + 1 :]) % extent for i, extent in enumerate(x.shape)]
    return fu.where(places[:, None] < x.size, fu.stack(columns, axis=1), fill)


@lowers(aten._embedding_bag_forward_only.default, aten._embedding_bag.default)
def embedding_bag(out: Result, table: Array, indices: Array, starts: Array, *options: Any) -> Any:
    _by_frequency, mode, _is_sparse, weights, _has_end, padding = options
    count = out.shape[0]
    bags = fu.searchsorted(starts, fu.arange(indices.size, dtype=starts.dtype), side="right") - 1
    bags = fu.where(indices == padding, count, bags)  # one more bag, which is dropped
    rows = wide(fu.nn.embedding(indices, table))
    rows = rows if weights is None else rows * weights[:, None]
    sizes = fu.sparse.segment_sum(fu.ones_like(bags), bags, count + 1)[:count, None]
    reduce = fu.sparse.segment_sum, fu.sparse.segment_mean, fu.sparse.segment_max
    return [fu.where(sizes > 0, reduce[mode](rows, bags, count + 1)[:count], 0)]


def _corner(x: Array, indices: Array, but: int | None = None) -> Array:
    """PyTorch lets the indices cover only the start of each axis."""
    for axis, extent in enumerate(indices.shape):
        if axis != but and not is_same(extent, x.shape[axis]):
            x = fu.narrow(x, axis, 0, extent)
    return x


@lowers(aten.gather.default)
def gather(out: Result, x: Array, axis: int, indices: Array, _: bool) -> Array:
    if is_same(indices.size, 0):
        return fu.zeros(out.shape, dtype=x.dtype)
    x, indices = with_axis(x), with_axis(indices)
    return fu.take_along_axis(_corner(x, indices, axis % x.ndim), indices, axis=axis)


def _scatter(
    update: Callable[..., Array], x: Array, axis: int, indices: Array, values: Any
) -> Array:
    x, indices = with_axis(x), with_axis(indices)
    if is_same(indices.size, 0):
        return x
    if isinstance(values, Array):
        values = _corner(with_axis(values), indices)
    values = fu.broadcast_to(cast(values, x.dtype), indices.shape)
    part = _corner(x, indices, axis % x.ndim)
    updated = update(part, indices, values, axis=axis)
    return updated if part is x else fu.set_subscript(x, tuple(map(slice, part.shape)), updated)


@lowers(aten.scatter.src, aten.scatter.value)
def scatter(_: Result, x: Array, axis: int, indices: Array, values: Any) -> Array:
    return _scatter(fu.scatter, x, axis, indices, values)


@lowers(aten.scatter_add.default)
def scatter_add(_: Result, x: Array, axis: int, indices: Array, values: Array) -> Array:
    return _scatter(fu.scatter_add, x, axis, indices, values)


@lowers(aten.scatter_reduce.two, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter_reduce(
    _: Result, x: Array, axis: int, indices: Array, values: Any, how: str, includes_x: bool = True
) -> Array:
    require(how not in ("prod", "multiply"), "with a product")
    update = {"amax": fu.scatter_max, "amin": fu.scatter_min}.get(how, fu.scatter_add)
    if not includes_x:
        # Any one of the values will do to start an extreme.
        x = _scatter(fu.scatter, x, axis, indices, 0 if update is fu.scatter_add else values)
    totals = _scatter(update, x, axis, indices, values)
    if how != "mean":
        return totals
    counts = _scatter(fu.scatter_add, fu.full(x.shape, int(includes_x)), axis, indices, 1)
    counts = fu.maximum(counts, 1)
    return wide(totals) / counts if is_float(x.dtype) else totals // counts


@lowers(aten.index_reduce.default)
def index_reduce(
    out: Result, x: Array, axis: int, indices: Array, values: Array, *how: Any
) -> Array:
    values = with_axis(values)
    column = fu.reshape(indices, (indices.size,) + (1,) * (values.ndim - 1 - axis % values.ndim))
    return scatter_reduce(out, x, axis, fu.broadcast_to(column, values.shape), values, *how)


@lowers(aten.masked_scatter.default)
def masked_scatter(out: Result, x: Array, mask: Array, source: Array) -> Array:
    mask = fu.broadcast_to(mask, out.shape)
    return fu.where(mask, _handed_out(flat(source), mask), x)
