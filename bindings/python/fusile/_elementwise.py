"""Ops on each element by itself."""

from typing import TypeGuard

from . import _core
from ._array import Array
from ._core import call, elementwise
from ._dtypes import iinfo, isdtype
from ._types import DTypeLike, Operand
from ._wrapping import binary, unary

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitcast",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "clip",
    "complex",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "count_leading_zeros",
    "count_trailing_zeros",
    "degrees",
    "divide",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "fma",
    "fmax",
    "fmin",
    "fmod",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mul_hi",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "popcount",
    "positive",
    "pow",
    "powi",
    "quotient",
    "radians",
    "real",
    "reciprocal",
    "relu",
    "remainder",
    "rhypot",
    "rint",
    "round",
    "round_away",
    "rsqrt",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
]  # fmt: skip

abs = unary("abs")
acos = unary("acos")
acosh = unary("acosh")
asin = unary("asin")
asinh = unary("asinh")
atan = unary("atan")
atanh = unary("atanh")
bitwise_invert = unary("bitwise_invert")
cbrt = unary("cbrt")
ceil = unary("ceil")
conj = unary("conj")
cos = unary("cos")
cosh = unary("cosh")
count_leading_zeros = unary("count_leading_zeros")
count_trailing_zeros = unary("count_trailing_zeros")
degrees = unary("degrees")
erf = unary("erf")
erfc = unary("erfc")
erfinv = unary("erfinv")
exp = unary("exp")
exp2 = unary("exp2")
expm1 = unary("expm1")
floor = unary("floor")
isfinite = unary("isfinite")
isinf = unary("isinf")
isnan = unary("isnan")
log = unary("log")
log10 = unary("log10")
log1p = unary("log1p")
log2 = unary("log2")
logical_not = unary("logical_not")
negative = unary("negative")
popcount = unary("popcount")
positive = unary("positive")
radians = unary("radians")
reciprocal = unary("reciprocal")
relu = unary("relu")
rint = unary("rint")
round = unary("round")
round_away = unary("round_away")
rsqrt = unary("rsqrt")
sigmoid = unary("sigmoid")
sign = unary("sign")
signbit = unary("signbit")
sin = unary("sin")
sinh = unary("sinh")
sqrt = unary("sqrt")
square = unary("square")
tan = unary("tan")
tanh = unary("tanh")
trunc = unary("trunc")

add = binary("add")
atan2 = binary("atan2")
bitwise_and = binary("bitwise_and")
bitwise_left_shift = binary("bitwise_left_shift")
bitwise_or = binary("bitwise_or")
bitwise_right_shift = binary("bitwise_right_shift")
bitwise_xor = binary("bitwise_xor")
complex = binary("complex")
copysign = binary("copysign")
divide = binary("divide")
equal = binary("equal")
floor_divide = binary("floor_divide")
fmax = binary("fmax")
fmin = binary("fmin")
fmod = binary("fmod")
greater = binary("greater")
greater_equal = binary("greater_equal")
hypot = binary("hypot")
less = binary("less")
less_equal = binary("less_equal")
logaddexp = binary("logaddexp")
logical_and = binary("logical_and")
logical_or = binary("logical_or")
logical_xor = binary("logical_xor")
maximum = binary("maximum")
minimum = binary("minimum")
mul_hi = binary("mul_hi")
multiply = binary("multiply")
nextafter = binary("nextafter")
not_equal = binary("not_equal")
pow = binary("pow")
powi = binary("powi")
quotient = binary("quotient")
remainder = binary("remainder")
rhypot = binary("rhypot")
subtract = binary("subtract")


def _is_complex_array(x: Operand) -> TypeGuard[Array]:
    return isinstance(x, Array) and isdtype(x.dtype, "complex floating") and not _core.is_weak(x)


def real(x: Operand, /) -> Array:
    """A view."""
    if _is_complex_array(x):
        return _core.part_view(x, False)
    return x if isinstance(x, Array) and not _core.is_weak(x) else elementwise("real", x)


def imag(x: Operand, /) -> Array:
    """A view, of a complex array."""
    return _core.part_view(x, True) if _is_complex_array(x) else elementwise("imag", x)


def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array:
    return elementwise("where", condition, x1, x2)


def fma(x1: Operand, x2: Operand, x3: Operand, /) -> Array:
    """`x1 * x2 + x3`, rounded once."""
    return elementwise("fma", x1, x2, x3)


def bitcast(x: Array, dtype: DTypeLike, /) -> Array:
    return call("bitcast", x, dtype)


def clip(x: Array, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    if isdtype(x.dtype, "integral"):
        limits = iinfo(x)
        min = None if isinstance(min, int) and min < limits.min else min
        max = None if isinstance(max, int) and max > limits.max else max
    if min is None:
        return positive(x) if max is None else minimum(x, max)
    return maximum(x, min) if max is None else elementwise("clip", x, min, max)
