"""How contenders are checked and timed."""

import argparse
import math
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import torch

# The largest error of any element, relative to its size plus that of a typical one. Rounding to
# bfloat16 costs at most 2^-8.
TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 2**-7}
PEERS_ALLOWANCE = 32  # some keep a long running sum, or round between their steps

BURST_SECONDS = 0.02  # long enough to hide the wait at its end
PAUSE_SECONDS = 0.02  # long enough for the last contender's threads to stop spinning


class WrongResultError(Exception):
    """A contender disagrees with the reference."""


class Contender(Protocol):
    def burst(self, calls: int) -> float:
        """Seconds a call, over this many."""

    def results(self) -> list[torch.Tensor]:
        """What one call gives."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=11, help="turns that each contender takes")
    parser.add_argument(
        "--program",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "build/release/bin/bench",
        help="the built `bench` program",
    )


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} is not built; run ./dev bench, or give --program")
    arguments.program = arguments.program.resolve()
    return arguments


@contextmanager
def empty_caches(device: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="fusile-bench-") as caches:
        os.environ |= {
            "FUSILE_CACHE_DIR": f"{caches}/fusile",
            "TORCHINDUCTOR_CACHE_DIR": f"{caches}/inductor",
            "TRITON_CACHE_DIR": f"{caches}/triton",
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "CUDA_CACHE_DISABLE": "1",  # the driver's and NVRTC's
            "JAX_PLATFORMS": device,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the GPU is shared
        }
        yield


def hardware_of(device: torch.device) -> str:
    if device.type == "cpu":
        model = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
        return f"{len(os.sched_getaffinity(0))} cores of {model}"
    return str(torch.cuda.get_device_name())


def check(
    name: str,
    contender: Contender,
    reference: Sequence[torch.Tensor],
    dtype: torch.dtype,
    is_ours: bool = True,
) -> None:
    tolerance = TOLERANCE[dtype] * (1 if is_ours else PEERS_ALLOWANCE)
    for got, want in zip(contender.results(), reference, strict=True):
        if (got.shape, got.dtype) != (want.shape, dtype):
            raise WrongResultError(f"{name} gave {got.dtype} {got.shape}, not {dtype} {want.shape}")
        size = want.abs()
        size += size.mean()
        error = (got.to(want.device) - want).abs_().div_(size).max().item()
        if not error <= tolerance:  # NaN fails too
            raise WrongResultError(f"{name} is off by {error:.1e}")


def first_call_seconds(contender: Contender) -> float:
    time.sleep(PAUSE_SECONDS)
    return contender.burst(1)


def median_seconds(contenders: Mapping[str, Contender], rounds: int) -> dict[str, float]:
    """The contenders take turns, so that a machine whose speed drifts treats them alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(PAUSE_SECONDS)
            if times[name] and times[name][-1] > 2 * BURST_SECONDS:
                times[name].append(contender.burst(1))  # beside this call, a cold start is small
                continue
            estimate = contender.burst(2)  # also wakes the threads and fills the caches
            times[name].append(contender.burst(math.ceil(BURST_SECONDS / estimate)))
    return {name: statistics.median(samples) for name, samples in times.items()}
