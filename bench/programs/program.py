"""What a benchmark program is, and the means to make its inputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

Array = Any  # of whichever library runs the program
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Draw:
    """Makes random tensors on a device."""

    device: torch.device

    def size(self, *, gpu: int, cpu: int) -> int:
        return gpu if self.device.type == "cuda" else cpu

    def normal(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, device=self.device)

    def uniform(self, *shape: int) -> torch.Tensor:
        return torch.rand(shape, device=self.device)

    def below(self, end: int, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.randint(end, shape, device=self.device, dtype=dtype)

    def pixels(self, *shape: int) -> torch.Tensor:
        return self.below(256, *shape, dtype=torch.uint8)

    def activations(self, *shape: int) -> torch.Tensor:
        """In the dtype that a model has on this device."""
        return self.normal(*shape).to(torch.bfloat16 if self.device.type == "cuda" else torch.float)

    def weights(self, outputs: int, *inputs: int) -> torch.Tensor:
        return self.activations(outputs, *inputs) / math.sqrt(math.prod(inputs))


Inputs = Callable[[Draw], Sequence[torch.Tensor]]


@dataclass(frozen=True)
class Program:
    name: str
    group: str
    function: Callable[..., Any]  # of a Library and the inputs; gives an array or a tuple of them
    inputs: Inputs
    peers: Sequence[str]  # the first gives the results that all others must match
    has_loop: bool

    def draw_inputs(self, device: torch.device) -> Sequence[torch.Tensor]:
        torch.manual_seed(0)
        return self.inputs(Draw(device))


PROGRAMS: dict[str, Program] = {}
LIBRARIES = ("eager", "compile", "jax")


def program(
    inputs: Inputs, *, name: str = "", peers: Sequence[str] = LIBRARIES, has_loop: bool = False
) -> Callable[[Function], Function]:
    """Adds a function to the group that is named after its module."""

    def add(function: Function) -> Function:
        key, group = name or function.__name__, function.__module__.rpartition(".")[2]
        PROGRAMS[key] = Program(key, group, function, inputs, peers, has_loop)
        return function

    return add
