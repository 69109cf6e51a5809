#!/usr/bin/env python3
"""Times workloads on Fusile, PyTorch eager, torch.compile and jax.jit, taking turns.

All get the same random inputs, and each is checked against float64 before it is timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import method
import peers
import report
import torch
from results import Measurement
from worker import WorkerError, start_worker


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="which of the set to run; by default all")
    parser.add_argument("--set", choices=["suite", "neighbours", "routines"], default="suite")
    parser.add_argument(
        "--skip", choices=peers.PEERS, action="append", default=[], help="a peer; may be repeated"
    )
    parser.add_argument("--json", type=Path, help="a file for the results")
    method.add_arguments(parser)
    arguments = method.parse_arguments(parser)
    arguments.peers = [name for name in peers.PEERS if name not in arguments.skip]
    return arguments


def list_workloads(arguments: argparse.Namespace) -> list[str]:
    command = [arguments.program, "--list", "--set", arguments.set, *arguments.workloads]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if listing.returncode != 0:
        sys.exit(listing.returncode)
    return listing.stdout.split()


def measure(workload: str, arguments: argparse.Namespace) -> Measurement:
    torch.manual_seed(0)
    formula = workload.partition("/")[0]
    command = (arguments.program, arguments.device, arguments.set, workload)
    with start_worker(*command) as fusile, start_worker(*command) as from_disk:
        inputs = fusile.random_inputs(torch.device(arguments.device))
        fusile.load(inputs)
        reference = peers.TORCH_FORMULAS[formula](*(x.double() for x in inputs))
        torch.cuda.empty_cache()  # the reference's temporaries would crowd the others out
        dtype = inputs[0].dtype  # of every result too

        others = {name: peers.PEERS[name](formula, inputs) for name in arguments.peers}
        contenders: dict[str, method.Contender] = {"fusile": fusile, **others}
        first = {name: method.first_call_seconds(each) for name, each in contenders.items()}
        from_disk.prepare()
        first["cached"] = method.first_call_seconds(from_disk)
        for name, contender in contenders.items():
            method.check(name, contender, reference, dtype, is_ours=contender is fusile)
        steady = method.median_seconds(contenders, arguments.rounds)
        peak = {"fusile": fusile.peak_bytes()}
        if "compile" in others:
            peak["compile"] = peers.peak_bytes(others["compile"])
        moved = sum(x.nbytes for x in inputs) + sum(x.numel() * dtype.itemsize for x in reference)
        return Measurement(workload, arguments.set, moved, fusile.kernels(), first, steady, peak)


def compare(arguments: argparse.Namespace) -> bool:
    """Prints the table. Returns whether every workload ran and was right."""
    workloads = list_workloads(arguments)
    device = torch.device(arguments.device)
    run = peers.start_run(device, peers.warm_up(arguments.peers, device), arguments.rounds)
    table = report.Table(run, ["fusile", "cached", *arguments.peers], has_peaks=True)
    for workload in workloads:
        try:
            with tempfile.TemporaryDirectory(prefix="fusile-bench-") as cache:
                os.environ["FUSILE_CACHE_DIR"] = cache  # or workloads would share kernels
                result = measure(workload, arguments)
        except (WorkerError, BrokenPipeError, method.WrongResultError) as error:
            result = Measurement(workload, arguments.set, failures={"fusile": str(error)})
        run.measurements.append(result)
        table.print(result)
        if arguments.json:
            run.save(arguments.json)
    report.print_summary(run)
    return not any(each.failures for each in run.measurements)


def main() -> int:
    arguments = parse_arguments()
    with method.empty_caches(arguments.device):
        return 0 if compare(arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
