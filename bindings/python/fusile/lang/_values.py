"""Traced scalars and short vectors, and the ops on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NoReturn, Self, TypeAlias, TypeVar

import numpy as np

from .. import _core, _lang
from .._core import Array, DType
from .._dtypes import NARROW_FLOATS, as_dtype, rank_of_kind
from .._lang import Traced
from .._types import DTypeLike, TracedValue

__all__ = ["Value", "Vec"]

# Type checkers take the result of an op such as `fu.exp(value)` for an Array.
ValueLike: TypeAlias = "Value | float | Array"
_Parts = TypeVar("_Parts", bound="Parts")
_BOOL, _INTEGER, _FLOAT = range(3)


class Parts:
    """Immutable traced scalars of one dtype, which a `Variable` can hold."""

    __slots__ = "_parts", "dtype"
    _parts: list[Traced]
    dtype: DType

    def __repr__(self) -> str:
        return f"{type(self).__name__}(traced, dtype={self.dtype})"


def made_of(kind: type[_Parts], parts: list[Traced], dtype: DType) -> _Parts:
    made = object.__new__(kind)
    made._parts, made.dtype = parts, dtype
    return made


def value_of(traced: Traced, dtype: DType = DType.int32) -> Value:
    return made_of(Value, [traced], dtype)


def _operators(op: str) -> tuple[Any, Any]:
    return (lambda a, b: apply(op, a, b)), (lambda b, a: apply(op, a, b))


class _Operand(Parts, TracedValue):
    __slots__ = ()
    __array_ufunc__ = None  # so that NumPy's scalars leave the work to these operators

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __eq__ = _operators("equal")[0]
    __ne__ = _operators("not_equal")[0]

    def __neg__(self) -> Self:
        return self._with("negative", self.dtype)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._with("abs", self.dtype)

    def __invert__(self) -> Self:
        return self._with("bit_not", self.dtype)

    def astype(self, dtype: DTypeLike, /) -> Self:
        """A float goes to an integer by truncating and saturating, and NaN gives 0."""
        return self._with("cast", real_dtype(dtype))

    def _with(self, op: str, dtype: DType) -> Self:
        return made_of(type(self), [_lang.apply(op, [x], dtype) for x in self._parts], dtype)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value is not known to Python's if, while, and, or, not, min and max; use "
            "fu.lang.when, fu.lang.loop_while, fu.where, &, |, ~, fu.minimum or fu.maximum"
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "a traced value is no array; it takes operators, elementwise ops and .astype"
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "a traced value is no Python number; use fu.lang.loop for range, a fu.lang.Local for "
            "a list, astype for int and float, and fu's functions for those of math"
        )


class Value(_Operand):
    """A traced scalar. Like a Python number it never changes; a `Variable` does."""

    __slots__ = ()

    def __init__(self, number: ValueLike = 0, dtype: DTypeLike = None) -> None:
        """By default an int is int32, and a float the default float."""
        given = as_value(number, None if dtype is None else real_dtype(dtype))
        self._parts, self.dtype = given._parts, given.dtype


class Vec(_Operand):
    """A few values that are loaded and stored together. Scalar ops work on each."""

    __slots__ = ()

    def __init__(self, values: Iterable[ValueLike], dtype: DTypeLike = None) -> None:
        given = list(values)
        if not given:
            raise ValueError("a Vec needs a value or more")
        self.dtype = common_dtype(given) if dtype is None else real_dtype(dtype)
        self._parts = [as_traced(x, self.dtype) for x in given]

    @staticmethod
    def full(value: ValueLike, dtype: DTypeLike = None, *, width: int | None = None) -> Vec:
        """The same value in every place. By default the launch chooses how many there are."""
        return Vec([Value(value, dtype)] * (_lang.launch_width() if width is None else width))

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, place: int) -> Value:
        return value_of(self._parts[place], self.dtype)

    def __iter__(self) -> Iterator[Value]:
        return (value_of(x, self.dtype) for x in self._parts)

    def sum(self) -> Value:
        return self._across("add")

    def prod(self) -> Value:
        return self._across("multiply")

    def min(self) -> Value:
        return self._across("minimum")

    def max(self) -> Value:
        return self._across("maximum")

    def all(self) -> Value:
        return self._across("logical_and")

    def any(self) -> Value:
        return self._across("logical_or")

    def _across(self, op: str) -> Value:
        return reduce(lambda a, b: apply(op, a, b), self)


def real_dtype(given: DTypeLike) -> DType:
    dtype = as_dtype(given)
    if rank_of_kind(dtype) > _FLOAT:
        raise TypeError(f"a traced value cannot be {dtype}; use the real and the imaginary part")
    return dtype


def _as_number(x: object) -> float:
    if isinstance(x, Array):
        x = _core.number_of(x)
        if x is None:
            raise TypeError(
                "an array is used inside a kernel or a function of scalars; pass it as an argument"
            )
    number = x.item() if isinstance(x, np.generic) else x
    if isinstance(number, int | float):
        return number
    remedy = "; use its .value" if hasattr(type(x), "value") else ""
    raise TypeError(f"a {type(x).__name__} is neither a traced scalar nor a real number{remedy}")


def dtype_for_number(number: float) -> DType:
    if isinstance(number, float):
        return _core.default_float()
    return DType.bool if isinstance(number, bool) else DType.int32


def dtype_for_argument(x: Array, beside: Iterable[Array]) -> DType:
    """An array's own. A number takes that of the first array of its kind, if there is one."""
    if _core.is_weak(x):
        kind = rank_of_kind(x.dtype)
        alike = (y.dtype for y in beside if rank_of_kind(y.dtype) == kind and not _core.is_weak(y))
        return real_dtype(next(alike, DType.int32 if kind == _INTEGER else x.dtype))
    return real_dtype(x.dtype)


def common_dtype(operands: Iterable[object]) -> DType:
    """That of the first traced operand, or else the one for the numbers."""
    numbers = []
    for x in operands:
        if isinstance(x, _Operand):
            return x.dtype
        numbers.append(_as_number(x))
    return max(map(dtype_for_number, numbers), key=rank_of_kind)


def as_value(x: object, dtype: DType | None = None) -> Value:
    """A number takes the dtype, and a traced value must have it."""
    if isinstance(x, Value):
        if dtype not in (None, x.dtype):
            raise TypeError(
                f"a traced {x.dtype} value is used where {dtype} is needed; traced values are "
                "never promoted, so convert one with astype"
            )
        return x
    number = _as_number(x)
    own = dtype_for_number(number)
    dtype = own if dtype is None else dtype
    if rank_of_kind(own) > rank_of_kind(dtype):
        raise TypeError(f"{number!r} does not go with {dtype} values; convert them with astype")
    if rank_of_kind(dtype) == _FLOAT and abs(number) >= 2**63:
        number = float(number)
    return value_of(_lang.constant(number, dtype), dtype)


def as_traced(x: object, dtype: DType | None = None) -> Traced:
    return as_value(x, dtype)._parts[0]


def parts_of(x: object, dtype: DType, width: int | None) -> list[Traced]:
    """As a scalar if the width is None. Else a scalar goes to each place."""
    if width is None or not isinstance(x, Vec):
        return [as_traced(x, dtype)] * (width or 1)
    if len(x) != width:
        raise TypeError(f"a Vec of {len(x)} values is used where {width} are needed")
    return [as_traced(each, dtype) for each in x]


def is_integer(x: object) -> bool:
    return isinstance(x, _Operand) and rank_of_kind(x.dtype) == _INTEGER


def _basic(op: str, rule: str, operands: tuple[object, ...]) -> _Operand:
    """One op of the IR, by a typing rule of <fusile/lang/op.hpp>."""
    conditions = operands[:1] if op == "select" else ()
    values = operands[len(conditions) :]
    dtype = common_dtype(values)
    if rule == "rounding" and rank_of_kind(dtype) != _FLOAT:
        op = "cast"
    mixes = rule in ("shift", "comparison") and all(map(is_integer, values))
    dtypes = [DType.bool] * len(conditions) + [
        common_dtype([x]) if mixes else dtype for x in values
    ]
    width = next((len(x) for x in operands if isinstance(x, Vec)), None)
    result = DType.bool if rule in ("test", "float_test", "comparison") else dtype
    places = zip(
        *(parts_of(x, y, width) for x, y in zip(operands, dtypes, strict=True)), strict=True
    )
    parts = [_lang.apply(op, list(scalars), result) for scalars in places]
    return made_of(Value, parts, result) if width is None else made_of(Vec, parts, result)


def truth(x: object) -> Any:
    return x.astype(DType.bool) if isinstance(x, _Operand) else bool(_as_number(x))


def _power(base: Any, exponent: Any) -> Any:
    is_float = rank_of_kind(common_dtype([base, exponent])) == _FLOAT
    if is_float and isinstance(exponent, int | float) and exponent == 2:  # as for arrays
        return base * base
    return _basic("pow" if is_float else "integer_power", "same", (base, exponent))


def _scaled(x: Any, factor: float) -> Any:
    wide = x.astype(DType.float32) if x.dtype in NARROW_FLOATS else x
    return (wide * factor).astype(x.dtype)


# Each op that is one of the IR's, with its name there and its typing rule.
_BASIC = {name: (name, rule) for name, rule in _lang.typing_rules().items()} | {
    "abs": ("abs", "same"),
    "round": ("rint", "rounding"),
    "bitwise_and": ("bit_and", "same"),
    "bitwise_or": ("bit_or", "same"),
    "bitwise_xor": ("bit_xor", "same"),
    "bitwise_invert": ("bit_not", "same"),
    "bitwise_left_shift": ("shift_left", "shift"),
    "bitwise_right_shift": ("shift_right", "shift"),
}
# As in <fusile/lang/scalar_ops.hpp>.
_COMPOSITE: dict[str, Callable[..., Any]] = {
    "astype": _Operand.astype,
    "bitcast": lambda x, dtype: x._with("bitcast", real_dtype(dtype)),
    "where": lambda test, a, b: _basic("select", "same", (truth(test), a, b)),
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "pow": _power,
    "clip": lambda x, low, high: apply("minimum", apply("maximum", x, low), high),
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    "isfinite": lambda x: ~(apply("isnan", x) | apply("isinf", x)),
    "logical_not": lambda x: ~truth(x),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: truth(a) ^ truth(b),
    "degrees": lambda x: _scaled(x, 180 / math.pi),
    "radians": lambda x: _scaled(x, math.pi / 180),
}


def apply(name: str, /, *operands: object, **options: object) -> Any:
    """What an op of `fusile` does if it is given a traced value."""
    if name in _BASIC:
        op, rule = _BASIC[name]
        return _basic(op, rule, operands)
    if name in _COMPOSITE:
        return _COMPOSITE[name](*operands, **options)
    remedy = f"use the method .{name}() of a Vec" if hasattr(Vec, name) else "call it on arrays"
    raise TypeError(f"{name} does not take traced values; {remedy}")


_lang.install(_Operand, apply)
