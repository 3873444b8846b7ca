"""Times one of the programs of tests/programs.py, and compares what two libraries make of it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from program_peers import programs

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable

HOPELESS, COMPILE_SECONDS = 1.2, 3


class Outcome(NamedTuple):
    results: tuple[Any, ...]
    arguments: list[Any]


def arguments_of(name: str) -> tuple[Any, ...]:
    arguments = programs.PROGRAMS[name][1](True)
    if name == "asian_option":
        arguments = (gn.default_rng(0), *arguments[1:])
    return arguments


def timed(call: Callable[..., Any], arguments: Any, turns: int = 3) -> tuple[float, Outcome]:
    """The best time, and what the last call left."""
    times = []
    for _ in range(turns):
        fresh = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        start = time.perf_counter()
        results = call(*fresh)
        times.append(time.perf_counter() - start)
    return min(times), Outcome(results if isinstance(results, tuple) else (results,), fresh)


def agree(name: str, ours: Outcome, theirs: Outcome) -> bool:
    """Conjugate gradients stop at a tolerance, and so may take a few more rounds or fewer. Each
    library has its own random numbers. On the edge of the Mandelbrot set, the last bit decides, and
    so it does on the edge of a histogram's bin."""
    if name == "mandelbrot":
        return bool(np.mean(ours.results[0] != theirs.results[0]) < 1e-3)
    tolerance = {"antenna": 1e-3, "poisson": 1e-2, "asian_option": 1e-2, "climate": 1e-4}.get(
        name, 1e-8
    )
    # A port returns the arguments that the program writes to.
    pairs = zip(
        [*ours.results, *ours.arguments][: len(theirs.results)], theirs.results, strict=True
    )
    return all(np.abs(a - b).max() <= tolerance * np.abs(b).max() for a, b in pairs)


def best_of(
    name: str, ways: list[Callable[..., Any]], turns: int, ours: Outcome
) -> tuple[float, bool]:
    """Another library's time, and whether its results agree with ours. A way whose first call
    is far behind another's gets no more turns."""
    arguments = arguments_of(name)
    runs = [timed(way, arguments, 1) for way in ways]
    cutoff = HOPELESS * min(seconds for seconds, _ in runs) + COMPILE_SECONDS
    hopeful = [way for way, (seconds, _) in zip(ways, runs, strict=True) if seconds < cutoff]
    best = min(timed(way, arguments, turns - 1)[0] for way in hopeful)
    return best, all(agree(name, ours, theirs) for _, theirs in runs)


def in_numpy(name: str) -> tuple[float, Outcome]:
    return timed(programs.PROGRAMS[name][0], programs.PROGRAMS[name][1](True), 1)
