#!/usr/bin/env python3
"""Writes the results in bench/results into the README, docs/performance.md and the chart.

A page has `<!-- results: GROUP -->` and `<!-- end -->` around each part that is written. Where
several files have a workload on one machine, the latest run counts.
"""

import argparse
import dataclasses
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import report
from results import Measurement, Run

ROOT = Path(__file__).resolve().parents[1]
PART = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
HEADLINE_GROUPS = {
    "suite": "single fused kernels",
    "science": "science programs",
    "models": "parts of models",
    "untuned": "untuned programs (JAX alone)",
}
EVEN = 0.95  # runs differ by this much, so only a lower lead is called a loss


def machines_in(folder: Path) -> list[Run]:
    """One run for each machine: GPUs first, and then by their cores."""
    machines: dict[str, Run] = {}
    for run in sorted(map(Run.load, folder.glob("*.json")), key=lambda run: run.time):
        earlier = machines[run.hardware].measurements if run.hardware in machines else []
        latest = {each.workload: each for each in [*earlier, *run.measurements]}
        machines[run.hardware] = dataclasses.replace(run, measurements=list(latest.values()))
    return sorted(machines.values(), key=lambda run: (run.device == "cpu", -run.cores))


def in_group(run: Run, group: str) -> list[Measurement]:
    return [each for each in run.measurements if each.group == group]


def tables(machines: Sequence[Run], group: str) -> str:
    parts = []
    for run in machines:
        if results := in_group(run, group):
            contenders = {name for each in results for name in [*each.first, *each.steady]}
            table = report.Table(run, contenders, any(each.peak_bytes for each in results))
            parts += [
                f"**{run.hardware}.** {run.versions}; a copy moves {run.bandwidth / 1e9:,.0f} GB/s."
                f"\n{report.summary_of(results)}",
                "\n".join([table.header(), *map(table.row, results)]),
            ]
    return "\n\n".join(parts) or "`bench/results` has no run of this group."


def headline(machines: Sequence[Run]) -> str:
    rows = [
        "| Workloads | Machine | Median lead | Geometric mean | Range | Behind on |",
        "|---|---|--:|--:|--:|---|",
    ]
    for group, title in HEADLINE_GROUPS.items():
        for run in machines:
            results = in_group(run, group)
            if leads := report.leads_of(results):
                losses = [each.workload for each in results if "fusile" in each.failures]
                losses += sorted(
                    (name for name in leads if leads[name] < EVEN), key=leads.__getitem__
                )
                cells = [
                    f"{len(leads.keys() | losses)} {title}",
                    run.hardware,
                    f"{statistics.median(leads.values()):.2f}",
                    f"{statistics.geometric_mean(leads.values()):.2f}",
                    f"{min(leads.values()):.2f} to {max(leads.values()):.1f}",
                    ", ".join(losses) or "none",
                ]
                rows.append(report.row(cells))
    return "\n".join(rows)


def draw_chart(machines: Sequence[Run], path: Path) -> None:
    """A panel for each group, with the leads of its first few machines as bars from 1."""
    import matplotlib.pyplot as plt

    panels = {
        title: {
            run.hardware: leads
            for run in machines
            if (leads := report.leads_of(in_group(run, group)))
        }
        for group, title in HEADLINE_GROUPS.items()
    }
    panels = {title: dict(list(panel.items())[:2]) for title, panel in panels.items() if panel}
    shown = [run.hardware for run in machines if any(run.hardware in x for x in panels.values())]

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fusile", "font.size": 8}
    figure, row = plt.subplots(
        ncols=len(panels), figsize=(3 * len(panels), 6), layout="constrained", squeeze=False
    )
    legend = {}
    for axes, (title, panel) in zip(row[0], panels.items(), strict=True):
        workloads = list(dict.fromkeys(name for leads in panel.values() for name in leads))
        height = 0.8 / len(panel)
        for number, (hardware, leads) in enumerate(panel.items()):
            places = [workloads.index(name) - 0.4 + (number + 0.5) * height for name in leads]
            lengths = [lead - 1 for lead in leads.values()]
            colour = f"C{shown.index(hardware)}"
            legend[hardware] = axes.barh(places, lengths, height, left=1, color=colour)
            for place, lead in zip(places, leads.values(), strict=True):
                axes.text(max(lead, 1), place, f" {lead:.2f}", size=6.5, verticalalignment="center")
        every = [1, *(lead for leads in panel.values() for lead in leads.values())]
        axes.set(xscale="log", title=title, ylim=(len(workloads) - 0.5, -0.5))
        axes.set_xticks([0.01, 0.1, 1, 10, 100], ["0.01", "0.1", "1", "10", "100"])
        axes.set_xticks([], minor=True)
        axes.set_xlim(min(every) / 1.5, max(every) * 2.5)
        axes.set_yticks(range(len(workloads)), workloads)
        axes.axvline(1, color="black", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("Fusile's speed over the fastest peer's; a bar to the left is a loss", size=9)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    machines = machines_in(ROOT / "bench/results")

    def written(part: re.Match[str]) -> str:
        text = headline(machines) if part[2] == "headline" else tables(machines, part[2])
        return f"{part[1]}\n{text}\n\n{part[3]}"

    for page in ROOT / "README.md", ROOT / "docs/performance.md":
        page.write_text(PART.sub(written, page.read_text()))
    draw_chart(machines, ROOT / "docs/speed.svg")


if __name__ == "__main__":
    main()
