"""Norms, activations and layers over sequences, against their formulas in NumPy."""

import numpy as np
import pytest
from checks import assert_close, check, normal
from scipy.special import expit, log_expit, softmax

import fusile as fu

ACTIVATIONS = {
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.05070098735548 * np.where(x > 0, x, 1.67326324235438 * np.expm1(x)),
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "log_sigmoid": log_expit,
    "glu": lambda x: x[:, :4] * expit(x[:, 4:]),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    check(getattr(fu.nn, name), ACTIVATIONS[name], 3 * normal(0, 3, 8))


def test_group_and_instance_norm(device):
    def reference(x, weight, bias, groups=2):
        rows = x.reshape(len(x), groups, -1)
        rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
        return rows.reshape(x.shape) * weight[:, None] + bias[:, None]

    x, weight, bias = normal(1, 2, 6, 5), normal(2, 6), normal(3, 6)
    check(lambda v, *given: fu.nn.group_norm(v, 2, *given), reference, x, weight, bias)
    found = fu.nn.instance_norm(
        fu.asarray(x.mT), fu.asarray(weight), fu.asarray(bias), channels="last"
    )
    assert_close(found, reference(x, weight, bias, groups=6).mT)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_multiplies_pairs_by_a_phase(device, interleaved):
    first, second = (slice(0, 6, 2), slice(1, 6, 2)) if interleaved else (slice(3), slice(3, 6))

    def reference(x):
        phases = np.exp(1j * np.outer(np.arange(4, 9), 100.0 ** -(np.arange(3) / 3)))
        turned, y = (x[..., first] + 1j * x[..., second]) * phases, x.copy()
        y[..., first], y[..., second] = turned.real, turned.imag
        return y

    options = {"base": 100, "interleaved": interleaved, "features": 6}
    x = normal(4, 2, 5, 8)
    check(lambda v: fu.nn.rope(v, 4, **options), reference, x)
    assert_close(fu.nn.rope(fu.asarray(x), fu.arange(4, 9), **options), reference(x))


def recurrent_weights(gates):
    rows = 4 * gates
    return [normal(5, rows, 3), normal(6, rows, 4) / 2, normal(7, rows), normal(8, rows)]


def test_lstm(device):
    def reference(x, h, w_ih, w_hh, b_ih, b_hh):
        c, outputs = 0, []
        for step in x:
            i, f, g, o = np.split(step @ w_ih.T + b_ih + h @ w_hh.T + b_hh, 4, -1)
            c = expit(f) * c + expit(i) * np.tanh(g)
            outputs.append(h := expit(o) * np.tanh(c))
        return np.array([*outputs, h, c])

    def function(x, h, *weights):
        outputs, *state = fu.nn.lstm(x, weights, h)
        return fu.concat([outputs, fu.stack(state)])

    check(function, reference, normal(9, 6, 2, 3), normal(10, 2, 4), *recurrent_weights(4))


def test_gru_backwards(device):
    def reference(x, w_ih, w_hh, b_ih, b_hh):
        h, outputs = np.zeros((2, 4)), []
        for step in x[::-1]:
            given, own = np.split(step @ w_ih.T + b_ih, 3, -1), np.split(h @ w_hh.T + b_hh, 3, -1)
            r, z = expit(given[0] + own[0]), expit(given[1] + own[1])
            outputs.append(h := (1 - z) * np.tanh(given[2] + r * own[2]) + z * h)
        return np.array(outputs[::-1])

    check(
        lambda x, *w: fu.nn.gru(x, w, reverse=True).outputs,
        reference,
        normal(11, 6, 2, 3),
        *recurrent_weights(3),
    )


def test_gradients_are_clipped_together():
    gradients = {"a": fu.asarray([3e30, 0]), "b": fu.asarray([[4e30]])}
    clipped, norm = fu.nn.clip_grad_norm(gradients, 10)
    assert_close(norm, 5e30)
    assert_close(clipped["a"], [6, 0])
    assert_close(clipped["b"], [[8]])
    assert fu.nn.clip_grad_norm([fu.asarray([0.5])], 10)[0][0].tolist() == [0.5]
    assert np.isnan(fu.nn.clip_grad_norm([fu.asarray([1, np.inf])], 10)[0][0]).all()


@pytest.mark.parametrize("key_heads", [1, 2])
def test_grouped_heads_decode_from_a_16_bit_cache_without_a_copy(device, key_heads):
    q, cache = normal(0, 8, 1, 64, dtype="e"), normal(1, 2, key_heads, 1024, 64, dtype="e")
    stored = fu.asarray(cache)
    found = fu.nn.attention(fu.asarray(q), stored[0], stored[1])
    fu.reset_stats()
    before = fu.stats().live_bytes
    fu.eval(found)
    assert fu.stats().peak_bytes - before < cache.nbytes
    k, v = cache.astype("d").repeat(8 // key_heads, 1)
    assert_close(found, softmax(q @ k.mT / 8, -1) @ v, np.finfo("f").eps)
