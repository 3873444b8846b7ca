"""Times gpunum and each installed peer on the same work, checks that they agree, and prints the
table in docs/performance.md. Exits with 1 if results disagree."""

from __future__ import annotations

import argparse
import os
import re
import statistics
import sys
import time
from typing import TYPE_CHECKING, Any

import footprint
import jobs
import libraries
import numpy as np
from rows import BEST_PEER, DEADLINES, READ_LIMIT, ROWS, Route, Row

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable

    from libraries import Library

TITLES = {
    "gpunum": "gpunum",
    "numpy": "NumPy",
    "numexpr": "numexpr",
    "scipy": "SciPy",
    "cupy": "CuPy",
    "torch": "PyTorch",
    "jax": "JAX",
}

AGREEMENT = 1e-3  # relative; the peers add in float32
COMPARED_ELEMENTS = 1 << 20
SLOW_SECONDS = 3  # NumPy and SciPy compile nothing, so a call this slow is not repeated


def time_call(library: Library, call: Callable[[], Any]) -> tuple[float, Any]:
    """The median warm time, and an evenly spread sample of the result."""

    def once() -> tuple[float, Any]:
        start = time.perf_counter()
        result = call()
        library.finish(result)
        return time.perf_counter() - start, result

    first, result = once()
    values = np.ravel(result if isinstance(result, np.ndarray) else library.get(result))
    sample = values[:: values.size // COMPARED_ELEMENTS + 1].copy()
    del result, values
    if library.name in ("numpy", "scipy") and first > SLOW_SECONDS:
        return first, sample
    samples: list[float] = []
    while len(samples) < 3 or (sum(samples) < 0.5 and len(samples) < 200):
        samples.append(once()[0])
    return statistics.median(samples), sample


def read_limit(on_gpu: list[Library]) -> float | None:
    """Bytes a second that CUB's sum reads, back to back so that no launch is waited for."""
    cupy = next((library for library in on_gpu if library.name == "cupy"), None)
    if cupy is None:
        return None
    array = cupy.put(jobs.numbers("float32"))
    repeats = 100
    seconds, _ = time_call(cupy, lambda: [array.sum() for _ in range(repeats)][-1])
    return float(repeats * array.nbytes / seconds)


def measure(row: Row, contenders: list[Library]) -> tuple[dict[str, float], list[str]]:
    """Each library's seconds, and the libraries whose result is not gpunum's."""
    seconds, results = {}, {}
    for library in contenders:
        if call := row.prepare(library):
            seconds[library.name], results[library.name] = time_call(library, call)
    ours = results["gpunum"]
    tolerance = AGREEMENT if ours.dtype.kind == "f" else 0
    differing = [
        name
        for name, theirs in results.items()
        if np.mean(~np.isclose(theirs, ours, tolerance, 0)) > row.job.strays
    ]
    return seconds, differing


def verdict(row: Row, seconds: dict[str, float], limit: float | None) -> list[str]:
    """The cells for the measured figure and the target."""
    rivals = {name: value for name, value in seconds.items() if name != "gpunum"}
    if rivals:
        rivals[BEST_PEER] = min(rivals.values())
    rivals.update(DEADLINES)
    if limit:
        moved = sum(operand.nbytes for operand in row.job.operands()) + row.job.result_bytes
        rivals[READ_LIMIT] = moved / limit
    target = f"{round(row.factor, 2):g}x {TITLES.get(row.rival, row.rival)}"
    if row.rival not in rivals:
        return ["", target]
    ratio = rivals[row.rival] / seconds["gpunum"]
    return [f"{ratio:.2f}x" + ("" if ratio >= row.factor else " (missed)"), target]


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:,.0f}"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=libraries.NAMES, default=libraries.NAMES)
    parser.add_argument("--jobs", default="", help="only jobs whose name matches this pattern")
    arguments = parser.parse_args()

    gpus = gn.devices()
    print(f"- {gpus[0].name if gpus else 'No GPU'}, {len(os.sched_getaffinity(0))} CPU cores")
    # First, because a child's peak memory starts from its parent's.
    if not arguments.jobs:
        footprint.report(bool(gpus))
    on_cpu = list(libraries.installed(arguments.peers, on_gpu=False))
    on_gpu = list(libraries.installed(arguments.peers, on_gpu=True)) if gpus else []
    versions = {library.name: library.version for library in on_cpu + on_gpu}
    print("-", ", ".join(f"{TITLES[name]} {version}" for name, version in versions.items()))
    if limit := read_limit(on_gpu):
        print(f"- Device read limit: {limit / 1e9:,.0f} GB/s")

    print()
    print_row(["Job (times in ms)", *map(TITLES.__getitem__, versions), "Speed", "Target"])
    print_row([":--", *["--:"] * (len(versions) + 1), ":--"])
    disagreements = []
    heading = None
    for row in ROWS:
        contenders = on_cpu if row.route is Route.CPU else on_gpu
        if not contenders or not re.search(arguments.jobs, row.job.name):
            continue
        if row.route.heading != heading:
            heading = row.route.heading
            print_row([f"**{heading}**", *[""] * (len(versions) + 2)])
        seconds, differing = measure(row, contenders)
        times = [milliseconds(seconds.get(name)) for name in versions]
        print_row([row.job.name, *times, *verdict(row, seconds, limit)])
        disagreements += [f"{TITLES[name]} DISAGREES on {row.job.name}" for name in differing]
    print("", *disagreements or ["All results agree."], sep="\n")
    return int(bool(disagreements))


if __name__ == "__main__":
    sys.exit(main())
