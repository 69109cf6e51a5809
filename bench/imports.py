#!/usr/bin/env python3
"""Times unchanged models: PyTorch's beside eager and Inductor, and ONNX's beside ONNX Runtime."""

import argparse
import copy
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import method
import numpy as np
import onnxruntime
import torch
import transformers as hf
from onnx_models import ONNX_MODELS
from torch import nn

import fusile as fu

Model = tuple[Any, dict[str, Any]]
SIZES = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 6}


def bert(batch: int) -> Model:
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    model = hf.BertModel(hf.BertConfig(intermediate_size=1536, **SIZES, **no_dropout))
    return model, {"input_ids": torch.randint(1000, (batch, 128))}


def llama(batch: int) -> Model:
    config = hf.LlamaConfig(intermediate_size=1024, num_key_value_heads=2, use_cache=False, **SIZES)
    return hf.LlamaModel(config), {"input_ids": torch.randint(1000, (batch, 128))}


def vit(batch: int) -> Model:
    model = hf.ViTModel(hf.ViTConfig(intermediate_size=1536, **SIZES))
    return model, {"pixel_values": torch.randn(batch, 3, 224, 224)}


def resnet(batch: int) -> Model:
    config = hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return hf.ResNetModel(config), {"pixel_values": torch.randn(batch, 3, 224, 224)}


def whisper(batch: int) -> Model:
    model = hf.WhisperModel(hf.WhisperConfig(max_source_positions=250, use_cache=False))
    words = torch.randint(1000, (batch, 32))
    return model, {"input_features": torch.randn(batch, 80, 500), "decoder_input_ids": words}


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
            return nn.Sequential(convolution, nn.GroupNorm(8, outputs), nn.SiLU())

        self.downs = nn.ModuleList(block(*pair) for pair in pairwise([3, *widths]))
        self.ups = nn.ModuleList(block(a + b, b) for a, b in pairwise(reversed(widths)))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
        levels = [self.downs[0](images)]
        for down in list(self.downs)[1:]:
            levels.append(down(nn.functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for up in self.ups:
            x = up(torch.cat([nn.functional.interpolate(x, scale_factor=2), levels.pop()], 1))
        return (x,)


def unet(batch: int) -> Model:
    return UNet([32, 64, 128, 256]), {"images": torch.randn(batch, 3, 128, 128)}


MODELS = {each.__name__: each for each in (bert, llama, vit, resnet, whisper, unet)}


@dataclass
class Contender:
    call: Callable[[], Any]
    wait: Callable[[], None] = lambda: None

    def burst(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            self.call()
        self.wait()
        return (time.perf_counter() - start) / calls

    def results(self) -> list[torch.Tensor]:
        return [torch.from_dlpack(self.call()).float().cpu()]


# Its name, its contenders, and how far their results may differ.
Case = tuple[str, dict[str, Contender], float]


def stepper(model: Any, inputs: Mapping[str, Any], trains: bool) -> Callable[[], Any]:
    def step() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        with torch.set_grad_enabled(trains):
            y = model(**inputs)[0]
        if trains:
            model.zero_grad()
            y.backward(y.detach())
        return y.detach()

    return step


def pytorch_cases(name: str, device: str) -> Iterator[Case]:
    model, inputs = MODELS[name](2 if device == "cpu" else 32)
    inputs = {key: x.to(device) for key, x in inputs.items()}
    wait = getattr(torch, device).synchronize
    for trains in False, True:
        torch.compiler.reset()
        first, second, third = (copy.deepcopy(model).to(device).train(trains) for _ in range(3))
        variants = {
            "Fusile": torch.compile(first, backend="fusile"),
            "Inductor": torch.compile(second, mode=None if device == "cpu" else "reduce-overhead"),
            "eager": third,
        }
        contenders = {
            key: Contender(stepper(x, inputs, trains), wait) for key, x in variants.items()
        }
        yield f"{name}, {'training' if trains else 'inference'}", contenders, 1e-3


def onnx_cases(name: str) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        model = ONNX_MODELS[name](Path(folder))
        graph, session = fu.onnx.load(model.path), start_session(model.path)

    def contenders(inputs: Mapping[str, Any]) -> dict[str, Contender]:
        return {
            "Fusile": Contender(lambda: np.asarray(graph(**inputs))),
            "ONNX Runtime": Contender(lambda: session.run(None, inputs)[0]),
        }

    for case, inputs in model.cases.items():
        yield f"{name}, {case}", contenders(inputs), model.tolerance


def start_session(path: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors alone
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Between calls its threads would go on spinning, into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def measure(case: str, contenders: dict[str, Contender], tolerance: float, rounds: int) -> float:
    """Prints a row, and returns the lead over the second contender."""
    first = {name: method.first_call_seconds(each) for name, each in contenders.items()}
    ours, *_, reference = (each.results()[0] for each in contenders.values())
    if not (ours - reference).norm() < tolerance * reference.norm():
        raise method.WrongResultError(case)
    steady = method.median_seconds(contenders, rounds)
    fusile, peer, *_ = steady.values()
    times = " / ".join(f"{1000 * x:.2f}" for x in steady.values())
    firsts = " / ".join(f"{x:.1f}" for x in list(first.values())[:2])
    print(f"| {case} | {times} | {peer / fusile:.2f} | {firsts} |", flush=True)
    return peer / fusile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"by default all: {[*MODELS, *ONNX_MODELS]}")
    parser.add_argument("--onnx", action="store_true", help="all of ONNX's, and none of PyTorch's")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contender takes")
    arguments = parser.parse_args()
    device = arguments.device
    of_onnx = [*ONNX_MODELS] if device == "cpu" else []
    names = arguments.models or (of_onnx if arguments.onnx else [*MODELS, *of_onnx])
    if unknown := set(names) - {*MODELS, *ONNX_MODELS}:
        parser.error(f"there is no model {', '.join(unknown)}")
    torch.backends.cudnn.allow_tf32 = False
    print(f"{method.hardware_of(torch.device(device))}, PyTorch {torch.__version__}\n")
    print("| Model | Fusile / its peers, ms | Lead | First calls, s |\n|---|--:|--:|--:|")
    with method.empty_caches(device), fu.defaults(device="cpu"):
        # Whichever came first would otherwise pay for starting Dynamo.
        for backend in ("fusile", "inductor") if set(names) & {*MODELS} else ():
            torch.compile(torch.sin, backend=backend)(torch.ones(3, device=device))
        leads = [
            measure(*case, arguments.rounds)
            for name in names
            for case in (pytorch_cases(name, device) if name in MODELS else onnx_cases(name))
        ]
    print(f"\nThe geometric mean of the leads is {statistics.geometric_mean(leads):.2f}.")


if __name__ == "__main__":
    main()
