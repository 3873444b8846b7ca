"""The programs of tests/loops.py beside NumPy and Numba: on one thread, for which you must set
OPENBLAS_NUM_THREADS=1, on all cores, and on a GPU."""

from __future__ import annotations

import importlib.util
import os
import statistics
import sys
import tempfile
import time
import types
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy as np
from figures import milliseconds, print_figure, print_table

import gpunum as gn

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import loops

if TYPE_CHECKING:
    from collections.abc import Callable

LEVEL, WORST, FIRST_CALL = 1, 0.5, 0.5  # of Numba's speed, and of its first call's time
BY_HAND = 0.7  # of the speed of a kernel
UNCOMPILED = 1.15  # of NumPy's time
TURNS = 5
# For which Numba takes about a second on one thread, with the programs as they are.
LARGE: dict[str, Callable[[], tuple[Any, ...]]] = {
    "pixels": lambda: (1700, 200),
    "pair_forces": lambda: (10 * loops.uniform(3000, 3), 10.0, 3.0),
    "snap": lambda: (loops.uniform(20_000_000), np.linspace(0, 1, 40)),
    "block_peaks": lambda: (loops.uniform(16, 3000, 3000),),
    "neighbour_means": lambda: loops.graph(5_000_000),
    "later_similarity": lambda: (loops.uniform(3000, 1500),),
}


def timed(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def with_numba(function: Callable[..., Any]) -> Callable[..., Any]:
    import numba

    names = dict(vars(loops))
    own = [name for name, each in names.items() if isinstance(each, types.FunctionType)]
    names |= {name: numba.njit(types.FunctionType(names[name].__code__, names)) for name in own}
    return names[function.__name__]


def first_and_best(
    function: Callable[..., Any], make: Callable[..., Any]
) -> tuple[float, float, Any]:
    calls = [timed(function, make(True)) for _ in range(TURNS)]
    return calls[0][0], min(seconds for seconds, _ in calls), calls[-1][1]


def histogram(x: Any) -> dict[int, float]:
    totals: dict[int, float] = {}
    for i in range(1, len(x)):
        totals[i % 50] = totals.get(i % 50, 0) + x[i] * x[i - 1]
    return totals


def report(disagreements: list[str]) -> None:
    rows, speeds, firsts = [], [], []
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, GPUNUM_CACHE_DIR=cache),
        gn.options(device="cpu", cpu_threads=1),
    ):
        for name, (function, make) in loops.PROGRAMS.items():
            plain, expected = timed(function, make(True))
            first, best, ours = first_and_best(gn.fuse(function), make)
            results, theirs = [ours], [None, None]
            if importlib.util.find_spec("numba"):
                try:
                    *theirs, result = first_and_best(with_numba(function), make)
                except sys.modules["numba"].TypingError:
                    pass
                else:
                    results.append(result)
                    firsts.append(first / theirs[0])
                    speeds.append(theirs[1] / best)
            if not all(np.allclose(each, expected, rtol=1e-7) for each in results):
                disagreements.append(name)
            rows.append(
                [f"`{name}`", *map(milliseconds, (plain, best, theirs[1], first, theirs[0]))]
            )
    print_table(["Loop (times in ms)", "NumPy", "gpunum", "Numba", "First call", "Numba's"], rows)
    if speeds:
        print_figure("Speed, of Numba's", statistics.geometric_mean(speeds), "x", least=LEVEL)
        print_figure("The least of those", min(speeds), "x", least=WORST)
        print_figure(
            "First calls, of Numba's", statistics.geometric_mean(firsts), "x", most=FIRST_CALL
        )

    x, fused = np.ones(1_000_000), gn.fuse(histogram)
    with warnings.catch_warnings(action="ignore", category=gn.PerformanceWarning):
        turns = [[timed(each, (x,))[0] for each in (fused, histogram)] for _ in range(TURNS)]
    ours, plain = np.min(turns, 0)
    print_figure("A loop that is not compiled, of NumPy's time", ours / plain, "x", most=UNCOMPILED)


def report_threads(disagreements: list[str]) -> None:
    if not importlib.util.find_spec("numba"):
        return
    import prange_ports

    rows, speeds = [], []
    for name, make in LARGE.items():
        arguments, fused = make(), gn.fuse(getattr(loops, name), device="cpu")
        given = partial(lambda kept, _: kept, arguments)
        _, ours, result = first_and_best(fused, given)
        with gn.options(cpu_threads=1):
            alone, serial = timed(fused, arguments)
        _, theirs, expected = first_and_best(getattr(prange_ports, name), given)
        if not (np.array_equal(result, serial) and np.allclose(result, expected, rtol=1e-7)):
            disagreements.append(name)
        speeds.append(theirs / ours)
        rows.append([f"`{name}`", *map(milliseconds, (alone, ours, theirs))])
    print_table(["Loop (times in ms)", "One thread", "All cores", "Numba's `prange`"], rows)
    print_figure("Speed, of `prange`'s", statistics.geometric_mean(speeds), "x", least=LEVEL)


def _on_gpu(
    function: Callable[..., Any], arguments: tuple[Any, ...], put: Callable[[Any], Any]
) -> tuple[float, Any]:
    calls = []
    for _ in range(TURNS):
        given = tuple(put(x) if isinstance(x, np.ndarray) else x for x in arguments)
        calls.append(timed(function, given))
    return min(seconds for seconds, _ in calls), calls[-1][1]


def report_gpu(disagreements: list[str]) -> None:
    """The arrays are on the GPU before and after."""
    if not all(map(importlib.util.find_spec, ("cupy", "jax"))):
        return
    import gpu_ports

    groups = {
        "a kernel by hand": (LARGE, BY_HAND),
        "JAX or CuPy": (
            {name: partial(x[1], True) for name, x in loops.ARRAY_STEPS.items()},
            LEVEL,
        ),
    }
    for peer, (makers, target) in groups.items():
        rows, speeds = [], []
        for name, make in makers.items():
            arguments, function = make(), getattr(loops, name)
            # An array among its arguments keeps the result on the GPU.
            fused = gn.fuse(lambda _, function, *given: function(*given))
            ours, result = _on_gpu(fused, (np.ones(1), function, *arguments), gn.to_device)
            found = [_on_gpu(port, arguments, put) for port, put in gpu_ports.PORTS[name]]
            theirs = min(seconds for seconds, _ in found)
            if not all(np.allclose(gn.to_host(result), gn.to_host(x), rtol=1e-7) for _, x in found):
                disagreements.append(name)
            speeds.append(theirs / ours)
            rows.append([f"`{name}`", *map(milliseconds, (ours, theirs))])
        print_table(["Loop (times in ms)", "gpunum", "Port"], rows)
        print_figure(f"Speed, of that of {peer}", statistics.geometric_mean(speeds), "x", target)
