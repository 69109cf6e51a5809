#!/usr/bin/env python3
"""Times complex64 FFTs beside SciPy's on the CPU, and beside cuFFT, through PyTorch, on CUDA."""

import argparse
import os

import method
import peers
import scipy.fft
import torch

import fusile as fu

LENGTHS = {
    "power of two": [64, 256, 1024, 4096, 16384, 2**16, 2**20],
    "smooth": [360, 1000, 6000, 100_000],
    "prime": [257, 1009, 10_007, 100_003],
}
POINTS_OF_A_BATCH = {"cpu": 2**21, "cuda": 2**24}


def contenders(signals: torch.Tensor) -> dict[str, peers.Peer]:
    transform = fu.jit(lambda x: (fu.fft.fft(x),))
    ours = peers.Peer(
        transform, [fu.from_dlpack(signals)], lambda results: fu.eval(*results), signals.is_cuda
    )
    if signals.is_cuda:
        return {"ours": ours, "peer": peers.torch_peer(lambda x: (torch.fft.fft(x),), [signals])}
    workers = int(os.environ.get("FUSILE_THREADS", len(os.sched_getaffinity(0))))
    theirs = peers.Peer(
        lambda x: (scipy.fft.fft(x, workers=workers),), [signals.numpy()], lambda _: None, False
    )
    return {"ours": ours, "peer": theirs}


def compare(count: int, length: int, device: str, rounds: int) -> str:
    signals = torch.randn(count, length, dtype=torch.complex64, device=device)
    reference = torch.fft.fft(signals.to(torch.complex128))
    both = contenders(signals)
    error = (both["ours"].results()[0] - reference).abs().max() / reference.abs().max()
    if not error < 1e-5:
        raise method.WrongResultError(f"{count} transforms of {length} are off by {error:.1e}")
    both["peer"].results()
    seconds = method.median_seconds(both, rounds)
    return f"{seconds['ours'] * 1e6:,.0f} | {seconds['peer'] / seconds['ours']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(POINTS_OF_A_BATCH), default="cpu")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contender takes")
    arguments = parser.parse_args()
    device = arguments.device
    print(f"{method.hardware_of(torch.device(device))}. A lead is the peer's time over Fusile's.\n")
    print("| Length | Kind | A batch, us | Lead | One transform, us | Lead |")
    print("|--:|---|--:|--:|--:|--:|")
    for kind, lengths in LENGTHS.items():
        for length in lengths:
            counts = POINTS_OF_A_BATCH[device] // length, 1
            cells = " | ".join(compare(count, length, device, arguments.rounds) for count in counts)
            print(f"| {length:,} | {kind} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
