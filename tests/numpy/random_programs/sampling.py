"""Recipes for random numbers, from Threefry-2x32 as Random123 defines it and as JAX uses it."""

import math

import numpy as np

from .balls import Ball, composite, epsilon, working
from .elementwise import BEYOND_NUMPY
from .layout import INT64
from .writer import ANY, FLOAT, INTEGER, recipe, require

UINT64 = np.dtype("L")
ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def halves(words):
    words = np.atleast_1d(np.asarray(words, UINT64))
    return (words >> 32).astype("I"), words.astype("I")


def threefry(key, counters):
    first, second = halves(key.mid)
    keys = first, second, first ^ second ^ 0x1BD11BDA
    x, y = (counter + word for counter, word in zip(halves(counters), keys, strict=False))
    for group in range(1, 6):
        for rotation in ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << rotation | y >> 32 - rotation) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return (x.astype(UINT64) << 32 | y).reshape(np.shape(counters))


def bits(key, shape, dtype=UINT64):
    words = threefry(key, np.arange(math.prod(shape)).reshape(shape))
    return words if dtype == UINT64 else (words >> 32 ^ words).astype(dtype)


def fractions(key, shape, dtype):
    """From 0 up to 1: the leading bits of a word of the dtype's width."""
    kept = np.finfo(dtype).nmant
    words = bits(key, shape, np.dtype(f"u{dtype.itemsize}"))
    return Ball(dtype, (words >> 8 * dtype.itemsize - kept) / 2.0**kept)


def any_key(d):
    seed = d.below(2**63)
    return d.call("random.key", Ball(UINT64, seed), seed) if d.chance() else d.operand(UINT64, ())


@recipe("random.key", INTEGER)
def seeded(d, op, dtype):
    seed = d.below(2**63)
    return d.call(op, Ball(UINT64, seed), seed)


@recipe("random.split random.fold_in", INTEGER)
def derived(d, op, dtype):
    key = any_key(d)
    if op == "random.split":
        return d.call(op, [Ball(UINT64, child) for child in bits(key, [3])], key, 3)
    position = d.operand(dtype, (), within=(0, 99))
    return d.call(op, Ball(UINT64, threefry(key, position.mid)), key, position)


@recipe("random.bits random.integers", INTEGER)
def whole(d, op, dtype):
    key, shape = any_key(d), d.shape(d.pick(1, 2, 3))
    if op == "random.bits":
        word = np.dtype(f"u{dtype.itemsize}")
        return d.call(op, Ball(word, bits(key, shape, word)), key, shape, word)
    low, count = d.below(9), d.pick(2, 7, 100)
    result = Ball(dtype, low + (bits(key, shape).astype(object) * count >> 64))
    return d.call(op, result, key, shape, low, low + count, dtype)


@recipe("random.uniform random.normal", FLOAT)
def continuous(d, op, dtype):
    key, shape = any_key(d), d.shape(d.pick(1, 2, 3))
    wide = working(dtype)
    if op == "random.uniform":
        below_one = fractions(key, shape, wide).moved(np.minimum, 1 - epsilon(dtype) / 2)
        return d.call(op, below_one.to(dtype), key, shape, dtype=dtype)
    centred = Ball(wide, 2 * fractions(key, shape, wide).mid - 1 + np.finfo(wide).epsneg)
    result = centred.apply(BEYOND_NUMPY["erfinv"], 16) * np.sqrt(np.longdouble(2))
    return d.call(op, result.to(dtype), key, shape, dtype)


@recipe("random.permutation", ANY)
def shuffled(d, op, dtype):
    key, x = any_key(d), d.operand(dtype, ndim=1)
    axis = d.axis(x)
    order = np.argsort(bits(key, [x.shape[axis]]), stable=True)
    return d.call(op, x.moved(np.take, order, axis), key, x, axis)


@recipe("random.categorical", FLOAT)
def chosen(d, op, dtype):
    key, logits = any_key(d), d.operand(dtype, ndim=1, within=(-9, 9))
    wide = logits.wide()
    chances = Ball(
        wide.dtype, fractions(key, wide.shape, wide.dtype).mid + np.finfo(wide.dtype).epsneg
    )
    noisy = wide - chances.apply(lambda v: -np.log(v)).apply(np.log)
    least_winner = (noisy.mid - noisy.radius).max(-1, keepdims=True)
    require(np.all(np.sum(noisy.mid + noisy.radius >= least_winner, -1) == 1))
    return d.call(op, Ball(INT64, noisy.mid.argmax(-1)), key, logits)


@recipe("nn.dropout", FLOAT)
def dropped(d, op, dtype):
    key, x = any_key(d), d.operand(dtype)
    is_kept = fractions(key, x.shape, np.dtype("f")).mid >= 0.25
    result = composite(lambda v: (v / 0.75).moved(np.multiply, is_kept), x)
    return d.call(op, result, key, x, 0.25)
