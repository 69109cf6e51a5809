"""Quantised products and packed weights, compiled for each generation of x86-64."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import floats, parsed, reference
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
# A sum of two such products overflows 16 bits, where ONNX Runtime itself may saturate.
LEVELS = RANDOM.choice(np.uint8([255, 254, 3]), (7, 70))
WEIGHTS = RANDOM.choice(np.int8([-128, 127, 5]), (70, 48))
MODEL = parsed(
    """layers (uint8[7, 70] levels, float[3, 64] x) => (int32[7, 48] sums, float[3, 32] y) {
        sums = MatMulInteger(levels, weights, zero)
        hidden = com.microsoft.MatMulNBits<K=64, N=20, bits=4, block_size=32>(x, codes, scales)
        y = MatMul(hidden, last)
    }""",
    weights=WEIGHTS,
    zero=np.array(9, np.uint8),
    codes=RANDOM.integers(0, 256, (20, 2, 16), np.uint8),
    scales=floats(40),
    last=floats(20, 32),
)
MODEL.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))


@pytest.mark.parametrize(
    ("target", "flag"),
    [("v2", "sse4_2"), ("v3", "avx2"), ("v4", "avx512bw"), ("v4-vnni", "avx512_vnni")],
)
def test_each_processor_gives_the_same(build, tmp_path, target, flag):
    onnx.save(MODEL, tmp_path / "layers.onnx")
    options = ["--target", f"cpu:x86-64-{target}", "--shared", "-o", "."]
    subprocess.check_call([build / "bin/fusile", "compile", "layers.onnx", *options], cwd=tmp_path)
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"it compiles, but this processor has no {flag}")

    x, sums, y = floats(3, 64), np.empty((7, 48), np.int32), np.empty((3, 32), np.float32)
    layers = ctypes.CDLL(tmp_path / "lib/libmodel.so").model_layers
    assert layers(LEVELS.ctypes, x.ctypes, sums.ctypes, y.ctypes, None) == 0
    assert_array_equal(sums, (LEVELS.astype(np.int32) - 9) @ WEIGHTS)
    assert_allclose(y, reference(MODEL, {"levels": LEVELS, "x": x})[1], atol=1e-3)
