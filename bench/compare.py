#!/usr/bin/env python3
"""Times the fusion suite on Fusile, PyTorch eager, torch.compile and jax.jit, taking turns.

All get the same random inputs, and each is checked against float64 before it is timed.
"""

import argparse
import statistics
import subprocess
import sys
from dataclasses import dataclass

import method
import peers
import torch
from worker import WorkerError, start_worker

COMPILERS = ("fusile", "compile", "jax")
LEGEND = """
floor: the bytes of the inputs and results, at the speed of the copy. ratio: the fastest peer's time
over Fusile's, so above 1 Fusile is faster. compiling: a first call, with every cache empty, less a
steady one."""


@dataclass
class Measurement:
    bytes_moved: int
    kernels: int
    first: dict[str, float]
    steady: dict[str, float]

    def ratio(self) -> float | None:
        others = [seconds for name, seconds in self.steady.items() if name != "fusile"]
        return min(others) / self.steady["fusile"] if others else None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="which to run; by default all")
    parser.add_argument(
        "--skip", choices=peers.PEERS, action="append", default=[], help="a peer; may be repeated"
    )
    method.add_arguments(parser)
    arguments = method.parse_arguments(parser)
    arguments.peers = [name for name in peers.PEERS if name not in arguments.skip]
    return arguments


def list_workloads(arguments: argparse.Namespace) -> list[str]:
    command = [arguments.program, "--list", "--device", arguments.device, *arguments.workloads]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if listing.returncode != 0:
        sys.exit(listing.returncode)
    return listing.stdout.split()


def copy_bytes_per_second(device: torch.device, rounds: int) -> float:
    source = torch.rand(1 << (28 if device.type == "cuda" else 25), device=device)
    copy = peers.torch_peer(lambda a, b: (a.copy_(b),), [torch.zeros_like(source), source])
    return 2 * int(source.nbytes) / method.median_seconds({"copy": copy}, rounds)["copy"]


def measure(workload: str, arguments: argparse.Namespace) -> Measurement:
    torch.manual_seed(0)
    with start_worker(arguments.program, arguments.device, workload) as fusile:
        inputs = [x.uniform_(0.5, 1.5) for x in fusile.empty_inputs(torch.device(arguments.device))]
        fusile.load(inputs)
        reference = peers.TORCH_FORMULAS[workload](*(x.double() for x in inputs))
        torch.cuda.empty_cache()  # the reference's temporaries would crowd the others out
        dtype = inputs[0].dtype  # of every result too

        contenders: dict[str, method.Contender] = {"fusile": fusile}
        contenders |= {name: peers.PEERS[name](workload, inputs) for name in arguments.peers}
        first = {name: method.first_call_seconds(each) for name, each in contenders.items()}
        for name, contender in contenders.items():
            method.check(name, contender, reference, dtype)
        return Measurement(
            sum(x.nbytes for x in inputs) + sum(x.numel() * dtype.itemsize for x in reference),
            fusile.kernels(),
            first,
            method.median_seconds(contenders, arguments.rounds),
        )


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(contenders: list[str]) -> None:
    heading = ["workload", "floor us", *(f"{name} us" for name in contenders), "ratio", "kernels"]
    heading += [f"{name} compiling ms" for name in contenders if name in COMPILERS]
    print_row(*heading)
    print_row(*["---"] * len(heading))


def print_measurement(workload: str, result: Measurement, bandwidth: float) -> None:
    ratio = result.ratio()
    compiling = [
        result.first[name] - seconds for name, seconds in result.steady.items() if name in COMPILERS
    ]
    print_row(
        workload,
        f"{result.bytes_moved / bandwidth * 1e6:.1f}",
        *(f"{seconds * 1e6:.1f}" for seconds in result.steady.values()),
        "" if ratio is None else f"{ratio:.2f}",
        str(result.kernels),
        *(f"{seconds * 1e3:.1f}" for seconds in compiling),
    )


def compare(arguments: argparse.Namespace) -> bool:
    """Prints the table. Returns whether every workload ran and was right."""
    workloads = list_workloads(arguments)
    device = torch.device(arguments.device)
    if device.type == "cpu":
        peers.keep_freed_memory()
        if "compile" in arguments.peers:
            peers.require_vector_instructions()
    hardware = method.hardware_of(device)
    versions = ", ".join(peers.warm_up(arguments.peers, device))
    bandwidth = copy_bytes_per_second(device, arguments.rounds)
    print(f"{hardware}; {versions}; a copy moves {bandwidth / 1e9:.0f} GB/s\n")

    print_heading(["fusile", *arguments.peers])
    ratios = []
    all_right = True
    for workload in workloads:
        try:
            result = measure(workload, arguments)
        except (WorkerError, BrokenPipeError, method.WrongResultError) as error:
            print_row(workload, f"FAILED: {error}")
            all_right = False
            continue
        print_measurement(workload, result, bandwidth)
        if (ratio := result.ratio()) and workload != "tiny_chain":
            ratios.append(ratio)
    print(LEGEND)
    if ratios:
        print(
            f"\nRatios but tiny_chain's, which is the cost of a call: least {min(ratios):.2f}, "
            f"geometric mean {statistics.geometric_mean(ratios):.2f}"
        )
    return all_right


def main() -> int:
    arguments = parse_arguments()
    with method.empty_caches(arguments.device):
        return 0 if compare(arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
