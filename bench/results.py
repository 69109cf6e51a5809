"""What a run of a benchmark measured, and its JSON file."""

import dataclasses
import datetime
import json
from dataclasses import dataclass, field
from pathlib import Path

# A lead is over these. Other peers have code of their own for a few workloads.
LIBRARIES = ("eager", "compile", "jax")
OTHER_DEVICES = ("opencl", "webgpu")


@dataclass
class Measurement:
    """One workload. The dicts go by contender, and times are in seconds."""

    workload: str
    group: str
    bytes_moved: int = 0
    kernels: int = 0
    first: dict[str, float] = field(default_factory=dict)
    steady: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def lead(self) -> float | None:
        """The fastest library's time over Fusile's."""
        times = [self.steady[name] for name in LIBRARIES if name in self.steady]
        return min(times) / self.steady["fusile"] if times and "fusile" in self.steady else None

    def fastest_other_peer(self) -> str | None:
        others = self.steady.keys() - {"fusile", *LIBRARIES, *OTHER_DEVICES}
        return min(others, key=self.steady.__getitem__, default=None)

    def compile_seconds(self, name: str) -> float | None:
        """A first call less a steady one. `cached` is Fusile with its kernels on disk."""
        steady = self.steady.get("fusile" if name == "cached" else name)
        return self.first[name] - steady if name in self.first and steady is not None else None


@dataclass
class Run:
    hardware: str
    device: str
    cores: int
    versions: str
    bandwidth: float  # of a copy, in bytes a second
    time: str = field(default_factory=lambda: datetime.datetime.now(datetime.UTC).isoformat())
    measurements: list[Measurement] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """With a line for each workload, so that a new run makes a short diff."""
        header = dataclasses.asdict(self)
        lines = ",\n".join(map(json.dumps, header.pop("measurements")))
        path.write_text(f'{{"run": {json.dumps(header)},\n"measurements": [\n{lines}\n]}}\n')

    @staticmethod
    def load(path: Path) -> "Run":
        saved = json.loads(path.read_text())
        measurements = [Measurement(**each) for each in saved["measurements"]]
        return Run(**saved["run"], measurements=measurements)
