"""Draws the times of the ten programs, from their tables in Markdown.

To draw it again from the manual: python benchmarks/chart.py docs/performance.md docs/speed.svg
"""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

# For each column that is drawn: its label, marker and colour.
SERIES = {
    "gpunum": ("gpunum, same source", "o", "#0072b2"),
    "JAX": ("JAX, ported by hand", "D", "#e69f00"),
    "CuPy": ("CuPy, same source", "s", "#009e73"),
    "NumPy": ("NumPy, on the CPU", "X", "#666666"),
}
WITHOUT_A_GPU = {
    "gpunum on the CPU": SERIES["gpunum"],
    "JAX on the CPU": SERIES["JAX"],
    "NumPy": SERIES["NumPy"],
}
TICKS = {0.001: "1 ms", 0.01: "10 ms", 0.1: "0.1 s", 1: "1 s", 10: "10 s", 100: "100 s"}


def read_seconds(lines: list[str]) -> dict[str, dict[str, float]]:
    """By column, and then by program."""
    seconds: dict[str, dict[str, float]] = defaultdict(dict)
    head: list[str] = []
    for line in lines:
        name, *cells = [cell.strip() for cell in line.split("|")[1:-1]] or [""]
        if name.startswith("Program") or not name:
            head = cells
        elif head and name.startswith("`"):
            for column, cell in zip(head, cells, strict=True):
                if cell and column in SERIES | WITHOUT_A_GPU:
                    seconds[column][name.strip("`")] = float(cell.replace(",", "")) / 1e3
    return seconds


def draw(lines: list[str], path: Path) -> None:
    seconds = read_seconds(lines)
    series = SERIES if "gpunum" in seconds else WITHOUT_A_GPU
    with mpl.rc_context({"font.size": 10, "svg.fonttype": "none", "svg.hashsalt": "gpunum"}):
        figure = Figure(figsize=(8, 3.7), layout="constrained")
        axes = figure.subplots()
        for place, (column, (label, marker, colour)) in enumerate(series.items()):
            if times := seconds.get(column):
                style = {"s": 70 if place == 0 else 38, "c": colour, "marker": marker}
                axes.scatter(times.values(), times.keys(), label=label, zorder=2 + place, **style)
        axes.set_xscale("log")
        axes.set_xticks(list(TICKS), TICKS.values())
        axes.set_xlabel("Time for one call, from and to NumPy arrays (logarithmic; left is faster)")
        axes.invert_yaxis()
        axes.minorticks_off()
        axes.tick_params(length=0)
        axes.grid(color="#e4e4e4")
        axes.spines[:].set_visible(False)
        figure.legend(
            loc="outside upper center", ncols=4, frameon=False, handletextpad=0, columnspacing=0.8
        )
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
        )


if __name__ == "__main__":
    draw(Path(sys.argv[1]).read_text().splitlines(), Path(sys.argv[2]))
