"""The node tests that the `onnx` package generates, through `fusile.onnx.Backend`."""

import re
import warnings

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx.backend.test.loader import load_model_tests

import fusile as fu


def is_numeric(port):
    return port.type.tensor_type.elem_type not in (0, onnx.TensorProto.STRING)


def numeric_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    return [x for x in cases if all(map(is_numeric, [*x.model.graph.input, *x.model.graph.output]))]


CASES = numeric_cases()

# What the error must say, by a pattern of the case's name.
REFUSED = {
    "^test_(adagrad|adam|(nesterov_)?momentum)": r"ai\.onnx\.preview\.training\.",
    "^test_ai_onnx_ml_": r"ai\.onnx\.ml\.",
    "deform_conv": "DeformConv",
    "^test_dequantizepacked": "DequantizePacked",
    "^test_flexattention(?!.*expanded)": "FlexAttention",
    "^test_image_decoder": "ImageDecoder",
    "^test_melweightmatrix$": "MelWeightMatrix",
    "^test_pack(?!.*expanded)": "Pack",
    "^test_roialign": "RoiAlign",
    "^test_scan_sum$": "Scan .* from opset 9",
    "^test_scatter.*mul": "reduction 'mul'",
    "^test_tfidfvectorizer": "TfIdfVectorizer",
    "^test_unpack(?!.*expanded)": "Unpack",
}
# These expect the very numbers that NumPy drew. test_graphs.py looks at the distributions.
DRAWN = "^test_bernoulli|^test_training_dropout(?!.*zero_ratio)"
# These ask for more than their ops' rounding allows: an exact zero of the DFT is expected to be
# 2e-7, and a written-out log(1 + tiny) to be tiny. They are held to twice their dtype's epsilon.
ROUNDED = (
    "^test_dft_inverse|^test_logsoftmax_small.*expanded|^test_attention_4d_causal_fp16_expanded"
)


def refusal_of(case):
    return next((why for name, why in REFUSED.items() if re.search(name, case.name)), None)


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def run(case):
    model = fu.onnx.Backend.prepare(case.model, fu.default_device().name)
    for inputs, outputs in case.data_sets:
        results = model.run([as_array(x) for x in inputs])
        for result, expected in zip(results, map(as_array, outputs), strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            if re.search(DRAWN, case.name):
                continue
            if expected.dtype.kind in "biu":
                assert (result == expected).all()
                continue
            # ONNX's own runner allows bfloat16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            wide = complex if expected.dtype.kind == "c" else float
            atol = 2 * np.finfo(expected.dtype).eps if re.search(ROUNDED, case.name) else case.atol
            assert_allclose(result.astype(wide), expected.astype(wide), rtol, atol)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    if reason := refusal_of(case):
        with pytest.raises((ValueError, TypeError), match=reason):
            run(case)
    else:
        run(case)


def test_nine_in_ten_are_supported():
    assert len(CASES) > 2000
    others = "|".join([*REFUSED, DRAWN, ROUNDED])
    assert sum(re.search(others, case.name) is None for case in CASES) >= 0.9 * len(CASES)
