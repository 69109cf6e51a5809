"""explain and profile, of functions and graphs."""

import inspect
import json
import re
from functools import partial

import numpy as np
import pytest

import fusile as fu


def test_a_jit_function_is_explained_with_its_static_arguments_and_does_not_run():
    @partial(fu.jit, static_argnames="axis")
    def total(x, scale, axis):
        return fu.sum(x["values"] * scale, axis=axis)

    x = {"values": fu.asarray(np.ones((3, 5), "f"))}
    fu.reset_stats()
    assert "(3, 5) float32 -> (5,) float32" in fu.explain(total, x, 2.0, 0)
    assert "(3, 5) float32 -> (3,) float32" in fu.explain(total, x, 2.0, axis=1)
    assert len(fu.explain(total, x, 2.0, 0, source=True)) > len(fu.explain(total, x, 2.0, 0))
    assert fu.stats().launches == fu.stats().compiles == 0


def test_methods_wrappers_and_plain_functions_are_explained():
    class Model:
        @partial(fu.jit, static_argnums=0)
        def loss(self, x):
            return fu.sum(fu.sin(x))

    x = np.ones(4, "f")
    assert "sin" in fu.explain(Model().loss, x)
    assert "(4,) float32 -> (4,)" in fu.explain(fu.grad(fu.jit(lambda y: fu.sum(y * y))), x)
    assert "no kernels" in fu.explain(lambda y: y, x)
    with pytest.raises(TypeError, match="axis"):
        fu.explain(fu.asarray(x), axis=0)


def test_writes_are_explained_as_they_run_but_not_made():
    seen = fu.asarray([0.0])

    @fu.jit
    def clear_first(x):
        x[0] = 0
        seen[0] = 1

    x = fu.asarray([1.0, 2.0, 3.0])
    kernels = fu.explain(clear_first, x).count("\nkernel ") + 1
    assert (float(x[0]), float(seen[0])) == (1, 0)
    assert kernels == len(fu.profile(clear_first, x).launches)


def test_a_graph_is_explained_at_the_sizes_of_its_arguments():
    graph = fu.export(lambda x: fu.exp(x), fu.Spec((fu.Dim("rows"), 3)))
    assert "(37, 3) float32 -> (37, 3) float32" in fu.explain(graph, x=np.ones((37, 3), "f"))


def test_a_profile_has_lines_shapes_and_flops(tmp_path):
    x = fu.asarray(np.ones((8, 100), "f"))
    line = inspect.currentframe().f_lineno + 1
    profile = fu.profile(lambda y, axis: fu.sum(y * y, axis=axis), x, axis=1)
    (launch,) = profile.launches
    assert (launch.line, launch.flops) == (f"test_reports.py:{line}", 1600)
    assert "(8, 100) float32 -> (8,) float32" in str(profile)
    profile.save_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert events[-1]["args"]["line"] == launch.line
    with pytest.raises(ZeroDivisionError):
        fu.profile(lambda: 1 / 0)


@pytest.mark.parametrize(("architecture", "starts_early"), [("sm_80", False), ("sm_90", True)])
def test_a_kernel_that_starts_early_only_prefetches_until_it_has_waited(architecture, starts_early):
    weight, x = (
        fu.ones(shape, device=f"check:cuda:{architecture}") for shape in [(64, 512), (512,)]
    )
    source = fu.explain(lambda weight, x: weight @ x, weight, x, source=True)
    steps = re.findall(r"\b(prefetch|wait_for_launches|load|store)\b", source)
    if starts_early:
        assert set(steps[: steps.index("wait_for_launches")]) == {"prefetch"}
    assert steps.count("wait_for_launches") == starts_early
    assert steps[-1] == "store"
