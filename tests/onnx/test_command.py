"""The `fusile` command on an ONNX file."""

import ctypes
import subprocess

import numpy as np
import onnx
import pytest
from models import floats, reference
from numpy.testing import assert_allclose
from test_graphs import ENCODER, REPEATS

X = floats(3, 5, 6)
# It would end a comment and a C string.
ODD_NAME = 'a */ "\\\n?'


@pytest.fixture
def fusile(build, tmp_path):
    """Runs the command in a folder that has two models."""
    onnx.save(ENCODER, tmp_path / "encoder.onnx")
    onnx.save(REPEATS, tmp_path / "repeats.onnx")

    def run(line, fails=False):
        command = [build / "bin/fusile", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode != 0) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return run


def test_inspect_run_and_bench(fusile, tmp_path):
    assert "x: float32 (batch, length, 6)" in fusile("inspect encoder.onnx")
    assert "NonZero" in fusile("inspect repeats.onnx")
    assert "length = 9" in fusile("bench encoder.onnx --dim length=9 --seconds 0")
    np.save(tmp_path / "x.npy", X)
    fusile("run encoder.onnx x.npy -o results.npz")
    expected = reference(ENCODER, {"x": X})[0]
    assert_allclose(np.load(tmp_path / "results.npz")["y"], expected, atol=1e-5)


def test_a_compiled_model_takes_its_sizes_at_run_time(fusile, tmp_path):
    model = onnx.load(tmp_path / "encoder.onnx")
    for node in model.graph.node:
        node.name = ODD_NAME
        node.input[:] = [ODD_NAME if name == "x" else name for name in node.input]
    model.graph.input[0].name = ODD_NAME
    onnx.save(model, tmp_path / "encoder.onnx")
    fusile("compile encoder.onnx --dim batch=1:4,length=1:16 --shared -o .")
    subprocess.check_call(["c++", "-fsyntax-only", "-Iinclude", "include/model.hpp"], cwd=tmp_path)

    y, count = np.empty((3, 2, 5, 3), np.float32), np.empty(1, np.int64)
    encoder = ctypes.CDLL(tmp_path / "lib/libmodel.so").model_encoder
    sizes = map(ctypes.c_int64, X.shape[:2])
    assert encoder(*sizes, X.ctypes, y.ctypes, count.ctypes, None) == 0
    for result, expected in zip([y, count], reference(ENCODER, {"x": X}), strict=True):
        assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("encoder.onnx", "--dim"),
        ("encoder.onnx --dim batch=many", "batch=many"),
        ("encoder.onnx --dim time=3", "time"),
        ("repeats.onnx --dim n=4", "NonZero"),
    ],
)
def test_what_cannot_be_compiled_is_named(fusile, line, reason):
    assert reason in fusile(f"compile {line} -o out", fails=True)
