"""Products and attention with a TMA producer, on Hopper or on the imitation of a small one."""

import numpy as np
import pytest
from checks import HAS_GPU, WITH_TENSOR_CORES, normal
from numpy.testing import assert_allclose, assert_array_equal

import fusile as fu


@pytest.fixture(autouse=True)
def on_tensor_cores():
    with fu.defaults(device=WITH_TENSOR_CORES):
        yield


def small_integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


@pytest.mark.parametrize("left_is_transposed", [False, True])
@pytest.mark.parametrize("right_is_transposed", [False, True])
def test_a_product_in_each_layout_with_an_epilogue(left_is_transposed, right_is_transposed):
    a, b, bias = small_integers(0, 3, 136, 72), small_integers(1, 3, 72, 40), small_integers(2, 40)

    def stored(x, is_transposed):
        return fu.asarray(x.swapaxes(1, 2).copy()).mT if is_transposed else fu.asarray(x)

    with fu.options(vendor_libraries=False):
        product = stored(a, left_is_transposed) @ stored(b, right_is_transposed)
        y = fu.maximum(product + fu.asarray(bias), 0)
    assert "specialise" in str(fu.explain(y))
    assert_array_equal(y, np.maximum(a.astype(np.float64) @ b + bias, 0))


def test_a_product_that_goes_round_its_stages_and_reads_a_view():
    a, b = small_integers(0, 150, 400), small_integers(1, 328, 264)
    with fu.options(vendor_libraries=False):
        y = fu.asarray(a)[5:, 8:336] @ fu.asarray(b)
    assert "specialise" in str(fu.explain(y))
    assert_array_equal(y, a[5:, 8:336].astype(np.float64) @ b)


def test_rows_that_tma_cannot_fetch_get_another_kernel():
    a, b = small_integers(0, 140, 33), small_integers(1, 33, 24)
    with fu.options(vendor_libraries=False):
        y = fu.asarray(a) @ fu.asarray(b)
    assert "specialise" not in str(fu.explain(y))
    assert_array_equal(y, a.astype(np.float64) @ b)


def test_causal_attention_of_grouped_heads_in_several_turns():
    heads = 264 if HAS_GPU else 4
    q, k, v = (
        normal(seed, 1, *shape, 80).astype(np.float16)
        for seed, shape in enumerate([(heads, 140), (heads // 2, 270), (heads // 2, 270)])
    )
    y = fu.nn.attention(*map(fu.asarray, (q, k, v)), is_causal=True)
    assert "128 x 128" in str(fu.explain(y))
    scores = q.astype(np.float64) @ k.repeat(2, axis=1).swapaxes(2, 3) / np.sqrt(80)
    weights = np.exp(scores) * np.tri(140, 270, 130)
    assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ v.repeat(2, axis=1), atol=2**-9)
