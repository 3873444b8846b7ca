"""Draws gpunum's speed against the best peer's, from the Markdown of the comparison's table.

To draw it again from the manual: python benchmarks/chart.py docs/performance.md docs/speed.svg
"""

from __future__ import annotations

import itertools
import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure

AHEAD, LEVEL, BEHIND = "#1f77b4", "#8c8c8c", "#d95f02"
NOISE = 1.02


class Bar(NamedTuple):
    job: str
    peer: str
    speed: float


def read_bars(lines: list[str]) -> dict[str, list[Bar]]:
    """By heading. A job that no peer does is left out."""
    from_head = itertools.dropwhile(lambda line: not line.startswith("| Job (times"), lines)
    table = itertools.takewhile(lambda line: line.startswith("|"), from_head)
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-3]] for line in table)
    sections: dict[str, list[Bar]] = {}
    for job, *cells in rows:
        times = {
            name: float(cell.replace(",", ""))
            for name, cell in zip(head[1:], cells, strict=True)
            if cell
        }
        if job.startswith("**"):
            bars = sections[job.strip("*")] = []
        elif len(times) > 1:
            ours = times.pop("gpunum")
            peer = min(times, key=times.__getitem__)
            bars.append(Bar(job.replace("\\", ""), peer, times[peer] / ours))
    return {heading: bars for heading, bars in sections.items() if bars}


def _panel(axes: mpl.axes.Axes, heading: str, bars: list[Bar]) -> None:
    for row, (_, peer, speed) in enumerate(bars):
        colour = AHEAD if speed > NOISE else BEHIND if speed < 1 / NOISE else LEVEL
        axes.barh(row, speed - 1, left=1, color=colour, height=0.7)
        figure = f"{speed:.0f}" if speed >= 10 else f"{speed:.2f}"
        axes.text(max(speed, 1), row, f" {figure}x {peer}", va="center")
    axes.set_yticks(range(len(bars)), [bar.job for bar in bars])
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.set_xscale("log")
    axes.set_xticks([1], ["1x"])
    axes.minorticks_off()
    speeds = [1, *(bar.speed for bar in bars)]
    low, high = min(speeds) / 1.2, max(speeds)
    axes.set_xlim(low, high * (high / low) ** 0.4)  # with room for the labels
    axes.tick_params(which="both", length=0)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.spines[:].set_visible(False)
    axes.set_title(heading, loc="left", fontweight="bold")


def draw(lines: list[str], path: Path) -> None:
    sections = read_bars(lines)
    if not sections:
        return
    (first, *others) = sections
    counts = [len(sections[each]) + 2 for each in others] or [1]
    with mpl.rc_context({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "gpunum"}):
        height = 0.2 * max(len(sections[first]) + 2, sum(counts)) + 0.7
        figure = Figure(figsize=(12, height), layout="constrained")
        panels = figure.subplot_mosaic(
            [[first, each] for each in others or ["."]], height_ratios=counts
        )
        for heading, bars in sections.items():
            _panel(panels[heading], heading, bars)
        figure.suptitle(
            "gpunum's speed, against the fastest other library on each job (logarithmic)"
        )
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
        )


if __name__ == "__main__":
    draw(Path(sys.argv[1]).read_text().splitlines(), Path(sys.argv[2]))
