"""Recipes for the ops that make, move and index elements."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from remote import is_inexact

from .balls import Ball, composite, epsilon, polynomial, through
from .writer import ANY, BOOL, INEXACT, NUMBER, REAL, recipe, require

INT64 = np.dtype("l")

# Creation


@recipe("zeros ones full", ANY)
def filled(d, op, dtype):
    shape, value = d.shape(d.below(4)), [True] if op == "full" else []
    return d.call(op, Ball(dtype, getattr(np, op)(shape, *value)), shape, *value, dtype)


@recipe("zeros_like ones_like full_like", ANY)
def filled_like(d, op, dtype):
    value = [dtype == np.bool_ or 7] if op == "full_like" else []
    x = d.operand(dtype)
    return d.call(op, Ball(dtype, getattr(np, op)(x.mid, *value)), x, *value)


@recipe("arange", REAL)
def counting(d, op, dtype):
    start, step = d.below(9), d.pick(1, 2, 3)
    stop = start + step * d.extent(32 if dtype.itemsize < 4 else np.inf)
    return d.call(op, Ball(dtype, np.arange(start, stop, step)), start, stop, step, dtype)


@recipe("linspace", INEXACT)
def spaced(d, op, dtype):
    start, stop, count, endpoint = d.pick(-1, 0.5), d.pick(1, 7.25), d.extent(), d.chance()
    values = np.linspace(np.longdouble(start), stop, count, endpoint)
    wide = Ball(dtype, values).wide()
    result = wide.grown(4 * epsilon(wide.dtype) * (abs(start) + abs(values))).to(dtype)
    return d.call(op, result, start, stop, count, dtype=dtype, endpoint=endpoint)


@recipe("eye", ANY)
def identity(d, op, dtype):
    (rows, columns), k = d.shape(2), d.pick(0, 0, 1, -2)
    result = Ball(dtype, np.eye(rows, columns, k))
    return d.call(op, result, rows, columns=columns, k=k, dtype=dtype)


# Views and joins


def two_axes(d, x):
    return d.rng.permutation(x.ndim)[:2].tolist()


def any_slice(d, extent):
    step, skipped = d.pick(1, 1, 1, -1, 2, -3), min(d.below(3), extent - 1)
    return slice(skipped if step > 0 else extent - 1 - skipped, None, step)


def any_slices(d, x):
    return [any_slice(d, extent) for extent in x.shape[: 1 + d.below(x.ndim)]]


def regrouped(d, x):
    first = np.gcd(x.size, d.pick(2, 3, 4, 6, 8, *x.shape)).item()
    return d.pick([-1, first], [first, -1], [first, 1, -1])


# The least number of axes, and the arguments after the first. NumPy has these ops' parameters.
VIEWS = {
    "reshape": (0, lambda d, x: [regrouped(d, x)]),
    "permute_dims": (1, lambda d, x: [d.rng.permutation(x.ndim).tolist()]),
    "transpose": (0, lambda d, x: []),
    "matrix_transpose": (2, lambda d, x: []),
    "swapaxes": (2, two_axes),
    "moveaxis": (1, lambda d, x: [d.axis(x), d.axis(x)]),
    "broadcast_to": (0, lambda d, x: [(d.extent(d.max_size // x.size), *x.shape)]),
    "expand_dims": (0, lambda d, x: [d.below(x.ndim + 1)]),
    "squeeze": (0, lambda d, x: []),
    "flip": (1, lambda d, x: [d.axes(x)]),
    "tile": (1, lambda d, x: [[d.pick(1, 2, 3), d.pick(1, 2)]]),
    "diagonal": (2, lambda d, x: [d.pick(0, 0, 1, -1), *two_axes(d, x)]),
    "tril": (2, lambda d, x: [d.pick(0, 1, -1)]),
    "triu": (2, lambda d, x: [d.pick(0, 1, -1)]),
    "roll": (1, lambda d, x: [d.below(40) - 20, d.pick(None, d.axis(x))]),
    "repeat": (1, lambda d, x: [d.pick(2, 3), d.pick(None, d.axis(x))]),
    "fft.fftshift": (1, lambda d, x: [d.axes(x)]),
    "fft.ifftshift": (1, lambda d, x: [d.axes(x)]),
}


@recipe(VIEWS, ANY)
def viewed(d, op, dtype):
    ndim, draw = VIEWS[op]
    x = d.operand(dtype, ndim=ndim)
    function = getattr(np.fft, op[4:]) if op.startswith("fft.") else getattr(np, op)
    return d.move(op, function, x, *draw(d, x))


@recipe("slice", ANY)
def sliced(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    return d.move(op, lambda v, slices: v[*slices], x, any_slices(d, x))


@recipe("narrow sliding_window_view", ANY)
def windowed(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    axis = d.axis(x)
    length = d.extent(x.shape[axis] if op == "narrow" else min(x.shape[axis], 5))
    if op == "sliding_window_view":
        return d.move(op, sliding_window_view, x, length, axis)
    start = d.below(x.shape[axis] - length + 1)
    return d.call(
        op, x.moved(np.take, np.arange(start, start + length), axis), x, axis, start, length
    )


def several(d, op, function, count, *arguments):
    dtype = (arguments[0][0] if isinstance(arguments[0], list) else arguments[0]).dtype
    balls = [through(dtype, lambda *v, i=i: function(*v)[i], *arguments) for i in range(count)]
    return d.call(op, balls, *arguments)


@recipe("split chunk unstack", ANY)
def parted(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    axis = d.axis(x)
    extent = x.shape[axis]
    require(extent <= 4 if op == "unstack" else extent >= 3)
    if op == "unstack":
        return several(d, op, lambda v, along: np.unstack(v, axis=along), extent, x, axis)
    return several(d, op, np.array_split, 3, x, 3 if op == "chunk" else [1, extent // 2 + 1], axis)


@recipe("meshgrid", ANY)
def gridded(d, op, dtype):
    lines = [d.operand(dtype, [extent]) for extent in d.shape(2)]
    return several(
        d, op, lambda v, way: np.meshgrid(*v, indexing=way), 2, lines, d.pick("xy", "ij")
    )


@recipe("broadcast_arrays", ANY)
def broadcast(d, op, dtype):
    x = d.operand(dtype)
    return several(d, op, lambda v: np.broadcast_arrays(*v), 2, [d.partner(x), x])


def with_extent(x, axis, extent):
    shape = list(x.shape)
    shape[axis] = extent
    return shape


def other_extent(d, x, axis):
    return d.extent(d.max_size * x.shape[axis] // x.size)


@recipe("concat stack", ANY)
def joined(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    axis = d.axis(x)
    shape = x.shape if op == "stack" else with_extent(x, axis, other_extent(d, x, axis))
    return d.move(op, getattr(np, op), [x, d.operand(dtype, shape), x][: d.pick(2, 3)], axis)


@recipe("pad", ANY)
def padded(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    widths = [[d.pick(0, 0, 1, 3), d.pick(0, 0, 1, 2)] for _ in x.shape]
    return d.move(op, np.pad, x, widths, mode=d.pick("constant", "edge", "reflect", "wrap"))


@recipe("diff", NUMBER)
def differenced(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    axis = d.axis(x)
    require(x.shape[axis] > 1)
    later, earlier = (x.moved(np.delete, end, axis) for end in (0, -1))
    return d.call(op, in_own_dtype(Ball.__sub__, later, earlier), x, axis)


def in_own_dtype(function, *balls):
    """Integers wrap, and 16-bit floats are computed in float32."""
    return composite(function, *balls) if is_inexact(balls[0].dtype) else function(*balls)


# Indexing


def indices_for(d, x, axis, shape):
    """With the options that go with them, and the positions that they stand for."""
    extent, mode = x.shape[axis], d.pick("raise", "raise", "clamp", "wrap")
    reach = extent if mode == "raise" else extent + 3
    indices = d.integers(shape, d.pick(0, -reach), reach)
    given = indices.mid.astype(int)
    clamped = np.where(given < 0, given + extent, given).clip(0, extent - 1)
    return indices, {"mode": mode}, clamped if mode == "clamp" else given % extent


def indexed(d, op, dtype):
    """An operand, indices into it, and the NumPy subscript that they amount to."""
    x = d.operand(dtype, ndim=1)
    axis = d.below(x.ndim)
    count = other_extent(d, x, axis)
    if op in ("take", "index_add", "index_set"):
        shape = (2, count // 2) if count % 2 == 0 else (count,)
        indices, options, positions = indices_for(d, x, axis, shape)
        return x, indices, axis, options, (*[slice(None)] * axis, positions)
    indices, options, positions = indices_for(d, x, axis, with_extent(x, axis, count))
    subscript = list(np.indices(positions.shape, sparse=True))
    subscript[axis] = positions
    return x, indices, axis, options, tuple(subscript)


@recipe("take take_along_axis", ANY)
def gathered(d, op, dtype):
    x, indices, axis, options, subscript = indexed(d, op, dtype)
    return d.call(op, x.moved(lambda v: v[subscript]), x, indices, axis, **options)


def updating(subscript, combine=None):
    """The last of several values for one element wins, unless they are combined."""

    def update(x, values):
        result = np.array(x, order="C")
        places = np.arange(x.size).reshape(x.shape)[subscript]
        values = np.broadcast_to(values, places.shape).ravel()
        (combine.at if combine else np.put)(result.reshape(-1), places.ravel(), values)
        return result

    return update


@recipe("index_set scatter", ANY)
@recipe("scatter_min scatter_max", BOOL + REAL)
@recipe("index_add scatter_add", NUMBER)
def scattered(d, op, dtype):
    x, indices, axis, options, subscript = indexed(d, op, dtype)
    values = d.operand(dtype, x.mid[subscript].shape)
    if op.endswith("add"):
        add = updating(subscript, np.add)
        terms = add(np.zeros(x.shape), 1)
        result = in_own_dtype(lambda *v: polynomial(add, *v, roundings=terms), x, values)
    else:
        combine = {"scatter_min": np.minimum, "scatter_max": np.maximum}.get(op)
        result = x.moved(updating(subscript, combine), values)
    return d.call(op, result, x, indices, values, axis, **options)


@recipe("slice_scatter", ANY)
def patched(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    slices = any_slices(d, x)
    values = d.partner(Ball(dtype, x.mid[*slices]))
    return d.call(op, x.moved(updating(tuple(slices)), values), x, values, slices)


@recipe("subscript set_subscript", ANY)
def subscripted(d, op, dtype):
    x = d.operand(dtype, ndim=2)
    count = d.extent(min(x.shape[0], x.shape[-1]))

    def any_subscript(extent):
        way = d.below(3)
        if way == 0:
            return d.integers([count], -extent, extent)
        return any_slice(d, extent) if way == 1 else d.below(2 * extent) - extent

    given = [any_subscript(x.shape[0]), *[None] * d.below(2), ..., any_subscript(x.shape[-1])]
    subscript = tuple(item.mid if isinstance(item, Ball) else item for item in given)
    read = x.moved(lambda v: v[subscript])
    if op == "subscript":
        return d.call(op, read, x, given)
    values = d.partner(read)
    return d.call(op, x.moved(updating(subscript), values), x, given, values)


@recipe("masked_select masked_scatter", ANY)
def masked(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    mask = d.operand(np.dtype(bool), x.shape[: 1 + d.below(x.ndim)])
    read = x.moved(lambda v: v[mask.mid])
    if op == "masked_select":
        return d.call(op, read, x, mask)
    require(read.size > 0)
    values = d.partner(read)
    return d.call(op, x.moved(updating(mask.mid), values), x, mask, values)


@recipe("nonzero", ANY)
def located(d, op, dtype):
    x = d.exact(d.operand(dtype, ndim=1))
    return d.call(op, [Ball(INT64, places) for places in np.nonzero(x.mid)], x)


# With one rank, each collective gives its operand back.
@recipe("dist.all_gather dist.broadcast", ANY)
@recipe("dist.all_reduce dist.reduce_scatter", REAL)
def shared(d, op, dtype):
    x = d.operand(dtype, ndim=1)
    return d.call(op, x, x)


@recipe("dist.shard dist.unshard", ANY)
@recipe("dist.reduce_to_shards", REAL)
def sharded(d, op, dtype):
    x = d.operand(dtype)
    if op == "dist.unshard":
        return d.call(op, [x], [d.call("reshape", x.moved(np.ravel), x, [-1])], [x])
    return d.call(op, [x.moved(np.ravel)], [x])
