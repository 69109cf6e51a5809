"""The measurements as a table, and as a chart."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

NAMES = {"fusile": "Fusile", "eager": "PyTorch eager", "compile": "torch.compile", "jax": "jax.jit"}
COLOURS = {"fusile": "#d9480f", "eager": "#ced4da", "compile": "#868e96", "jax": "#4dabf7"}
LEGEND = """
floor: the bytes of the inputs and results, at the speed of the copy. ratio: the fastest peer's time
over Fusile's, so above 1 Fusile is faster. first: a first call less a steady one, with every cache
empty; cached is Fusile's in a new process, with its kernels on disk. peak: the memory of one call,
its results included."""


@dataclass
class Measurement:
    workload: str
    bytes_moved: int
    kernels: int
    first: dict[str, float]
    steady: dict[str, float]
    peak_bytes: dict[str, int]

    def best_peer(self) -> float:
        others = (seconds for name, seconds in self.steady.items() if name != "fusile")
        return min(others, default=float("nan"))

    def ratio(self) -> float:
        return self.best_peer() / self.steady["fusile"]

    def starting(self) -> dict[str, float]:
        return {
            name: seconds - self.steady.get(name, self.steady["fusile"])
            for name, seconds in self.first.items()
            if name != "eager"
        }


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


@dataclass
class Table:
    """Prints each row as it comes."""

    bandwidth: float
    measurements: list[Measurement] = field(default_factory=list)

    def add(self, result: Measurement) -> None:
        starting = result.starting()
        cells = {
            "workload": result.workload,
            "floor us": f"{result.bytes_moved / self.bandwidth * 1e6:,.0f}",
            **{f"{name} us": f"{seconds * 1e6:,.0f}" for name, seconds in result.steady.items()},
            "ratio": f"{result.ratio():.2f}",
            "kernels": str(result.kernels),
            f"first ms: {' / '.join(starting)}": " / ".join(
                f"{seconds * 1e3:,.0f}" for seconds in starting.values()
            ),
            f"peak MiB: {' / '.join(result.peak_bytes)}": " / ".join(
                f"{peak / 2**20:,.1f}" for peak in result.peak_bytes.values()
            ),
        }
        if not self.measurements:
            print_row(*cells)
            print_row(*["---"] * len(cells))
        print_row(*cells.values())
        self.measurements.append(result)

    def large(self) -> list[Measurement]:
        """All but the one that shows the cost of a call."""
        return [each for each in self.measurements if each.workload != "tiny_chain"]

    def summarise(self) -> None:
        print(LEGEND)
        if ratios := [each.ratio() for each in self.large()]:
            mean = statistics.geometric_mean(ratios)
            print(f"\nRatios but tiny_chain's: least {min(ratios):.2f}, geometric mean {mean:.2f}")
            starting = [each.starting() for each in self.measurements]
            sums = (f"{name} {sum(each[name] for each in starting):.3f}" for name in starting[0])
            print("First calls in all, seconds:", ", ".join(sums))


def draw_chart(measurements: Sequence[Measurement], title: str, path: Path) -> None:
    """Each contender's speed, as a multiple of the fastest peer's."""
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fusile", "font.size": 9}
    figure, axes = plt.subplots(figsize=(10, 3.6), layout="constrained")
    names = list(measurements[0].steady)
    width = 0.8 / len(names)
    for number, name in enumerate(names):
        places = [column + number * width for column in range(len(measurements))]
        speeds = [each.best_peer() / each.steady[name] for each in measurements]
        bars = axes.bar(places, speeds, width, label=NAMES[name], color=COLOURS[name])
        if name == "fusile":
            axes.bar_label(bars, fmt="%.2f")
    axes.axhline(1, color="black", linewidth=0.5)
    axes.set_xticks(
        [column + 0.4 for column in range(len(measurements))],
        [each.workload for each in measurements],
        rotation=30,
        horizontalalignment="right",
    )
    axes.set(title=title, ylabel="speed, over the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left", ncols=len(names))
    figure.savefig(path, metadata={"Date": None, "Creator": None})
