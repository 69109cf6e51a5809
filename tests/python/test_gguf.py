"""GGUF files, which the `gguf` package writes and dequantises."""

import struct

import gguf
import numpy as np
import pytest
from checks import assert_close, normal
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as Value
from numpy.testing import assert_array_equal

import fusile as fu

# Where the float16 numbers of a block start.
HALVES = {Type.Q8_0: [0], Type.Q4_0: [0], Type.Q4_K: [0, 2], Type.Q6_K: [208]}


def random_blocks(kind: Type, *shape: int) -> np.ndarray:
    """Any bits, but for scales that are finite."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    counts = *shape[:-1], shape[-1] // weights
    blocks = np.random.default_rng(0).integers(0, 256, (*counts, size), np.uint8)
    for start in HALVES[kind]:
        blocks[..., start : start + 2] = normal(start, *counts, 1, dtype="e").view(np.uint8)
    return blocks.reshape(*counts[:-1], counts[-1] * size)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.fixture
def writer(path):
    return gguf.GGUFWriter(path, "test")


def test_metadata_keeps_its_values(path, writer):
    cases = {Value.BOOL: [True, False], Value.STRING: ["théâtre", "", "long" * 50_000]}
    cases |= {Value.FLOAT32: [0.375, -np.inf], Value.FLOAT64: [0.1, 1e300]}
    for bits in 8, 16, 32, 64:
        cases[Value[f"INT{bits}"]] = [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1]
        cases[Value[f"UINT{bits}"]] = [2**bits - 1, 0]
    expected = {"general.architecture": "test", "many": [str(number) for number in range(30_000)]}
    writer.add_array("many", expected["many"])
    for kind, values in cases.items():
        writer.add_key_value(kind.name, values[0], kind)
        writer.add_key_value(f"{kind.name}s", values, Value.ARRAY, kind)
        expected |= {kind.name: values[0], f"{kind.name}s": values}
    finish(writer)
    for found in fu.load_gguf(path).metadata, fu.load_gguf_metadata(path):
        assert {key: repr(x) for key, x in found.items()} == {
            key: repr(x) for key, x in expected.items()
        }


def test_floats_keep_their_types(path, writer):
    x = normal(0, 2, 3, 5)
    writer.add_custom_alignment(256)
    for kind in Type.F32, Type.F16, Type.BF16:
        writer.add_tensor(kind.name, gguf.quantize(x, kind), raw_dtype=kind)
    finish(writer)
    tensors = fu.load_gguf(path).tensors
    for name, dtype in ("F32", fu.float32), ("F16", fu.float16), ("BF16", fu.bfloat16):
        assert tensors[name].dtype == dtype
        expected = gguf.dequantize(gguf.quantize(x, Type[name]), Type[name])
        assert_array_equal(fu.astype(tensors[name], fu.float32), expected, strict=True)


@pytest.mark.parametrize(
    ("kind", "bits"), [(Type.Q8_0, 8.5), (Type.Q4_0, 4.5), (Type.Q4_K, 6), (Type.Q6_K, 10)]
)
def test_blocks_stay_quantised_and_lose_nothing(device, path, writer, kind, bits):
    blocks = random_blocks(kind, 70, 512)
    writer.add_tensor("weight", blocks, raw_dtype=kind)
    finish(writer)
    weight, expected = fu.load_gguf(path).quantized["weight"], gguf.dequantize(blocks, kind)
    assert 8 * sum(np.asarray(x).nbytes for x in weight if x is not None) == bits * expected.size
    assert_array_equal(fu.nn.dequantize(weight), expected, strict=True)
    x = normal(1, 512)
    assert_close(fu.nn.linear(fu.asarray(x), weight), expected.astype("d") @ x)


@pytest.mark.parametrize("shape", [(256,), (2, 3, 512), (2, 1, 2, 256)])
def test_blocks_may_have_any_axes(path, writer, shape):
    blocks = random_blocks(Type.Q4_K, *shape)
    writer.add_tensor("weight", blocks, raw_dtype=Type.Q4_K)
    finish(writer)
    found = fu.nn.dequantize(fu.load_gguf(path).quantized["weight"])
    assert_array_equal(found, np.atleast_2d(gguf.dequantize(blocks, Type.Q4_K)), strict=True)


def text(string: str) -> bytes:
    return struct.pack("<Q", len(string)) + string.encode()


def entry(name="w", shape=(32,), kind=Type.F32, offset=0) -> bytes:
    return text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


def key(name: str, kind: int, value: bytes) -> bytes:
    return text(name) + struct.pack("<I", kind) + value


def by_hand(keys=(), entries=(), version=3, counts=None) -> bytes:
    counts = counts or (len(entries), len(keys))
    header = b"GGUF" + struct.pack("<IQQ", version, *counts) + b"".join([*keys, *entries])
    return header + bytes(-len(header) % 32 + 256)


@pytest.mark.parametrize("kind", sorted(set(Type) - {*HALVES, Type.F32, Type.F16, Type.BF16}))
def test_another_type_is_named_with_its_tensor(path, kind):
    path.write_bytes(by_hand([key("a", Value.BOOL, b"\1")], [entry("blk.0.w", (256,), kind)]))
    with pytest.raises(fu.FileError, match=f"in 'blk.0.w', the type is {kind.name},"):
        fu.load_gguf(path)
    assert fu.load_gguf_metadata(path) == {"a": True}


def array_of(kind: int, count: int) -> bytes:
    return key("a", Value.ARRAY, struct.pack("<IQ", kind, count))


DAMAGED = {
    "not a GGUF file": b"\x93NUMPY" + bytes(40),
    "version 1 ": by_hand(version=1),
    "big-endian": by_hand(version=3 << 24),
    "claims 1152921504606846976 tensors": by_hand(counts=(2**60, 0)),
    "claims 1099511627776 keys": by_hand(counts=(0, 2**40)),
    "70000 tensors, and the limit is 65536": by_hand(counts=(70_000, 0)) + bytes(2**20),
    "claims 4294967296 bytes of text": by_hand([struct.pack("<Q", 2**32)]),
    "in 'a', .* claims 2305843009213693952 items": by_hand([array_of(Value.UINT64, 2**61)]),
    "in 'a', .* claims 100 items": by_hand([array_of(Value.STRING, 100)]),
    "array of arrays": by_hand([array_of(Value.ARRAY, 1)]),
    "unknown type 13": by_hand([key("a", 13, b"")]),
    "the key 'a' twice": by_hand([key("a", Value.BOOL, b"\1")] * 2),
    "not a power of two": by_hand([key("general.alignment", Value.UINT32, bytes(4))]),
    "the tensor 'w' twice": by_hand(entries=[entry(), entry(offset=128)]),
    "claims 5 axes": by_hand(entries=[entry(shape=(1,) * 5)]),
    "in 'w', its header is wrong": by_hand(entries=[entry(shape=(2**40, 2**40))]),
    "its header is wrong.*negative": by_hand(entries=[entry(shape=(2**63,))]),
    "the type is number 99": by_hand(entries=[entry(kind=99)]),
    "rows of 32 do not fall into Q4_K's": by_hand(entries=[entry(shape=(32, 8), kind=Type.Q4_K)]),
    "in 'v', the data overlaps": by_hand(entries=[entry(), entry("v", offset=96)]),
    "4398046511104 bytes should start at 0": by_hand(entries=[entry(shape=(2**40,))]),
    "should start at 18446744073709551584": by_hand(entries=[entry(offset=2**64 - 32)]),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_file_is_refused_with_the_cause(path, cause):
    path.write_bytes(DAMAGED[cause])
    with pytest.raises(fu.FileError, match=f"cannot load '.*model.gguf': .*{cause}"):
        fu.load_gguf(path)


def test_empty_blocks_of_huge_extents_load_at_once(path):
    path.write_bytes(by_hand(entries=[entry(shape=(0, 2**50), kind=Type.Q4_0)]))
    assert fu.nn.dequantize(fu.load_gguf(path).quantized["w"]).shape == (2**50, 0)


def test_a_file_that_is_cut_anywhere_is_refused(path, writer):
    writer.add_array("words", ["a", "b"])
    writer.add_tensor("weight", random_blocks(Type.Q4_K, 2, 256), raw_dtype=Type.Q4_K)
    finish(writer)
    whole = path.read_bytes()
    for length in range(4, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(fu.FileError, match="truncated"):
            fu.load_gguf(path)


def test_load_names_the_function_for_gguf(path):
    with pytest.raises(fu.FileError, match="use load_gguf"):
        fu.load(path)
