"""Parts of language and vision models. A GPU gets bfloat16, and the CPU float32."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from .libraries import Library
from .program import Array, Draw, program

HEAD_WIDTH = 64
LAYERS = 8  # that decode a token
Arrays = Sequence[Array]


def sum_of_squares(lib: Library, x: Array) -> Array:
    return lib.xp.sum(lib.float32(x) ** 2)


def rms_normalised(lib: Library, x: Array) -> Array:
    wide = lib.float32(x)
    scale = lib.rsqrt(lib.xp.mean(wide * wide, axis=-1, keepdims=True) + 1e-6)
    return lib.astype(wide * scale, x.dtype)


def with_positions(lib: Library, heads: Array, angles: Array) -> Array:
    """The rotary embedding, which pairs each feature with one of the other half."""
    xp, half = lib.xp, HEAD_WIDTH // 2
    real, imaginary = lib.float32(heads[..., :half]), lib.float32(heads[..., half:])
    cosine, sine = xp.cos(angles), xp.sin(angles)
    turned = [real * cosine - imaginary * sine, real * sine + imaginary * cosine]
    return lib.astype(xp.concat(turned, axis=-1), heads.dtype)


def llama_layer(
    lib: Library, x: Array, angles: Array, weights: Arrays, past: Arrays = ()
) -> Arrays:
    """Returns its output, keys and values. Given `past` keys and values, it attends to those."""
    *to_heads, from_heads, gate, up, down = weights
    normalised = rms_normalised(lib, x)
    queries, keys, values = (
        lib.xp.swapaxes((normalised @ w.T).reshape((*x.shape[:2], -1, HEAD_WIDTH)), 1, 2)
        for w in to_heads
    )
    queries, keys = with_positions(lib, queries, angles), with_positions(lib, keys, angles)
    seen_keys, seen_values = past or (keys, values)
    mixed = lib.attention(queries, seen_keys, seen_values, is_causal=not past)
    x = x + lib.xp.swapaxes(mixed, 1, 2).reshape(x.shape) @ from_heads.T
    normalised = rms_normalised(lib, x)
    hidden = lib.nn.silu(normalised @ gate.T) * (normalised @ up.T)
    return x + hidden @ down.T, keys, values


def layer_weights(draw: Draw, width: int) -> list[torch.Tensor]:
    """Four heads of queries share each head of keys and values."""
    outputs = [width, width // 4, width // 4, width, 4 * width, 4 * width]
    return [*(draw.weights(count, width) for count in outputs), draw.weights(width, 4 * width)]


def prompt(draw: Draw) -> list[torch.Tensor]:
    length = width = draw.size(gpu=2048, cpu=512)
    x = draw.activations(draw.size(gpu=4, cpu=1), length, width)
    return [x, draw.uniform(length, HEAD_WIDTH // 2), *layer_weights(draw, width)]


@program(prompt)
def llama_prefill(lib: Library, x: Array, angles: Array, *weights: Array) -> Array:
    return llama_layer(lib, x, angles, weights)[0]


@program(prompt)
def llama_grad(lib: Library, x: Array, angles: Array, *weights: Array) -> Arrays:
    return tuple(
        lib.grad(lambda w: sum_of_squares(lib, llama_prefill(lib, x, angles, *w)))(weights)
    )


def next_token(batch: int, draw: Draw) -> list[torch.Tensor]:
    length = width = draw.size(gpu=2048, cpu=512)
    inputs = [draw.activations(batch, 1, width), draw.uniform(1, HEAD_WIDTH // 2)]
    past = batch, width // 4 // HEAD_WIDTH, length, HEAD_WIDTH
    for _ in range(LAYERS):
        inputs += [*layer_weights(draw, width), draw.activations(*past), draw.activations(*past)]
    return inputs


@program(partial(next_token, 16), name="llama_decode_16")
@program(partial(next_token, 1))
def llama_decode(lib: Library, x: Array, angles: Array, *layers: Array) -> Arrays:
    """It gives the token's keys and values back, as each library would store them differently."""
    appended: list[Array] = []
    each = len(layers) // LAYERS
    for start in range(0, len(layers), each):
        layer = layers[start : start + each]
        x, keys, values = llama_layer(lib, x, angles, layer[:-2], layer[-2:])
        appended += [keys, values]
    return x, *appended


def heads(draw: Draw) -> list[torch.Tensor]:
    shape = draw.size(gpu=4, cpu=1), draw.size(gpu=16, cpu=4), draw.size(gpu=4096, cpu=1024), 128
    return [draw.activations(*shape) for _ in range(3)]


@program(heads)
def attention(lib: Library, queries: Array, keys: Array, values: Array) -> Array:
    return lib.attention(queries, keys, values, is_causal=True)


@program(heads)
def attention_grad(lib: Library, *operands: Array) -> Arrays:
    return tuple(lib.grad(lambda x: sum_of_squares(lib, attention(lib, *x)))(operands))


def heads_and_places(draw: Draw) -> list[torch.Tensor]:
    inputs = heads(draw)
    return [*inputs, torch.arange(inputs[0].shape[2], dtype=torch.float, device=draw.device)]


@program(heads_and_places)
def attention_by_hand(
    lib: Library, queries: Array, keys: Array, values: Array, places: Array
) -> Array:
    """A variant that has to be written out: its scores are soft-capped, and fall with distance."""
    cap, xp = 30, lib.xp
    capped = cap * xp.tanh(lib.float32(queries @ keys.mT) * (queries.shape[-1] ** -0.5 / cap))
    shares = lib.softmax(capped - 0.01 * xp.abs(places[:, None] - places))
    return lib.astype(shares, values.dtype) @ values


def quantised_layer(rows: int, draw: Draw) -> list[torch.Tensor]:
    """Each block of 32 weights has 16 bytes and a scale."""
    blocks = draw.size(gpu=28672, cpu=4096), 4096 // 32
    return [draw.activations(rows, 4096), draw.pixels(*blocks, 16), draw.activations(*blocks, 1)]


@program(partial(quantised_layer, 16), name="int4_linear_16")
@program(partial(quantised_layer, 1))
def int4_linear(lib: Library, x: Array, codes: Array, scales: Array) -> Array:
    levels = lib.astype(lib.xp.concat([codes & 15, codes >> 4], axis=-1), x.dtype) - 8
    return x @ (levels * scales).reshape((-1, x.shape[1])).T


def last_layer(draw: Draw) -> list[torch.Tensor]:
    tokens, words = draw.size(gpu=8192, cpu=256), 32000
    labels = draw.below(words, tokens, dtype=torch.int64)
    return [draw.activations(tokens, 768), draw.weights(words, 768), labels]


@program(last_layer)
def vocabulary_loss_grad(lib: Library, x: Array, embeddings: Array, labels: Array) -> Arrays:
    def loss(hidden: Array, weights: Array) -> Array:
        return lib.float32(lib.cross_entropy(hidden @ weights.T, labels))

    return tuple(lib.grad(loss, argnums=(0, 1))(x, embeddings))


def batch_normalised(lib: Library, x: Array) -> Array:
    by_channel = partial(lib.xp.mean, axis=(0, 2, 3), keepdims=True)
    wide = lib.float32(x)
    centred = wide - by_channel(wide)
    return lib.astype(centred * lib.rsqrt(by_channel(centred * centred) + 1e-5), x.dtype)


def residual(lib: Library, x: Array, weights: Arrays, norm: Callable[[Array], Array]) -> Array:
    hidden = x
    for w in weights[:-1]:
        hidden = lib.relu(norm(lib.conv2d(hidden, w)))
    return lib.relu(x + norm(lib.conv2d(hidden, weights[-1])))


def feature_maps(draw: Draw, channels: int) -> torch.Tensor:
    return draw.activations(draw.size(gpu=64, cpu=4), channels, 56, 56)


def block_inputs(draw: Draw) -> list[torch.Tensor]:
    layers = (64, 256, 1), (64, 64, 3), (256, 64, 1)
    weights = [draw.weights(outputs, inputs, side, side) for outputs, inputs, side in layers]
    return [feature_maps(draw, 256), *weights]


@program(block_inputs)
def resnet_block(lib: Library, x: Array, *weights: Array) -> Array:
    """For inference, where a batch norm is a scale and a shift."""
    return residual(lib, x, weights, lambda y: y * 0.5 + 0.25)


@program(block_inputs)
def resnet_block_grad(lib: Library, x: Array, *weights: Array) -> Arrays:
    def loss(w: Arrays) -> Array:
        return sum_of_squares(lib, residual(lib, x, w, lambda y: batch_normalised(lib, y)))

    return tuple(lib.grad(loss)(weights))


@program(lambda draw: [feature_maps(draw, 96), draw.weights(96, 1, 7, 7)])
def depthwise(lib: Library, x: Array, weights: Array) -> Array:
    return lib.gelu(lib.conv2d(x, weights, groups=x.shape[1]))


@program(lambda draw: [draw.normal(draw.size(gpu=64, cpu=8), 128256)])
def top_k(lib: Library, logits: Array) -> Array:
    return lib.largest(logits, 50)
