"""New tensors, copies and casts."""

from typing import Any

import fusile as fu
from fusile import Array

from .table import Result, aten, cast, is_float, lowers, prims


@lowers(aten.full.default, aten.full_like, aten.fill)
def full(out: Result, _: Any, value: Any, *_placement: Any) -> Array:
    return fu.broadcast_to(cast(value, out.dtype), out.shape)


@lowers(aten.empty.memory_format, aten.empty_permuted, aten._efficientzerotensor)
def empty(out: Result, *_: Any) -> Array:
    return fu.zeros(out.shape, dtype=out.dtype)


@lowers(aten.scalar_tensor, aten._to_copy, aten.clone, aten.lift_fresh_copy)
@lowers(aten.alias, aten.detach, prims.convert_element_type)
def same_values(out: Result, x: Any, *_: Any) -> Array:
    return cast(x, out.dtype)


@lowers(aten.copy.default)
def copy(out: Result, _: Array, source: Array, _non_blocking: bool) -> Array:
    return fu.broadcast_to(source, out.shape)


@lowers(aten.arange.start_step)
def arange(out: Result, start: Any, _end: Any, step: Any, *_: Any) -> Array:
    dtype = fu.float64 if is_float(out.dtype) else fu.int64
    return cast(start, dtype) + cast(step, dtype) * fu.arange(out.shape[0]).astype(dtype)


@lowers(prims.iota)
def iota(out: Result, _length: Any, start: Any, step: Any, *_: Any) -> Array:
    return arange(out, start, None, step)
