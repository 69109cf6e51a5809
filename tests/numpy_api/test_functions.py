"""Each function beside NumPy's, plainly and under jit, and the list of those that are missing."""

import itertools
import re
from pathlib import Path

import numpy
import pytest
from agreement import assert_agrees

import fusile as fu
import fusile.numpy as np

HERE = Path(__file__).parent
LINES = [line for line in (HERE / "calls.txt").read_text().splitlines() if line[:1] not in "#"]
PAIRS = ("", numpy, np), ("linalg.", numpy.linalg, np.linalg), ("fft.", numpy.fft, np.fft)
UFUNCS = sorted({x.__name__ for x in vars(np).values() if isinstance(x, np.ufunc)})

# NumPy's functions that do not both take and give numeric arrays, and so are not counted.
NOT_NUMERIC = """
    array2string array_repr array_str base_repr binary_repr busday_count busday_offset
    datetime_as_string datetime_data einsum_path format_float_positional format_float_scientific
    frombuffer fromfile fromiter frompyfunc fromregex fromstring genfromtxt get_include
    get_printoptions getbufsize geterr geterrcall info is_busday isdtype isnat issubdtype iterable
    load loadtxt min_scalar_type mintypecode nested_iters printoptions promote_types save savetxt
    savez savez_compressed set_printoptions setbufsize seterr seterrcall show_config show_runtime
    test typename
""".split()  # noqa: SIM905


def samples():
    rng, nan = numpy.random.default_rng(0), numpy.nan
    return {
        "s": numpy.array(1.5),
        "v": numpy.array([0.31, -1.27, 1.93, 0.05, -0.66, 0.82]),
        "p": rng.uniform(0.2, 1.8, 6),
        "f": rng.normal(size=6).astype("f4"),
        "z": rng.normal(size=6) + 1j * rng.normal(size=6),
        "i": numpy.array([3, 1, 4, 1, 5, 0]),
        "u": numpy.array([200, 3, 0, 255, 17, 64], "u1"),
        "b": numpy.array([True, False, True, True, False, False]),
        "n": numpy.array([1, nan, -numpy.inf, 0, numpy.inf, -2]),
        "g": numpy.array([[1, nan, nan, 4], [nan, 2.5, nan, -1], [3, 0.5, nan, 2]]),
        "a": rng.normal(size=(3, 3)) + 2 * numpy.eye(3),
        "m": rng.normal(size=(3, 4)),
        "t": rng.normal(size=(2, 3, 4)),
    }


def outcome(module, call, arrays):
    """With the arrays, since some functions change them."""
    return eval(f"np.{call}", {"np": module, **arrays}), list(arrays.values())


def arrays_of(call):
    return {name: x for name, x in samples().items() if re.search(rf"\b{name}\b", call)}


def on_device(arrays):
    return {name: np.array(x) for name, x in arrays.items()}


def calls_of(lines):
    return [call for line in lines for call in line.removeprefix("! ").split("; ")]


@pytest.mark.parametrize("call", calls_of(LINES))
def test_a_call(call):
    found = outcome(np, call, on_device(arrays_of(call)))
    assert_agrees(found, outcome(numpy, call, arrays_of(call)))


@pytest.mark.parametrize("call", calls_of(line for line in LINES if line[0] != "!"))
def test_a_call_under_jit(call):
    arrays = on_device(arrays_of(call))
    found = fu.jit(lambda given: outcome(np, call, given)[0])(arrays)
    assert_agrees([found, list(arrays.values())], outcome(numpy, call, arrays_of(call)))


def operands_of(dtype):
    values = {
        "b": [True, False, True, False, True, False, False, True],
        "i": [0, 1, -1, 2, 7, -12, 3, 60],
        "u": [0, 1, 5, 2, 7, 12, 3, 200],
        "f": [0.0, 1.0, -0.75, 2.5, 0.3, -12.5, numpy.inf, numpy.nan],
        "c": [0.5j, 1 + 1j, -0.75 + 2j, 2.5 - 1j, 0.3 + 0.1j, -2 - 3j, 1 - 1j, 0.1 + 4j],
    }
    return numpy.array(values[numpy.dtype(dtype).kind], dtype)


def ufunc_operands(ufunc):
    """Of each kind of dtype. Two operands meet in every pair of values, and with numbers too."""
    if ufunc.nin == 1:
        return [(operands_of(code),) for code in "?bBlefdFD"]
    codes = "??", "ll", "Bb", "lL", "lf", "fi", "dd", "fF", "DD"
    pairs = [(operands_of(a)[:, None], operands_of(b)) for a, b in codes]
    numbers = itertools.product([operands_of("l"), operands_of("f")], [2, 0.5])
    return [*pairs, *numbers, (3, operands_of("B")), (numpy.float64(1.5), operands_of("f"))]


@pytest.mark.parametrize("name", [x for x in UFUNCS if getattr(numpy, x).signature is None])
def test_a_ufunc(name):
    found, expected = [], []
    for operands in ufunc_operands(getattr(numpy, name)):
        if name == "power" and numpy.result_type(*operands).kind == "i":
            operands = operands[0], abs(operands[1])  # NumPy refuses negative integers there
        if name == "reciprocal" and operands[0].dtype.kind in "biu":
            operands = (operands[0][operands[0] != 0],)  # that of 0 is undefined
        ours = [np.array(x) if isinstance(x, numpy.ndarray) else x for x in operands]
        try:
            expected.append(getattr(numpy, name)(*operands))
        except TypeError:
            with pytest.raises(TypeError):
                getattr(np, name)(*ours)
        else:
            found.append(getattr(np, name)(*ours))
    fu.eval(found)
    assert found
    assert_agrees(found, expected, epsilons=32)


def numeric_functions():
    """The name of each of NumPy's, and whether it is here."""
    return {
        prefix + name: name in vars(ours)
        for prefix, theirs, ours in PAIRS
        for name in theirs.__all__
        if callable(getattr(theirs, name))
        and not isinstance(getattr(theirs, name), type)
        and name not in NOT_NUMERIC
    }


def test_every_function_is_compared():
    called = {re.match(r"[\w.]+", call)[0] for call in calls_of(LINES)}
    called |= set(re.findall(r"np\.([\w.]+)\(", "".join(LINES)))
    present = {name for name, is_here in numeric_functions().items() if is_here}
    elementwise = {
        name for name, x in vars(np).items() if isinstance(x, np.ufunc) and x.signature is None
    }
    assert present - called - elementwise == set()


def test_the_manual_lists_what_is_missing():
    functions = numeric_functions()
    missing = {name for name, is_here in functions.items() if not is_here}
    page = (HERE.parents[1] / "docs/numpy.md").read_text()
    listed = re.search(r"^\| Functions of numeric arrays \|(.*)\|$", page, re.MULTILINE)[1]
    assert set(re.findall(r"`([\w.]+)`", listed)) == missing
    assert len(missing) <= len(functions) / 10
    for name in missing:
        with pytest.raises(AttributeError, match=f"does not have NumPy's {name}"):
            getattr(np, name)
