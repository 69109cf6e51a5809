"""Turns a program and its inputs into something to check and time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import peers
import torch

from . import gaps
from .libraries import Fusile, Jax, Library, Torch
from .program import Array, Program
from .specialists import SPECIALISTS

Inputs = Sequence[torch.Tensor]
Flat = Callable[..., tuple[Array, ...]]


def on_library(function: Callable[..., Any], library: Library) -> Flat:
    def flat(*inputs: Array) -> tuple[Array, ...]:
        results = function(library, *inputs)
        return results if isinstance(results, tuple) else (results,)

    return flat


class FusileContender(peers.Peer):
    def __init__(self, function: Flat, inputs: Inputs, device: str) -> None:
        import fusile as fu

        arrays = [fu.from_dlpack(x).to_device(device) for x in inputs]
        fu.eval(arrays)
        super().__init__(function, arrays, lambda results: fu.eval(*results), inputs[0].is_cuda)
        self.home = inputs[0].device.type

    def results(self) -> list[torch.Tensor]:
        return [torch.from_dlpack(x.to_device(self.home)) for x in self.function(*self.inputs)]

    def launches(self) -> int:
        import fusile as fu

        before = fu.stats().launches
        self.burst(1)
        return fu.stats().launches - before


def under_jit(function: Callable[..., Any]) -> Flat:
    import fusile as fu

    flat = on_library(function, Fusile())

    def beside_inputs(*inputs: fu.Array) -> tuple[Array, ...]:
        with fu.defaults(device=inputs[0].device):  # for the arrays that it creates
            return flat(*inputs)

    return fu.jit(beside_inputs)


def ours(program: Program, inputs: Inputs, device: str) -> FusileContender:
    return FusileContender(under_jit(program.function), inputs, device)


def eager(program: Program, inputs: Inputs) -> peers.Peer:
    return peers.torch_peer(on_library(program.function, Torch()), inputs)


def compiled(program: Program, inputs: Inputs) -> peers.Peer:
    torch.compiler.reset()
    function = on_library(program.function, Torch(compiles_steps=program.has_loop))
    if not program.has_loop:
        function = torch.compile(function, dynamic=False)
    return peers.torch_peer(function, inputs)


def jitted(program: Program, inputs: Inputs) -> peers.Peer:
    return peers.jax_peer(on_library(program.function, Jax()), inputs)


def two_calls(program: Program, inputs: Inputs) -> peers.Peer:
    """Fusile with each of two results in a call of its own, so that it cannot fuse them."""
    first = under_jit(lambda *arguments: program.function(*arguments)[0])
    second = under_jit(lambda *arguments: program.function(*arguments)[1])
    return FusileContender(lambda *x: first(*x) + second(*x), inputs, inputs[0].device.type)


def forward_pass(_: Program, inputs: Inputs) -> peers.Peer:
    """The stencil is symmetric, so applying it to the cotangent gives its gradient."""
    return FusileContender(under_jit(gaps.edge_stencil), inputs, inputs[0].device.type)


def specialist(name: str, program: Program, inputs: Inputs) -> peers.Peer:
    call = SPECIALISTS[name](program.name, *(x.numpy() for x in inputs))
    return peers.Peer(lambda: (call(),), [], lambda _: None, gpu=False)


PEERS: dict[str, Callable[[Program, Inputs], peers.Peer]] = {
    "eager": eager,
    "compile": compiled,
    "jax": jitted,
    "two_calls": two_calls,
    "forward_pass": forward_pass,
    **{name: partial(specialist, name) for name in SPECIALISTS},
}


def warm_up(devices: Sequence[str]) -> None:
    """Loads Fusile's compilers with a function that no program has."""
    import fusile as fu

    for device in devices:
        fu.eval(fu.arange(77, device=device) % 3)
