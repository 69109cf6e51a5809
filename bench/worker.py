"""Fusile as a contender: the `bench` program, driven over pipes as serve.hpp describes."""

import fcntl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import torch

PIPE_BYTES = 1 << 20  # the most that Linux grants by default; gigabytes pass through


class WorkerError(Exception):
    """The program ended, after printing why."""


def raw_bytes(tensor: torch.Tensor) -> Any:
    """The memory of a contiguous host tensor, as a writable buffer."""
    return tensor.reshape(-1).view(torch.uint8).numpy().data


class Worker:
    def __init__(self, commands: IO[bytes], answers: Any) -> None:
        self._commands = commands
        self._answers = answers

    def random_inputs(self, device: torch.device) -> list[torch.Tensor]:
        bounds = map(float, self._ask("ranges").split())
        inputs = self._allocate(self._ask("inputs"), device)
        return [
            x.copy_(torch.empty_like(x, dtype=torch.float32).uniform_(next(bounds), next(bounds)))
            for x in inputs
        ]

    def load(self, inputs: Sequence[torch.Tensor]) -> None:
        self._ask("load", inputs)

    def prepare(self) -> None:
        """Like `load`, for a call whose values do not matter."""
        self._ask("prepare")

    def burst(self, calls: int) -> float:
        return float(self._ask(f"burst {calls}"))

    def kernels(self) -> int:
        return int(self._ask("kernels"))

    def peak_bytes(self) -> int:
        return int(self._ask("memory"))

    def results(self) -> list[torch.Tensor]:
        results = self._allocate(self._ask("results"), torch.device("cpu"))
        for result in results:
            if self._answers.readinto(raw_bytes(result)) != result.nbytes:
                raise WorkerError("Fusile stopped while sending its results")
        return results

    def _ask(self, command: str, payload: Sequence[torch.Tensor] = ()) -> str:
        self._commands.write(f"{command}\n".encode())
        for tensor in payload:
            self._commands.write(raw_bytes(tensor.cpu()))
        self._commands.flush()
        answer: bytes = self._answers.readline()
        if not answer:
            raise WorkerError(f"Fusile stopped at the command '{command}'")
        return answer.decode()

    @staticmethod
    def _allocate(types: str, device: torch.device) -> list[torch.Tensor]:
        return [
            torch.empty([int(n) for n in shape], dtype=getattr(torch, dtype), device=device)
            for dtype, *shape in map(str.split, types.split(";"))
        ]


@contextmanager
def start_worker(program: Path, device: str, group: str, workload: str) -> Iterator[Worker]:
    """A new process, which has no kernel in memory."""
    command: list[str | Path] = [program, "--serve", "--device", device, "--set", group, workload]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        for pipe in process.stdin, process.stdout:
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        yield Worker(process.stdin, process.stdout)
