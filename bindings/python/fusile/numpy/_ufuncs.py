"""NumPy's universal functions. Most are the library's op of the same name."""

import math
from typing import Any

import fusile as fu

from .._core import Array, call
from ._array import ArrayLike, Out, arrays, cast, promoted
from ._ufunc import ufunc

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "conj", "conjugate", "copysign", "cos",
    "cosh", "deg2rad", "degrees", "divide", "divmod", "equal", "exp", "exp2", "expm1", "fabs",
    "float_power", "floor", "floor_divide", "fmax", "fmin", "fmod", "frexp", "gcd", "greater",
    "greater_equal", "heaviside", "hypot", "invert", "isfinite", "isinf", "isnan", "lcm", "ldexp",
    "left_shift", "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2",
    "logical_and", "logical_not", "logical_or", "logical_xor", "matmul", "matvec", "maximum",
    "minimum", "mod", "modf", "multiply", "negative", "nextafter", "not_equal", "positive", "pow",
    "power", "rad2deg", "radians", "reciprocal", "remainder", "right_shift", "rint", "sign",
    "signbit", "sin", "sinh", "spacing", "sqrt", "square", "subtract", "tan", "tanh",
    "true_divide", "trunc", "vecdot", "vecmat",
]  # fmt: skip


class _Comparison(ufunc):
    """The library has no order of complex numbers, and no dtype for both int64 and uint64."""

    def __init__(self, name: str) -> None:
        super().__init__(name, self._compare, takes_numbers=True)

    def _compare(self, a: Any, b: Any) -> Array:
        try:
            return call(self.__name__, a, b)
        except TypeError:
            kinds = {x.dtype.kind for x in arrays(a, b)}
            if "c" not in kinds and kinds != {"i", "u"}:
                raise
        if "c" in kinds:
            a, b = promoted(a, b)
            by_real = call(self.__name__, a.real, b.real) & ~(fu.isnan(a) | fu.isnan(b))
            return fu.where(a.real == b.real, call(self.__name__, a.imag, b.imag), by_real)
        by_sign = call(self.__name__, a < 0, b < 0)
        if self.__name__ not in ("equal", "not_equal"):
            by_sign = ~by_sign
        by_size = call(self.__name__, a.astype(fu.uint64), b.astype(fu.uint64))
        return fu.where((a < 0) | (b < 0), by_sign, by_size)


def _extreme(name: str, wins: ufunc) -> ufunc:
    def compute(a: Any, b: Any) -> Array:
        if not any(isinstance(x, Array) and x.dtype.kind == "c" for x in (a, b)):
            return call(name, a, b)
        a, b = promoted(a, b)
        return fu.where(wins(a, b) | fu.isnan(b if name.startswith("f") else a), a, b)

    return ufunc(name, compute, takes_numbers=True)


# Up to these, a power is a product. A real one then stays within the 4 ULP of `pow`, and NumPy
# multiplies complex numbers too.
_MOST_FACTORS = {"f": 4, "c": 99}


def _product_of(base: Array, count: int) -> Array:
    if count == 1:
        return fu.positive(base)
    half = base if count < 4 else _product_of(base, count // 2)
    return half * half * base if count % 2 else half * half


def _power(base: Any, exponent: Any) -> Array:
    if type(exponent) in (int, float) and exponent != 0:
        dtype = base.dtype
        if dtype.kind in "iu" and exponent < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
        if exponent == 0.5:
            return fu.sqrt(base)
        if exponent % 1 == 0 and math.fabs(exponent) <= _MOST_FACTORS.get(dtype.kind, 0):
            product = _product_of(base, int(math.fabs(exponent)))
            return product if exponent > 0 else 1 / product
    return call("pow", base, exponent)


def _floor_divide(a: Any, b: Any) -> Array:
    """NumPy and the array API differ where an operand is infinite."""
    quotient = call("floor_divide", a, b)
    if quotient.dtype.kind != "f":
        return quotient
    a, b = promoted(a, b)
    quotient = fu.where(fu.isinf(b) & (a * b < 0), -1, quotient)
    return fu.where(fu.isinf(a) & (b != 0), math.nan, quotient)


def _gcd(a: Array, b: Array) -> Array:
    def step(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        return fu.where(pair[1] == 0, *pair), pair[0] % pair[1]

    start = tuple(map(fu.abs, fu.broadcast_arrays(a, b)))
    return fu.abs(fu.while_loop(lambda pair: fu.any(pair[1] != 0), step, start)[0])


def _power_of_two(exponent: Array) -> Array:
    return fu.bitcast((exponent + 1023) << 52, fu.float64)


def _ldexp(x: Array, exponent: Array) -> Array:
    # In three factors, since no one float64 takes the least subnormal to the greatest number.
    whole = fu.clip(exponent.astype(fu.int64), -2200, 2200)
    third = fu.quotient(whole, 3)
    factor = _power_of_two(third)
    return cast(x.astype(fu.float64) * factor * factor * _power_of_two(whole - 2 * third), x.dtype)


def _frexp(x: Array) -> tuple[Array, Array]:
    wide = x.astype(fu.float64)
    is_subnormal = fu.abs(wide) < 2.0**-1022
    bits = fu.bitcast(fu.where(is_subnormal, wide * 2.0**54, wide), fu.int64)
    exponent = ((bits >> 52) & 0x7FF) - 1022 - is_subnormal * 54
    exponent = fu.where(fu.isfinite(x) & (x != 0), exponent, 0)
    return _ldexp(x, -exponent), exponent.astype(fu.int32)


def _modf(x: Array) -> tuple[Array, Array]:
    return fu.copysign(fu.where(fu.isinf(x), 0, x - fu.trunc(x)), x), fu.trunc(x)


def _spacing(x: Array) -> Array:
    away = fu.where((x < 0) & (x.dtype.itemsize > 2), -fu.full_like(x, math.inf), math.inf)
    return fu.nextafter(x, away) - x


def _reciprocal(x: Array) -> Array:
    return fu.quotient(1, x) if x.dtype.kind in "iu" else fu.reciprocal(x)


def _logaddexp2(a: Array, b: Array) -> Array:
    gap = fu.where(a == b, 0, -fu.abs(a - b))
    return fu.maximum(a, b) + fu.log1p(fu.exp2(gap)) * math.log2(math.e)


def _heaviside(x: Array, at_zero: Array) -> Array:
    return fu.where(x == 0, at_zero, fu.maximum(fu.sign(x), 0))


class _VectorDot(ufunc):
    def __call__(self, *arguments: ArrayLike, out: Out = None, axis: int = -1, **rest: Any) -> Any:
        operands = [fu.moveaxis(x, axis, -1) for x in arrays(*arguments[:2])]
        return super().__call__(*operands, *arguments[2:], out=out, **rest)


equal, not_equal = _Comparison("equal"), _Comparison("not_equal")
less, less_equal = _Comparison("less"), _Comparison("less_equal")
greater, greater_equal = _Comparison("greater"), _Comparison("greater_equal")
maximum, minimum = _extreme("maximum", greater_equal), _extreme("minimum", less_equal)
fmax, fmin = _extreme("fmax", greater_equal), _extreme("fmin", less_equal)
logical_and, logical_or = ufunc("logical_and"), ufunc("logical_or")
logical_xor, logical_not = ufunc("logical_xor"), ufunc("logical_not")
isfinite, isinf, isnan = ufunc("isfinite"), ufunc("isinf"), ufunc("isnan")

add, subtract, multiply = ufunc("add"), ufunc("subtract"), ufunc("multiply")
divide = true_divide = ufunc("divide")
floor_divide, fmod = ufunc("floor_divide", _floor_divide, takes_numbers=True), ufunc("fmod")
remainder = mod = ufunc("remainder")
divmod = ufunc("divmod", lambda a, b: (a // b, a % b))
power = pow = ufunc("power", _power, takes_numbers=True)
float_power = ufunc("float_power", "pow")
negative, positive, sign = ufunc("negative"), ufunc("positive"), ufunc("sign")
absolute = abs = ufunc("absolute", "abs")
fabs, square = ufunc("fabs", "abs"), ufunc("square")
reciprocal = ufunc("reciprocal", _reciprocal)
conjugate = conj = ufunc("conjugate", "conj")
heaviside = ufunc("heaviside", _heaviside)
gcd = ufunc("gcd", _gcd)
lcm = ufunc("lcm", lambda a, b: fu.abs(a) // _gcd(a, b) * fu.abs(b))

floor, ceil, trunc, rint = ufunc("floor"), ufunc("ceil"), ufunc("trunc"), ufunc("rint")
signbit, copysign, nextafter = ufunc("signbit"), ufunc("copysign"), ufunc("nextafter")
frexp, ldexp = ufunc("frexp", _frexp), ufunc("ldexp", _ldexp)
modf, spacing = ufunc("modf", _modf), ufunc("spacing", _spacing)

sqrt, cbrt, hypot = ufunc("sqrt"), ufunc("cbrt"), ufunc("hypot")
exp, exp2, expm1 = ufunc("exp"), ufunc("exp2"), ufunc("expm1")
log, log2, log10, log1p = ufunc("log"), ufunc("log2"), ufunc("log10"), ufunc("log1p")
logaddexp, logaddexp2 = ufunc("logaddexp"), ufunc("logaddexp2", _logaddexp2)
sin, cos, tan = ufunc("sin"), ufunc("cos"), ufunc("tan")
sinh, cosh, tanh = ufunc("sinh"), ufunc("cosh"), ufunc("tanh")
arcsin = asin = ufunc("arcsin", "asin")
arccos = acos = ufunc("arccos", "acos")
arctan = atan = ufunc("arctan", "atan")
arctan2 = atan2 = ufunc("arctan2", "atan2")
arcsinh = asinh = ufunc("arcsinh", "asinh")
arccosh = acosh = ufunc("arccosh", "acosh")
arctanh = atanh = ufunc("arctanh", "atanh")
degrees, rad2deg = ufunc("degrees"), ufunc("rad2deg", "degrees")
radians, deg2rad = ufunc("radians"), ufunc("deg2rad", "radians")

bitwise_and, bitwise_or = ufunc("bitwise_and"), ufunc("bitwise_or")
bitwise_xor = ufunc("bitwise_xor")
invert = bitwise_not = bitwise_invert = ufunc("invert", "bitwise_invert")
left_shift = bitwise_left_shift = ufunc("left_shift", "bitwise_left_shift")
right_shift = bitwise_right_shift = ufunc("right_shift", "bitwise_right_shift")
bitwise_count = ufunc("bitwise_count", lambda x: fu.popcount(fu.abs(x)).astype(fu.uint8))

matmul = ufunc("matmul", fu.matmul)
vecdot = _VectorDot("vecdot", lambda a, b: cast(fu.vecdot(a, b), a.dtype))
matvec = ufunc("matvec", lambda a, x: fu.matmul(a, x[..., None])[..., 0])
vecmat = ufunc("vecmat", lambda x, a: fu.matmul(x.conj()[..., None, :], a)[..., 0, :])
