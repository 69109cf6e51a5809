"""Fills torch.compile's disk cache from several processes, since compiling takes most of a run."""

import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

import method
import peers
import torch

from . import PROGRAMS, contenders


def configure_inductor() -> None:
    from torch._inductor import config

    # Workers share the GPU, so the launch parameters that they time must not be kept.
    config.autotune_local_cache = False
    config.compile_threads = 1


@cache
def warm_up(device: torch.device) -> None:
    configure_inductor()
    peers.warm_up(["compile"], device)


def first_call_seconds(device: torch.device, name: str) -> float | None:
    warm_up(device)
    try:
        program = PROGRAMS[name]
        return method.first_call_seconds(contenders.compiled(program, program.draw_inputs(device)))
    except Exception as error:  # the run itself will try again, and report it
        print(f"{name} was not compiled ahead: {type(error).__name__}", file=sys.stderr)
        return None
    finally:
        torch.cuda.empty_cache()


@contextmanager
def precompiling(
    names: Sequence[str], device: torch.device, jobs: int
) -> Iterator[dict[str, float]]:
    """Compiles during the block. Afterwards the dict has the seconds of each first call."""
    firsts: dict[str, float] = {}
    if min(jobs, len(names)) < 2:
        yield firsts
        return
    os.environ["OMP_WAIT_POLICY"] = "passive"  # for the workers, whose threads share the cores
    with ProcessPoolExecutor(min(jobs, len(names)), multiprocessing.get_context("spawn")) as pool:
        times = pool.map(partial(first_call_seconds, device), names)
        del os.environ["OMP_WAIT_POLICY"]
        configure_inductor()
        yield firsts
        firsts |= {name: seconds for name, seconds in zip(names, times, strict=True) if seconds}
