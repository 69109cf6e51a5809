"""The kernel language and the autotuner. tests/lessons has larger kernels."""

import inspect
import time
from typing import Annotated

import numpy as np
import pytest

import fusile as fu
import fusile.lang as fl


def numpy(x):
    return np.asarray(x.to_device("cpu"))


def line_in(kernel, text):
    lines, first = inspect.getsourcelines(kernel)
    return f"test_kernels.py:{first + next(i for i, x in enumerate(lines) if text in x)}"


@fl.kernel
def scale(x: fl.InOut, by: fl.Value):
    i = fl.global_id()

    @fl.when(i < x.size)
    def _():
        x[i] *= by


def test_a_launch_writes_through_views_and_leaves_earlier_values(device):
    grid = fu.ones((2, 3))
    before = grid + 0
    scale.launch(fl.threads(2), grid[:, 1], 5.0)
    assert grid.tolist() == [[1, 5, 1]] * 2 and before.tolist() == [[1] * 3] * 2


def test_a_launch_is_in_place_and_new_numbers_compile_nothing():
    x = fu.asarray(np.ones(1000))
    scale.launch(fl.threads(x.size), x, 0.1)
    fu.eval(x)
    fu.reset_stats()
    scale.launch(fl.threads(x.size), x, 3.0)
    fu.eval(x)
    assert fu.stats().compiles == 0 and fu.stats().peak_bytes < fu.stats().live_bytes + x.nbytes
    assert x[0].item() == 0.1 * 3


def test_numpy_arrays_and_empty_ones_are_arguments():
    x = np.int32([1, 2])
    scale.launch(fl.threads(2), x, 3)
    assert x.tolist() == [3, 6]
    scale.launch(fl.threads(0), fu.zeros(0), 3.0)


def test_a_launch_goes_under_the_transforms(tmp_path):
    def scaled(x, by):
        y = x + 0
        scale.launch(fl.threads(y.size), y, by)
        return y

    x = fu.asarray([1.0, 2.0])
    in_place = fu.jit(lambda y, by: scale.launch(fl.threads(2), y, by / 2))
    in_place(x, 4.0)
    in_place(x, 6.0)
    assert x.tolist() == [6, 12]
    assert fu.vmap(scaled, (None, 0))(x, x).tolist() == [[36, 72], [72, 144]]

    fu.export(scaled, fu.Spec((fu.Dim("n"),)), fu.Spec(())).save(tmp_path / "scaled.fusile")
    assert fu.load_graph(tmp_path / "scaled.fusile")(fu.ones(300), 2.0).tolist() == [2] * 300
    with pytest.raises(TypeError, match=r"wrap the launch in fu\.custom_vjp"):
        fu.grad(lambda y: fu.sum(scaled(y, 2.0)))(x)


def test_a_kernel_is_traced_again_only_when_what_it_reads_has_changed():
    traces, settings = [], {"fill": 1}

    @fl.kernel
    def fill(x: fl.Out):
        traces.append(x.dtype)
        x[0] = settings["fill"]

    def filled(dtype):
        x = fu.zeros(1, dtype=dtype)
        fill.launch(fl.threads(1, group=1), x)
        return x.item()

    assert [filled(fu.int32), filled(fu.float32), filled(fu.int32)] == [1, 1, 1]
    assert traces == [fu.int32, fu.float32]
    under_jit = fu.jit(lambda x: fill.launch(fl.threads(1, group=1), x) or x)
    for settings["fill"] in 2, 3:
        assert filled(fu.int32) == under_jit(fu.zeros(1)).item() == settings["fill"]


def test_annotations_fix_dtypes_and_widths(device):
    @fl.kernel
    def pairs(
        x: Annotated[fl.In[fl.Vec], fu.uint32, 2],
        shift: Annotated[fl.Value, fu.uint32],
        y: Annotated[fl.Out[fl.Vec], 4],
    ):
        v = x[fl.global_id(), 0] + shift
        y[fl.global_id()] = fl.Vec([v.max(), v.prod(), *fu.where(v > 3, v, 0)])

    x, y = fu.asarray([[1, 3], [5, 2]], dtype=fu.uint32), fu.zeros(8, dtype=fu.uint32)
    pairs.launch(fl.threads(2, group=2), x, 1, y)
    assert y.tolist() == [4, 8, 0, 4, 6, 18, 6, 0]
    with pytest.raises(TypeError, match="argument 1 is float32, and its parameter takes uint32"):
        pairs.launch(fl.threads(2), fu.ones((2, 2)), 1, y)


def test_ids_sizes_and_local_arrays(device):
    @fl.kernel
    def describe(out: fl.Out):
        own = fl.Local((2, 2), fu.int32)
        own[fl.local_id(1), 1] = 7
        facts = [fl.group_id(1), fl.group_count(1), fl.global_size(), fl.local_index(), own[1, 1]]
        for k, fact in enumerate([*facts, out.strides[0], out.shape[-1]]):
            out[fl.global_id(1), fl.global_id(0), k] = fact

    out = fu.zeros((4, 3, 7), dtype=fu.int32)
    describe.launch(fl.groups((1, 2), group=(3, 2)), out)
    expected = [
        [[y // 2, 2, 3, y % 2 * 3 + x, y % 2 * 7, 21, 7] for x in range(3)] for y in range(4)
    ]
    assert out.tolist() == expected


def test_subgroup_ops(device):
    lanes = fl.capabilities(device).subgroup_size
    x, lane = np.arange(lanes, dtype=np.int32) % 5 - 1, np.arange(lanes)
    signs = np.where(x < 0, -1, 1)
    cases = [
        (fl.subgroup_sum, x.sum()),
        (fl.subgroup_min, x.min()),
        (fl.subgroup_max, x.max()),
        (fl.subgroup_inclusive_sum, x.cumsum()),
        (fl.subgroup_exclusive_sum, x.cumsum() - x),
        (lambda v: fl.subgroup_prod(fu.where(v < 0, -1, 1)), signs.prod()),
        (lambda v: fl.subgroup_inclusive_prod(fu.where(v < 0, -1, 1)), signs.cumprod()),
        (lambda v: fl.subgroup_exclusive_prod(fu.where(v < 0, -1, 1)), signs.cumprod() * signs),
        (lambda v: fl.subgroup_broadcast(v, 2), x[2]),
        (lambda v: fl.subgroup_shuffle_xor(v, 1), x[lane ^ 1]),
        (lambda v: fl.subgroup_shuffle_up(v, 1), x[np.maximum(lane - 1, 0)]),
        (lambda v: fl.subgroup_shuffle_down(v, 1), x[np.minimum(lane + 1, lanes - 1)]),
        (lambda v: fl.subgroup_ballot(fl.lane_id() < 3), 7),
        (lambda v: fl.subgroup_any(v < 0), 1),
        (lambda v: fl.subgroup_all(v < 0), 0),
    ]

    @fl.kernel
    def together(x: fl.In, out: fl.Out):
        for k, (op, _) in enumerate(cases):
            out[k, fl.lane_id()] = op(x[fl.lane_id()]).astype(fu.int32)

    out = fu.zeros((len(cases), lanes), dtype=fu.int32)
    together.launch(fl.groups(1, group=lanes), fu.asarray(x), out)
    assert out.tolist() == [np.broadcast_to(expected, lanes).tolist() for _, expected in cases]


def test_atomics(device):
    updates = fl.atomic_add, fl.atomic_sub, fl.atomic_min, fl.atomic_max
    updates += fl.atomic_and, fl.atomic_or, fl.atomic_xor

    @fl.kernel
    def contend(x: fl.InOut):
        for k, update in enumerate(updates):
            update(x, k, fl.global_id() + 4)
        was_first = fl.atomic_compare_exchange(x, 7, 6, 1) == 6
        fl.atomic_add(x, 8, was_first.astype(fu.int32) + fl.atomic_load(x, 10))
        fl.atomic_store(x, 9, 2)

    x = fu.full(11, 6, dtype=fu.int32)
    contend.launch(fl.groups(4, group=1), x)
    assert x.tolist() == [28, -16, 4, 7, 4, 7, 6, 1, 31, 2, 6]


def test_a_kernel_prints_to_pythons_output(capsys):
    @fl.kernel
    def talk(x: fl.In):
        fl.debug_print("{} at {}", x[fl.global_id()], fl.global_id())

    talk.launch(fl.threads(2, group=2), fu.asarray([0.5, 4.5]))
    assert capsys.readouterr().out == "0.5 at 0\n4.5 at 1\n"


@fl.kernel
def overruns(x: fl.InOut):
    x[fl.global_id() + 1] = 1


@fl.kernel
def races(x: fl.InOut):
    shared = fl.Shared(64, x.dtype)
    shared[fl.local_id()] = 1
    x[fl.global_id()] = shared[63 - fl.local_id()]


@fl.kernel
def reads_nothing(x: fl.InOut):
    x[fl.global_id()] = fl.Shared(64, x.dtype)[fl.local_id()]


@fl.kernel
def diverges(x: fl.InOut):
    @fl.when(x[fl.global_id()] > 3)
    def _():
        fl.barrier()


@pytest.mark.parametrize(
    ("kernel", "device", "text", "fault"),
    [
        (overruns, "cpu", "+ 1]", "out of bounds or misaligned; guard it with fu.lang.when"),
        (overruns, "check", "+ 1]", "invocation 63"),
        (races, "check:cuda", "63 -", "race"),
        (reads_nothing, "check", "fl.Shared", "written"),
        (diverges, "check", "fl.barrier", "barrier"),
    ],
)
def test_a_fault_is_reported_at_its_python_line(kernel, device, text, fault):
    x = fu.arange(64.0, device=device)
    with pytest.raises((IndexError, fu.DeviceError)) as caught:
        kernel.launch(fl.threads(64, group=64), x)
        fu.eval(x)
    assert line_in(kernel, text) in str(caught.value) and fault in str(caught.value)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda x, y: x.__setitem__(0, 1), TypeError, "InOut or Out"),
        (lambda x, y: fl.atomic_add(x, 0, 1), TypeError, "InOut or Out"),
        (lambda x, y: y.__setitem__(0, fl.global_id()), TypeError, "never promoted"),
        (lambda x, y: x[x[0]], TypeError, "an index is an integer"),
        (lambda x, y: x[1:], TypeError, "a slice is neither"),
        (lambda x, y: x[0, 0], fu.ShapeError, "given 2 coordinates at test_kernels.py"),
        (lambda x, y: sum(x), TypeError, "cannot be iterated"),
        (lambda x, y: range(x.size), TypeError, "fu.lang.loop for range"),
        (lambda x, y: fl.Shared(x.size, x.dtype), TypeError, "Python's integers"),
        (lambda x, y: fl.Vec([1, 2]) + fl.Vec([1]), TypeError, "1 values is used where 2"),
        (lambda x, y: fu.sum(fl.Vec([1, 2])), TypeError, r"\.sum\(\)"),
        (lambda x, y: fl.atomic_add(fl.Local(1, x.dtype), 0, 1), TypeError, "fu.lang.Local"),
        (lambda x, y: fl.LeftMatrix.full(0.0) @ fl.LeftMatrix.full(0.0), TypeError, "RightMatrix"),
        (lambda x, y: fl.SumMatrix.full(0).store(y, 0, 16), TypeError, "map and astype"),
        (lambda x, y: x[0], TypeError, "returns a value"),
    ],
)
def test_a_mistake_in_a_kernel_names_its_remedy(body, error, message):
    @fl.kernel
    def wrong(x: fl.In, y: fl.Out):
        return body(x, y)

    with pytest.raises(error, match=message):
        wrong.launch(fl.threads(1), fu.ones(1), fu.ones(1))


def test_a_wrong_launch_changes_nothing():
    @fl.kernel
    def two(a: fl.Out, b: fl.Out):
        a[0] = b[0] = 5

    x, one = fu.ones(4), fl.threads(1, group=1)
    for launch, error, message in [
        (lambda: scale(x, 2.0), TypeError, r"scale\.launch"),
        (lambda: scale.launch(4, x, 2.0), TypeError, "fu.lang.threads"),
        (lambda: scale.launch(one, x), TypeError, "2 arguments"),
        (lambda: scale.launch(one, 1.0, 2.0), TypeError, "argument 1 is written"),
        (lambda: scale.launch(one, [1.0], 2.0), TypeError, "argument 1 is written"),
        (lambda: scale.launch(one, x, x), fu.ShapeError, "parameter fu.lang.In"),
        (lambda: scale.launch(fl.threads(2**32), x, 2.0), ValueError, "dtype=fu.int64"),
        (lambda: two.launch(one, x, x[2:]), ValueError, "may overlap"),
        (lambda: two.launch(one, x, fu.broadcast_to(fu.ones(1), 2)), ValueError, "read-only"),
        (lambda: fl.threads((1, 1, 1, 1)), ValueError, "three axes"),
        (lambda: fl.kernel(lambda x: None), TypeError, "'x' must be"),
    ]:
        with pytest.raises(error, match=message):
            launch()
    assert x.tolist() == [1] * 4


def candidates(calls):
    def doubles(name, seconds):
        def function(x, *, by):
            calls.append(name)
            time.sleep(seconds)
            x *= by

        return function

    return {"slow": doubles("slow", 0.2), "broken": lambda x, by: 1 / 0, "fast": doubles("fast", 0)}


def test_the_tuner_tries_copies_skips_failures_and_remembers():
    calls, x = [], fu.ones(100)
    fu.Autotuned("doubling", candidates(calls))(x, by=2)
    assert x[0].item() == 2 and "slow" in calls and calls[-1] == "fast"
    calls.clear()
    from_disk = fu.Autotuned("doubling", candidates(calls))
    assert from_disk.winner(fu.ones(128), by=3) == "fast" and not calls
    assert from_disk.winner(fu.ones(129), by=3) == "fast" and "slow" in calls


def test_the_tuner_works_under_jit():
    def launch_in(group):
        return lambda x, by: scale.launch(fl.threads(x.size, group=group), x, by)

    tuned = fu.Autotuned("scaling", {str(n): launch_in(n) for n in (32, 64)})
    x = fu.asarray(np.ones(100))
    fu.jit(lambda y, by: tuned(y, by))(x, 0.1)
    assert x.tolist() == [0.1] * 100


def test_the_tuner_reports_all_failures_and_can_be_interrupted():
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(ValueError, match="every candidate failed:\n  a: ZeroDivisionError"):
        fu.Autotuned("failing", {"a": lambda x: 1 / 0})(fu.ones(1))
    with pytest.raises(KeyboardInterrupt):
        fu.Autotuned("ended", {"a": interrupted, "b": lambda x: x})(fu.ones(1))
