"""Recipes for the numerical library, from SciPy's float64 results on exact operands."""

import functools

import numpy as np
import scipy.fft
import scipy.linalg
from remote import COMPLEXES
from scipy import ndimage, signal, special, stats

from .balls import Ball, as_float, composite, epsilon, working
from .layers import standardised
from .layout import INT64
from .matrices import doubles, matrices, on_device
from .reductions import order_of
from .sampling import any_key, fractions
from .writer import FLOAT, FULL_FLOAT, INTEGER, REAL, recipe, require

SMALL = 600


def exact(d, dtype, shape=None, **demands):
    return d.exact(d.operand(dtype, shape or d.shape(d.pick(1, 2), SMALL), **demands))


def within_ulps(dtype, values, ulps, scale=None):
    """Of each element, or else of a scale."""
    wide = working(as_float(dtype))
    error = ulps * epsilon(wide) * (abs(values) if scale is None else scale)
    return Ball(wide, values).grown(error).to(as_float(dtype))


def largest(*balls):
    return np.prod([abs(doubles(ball)).max() for ball in balls])


# The reference, each operand's range, and the ULPs.
ELEMENTWISE = {
    "lgamma": (special.gammaln, [(0.6, 40)], 32),
    "digamma": (special.digamma, [(0.6, 40)], 32),
    "gammainc": (special.gammainc, [(0.6, 9)] * 2, 128),
    "gammaincc": (special.gammaincc, [(0.6, 9)] * 2, 128),
    "betainc": (special.betainc, [(0.6, 9), (0.6, 9), (0.25, 0.75)], 128),
    "ndtr": (special.ndtr, [(-3, 3)], 32),
    "ndtri": (special.ndtri, [(0.01, 0.99)], 32),
    **{name: (getattr(special, name), [(-9, 9)], 32) for name in ["i0", "i1", "i0e", "i1e"]},
    "nn.leaky_relu": (lambda x: np.maximum(x, 0.01 * x), [(-6, 6)], 2),
    "nn.elu": (lambda x: np.where(x > 0, x, np.expm1(x)), [(-6, 6)], 8),
    "nn.selu": (
        lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
        [(-6, 6)],
        8,
    ),
    "nn.hardsigmoid": (lambda x: np.clip(x + 3, 0, 6) / 6, [(-6, 6)], 4),
    "nn.hardswish": (lambda x: x * np.clip(x + 3, 0, 6) / 6, [(-6, 6)], 4),
    "nn.mish": (lambda x: x * np.tanh(np.logaddexp(x, 0)), [(-6, 6)], 16),
    "nn.log_sigmoid": (special.log_expit, [(-6, 6)], 8),
}


@recipe(ELEMENTWISE, FULL_FLOAT)
def of_each_element(d, op, dtype):
    function, ranges, ulps = ELEMENTWISE[op]
    shape = d.shape(d.pick(1, 2), SMALL)
    operands = [exact(d, dtype, shape, within=ends) for ends in ranges]
    return d.call(op, within_ulps(dtype, function(*map(doubles, operands)), ulps), *operands)


@recipe("nn.glu nn.rope nn.clip_grad_norm dist.clip_shard_norm", FULL_FLOAT)
def of_halves(d, op, dtype):
    x = exact(d, dtype, (d.extent(9), 2 * d.extent(9)), within=(-6, 6))
    first, second = np.split(doubles(x), 2, -1)
    if op == "nn.glu":
        return d.call(op, within_ulps(dtype, first * special.expit(second), 8), x)
    if op.endswith("norm"):
        norm = np.linalg.norm(doubles(x))
        return d.call(
            op, [within_ulps(dtype, v, 64) for v in (doubles(x) / max(norm, 1), norm)], [x], 1.0
        )
    rates = 1e4 ** -(np.arange(first.shape[1]) / first.shape[1])
    turned = (first + 1j * second) * np.exp(1j * np.outer(np.arange(len(first)), rates))
    return d.call(op, within_ulps(dtype, np.c_[turned.real, turned.imag], 64, largest(x)), x)


@recipe("nn.group_norm nn.instance_norm", FULL_FLOAT)
def normed_in_groups(d, op, dtype):
    x = d.operand(dtype, (d.pick(1, 3), 4, d.extent(40)))
    groups = [2] if op == "nn.group_norm" else []
    rows = x.moved(np.reshape, (x.shape[0], *(groups or [4]), -1))
    return d.call(
        op, composite(lambda v: standardised(v, (-1,)), rows).moved(np.reshape, x.shape), x, *groups
    )


@recipe("nn.lstm nn.gru", FULL_FLOAT)
def recurrent(d, op, dtype):
    """With no feedback, so that errors do not grow."""
    gates = 4 if op == "nn.lstm" else 3
    x, weight = (
        exact(d, dtype, (d.pick(2, 5), 3, 2), within=(-2, 2)),
        exact(d, dtype, (gates * 4, 2), within=(-2, 2)),
    )
    state, outputs = 0, []
    for step in doubles(x) @ doubles(weight).T:
        i, f, g, *o = np.split(step, gates, -1)
        state = special.expit(f) * state + special.expit(i if o else -f) * np.tanh(g)
        outputs.append(special.expit(o[0]) * np.tanh(state) if o else state)
    results = [
        within_ulps(dtype, v, 128, 1) for v in [np.array(outputs), outputs[-1], state][: gates - 1]
    ]
    return d.call(op, results, x, [weight, d.input(np.zeros((gates * 4, 4), dtype))])


# Draws


@recipe("random.exponential random.truncated_normal random.gamma random.sobol", FULL_FLOAT)
def drawn(d, op, dtype):
    key, shape = any_key(d), d.shape(2, 200)
    if op == "random.exponential":
        values = -np.log1p(-doubles(fractions(key, shape, dtype)))
        return d.call(op, within_ulps(dtype, values, 8), key, shape, dtype)
    if op == "random.sobol":
        points = stats.qmc.Sobol(shape[1], scramble=False).random(256)[: shape[0]]
        return d.call(op, Ball(dtype, points), *shape, dtype=dtype)
    centre = exact(d, dtype, shape, within=(1e6, 2e6) if op == "random.gamma" else (20, 40))
    if op == "random.gamma":
        return d.call(op, Ball(dtype, centre.mid, 8 * np.sqrt(centre.mid)), key, centre)
    return d.call(op, Ball(dtype, centre.mid + 0.5, 0.5), key, centre, np.inf)


@recipe("random.poisson random.binomial", FULL_FLOAT)
def counted_draws(d, op, dtype):
    """Each count is within ten deviations of its mean, and so has that mean's leading digit."""
    key, digits = any_key(d), d.rng.integers(0, 9, d.shape(1, 200))
    means = digits * 100_000 + 50_000
    given = (
        [d.input(means.astype(dtype))]
        if op == "random.poisson"
        else [2**20, d.input((means / 2**20).astype(dtype))]
    )
    counts = d.call(op, Ball(INT64, means), key, *given)
    return d.call("floor_divide", Ball(INT64, digits), counts, 100_000)


# Selection and statistics


@recipe("partition argpartition cumulative_min cumulative_max", REAL)
def selected(d, op, dtype):
    x = d.exact(d.operand(dtype, ndim=1))
    axis = d.axis(x)
    if op.startswith("cumulative"):
        return d.call(op, x.moved(getattr(np, f"{op[-3:]}imum").accumulate, axis), x, axis)
    kth = d.below(x.shape[axis])
    pivot = np.take(np.sort(x.mid, axis), [kth], axis)
    order = order_of((x.mid > pivot).astype(int) - (x.mid < pivot), axis, False)
    result = x.moved(np.take_along_axis, order, axis) if op == "partition" else Ball(INT64, order)
    return d.call(op, result, x, kth, axis)


@recipe("median quantile", FLOAT)
def ranked(d, op, dtype):
    x = d.exact(d.operand(dtype, ndim=1))
    axes, share = d.axes(x), [0.375] if op == "quantile" else []
    ends = [
        abs(np.quantile(doubles(x), *(share or [0.5]), axes, method=m)) for m in ("lower", "higher")
    ]
    return d.call(
        op,
        within_ulps(dtype, getattr(np, op)(doubles(x), *share, axes), 4, sum(ends)),
        x,
        *share,
        axes,
    )


@recipe("histogram interp", FULL_FLOAT)
def binned(d, op, dtype):
    x, edges = exact(d, dtype, within=(-9, 9)), np.array([-8, -1, 0, 0.5, 4])
    if op == "histogram":
        results = [Ball(INT64, np.histogram(doubles(x), edges)[0]), Ball(dtype, edges)]
        return d.call(op, results, x, d.input(edges.astype(dtype)))
    values = exact(d, dtype, (5,))
    result = within_ulps(dtype, np.interp(doubles(x), edges, doubles(values)), 16, largest(values))
    return d.call(op, result, x, d.input(edges.astype(dtype)), values)


@recipe("bincount", INTEGER)
def counted(d, op, dtype):
    x = d.operand(dtype, d.shape(1), within=(0, 20))
    return d.call(op, Ball(INT64, np.bincount(x.mid.astype(int), minlength=21)), x, length=21)


# Images and volumes


@recipe("resize grid_sample adaptive_avg_pool adaptive_max_pool", FLOAT)
def resampled(d, op, dtype):
    x, size = exact(d, dtype, (1, 2, d.pick(3, 8, 31))), d.pick(2, 5, 16)
    values, length = doubles(x), x.shape[-1]
    if op.startswith("adaptive"):
        reduce = np.mean if "avg" in op else np.max
        windows = [
            values[..., i * length // size : -(-(i + 1) * length // size)] for i in range(size)
        ]
        result, operand = np.stack([reduce(window, -1) for window in windows], -1), [size]
    else:
        grid = d.input(d.rng.uniform(-1, 1, (1, size, 1)).astype(dtype))
        shares = (
            (np.arange(size) + 0.5) / size if op == "resize" else (doubles(grid).ravel() + 1) / 2
        )
        border = "nearest" if op == "resize" else "grid-constant"
        sample = functools.partial(
            ndimage.map_coordinates, coordinates=[shares * length - 0.5], order=1, mode=border
        )
        result, operand = np.array([[*map(sample, values[0])]]), [size] if op == "resize" else grid
    return d.call(op, within_ulps(dtype, result, 4 * length, largest(x)), x, operand)


@recipe("conv3d nn.conv3d conv_transpose3d max_pool3d avg_pool3d", FULL_FLOAT)
def of_volumes(d, op, dtype):
    x = exact(d, dtype, (1, 1, *(d.pick(2, 4, 6) for _ in range(3))))
    if "pool" in op:
        blocks = doubles(x).reshape(1, 1, *(n for side in x.shape[2:] for n in (side // 2, 2)))
        return d.call(
            op,
            within_ulps(
                dtype, (np.max if "max" in op else np.mean)(blocks, (3, 5, 7)), 8, largest(x)
            ),
            x,
            2,
        )
    weights = exact(d, dtype, (1, 1, 2, 1, 2))
    function = (
        signal.convolve if "transpose" in op else functools.partial(signal.correlate, mode="valid")
    )
    result = function(doubles(x), doubles(weights), method="direct")
    return d.call(op, within_ulps(dtype, result, 32, largest(x, weights)), x, weights)


# Signals


@recipe("fft.dct fft.idct fft.convolve fft.stft fft.istft", FULL_FLOAT)
def filtered(d, op, dtype):
    x = exact(d, dtype, (d.pick(1, 3), d.pick(12, 20, 64, 132)))
    values = doubles(x)
    scale = abs(values).sum(-1, keepdims=True)
    if op == "fft.convolve":
        taps = exact(d, dtype, (1, d.pick(2, 5)))
        result = signal.convolve(values, doubles(taps), method="direct")
        return d.call(op, within_ulps(dtype, result, 64, scale * largest(taps)), x, taps, -1)
    if op.endswith("dct"):
        kind = d.pick(1, 2, 3, 4)
        return d.call(
            op,
            within_ulps(dtype, getattr(scipy.fft, op[4:])(values, kind), 64, scale),
            x,
            type=kind,
        )
    frames = signal.ShortTimeFFT(signal.get_window("hann", 8), 2, 1, phase_shift=None)
    terms = frames.stft(values, 0, x.shape[1] // 2 + 1, padding="even")
    spectra = d.call(
        "fft.stft", within_ulps(np.result_type(dtype, "F"), terms, 32, scale[..., None]), x, 8
    )
    return (
        spectra
        if op == "fft.stft"
        else d.call(op, within_ulps(dtype, values, 128, scale), spectra, 8)
    )


# Dense and sparse systems


@recipe("solve_triangular cholesky_solve lstsq lu expm", [*FULL_FLOAT, COMPLEXES])
def eliminated(d, op, dtype):
    a, values, size, condition = matrices(d, dtype)
    order = a.shape[-1]
    if op == "expm":
        require(np.all(size < 8))
        return d.call(
            op,
            on_device(dtype, scipy.linalg.expm(values), 4 * order * np.exp(size) * (1 + size)),
            a,
        )
    if op == "lu":
        found = d.call(op, [None] * 3, a)
        diagonal = d.call("diagonal", Ball(dtype, np.ones(a.shape[:-1])), found[1])
        return diagonal, d.call(
            "sort", Ball(INT64, np.broadcast_to(np.arange(order), a.shape[:-1])), found[0]
        )
    lower = np.tril(values)
    whole = {"solve_triangular": lower, "cholesky_solve": lower @ lower.mT.conj(), "lstsq": values}[
        op
    ]
    condition = np.linalg.cond(whole)[..., None, None]
    require(np.all(condition < 500))
    b = exact(d, dtype, (order, d.pick(1, 3)))
    x = np.linalg.solve(whole, doubles(b))
    return d.call(op, on_device(dtype, x, order * condition * abs(x).sum(-2, keepdims=True)), a, b)


@recipe("sparse.segment_sum sparse.segment_mean sparse.segment_min sparse.segment_max", FULL_FLOAT)
def segmented(d, op, dtype):
    x = exact(d, dtype, (d.pick(5, 40), 3))
    segments = d.rng.permutation(np.arange(x.shape[0]) % 4)
    result = np.array(
        [getattr(np, op.split("_")[1])(doubles(x)[segments == i], 0) for i in range(4)]
    )
    return d.call(op, within_ulps(dtype, result, 64, largest(x)), x, d.input(segments), 4)


SPARSE_OPS = "coo csr from_dense to_csr to_dense transpose diagonal matmul cg bicgstab gmres"


@recipe([f"sparse.{name}" for name in SPARSE_OPS.split()], FULL_FLOAT)
def sparse(d, op, dtype):
    """Of a symmetric band matrix whose diagonal dominates."""
    order, name = d.pick(3, 8, 17), op.removeprefix("sparse.")
    dense = np.diag(d.rng.integers(4, 9, order)) + np.eye(order, k=1) + np.eye(order, k=-1)
    rows, columns = np.nonzero(dense)
    offsets = np.searchsorted(rows, np.arange(order + 1))
    parts = [Ball(INT64, rows), Ball(INT64, columns), Ball(dtype, dense[rows, columns])]
    index = np.dtype("i" if name in ("csr", "from_dense") else "l")
    values, others = d.input(parts[2].mid.astype(dtype)), d.input(columns)
    made = [
        Ball(index, rows),
        Ball(index if name == "from_dense" else INT64, columns),
        parts[2],
        None,
    ]
    if name == "from_dense":
        return d.call(op, made, d.input(dense.astype(dtype)))[:3]
    first = d.input(offsets if name == "csr" else rows)
    a = d.call(
        "sparse.csr" if name == "csr" else "sparse.coo", made, first, others, values, [order, order]
    )
    if name in ("coo", "csr"):
        return a[:3]
    if name == "transpose":
        return d.call(op, [parts[1], parts[0], parts[2], None], a)[:3]
    if name == "to_csr":
        return d.call(op, [Ball(INT64, offsets), *parts[1:]], a)
    if name in ("to_dense", "diagonal"):
        return d.call(op, Ball(dtype, dense if name == "to_dense" else dense.diagonal()), a)
    b = exact(d, dtype, (order,))
    if name == "matmul":
        return d.call(op, within_ulps(dtype, dense @ doubles(b), 32, largest(b)), a, b)
    x = Ball(dtype, np.linalg.solve(dense, doubles(b)), 1e-5 * np.linalg.norm(doubles(b)))
    return d.call(op, [x, Ball(np.dtype(bool), True), None, None], a, b)[:2]
