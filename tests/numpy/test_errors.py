import numpy as np
import pytest
from remote import FusileError

MATRIX = np.zeros((2, 3), np.float32)
SQUARE = np.zeros((2, 2), np.float32)
IMAGES = np.zeros((1, 4, 5, 5), np.float32)
FILTERS = np.zeros((6, 4, 3, 3), np.float32)
COMPLEX = np.zeros(2, np.complex64)
INDICES = np.zeros((2, 3), np.int32)
KEY = np.array(0, np.uint64)

# The op and its arguments, the class of the error, and what its message must hold besides the op.
MISTAKES = [
    ("astype", (COMPLEX, np.float32), "TypeError", "imaginary"),
    ("bitcast", (MATRIX, np.int16), "TypeError", "float32 and int16"),
    ("less", (COMPLEX, 1), "TypeError", "complex64"),
    ("erf", (COMPLEX,), "TypeError", "complex64"),
    ("max", (COMPLEX,), "TypeError", "complex64"),
    ("softmax", (COMPLEX, 0), "TypeError", "complex64"),
    ("popcount", (MATRIX,), "TypeError", "float32"),
    ("bitwise_left_shift", (INDICES, 0.5), "TypeError", "float32"),
    ("powi", (MATRIX, 0.5), "TypeError", "integers"),
    ("clip", (MATRIX, SQUARE, 1), "ShapeError", "(2, 3) and (2, 2)"),
    ("full", ((2,), 1j, np.float32), "TypeError", "complex"),
    ("var", (MATRIX, 2), "ShapeError", "axis 2"),
    ("ptp", (MATRIX[:0], 0), "ShapeError", "empty"),
    ("cumulative_sum", (MATRIX, -3), "ShapeError", "axis -3"),
    ("linspace", (0, 1, -1), "ValueError", "-1"),
    ("linspace", (0, 1, 2, {"dtype": np.int32}), "TypeError", "int32"),
    ("eye", (-1,), "ShapeError", "negative"),
    ("tril", (COMPLEX, 0), "ShapeError", "at least 2 axes"),
    ("moveaxis", (MATRIX, [0, 1], 0), "ShapeError", "2 axes"),
    ("narrow", (MATRIX, 1, 2, 2), "IndexError", "2 positions from 2"),
    ("split", (MATRIX, 2, 1), "ShapeError", "chunk"),
    ("chunk", (MATRIX, 0, 0), "ValueError", "0 pieces"),
    ("diagonal", (MATRIX, 0, 1, -1), "ShapeError", "twice"),
    ("sliding_window_view", (MATRIX, 4, 1), "ShapeError", "window of 4"),
    ("concat", ([], 0), "ValueError", "no tensors"),
    ("concat", ([MATRIX, SQUARE], 0), "ShapeError", "(2, 3) and (2, 2)"),
    ("concat", ([KEY[None], INDICES[0]], 0), "TypeError", "uint64"),
    ("stack", ([MATRIX, SQUARE], 0), "ShapeError", "(2, 3) and (2, 2)"),
    ("tile", (MATRIX, [-1]), "ShapeError", "negative"),
    ("repeat", (MATRIX, np.int8([1, -1]), 0), "ValueError", "-1"),
    ("repeat", (MATRIX, np.int8([1, 1]), 1), "ShapeError", "(2,)"),
    ("pad", (MATRIX, [{"before": -1}]), "ValueError", "-1"),
    ("pad", (MATRIX, [{}] * 3), "ShapeError", "3 widths"),
    ("pad", (MATRIX[:0], [{"after": 1}], {"mode": "edge"}), "ShapeError", "empty"),
    ("take", (MATRIX, MATRIX > 0), "TypeError", "masked_select"),
    ("take_along_axis", (MATRIX, INDICES[0], 1), "ShapeError", "as many axes"),
    ("scatter", (MATRIX[:1], INDICES, 1, 1), "ShapeError", "(1, 3)"),
    ("scatter_add", (INDICES, INDICES, MATRIX, 1), "TypeError", "float32"),
    ("slice_scatter", (MATRIX, SQUARE, 1, 2), "IndexError", "2 positions from 2"),
    ("masked_select", (MATRIX, INDICES), "TypeError", "int32"),
    ("masked_select", (MATRIX, np.ones(3, bool)), "ShapeError", "(3,)"),
    ("nonzero", (KEY,), "ShapeError", "at least 1 axis"),
    ("sort", (KEY, -1), "ShapeError", "axis -1"),
    ("top_k", (MATRIX, 4, 1), "ValueError", "k is 4"),
    ("searchsorted", (MATRIX, 1), "ShapeError", "1 axis"),
    ("matmul", (np.zeros((0, 4)), np.zeros((5, 2))), "ShapeError", "(0, 4) and (5, 2)"),
    ("matmul", (KEY, MATRIX), "ShapeError", "at least 1 axis"),
    ("vecdot", (MATRIX, SQUARE, -1), "ShapeError", "(2, 3) and (2, 2)"),
    ("tensordot", (MATRIX, SQUARE, 1), "ShapeError", "(3,) and (2,)"),
    ("einsum", ("ij,jk", [MATRIX]), "ValueError", "2 operands"),
    ("einsum", ("i", [MATRIX]), "ValueError", "(2, 3)"),
    ("einsum", ("ij->k", [MATRIX]), "ValueError", "'k'"),
    ("einsum", ("i1", [MATRIX]), "ValueError", "letters"),
    ("einsum", ("ij,jk", [MATRIX, SQUARE]), "ShapeError", "3 and 2"),
    ("inv", (MATRIX,), "ShapeError", "not square"),
    ("solve", (SQUARE, MATRIX[0]), "ShapeError", "(3,)"),
    ("conv2d", (IMAGES[0], FILTERS), "ShapeError", "4 axes"),
    ("conv2d", (IMAGES, FILTERS, {"groups": 2}), "ShapeError", "4 channels"),
    ("conv2d", (IMAGES, FILTERS, {"stride": 0}), "ValueError", "stride is 0"),
    ("conv2d", (IMAGES, FILTERS, {"dilation": 3}), "ShapeError", "spans 7"),
    (
        "conv_transpose2d",
        (IMAGES, FILTERS[:4], {"output_padding": 1}),
        "ValueError",
        "output_padding",
    ),
    ("max_pool2d", (IMAGES, 2, {"padding": 2}), "ValueError", "half"),
    ("random.uniform", (7, (2,)), "TypeError", "fu::random::key"),
    ("random.uniform", (KEY, (2,), {"low": 2}), "ValueError", "2 to 1"),
    ("random.normal", (KEY, (2,), np.int32), "TypeError", "int32"),
    ("random.integers", (KEY, (2,), 3, 3, np.int32), "ValueError", "3 up to 3"),
    ("random.integers", (KEY, (2,), 0, 257, np.uint8), "ValueError", "256"),
]


@pytest.mark.parametrize(("op", "arguments", "kind", "phrase"), MISTAKES)
def test_errors_name_the_op_and_the_cause(cpu, op, arguments, kind, phrase):
    *leading, last = arguments
    with pytest.raises(FusileError) as error:
        cpu.call(op, *leading, **last) if isinstance(last, dict) else cpu.call(op, *arguments)
    assert str(error.value).startswith(f"{kind}: {op.removeprefix('random.')}: ")
    assert phrase in str(error.value)
