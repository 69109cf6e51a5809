"""Ball arithmetic: each element is a midpoint, and a radius within which a right result must lie.

Midpoints are NumPy's results in long double. Each op carries its operands' radii through, and adds
the rounding error that docs/numerics.md allows it. An exact op on exact operands has radius 0.
"""

import itertools
import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from remote import COMPLEXES, is_inexact, part_of, widen

float32 = np.dtype("f")


class UnsuitableError(Exception):
    """These operands leave the result in doubt, or make a poor test."""


def working(dtype):
    """The dtype in which a composite computes."""
    return dtype if is_inexact(dtype) and dtype.itemsize >= 4 else float32


def as_float(dtype):
    return dtype if is_inexact(dtype) else float32


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def extended(array):
    return np.asarray(widen(array), np.clongdouble if np.iscomplexobj(array) else np.longdouble)


def round_to(values, dtype):
    """In one step. NumPy's casts to the 16-bit floats take two."""
    if dtype in COMPLEXES:
        return extended(np.asarray(values).astype(dtype))
    info = ml_dtypes.finfo(dtype)
    values = extended(np.asarray(values))
    place = np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant
    rounded = np.ldexp(np.rint(np.ldexp(values, -place)), place)
    return np.where(abs(rounded) > float(info.max), np.inf, rounded)


def distance(a, b):
    """Of complex numbers, the greater of their parts'."""
    return np.maximum(abs(a.real - b.real), abs(a.imag - b.imag))


def replace(tree, kind, function):
    """Applies the function to each leaf of this kind, in lists, tuples and dicts."""
    if isinstance(tree, dict):
        return {key: replace(item, kind, function) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(replace(item, kind, function) for item in tree)
    return function(tree) if isinstance(tree, kind) else tree


def leaves(tree, kind):
    found = []
    replace(tree, kind, found.append)
    return found


@dataclass(eq=False)
class Ball:
    dtype: np.dtype
    mid: np.ndarray  # integers and bools keep their dtype
    radius: np.ndarray = 0

    def __post_init__(self):
        mid = np.asarray(self.mid)
        self.mid = extended(mid) if is_inexact(self.dtype) else mid.astype(self.dtype)
        self.radius = np.broadcast_to(np.asarray(self.radius, np.longdouble), mid.shape)
        self.shape, self.ndim, self.size = mid.shape, mid.ndim, mid.size
        self.is_exact = not self.radius.any()

    def corners(self):
        if self.is_exact:
            return [self.mid]
        directions = (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j) if self.dtype in COMPLEXES else (1, -1)
        return [self.mid + direction * self.radius for direction in directions]

    def reach(self):
        """The radius of a disc that holds the ball, which is a square for a complex number."""
        return self.radius * (1.5 if self.dtype in COMPLEXES else 1)

    def is_whole(self):
        return self.is_exact and np.array_equal(self.mid, np.rint(self.mid))

    def grown(self, error):
        """The least normal number is added too, since anything less may be flushed to zero."""
        least = float(ml_dtypes.finfo(working(self.dtype)).smallest_normal)
        return Ball(self.dtype, self.mid, self.radius + error + least)

    def with_ulps(self, ulps):
        return self.grown(ulps * epsilon(self.dtype) * (abs(self.mid) + self.reach()))

    def to(self, dtype):
        """Correctly rounded to a float or a complex dtype."""
        return through(dtype, lambda x: round_to(x, dtype), self)

    def wide(self):
        if is_inexact(self.dtype):
            return Ball(working(self.dtype), self.mid, self.radius)
        converted = Ball(float32, self.mid)
        return converted if np.all(abs(converted.mid) <= 2**24) else converted.with_ulps(1)

    def moved(self, function, *arguments, **options):
        return through(self.dtype, function, self, *arguments, **options)

    def apply(self, function, ulps=8):
        return self.moved(function).with_ulps(ulps)

    def sum(self, axes=None, keepdims=False):
        terms = self.size // np.sum(self.radius, axes).size
        return polynomial(lambda x: x.sum(axes, keepdims=keepdims), self, roundings=of_sum(terms))

    def mean(self, axes=None, keepdims=False):
        total = self.sum(axes, keepdims)
        return total / (self.size // total.size)

    def like(self, other):
        """A number is rounded to this dtype."""
        return other if isinstance(other, Ball) else Ball(self.dtype, other).to(self.dtype)

    def __add__(self, other):
        return polynomial(np.add, self, self.like(other), roundings=1)

    def __sub__(self, other):
        return polynomial(np.subtract, self, self.like(other), roundings=1, majorant=np.add)

    def __mul__(self, other):
        return polynomial(np.multiply, self, self.like(other), roundings=1)

    def __matmul__(self, other):
        return polynomial(np.matmul, self, other, roundings=of_product(self.shape[-1]))

    def __truediv__(self, other):
        other = self.like(other)
        if np.any(abs(other.mid) <= 2 * other.reach()):
            raise UnsuitableError
        return through(self.dtype, np.divide, self, other).with_ulps(4)


def through(dtype, function, *arguments, **options):
    """The ball of a function that works on each element alone, or that rises with its operands.

    Such a function is farthest from its value at the midpoints when each operand is at a corner.
    """

    def at(points):
        remaining = iter(points)
        given, named = replace((arguments, options), Ball, lambda _: next(remaining))
        return np.asarray(function(*given, **named))

    balls = leaves((arguments, options), Ball)
    result = Ball(dtype, at(ball.mid for ball in balls))
    if all(ball.is_exact for ball in balls):
        return result
    others = [at(points) for points in itertools.product(*(ball.corners() for ball in balls))]
    if is_inexact(dtype):
        return Ball(dtype, result.mid, np.max([distance(x, result.mid) for x in others], 0))
    if any(np.any(other != result.mid) for other in others):
        raise UnsuitableError
    return result


def polynomial(function, *balls, roundings, majorant=None, may_be_exact=True):
    """The ball of sums of products, in the operands' dtype.

    The majorant is the same function with each term taken as positive. Each element's error is a
    number of roundings of its own majorant. Small whole numbers give an exact result in any order.
    """
    dtype = balls[0].dtype
    mid = function(*(ball.mid for ball in balls))
    if not is_inexact(dtype):
        return Ball(dtype, mid)
    majorant = majorant or function
    most = majorant(*(abs(ball.mid) + ball.reach() for ball in balls))
    if all(ball.is_exact for ball in balls):
        is_small = may_be_exact and np.all(most * epsilon(dtype) <= 1)
        if is_small and all(ball.is_whole() for ball in balls):
            return Ball(dtype, mid)
        carried = 0
    else:
        carried = most - majorant(*(abs(ball.mid) for ball in balls))
    unit = epsilon(dtype) * (1.5 if dtype in COMPLEXES else 0.5)
    # Long double's own rounding is an eleventh bit of float64's.
    return Ball(dtype, mid, carried).grown((roundings + 2**-8) * unit * most)


def of_sum(terms):
    """The roundings of a pairwise sum of short runs."""
    return min(terms, 64 + math.log2(terms))


def of_product(depth):
    """Those of a matrix product, which libraries sum in long runs. Tensor cores truncate."""
    return 2 * min(depth + 1, 32 + 2 * math.sqrt(depth))


def composite(function, *balls):
    """Computed in the working dtype, and rounded once."""
    result = function(*(ball.wide() for ball in balls))
    dtype = as_float(balls[0].dtype)
    return result.to(dtype if result.dtype in COMPLEXES else part_of(dtype))
