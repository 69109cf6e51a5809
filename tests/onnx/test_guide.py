"""The guide from a model to a C++ library, with an ONNX file in place of PyTorch's export."""

import numpy as np
import onnx
from guide import follow_guide
from models import floats
from numpy.testing import assert_allclose

import fusile as fu

TEXT = """<ir_version: 10, opset_import: ["": 21]>
scores (float[batch, 4] rows) => (float[batch, 2] y) { y = MatMul(rows, weights) }"""


def test_a_model_becomes_a_program(tmp_path, monkeypatch):
    weights = floats(4, 2)

    def export(_):
        model = onnx.parser.parse_model(TEXT)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
        onnx.save(model, "scores.onnx")
        fu.onnx.load("scores.onnx", dims={"batch": (1, 64)}).save("scores.fusile")

    assert_allclose(follow_guide(tmp_path, monkeypatch, export), np.ones(4) @ weights, atol=1e-5)
