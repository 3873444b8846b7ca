"""Draws each of NPBench's kernels by its speed against NumPy, from their table in Markdown.

To draw it again from the manual: python benchmarks/chart.py docs/performance.md docs/speed.svg
"""

from __future__ import annotations

import sys
from itertools import dropwhile, takewhile
from pathlib import Path
from statistics import geometric_mean

import matplotlib as mpl
from matplotlib.figure import Figure

OURS, OTHERS, INK = "#0072b2", "#8c8c8c", "#222222"
# For each column that is drawn: its label and colour.
SERIES = {
    "First call": ("gpunum, first call", OURS),
    "gpunum": ("gpunum, warm", OURS),
    "Data on the GPU": ("gpunum, data on the GPU", OURS),
    "JAX": ("JAX port, data on the GPU", OTHERS),
    "CuPy": ("CuPy port, data on the GPU", OTHERS),
    "Numba": ("Numba port, warm", OTHERS),
}
TICKS = {0.1: "0.1x", 1: "NumPy", 10: "10x", 100: "100x", 1000: "1,000x", 10_000: "10,000x"}


def read_speeds(lines: list[str]) -> dict[str, list[float]]:
    """By column. A port that was not timed has an empty cell."""
    table = takewhile(bool, dropwhile(lambda line: not line.startswith("| Kernel"), lines))
    head, _, *rest = ([cell.strip() for cell in line.split("|")[2:-1]] for line in table)
    rows = [
        {name: float(x.replace(",", "")) for name, x in zip(head, cells, strict=True) if x}
        for cells in rest
    ]
    return {name: [row["NumPy"] / row[name] for row in rows if name in row] for name in SERIES}


def draw(lines: list[str], path: Path) -> None:
    speeds = read_speeds(lines)
    with mpl.rc_context({"font.size": 10, "svg.fonttype": "none", "svg.hashsalt": "gpunum"}):
        figure = Figure(figsize=(8, 3.7), layout="constrained")
        axes = figure.subplots()
        for place, (column, (_, colour)) in enumerate(SERIES.items()):
            own, mean = sorted(speeds[column]), geometric_mean(speeds[column])
            heights = [place + 0.07 * (number % 3) for number in range(len(own))]
            axes.scatter(own, heights, s=16, c=colour, alpha=0.6, linewidths=0, zorder=2)
            axes.vlines(mean, place - 0.15, place + 0.29, INK, linewidth=2, zorder=3)
            axes.text(mean, place - 0.2, f"{mean:.{int(mean < 10)}f}x", ha="center", weight="bold")
        labels = [f"{label}\n{len(speeds[x])} kernels" for x, (label, _) in SERIES.items()]
        axes.set_yticks(range(len(SERIES)), labels)
        axes.set_ylim(len(SERIES) - 0.5, -0.6)
        axes.set_xscale("log")
        axes.set_xticks(list(TICKS), TICKS.values())
        axes.set_xlabel("Speed against NumPy. A dot is a kernel, and a bar the geometric mean")
        axes.minorticks_off()
        axes.tick_params(length=0)
        axes.grid(axis="x", color="#e4e4e4")
        axes.axvline(1, color=OTHERS, linewidth=1, zorder=1.8)
        axes.spines[:].set_visible(False)
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
        )


if __name__ == "__main__":
    draw(Path(sys.argv[1]).read_text().splitlines(), Path(sys.argv[2]))
