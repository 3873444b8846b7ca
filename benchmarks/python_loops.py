"""The programs of tests/loops.py on one thread, beside NumPy and Numba on the same source. Set
OPENBLAS_NUM_THREADS=1, or their products take all cores."""

from __future__ import annotations

import importlib.util
import os
import statistics
import sys
import tempfile
import time
import types
import warnings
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
UNCOMPILED = 1.15  # of NumPy's time
TURNS = 5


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
