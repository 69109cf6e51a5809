#!/usr/bin/env python3
"""Times a jit call beside JAX's, and an MLP's training step beside PyTorch's, taking turns.

The MLP is 784-256-10 in float32, with batches of 128 and AdamW. Its losses are checked first.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import method
import peers
import torch
from torch.nn import functional
from worker import start_worker

RATE, BETA1, BETA2, EPSILON, DECAY = 1e-3, 0.9, 0.999, 1e-8, 0.01
CHECKED_STEPS = 6

Step = Callable[[], torch.Tensor]


def mlp_loss(
    weights: Sequence[torch.Tensor], x: torch.Tensor, labels: torch.Tensor
) -> torch.Tensor:
    hidden = functional.linear(x, weights[0], weights[1]).relu()
    return functional.cross_entropy(functional.linear(hidden, weights[2], weights[3]), labels)


def with_optimiser(inputs: Sequence[torch.Tensor], loss_of: Callable[..., torch.Tensor]) -> Step:
    """The usual loop, with PyTorch's fused AdamW."""
    weights = [x.clone().requires_grad_() for x in inputs[:4]]
    optimiser = torch.optim.AdamW(
        weights, RATE, (BETA1, BETA2), EPSILON, DECAY, fused=True, capturable=inputs[0].is_cuda
    )

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        loss = loss_of(weights, *inputs[4:])
        torch.autograd.backward(loss)
        optimiser.step()
        return loss.detach()

    return step


def compiled_whole(inputs: Sequence[torch.Tensor], mode: str | None = None) -> Step:
    """Both passes and the update as one graph, which is the most that torch.compile can see."""
    weights = [x.clone() for x in inputs[:4]]
    moments = [(torch.zeros_like(x), torch.zeros_like(x)) for x in weights]
    steps = inputs[0].new_zeros(())
    for state in (*weights, *(x for pair in moments for x in pair), steps, *inputs[4:]):
        torch._dynamo.mark_static_address(state)

    def step() -> torch.Tensor:
        loss: torch.Tensor
        gradients, loss = torch.func.grad_and_value(mlp_loss)(weights, *inputs[4:])
        steps.add_(1)
        for weight, gradient, (first, second) in zip(weights, gradients, moments, strict=True):
            first.lerp_(gradient, 1 - BETA1)
            second.lerp_(gradient * gradient, 1 - BETA2)
            size = (second / (1 - BETA2**steps)).sqrt() + EPSILON
            weight.sub_(RATE * (first / (1 - BETA1**steps) / size + DECAY * weight))
        return loss

    compiled: Step = torch.compile(step, fullgraph=True, dynamic=False, mode=mode)
    return compiled


def in_cuda_graph(step: Step) -> Step:
    """Captures the second call, and replays it from then on."""
    graph = torch.cuda.CUDAGraph()
    losses: list[torch.Tensor] = []

    def replay() -> torch.Tensor:
        if not losses:
            losses.append(step())
            return losses[0]
        if len(losses) == 1:
            with torch.cuda.graph(graph):
                losses.append(step())
        graph.replay()
        return losses[1]

    return replay


def as_peer(step: Step, inputs: Sequence[torch.Tensor]) -> peers.Peer:
    return peers.torch_peer(lambda *_: (step(),), inputs)


def report(title: str, contenders: Mapping[str, method.Contender], rounds: int) -> None:
    seconds = method.median_seconds(contenders, rounds)
    print(f"\n| {title} | us | over Fusile's |\n| --- | --- | --- |")
    for name, time in seconds.items():
        print(f"| {name} | {time * 1e6:.2f} | {time / seconds['fusile']:.2f} |", flush=True)


def compare_calls(program: Path, device: torch.device, rounds: int) -> None:
    with start_worker(program, device.type, "jit", "jit_call") as fusile:
        inputs = fusile.random_inputs(device)
        fusile.load(inputs)
        contenders: dict[str, method.Contender] = {
            "fusile": fusile,
            "jax.jit": peers.jitted("chain", inputs),
        }
        reference = peers.TORCH_FORMULAS["chain"](inputs[0].double())
        for name, contender in contenders.items():
            method.check(name, contender, reference, torch.float32)
        report("a call on 1,024 elements", contenders, rounds)


def compare_steps(program: Path, device: torch.device, rounds: int) -> None:
    with start_worker(program, device.type, "jit", "mlp_step") as fusile:
        inputs = fusile.random_inputs(device)
        steps = {
            "eager": with_optimiser(inputs, mlp_loss),
            "torch.compile, fused AdamW": with_optimiser(inputs, torch.compile(mlp_loss)),
            "torch.compile, whole step": compiled_whole(inputs),
        }
        if device.type == "cuda":
            steps["whole step, reduce-overhead"] = compiled_whole(inputs, "reduce-overhead")
            steps["whole step, captured by hand"] = in_cuda_graph(compiled_whole(inputs))
        reference = with_optimiser([*(x.double() for x in inputs[:5]), inputs[5]], mlp_loss)

        fusile.load(inputs)
        contenders: dict[str, method.Contender] = {"fusile": fusile}
        contenders |= {name: as_peer(step, inputs) for name, step in steps.items()}
        for _ in range(CHECKED_STEPS):
            loss = reference()
            for name, contender in contenders.items():
                method.check(name, contender, [loss], torch.float32)
        report("a training step", contenders, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    method.add_arguments(parser)
    arguments = method.parse_arguments(parser)
    device = torch.device(arguments.device)
    with method.empty_caches(arguments.device):
        if device.type == "cpu":
            peers.require_vector_instructions()
        print(method.hardware_of(device), peers.warm_up(["jax"], device), sep="; ")
        torch.manual_seed(0)
        compare_calls(arguments.program, device, arguments.rounds)
        compare_steps(arguments.program, device, arguments.rounds)


if __name__ == "__main__":
    main()
