"""Recipes for the ops on each element."""

import math

import numpy as np
import scipy.special
from remote import COMPLEXES, INTEGERS, is_inexact, part_of

from .balls import Ball, as_float, composite, epsilon, through, working
from .writer import ANY, BOOL, FLOAT, FULL_FLOAT, INTEGER, NUMBER, REAL, recipe, require

BOOLEAN = np.dtype(bool)
MODERATE = -40, 40


def pair(d, dtype, **demands):
    """In either order. One may be a number."""
    a = d.operand(dtype, **demands)
    b = 1 + d.below(7) if dtype != np.bool_ and d.chance(0.2) else d.partner(a, **demands)
    return (a, b) if d.chance() else (b, a)


def exact_pair(d, dtype, **demands):
    a = d.exact(d.operand(dtype, **demands))
    return a, d.exact(d.partner(a, **demands))


@recipe("astype", ANY)
def converted(d, op, dtype):
    x, other = d.operand(dtype), d.dtype(ANY)
    require(other != dtype)
    return d.cast(x, other)


@recipe("bitcast", REAL)
def reinterpreted(d, op, dtype):
    x = d.exact(d.nonzero(d.operand(dtype)))
    word = np.dtype(f"{'i' if dtype.kind == 'u' else 'u'}{dtype.itemsize}")
    bits = d.call(op, Ball(word, x.mid.astype(dtype).view(word)), x, word)
    return bits, d.call(op, x, bits, dtype)


@recipe("where", ANY)
def chosen(d, op, dtype):
    a = d.operand(dtype)
    arguments = d.exact(d.partner(a, d.dtype(BOOL * 4 + ANY))), a, d.partner(a)
    return d.call(op, through(dtype, np.where, *arguments), *arguments)


# Arithmetic


@recipe("add multiply", ANY)
@recipe("subtract", NUMBER)
def combined(d, op, dtype):
    majorant = np.multiply if op == "multiply" else np.add
    return d.arithmetic(op, getattr(np, op), *pair(d, dtype), majorant=majorant)


@recipe("square", NUMBER)
def squared(d, op, dtype):
    return d.arithmetic(op, np.square, d.operand(dtype), majorant=np.square)


@recipe("fma", NUMBER)
def fused(d, op, dtype):
    a = d.operand(dtype)
    operands = a, d.partner(a), d.partner(a)
    return d.call(op, composite(lambda x, y, z: x * y + z, *operands), *operands)


@recipe("divide reciprocal", NUMBER)
def divided(d, op, dtype):
    b = d.nonzero(d.operand(dtype))
    operands = [d.partner(b), b] if op == "divide" else [b]
    if is_inexact(dtype):
        return d.arithmetic(op, getattr(np, op), *operands)
    dividend = operands[0] if op == "divide" else Ball(dtype, 1)
    return d.call(op, composite(Ball.__truediv__, dividend, b), *operands)


def truncated_quotient(a, b):
    return (a - np.fmod(a, b)) // b if a.dtype in INTEGERS else np.rint((a - np.fmod(a, b)) / b)


@recipe("floor_divide remainder quotient fmod", REAL)
def divided_whole(d, op, dtype):
    a, b = exact_pair(d, dtype)
    if is_inexact(dtype):
        b = d.nonzero(b)
        require(np.all(abs(a.mid / b.mid) < 2**20))
    return d.arithmetic(op, truncated_quotient if op == "quotient" else getattr(np, op), a, b)


# Ops that do not round


def round_away(x):
    return np.trunc(x + np.copysign(0.5, x)) if x.dtype.kind == "f" else x


def rint(x):
    return x if x.dtype in INTEGERS else np.rint(x)


UNARY = {"round": rint, "rint": rint, "round_away": round_away, "relu": lambda x: x * (x > 0)}


@recipe("negative positive conj round rint", NUMBER)
@recipe("floor ceil trunc round_away", REAL)
@recipe("relu", BOOL + REAL)
def mapped(d, op, dtype):
    return d.move(op, UNARY.get(op) or getattr(np, op), d.operand(dtype))


@recipe("real imag abs sign", NUMBER)
def measured(d, op, dtype):
    x = d.nonzero(d.operand(dtype)) if op == "sign" and dtype in COMPLEXES else d.operand(dtype)
    result = through(dtype if op == "sign" else part_of(dtype), getattr(np, op), x)
    is_rounded = dtype in COMPLEXES and op in ("abs", "sign")
    return d.call(op, result.with_ulps(8) if is_rounded else result, x)


@recipe("complex", FULL_FLOAT)
def joined(d, op, dtype):
    a = d.operand(dtype)
    b = d.partner(a)
    return d.call(op, through(np.result_type(dtype, "F"), lambda x, y: x + 1j * y, a, b), a, b)


@recipe("minimum maximum fmin fmax", BOOL + REAL)
def ordered(d, op, dtype):
    return d.move(op, getattr(np, op), *pair(d, dtype))


@recipe("clip", BOOL + REAL)
def clipped(d, op, dtype):
    x = d.operand(dtype)
    bounds = d.partner(x), d.partner(x)
    return d.move(op, lambda v, low, high: np.minimum(np.maximum(v, low), high), x, *bounds)


@recipe("copysign nextafter", FLOAT)
def steered(d, op, dtype):
    a, b = (d.nonzero(x) for x in exact_pair(d, dtype))
    return d.move(op, lambda x, y: getattr(np, op)(x.astype(dtype), y.astype(dtype)), a, b)


# Tests


@recipe("less less_equal greater greater_equal", BOOL + REAL)
def compared(d, op, dtype):
    operands = pair(d, dtype)
    return d.call(op, through(BOOLEAN, getattr(np, op), *operands), *operands)


@recipe("equal not_equal logical_and logical_or logical_xor", ANY)
def matched(d, op, dtype):
    operands = exact_pair(d, dtype)
    return d.call(op, through(BOOLEAN, getattr(np, op), *operands), *operands)


@recipe("isnan isinf isfinite logical_not", ANY)
@recipe("signbit", REAL)
def tested(d, op, dtype):
    x = d.exact(d.operand(dtype))
    x = d.nonzero(x) if op == "signbit" else x
    return d.call(op, through(BOOLEAN, getattr(np, op), x), x)


# Bits


@recipe("bitwise_and bitwise_or bitwise_xor", BOOL + INTEGER)
def masked(d, op, dtype):
    return d.move(op, getattr(np, op), *pair(d, dtype))


@recipe("bitwise_invert", BOOL + INTEGER)
def inverted(d, op, dtype):
    return d.move(op, np.invert, d.operand(dtype))


@recipe("bitwise_left_shift bitwise_right_shift", INTEGER)
def shifted(d, op, dtype):
    x = d.operand(dtype)
    return d.move(op, getattr(np, op), x, d.partner(x, within=(-2, 8 * dtype.itemsize + 2)))


OF_WORDS = {
    "popcount": lambda width, x: (x % 2**width).bit_count(),
    "count_leading_zeros": lambda width, x: width - (x % 2**width).bit_length(),
    "count_trailing_zeros": lambda width, x: (x & -x).bit_length() - 1 if x else width,
    "mul_hi": lambda width, x, y: x * y >> width,
}


@recipe(OF_WORDS, INTEGER)
def counted(d, op, dtype):
    operands = exact_pair(d, dtype) if op == "mul_hi" else [d.operand(dtype)]
    function = np.frompyfunc(OF_WORDS[op], 1 + len(operands), 1)
    return d.move(op, lambda *x: function(8 * dtype.itemsize, *x), *operands)


# Math functions


def in_doubles(function):
    return lambda x: np.vectorize(function, "d")(x.astype("d"))


POSITIVE, UNIT, WAVES = (1 / 64, 64), (-0.96, 0.96), (-9, 9)
# With a range that keeps clear of poles and of overflow.
FUNCTIONS = {
    **dict.fromkeys(["sqrt", "log", "log2", "log10", "log1p"], POSITIVE),
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh", "sin", "cos"], WAVES),
    **dict.fromkeys(["asin", "acos", "atanh", "atan", "tan", "tanh"], UNIT),
    "exp10": (-4, 4),
    "asinh": MODERATE,
    "acosh": (1.0625, 64),
    "rsqrt": POSITIVE,
}
REAL_FUNCTIONS = {
    **dict.fromkeys(["cbrt", "degrees", "radians", "sigmoid"], MODERATE),
    **dict.fromkeys(["erf", "erfc"], (-4, 4)),
    "erfinv": UNIT,
}
BEYOND_NUMPY = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: 10**x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": in_doubles(math.erf),
    "erfc": in_doubles(math.erfc),
    "erfinv": lambda x: scipy.special.erfinv(x.astype("d")),
    "rhypot": lambda a, b: 1 / np.hypot(a, b),
}


def ulps(d, op, dtype):
    """Those of docs/numerics.md. The error functions' reference has only float64."""
    if dtype in COMPLEXES or (op.startswith("erf") and dtype == np.float64):
        return 16 + 4 * (op == "erfc")
    return 4 if d.limits.is_ieee else 16 if op.startswith("pow") else 8


def approximated(d, op, function, *operands):
    dtype = operands[0].dtype
    wide = (x.wide() for x in operands)
    return through(working(dtype), function, *wide).with_ulps(ulps(d, op, dtype))


@recipe(FUNCTIONS, NUMBER)
@recipe(REAL_FUNCTIONS, REAL)
def function_of_one(d, op, dtype):
    within = (FUNCTIONS | REAL_FUNCTIONS)[op]
    is_unbounded = op in ("sin", "cos", "tanh", "atan") and dtype not in COMPLEXES
    x = d.operand(dtype, within=MODERATE if is_unbounded else within)
    result = approximated(d, op, BEYOND_NUMPY.get(op) or getattr(np, op), x)
    return d.call(op, result.to(as_float(dtype)), x)


@recipe("atan2 hypot rhypot logaddexp", REAL)
def function_of_two(d, op, dtype):
    a = d.nonzero(d.operand(dtype, within=MODERATE))
    b = d.partner(a, within=MODERATE)
    result = approximated(d, op, BEYOND_NUMPY.get(op) or getattr(np, op), a, b)
    if op == "logaddexp":  # its sum can cancel
        greater = abs(np.maximum(a.wide().mid, b.wide().mid))
        result = result.grown(4 * epsilon(result.dtype) * np.maximum(greater, 1))
    return d.call(op, result.to(as_float(dtype)), a, b)


@recipe("pow powi", NUMBER)
def raised(d, op, dtype):
    if dtype in INTEGERS:
        base = d.operand(dtype)
        return d.move(op, np.power, base, d.partner(base, within=(0, 9)))
    base = d.operand(dtype, within=(0.25, 4))
    exponent = d.partner(base, d.dtype(INTEGER) if op == "powi" else dtype, within=(-3, 3))
    result = approximated(d, op, np.power, base, exponent)
    if dtype in COMPLEXES:  # the rounding of `exponent * log(base)` is magnified
        result = result.with_ulps(4 * abs(exponent.mid * np.log(base.mid)))
    return d.call(op, result.to(dtype), base, exponent)
