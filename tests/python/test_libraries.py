"""What goes to NVIDIA's libraries on a GPU, against NumPy."""

import numpy as np
import pytest
from checks import assert_close, normal
from numpy.lib.stride_tricks import sliding_window_view

import fusile as fu


@pytest.fixture
def gpu(device):
    if not device.name.startswith("cuda"):
        pytest.skip("only CUDA has these libraries")


def rounded(seed, shape, dtype):
    """An array, and its values in float64."""
    x = fu.asarray(normal(seed, *shape)).astype(dtype)
    return x, np.asarray(x.astype(fu.float32)).astype("d")


def check_weights_gradient(images, filters, side, stride, padding, dilation, groups):
    x = normal(0, *images)
    edges = [(0, 0), (0, 0), (padding, padding), (padding, padding)]
    span = (side - 1) * dilation + 1
    windows = sliding_window_view(np.pad(x.astype("d"), edges), (span, span), (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    slope = normal(1, len(x), filters, *windows.shape[2:4])
    pairs = zip(np.split(slope, groups, 1), np.split(windows, groups, 1), strict=True)
    expected = np.concatenate([np.einsum("noyx,niyxhw->oihw", *pair) for pair in pairs])

    def loss(w):
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        return fu.sum(fu.conv2d(fu.asarray(x), w, **options) * fu.asarray(slope))

    assert_close(fu.grad(loss)(fu.zeros(expected.shape)), expected, 2e-5)


# The images' shape, the filters, and their side, stride, padding, dilation and groups.
CONVOLUTIONS = [((3, 6, 9, 8), 8, 3, 1, 1, 1, 1), ((2, 10, 12, 9), 12, 3, 2, 0, 2, 2)]


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_the_gradient_of_weights(gpu, case):
    check_weights_gradient(*case)


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_the_gradient_of_weights_where_cudnn_is_missing(case):
    with fu.defaults(device="check:cuda"):
        check_weights_gradient(*case)


@pytest.mark.parametrize("dtype", [fu.float32, fu.bfloat16], ids=str)
@pytest.mark.parametrize("sizes", [(256, 128, 192), (101, 77, 33)])
def test_sums_after_a_product(gpu, dtype, sizes):
    rows, depth, columns = sizes
    shapes = (rows, depth), (columns, depth), (columns,), (rows, columns)
    arrays, values = zip(*(rounded(*each, dtype) for each in enumerate(shapes)), strict=True)
    for layer in (
        lambda x, w, bias, _: x @ w.T + bias,
        lambda x, w, _, residual: residual + x @ w.T,
        lambda x, w, bias, residual: x @ w.T + bias + residual,
    ):
        found = fu.jit(layer)(*arrays).astype(fu.float32)
        assert_close(found, layer(*values), 1e-5 if dtype is fu.float32 else 2**-7)


def attention_and_gradients(q, k, v, slope, is_causal):
    """Of heads that share their keys and values."""
    scale = q.shape[-1] ** -0.5
    scores = q @ k.T * scale
    if is_causal:
        scores = np.where(np.tri(len(k), dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    of_weights = slope @ v.T
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True)) * scale
    return weights @ v, of_scores @ k, (of_scores.mT @ q).sum(0), (weights.mT @ slope).sum(0)


@pytest.mark.parametrize(
    ("dtype", "features", "group", "is_causal"),
    [(fu.bfloat16, 128, 1, True), (fu.float16, 64, 2, False)],
    ids=str,
)
def test_large_attention(gpu, dtype, features, group, is_causal):
    shapes = [(2, 2048, heads, features) for heads in (16, 16 // group, 16 // group, 16)]
    arrays, values = zip(*(rounded(*each, dtype) for each in enumerate(shapes)), strict=True)

    def attend(*operands):
        heads = (fu.swapaxes(x, 1, 2) for x in operands)
        return fu.swapaxes(fu.nn.attention(*heads, is_causal=is_causal), 1, 2)

    def gradients(q, k, v, slope):
        return fu.vjp(attend, q, k, v)[1](slope)

    def last_group(x):
        """Of the last batch: all of its queries' heads, or the one of its keys."""
        return x[-1, :, -group:].swapaxes(0, 1) if x.shape[2] == 16 else x[-1:, :, -1]

    q, k, v, slope = map(last_group, values)
    expected = attention_and_gradients(q, k[0], v[0], slope, is_causal)
    found = fu.jit(attend)(*arrays[:3]), *fu.jit(gradients)(*arrays)
    for x, wanted in zip(found, expected, strict=True):
        part = last_group(np.asarray(x.astype(fu.float32)))
        assert_close(part.reshape(wanted.shape), wanted, 2**-6)
