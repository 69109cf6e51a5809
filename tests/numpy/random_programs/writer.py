"""Draws a program's steps, and keeps the ball of each value."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
from remote import COMPLEXES, DTYPES, FLOATS, INTEGERS, is_inexact, part_of
from samples import normal, random_bits, small_integers

from .balls import Ball, UnsuitableError, leaves, polynomial, round_to, through
from .program import Program, Step, Value

# Kinds of dtype, which take different paths through the library.
BOOL = [DTYPES[:1]]
INTEGER = [INTEGERS]
FULL_FLOAT = [FLOATS[2:]]
FLOAT = [FLOATS[:2], *FULL_FLOAT]
COMPLEX = [COMPLEXES]
INEXACT = FLOAT + COMPLEX
REAL = INTEGER + FLOAT
NUMBER = REAL + COMPLEX
ANY = BOOL + NUMBER

EXTENTS = [1, 2, 2, 3, 3, 4, 5, 7, 8, 12, 16, 17, 31, 33, 64, 67, 128, 130, 256, 300, 1030]
LONG_EXTENTS = [1030, 2048, 4096, 4099, 20_003, 70_001, 140_000]
ATTEMPTS = 200

RECIPES = {}


def recipe(ops, kinds):
    """Registers `function(writer, op, dtype)`, which adds the op and gives the values to check."""

    def register(function):
        for op in ops.split() if isinstance(ops, str) else ops:
            assert op not in RECIPES, op
            RECIPES[op] = function, kinds
        return function

    return register


@dataclass(frozen=True)
class Limits:
    """What a device does and promises."""

    dtypes: tuple = tuple(DTYPES)
    is_ieee: bool = True
    is_interpreted: bool = False
    has_cudnn: bool = False


def require(condition):
    if not condition:
        raise UnsuitableError


def require_telling(ball):
    """Finite, and known well enough that a wrong result would show."""
    if is_inexact(ball.dtype):
        size = abs(ball.mid)
        require(np.all(size < 2**30) and np.all(ball.radius <= (size + size.mean()) / 8 + 1e-30))


class Writer:
    def __init__(self, seed, limits):
        self.rng = np.random.default_rng(seed)
        self.limits = limits
        self.is_large = not limits.is_interpreted and self.chance(1 / 3)
        self.max_size = 150_000 if self.is_large else 1500 if limits.is_interpreted else 6000
        self.steps = []
        self.pool = []  # what the cards have made
        self.blurred = set()  # those of which a later card has read only a part, or fewer digits

    def play(self, op, kind):
        function, _ = RECIPES[op]
        for attempt in range(ATTEMPTS):
            self.freshness = 0.15 + attempt / 10
            try:
                results = leaves(function(self, op, self.dtype([kind])), Value)
            except UnsuitableError:
                continue
            self.pool += results
            return
        raise AssertionError(f"found no operands for {op} of {kind}")

    def finish(self):
        """The outputs are the values that nothing reads in full, and a few of the others."""
        needed, outputs = set(), []
        for number, step in reversed([*enumerate(self.steps)]):
            for value in step.results:
                is_seen_later = value in needed and value not in self.blurred
                if value in self.pool and (not is_seen_later or self.chance(1 / 4)):
                    outputs.append(value)
            if any(value in needed or value in outputs for value in step.results):
                needed.update(step.operands())
            else:
                self.steps[number] = None
        steps = {number: step for number, step in enumerate(self.steps) if step}
        return Program(steps, outputs[::-1])

    @contextlib.contextmanager
    def sizes_up_to(self, size):
        before, self.max_size = self.max_size, size
        try:
            yield
        finally:
            self.max_size = before

    # Choices

    def below(self, limit):
        return int(self.rng.integers(limit))

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def pick(self, *items):
        return items[self.below(len(items))]

    def dtype(self, kinds):
        return self.pick(*(x for x in self.pick(*kinds) if x in self.limits.dtypes))

    def extent(self, most=math.inf):
        extents = LONG_EXTENTS if self.is_large and self.chance(0.4) else EXTENTS
        return self.pick(*[n for n in extents if n <= min(most, self.max_size)] or [1])

    def shape(self, ndim, size=None):
        shape, room = [], size or self.max_size
        for _ in range(ndim):
            shape.append(self.extent(room))
            room //= shape[-1]
        return tuple(self.rng.permutation(shape).tolist())

    def axis(self, x):
        return self.below(2 * x.ndim) - x.ndim

    def axes(self, x):
        certain = self.below(x.ndim)
        return tuple(axis for axis in range(x.ndim) if axis == certain or self.chance(0.25))

    # Steps

    def call(self, op, result, /, *arguments, **options):
        """Adds a step whose result should lie in this ball, or whose results in these.

        None stands for a result that only later steps may read, and that is not checked.
        """
        is_one = isinstance(result, Ball)
        step = Step(op, arguments, options)
        for place, ball in [(None, result)] if is_one else enumerate(result):
            ball = ball or Ball(DTYPES[0], False)
            require(0 < ball.size <= 4 * self.max_size and ball.ndim <= 6)
            require_telling(ball)
            step.results.append(Value(ball.dtype, ball.mid, ball.radius, len(self.steps), place))
        self.steps.append(step)
        return step.results[0] if is_one else step.results

    def move(self, op, function, /, *arguments, **options):
        """Adds an op that only places or chooses elements. The function has its parameters."""
        dtype = leaves(arguments, Ball)[0].dtype
        return self.call(op, through(dtype, function, *arguments, **options), *arguments, **options)

    def input(self, array):
        array = np.asarray(array)
        return self.call("input", Ball(array.dtype, array), array)

    def integers(self, shape, low, high):
        """Of any dtype that holds them."""
        fitting = [x for x in INTEGERS if np.iinfo(x).min <= low and high <= np.iinfo(x).max]
        return self.input(self.rng.integers(low, high, shape).astype(self.pick(*fitting)))

    def cast(self, x, dtype):
        if x.dtype == dtype:
            return x
        if x.dtype in COMPLEXES and dtype not in COMPLEXES:
            part = self.pick("real", "imag")
            x = self.call(part, through(part_of(x.dtype), getattr(np, part), x), x)
        if is_inexact(dtype):
            # Without IEEE arithmetic, a long integer may be rounded either way.
            require(self.limits.is_ieee or is_inexact(x.dtype) or x.wide().is_exact)
            result = x.to(dtype)
        elif dtype == np.bool_:
            x = self.exact(x)
            result = Ball(dtype, x.mid != 0)
        elif is_inexact(x.dtype):
            info = np.iinfo(dtype)
            result = through(dtype, lambda v: np.trunc(v).clip(info.min, info.max), x)
        else:
            result = Ball(dtype, x.mid)
        return self.call("astype", result, x, dtype)

    def arithmetic(self, op, function, *operands, majorant=None):
        """Adds an op that IEEE 754 rounds correctly. With a majorant, it is a polynomial."""
        dtype = leaves(operands, Ball)[0].dtype
        # A number is rounded to the dtype of what it meets.
        number = (lambda x: round_to(np.float64(x), dtype)) if dtype in FLOATS else lambda x: x
        balls = [x if isinstance(x, Ball) else Ball(dtype, number(x)) for x in operands]
        if not is_inexact(dtype):
            result = through(dtype, function, *balls)
        elif self.limits.is_ieee and dtype not in COMPLEXES:
            result = through(
                dtype, lambda *v: round_to(function(*map(np.float64, v)), dtype), *balls
            )
        elif majorant:
            wide = (ball.wide() for ball in balls)
            result = polynomial(function, *wide, roundings=2, majorant=majorant).to(dtype)
        else:
            result = through(balls[0].wide().dtype, function, *balls).with_ulps(4).to(dtype)
        return self.call(op, result, *operands)

    # Operands

    def operand(self, dtype, shape=None, *, ndim=0, within=None):
        """Mostly an earlier value, brought to this dtype, shape and range. `ndim` is the least."""
        if shape is None and (not self.pool or self.chance(0.25)):
            shape = self.shape(max(ndim, self.pick(0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4)))
        if not self.pool or self.chance(self.freshness):
            shape = self.shape(max(ndim, self.pick(1, 2, 2, 3))) if shape is None else shape
            return self.laid_out(shape, lambda stored: self.fresh(dtype, stored, within))
        x = self.pool[-1] if self.chance() else self.pick(*self.pool)
        if shape is None and (x.ndim < ndim or x.size > self.max_size):
            shape = self.shape(max(ndim, 1))
        if not np.can_cast(x.dtype, dtype) or (shape is not None and math.prod(shape) < x.size):
            self.blurred.add(x)
        if shape is not None and tuple(shape) != x.shape:
            x = self.laid_out(shape, lambda stored: self.resized(x, stored))
        x = self.cast(x, dtype)
        x = self.brought_within(x, *within) if within else x
        require(x.size < 8 or np.any(x.mid != x.mid.flat[0]))
        return x

    def partner(self, x, dtype=None, **demands):
        """An operand that broadcasts to `x`."""
        shape = x.shape[self.below(x.ndim // 2 + 1) :]
        shape = [1 if self.chance(0.2) else extent for extent in shape]
        return self.operand(dtype or x.dtype, shape, **demands)

    def exact(self, x):
        """For an op that jumps. Rounding settles a value, unless an element is near a half."""
        x = x if x.is_exact else self.move("round", np.rint, x)
        require(x.is_exact)
        return x

    def nonzero(self, x):
        """For an op that has a pole there, or that sees the sign of a zero."""
        if np.all(abs(x.mid) > 4 * x.reach()):
            return x
        x = self.exact(x)
        return self.call("where", Ball(x.dtype, np.where(x.mid, x.mid, 3)), x, x, 3)

    def fresh(self, dtype, shape, within=None):
        if within and dtype != np.bool_:
            low, high = within
            if dtype in INTEGERS:
                low, high = self.whole_bounds(dtype, low, high)
                return self.input(self.rng.integers(low, high + 1, shape).astype(dtype))
            real, imag = self.rng.uniform(low, high, (2, *shape))
            return self.input(np.asarray(real + 1j * imag if dtype in COMPLEXES else real, dtype))
        if dtype in INTEGERS and self.chance():
            return self.input(random_bits(self.rng, shape, dtype))
        if not is_inexact(dtype) or self.chance(0.4):
            return self.input(small_integers(self.rng, shape, dtype, -9, 10))
        # Elements of unlike sizes, so that a small one's error cannot hide behind a large one.
        sizes = 2.0 ** self.rng.integers(-8, 4, shape) if self.chance() else 1
        values = normal(self.rng, shape, "D" if dtype in COMPLEXES else "d")
        return self.input(np.asarray(values * sizes).astype(dtype))

    def laid_out(self, shape, make):
        """`make(shape)`, or at times a transpose of what it makes."""
        if len(shape) < 2 or self.chance(0.75):
            return make(tuple(shape))
        order = self.rng.permutation(len(shape))
        stored = make(tuple(shape[axis] for axis in order))
        return self.move("permute_dims", np.permute_dims, stored, np.argsort(order).tolist())

    def resized(self, x, shape):
        size = math.prod(shape)
        if size != x.size:
            x = self.move("reshape", np.reshape, x, [-1])
            x = x if size < x.size else self.move("tile", np.tile, x, [size // x.size + 1])
            start = self.below(min(x.size - size, 4) + 1)
            x = self.call("narrow", x.moved(lambda v: v[start : start + size]), x, 0, start, size)
        return self.move("reshape", np.reshape, x, shape)

    @staticmethod
    def whole_bounds(dtype, low, high):
        info = np.iinfo(dtype)
        return max(math.ceil(low), int(info.min)), min(math.floor(high), int(info.max))

    def brought_within(self, x, low, high):
        """Each part of a complex number is, and is moved off the axes, where branches are cut."""
        if x.dtype == np.bool_:
            return x
        if x.dtype in INTEGERS:
            return self.move("clip", np.clip, x, *self.whole_bounds(x.dtype, low, high))
        centre = (low + high) / 2
        if x.dtype not in COMPLEXES and np.all(abs(x.mid - centre) + x.radius < high - centre):
            return x
        largest = max(float(np.max(abs(x.mid) + x.radius)), 2**-10)
        factor = 2.0 ** min(math.floor(math.log2(0.45 * (high - low) / largest)), 0)
        require(factor >= 2**-14)
        x = self.arithmetic("multiply", np.multiply, x, factor, majorant=np.multiply)
        centre = round(centre * 32) / 32
        offset = complex(centre + 1 / 32, centre + 3 / 64) if x.dtype in COMPLEXES else centre
        return self.arithmetic("add", np.add, x, offset, majorant=np.add)
