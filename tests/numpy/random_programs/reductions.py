"""Recipes for reductions, scans and sorts."""

import math

import numpy as np
from remote import COMPLEXES, is_inexact, part_of

from .balls import Ball, composite, of_sum, polynomial, through
from .layout import INT64, in_own_dtype
from .writer import ANY, BOOL, NUMBER, REAL, recipe, require

NEAR_ONE = 0.7, 1.4
MAX_FACTORS = 130  # no order of so many numbers near 1 overflows


def reduced(d, dtype, given=None, **demands):
    """An operand, its axes, and whether to keep them, unless those are given."""
    if given:
        return given
    shape = d.shape(d.pick(1, 2, 2, 2, 3)) if d.is_large else None
    x = d.operand(dtype, shape, ndim=1, **demands)
    return x, d.axes(x), d.chance()


def count_of(x, axes):
    return math.prod(x.shape[axis] for axis in axes)


def totalled(x):
    """Bools and integers are summed in 64 bits."""
    return x if is_inexact(x.dtype) else Ball(np.dtype("L" if x.dtype.kind == "u" else "l"), x.mid)


def and_spread(d, x, total):
    """At times the total meets its operand again, as in a norm, so that the row is read twice."""
    if total.ndim != x.ndim or total.dtype != x.dtype or x.dtype == np.bool_:
        return total
    return total, d.arithmetic("subtract", np.subtract, x, total, majorant=np.add)


@recipe("sum", ANY)
def summed(d, op, dtype, given=None):
    x, axes, keepdims = reduced(d, dtype, given)
    result = in_own_dtype(lambda v: v.sum(axes, keepdims), totalled(x))
    return and_spread(d, x, d.call(op, result, x, axes, keepdims=keepdims))


@recipe("prod", ANY)
def multiplied(d, op, dtype):
    x, axes, keepdims = reduced(d, dtype, within=NEAR_ONE if is_inexact(dtype) else None)
    count = count_of(x, axes)
    require(count <= MAX_FACTORS or not is_inexact(dtype))

    def product(v):
        return polynomial(lambda w: w.prod(axes, keepdims=keepdims), v, roundings=count)

    return d.call(op, in_own_dtype(product, totalled(x)), x, axes, keepdims=keepdims)


@recipe("cumulative_sum cumulative_prod", ANY)
def scanned(d, op, dtype, given=None):
    multiplies_floats = op == "cumulative_prod" and is_inexact(dtype)
    x, (axis, *_), initial = reduced(
        d, dtype, given, within=NEAR_ONE if multiplies_floats else None
    )
    count = x.shape[axis]
    require(count <= MAX_FACTORS or not multiplies_floats)

    def scan(v):
        return polynomial(
            lambda w: getattr(np, op)(w, axis=axis, include_initial=initial),
            v,
            roundings=count if multiplies_floats else 2 * of_sum(count),
        )

    return d.call(op, in_own_dtype(scan, totalled(x)), x, axis, include_initial=initial)


@recipe("mean", ANY)
def averaged(d, op, dtype, given=None):
    x, axes, keepdims = reduced(d, dtype, given)
    result = composite(lambda v: v.mean(axes, keepdims), x)
    return and_spread(d, x, d.call(op, result, x, axes, keepdims=keepdims))


def size_of(x):
    size = through(part_of(x.dtype), np.abs, x)
    return size.with_ulps(4) if x.dtype in COMPLEXES else size


def root(x):
    return x.apply(lambda v: np.sqrt(np.maximum(v, 0)))


def variance(x, axes, keepdims=True, correction=0):
    deviation = size_of(x - x.mean(axes, True))
    return (deviation * deviation).sum(axes, keepdims) / (count_of(x, axes) - correction)


@recipe("var std", NUMBER)
def spread(d, op, dtype, given=None):
    x, axes, keepdims = reduced(d, dtype, given)
    options = {"keepdims": keepdims, "correction": d.below(2)}
    finish = root if op == "std" else lambda v: v
    return d.call(
        op, composite(lambda v: finish(variance(v, axes, **options)), x), x, axes, **options
    )


def norm(x, axes, keepdims, order):
    size = size_of(x)
    if order == np.inf:
        return size.moved(np.max, axes, keepdims=keepdims)
    total = size.apply(lambda v: abs(v) ** order, 16).sum(axes, keepdims)
    # The rounding of the exponent is magnified by the total's logarithm.
    ulps = 16 + abs(np.log(np.maximum(total.mid, 1e-40)))
    return total.apply(lambda v: np.maximum(v, 0) ** (1 / np.longdouble(order)), ulps)


@recipe("vector_norm", NUMBER)
def normed(d, op, dtype, given=None):
    x, axes, keepdims = reduced(d, dtype, given)
    order = d.pick(2.0, 2.0, 1.0, 3.0, np.inf)
    result = composite(lambda v: norm(v, axes, keepdims, order), x)
    return d.call(op, result, x, axes, keepdims=keepdims, ord=order)


@recipe("min max", BOOL + REAL)
def extreme(d, op, dtype, given=None):
    x, axes, keepdims = reduced(d, dtype, given)
    return and_spread(d, x, d.move(op, getattr(np, op), x, axes, keepdims=keepdims))


@recipe("ptp", REAL)
def ranged(d, op, dtype):
    x, axes, keepdims = reduced(d, dtype)
    ends = (x.moved(function, axes, keepdims=keepdims) for function in (np.max, np.min))
    return d.call(op, in_own_dtype(Ball.__sub__, *ends), x, axes, keepdims=keepdims)


@recipe("all any count_nonzero", ANY)
def tested(d, op, dtype):
    x, axes, keepdims = reduced(d, dtype)
    x = d.exact(x)
    result = np.asarray(getattr(np, op)(x.mid, axes, keepdims=keepdims))
    return d.call(op, Ball(result.dtype, result), x, axes, keepdims=keepdims)


@recipe("argmin argmax", BOOL + REAL)
def located(d, op, dtype, given=None):
    x, (axis, *_), keepdims = reduced(d, dtype, given)
    x = d.exact(x)
    result = Ball(INT64, getattr(np, op)(x.mid, axis, keepdims=keepdims))
    return d.call(op, result, x, axis, keepdims=keepdims)


def shifted(x, axes):
    """Less its greatest element, and that. Any shift gives a softmax the same value."""
    peak = Ball(x.dtype, x.mid.max(axes, keepdims=True))
    return x - peak, peak


def softmax(x, axes):
    weights = shifted(x, axes)[0].apply(np.exp)
    return weights / weights.sum(axes, True)


def logsumexp(x, axes):
    rest, peak = shifted(x, axes)
    return rest.apply(np.exp).sum(axes, True).apply(np.log) + peak


def log_softmax(x, axes):
    return x - logsumexp(x, axes)


@recipe("softmax log_softmax logsumexp", REAL)
def normalised(d, op, dtype, given=None):
    x, axes, _ = reduced(d, dtype, given, within=(-20, 20))
    function = {"softmax": softmax, "log_softmax": log_softmax, "logsumexp": logsumexp}[op]
    options = {"keepdims": True} if op == "logsumexp" else {}
    return d.call(op, composite(lambda v: function(v, axes), x), x, axes, **options)


# Sorting


def order_of(values, axis, descending):
    """Stable in either direction."""
    if not descending:
        return np.argsort(values, axis, stable=True)
    backwards = np.argsort(np.flip(values, axis), axis, stable=True)
    return values.shape[axis] - 1 - np.flip(backwards, axis)


@recipe("sort argsort top_k", ANY)
def ordered(d, op, dtype, given=None):
    x, (axis, *_), descending = reduced(d, dtype, given)
    x = x if op == "sort" and dtype not in COMPLEXES else d.exact(x)
    order = Ball(INT64, order_of(x.mid, axis, descending))
    values = x.moved(lambda v: np.take_along_axis(v, order_of(v, axis, descending), axis))
    if op != "top_k":
        return d.call(op, values if op == "sort" else order, x, axis, descending=descending)
    k = d.extent(x.shape[axis])
    firsts = [ball.moved(np.take, np.arange(k), axis) for ball in (values, order)]
    return d.call(op, firsts, x, k, axis, largest=descending)


@recipe("isin", ANY)
@recipe("searchsorted", BOOL + REAL)
def searched(d, op, dtype):
    line, values = d.exact(d.operand(dtype, d.shape(1))), d.exact(d.operand(dtype))
    if op == "isin":
        return d.call(op, through(np.dtype(bool), np.isin, values, line), values, line)
    line, side = d.move("sort", np.sort, line), d.pick("left", "right")
    return d.call(op, through(INT64, np.searchsorted, line, values, side), line, values, side=side)


@recipe("unique_all unique_counts unique_inverse unique_values", ANY)
def distinct(d, op, dtype):
    x = d.exact(d.operand(dtype, ndim=1))
    if op == "unique_values":
        return d.call(op, Ball(dtype, np.unique(x.mid)), x)
    values, *others = getattr(np, op)(x.mid)
    return d.call(op, [Ball(dtype, values), *(Ball(INT64, other) for other in others)], x)
