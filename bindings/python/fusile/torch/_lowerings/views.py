"""Views, and the ops that join and pad tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import fusile as fu
from fusile import Array

from .._types import dtype_of, fills_its_memory
from .table import (
    Ints,
    Result,
    along,
    aten,
    cast,
    flat,
    gradient,
    is_same,
    lowers,
    number_as,
    prims,
    require,
    with_axis,
)


@lowers(aten.view.default, aten._unsafe_view, aten.squeeze, aten.unsqueeze)
def reshape(out: Result, x: Array, *_: Any) -> Array:
    return fu.reshape(x, out.shape)


@lowers(aten.resize.default, aten.resize_as.default)
def resize(out: Result, x: Array, _: Any, memory_format: Any) -> Array:
    require(out.operands[0].is_contiguous() and memory_format is None, "in another layout")
    size = math.prod(out.shape)
    grown = fu.pad(flat(x), (0, fu.Dim.max(size - x.size, 0)))
    return fu.reshape(fu.narrow(grown, 0, 0, size), out.shape)


@lowers(aten.view.dtype)
def bitcast(_: Result, x: Array, dtype: Any) -> Array:
    return fu.bitcast(x, dtype_of(dtype))


@lowers(aten.view_as_real)
def view_as_real(_: Result, x: Array) -> Array:
    return fu.stack([fu.real(x), fu.imag(x)], axis=-1)


@lowers(aten.view_as_complex)
def view_as_complex(_: Result, x: Array) -> Array:
    return fu.complex(x[..., 0], x[..., 1])


@lowers(aten.expand)
def expand(out: Result, x: Array, *_: Any) -> Array:
    return fu.broadcast_to(x, out.shape)


@lowers(prims.broadcast_in_dim)
def broadcast_in_dim(out: Result, x: Array, _shape: Ints, axes: Ints) -> Array:
    added = [axis for axis in range(len(out.shape)) if axis not in axes]
    return fu.broadcast_to(fu.expand_dims(x, added), out.shape)


@lowers(aten.permute)
def permute(_: Result, x: Array, axes: Ints) -> Array:
    return fu.permute_dims(x, axes)


@lowers(aten.flip)
def flip(_: Result, x: Array, axes: Ints) -> Array:
    return fu.flip(with_axis(x), axis=axes)


@lowers(aten.diagonal.default)
def diagonal(_: Result, x: Array, offset: int, first: int, second: int) -> Array:
    return fu.diagonal(x, offset, first, second)


@lowers(aten.select.int)
def select(_: Result, x: Array, axis: int, position: int) -> Array:
    return x[along(axis, x.ndim, position)]


def _start_of(start: Any, extent: Any) -> Any:
    start = start if start is not None else 0
    return fu.Dim.min(start, extent) if start >= 0 else fu.Dim.max(start + extent, 0)


@lowers(aten.slice.Tensor)
def part(out: Result, x: Array, axis: int, start: Any, end: Any, step: int) -> Array:
    if step != 1:
        return x[along(axis, x.ndim, slice(start, end, step))]
    # PyTorch's guards have settled the length, where Fusile's slice would take a minimum.
    return fu.narrow(x, axis, _start_of(start, x.shape[axis]), out.shape[axis])


@lowers(aten.slice_scatter)
def replace_part(
    _: Result, x: Array, values: Array, axis: int, start: Any, end: Any, step: int
) -> Array:
    if step != 1:
        return fu.set_subscript(x, along(axis, x.ndim, slice(start, end, step)), values)
    return fu.slice_scatter(x, cast(values, x.dtype), axis, _start_of(start, x.shape[axis]))


@lowers(aten.slice_backward)
def part_gradient(
    out: Result, slope: Array, _shape: Ints, axis: int, start: Any, end: Any, step: int
) -> Array:
    if step != 1:
        zeros = fu.zeros(out.shape, dtype=slope.dtype)
        return replace_part(out, zeros, slope, axis, start, end, step)
    # A pad fuses with its readers, and an update would not.
    widths: list[tuple[Any, Any]] = [(0, 0)] * slope.ndim
    before = _start_of(start, out.shape[axis])
    widths[axis] = before, out.shape[axis] - before - slope.shape[axis]
    return fu.pad(slope, widths)


@lowers(aten.select_scatter)
def replace_row(_: Result, x: Array, values: Array, axis: int, position: int) -> Array:
    return fu.set_subscript(x, along(axis, x.ndim, position), cast(values, x.dtype))


@lowers(aten.split_with_sizes)
def split(_: Result, x: Array, lengths: Ints, axis: int) -> list[Array]:
    starts = itertools.accumulate(lengths, initial=0)
    return [fu.narrow(x, axis, start, n) for start, n in zip(starts, lengths, strict=False)]


@lowers(aten.unfold)
def unfold(_: Result, x: Array, axis: int, length: int, step: int) -> Array:
    if x.ndim == 0:
        return with_axis(x)[:length]
    return fu.sliding_window_view(x, length, axis)[along(axis, x.ndim, slice(None, None, step))]


@lowers(aten.cat.default)
def concat(out: Result, arrays: Sequence[Array], axis: int) -> Array:
    # An empty vector may be joined to anything.
    kept = [cast(x, out.dtype) for x in arrays if x.ndim > 1 or not is_same(x.shape[0], 0)]
    return fu.concat(kept, axis=axis) if kept else fu.zeros(0, dtype=out.dtype)


@lowers(aten.repeat)
def tile(_: Result, x: Array, counts: Ints) -> Array:
    return fu.tile(x, counts)


@lowers(aten.roll)
def roll(_: Result, x: Array, shifts: Ints, axes: Ints) -> Array:
    return fu.roll(with_axis(x), shifts, axis=axes) if axes else fu.roll(x, shifts[0])


def _pad(x: Array, widths: Ints, mode: Literal["constant", "edge", "reflect"], value: Any) -> Array:
    """The widths start at the last axis, and a negative one crops."""
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2)
    pairs += reversed(list(zip(widths[::2], widths[1::2], strict=True)))
    grown = [(fu.Dim.max(before, 0), fu.Dim.max(after, 0)) for before, after in pairs]
    padded = fu.pad(x, grown, mode, value=value) if pairs else x
    for axis, (before, after) in enumerate(pairs):
        if before < 0 or after < 0:
            padded = fu.narrow(padded, axis, fu.Dim.max(-before, 0), x.shape[axis] + before + after)
    return padded


@lowers(aten.constant_pad_nd)
def pad_with_constant(_: Result, x: Array, widths: Ints, value: Any) -> Array:
    return _pad(x, widths, "constant", number_as(value, x.dtype))


@lowers(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)
def pad_by_reflection(_: Result, x: Array, widths: Ints) -> Array:
    return _pad(x, widths, "reflect", False)


@lowers(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)
def pad_with_edges(_: Result, x: Array, widths: Ints) -> Array:
    return _pad(x, widths, "edge", False)


@lowers(
    aten.reflection_pad1d_backward, aten.reflection_pad2d_backward, aten.reflection_pad3d_backward
)
def reflection_gradient(_: Result, slope: Array, x: Array, widths: Ints) -> Array:
    return gradient(lambda x: _pad(x, widths, "reflect", False), x, slope)


@lowers(
    aten.replication_pad1d_backward,
    aten.replication_pad2d_backward,
    aten.replication_pad3d_backward,
)
def edges_gradient(_: Result, slope: Array, x: Array, widths: Ints) -> Array:
    return gradient(lambda x: _pad(x, widths, "edge", False), x, slope)


def _places(out: Result, shape: Ints, strides: Ints, offset: int | None) -> Array:
    """Those of a strided view, in an operand that is all of its memory."""
    base = out.operands[0]
    require(base.is_contiguous() and fills_its_memory(base), "of a part of some memory")
    places = cast(offset or 0, fu.int64)
    for extent, stride in zip(shape, strides, strict=True):
        places = places[..., None] + fu.arange(extent) * stride
    return places


@lowers(aten.as_strided.default, aten.as_strided_copy.default)
def as_strided(out: Result, x: Array, *layout: Any) -> Array:
    return fu.take(flat(x), _places(out, *layout))


@lowers(aten.as_strided_scatter.default)
def replace_strided(out: Result, x: Array, values: Array, *layout: Any) -> Array:
    places, terms = flat(_places(out, *layout)), flat(values)
    return fu.reshape(fu.index_set(flat(x), places, cast(terms, x.dtype)), x.shape)
