"""Ops on each element, with PyTorch's promotion."""

import math
from collections.abc import Callable
from typing import Any

import torch

import fusile as fu
from fusile import Array

from ..._core import DType
from .._types import dtype_of
from .table import Result, aten, cast, is_complex, is_float, lowers, prims, require, wide, widened


def _in_dtype(x: Any, dtype: DType) -> Any:
    if x is None or isinstance(x, str):
        return x
    # A number is not rounded to 16 bits first.
    return wide(cast(x, dtype)) if isinstance(x, Array) else cast(x, widened(dtype))


def _promoting(op: Any, function: Callable[..., Array]) -> None:
    """For an op that computes in the dtype of its result."""
    lowers(op)(lambda out, *operands: function(*(_in_dtype(x, out.dtype) for x in operands)))


def _plain(op: Any, function: Callable[..., Array]) -> None:
    lowers(op)(lambda _, *operands: function(*operands))


def _comparing(op: Any, function: Callable[..., Array]) -> None:
    @lowers(op)
    def lowering(out: Result, a: Any, b: Any) -> Array:
        numbers = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
        dtype = dtype_of(torch.result_type(*(numbers.get(type(x), x) for x in out.operands)))
        return function(cast(a, dtype), cast(b, dtype))


def _divide(a: Array, b: Array, rounding: str | None = None) -> Array:
    if rounding == "trunc":
        return fu.trunc(a / b) if is_float(a.dtype) else fu.quotient(a, b)
    return fu.floor_divide(a, b) if rounding else a / b


def _sign(x: Array) -> Array:
    return x if x.dtype is fu.bool else fu.where(fu.isnan(x), 0, fu.sign(x))


def _clamp(x: Array, least: Array | None, most: Array | None) -> Array:
    x = x if least is None else fu.maximum(x, least)
    return x if most is None else fu.minimum(x, most)


def _elu(x: Array, alpha: Array, scale: Array, input_scale: Array) -> Array:
    return scale * fu.where(x > 0, x, alpha * fu.expm1(x * input_scale))


_SAME_NAMES = """
    acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_or
    bitwise_right_shift bitwise_xor ceil copysign cos cosh digamma erf erfc erfinv exp exp2 expm1
    floor floor_divide fmax fmin fmod hypot i0 lgamma log log10 log1p log2 maximum minimum
    reciprocal relu remainder rsqrt sin sinh sqrt tan tanh trunc
"""
for _name in _SAME_NAMES.split():
    _promoting(getattr(aten, _name), getattr(fu, _name))

_PROMOTING: dict[Any, Callable[..., Array]] = {
    aten.bitwise_not: fu.bitwise_invert,
    aten.clamp: _clamp,
    aten.div: _divide,
    aten.elu: _elu,
    aten.gelu: lambda x, approximate: fu.nn.gelu(x, approximate=approximate == "tanh"),
    aten.hardtanh: _clamp,
    aten.igamma: fu.gammainc,
    aten.igammac: fu.gammaincc,
    aten.ldexp: lambda x, exponent: x * fu.exp2(exponent),
    aten.leaky_relu: lambda x, slope: fu.where(x > 0, x, x * slope),
    aten.mul: fu.multiply,
    aten.neg: fu.negative,
    aten.round.default: fu.round,
    aten.sigmoid: fu.sigmoid,
    aten.sign: _sign,
    aten.silu: fu.nn.silu,
    aten.special_i0e: fu.i0e,
    aten.special_i1: fu.i1,
    aten.special_i1e: fu.i1e,
    aten.special_modified_bessel_i0: fu.i0,
    aten.special_modified_bessel_i1: fu.i1,
    aten.special_spherical_bessel_j0: lambda x: fu.where(
        fu.isinf(x), 0, fu.where(x == 0, 1, fu.sin(x) / x)
    ),
    aten.special_ndtri: fu.ndtri,
    prims.div: lambda a, b: (
        a / b if is_float(a.dtype) or is_complex(a.dtype) else fu.quotient(a, b)
    ),
}
_PLAIN: dict[Any, Callable[..., Array]] = {
    aten._conj: fu.conj,
    aten._conj_physical: fu.conj,
    aten._neg_view: fu.negative,
    aten.abs: fu.abs,
    aten.angle: lambda x: (
        fu.atan2(fu.imag(x), fu.real(x))
        if is_complex(x.dtype)
        else fu.where(fu.isnan(x), x, (x < 0) * math.pi)
    ),
    aten.complex: fu.complex,
    aten.isinf: fu.isinf,
    aten.isnan: fu.isnan,
    aten.logical_and: fu.logical_and,
    aten.logical_not: fu.logical_not,
    aten.logical_or: fu.logical_or,
    aten.logical_xor: fu.logical_xor,
    aten.nextafter: fu.nextafter,
    aten.polar: lambda size, angle: fu.complex(size * fu.cos(angle), size * fu.sin(angle)),
    aten.signbit: fu.signbit,
}
_COMPARING: dict[Any, Callable[..., Array]] = {
    aten.eq: fu.equal,
    aten.ne: fu.not_equal,
    aten.lt: fu.less,
    aten.le: fu.less_equal,
    aten.gt: fu.greater,
    aten.ge: fu.greater_equal,
}
for _enter, _table in (_promoting, _PROMOTING), (_plain, _PLAIN), (_comparing, _COMPARING):
    for _op, _function in _table.items():
        _enter(_op, _function)


def _scaled(x: Any, alpha: Any, dtype: DType) -> Array:
    values: Array = _in_dtype(x, dtype)
    return (
        values
        if isinstance(alpha, int | float) and alpha == 1
        else values * _in_dtype(alpha, dtype)
    )


@lowers(aten.add)
def add(out: Result, a: Any, b: Any, alpha: Any) -> Array:
    return fu.add(_in_dtype(a, out.dtype), _scaled(b, alpha, out.dtype))


@lowers(aten.sub)
def subtract(out: Result, a: Any, b: Any, alpha: Any) -> Array:
    return fu.subtract(_in_dtype(a, out.dtype), _scaled(b, alpha, out.dtype))


# PyTorch takes these shortcuts too, which differ from `pow` at negative zero and infinity.
_POWERS: dict[float, Callable[[Array], Array]] = {
    -2: lambda x: 1 / (x * x),
    -1: fu.reciprocal,
    -0.5: fu.rsqrt,
    0.5: fu.sqrt,
    1: fu.positive,
    2: fu.square,
    3: lambda x: x * x * x,
}


@lowers(aten.pow)
def power(out: Result, base: Any, exponent: Any) -> Array:
    base = _in_dtype(base, out.dtype)
    if is_float(out.dtype) and isinstance(exponent, int | float) and exponent in _POWERS:
        return _POWERS[exponent](base)
    return fu.pow(base, _in_dtype(exponent, out.dtype))


@lowers(aten.round.decimals)
def round_to_decimals(_: Result, x: Array, decimals: int) -> Array:
    require(is_float(x.dtype), "of integers")
    scale = 10.0 ** abs(decimals)
    return fu.round(wide(x) * scale) / scale if decimals >= 0 else fu.round(wide(x) / scale) * scale


@lowers(aten.where.self)
def where(out: Result, condition: Array, a: Array, b: Array) -> Array:
    return fu.where(condition, cast(a, out.dtype), cast(b, out.dtype))
