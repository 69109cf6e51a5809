#!/usr/bin/env python3
"""Runs MiniLM, with random weights, at every length from 1 to 512: as a graph, and under jit."""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import fusile as fu

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples/minilm"))
from minilm import Encoder

LAYERS, WIDTH, WORDS, LONGEST = 6, 384, 30522, 512
CONFIG = {
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 12,
    "max_position_embeddings": LONGEST,
    "layer_norm_eps": 1e-12,
}
Model = Callable[[fu.Array, fu.Array], dict[str, fu.Array]]


def layer_shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "embeddings.LayerNorm", (WIDTH,)
    for table, rows in {"word": WORDS, "token_type": 2, "position": LONGEST}.items():
        yield f"embeddings.{table}_embeddings", (rows, WIDTH)
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            yield f"{layer}.attention.{part}", (WIDTH, WIDTH)
        yield f"{layer}.attention.output.LayerNorm", (WIDTH,)
        yield f"{layer}.intermediate.dense", (4 * WIDTH, WIDTH)
        yield f"{layer}.output.dense", (WIDTH, 4 * WIDTH)
        yield f"{layer}.output.LayerNorm", (WIDTH,)


def random_encoder() -> Encoder:
    draw = np.random.default_rng(0).normal
    weights = {}
    for name, shape in layer_shapes():
        weights[f"{name}.weight"] = fu.asarray(draw(0, 0.05, shape).astype("f"))
        weights[f"{name}.bias"] = fu.asarray(draw(0, 0.05, shape[:1]).astype("f"))
    return Encoder(CONFIG, weights)


class Sweep:
    """Calls a model, and watches what each call costs."""

    def __init__(self, model: Model, batch: int) -> None:
        self.model, self.batch = model, batch
        self.calls_that_compiled = self.calls_that_planned = self.most_bytes = 0
        fu.empty_cache()
        self.base_bytes = fu.stats().live_bytes

    def call(self, length: int) -> float | None:
        """Its seconds, unless it had to plan."""
        tokens = fu.asarray(
            np.random.default_rng(0).integers(WORDS, size=(self.batch, length), dtype="int32")
        )
        mask = fu.asarray(np.ones((self.batch, length), bool))
        fu.eval(tokens, mask)
        before = fu.stats()
        start = time.perf_counter()
        results = self.model(tokens, mask)
        fu.synchronize()
        seconds = time.perf_counter() - start
        fu.eval(results)
        after = fu.stats()
        self.calls_that_compiled += after.compiles > before.compiles
        self.calls_that_planned += after.plans > before.plans
        self.most_bytes = max(
            self.most_bytes, after.live_bytes + after.cached_bytes - self.base_bytes
        )
        return seconds if after.plans == before.plans else None

    def report(self, name: str, lengths: list[int], repeat_count: int) -> None:
        """The last three repeats count."""
        pairs = []
        for length in lengths:
            new, *repeats = (self.call(length) for _ in range(1 + repeat_count))
            if new is not None:
                pairs.append((new, statistics.median(x for x in repeats[-3:] if x is not None)))
        ratios = [new / repeated for new, repeated in pairs]
        new, repeated = (1000 * statistics.mean(times) for times in zip(*pairs, strict=True))
        deciles = statistics.quantiles(ratios, n=10)
        print(f"{name}: {self.calls_that_planned} lengths needed a plan")
        print(f"  {self.calls_that_compiled} compiled anything, so no kernel compiled more often")
        print(f"  the others' first calls: {new:.3f} ms, beside {repeated:.3f} ms repeated")
        print(f"  their ratios: median {deciles[4]:.2f}, ninth decile {deciles[8]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--step", type=int, default=1, help="between the lengths that are run")
    arguments = parser.parse_args()
    lengths = list(range(LONGEST - 1, 0, -arguments.step))
    random.Random(0).shuffle(lengths)

    # CUDA takes many calls to give a size a graph of its own.
    repeats = 3 if arguments.device == "cpu" else 24
    fu.set_default_device(arguments.device)
    encoder = random_encoder()
    graph = encoder.export()
    sweep = Sweep(graph, arguments.batch)
    for _ in range(4):
        sweep.call(LONGEST)
    alone = sweep.most_bytes
    sweep.report("graph", lengths, repeats)
    print(f"  memory beyond the weights: {sweep.most_bytes / 2**20:.1f} MiB")
    print(f"  the same, of the longest alone: {alone / 2**20:.1f} MiB")
    Sweep(fu.jit(encoder), arguments.batch).report("jit", lengths, repeats)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="fusile-bench-") as cache:
        os.environ["FUSILE_CACHE_DIR"] = cache
        main()
