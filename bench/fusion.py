#!/usr/bin/env python3
"""Times random programs fused and unfused, to find any fusion that loses."""

import argparse
import math
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import fusile as fu

# Rows against columns: square, wide, tall, and with one side shorter than a vector.
ASPECTS = [1, 1, 1, 1 / 64, 64, 1 / 2**14, 2**14, 2**18]
DTYPES = ["float32", "float32", "float32", "bfloat16", "int8"]
SAME_SHAPE = [
    "fu.tanh({a})",
    "fu.exp(-abs({a})) * {b}",
    "fu.sin({a}) + {b}",
    "{a} * {b} + 1",
    "{a} - {b}",
    "fu.maximum({a}, {b})",
    "fu.flip({a}, axis={axis}) + {b}",
]
REDUCTIONS = [
    "fu.mean({a}, axis={axis}, keepdims=True)",
    "fu.max({a}, axis={axis}, keepdims=True)",
    "fu.mean({a} * {b}, axis={axis}, keepdims=True)",
    "fu.mean({a} * {b}, keepdims=True)",
]
Arrays = list[fu.Array]


@dataclass
class Program:
    """Step `n` is a formula of the inputs and earlier steps, which are `x[0]`, `x[1]` and so on."""

    inputs: list[tuple[tuple[int, int], str]]
    steps: list[str]

    def results(self) -> list[int]:
        """The values that no step reads."""
        numbers = range(len(self.inputs), len(self.inputs) + len(self.steps))
        return [n for n in numbers if not any(f"x[{n}]" in step for step in self.steps)]

    def __str__(self) -> str:
        lines = [f"{dtype}{list(shape)}" for shape, dtype in self.inputs] + self.steps
        return "\n".join(f"    x[{number}] = {line}" for number, line in enumerate(lines))


def random_program(seed: int, elements: int) -> Program:
    draw = random.Random(seed)
    elements //= draw.choice([1, 1, 4, 64])
    columns = max(round(math.sqrt(elements / draw.choice(ASPECTS))), 3)
    rows = max(elements // columns, 3)
    shapes = [(rows, columns), (rows, columns), (columns, rows), (rows, 1), (1, columns)]
    program = Program([(shape, draw.choice(DTYPES)) for shape in shapes], [])

    def operand(is_whole: bool) -> str:
        """Recent values are likelier, so that the steps depend on each other."""
        numbers = [n for n, s in enumerate(shapes) if not is_whole or 1 not in s]
        number = draw.choices(numbers, [2 if n >= len(program.inputs) else 1 for n in numbers])[0]
        chosen.append(shapes[number][::-1] if number == 2 else shapes[number])
        text = f"x[{number}]" + (".T" if number == 2 else "")
        return f"fu.astype({text}, fu.float32)" if number < len(program.inputs) else text

    for _ in range(draw.randint(2, 6)):
        chosen: list[tuple[int, int]] = []
        reduces, axis = draw.random() < 0.5, draw.randrange(2)
        formula = draw.choice(REDUCTIONS if reduces else SAME_SHAPE)
        a, b = operand(reduces), operand(False) if "{b}" in formula else ""
        program.steps.append(formula.format(a=a, b=b, axis=axis))
        height, width = (max(sides) for sides in zip(*chosen, strict=True))
        if reduces:
            height, width = [(1, width), (height, 1)][axis] if "axis" in formula else (1, 1)
        shapes.append((height, width))
    return program


def run(program: Program, steps: list[Callable[[Arrays], fu.Array]], inputs: Arrays) -> Arrays:
    values = list(inputs)
    for step in steps:
        values.append(step(values))
    return [values[number] for number in program.results()]


def contenders(program: Program) -> dict[str, Callable[[Arrays], Arrays]]:
    steps = [eval(f"lambda x: {step}", {"fu": fu}) for step in program.steps]
    apart = [fu.jit(step) for step in steps]

    def op_by_op(inputs: Arrays) -> Arrays:
        with fu.options(fuse=False):
            return unfused(inputs)

    unfused = fu.jit(lambda inputs: run(program, steps, inputs))
    return {
        "fused": fu.jit(lambda inputs: run(program, steps, inputs)),
        "by step": lambda inputs: run(program, apart, inputs),
        "by op": op_by_op,
    }


def seconds_of(function: Callable[[Arrays], Arrays], inputs: Arrays, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        results = function(inputs)
        fu.async_eval(results)
    fu.eval(results)
    return (time.perf_counter() - start) / calls


def measure(program: Program, rounds: int) -> dict[str, float]:
    """The least time of each contender, which take turns."""
    key = fu.random.key(0)
    inputs = [
        fu.astype(fu.random.uniform(key, shape) * 4, getattr(fu, dtype))
        for shape, dtype in program.inputs
    ]
    functions = contenders(program)
    for ours, unfused in zip(functions["fused"](inputs), functions["by op"](inputs), strict=True):
        error = fu.max(abs(ours - unfused)) / (1 + fu.max(abs(unfused)))
        np.testing.assert_array_less(float(error), 1e-3, f"the results differ:\n{program}")
    seconds_of(functions["by step"], inputs, 1)
    calls = math.ceil(0.002 / seconds_of(functions["fused"], inputs, 1))
    times = [[seconds_of(f, inputs, calls) for f in functions.values()] for _ in range(rounds)]
    return dict(zip(functions, map(min, zip(*times, strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="of the programs; by default 0 to 99")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--elements", type=int, help="of the largest tensors")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--show-above", type=float, default=1.2, help="print programs this slow")
    arguments = parser.parse_args()
    fu.set_default_device(arguments.device)
    elements = arguments.elements or (4_000_000 if arguments.device == "cpu" else 32_000_000)

    ratios = []
    print(f"{'seed':>4} {'fused us':>10} {'by step':>10} {'by op':>10} {'fused / best':>13}")
    for seed in arguments.seeds or range(100):
        program = random_program(seed, elements)
        fused, *unfused = measure(program, arguments.rounds).values()
        ratios.append(fused / min(unfused))
        times = " ".join(f"{seconds * 1e6:10.1f}" for seconds in (fused, *unfused))
        print(f"{seed:4} {times} {ratios[-1]:13.2f}", flush=True)
        if ratios[-1] > arguments.show_above:
            print(program)
    print(f"fused / best: median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
