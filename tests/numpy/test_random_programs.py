"""FUSILE_TEST_SEEDS="first count" runs other programs, or more of them."""

import functools
import os
import re

import numpy as np
import pytest
from conftest import start_driver
from random_programs import PROGRAMS_IN_A_DECK, Limits, Program, random_program
from random_programs.balls import Ball, distance, extended
from remote import DTYPES, is_inexact

FIRST, COUNT = map(int, os.environ.get("FUSILE_TEST_SEEDS", f"0 {PROGRAMS_IN_A_DECK}").split())

# These compute no tensor.
OTHER_OPS = """async_eval broadcast_shapes dist.barrier dist.init dist.local_rank dist.rank
    dist.size empty_cache eval load load_npy load_npz load_safetensors load_safetensors_metadata
    save save_npy save_npz save_safetensors set_options synchronize to_device to_string"""


def limits_of(fu):
    dtypes = tuple(fu.dtypes(math=True))
    return Limits(dtypes, fu.is_ieee, fu.is_interpreted, fu.device.startswith("cuda"))


def fused(fu, program, inputs, rng):
    return program(fu, inputs)


def with_own_kernels(fu, program, inputs, rng):
    fu.set_options(vendor_libraries=False)
    return program(fu, inputs)


def op_by_op(fu, program, inputs, rng):
    fu.set_options(fuse=False)
    return program(fu, inputs)


def under_jit(fu, program, inputs, rng):
    return fu.transformed("jit", functools.partial(program, fu), inputs)


def under_vmap(fu, program, inputs, rng):
    """Beside an input lie its own elements in another order, which are as good as indices."""
    mapped = sorted({0, *np.flatnonzero(rng.random(len(inputs)) < 0.5)})
    batches = [np.stack([np.flip(inputs[i]), inputs[i], np.flip(inputs[i])]) for i in mapped]

    def of_mapped(given):
        by_place = dict(zip(mapped, given, strict=True))
        return program(fu, [by_place.get(i, x) for i, x in enumerate(inputs)])

    return [fu.take(batch, 1, 0) for batch in fu.transformed("vmap", of_mapped, batches)]


def faults_in(found, ball):
    """A description of the elements that lie outside the ball, or else nothing."""
    if (found.dtype, found.shape) != (ball.dtype, ball.shape):
        return f"is {found.dtype} {found.shape}, and should be {ball.dtype} {ball.shape}"
    if is_inexact(ball.dtype):
        is_wrong = ~(distance(extended(found), ball.mid) <= ball.radius)
    else:
        is_wrong = found != ball.mid
    if not is_wrong.any():
        return ""
    first = tuple(np.argwhere(is_wrong)[0].tolist())
    return (
        f"has {is_wrong.sum()} of {is_wrong.size} elements wrong: {first} is {found[first]}, "
        f"and should be {ball.mid[first]} within {float(ball.radius[first]):.3g}"
    )


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_each_element_is_within_its_bound(fu, seed):
    program = random_program(seed, limits_of(fu))
    ways = [fused, with_own_kernels, op_by_op]
    if program.can_be_traced():
        ways += [under_jit, under_vmap] if program.inputs() else [under_jit]
    rng = np.random.default_rng([seed, *fu.device.encode()])
    way = ways[rng.integers(len(ways))]
    print(f"{way.__name__}:\n{program}")
    results = way(fu, program, program.inputs(), rng)
    fu.keep_only(results)
    fu.eval(results)
    pairs = zip(results, program.outputs, strict=True)
    faults = {ball: faults_in(fu.download(result), ball) for result, ball in pairs}
    assert not any(faults.values()), "\n".join(f"{x} {what}" for x, what in faults.items() if what)


@pytest.fixture(scope="module")
def deck():
    return [random_program(seed, Limits()) for seed in range(PROGRAMS_IN_A_DECK)]


def test_a_deck_has_every_op_and_dtype(cpu, deck):
    """A new op needs a recipe in random_programs/."""
    steps = [step for program in deck for step in program.steps.values()]
    assert {step.op for step in steps} - {"input"} == set(cpu.op_names()) - set(OTHER_OPS.split())
    assert {step.results[0].dtype for step in steps} == set(DTYPES)


def test_a_deck_has_bounds_of_a_few_roundings(deck):
    outputs = [x for program in deck for x in program.outputs if x.dtype == np.float32]
    shares = [np.median(x.radius / (abs(x.mid) + 1e-30)) for x in outputs if not x.is_exact]
    assert np.median(shares) < 2e-6 and np.quantile(shares, 0.8) < 1e-4


def test_a_small_element_cannot_hide_beside_a_large_one():
    x = Ball(np.dtype("f"), [1e-3, 1e3]).apply(np.sqrt)
    assert not faults_in(np.sqrt(np.float32([1e-3, 1e3])), x)
    assert "1 of 2 elements" in faults_in(np.sqrt(np.float32([1.00001e-3, 1e3])), x)


SCHEDULES = """elementwise, row held on chip, looped row, split looped row, column, split column,
    N rows at once, columns summed over N rows at a time, N elements an access, scatter, row scan,
    column scan, row scan in one pass, merge sort, blocks of N x N, tiles of N x N,
    scores in blocks of N x N, on tensor cores, LAPACK on the host"""


def test_a_deck_reaches_every_schedule(pytestconfig, environment, deck):
    """It is only planned, for a CPU and a GPU that are the same on every machine."""
    missing = set(re.split(r",\s+", SCHEDULES))
    for device in "check:cpu:small", "check:cuda:small":
        with start_driver(pytestconfig, environment, device) as fu:
            for program in filter(Program.can_be_traced, deck):
                results = program(fu, program.inputs())
                fu.keep_only(results)
                for schedule in fu.schedules(results):
                    missing -= set(re.split("[;,] ", re.sub(r"\d+", "N", schedule)))
                fu.reset()
    assert not missing
