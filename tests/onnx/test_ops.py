"""Forms of ops that ONNX's node tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from models import expect_agreement, floats, of_one_node


def case(op, *inputs, outputs=1, opset=21, **attributes):
    return pytest.param(op, inputs, outputs, opset, attributes, id=f"{op}-{opset}")


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min // 2, limits.max // 2, shape, dtype)


X = floats(2, 3, 4)
IMAGES = floats(2, 3, 7, 6)
STATES = floats(2, 5, 8)
OTHERS = floats(2, 5, 8, seed=1)
MASK = np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
TABLE = floats(16, 2)
STEPS = floats(5, 2, 3)
LENGTHS = np.int32([5, 2])

EARLY_OPSETS = [
    case("Softmax", X, opset=11, axis=1),
    case("LogSoftmax", X, opset=11),
    case("Hardmax", X, opset=11, axis=1),
    case("Squeeze", X[:1], opset=11, axes=[-3]),
    case("Unsqueeze", X, opset=11, axes=[4, 0]),
    case("Split", X, opset=11, outputs=2, axis=2, split=[1, 3]),
    case("ReduceSum", X, opset=11, axes=[0, -1], keepdims=0),
    case("ReduceMean", X, opset=13, axes=[1]),
    case("Clip", X, opset=10, min=-0.5, max=0.25),
    case("Pad", X, opset=10, pads=[0, 1, 2, 1, 0, 0], value=3.0),
    case("Slice", X, opset=9, starts=[1, -3], ends=[100, -1], axes=[1, 2]),
    case("TopK", X, opset=9, outputs=2, k=2),
    case("Resize", IMAGES, [1.0, 1.0, 2.0, 1.5], opset=10, mode="linear"),
    case("Upsample", IMAGES, [1.0, 1.0, 2.0, 3.0], opset=9),
    case("GroupNormalization", floats(2, 4, 3), floats(2), floats(2) + 1, opset=18, num_groups=2),
]

DEFAULT_DOMAIN = [
    case("Div", np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2])),
    case("Div", [7, -7, 7, -7], [2, 2, -2, -2]),
    case("Mod", [7, -7, 7, -7], [3, 3, -3, -3]),
    case("Mod", [7, -7, 7, -7], [3, 3, -3, -3], fmod=1),
    case("Cast", [1.9, -1.9, 0.0], to=7),
    case("ReduceMean", np.int32([[-3, -4], [3, 4]]), [1]),
    case("Pad", X, [0, -1, 2, 0, 1, -1]),
    case("Slice", X, [-1, 9], [-(2**63), 0], [1, 2], [-1, -2]),
    case("Slice", list(range(7)), [-2], [-(2**63)], [0], [-2]),
    case("Gather", X, [-1], axis=1),
    case("Conv", IMAGES, floats(6, 1, 3, 2), floats(6), group=3, pads=[0, 2, 1, 0], strides=[2, 1]),
    case("Conv", IMAGES, floats(4, 3, 2, 4), auto_pad="SAME_LOWER", strides=[2, 3]),
    case("ConvTranspose", X, floats(3, 2, 6), floats(2), strides=[3], pads=[2, 1]),
    case("ConvTranspose", X, floats(3, 1, 3), group=3, strides=[2], output_padding=[1]),
    case("AveragePool", IMAGES, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
    case(
        "AveragePool", IMAGES, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1, count_include_pad=1
    ),
    case("MaxPool", IMAGES, outputs=2, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1]),
    case("MatMulInteger", codes(np.uint8, 2, 9, 40), codes(np.int8, 40, 17), np.array(np.uint8(9))),
    case(
        "LSTM",
        *(STEPS, floats(2, 16, 3), floats(2, 16, 4), floats(2, 32), LENGTHS),
        *(floats(2, 2, 4), floats(2, 2, 4, seed=1), floats(2, 12)),
        outputs=3,
        hidden_size=4,
        direction="bidirectional",
    ),
    *(
        case(
            "GRU",
            *(STEPS, floats(1, 12, 3), floats(1, 12, 4), floats(1, 24), LENGTHS),
            outputs=2,
            hidden_size=4,
            direction="reverse",
            linear_before_reset=after,
        )
        for after in (0, 1)
    ),
]


def microsoft(op, *inputs, **attributes):
    return case(f"com.microsoft.{op}", *inputs, **attributes)


MICROSOFT = [
    microsoft("Gelu", X),
    microsoft("BiasGelu", X, floats(4)),
    microsoft("FastGelu", X, floats(4)),
    microsoft("QuickGelu", X, alpha=1.5),
    microsoft("FusedMatMul", X, floats(2, 5, 4), transB=1, alpha=0.5),
    microsoft(
        "SkipLayerNormalization",
        *(STATES, OTHERS, floats(8), floats(8, seed=1), floats(8, seed=2)),
        outputs=["y", "", "", "total"],
    ),
    microsoft("SkipSimplifiedLayerNormalization", STATES, OTHERS, floats(8)),
    microsoft(
        "EmbedLayerNormalization",
        *(MASK * 7, MASK, floats(9, 8), floats(6, 8), floats(2, 8), floats(8), floats(8), MASK),
        outputs=2,
    ),
    microsoft("Attention", STATES, floats(8, 24) / 3, floats(24), MASK, num_heads=2),
    microsoft("Attention", STATES, floats(8, 24) / 3, floats(24), LENGTHS, num_heads=2),
    microsoft(
        "Attention",
        *(STATES, floats(8, 24) / 3, floats(24), None, floats(2, 2, 2, 3, 4)),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    microsoft("MultiHeadAttention", floats(2, 3, 8), STATES, OTHERS, floats(24), MASK, num_heads=4),
    microsoft("RotaryEmbedding", STATES, np.int64([3]), np.cos(TABLE), np.sin(TABLE)),
    microsoft(
        "RotaryEmbedding", STATES, np.int64(MASK), np.cos(TABLE), np.sin(TABLE), interleaved=1
    ),
    microsoft(
        "GroupQueryAttention",
        *(floats(1, 5, 32), floats(1, 5, 16), floats(1, 5, 16, seed=1), None, None),
        *(np.int32([4]), np.array(5, np.int32)),
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
    ),
    microsoft(
        "GroupQueryAttention",
        *(floats(1, 1, 64), floats(1, 1, 32), floats(1, 1, 32, seed=1)),
        *(floats(1, 2, 6, 16), floats(1, 2, 6, 16, seed=1), np.int32([6]), np.array(7, np.int32)),
        *(np.cos(floats(16, 8)), np.sin(floats(16, 8))),
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
    ),
    *(
        microsoft(
            "MatMulNBits",
            *(floats(3, 48), codes(np.uint8, 5, 3, 8), floats(15) / 8, zeros),
            K=48,
            N=5,
            bits=4,
            block_size=16,
        )
        for zeros in (None, codes(np.uint8, 10))
    ),
    microsoft("DynamicQuantizeMatMul", X, codes(np.int8, 4, 5), floats(5) / 64, None, floats(5)),
    microsoft("MatMulIntegerToFloat", codes(np.uint8, 3, 4), codes(np.int8, 4, 5), [0.1], [0.2]),
]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "opset", "attributes"), EARLY_OPSETS + DEFAULT_DOMAIN + MICROSOFT
)
def test_op(load, op, inputs, outputs, opset, attributes):
    model, given = of_one_node(op, inputs, outputs, opset, **attributes)
    expect_agreement(load(model), model, given)
