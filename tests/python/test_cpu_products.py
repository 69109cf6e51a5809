"""The CPU's products of bytes, of quantised weights and of packed weights, against NumPy.

`check` runs the same schedules for AVX2's eight lanes, and reports any access out of bounds.
"""

import numpy as np
import pytest
from checks import assert_close, normal
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from test_quantized import by_hand

import fusile as fu


@pytest.fixture(params=["cpu", "check:cpu:x86-64-v3"])
def device(request):
    with fu.defaults(device=request.param):
        yield request.param


def on_host(x):
    return np.asarray(x.to_device("cpu"))


def extreme_bytes(seed, dtype, *shape):
    """Half are at an end of their range, where a sum of two products overflows 16 bits."""
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = random.integers(limits.min, limits.max + 1, shape)
    ends = random.choice([limits.min, limits.max], shape)
    return np.where(random.random(shape) < 0.5, ends, values).astype(dtype)


def less(xp, x, zero):
    return xp.astype(x, xp.int32) - xp.astype(zero, xp.int32)


@pytest.mark.parametrize(("left", "right"), [("B", "B"), ("B", "b"), ("b", "B"), ("b", "b")])
def test_bytes_are_multiplied_exactly(device, left, right):
    shapes = (2, 7, 37), (2, 7, 1), (2, 37, 19), (19,)
    given = [extreme_bytes(i, (left, right)[i // 2], *shape) for i, shape in enumerate(shapes)]

    def product(xp, a, zero_of_a, b, zero_of_b):
        if left == right:
            return xp.astype(a, xp.int32) @ xp.astype(b, xp.int32)
        return less(xp, a, zero_of_a) @ less(xp, b, zero_of_b)

    found = product(fu, *map(fu.asarray, given))
    if device != "cpu":
        assert "dot_bytes" in fu.explain(found, source=True)
    assert_array_equal(on_host(found), product(np, *given), strict=True)


def test_a_zero_point_may_change_along_the_sum():
    a, zero, b = (
        extreme_bytes(0, "B", 5, 32),
        extreme_bytes(1, "B", 32),
        extreme_bytes(2, "b", 32, 8),
    )
    with fu.defaults(device="cpu"):
        found = less(fu, fu.asarray(a), fu.asarray(zero)) @ fu.astype(fu.asarray(b), fu.int32)
    assert_array_equal(found, less(np, a, zero) @ b.astype("i"))


def in_halves(xp, codes):
    return xp.concat([codes & 15, codes >> 4], axis=-1)


def interleaved(xp, codes):
    shifts = xp.astype(4 * xp.arange(2), xp.uint8)
    return ((codes[..., None] >> shifts) & 15).reshape((*codes.shape[:-1], -1))


@pytest.mark.parametrize("unpack", [in_halves, interleaved])
@pytest.mark.parametrize("rows", [1, 5, 70])
def test_weights_that_are_unpacked_by_hand_are_never_stored(device, unpack, rows):
    def layer(xp, x, codes, scales):
        weights = (xp.astype(unpack(xp, codes), x.dtype) - 8) * scales
        return x @ weights.reshape((-1, x.shape[1])).T

    outputs, blocks = (203, 160) if device == "cpu" else (19, 3)
    x, scales = normal(0, rows, 32 * blocks), normal(1, outputs, blocks, 1)
    codes = extreme_bytes(2, "B", outputs, blocks, 16)
    found = layer(fu, *map(fu.asarray, (x, codes, scales)))
    if device == "cpu":
        fu.reset_stats()
        before = fu.stats().live_bytes
        fu.eval(found)
        assert fu.stats().peak_bytes - before < 4 * codes.size
    assert_close(on_host(found), layer(np, x.astype("d"), codes, scales))


@pytest.mark.parametrize(("dtype", "block"), [("i", 32), ("I", 24), ("b", 64), ("B", 192)])
@pytest.mark.parametrize("rows", [1, 11])
def test_activations_in_8_bits(device, dtype, block, rows):
    weight, values = by_hand(dtype, 37, 192, block)
    # The greatest input of each block is a whole number of steps, and no input lies near a tie.
    random = np.random.default_rng(0)
    levels = random.integers(-126, 127, (rows, 192 // block, block))
    levels[..., 1] = -127
    steps = random.uniform(0.5, 2, (rows, 192 // block, 1))
    noise = random.uniform(-0.4, 0.4, levels.shape) * (levels != -127)
    x = fu.asarray(((levels + noise) * steps).reshape(rows, 192).astype("f"))
    found = fu.nn.linear(x, weight, int8_activations=True)
    assert_close(on_host(found), (levels * steps).reshape(rows, 192) @ values.T)


def test_activations_in_8_bits_need_a_quantised_weight():
    with pytest.raises(TypeError, match="int8_activations needs a weight that `quantize` gave"):
        fu.nn.linear(fu.ones((1, 8)), fu.ones((8, 8)), int8_activations=True)


def test_a_graph_multiplies_by_packed_weights(device):
    floats, bytes_ = normal(0, 96, 300), extreme_bytes(1, "b", 300, 96)

    def model(xp, x, levels):
        sums = less(xp, levels, levels[:1, :1]) @ xp.astype(xp.asarray(bytes_), xp.int32)
        return x @ xp.asarray(floats).T, sums

    shape = fu.Dim("rows", min=1), 300
    graph = fu.export(lambda *x: model(fu, *x), fu.Spec(shape), fu.Spec(shape, fu.uint8))
    for rows in 1, 13:
        given = normal(2, rows, 300), extreme_bytes(3, "B", rows, 300)
        operands = [fu.asarray(x) for x in given]
        assert fu.explain(graph, *operands).count("direct") == 2
        for found, expected in zip(graph(*operands), model(np, *given), strict=True):
            assert_close(on_host(found), expected)


def windows(x, side, stride, padding, beyond=0.0):
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2, constant_values=beyond)
    return sliding_window_view(padded, (side, side), (2, 3))[:, :, ::stride, ::stride]


def convolved(x, filters, stride=1, padding=0):
    return np.einsum("nchwij,fcij->nfhw", windows(x, filters.shape[2], stride, padding), filters)


def test_a_graph_keeps_its_channels_last_between_convolutions(device):
    stem, inner, mixer = normal(0, 16, 3, 3, 3), normal(1, 16, 16, 3, 3), normal(2, 32, 32, 1, 1)
    bias = normal(3, 16, 1, 1)

    def model(x):
        x = fu.relu(fu.conv2d(x, fu.asarray(stem), stride=2, padding=1) + fu.asarray(bias))
        x = fu.max_pool2d(x, 3, stride=2, padding=1)
        x = fu.concat([x, x + fu.conv2d(x, fu.asarray(inner), padding=1)], axis=1)
        x = fu.conv2d(x, fu.asarray(mixer))
        return x, fu.mean(x, axis=(2, 3))

    images = normal(4, 2, 3, 13, 10)
    x = np.maximum(convolved(images.astype("d"), stem, 2, 1) + bias, 0)
    x = windows(x, 3, 2, 1, -np.inf).max((4, 5))
    x = convolved(np.concatenate([x, x + convolved(x, inner, 1, 1)], 1), mixer)
    graph = fu.export(model, fu.Spec((fu.Dim("batch", min=1), 3, 13, 10)))
    assert fu.explain(graph, fu.asarray(images)).count("direct") == 3
    for found, expected in zip(graph(fu.asarray(images)), [x, x.mean((2, 3))], strict=True):
        assert_close(on_host(found), expected)
    # Under a transform it has its plain weights, and so its derivatives.
    if device == "cpu":
        slopes = (
            fu.grad(lambda x, f=f: fu.sum(f(x)[1]))(fu.asarray(images)) for f in (graph, model)
        )
        assert_close(*slopes)


@pytest.mark.parametrize(("padding", "extra"), [((0, 0), (0, 0)), ((1, 4), (1, 2))])
def test_a_transposed_convolution_goes_by_phases(device, padding, extra):
    x, filters = normal(0, 2, 6, 4, 5), normal(1, 6, 5, 4, 6)
    full = np.zeros((2, 10, 3 * 2 + 4 + extra[0], 4 * 3 + 6 + extra[1]))
    for group, i, j in np.ndindex(2, 4, 5):
        inputs = slice(3 * group, 3 * group + 3)
        full[:, 5 * group : 5 * group + 5, 2 * i : 2 * i + 4, 3 * j : 3 * j + 6] += np.einsum(
            "nc,cfij->nfij", x[:, inputs, i, j], filters[inputs]
        )
    (down, across), (height, width) = padding, full.shape[2:]
    options = {"stride": (2, 3), "padding": padding, "output_padding": extra, "groups": 2}
    found = fu.conv_transpose2d(fu.asarray(x), fu.asarray(filters), **options)
    assert_close(on_host(found), full[:, :, down : height - down, across : width - across])
