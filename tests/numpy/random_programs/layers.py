"""Recipes for the layers of neural networks, by their textbook formulas."""

import numpy as np

from .balls import Ball, composite, epsilon, through
from .elementwise import BEYOND_NUMPY
from .products import plus_bias, product_sizes
from .reductions import log_softmax, root, shifted, variance
from .writer import FLOAT, FULL_FLOAT, recipe, require


@recipe("nn.linear", FLOAT)
def linear(d, op, dtype):
    batches, rows, depth, columns = product_sizes(d)
    shapes = (batches, rows, depth), (columns, depth), (columns,)
    x, weight, bias = (d.operand(dtype, shape) for shape in shapes)
    product = composite(Ball.__matmul__, x, weight.moved(np.transpose))
    return d.call(op, plus_bias(product, bias), x, weight, bias)


@recipe("nn.embedding", FLOAT)
def embedded(d, op, dtype):
    table = d.operand(dtype, d.shape(2))
    indices = d.integers(d.shape(d.pick(1, 2), d.max_size // table.shape[1]), 0, table.shape[0])
    return d.call(op, table.moved(lambda v: v[indices.mid]), indices, table)


def packed(levels, bits):
    """Levels of shape (inputs, outputs), as `nn.Quantized` holds them."""
    if bits == 8:
        return levels.astype("b")
    return sum((levels[place::8] & 15) << 4 * place for place in range(8)).astype("i")


@recipe("nn.quantize nn.dequantize", FULL_FLOAT)
def quantized(d, op, dtype):
    """The scales are powers of two, and each block has an extreme level, so nothing is rounded."""
    bits, block, blocks = d.pick(4, 8), d.pick(8, 32), d.pick(1, 3)
    outputs, extreme = d.extent(d.max_size // (blocks * block)), -8 if bits == 4 else -127
    levels = d.rng.integers(extreme + 1, -extreme, (blocks * block, outputs))
    levels[::block] = extreme
    scales = (2.0 ** d.rng.integers(-6, 0, (blocks, outputs))).astype("e")
    weight = (levels * scales.repeat(block, 0)).T.astype(dtype)
    fields = packed(levels, bits), scales
    if op == "nn.dequantize":
        return d.call(op, Ball(dtype, weight), [*map(d.input, fields)], dtype)
    results = [Ball(x.dtype, x) for x in fields]
    return d.call(op, results, d.input(weight), bits=bits, block=block)


def standardised(x, axes):
    # The norms also subtract the deviations' mean, which rounds even if the first sum is exact.
    deviation = x - x.mean(axes, True)
    return (deviation - deviation.mean(axes, True)) / root(variance(x, axes) + 1e-5)


@recipe("nn.layer_norm", FLOAT)
def layer_normed(d, op, dtype):
    x = d.operand(dtype, d.shape(d.pick(2, 3)))
    operands = x, d.operand(dtype, x.shape[-1:]), d.operand(dtype, x.shape[-1:])
    return d.call(
        op, composite(lambda v, w, b: standardised(v, (-1,)) * w + b, *operands), *operands
    )


@recipe("nn.rms_norm", FLOAT)
def rms_normed(d, op, dtype):
    x = d.operand(dtype, d.shape(d.pick(2, 3)))
    weight = d.operand(dtype, x.shape[-1:])
    result = composite(lambda v, w: v / root((v * v).mean(-1, True) + 1e-5) * w, x, weight)
    return d.call(op, result, x, weight)


@recipe("nn.batch_norm", FLOAT)
def batch_normed(d, op, dtype):
    x = d.operand(dtype, d.shape(3))
    weight, bias, old_mean = (d.operand(dtype, x.shape[1:2]) for _ in range(3))
    old_variance = d.operand(dtype, x.shape[1:2], within=(0.25, 4))
    columns = (v.moved(np.expand_dims, -1) for v in (weight, bias))
    results = [
        composite(lambda v, w, b: standardised(v, (0, 2)) * w + b, x, *columns),
        composite(lambda v, old: v.mean((0, 2)) * 0.25 + old * 0.75, x, old_mean),
        composite(
            lambda v, old: variance(v, (0, 2), False, 1) * 0.25 + old * 0.75, x, old_variance
        ),
    ]
    running = {"mean": old_mean, "variance": old_variance}
    return d.call(op, results, x, weight, bias, running, momentum=0.25)


def exact_gelu(x):
    return x * ((x * np.sqrt(np.longdouble(0.5))).apply(BEYOND_NUMPY["erf"]) + 1) * 0.5


def approximate_gelu(x):
    inner = (x + x * x * x * 0.044715) * np.sqrt(2 / np.longdouble(np.pi))
    return x * (inner.apply(np.tanh) + 1) * 0.5


@recipe("nn.gelu nn.silu nn.softplus", FLOAT)
def activated(d, op, dtype):
    x = d.operand(dtype, within=(-6, 6))
    if op == "nn.silu":
        return d.call(op, composite(lambda v: v * v.apply(BEYOND_NUMPY["sigmoid"]), x), x)
    if op == "nn.softplus":
        return d.call(op, composite(lambda v: v.apply(lambda z: np.logaddexp(z, 0)), x), x)
    approximate = d.chance()
    result = composite(approximate_gelu if approximate else exact_gelu, x)
    return d.call(op, result, x, approximate=approximate)


@recipe("nn.cross_entropy", FLOAT)
def scored(d, op, dtype):
    logits = d.operand(dtype, d.shape(d.pick(2, 2, 3)), within=(-20, 20))
    *rows, classes = logits.shape
    labels = d.integers(rows, 0, classes)
    smoothing, reduction = d.pick(0.0, 0.125), d.pick("mean", "sum", "none")

    def loss(x):
        logs = log_softmax(x, -1)
        chosen = logs.moved(lambda v: np.take_along_axis(v, labels.mid[..., None], -1)[..., 0])
        each = chosen * (smoothing - 1) - logs.mean(-1) * smoothing
        return each if reduction == "none" else getattr(each, reduction)()

    options = {"label_smoothing": smoothing, "reduction": reduction}
    return d.call(op, composite(loss, logits), logits, labels, **options)


@recipe("nn.attention", FLOAT)
def attended(d, op, dtype):
    queries, keys = d.pick(1, 17, 17, 40, 70), d.pick(5, 17, 40, 70, 140)
    features = d.pick(5, 8, 16, 24, 64, 128)
    require(queries * keys * features <= 30 * d.max_size)
    return attention_of(d, dtype, queries, keys, features, d.pick(features, 3))


def attention_of(d, dtype, queries, keys, features, value_features):
    key_heads, sharing = d.pick(1, 2), d.pick(1, 2)
    q = d.operand(dtype, (key_heads * sharing, queries, features), within=(-2, 2))
    k = d.operand(dtype, (key_heads, keys, features), within=(-2, 2))
    v = d.operand(dtype, (key_heads, keys, value_features))
    options = {"is_causal": d.chance(), "scale": 0.125}
    is_seen = np.tri(queries, keys, keys - queries if options["is_causal"] else keys, bool)
    if d.chance(0.3):
        options["mask"] = d.operand(np.dtype(bool), (queries, keys))
        is_seen = is_seen & options["mask"].mid

    def attend(q, k, v):
        k, v = (x.moved(np.repeat, sharing, 0) for x in (k, v))
        scores = q @ k.moved(np.matrix_transpose) * 0.125
        weights = shifted(scores, -1)[0].apply(np.exp).moved(np.multiply, is_seen)
        total = weights.sum(-1, True)
        # Tensor cores take the weights in the operands' dtype, where the least may underflow.
        least = 2.0**-24 * total.mid if dtype == np.float16 else 0
        weights = weights.grown(epsilon(dtype) / 2 * weights.mid + least)
        return weights @ v / through(total.dtype, np.where, is_seen.any(-1)[:, None], total, 1)

    return d.call("nn.attention", composite(attend, q, k, v), q, k, v, **options)
