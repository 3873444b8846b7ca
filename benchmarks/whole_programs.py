"""The programs of tests/programs.py, from NumPy arrays to NumPy arrays, beside other libraries."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

import numpy as np
from figures import milliseconds, print_figure, print_table
from program_peers import programs, with_cupy, with_jax, with_torch

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable

Times = dict[str, float]
"""One program's seconds, by the column of its table."""

ONCE, FIRST = "`retrace=False`", "First call"
TORCH = "`torch.compile`"
OURS_ON_CPU, JAX_ON_CPU = "gpunum on the CPU", "JAX on the CPU"
BETTER = "the better of CuPy and JAX"
# Which of gpunum's times must be how many times as fast as which other. None may lose to CuPy.
TARGETS = {
    "heat": [("gpunum", "CuPy", 15), (ONCE, "JAX", 0.98)],
    "cavity": [("gpunum", "CuPy", 15), (ONCE, "JAX", 0.98)],
    "antenna": [("gpunum", "JAX", 1.3)],
    "poisson": [("gpunum", "JAX", 0.8)],
    "orbits": [("gpunum", "JAX", 0.8)],
    "mandelbrot": [("gpunum", BETTER, 1.5)],
    "kmeans": [("gpunum", BETTER, 1.5)],
    "asian_option": [("gpunum", BETTER, 1.5)],
    "condensate": [("gpunum", BETTER, 0.98)],
    "climate": [("gpunum", BETTER, 0.98)],
}
MEAN_TARGETS = {"JAX": 1, "CuPy": 6}
FIRST_CALL, MEAN_FIRST_CALL = 1.5, 0.8  # seconds, with an empty cache
# Against NumPy, on fewer than 16 cores and on more. No program may lose to it.
CPU_TARGETS = dict.fromkeys(["heat", "antenna", "poisson", "orbits"], (2, 10)) | {"cavity": (2, 3)}
MEAN_CPU_TARGET = 3
TORCH_SECONDS = 60  # to compile a program and run it three times
ELEMENT_LOOP = 5  # times NumPy's time


def arguments_of(name: str) -> tuple[Any, ...]:
    arguments = programs.PROGRAMS[name][1](True)
    if name == "asian_option":
        arguments = (gn.default_rng(0), *arguments[1:])
    return arguments


def timed(call: Callable[..., Any], arguments: Any, turns: int = 3) -> tuple[float, list[Any]]:
    """The best time, and the last results with the arguments after them."""
    times = []
    for _ in range(turns):
        fresh = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        start = time.perf_counter()
        results = call(*fresh)
        times.append(time.perf_counter() - start)
    return min(times), [*(results if isinstance(results, tuple) else [results]), *fresh]


def agree(name: str, ours: list[Any], theirs: list[Any], count: int) -> bool:
    """Conjugate gradients stop at a tolerance, and so may take a few more rounds or fewer. Each
    library has its own random numbers. On the edge of the Mandelbrot set, the last bit decides, and
    so it does on the edge of a histogram's bin."""
    if name == "mandelbrot":
        return bool(np.mean(ours[0] != theirs[0]) < 1e-3)
    tolerance = {"antenna": 1e-3, "poisson": 1e-2, "asian_option": 1e-2, "climate": 1e-4}.get(
        name, 1e-8
    )
    pairs = zip(ours[:count], theirs[:count], strict=True)
    return all(np.abs(a - b).max() <= tolerance * np.abs(b).max() for a, b in pairs)


def best_of(
    name: str, ways: list[Callable[..., Any]], turns: int, ours: list[list[Any]]
) -> tuple[float, bool]:
    """Another library's time, and whether its results agree with each of ours."""
    arguments = arguments_of(name)
    runs = [timed(way, arguments, turns) for way in ways]
    agrees = all(
        agree(name, each, theirs, len(theirs) - len(arguments))
        for _, theirs in runs
        for each in ours
    )
    return min(seconds for seconds, _ in runs), agrees


def in_child(*arguments: str, seconds: float | None = None) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, *arguments]
        environment = {**os.environ, "GPUNUM_CACHE_DIR": cache}
        printed = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True, timeout=seconds
        )
    return [float(word) for word in printed.stdout.split()]


def torch_compile(name: str, device: str) -> None:
    ours = timed(gn.fuse(programs.PROGRAMS[name][0]), arguments_of(name), 1)[1]
    seconds, agrees = best_of(name, [with_torch(name, device)], 3, [ours])
    print(seconds, int(agrees))


def torch_times(name: str, device: str) -> Times:
    """In a process of its own, since it unrolls every loop and may never finish. That, an error
    or a wrong result leaves its cell empty."""
    try:
        seconds, agrees = in_child("torch_compile", name, device, seconds=TORCH_SECONDS)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
        is_late = isinstance(error, subprocess.TimeoutExpired)
        print(f"- `{name}`, {TORCH}:", f"over {TORCH_SECONDS} s" if is_late else "an error")
        return {}
    if not agrees:
        print(f"- `{name}`, {TORCH}: another result")
    return {TORCH: seconds} if agrees else {}


def on_gpu(name: str, disagreements: list[str]) -> Times:
    function, arguments = programs.PROGRAMS[name][0], arguments_of(name)
    runs = {
        column: timed(gn.fuse(function, retrace=column != ONCE), arguments, 5)
        for column, _, _ in TARGETS[name]
    }
    times = {column: seconds for column, (seconds, _) in runs.items()}
    others = {"CuPy": ([with_cupy(name)], 2)} if find_spec("cupy") else {}
    others |= {"JAX": (with_jax(name, "gpu"), 4)} if find_spec("jax") else {}
    for other, (ways, turns) in others.items():
        times[other], agrees = best_of(name, ways, turns, [each for _, each in runs.values()])
        disagreements += [] if agrees else [f"{name} with {other}"]
    (times[FIRST],) = in_child("first_call", name)
    return times | (torch_times(name, "cuda") if find_spec("torch") else {})


def on_cpu(name: str, disagreements: list[str]) -> Times:
    function = programs.PROGRAMS[name][0]
    with gn.options(device="cpu"):
        seconds, ours = timed(gn.fuse(function), arguments_of(name), 2)
    times = {OURS_ON_CPU: seconds}

    def in_numpy(*arguments: Any) -> Any:
        if name == "asian_option":
            arguments = (np.random.default_rng(0), *arguments[1:])
        return function(*arguments)

    others = {"NumPy": ([in_numpy], 1)}
    others |= {JAX_ON_CPU: (with_jax(name, "cpu"), 2)} if find_spec("jax") else {}
    for other, (ways, turns) in others.items():
        times[other], agrees = best_of(name, ways, turns, [ours])
        disagreements += [] if agrees else [f"{name} on the CPU, with {other}"]
    return times


def table_of(times: dict[str, Times], columns: list[str]) -> list[str]:
    rows = [
        [f"`{name}`", *(milliseconds(each.get(column)) for column in columns)]
        for name, each in times.items()
    ]
    return print_table(["Program (times in ms)", *columns], rows)


def print_speeds(times: dict[str, Times], ours: str, other: str, **targets: float) -> None:
    """`targets` may be for the `mean` and for the `lowest`."""
    speeds = [each[other] / each[ours] for each in times.values() if other in each]
    for figure, of in {"mean": geometric_mean, "lowest": min}.items() if speeds else ():
        least = targets.get(figure, -np.inf)
        print_figure(f"{ours} against {other}, the {figure}", of(speeds), "x", least=least)


def report_gpu(disagreements: list[str]) -> list[str]:
    """Returns the lines of its table."""
    times = {name: on_gpu(name, disagreements) for name in TARGETS}
    lines = table_of(times, ["gpunum", ONCE, "CuPy", TORCH, "JAX", FIRST])
    for name, each in times.items():
        others = {other: each[other] for other in MEAN_TARGETS if other in each}
        others |= {BETTER: min(others.values())} if others else {}
        for ours, other, target in TARGETS[name]:
            if other in others:
                speed = others[other] / each[ours]
                print_figure(f"`{name}`, {ours} against {other}", speed, "x", least=target)
        print_figure(f"`{name}`, first call", each[FIRST], "s", most=FIRST_CALL)
    print_speeds(times, "gpunum", "JAX", mean=MEAN_TARGETS["JAX"])
    print_speeds(times, "gpunum", "CuPy", mean=MEAN_TARGETS["CuPy"], lowest=1)
    first = geometric_mean(each[FIRST] for each in times.values())
    print_figure("First call, the mean", first, "s", most=MEAN_FIRST_CALL)
    return lines


def report_cpu(disagreements: list[str]) -> list[str]:
    """Returns the lines of its table."""
    times = {name: on_cpu(name, disagreements) for name in TARGETS}
    lines = table_of(times, [OURS_ON_CPU, "NumPy", JAX_ON_CPU])
    has_many_cores = len(os.sched_getaffinity(0)) >= 16
    for name, targets in CPU_TARGETS.items():
        speed = times[name]["NumPy"] / times[name][OURS_ON_CPU]
        print_figure(f"`{name}` against NumPy", speed, "x", least=targets[has_many_cores])
    print_speeds(times, OURS_ON_CPU, "NumPy", mean=MEAN_CPU_TARGET, lowest=1)
    print_speeds(times, OURS_ON_CPU, JAX_ON_CPU, mean=0.98 if has_many_cores else -np.inf)
    return lines


def first_call(name: str) -> None:
    """CUDA has started, which takes as long with any library."""
    gn.zeros(1)
    print(timed(gn.fuse(programs.PROGRAMS[name][0]), arguments_of(name), 1)[0])


def scaling(side: str) -> None:
    heat = gn.fuse(programs.heat)
    for steps in (1000, 100_000, 1_000_000):
        seconds, _ = timed(heat, (np.ones((int(side),) * 2), 0.2, steps), 1)
        print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def cholesky(a: Any) -> None:
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


def report_loops(has_gpu: bool) -> None:
    *_, short, before, long, after = in_child("scaling", "512" if has_gpu else "32")
    print_figure("`heat`, a million steps against 100,000", long / short, "x", most=10.5)
    print_figure("The same, more memory", after - before, "MiB", most=1)
    matrix = (np.eye(300) * 300 + 1,)
    with warnings.catch_warnings(action="ignore", category=gn.PerformanceWarning):
        share = timed(gn.fuse(cholesky), matrix)[0] / timed(cholesky, matrix)[0]
    print_figure("A Cholesky by elements, in NumPy's times", share, "x", most=ELEMENT_LOOP)


if __name__ == "__main__":
    jobs = {"first_call": first_call, "scaling": scaling, "torch_compile": torch_compile}
    jobs[sys.argv[1]](*sys.argv[2:])
