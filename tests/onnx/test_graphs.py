"""What a loaded model is: a graph with symbolic sizes, or else one that is interpreted."""

import numpy as np
import pytest
from models import expect_agreement, floats, parsed
from numpy.testing import assert_allclose

import fusile as fu

WEIGHTS = floats(6, 6)
# As exporters write it, with the shapes worked out by ops.
ENCODER = parsed(
    """
    encoder (float[batch, length, 6] x) => (float[batch, 2, length, 3] y, int64[1] count) {
        zero = Constant <value_ints = [0]> ()
        one = Constant <value_ints = [1]> ()
        heads = Constant <value_ints = [2, -1]> ()
        sizes = Shape (x)
        length = Gather (sizes, one)
        leading = Shape <end = 2> (x)
        count = ReduceProd (leading)
        places = Slice (positions, zero, length, zero)
        placed = Add (x, places)
        mixed = MatMul (placed, weights)
        bent = Tanh (mixed)
        shape = Concat <axis = 0> (leading, heads)
        apart = Reshape (bent, shape)
        y = Transpose <perm = [0, 2, 1, 3]> (apart)
    }""",
    weights=WEIGHTS,
    positions=floats(16, 6),
)


def test_shape_arithmetic_folds_into_symbolic_sizes(load, tmp_path):
    graph = load(ENCODER)
    assert [str(size) for size in graph.outputs[0].shape] == ["batch", "2", "length", "3"]
    graph.save(tmp_path / "model.fusile")
    for each in graph, fu.load_graph(tmp_path / "model.fusile"):
        for sizes in (1, 1), (3, 7), (2, 16):
            expect_agreement(each, ENCODER, {"x": floats(*sizes, 6)})


def test_a_model_has_derivatives(load):
    graph, x = load(ENCODER), floats(2, 5, 6)
    slope = fu.jit(fu.grad(lambda x: fu.sum(graph(x)[0])))(x)
    expected = (1 - np.tanh(np.float64(x + floats(16, 6)[:5]) @ WEIGHTS) ** 2) @ WEIGHTS.T
    assert_allclose(slope, expected, atol=1e-4)


def test_sizes_can_be_fixed_and_bounded(load):
    graph = load(ENCODER, dims={"batch": 2, "length": (1, 8)})
    assert [str(size) for size in graph.dims] == ["length"]
    expect_agreement(graph, ENCODER, {"x": floats(2, 8, 6)})
    for sizes in (3, 8), (2, 9):
        with pytest.raises(ValueError, match="has shape"):
            graph(floats(*sizes, 6))
    with pytest.raises(ValueError, match="no size named 'time'; its sizes are batch, length"):
        load(ENCODER, dims={"time": 3})


def test_sizes_that_a_trace_does_not_fit_still_run(load):
    model = parsed("""
        add (float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { y = Add (a, b) }""")
    graph = load(model)
    for rows in (4, 4), (1, 4), (0, 0):
        expect_agreement(graph, model, {"a": floats(rows[0], 3), "b": floats(rows[1], 3)})


def test_a_slice_past_the_end_stops_there(load):
    model = parsed(
        """
        head (float[n] x, float[m] z) => (float[k] y) {
            zero = Constant <value_ints = [0]> ()
            end = Shape (z)
            y = Slice (x, zero, end)
        }"""
    )
    graph = load(model)
    for length in 2, 5, 9:
        expect_agreement(graph, model, {"x": floats(5), "z": floats(length)})


REPEATS = parsed("""
    repeats (float[n] x) => (float[m] y) {
        zero = Constant <value_float = 0.0> ()
        is_kept = Greater (x, zero)
        places = NonZero (is_kept)
        kept = Gather (x, places)
        flat = Constant <value_ints = [-1]> ()
        listed = Reshape (kept, flat)
        y = Mul (listed, listed)
    }""")


def test_shapes_may_depend_on_values(load, tmp_path):
    graph = load(REPEATS)
    for x in floats(9), floats(20), -np.ones(3, np.float32):
        expect_agreement(graph, REPEATS, {"x": x})
    assert "NonZero at node 3" in graph.metadata["interpreted"]
    with pytest.raises(ValueError, match=r"is interpreted.*NonZero"):
        graph.save(tmp_path / "model.fusile")


BRANCH = """
    branch (float[n] x, bool test) => (float[m] y) {{
        y = If (test) <
            then_branch = yes () => (float[m] a) {{ a = Exp (x) }},
            else_branch = no () => (float[m] b) {{ b = {} }}>
    }}"""


@pytest.mark.parametrize(
    ("otherwise", "is_traced"), [("Neg (x)", True), ("Concat <axis = 0> (x, x)", False)]
)
def test_branches(load, otherwise, is_traced):
    model = parsed(BRANCH.format(otherwise))
    graph = load(model)
    assert ("interpreted" not in graph.metadata) == is_traced
    for test in False, True:
        expect_agreement(graph, model, {"x": floats(3), "test": np.array(test)})


LOOP = """
    loop (float[n] x, int64 most) => (float[m] y) {{
        start = Constant <value = bool {{1}}> ()
        y = Loop (most, start, x) <body = step (int64 i, bool going, float[k] now)
                                          => (bool again, float[l] next) {{
            next = {}
            size = ReduceSumSquare <keepdims = 0> (next)
            limit = Constant <value_float = 100.0> ()
            again = Less (size, limit)
        }}>
    }}"""


@pytest.mark.parametrize(
    ("step", "is_traced"), [("Add (now, x)", True), ("Concat <axis = 0> (now, x)", False)]
)
def test_loops_stop_by_count_or_condition(load, step, is_traced):
    model = parsed(LOOP.format(step))
    graph = load(model)
    assert ("interpreted" not in graph.metadata) == is_traced
    for most in 0, 2, 1000:
        expect_agreement(graph, model, {"x": floats(3), "most": np.array(most)})


def test_functions_take_attributes_and_call_each_other(load):
    model = parsed("""
        main (float[n] x) => (float[n] y) { y = local.Twice <slope = 0.25> (x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <slope> (x) => (y) {
            once = local.Leak <slope: float = @slope> (x)
            y = local.Leak (once)
        }
        <domain: "local", opset_import: ["": 21]>
        Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }""")
    x = floats(7)
    assert_allclose(load(model)(x), np.where(x < 0, x / 8, x))


def test_draws_are_new_at_each_call_unless_seeded(load):
    model = parsed("""
        noise (float[n] x) => (float[n] a, float[n] b) {
            a = RandomNormalLike <scale = 2.0> (x)
            b = RandomNormalLike <scale = 2.0> (x)
        }""")
    x = floats(4000)
    fresh, seeded = load(model), load(model, seed=1)
    draws = np.array([*fresh(x), *fresh(x), *seeded(x)])
    assert_allclose(np.cov(draws), 4 * np.eye(6), atol=0.4)
    assert (np.array(seeded(x)) == draws[-2:]).all()


def test_bernoulli_and_dropout_keep_their_shares(load):
    model = parsed("""
        draws (float[n] x) => (float[n] heads, float[n] dropped) {
            rate = Constant <value_float = 0.75> ()
            training = Constant <value = bool {1}> ()
            heads = Bernoulli (x)
            dropped = Dropout <seed = 3> (x, rate, training)
        }""")
    heads, dropped = map(np.asarray, load(model)(np.full(20000, 0.125, np.float32)))
    assert (set(heads), set(dropped)) == ({0, 1}, {0, 0.5})
    assert_allclose([heads.mean(), dropped.mean()], 0.125, atol=0.015)


def test_a_mistake_names_its_node(load):
    model = parsed("bad (float[2, 3] x) => (float[2, 3] y) { [product] y = MatMul (x, x) }")
    with pytest.raises(ValueError, match=r"MatMul at 'product'.*\(2, 3\)"):
        load(model)


def test_one_error_lists_all_that_is_lacking(load):
    model = parsed("""
        lacking (float[2] x) => (float[2] y) {
            [first] a = local.Warp (x)
            [second] b = local.Warp (a)
            [third] c = Frobnicate (b)
            [fourth] y = Relu <leak = 1> (c)
        }""")
    with pytest.raises(ValueError, match="Fusile lacks") as refusal:
        load(model)
    assert str(refusal.value).splitlines()[1:] == [
        "  Frobnicate: 'third'",
        "  Relu with the attribute 'leak': 'fourth'",
        "  local.Warp: 'first', 'second'",
    ]
