"""Times NumPy programs with only their import changed, plainly and under jit, beside NumPy."""

import argparse
import os
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

import fusile as fu
import fusile.numpy

SOURCE = Path(__file__).with_name("numpy_programs.py")
TINY_OPS = "x + y", "x * 2.0", "x < y", "np.sin(x)", "x[1:]", "x[2]", "x.sum()", "x @ y"
PAUSE_SECONDS = 0.05  # long enough for the last contender's threads to stop spinning


def programs_with(module: str) -> dict[str, Callable[[int], Any]]:
    text = SOURCE.read_text().replace("import numpy as np", f"import {module} as np")
    names: dict[str, Any] = {}
    exec(compile(text, SOURCE, "exec"), names)
    return {program.__name__: program for program in names["PROGRAMS"]}


def require_same(found: Any, expected: Any) -> None:
    for ours, theirs in zip(fu.tree.leaves(found), fu.tree.leaves(expected), strict=True):
        limit = 1e-9 * numpy.abs(theirs).max()
        numpy.testing.assert_allclose(ours, theirs, rtol=0, atol=limit, strict=True)


def seconds_of(contender: Any, clock: Callable[[], float]) -> float:
    function, inputs = contender
    time.sleep(PAUSE_SECONDS)
    start = clock()
    fu.eval(function(*inputs))
    return clock() - start


def time_programs(names: list[str], size: int, rounds: int, clock: Callable[[], float]) -> None:
    theirs, ours = programs_with("numpy"), programs_with("fusile.numpy")
    print(
        "| Program | NumPy, ms | Plain, ms | jit, ms | Plain lead | jit lead | First jit call, s |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    leads = []
    for name in names or theirs:
        reference, (plain, inputs) = theirs[name](size), ours[name](size)
        fu.eval(inputs)
        contenders = [reference, (plain, inputs), (fu.jit(plain), inputs)]
        first = seconds_of(contenders[2], clock)
        expected = reference[0](*reference[1])
        for function, given in contenders[1:]:
            require_same(function(*given), expected)
        turns = [[seconds_of(each, clock) for each in contenders] for _ in range(rounds)]
        times = [statistics.median(column) for column in zip(*turns, strict=True)]
        leads.append([times[0] / times[1], times[0] / times[2]])
        cells = [*(f"{1e3 * t:.1f}" for t in times), *(f"{x:.2f}" for x in (*leads[-1], first))]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    plain_leads, jit_leads = zip(*leads, strict=True)
    print(f"\nGeometric mean under jit: {statistics.geometric_mean(jit_leads):.2f} (target 4)")
    print(f"Least lead without it: {min(plain_leads):.2f} (target 1)")


def time_tiny_ops(clock: Callable[[], float]) -> None:
    def microseconds(statement: str, np: Any) -> float:
        names = {"np": np, "x": np.array([1.0, 2, 3, 4]), "y": np.array([4.0, 3, 2, 1])}
        return 1e3 * min(
            timeit.repeat(statement, timer=clock, repeat=9, number=1000, globals=names)
        )

    print("\n| Of 4 elements | NumPy, us | Recorded, us (target 5) | Recorded and run, us |")
    print("|---|--:|--:|--:|")
    for op in TINY_OPS:
        times = [microseconds(op, numpy), microseconds(op, fusile.numpy)]
        times.append(microseconds(f"({op}).tolist()", fusile.numpy))
        print(f"| `{op}` | {' | '.join(f'{t:.1f}' for t in times)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the programs; by default, all")
    parser.add_argument("--size", type=int, default=1024, help="the side of a grid")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender takes")
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="on one thread, for a busy machine; also set OPENBLAS_NUM_THREADS=1",
    )
    given = parser.parse_args()
    if unknown := set(given.names) - programs_with("numpy").keys():
        sys.exit(f"there is no program {unknown.pop()}")
    if given.cpu_time:
        fu.set_options(threads=1)
    clock = time.process_time if given.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as empty:  # so that first calls compile
        os.environ["FUSILE_CACHE_DIR"] = empty
        time_programs(given.names, given.size, given.rounds, clock)
        time_tiny_ops(clock)


if __name__ == "__main__":
    main()
