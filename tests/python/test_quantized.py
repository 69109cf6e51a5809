"""Quantised weights, against the `gguf` package and NumPy."""

import gguf
import numpy as np
import pytest
from checks import assert_close, check, normal
from numpy.testing import assert_array_equal

import fusile as fu

FORMATS = {"Q8_0": {"bits": 8}, "Q4_0": {"bits": 4}, "Q4_1": {"bits": 4, "offsets": True}}


def rounded_by_gguf(weight: np.ndarray, name: str) -> np.ndarray:
    kind = gguf.GGMLQuantizationType[name]
    return gguf.dequantize(gguf.quantize(weight, kind), kind)


def by_hand(
    dtype: str, outputs: int, inputs: int, block: int
) -> tuple[fu.nn.Quantized, np.ndarray]:
    """A weight in the documented layout, which has offsets if it is unsigned, and its values."""
    bits, is_signed = 8 if dtype in "bB" else 4, dtype.islower()
    levels = np.random.default_rng(0).integers(0, 2**bits, (inputs, outputs))
    levels -= 2 ** (bits - 1) * is_signed
    scales, offsets = (normal(seed, inputs // block, outputs, dtype="e") for seed in (1, 2))
    values = levels * scales.astype("d").repeat(block, 0)
    if not is_signed:
        values += offsets.repeat(block, 0)
    if bits == 4:
        levels = sum((levels[place::8] & 15) << 4 * place for place in range(8))
    fields = levels.astype(dtype), scales, *([] if is_signed else [offsets])
    return fu.nn.Quantized(*map(fu.asarray, fields)), values.T


@pytest.mark.parametrize("name", FORMATS)
def test_rounding_is_that_of_gguf(device, name):
    weight = normal(0, 2, 5, 96)
    weight[0, 0, :32], weight[0, 1, :32] = 0, 3
    found = fu.nn.dequantize(fu.nn.quantize(fu.asarray(weight), **FORMATS[name]))
    assert_array_equal(found, rounded_by_gguf(weight, name), strict=True)


def test_each_weight_gets_the_nearest_level():
    weight = normal(0, 7, 48)
    quantized = fu.nn.quantize(fu.asarray(weight), block=16, offsets=True)
    assert (quantized.levels.dtype, quantized.scales.shape) == (fu.uint8, (3, 7))
    steps = np.ptp(weight.reshape(7, 3, 16), axis=-1).repeat(16, -1) / 255
    # The rest is the rounding of the scale and of the offset to float16.
    bound = steps / 2 + 2**-11 * (255 * steps + abs(weight).max())
    assert np.all(abs(np.asarray(fu.nn.dequantize(quantized)) - weight) <= bound)


@pytest.mark.parametrize(("dtype", "block"), [("b", 32), ("B", 8), ("i", 32), ("I", 48)])
@pytest.mark.parametrize("rows", [(3,), (2, 9)])
def test_products(device, dtype, block, rows):
    weight, values = by_hand(dtype, 37, 96, block)
    check(
        lambda x, bias: fu.nn.linear(x, weight, bias),
        lambda x, bias: x @ values.T + bias,
        normal(3, *rows, 96),
        normal(4, 37),
        transforms=dtype in "bI",
    )


def test_rows_are_looked_up(device):
    table, values = by_hand("I", 37, 64, 32)
    indices = np.array([[36, 0, 5], [5, 1, 20]])
    assert_close(fu.jit(fu.nn.embedding)(fu.asarray(indices), table), values[indices])
    with pytest.raises(IndexError):
        fu.eval(fu.nn.embedding(fu.asarray([37]), table))


@pytest.mark.parametrize("rows", [1, 20])
def test_the_result_has_the_dtype_of_the_input(rows):
    weight, values = by_hand("i", 16, 64, 32)
    x = normal(3, rows, 64, dtype="e")
    found = fu.nn.linear(fu.asarray(x), weight)
    assert found.dtype == fu.float16
    assert_close(found, x @ values.T, 2 * np.finfo("f").eps)


def test_a_graph_takes_any_number_of_rows(tmp_path):
    weight, values = by_hand("i", 256, 256, 32)
    spec = fu.Spec((fu.Dim("rows", min=0), 256), fu.float32)
    fu.export(lambda x: fu.nn.linear(x, weight), spec).save(tmp_path / "layer.fusile")
    assert (tmp_path / "layer.fusile").stat().st_size < values.size
    graph = fu.load_graph(tmp_path / "layer.fusile")
    for rows in 0, 1, 30:
        x = normal(rows, rows, 256)
        assert_close(graph(fu.asarray(x)), x @ values.T)


@pytest.mark.parametrize("dtype", "biI")
@pytest.mark.parametrize("rows", [1, 8])
def test_few_rows_store_no_floats_of_the_weight(device, dtype, rows):
    weight, values = by_hand(dtype, 1024, 1024, 32)
    x = normal(3, rows, 1024)
    product = fu.nn.linear(fu.asarray(x), weight)
    fu.reset_stats()
    before = fu.stats().live_bytes
    fu.eval(product)
    # A GPU may split the sum, which takes a second kernel and some partial sums.
    assert fu.stats().launches <= 2
    assert fu.stats().peak_bytes - before <= values.size
    assert_close(product, x @ values.T)


def test_misuse_is_named():
    weight, _ = by_hand("I", 4, 64, 32)
    x = fu.ones((2, 64))
    cases = {
        "no levels of 3 bits": lambda: fu.nn.quantize(x, bits=3),
        "the block is 4;": lambda: fu.nn.quantize(x, block=4),
        "the block is 0;": lambda: fu.nn.quantize(x, block=0),
        "64 inputs .* blocks of 48": lambda: fu.nn.quantize(x, block=48),
        "quantize: .*axes": lambda: fu.nn.quantize(x[0]),
        r"needs a weight of shape \(outputs, 32\)": lambda: fu.nn.linear(x[:, :32], weight),
        "the levels are int16": lambda: fu.nn.dequantize(
            weight._replace(levels=fu.astype(weight.levels, fu.int16))
        ),
        r"scales of shape \(3, 4\)": lambda: fu.nn.linear(
            x, weight._replace(scales=fu.ones((3, 4)))
        ),
        r"scales of shape \(2, 1\)": lambda: fu.nn.linear(
            x, weight._replace(scales=fu.ones((2, 1)))
        ),
        "the offsets have shape": lambda: fu.nn.linear(x, weight._replace(offsets=fu.ones((1, 4)))),
        "dequantize: .*int32": lambda: fu.nn.dequantize(weight, fu.int32),
    }
    for message, misuse in cases.items():
        with pytest.raises((ValueError, TypeError), match=message):
            misuse()
