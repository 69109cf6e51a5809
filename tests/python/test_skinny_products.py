"""Products with few rows on tensor cores, whose right factor is unpacked in registers.

Each formula runs on NumPy too, where ml_dtypes rounds after every op as Fusile does.
"""

import ml_dtypes
import numpy as np
import pytest
from checks import WITH_TENSOR_CORES, normal
from numpy.testing import assert_array_equal

import fusile as fu

BFLOAT16 = ml_dtypes.bfloat16


@pytest.fixture(autouse=True)
def on_tensor_cores():
    with fu.defaults(device=WITH_TENSOR_CORES):
        yield


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def halves_of_bytes(k, n, dtype):
    def unpack(xp, codes, scales):
        levels = xp.concat([codes & 15, codes >> 4], axis=-1).astype(dtype) - 8
        return (levels.astype(dtype) * scales).reshape((n, k)).T

    return unpack, integers("B", n, k // 32, 16), normal(1, n, k // 32, 1).astype(dtype)


def fields_of_words(k, n, dtype):
    def unpack(xp, words, zeros, scales):
        shifts = 4 * xp.arange(8, dtype=words.dtype)[:, None]
        levels = ((words[:, None] >> shifts) & 15).astype(dtype).reshape((k // 64, 64, n))
        return (levels * scales + zeros).reshape((k, n))

    zeros, scales = (normal(seed, k // 64, 1, n).astype(dtype) for seed in (1, 2))
    return unpack, integers("i", k // 8, n), zeros, scales


def signed_pairs(k, n, dtype):
    def unpack(xp, codes):
        return xp.stack([(codes << 4) >> 4, codes >> 4], axis=-1).reshape((n, k)).astype(dtype).T

    return unpack, integers("b", n, k // 2)


def whole_bytes(k, n, dtype):
    def unpack(xp, levels, scales):
        return (levels.astype(dtype) * scales).T

    return unpack, integers("b", n, k), normal(1, n, 1).astype(dtype)


def table_of_levels(k, n, dtype):
    def unpack(xp, codes, table):
        return table[(codes & 15).astype(xp.int32)].T

    return unpack, integers("B", n, k), normal(1, 16).astype(dtype)


def eight_bit_floats(k, n, dtype):
    def unpack(xp, first, second):
        return (first.astype(dtype) - second.astype(dtype)).T

    formats = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
    return unpack, *(normal(seed, n, k).astype(each) for seed, each in enumerate(formats))


def only_kernel(result):
    text = fu.explain(result)
    assert "kernel 1 of 1" in text
    assert "skinny tiles" in text
    return np.asarray(result)


def assert_is_product(found, x, weight, rounding):
    x, weight = x.astype("d"), weight.astype("d")
    bound = rounding * abs(x @ weight) + 2.0**-20 * (abs(x) @ abs(weight))
    assert np.all(abs(found.astype("d") - x @ weight) <= bound)


@pytest.mark.parametrize(
    ("layout", "rows", "k", "n", "dtype"),
    [
        (halves_of_bytes, 1, 384, 64, BFLOAT16),
        (halves_of_bytes, 11, 256, 67, np.float16),
        (fields_of_words, 3, 320, 100, BFLOAT16),
        (fields_of_words, 2, 256, 65, np.float16),
        (signed_pairs, 2, 256, 64, BFLOAT16),
        (whole_bytes, 35, 256, 64, BFLOAT16),
        (whole_bytes, 1, 288, 64, np.float16),
        (table_of_levels, 2, 256, 64, BFLOAT16),
        (eight_bit_floats, 4, 256, 64, BFLOAT16),
    ],
)
def test_unpacking_by_hand_rounds_as_written(layout, rows, k, n, dtype):
    unpack, *packed = layout(k, n, dtype)
    weight = unpack(np, *packed)
    assert weight.dtype == dtype

    def product(x):
        return only_kernel(fu.asarray(x) @ unpack(fu, *map(fu.asarray, packed)))

    chosen = np.random.default_rng(0).permutation(k)[:rows]
    assert_array_equal(product(np.eye(k, dtype=dtype)[chosen]), weight[chosen], strict=True)
    x = normal(3, rows, k).astype(dtype)
    assert_is_product(product(x), x, weight, float(ml_dtypes.finfo(dtype).eps) / 2)


def test_another_mask_is_another_plan():
    x, codes = normal(0, 1, 256).astype(BFLOAT16), integers("B", 64, 256)
    for mask in 15, 7, 10:
        found = fu.asarray(x) @ (fu.asarray(codes) & mask).astype(fu.bfloat16).T
        assert_is_product(only_kernel(found), x, (codes & mask).T, 2.0**-8)


@pytest.mark.parametrize(("bits", "offsets", "rows"), [(4, False, 1), (4, True, 9), (8, False, 3)])
def test_quantized_layers(bits, offsets, rows):
    weight = fu.nn.quantize(fu.asarray(normal(0, 72, 256)), bits=bits, offsets=offsets)
    fu.eval(weight)
    x = normal(1, rows, 256).astype(BFLOAT16)
    values = np.asarray(fu.nn.dequantize(weight)).astype(BFLOAT16)
    assert_is_product(only_kernel(fu.nn.linear(fu.asarray(x), weight)), x, values.T, 2.0**-8)


def test_products_share_a_kernel_with_their_epilogue():
    x = normal(0, 2, 5, 256).astype(BFLOAT16)
    gate, up = (integers("b", 2, 2, 64, 256)[i].mT for i in range(2))
    gates, ups = (
        fu.matmul(fu.asarray(x), fu.asarray(w.mT).mT, dtype=fu.float32) for w in (gate, up)
    )
    expected = np.maximum(x.astype("d") @ gate, 0) - x.astype("d") @ up
    np.testing.assert_allclose(only_kernel(fu.relu(gates) - ups), expected, rtol=0, atol=0.01)


def test_a_graph_takes_any_number_of_rows():
    unpack, *packed = halves_of_bytes(256, 64, BFLOAT16)
    arrays = [fu.asarray(x) for x in packed]
    spec = fu.Spec((fu.Dim("rows", min=1, max=40), 256), fu.bfloat16)
    graph = fu.export(lambda x, *arrays: x @ unpack(fu, *arrays), spec, *arrays)
    for rows in 1, 9, 40:
        x = normal(rows, rows, 256).astype(BFLOAT16)
        assert "skinny tiles" in fu.explain(graph, fu.asarray(x), *arrays)
        found = np.asarray(graph(fu.asarray(x), *arrays))
        assert_is_product(found, x, unpack(np, *packed), 2.0**-8)
