import array
import copy
import operator
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusile as fu

X = np.arange(24, dtype=np.int32).reshape(2, 3, 4) - 7
OPERATORS = "add sub mul floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_are_pythons(name):
    op, x = getattr(operator, name), fu.asarray(X)
    assert_array_equal(op(x, 3), op(X, 3), strict=True)
    assert_array_equal(op(-3, abs(x) + 1), op(-3, abs(X) + 1), strict=True)
    assert isinstance(op(X, abs(x)), fu.Array)


def test_indexing_and_assignment(device):
    x, expected = fu.asarray(X), X.copy()
    for key in (
        np.s_[1, ::-2],
        np.s_[..., None, [0, 3]],
        np.s_[[0, 1], :, 2],
        X > 9,
        np.s_[: 10**30, []],
    ):
        assert_array_equal(x[key], expected[key], strict=True)
        x[key] += 100
        expected[key] += 100
    x[0, 0] = [1, 2, 3, 4]
    expected[0, 0] = [1, 2, 3, 4]
    assert_array_equal(x, expected)
    assert_array_equal(fu.isin(x, 3, invert=True), expected != 3)
    assert x.device == device


def test_a_write_leaves_copies_and_earlier_results_alone():
    x = fu.zeros(2)
    alias, copied, later = fu.asarray(x, copy=False), fu.asarray(x, copy=True), x + 1
    x += fu.ones(2, dtype=fu.float64)
    x[0] = 5
    assert alias is x
    assert (x.tolist(), x.dtype) == ([5, 1], fu.float32)
    assert (copied.tolist(), later.tolist()) == ([0, 0], [1, 1])


def test_a_mask_with_an_axis_of_no_extent_picks_nothing():
    for shape, of_mask in ((0, 1), (0, 0)), ((2, 3), (0, 3)), ((2, 3), (0,)):
        source, mask = np.ones(shape, np.float32), np.zeros(of_mask, bool)
        x = fu.asarray(source)
        x[mask] = 0
        assert_array_equal(x[mask], source[mask], strict=True)
        assert_array_equal(x, source, strict=True)


def test_a_square_needs_no_math_function(device):
    for dtype in np.float16, np.float32, np.float64:
        values = np.array([-3, 0.5, 1.25], dtype)
        if device.supports(fu.asarray(values, device="cpu").dtype):
            assert_array_equal(fu.asarray(values) ** 2, values**2, strict=True)


def test_whatever_has_a_buffer_becomes_an_array():
    data = bytearray(b"abc")
    shared, copied = fu.asarray(memoryview(data), copy=False), fu.asarray(data)
    shared[0] = data[1] = 0
    assert (data, shared.tolist(), copied.tolist()) == (b"\0\0c", [0, 0, 99], [97, 98, 99])
    for copies in None, True, False:
        assert_array_equal(fu.asarray(b"ab", copy=copies), np.uint8([97, 98]), strict=True)
    assert_array_equal(fu.asarray(array.array("d", [0.1])), np.array([0.1]), strict=True)
    with pytest.raises(ValueError, match="read-only"):
        fu.asarray(b"ab", copy=False)[0] = 1


def test_a_device_lists_only_the_dtypes_that_it_computes_in(device):
    listed = fu.__array_namespace_info__().dtypes(device=device).values()
    for dtype in fu.float32, fu.float64, fu.complex128:
        if dtype in listed:
            assert (fu.ones(2, dtype=dtype) * 3).tolist() == [3, 3]
        else:
            with pytest.raises((TypeError, fu.DeviceError), match=r"float64|complex128"):
                fu.eval(fu.ones(2, dtype=dtype) * 3)


def test_numpy_input_is_copied_and_never_narrowed():
    source = np.array([0.1, 0.2])
    x = fu.asarray(source) * 1
    source[:] = 0
    assert x.tolist() == [0.1, 0.2]
    assert fu.asarray([0.1]).dtype == fu.float32
    assert fu.asarray([0.1, np.float64(2)]).dtype == fu.float64
    assert fu.asarray([x, x]).shape == (2, 2)
    assert_array_equal(fu.asarray(X.astype(">i4")[:, ::-1].T), X[:, ::-1].T)
    assert (fu.ones(1) * 2**70).item() == 2**70


def test_float64_converts_without_reaching_the_device(device):
    source = np.array([0.1, -2.5])
    for given in source, fu.asarray(source, device="cpu"):
        narrow = fu.asarray(given, dtype=fu.float32, device=device)
        assert narrow.device == device
        assert_array_equal(narrow, source.astype("f"), strict=True)
    assert_array_equal(fu.asarray(narrow, dtype=fu.float64, device="cpu"), source.astype("f"))
    scaled = fu.jit(lambda x: x * fu.asarray(source, dtype=fu.float32))
    assert_array_equal(scaled(narrow), source.astype("f") ** 2)


@pytest.mark.parametrize("dtype", fu.DType)
def test_every_dtype_goes_round(dtype, tmp_path):
    source = abs(X).astype(ml_dtypes.bfloat16 if dtype == fu.bfloat16 else dtype.name)
    x = fu.asarray(source)
    # NumPy's files have no code for one dtype.
    in_numpy = dtype != fu.float8_e4m3fn
    named = tmp_path / ("x.NPZ" if in_numpy else "x.safetensors")
    fu.save(named, {"é": x})
    loaded = [fu.load(str(named))["é"]]
    if in_numpy:
        fu.save(tmp_path / "x.npy", x)
        loaded.append(fu.load(tmp_path / "x.npy"))
    for same in x, pickle.loads(pickle.dumps(x)), copy.deepcopy(x), *loaded:
        assert_array_equal(same, source, strict=True)


def test_conversions_and_text():
    x = fu.asarray([[1.5, 2], [3, 4]])
    assert (float(x[0, 0]), int(x[0, 0]), f"{x[0, 1]:.2f}", len(x)) == (1.5, 1, "2.00", 2)
    assert [row.tolist() for row in x] == [[1.5, 2], [3, 4]]
    assert "abc"[fu.asarray(1)] == "b"
    assert repr(x) == "Array([[1.5 2. ]\n       [3.  4. ]], dtype=float32)"
    assert operator.eq(x, None) is False


MISTAKES = {
    "fu.ones(2) + fu.ones(3)": (fu.ShapeError, r"\(2,\) and \(3,\)"),
    "fu.ones(2)[2]": (IndexError, "index 2"),
    "fu.ones(2)[0, 0]": (IndexError, "2 axes"),
    "fu.ones(2)[0.5]": (IndexError, "0.5"),
    "fu.ones(2)[fu.asarray([7])].tolist()": (IndexError, "<string>:1: index 7"),
    "fu.ones(2) << 1": (TypeError, "float32"),
    "fu.sum(fu.ones(2), axis='rows')": (TypeError, "'rows'"),
    "fu.sin({1})": (TypeError, "set"),
    "fu.arange(2).__iadd__(0.5)": (TypeError, "int64"),
    "fu.ones(2).__iadd__(fu.ones((2, 2)))": (ValueError, "shape"),
    "fu.arange(2) + 2**70": (ValueError, "64 bits"),
    "fu.asarray([300], dtype=fu.uint8)": (ValueError, "300"),
    "fu.asarray(['a'])": (TypeError, "str"),
    "fu.asarray([1], copy=False)": (ValueError, "copy"),
    "bool(fu.ones(2))": (ValueError, "any or all"),
    "fu.eval(fu.ones(2**50))": (MemoryError, "4.0 PiB"),
    "fu.ones(1, device='abacus')": (fu.DeviceError, "abacus"),
    "fu.load('missing.npy')": (OSError, "missing.npy"),
    "fu.save('x.txt', fu.ones(1))": (ValueError, "safetensors"),
    "fu.options(fusion=False)": (TypeError, "fuse"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_errors_are_pythons_own_and_name_the_cause(mistake):
    kind, phrase = MISTAKES[mistake]
    with pytest.raises(kind, match=phrase):
        eval(mistake)
