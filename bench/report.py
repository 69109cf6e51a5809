"""Measurements as Markdown tables."""

import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from results import LIBRARIES, OTHER_DEVICES, Measurement, Run

NAMES = {
    "fusile": "Fusile",
    "eager": "Eager",
    "compile": "`torch.compile`",
    "jax": "`jax.jit`",
    "opencl": "OpenCL",
    "webgpu": "WebGPU",
    "halide_adams": "Halide, Adams2019",
    "halide_mullapudi": "Halide, Mullapudi2016",
    "opencv": "OpenCV",
    "plain_loop": "a plain loop",
    "two_calls": "two calls",
    "forward_pass": "the forward pass",
}
COMPILERS = ("fusile", "compile", "jax", "cached")
LEGEND = """
Times are in microseconds. Floor: the bytes of the inputs and results, at the speed of the copy.
Lead: the time of the fastest of PyTorch and JAX over Fusile's, so above 1 Fusile is faster.
In brackets: that contender's time over Fusile's. First call: with empty caches, less a steady call,
for Fusile / torch.compile / JAX / Fusile with its kernels on disk. Peak: the memory of a call, with
its results, for Fusile / torch.compile.
"""


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}"


def time_of(name: str, result: Measurement) -> str:
    if name not in result.steady:
        return "fails" if name in result.failures else ""
    text = microseconds(result.steady[name])
    if name in ("fusile", *LIBRARIES) or "fusile" not in result.steady:
        return text
    return f"{text} ({result.steady[name] / result.steady['fusile']:.2f})"


def lead_of(result: Measurement) -> str:
    lead = result.lead()
    return "" if lead is None else f"{lead:.2f}"


def other_peer_of(result: Measurement) -> str:
    name = result.fastest_other_peer()
    return "" if name is None else f"{NAMES[name]}: {time_of(name, result)}"


def first_calls_of(names: Sequence[str], result: Measurement) -> str:
    times = map(result.compile_seconds, names)
    return " / ".join("-" if seconds is None else f"{seconds * 1e3:,.0f}" for seconds in times)


def peaks_of(result: Measurement) -> str:
    return " / ".join(f"{peak / 2**20:,.1f}" for peak in result.peak_bytes.values())


class Table:
    """Has the columns that these contenders need."""

    def __init__(self, run: Run, contenders: Collection[str], has_peaks: bool) -> None:
        def times(names: Sequence[str]) -> dict[str, Callable[[Measurement], str]]:
            return {NAMES[name]: partial(time_of, name) for name in names if name in contenders}

        self.columns: dict[str, Callable[[Measurement], str]] = {
            "Workload": lambda result: result.workload,
            "Floor": lambda result: microseconds(result.bytes_moved / run.bandwidth),
            **times(["fusile", *LIBRARIES]),
            "Lead": lead_of,
            **times(OTHER_DEVICES),
        }
        if set(contenders) - {*COMPILERS, *LIBRARIES, *OTHER_DEVICES}:
            self.columns["Other peer"] = other_peer_of
        self.columns["Launches"] = lambda result: f"{result.kernels:,}"
        compilers = [name for name in COMPILERS if name in contenders]
        self.columns["First call, ms"] = partial(first_calls_of, compilers)
        if has_peaks:
            self.columns["Peak, MiB"] = peaks_of
        self._has_printed = False

    def header(self) -> str:
        return f"{row(self.columns)}\n|---|{'--:|' * (len(self.columns) - 1)}"

    def row(self, result: Measurement) -> str:
        return row(cell_of(result) for cell_of in self.columns.values())

    def print(self, result: Measurement) -> None:
        if not self._has_printed:
            print(self.header())
        self._has_printed = True
        print(self.row(result), flush=True)


def leads_of(results: Iterable[Measurement]) -> dict[str, float]:
    """By workload, without the one that shows the cost of a call."""
    leads = {each.workload: each.lead() for each in results if each.workload != "tiny_chain"}
    return {workload: lead for workload, lead in leads.items() if lead is not None}


def summary_of(results: Sequence[Measurement]) -> str:
    sentences = []
    if leads := list(leads_of(results).values()):
        sentences.append(
            f"The least lead is {min(leads):.2f}, the median {statistics.median(leads):.2f} "
            f"and the geometric mean {statistics.geometric_mean(leads):.2f}."
        )
    pairs = [(each.compile_seconds("fusile"), each.compile_seconds("jax")) for each in results]
    if both := [(ours, theirs) for ours, theirs in pairs if ours and theirs]:
        ours, theirs = map(sum, zip(*both, strict=True))
        sentences.append(f"First calls take {ours:.2f} s in all, and JAX's {theirs:.2f} s.")
    return " ".join(sentences)


def print_summary(run: Run) -> None:
    print(LEGEND)
    for group in dict.fromkeys(each.group for each in run.measurements):
        print(f"{group}:", summary_of([each for each in run.measurements if each.group == group]))
    for each in run.measurements:
        for name, failure in each.failures.items():
            print(f"{each.workload} FAILED on {name}: {failure}")
