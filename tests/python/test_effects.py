"""A function has the same effects under a transform as without."""

import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

import fusile as fu


def counted(function):
    def counting(*args):
        counting.calls += 1
        return function(*args)

    counting.calls = 0
    return counting


def test_jit_updates_its_arguments_in_place(device):
    @counted
    def step(w, cache, i, v):
        w -= 1
        cache[i] = v
        cache[i][0] += w[0]

    jitted, w, cache = fu.jit(step), fu.zeros(1 << 16), fu.zeros((1 << 10, 64))
    row, before = cache[1], w + 0
    jitted(w, cache, 0, 5.0)
    assert before[0] == 0
    del before
    jitted(w, cache, 1, 6.0)
    fu.reset_stats()
    live = fu.stats().live_bytes
    jitted(w, cache, 2, 7.0)
    assert fu.stats().peak_bytes < live + w.nbytes // 2
    assert (w[0], row[:2].tolist()) == (-3, [4, 6])
    assert cache[:4, :2].tolist() == [[4, 5], [4, 6], [4, 7], [0, 0]]
    assert step.calls == 1


def test_jit_updates_views_and_other_libraries_arrays():
    @fu.jit
    def halve(x):
        x /= 2

    x, source = fu.ones((2, 2)), np.ones(3, np.float32)
    halve(x[:, 0])
    halve(source)
    halve(fu.from_dlpack(source[1:]))
    assert (x.tolist(), source.tolist()) == ([[0.5, 1], [0.5, 1]], [0.5, 0.25, 0.25])
    with pytest.raises(ValueError, match="read-only"):
        halve(fu.broadcast_to(x, (3, 2, 2)))


def test_arguments_that_overlap_see_each_others_writes():
    def f(a, b):
        a += 1
        return b + captured

    jitted = fu.jit(f)
    x, captured = fu.zeros(4), fu.zeros(2)
    assert jitted(x[:2], x[2:]).tolist() == [0, 0]
    assert jitted(x[:2], x[1:3]).tolist() == [2, 0]
    assert jitted(captured, x[2:]).tolist() == [1, 1]
    with pytest.raises(ValueError, match="also reaches"):
        fu.vjp(f, x[:2], x[1:3])
    assert x.tolist() == [2, 2, 0, 0]


def test_a_call_that_fails_leaves_its_arguments_whole():
    @fu.jit
    def add(x, n):
        x += n

    x = fu.zeros(2, dtype=fu.uint8)
    add(x, 1)
    with pytest.raises(ValueError, match="does not fit"):
        add(x, 300)
    assert x.tolist() == [1, 1]


def test_a_bad_index_leaves_the_array_whole(device):
    def put(x, i):
        x[i, 1] = 5

    x = fu.zeros((2, 2))
    for write, index in (
        (put, [0, 2]),
        (put, fu.asarray([-3])),
        (put, fu.asarray(2)),
        (fu.jit(put), 2),
    ):
        with pytest.raises(IndexError):
            write(x, index)
    fu.jit(put)(x, -1)
    fu.cond(False, lambda: put(x, fu.asarray(2)), lambda: None)
    fu.jit(lambda x, i: fu.cond(i < 2, lambda: put(x, i), lambda: None))(x, 2)
    assert x.tolist() == [[0, 0], [0, 5]]


def test_jit_sees_a_captured_numpy_array_or_an_item_of_a_list_change():
    weights, rates = np.ones((2, 2), np.float32), [1.0]
    f = counted(lambda x: x * weights.T[0] * rates[0])
    jitted = fu.jit(f)
    assert jitted(fu.ones(2)).tolist() == jitted(fu.ones(2)).tolist() == [1, 1]
    assert f.calls == 1
    weights[1] = 2
    assert jitted(fu.ones(2)).tolist() == [1, 2]
    rates[0] = 3.0
    assert jitted(fu.ones(2)).tolist() == [3, 6]


def test_jit_sees_what_it_captured_change(device):
    w = fu.ones((2, 2))
    row = w[1]
    f = counted(lambda x: x * row)
    jitted = fu.jit(f)
    for step in range(1, 5):
        assert jitted(fu.ones(2)).tolist() == [step, step]
        w += 1
    assert f.calls == 2


def test_jit_sees_a_captured_array_replaced_or_changed_by_its_owner():
    source = np.ones(2, np.float32)
    model = {"w": fu.ones(2), "shared": fu.from_dlpack(source)}
    jitted = fu.jit(lambda: model["w"] + 10 * model["shared"])
    for step in range(1, 4):
        assert jitted().tolist() == [11 * step] * 2
        model["w"] = model["w"] + 1
        source += 1


def test_jit_sees_a_name_that_it_captured_bound_again():
    rate, scale, kept = 1.0, fu.ones(()), []
    f = counted(lambda x: x)
    jitted = fu.jit(lambda x: f(x) * rate * scale)
    assert jitted(fu.ones(())) == jitted(fu.ones(())) == 1
    assert f.calls == 1
    rate = 2.0
    assert jitted(fu.ones(())) == 2
    kept.append(scale)
    scale = scale * 3
    assert jitted(fu.ones(())) == 6


def test_jit_sees_an_attribute_or_an_item_bound_again_while_the_old_one_lives():
    class Layer:
        def __init__(self, w):
            self.w, self.bias, self.training = w, None, True

        def __call__(self, x):
            return self.affine(x) * (2 if self.training else 1)

        def affine(self, x):
            return x * self.w + (0 if self.bias is None else self.bias)

    first = fu.ones(())
    model = {"layers": [Layer(first)], "scale": np.float32(1)}

    def f(x):
        for layer in model["layers"]:
            x = layer(x)
        return x * model["scale"]

    layer, jitted = model["layers"][0], fu.jit(f)
    by_self = fu.jit(Layer.affine, static_argnums=0)
    for change in (
        lambda: None,
        lambda: setattr(layer, "w", first * 3),
        lambda: setattr(layer, "bias", first),
        lambda: setattr(layer, "training", False),
        lambda: model.update(scale=np.float32(5)),
        lambda: model["layers"].append(Layer(first * 7)),
        lambda: model["layers"].reverse(),
        lambda: model.update(layers=[layer]),
    ):
        change()
        assert jitted(first) == f(first)
        assert by_self(layer, first) == layer.affine(first)


def test_jit_sees_a_helper_or_a_slot_bound_again():
    class Holder:
        __slots__ = ("w",)

    holder, activation = Holder(), fu.negative
    holder.w = first = fu.ones(())
    jitted = fu.jit(lambda: activation(holder.w))
    assert jitted() == -1
    holder.w = first * 3
    assert jitted() == -3
    activation = fu.square
    assert jitted() == 9


def test_jit_follows_state_that_its_first_call_makes():
    state = {}

    def count(x):
        if "calls" not in state:
            state["calls"] = fu.zeros(())
        state["calls"] += 1
        return x * state["calls"]

    jitted = fu.jit(count)
    assert [jitted(fu.ones(())).item() for _ in range(4)] == [1, 2, 3, 4]


def test_jit_keeps_a_write_that_another_thread_makes_while_it_traces():
    total = fu.zeros(())
    other = threading.Thread(target=total.__iadd__, args=(10,))

    @fu.jit
    def add(x):
        total[...] += x
        if other.ident is None:
            other.start()
            other.join()

    add(1.0)
    assert total == 11


def test_jit_does_not_trace_again_for_what_it_has_not_read():
    state = {"w": fu.ones(()), "loss": fu.ones(()), "step": 0, "history": [], "traces": 0}

    @fu.jit
    def f(x):
        state["traces"] = state["traces"] + 1
        return x * state["w"]

    for step in range(3):
        state.update(loss=f(2.0), step=step)
        state["history"].append(f(fu.ones(2)))
    assert state["traces"] == 2


def test_jit_traces_again_for_a_captured_array_whose_values_it_reads():
    mask = fu.asarray([True, False, False])
    jitted = fu.jit(lambda x: x[mask])
    for count in 1, 2, 3:
        mask[count - 1] = True
        assert jitted(fu.arange(3)).tolist() == list(range(count))


def test_jit_writes_to_what_it_captured(device):
    total = fu.zeros(2)

    @counted
    def add(x):
        total[0] += x
        return total

    jitted = fu.jit(add)
    results = [jitted(x) for x in (1.0, 2.0, 3.0, 4.0)]
    assert total.tolist() == results[0].tolist() == [10, 0]
    assert add.calls == 2


@pytest.mark.parametrize("transform", [fu.jit, lambda f: lambda *x: fu.vjp(f, *x)[0]])
def test_containers_among_the_arguments_change_too(transform):
    @dataclass
    class State:
        history: list
        time: float

    def step(state, extras):
        state.history.append(state.history[-1] * 2)
        state.time += 0.25
        extras["last"] = extras.pop("first")
        return state.history[-1]

    first = fu.ones(())
    history, extras = [first], {"first": first}
    state = State(history, 1.7e9)
    assert transform(step)(state, extras) == 2
    assert state.history is history
    assert history[0] is first
    assert ([x.item() for x in history], extras.keys()) == ([1, 2], {"last"})
    assert extras["last"] is first
    assert float(fu.ones((), dtype=fu.float64) * state.time) == 1.7e9 + 0.25


@pytest.mark.parametrize("transform", [fu.jit, lambda f: lambda *x: fu.vjp(f, *x)[0]])
def test_a_container_that_is_replaced_or_moved_keeps_what_it_holds(transform):
    @transform
    def step(state):
        state["previous"] = state["current"]
        state["current"] = {"w": state["current"]["w"] + 1}

    first = {"w": fu.zeros(())}
    state = {"current": first, "previous": first}
    step(state)
    second = state["current"]
    step(state)
    assert state["previous"] is second
    assert [each["w"].item() for each in (first, second, state["current"])] == [0, 1, 2]


def test_derivatives_change_the_containers_that_they_do_not_differentiate(device):
    def f(w, state):
        state["mean"] = state["mean"] + 2 * w
        state["log"].append((fu.sum(w), "done"))
        return fu.sum(w * w)

    for use in fu.grad(f), fu.jacobian(f), fu.grad(fu.checkpoint(f)), fu.jit(fu.grad(f)):
        state = {"mean": fu.zeros(2), "log": []}
        for _ in range(2):
            assert use(fu.ones(2), state=state).tolist() == [2, 2]
        assert (state["mean"] * fu.ones(2)).tolist() == [4, 4]
        assert [(x.item(), word) for x, word in state["log"]] == [(2, "done")] * 2


def test_a_dict_keeps_its_order_and_its_kind():
    one = fu.ones(2)
    for given in (
        {"b": one, "a": one * 2},
        OrderedDict(b=one, a=one * 2),
        defaultdict(list, b=one, a=one * 2),
    ):
        for transform in fu.jit, fu.vmap, fu.checkpoint:
            result, first = transform(lambda d: (d, next(iter(d.values()))))(given)
            assert (type(result), list(result), first.tolist()) == (type(given), ["b", "a"], [1, 1])
        assert list(fu.grad(lambda d: fu.sum(d["a"]))(given)) == ["b", "a"]
    first = fu.jit(lambda d: next(iter(d.values())) + 0)
    assert (first({"a": 1, "b": 2}), first({"b": 2, "a": 1})) == (1, 2)
    assert fu.tree.map(lambda x, y: x - y, {"b": 1, "a": 2}, {"a": 2, "b": 1}) == {"b": 0, "a": 0}


def test_static_arguments_that_are_equal_but_differ_are_traced_apart():
    @dataclass(frozen=True)
    class Setting:
        value: object

    jitted = fu.jit(lambda setting: repr(setting), static_argnums=0)
    for setting in (
        (1,),
        (1.0,),
        (True,),
        0.0,
        -0.0,
        Setting(1),
        Setting(1.0),
        frozenset([1]),
        frozenset([1.0]),
    ):
        assert jitted(setting) == repr(setting)


def up(x):
    x += 1
    return x


def down(x):
    x -= 1
    return x


@pytest.mark.parametrize("transform", [lambda f: f, fu.jit])
def test_only_the_branch_that_is_taken_has_its_effects(device, transform):
    def f(flag, x, count):
        def counting(x):
            count[0] += 1
            return down(x)

        return fu.cond(flag, up, counting, x)

    x, count = fu.zeros(2), fu.zeros(1)
    assert transform(f)(False, x, count).tolist() == x.tolist() == [-1, -1]
    assert transform(f)(True, x, count).tolist() == x.tolist() == [0, 0]
    assert count.tolist() == [1]


@pytest.mark.parametrize("transform", [lambda f: f, fu.jit])
def test_loops_write_to_what_they_capture(device, transform):
    def f(out, rows):
        def fill(i):
            out[i] = out[i - 1] + i
            return i + 1

        def double(total, row):
            row *= 2
            out[0] -= 1
            return total + fu.sum(row), None

        fu.while_loop(lambda i: (i < 4) & (out[i - 1] < 3), fill, 1)
        return fu.scan(double, 0.0, rows)[0]

    out, rows = fu.zeros(4, dtype=fu.int32), fu.ones((3, 2))
    assert transform(f)(out, rows) == 12
    assert (out.tolist(), rows.tolist()) == ([-3, 1, 3, 0], [[2, 2]] * 3)


def test_a_loops_state_is_its_own():
    start = fu.zeros(2)
    assert fu.while_loop(lambda x: x[0] < 3, up, start).tolist() == [3, 3]
    assert start.tolist() == [0, 0]


def test_derivatives_have_their_functions_effects(device):
    def f(x):
        calls[...] += 1
        x[0] *= 2
        return fu.sum(x * x)

    by_rule = fu.custom_vjp(f, lambda x, y, g: g * x * fu.asarray([8.0, 2.0]))
    uses = [
        fu.grad(f),
        fu.grad(fu.checkpoint(f)),
        fu.grad(by_rule),
        fu.jacobian(f),
        fu.jit(fu.grad(f)),
        lambda x: fu.vjp(f, x)[1](1.0)[0],
    ]
    for use in uses:
        x, calls = fu.ones(2), fu.zeros(())
        assert use(x).tolist() == [8, 2]
        assert (x.tolist(), calls.item()) == ([2, 1], 1)


def test_vmap_writes_to_each_position(device):
    def f(column, i):
        column[i] = 0

    x = fu.ones((3, 2))
    fu.vmap(f, (1, 0))(x, fu.asarray([2, 0]))
    assert x.tolist() == [[1, 0], [1, 1], [0, 1]]


def test_a_write_that_cannot_be_honoured_is_refused():
    total = fu.zeros(())

    def add(x):
        total[...] += x
        return x > 0

    def rebind(d):
        d["x"] = d["x"] + 1

    with pytest.raises(ValueError, match="every position would write"):
        fu.vmap(add)(fu.ones(2))
    with pytest.raises(ValueError, match="its test writes"):
        fu.while_loop(add, down, fu.ones(()))
    with pytest.raises(ValueError, match="changes a list, a dict"):
        fu.cond(False, rebind, lambda d: None, {"x": total})
    with pytest.raises(ValueError, match="that are not mapped"):
        fu.vmap(lambda x, d: rebind(d), (0, None))(fu.ones(2), {"x": total})
    with pytest.raises(ValueError, match="among its arguments twice"):
        fu.jit(lambda a, b: rebind(a))(*[{"x": total}] * 2)
    assert total == 0
