"""Times gpunum and each installed peer on the same work, and checks that they agree."""

from __future__ import annotations

import re
import statistics
import time
from typing import TYPE_CHECKING, Any

import jobs
import numpy as np
from figures import milliseconds
from libraries import SETTLING_SECONDS
from rows import BEST_PEER, CPU_PEERS, DEADLINES, PINNED_COPY, ROWS, Route, Row

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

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
SLOW_SECONDS = 0.5  # NumPy and SciPy compile nothing, so a call this slow is not repeated


def time_call(library: Library, call: Callable[[], Any], waits: bool) -> tuple[float, Any]:
    """The median warm time, and an evenly spread sample of the result."""

    def once() -> tuple[float, Any]:
        start = time.perf_counter()
        result = call()
        if not waits:
            library.finish(result)
        return time.perf_counter() - start, result

    first, result = once()
    values = np.ravel(result if isinstance(result, np.ndarray | float) else library.get(result))
    sample = values[:: values.size // COMPARED_ELEMENTS + 1].copy()
    del result, values
    if library.name in ("numpy", "scipy") and first > SLOW_SECONDS:
        return first, sample
    samples: list[float] = []
    while len(samples) < 3 or (sum(samples) < 0.3 and len(samples) < 2000):
        samples.append(once()[0])
    return statistics.median(samples), sample


def limits(on_gpu: list[Library]) -> tuple[float, float] | None:
    """Bytes a second: that CUB's sum reads, back to back; and that a pinned copy uploads."""
    cupy = next((library for library in on_gpu if library.name == "cupy"), None)
    if cupy is None:
        return None
    array = cupy.put(jobs.numbers("float32"))
    repeats = 100
    reading, _ = time_call(cupy, lambda: [array.sum() for _ in range(repeats)][-1], False)
    pinned = np.frombuffer(cupy.module.cuda.alloc_pinned_memory(array.nbytes), "f4", array.size)
    pinned[:] = jobs.numbers("float32")
    copying, _ = time_call(cupy, lambda: array.set(pinned) or array[0], False)
    return repeats * array.nbytes / reading, array.nbytes / copying


def measure(row: Row, contenders: list[Library]) -> tuple[dict[str, float], list[str]]:
    """Each library's seconds, and the libraries whose result is not gpunum's."""
    seconds, results = {}, {}
    for library in contenders:
        if call := row.prepare(library):
            seconds[library.name], results[library.name] = time_call(library, call, row.job.waits)
            time.sleep(SETTLING_SECONDS if row.route is Route.CPU else 0)
    ours = results["gpunum"]
    tolerance = AGREEMENT if ours.dtype.kind == "f" else 0
    differing = [
        name
        for name, theirs in results.items()
        if np.mean(~np.isclose(theirs, ours, tolerance, 0)) > row.job.strays
    ]
    return seconds, differing


def verdict(row: Row, seconds: dict[str, float], link_rate: float | None) -> list[str]:
    """The cells for the measured figures and the targets."""
    rivals = {name: value for name, value in seconds.items() if name != "gpunum"}
    groups = {BEST_PEER: list(rivals), CPU_PEERS: rivals.keys() & {"torch", "numexpr"}}
    rivals |= {
        group: min(map(seconds.__getitem__, names)) for group, names in groups.items() if names
    }
    rivals |= DEADLINES
    if link_rate and PINNED_COPY in row.targets:
        rivals[PINNED_COPY] = row.job.operands()[0].nbytes / link_rate
    figures, targets = [], []
    for rival, factor in row.targets.items():
        targets.append(f"{round(factor, 2):g}x {TITLES.get(rival, rival)}")
        ratio = rivals.get(rival, 0) / seconds["gpunum"]
        figures.append(f"{ratio:.2f}x" + " (missed)" * (ratio < factor) if ratio else "-")
    return ["; ".join(figures), "; ".join(targets)]


def table(
    on_cpu: list[Library],
    on_gpu: list[Library],
    pattern: str,
    link_rate: float | None,
    disagreements: list[str],
) -> Iterator[list[str]]:
    """The cells of each line, as soon as it is measured."""
    names = list(dict.fromkeys(library.name for library in on_cpu + on_gpu))
    yield ["Job (times in ms)", *map(TITLES.__getitem__, names), "Speed", "Target"]
    yield [":--", *["--:"] * (len(names) + 1), ":--"]
    heading = None
    for row in ROWS:
        contenders = on_cpu if row.route is Route.CPU else on_gpu
        if not contenders or not re.search(pattern, row.job.name):
            continue
        if row.route.heading != heading:
            heading = row.route.heading
            yield [f"**{heading}**", *[""] * (len(names) + 2)]
        seconds, differing = measure(row, contenders)
        times = [milliseconds(seconds.get(name)) for name in names]
        yield [row.job.name, *times, *verdict(row, seconds, link_rate)]
        disagreements += [f"{TITLES[name]} on {row.job.name}" for name in differing]
