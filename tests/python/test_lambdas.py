"""Functions of scalars: map, reduce, associative_scan and to_source."""

import ctypes
import inspect
import math
import operator
import subprocess

import numpy as np
import pytest

import fusile as fu
import fusile.lang as fl

RANDOM = np.random.default_rng(0)
OPERATORS = "add sub mul floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne"
ELEMENTWISE = [
    name
    for name in fu._core.op_names()
    if fu._core.describe(name).kind == "elementwise"
    and name in (*fl._values._BASIC, *fl._values._COMPOSITE)
]


def numpy(x):
    return np.asarray(x.to_device("cpu"))


def collatz(start):
    n, steps = fl.Variable(start), fl.Variable(0)

    @fl.loop_while(lambda: n.value > 1)
    def _():
        @fl.when(n.value % 2 == 0)
        def is_even():
            n.value //= 2

        @is_even.otherwise
        def _():
            n.value = 3 * n.value + 1

        steps.value += 1

    return steps.value


def test_a_function_has_branches_and_loops(device):
    steps = fu.map(collatz, fu.asarray([1, 2, 3, 6, 7, 27], dtype=fu.int32))
    assert steps.tolist() == [0, 1, 7, 8, 16, 111]


def test_jumps_and_a_loop_with_a_traced_end(device):
    def odd_sum_below_ten(end):
        total = fl.Variable(0)

        @fl.loop(1, end, unroll=2)
        def _(i):
            fl.when(i % 2 == 0)(fl.continue_loop)
            fl.when(i >= 10)(fl.break_loop)
            total.value += i

        return total.value

    found = fu.map(odd_sum_below_ten, fu.asarray([0, 4, 99], dtype=fu.int32))
    assert found.tolist() == [0, 4, 25]


@pytest.mark.parametrize("op", OPERATORS.split())
def test_operators_have_the_meanings_of_numpy(op):
    op = getattr(operator, op)
    a, b = np.int32([-7, -3, 0, 5, 3, 12]), np.int32([2, 3, 1, 3, 3, 5])
    found = fu.map(lambda x, y: (op(x, y), op(x, 3), op(-11, y), op(np.int32(9), y)), a, b)
    for x, expected in zip(found, (op(a, b), op(a, 3), op(-11, b), op(9, b)), strict=True):
        np.testing.assert_array_equal(numpy(x), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_each_elementwise_op_gives_what_it_does_for_arrays(dtype):
    """tests/numpy compares those with NumPy."""
    operands = fu.unstack(fu.asarray((RANDOM.random((3, 8)) * [[6], [4], [9]] - 0.2).astype(dtype)))
    compared = []
    for name in ELEMENTWISE:
        op = getattr(fu, name)
        given = operands[: len(inspect.signature(op).parameters)]
        try:
            found = fu.map(op, *given)
        except TypeError as error:
            assert "astype" in str(error)
        else:
            np.testing.assert_array_equal(numpy(found), numpy(op(*given)), name, strict=True)
            compared.append(name)
    assert len(compared) > (70 if dtype is np.float32 else 40)


def test_operands_broadcast_and_numbers_follow_their_kind():
    x, n = np.float64([[1], [2]]), np.int8([1, 2, 3])

    def function(x, scale, n, shift):
        return {"scaled": x * scale, "both": (n + shift, n.astype(x.dtype) ** x)}

    found = fu.map(function, x, 0.1, n, 4)
    np.testing.assert_array_equal(numpy(found["scaled"]), x * 0.1 + 0 * n, strict=True)
    assert found["both"][0].dtype == fu.int8 and found["both"][0].tolist() == [[5, 6, 7]] * 2
    np.testing.assert_allclose(numpy(found["both"][1]), n**x)
    assert fu.map(lambda a, b: a / b, n, 2, dtypes=[fu.float32] * 2).tolist() == [0.5, 1, 1.5]
    assert fu.map(lambda a: fu.minimum(a, np.float32(1.5)), x).tolist() == [[1], [1.5]]
    assert fu.map(lambda a: a * 2**70, x).tolist() == [[2**70], [2**71]]
    assert fu.map(lambda a, b: a < b, np.int8([-1]), np.uint64([1])).item()


def test_a_function_fuses_and_takes_the_transforms():
    def loss(x, scale):
        return fu.sum(fu.map(lambda a, b: fu.where(a > 0, fu.sin(a) * b, 0), x + 1, scale))

    x = np.float32([-3, 0.5, 2])
    assert "kernel 1 of 1" in fu.explain(loss, x, 2.0)
    slope = fu.jit(fu.grad(loss))
    for scale in 2.0, 3.0:
        np.testing.assert_allclose(slope(x, scale), (x > -1) * np.cos(x + 1) * scale, rtol=1e-6)


def test_reduce_takes_axes_and_trees(device):
    x = RANDOM.integers(50, size=(5, 300), dtype=np.int32)
    assert fu.reduce(operator.xor, 0, fu.asarray(x)).item() == np.bitwise_xor.reduce(x, None)
    found = fu.reduce(fu.maximum, 0, fu.asarray(x), (0,), keepdims=True)
    np.testing.assert_array_equal(numpy(found), x.max(0, keepdims=True))

    def first_greatest(a, b):
        wins = (a["x"] > b["x"]) | ((a["x"] == b["x"]) & (a["at"] < b["at"]))
        return {key: fu.where(wins, a[key], b[key]) for key in a}

    pairs = {"x": fu.asarray(x), "at": fu.arange(300, dtype=fu.int32)}
    found = fu.reduce(first_greatest, {"x": -1, "at": 0}, pairs, axis=-1)
    assert found["at"].tolist() == x.argmax(1).tolist()


def test_a_scan_solves_a_recurrence_in_order(device):
    def then(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    a, b = RANDOM.random((2, 3, 500), np.float32)
    expected, state = np.empty(a.shape), 0
    for t in range(500):
        expected[:, t] = state = a[:, t].astype(float) * state + b[:, t]
    _, found = fu.associative_scan(then, (1, 0), (fu.asarray(a), fu.asarray(b)), axis=1)
    np.testing.assert_allclose(numpy(found), expected, rtol=1e-5)


def test_a_scan_has_derivatives_and_symbolic_sizes(tmp_path):
    def running(x):
        return fu.associative_scan(fu.logaddexp, -math.inf, x)

    fu.export(running, fu.Spec((fu.Dim("n"),), fu.float64)).save(tmp_path / "running.fusile")
    x = RANDOM.normal(size=37)
    totals = np.logaddexp.accumulate(x)
    np.testing.assert_allclose(fu.load_graph(tmp_path / "running.fusile")(x), totals)
    slope = fu.grad(lambda y: running(y)[-1])(fu.asarray(x))
    np.testing.assert_allclose(slope, np.exp(x - totals[-1]))


def test_source_in_c_runs(tmp_path):
    text = fu.to_source(collatz, "c", fu.int32, name="collatz", parameters=["n"])
    (tmp_path / "f.c").write_text(f"{text}\nint call(int n) {{ return collatz(n); }}")
    subprocess.run(["cc", "-shared", "-fPIC", "f.c", "-o", "f.so"], cwd=tmp_path, check=True)
    assert ctypes.CDLL(str(tmp_path / "f.so")).call(27) == 111
    assert "fn f(x: f32) -> f32" in fu.to_source(fu.sin, "wgsl", fu.float32)


X = np.float32([1, 2])


def escapes(x):
    kept = []
    fl.when(x > 0)(lambda: kept.append(x + 1))
    return kept[0]


def binds_again(x):
    @fl.loop(3)
    def _(i):
        nonlocal x
        x = x * 2

    return x


def swallows_an_error(x):
    try:
        fl.when(x > 0)(lambda: 1 / 0)
    except ZeroDivisionError:
        return x


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x > 0 else -x, TypeError, "fu.lang.when"),
        (lambda x: max(x, 0), TypeError, "fu.maximum"),
        (math.sin, TypeError, "fu's functions"),
        (lambda x: x + x.astype(fu.int32), TypeError, "never promoted"),
        (lambda x: x.astype(fu.int32) * 0.5, TypeError, "0.5 does not go with int32"),
        (lambda x: x.astype(fu.int32) / 2, TypeError, "divide does not take int32.*astype"),
        (lambda x: x.astype(fu.int8) + 300, ValueError, "300 does not fit int8; use a wider type$"),
        (lambda x: x.astype(fu.complex64), TypeError, "real and the imaginary"),
        (lambda x: x * fu.ones(2), TypeError, "pass it as an argument"),
        (lambda x: x + fl.Variable(x), TypeError, r"its \.value"),
        (lambda x: fl.when(fl.Variable(x) == 0), TypeError, r"its \.value"),
        (lambda x: [*map(fl.when(x > 0)(list).otherwise, [list, list])], ValueError, "just one"),
        (lambda x: sum(fl.loop(3)), TypeError, "decorates a function"),
        (lambda x: fu.asarray(x), TypeError, "is no array"),
        (lambda x: fu.softmax(x, 0), TypeError, "softmax does not take traced values"),
        (lambda x: fl.global_id(), ValueError, "fu.lang.kernel"),
        (lambda x: fl.break_loop(), ValueError, "fu.lang.loop; a Python loop"),
        (lambda x: fl.loop(x), TypeError, "counts in integers"),
        (lambda x: fl.loop_while(x > 0), TypeError, "lambda:"),
        (lambda x: fl.when(x)(lambda: None), TypeError, "where bool is needed"),
        (lambda x: None, TypeError, "returns no value"),
        (escapes, ValueError, "fu.lang.Variable"),
        (binds_again, TypeError, "'x' is bound again.*fu.lang.Variable"),
        (swallows_an_error, ValueError, "goes on after an error"),
    ],
)
def test_a_mistake_names_its_remedy(function, error, message):
    with pytest.raises(error, match=message):
        fu.map(function, X)
    assert fu.map(operator.neg, X).tolist() == [-1, -2]


def test_bad_arguments_are_refused():
    kept = []
    fu.map(lambda x: kept.append(x) or x, X)
    with pytest.raises(ValueError, match="outside its kernel"):
        kept[0] + 1
    with pytest.raises(ValueError, match="into another"):
        fu.map(lambda x: x + kept[0], X)
    with pytest.raises(TypeError, match="differ in structure"):
        fu.reduce(operator.add, (0, 0), X)
    with pytest.raises(TypeError, match="where float32 is needed"):
        fu.reduce(operator.lt, 0, X)
    with pytest.raises(fu.ShapeError, match=r"axis 1 .*\(at test_lambdas.py:\d+\)"):
        fu.associative_scan(operator.add, 0, X, 1)
    with pytest.raises(ValueError, match="'rust' is not"):
        fu.to_source(fu.sin, "rust", fu.float32)
