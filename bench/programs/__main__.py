"""Times whole programs on Fusile and its peers, which take turns on the same random inputs.

Every result is checked before it is timed.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import method
import peers
import report
import torch
from results import Measurement, Run

from . import PROGRAMS, contenders
from .precompile import precompiling
from .program import Program
from .specialists import SPECIALISTS

# The error of a whole result, relative to its norm. The reference has the same dtype, so it rounds
# too, and bfloat16 does so between the steps of a whole layer.
TOLERANCE = {False: 1e-3, True: 1e-1}  # by whether the program has bfloat16


def parse_arguments() -> argparse.Namespace:
    groups = list(dict.fromkeys(each.group for each in PROGRAMS.values()))
    parser = argparse.ArgumentParser("./dev bench programs", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"programs, or {', '.join(groups)}; by default all"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--also",
        choices=["opencl", "webgpu"],
        action="append",
        default=[],
        help="time Fusile through this too; may be repeated",
    )
    parser.add_argument(
        "--skip", choices=contenders.PEERS, action="append", default=[], help="a peer; likewise"
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender takes")
    parser.add_argument(
        "--jobs",
        type=int,
        default=len(os.sched_getaffinity(0)) // 2,
        help="processes that run torch.compile before any timing; with 1 it runs in turn",
    )
    parser.add_argument("--json", type=Path, help="a file for the results")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := set(arguments.names) - {*groups, *PROGRAMS}:
        parser.error(f"there is no {', '.join(sorted(unknown))}; choose from {', '.join(PROGRAMS)}")
    if arguments.device != "cpu":
        arguments.skip += SPECIALISTS
    chosen = set(arguments.names or groups)
    arguments.programs = [
        each
        for each in PROGRAMS.values()
        if chosen & {each.name, each.group}
        and (arguments.device == "cpu" or each.peers[0] not in SPECIALISTS)
    ]
    return arguments


def check(results: Sequence[torch.Tensor], reference: Sequence[torch.Tensor], limit: float) -> None:
    for got, want in zip(results, reference, strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise method.WrongResultError(
                f"it gave {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
            )
        difference = got.double() - want.double()
        if want.dtype == torch.uint8:
            if (levels := int(difference.abs().max())) > 1:  # a pixel may round the other way
                raise method.WrongResultError(f"a pixel is off by {levels}")
        elif not (error := float(difference.norm() / want.double().norm())) <= limit:  # or is NaN
            raise method.WrongResultError(f"it is off by {error:.1e}")


def measure(program: Program, arguments: argparse.Namespace) -> Measurement:
    inputs = program.draw_inputs(torch.device(arguments.device))
    tolerance = TOLERANCE[any(x.dtype == torch.bfloat16 for x in inputs)]
    devices = {"fusile": arguments.device} | {name: name for name in arguments.also}
    source, *others = program.peers
    result = Measurement(program.name, program.group)
    reference: list[torch.Tensor] = []
    checked: dict[str, peers.Peer] = {}
    for name in [source, *devices, *(each for each in others if each not in arguments.skip)]:
        try:
            if name in devices:
                contender: peers.Peer = contenders.ours(program, inputs, devices[name])
            else:
                contender = contenders.PEERS[name](program, inputs)
            result.first[name] = method.first_call_seconds(contender)
            if name == source:
                reference = contender.results()
            else:
                check(contender.results(), reference, tolerance)
            checked[name] = contender
        except Exception as error:  # one library's failure must not lose the others' times
            result.failures[name] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            if name == source:
                return result
        torch.cuda.empty_cache()

    timed = {name: each for name, each in checked.items() if name not in arguments.skip}
    result.steady = method.median_seconds(timed, arguments.rounds)
    result.bytes_moved = sum(x.nbytes for x in [*inputs, *reference])
    if isinstance(fusile := checked.get("fusile"), contenders.FusileContender):
        result.kernels = fusile.launches()
    return result


def run_all(arguments: argparse.Namespace) -> Run:
    device = torch.device(arguments.device)
    used = {peer for each in arguments.programs for peer in each.peers} - set(arguments.skip)
    compiled = [each.name for each in arguments.programs if "compile" in used & {*each.peers}]
    with precompiling(compiled, device, arguments.jobs) as first_compiles:
        versions = peers.warm_up(used, device)
        contenders.warm_up([arguments.device, *arguments.also])
    run = peers.start_run(device, versions, arguments.rounds)
    table = report.Table(run, ["fusile", *arguments.also, *used], has_peaks=False)
    for program in arguments.programs:
        result = measure(program, arguments)
        if program.name in first_compiles:
            result.first["compile"] = first_compiles[program.name]
        run.measurements.append(result)
        table.print(result)
        if arguments.json:
            run.save(arguments.json)
    report.print_summary(run)
    return run


def main() -> int:
    arguments = parse_arguments()
    with method.empty_caches(arguments.device):
        run = run_all(arguments)
    return 0 if all("fusile" in each.steady for each in run.measurements) else 1


if __name__ == "__main__":
    sys.exit(main())
