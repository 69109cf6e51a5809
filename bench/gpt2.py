#!/usr/bin/env python3
"""Times GPT-2 small, with random weights, on Fusile and PyTorch, taking turns.

Decoding is one token at position 512, and the prefill is 1,024 tokens. A GPU gets bfloat16, and a
CPU float32. The logits are checked against float64 first.
"""

import argparse
from collections.abc import Sequence
from itertools import islice

import method
import peers
import torch
import torch._inductor.config
from torch.nn import functional
from training import Step, as_peer, in_cuda_graph, report
from worker import start_worker

BLOCKS, HEADS, WIDTH = 12, 12, 768


def pytorch_step(inputs: Sequence[torch.Tensor]) -> Step:
    """The inputs are in the order of gpt2.cpp."""
    tokens, position, words, places, last_gain, last_bias = inputs[:6]
    rest = iter(inputs[6:])
    blocks = [[tuple(islice(rest, 2)) for _ in range(6)] for _ in range(BLOCKS)]
    caches = [[half.mT[None].contiguous() for half in cache] for cache in rest]
    for half in (half for cache in caches for half in cache):
        torch._dynamo.mark_static_address(half)
    every = torch.arange(len(places), device=tokens.device)
    at = position.long() if len(tokens) == 1 else every

    def norm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (WIDTH,), gain, bias)

    def step() -> torch.Tensor:
        x = words[tokens] + places[at]
        for (first, qkv, out, second, up, down), (keys, values) in zip(blocks, caches, strict=True):
            fresh = functional.linear(norm(x, *first), *qkv).view(1, len(x), 3, HEADS, -1)
            q, k, v = fresh.permute(2, 0, 3, 1, 4)
            keys[:, :, at], values[:, :, at] = k, v
            if len(x) == 1:
                is_past = (every <= at).view(1, 1, 1, -1)
                mixed = functional.scaled_dot_product_attention(q, keys, values, is_past)
            else:
                mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + functional.linear(mixed.transpose(1, 2).reshape(-1, WIDTH), *out)
            hidden = functional.gelu(functional.linear(norm(x, *second), *up), approximate="tanh")
            x = x + functional.linear(hidden, *down)
        return functional.linear(norm(x[-1:], last_gain, last_bias), words)[0]

    return step


def compare(workload: str, arguments: argparse.Namespace) -> None:
    device = torch.device(arguments.device)
    with start_worker(arguments.program, device.type, "gpt2", workload) as fusile:
        inputs = fusile.random_inputs(device)
        fusile.load(inputs)
        reference = pytorch_step([x.double() if x.is_floating_point() else x for x in inputs])()
        torch.compiler.reset()
        steps = {
            "PyTorch eager": pytorch_step(inputs),
            "torch.compile": torch.compile(pytorch_step(inputs), dynamic=False),
        }
        if device.type == "cuda":
            steps = {f"{name} in a CUDA graph": in_cuda_graph(step) for name, step in steps.items()}
        contenders: dict[str, method.Contender] = {"fusile": fusile}
        contenders |= {name: as_peer(step, inputs) for name, step in steps.items()}
        for name, contender in contenders.items():
            # Every layer rounds its results, so all get the peers' allowance.
            method.check(name, contender, [reference], inputs[2].dtype, is_ours=False)
        report(workload, contenders, arguments.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    method.add_arguments(parser)
    arguments = method.parse_arguments(parser)
    torch._inductor.config.coordinate_descent_tuning = arguments.device == "cuda"
    with method.empty_caches(arguments.device), torch.no_grad():
        if arguments.device == "cpu":
            peers.keep_freed_memory()
            peers.require_vector_instructions()
        print(
            method.hardware_of(torch.device(arguments.device)),
            f"torch {torch.__version__}",
            sep="; ",
        )
        torch.manual_seed(0)
        for workload in "decode", "prefill":
            compare(workload, arguments)


if __name__ == "__main__":
    main()
