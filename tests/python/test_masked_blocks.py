"""Attention leaves out the blocks that a long mask hides, forward and backward."""

import numpy as np
import pytest
from checks import HAS_GPU, WITH_TENSOR_CORES, normal
from numpy.testing import assert_allclose

import fusile as fu

QUERIES, KEYS, FEATURES = 140, 530, 16
QUERY, KEY = np.ogrid[:QUERIES, :KEYS]
MASKS = {
    "window": abs(3 * QUERY - KEY) < 40,
    "padding": np.reshape([70, 129], (2, 1, 1, 1)) > KEY,
    "by head, with blind queries": (QUERY >= 64) & (np.reshape([1, 2], (2, 1, 1)) == KEY // 100),
}


def attention_and_gradients(q, k, v, slope, mask):
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(FEATURES)) * mask
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    y = weights @ v
    changes = weights * (slope @ v.swapaxes(2, 3) - (slope * y).sum(-1, keepdims=True))
    changes /= np.sqrt(FEATURES)
    return y, changes @ k, changes.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ slope


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize(
    ("device", "dtype", "bound"),
    [
        ("cpu", np.float32, 1e-5),
        (WITH_TENSOR_CORES, np.float16, 2**-7),
        *([("cuda", np.float32, 1e-5)] if HAS_GPU else []),
    ],
)
def test_the_results_are_those_of_the_whole_mask(name, device, dtype, bound):
    mask = MASKS[name]
    values = [
        normal(seed, 2, 2, length, FEATURES).astype(dtype)
        for seed, length in enumerate([QUERIES, KEYS, KEYS, QUERIES])
    ]
    with fu.defaults(device=device):
        q, k, v, slope = map(fu.asarray, values)
        offsets = np.where(mask, 0, -np.inf).astype(dtype)
        given = fu.asarray(offsets if name == "padding" else mask)
        y, pull_back = fu.vjp(lambda *x: fu.nn.attention(*x, mask=given), q, k, v)
        assert "mask_spans" in str(fu.explain(y))
        found = y, *pull_back(slope)
    wanted = attention_and_gradients(*(x.astype(np.float64) for x in values), mask)
    for x, expected in zip(found, wanted, strict=True):
        assert_allclose(x, expected, atol=bound)


def test_hidden_blocks_are_never_read():
    q, k, v = (normal(seed, 1, 1, KEYS, FEATURES).astype(np.float32) for seed in range(3))
    v[..., 128:, :] = np.nan
    with fu.defaults(device="cpu"):
        y = fu.nn.attention(*map(fu.asarray, (q, k, v)), mask=fu.asarray(KEY < 100))
    weights = np.exp(q @ k[..., :100, :].swapaxes(2, 3) / np.sqrt(FEATURES))
    assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ v[..., :100, :], atol=1e-5)
