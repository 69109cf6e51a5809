"""Layers that are written as NumPy users write them get the kernels of the library's own."""

import math

import numpy as np
import pytest

import fusile as fu

BATCH, LENGTH, HEADS, FEATURES = 2, 18, 2, 8
WIDTH = HEADS * FEATURES


def split_heads(xp, x):
    return xp.permute_dims(xp.reshape(x, (BATCH, LENGTH, HEADS, FEATURES)), (0, 2, 1, 3))


def merge_heads(xp, x):
    return xp.reshape(xp.permute_dims(x, (0, 2, 1, 3)), (BATCH, LENGTH, WIDTH))


def written_attention(xp, x, gain, bias):
    q, k, v = (split_heads(xp, x[..., i * WIDTH : (i + 1) * WIDTH]) for i in range(3))
    scores = q @ k.mT
    scores /= math.sqrt(FEATURES)
    scores += (1 - xp.tril(xp.ones((LENGTH, LENGTH), dtype=xp.float32))) * -1e10
    powers = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
    return merge_heads(xp, powers / xp.sum(powers, axis=-1, keepdims=True) @ v)


def library_attention(x, gain, bias):
    q, k, v = (split_heads(fu, x[..., i * WIDTH : (i + 1) * WIDTH]) for i in range(3))
    return merge_heads(fu, fu.nn.attention(q, k, v, is_causal=True))


def written_layer_norm(xp, x, gain, bias):
    mean = xp.mean(x, axis=-1)[..., None]
    variance = xp.mean((x - mean) ** 2, axis=-1)[..., None]
    return gain * (x - mean) * (variance + 1e-5) ** -0.5 + bias


def written_gelu(xp, x, gain, bias):
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def library_gelu(x, gain, bias):
    return fu.nn.gelu(x, approximate=True)


@pytest.mark.parametrize(
    ("written", "library"),
    [
        (written_attention, library_attention),
        (written_layer_norm, fu.nn.layer_norm),
        (written_gelu, library_gelu),
    ],
)
def test_written_layers_get_the_librarys_plan(written, library):
    rng = np.random.default_rng(0)
    shapes = [(BATCH, LENGTH, 3 * WIDTH), (3 * WIDTH,), (3 * WIDTH,)]
    given = [rng.standard_normal(shape, np.float32) for shape in shapes]
    arrays = [fu.asarray(x) for x in given]

    def plan_of(result):
        return [line for line in fu.explain(result).splitlines() if "stores" not in line]

    assert plan_of(written(fu, *arrays)) == plan_of(library(*arrays))
    np.testing.assert_allclose(written(fu, *arrays), written(np, *given), atol=1e-5)


def causal(xp, scores, places):
    return xp.where(places[:, None] >= places, scores, -math.inf)


def in_band(xp, scores, places):
    return xp.where(xp.abs(places[:, None] - places) < 5, xp.tanh(scores), -math.inf)


SCORE_CHANGES = {
    "capped": lambda xp, s, places, slopes: 3 * xp.tanh(s / 3),
    "by_distance": lambda xp, s, places, slopes: (
        xp.tanh(s) - slopes[:, None, None] * xp.abs(places[:, None] - places)
    ),
    "read_twice": lambda xp, s, places, slopes: xp.where(s > 0, s, s * slopes[0]),
    "capped_and_causal": lambda xp, s, places, slopes: causal(xp, xp.tanh(s) * 2, places),
    "in_a_band": lambda xp, s, places, slopes: in_band(xp, s, places),
    "by_key": lambda xp, s, places, slopes: s * xp.cos(places),
}


@pytest.mark.parametrize("length", [5, 70])  # the shorter is left to plain ops
@pytest.mark.parametrize("dtype", [fu.float32, fu.float16], ids=str)
@pytest.mark.parametrize("change", SCORE_CHANGES)
def test_any_change_of_the_scores_fuses_into_attention(device, change, dtype, length):
    def attend(xp, q, k, v, places, slopes):
        scores = xp.astype(q @ k.mT, places.dtype)
        scores = SCORE_CHANGES[change](xp, scores, places, slopes)
        powers = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
        return xp.astype(powers / xp.sum(powers, axis=-1, keepdims=True), v.dtype) @ v

    heads = np.random.default_rng(0).uniform(-1, 1, (3, 2, 3, length, 16)).astype(dtype.name)
    inputs = [*heads, np.arange(length, dtype=np.float32), np.float32([0.5, 0.25, 0.125])]
    result = attend(fu, *map(fu.asarray, inputs))
    if length > 16:
        assert fu.explain(result).count(": attention,") == 1
        assert (
            f"{length}, {length})" not in fu.explain(result).partition("shapes")[2].split("\n")[0]
        )
    expected = attend(np, *(x.astype(np.float64) for x in inputs))
    np.testing.assert_allclose(result.to_device("cpu"), expected, atol=16 * fu.finfo(dtype).eps)
