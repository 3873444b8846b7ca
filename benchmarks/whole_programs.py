"""The programs of tests/programs.py, from NumPy arrays to NumPy arrays, beside other libraries."""

from __future__ import annotations

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch_compile
from figures import milliseconds, print_figure, print_table
from program_peers import programs, with_cupy, with_jax
from program_runs import Outcome, agree, arguments_of, best_of, in_numpy, timed

import gpunum as gn

Times = dict[str, float]
"""One program's seconds, by the column of its table."""

FIRST = "First call"
TORCH = "`torch.compile`"
OURS_ON_CPU, JAX_ON_CPU = "gpunum on the CPU", "JAX on the CPU"
BETTER = "the better of CuPy and JAX"
# How many times as fast as which other each program must be. None may lose to CuPy.
TARGETS = {
    "heat": {"CuPy": 15, "JAX": 0.98},
    "cavity": {"CuPy": 15, "JAX": 0.98},
    "antenna": {"JAX": 1.3},
    "poisson": {"JAX": 0.98},
    "orbits": {"JAX": 0.9},
    "mandelbrot": {BETTER: 1.5},
    "kmeans": {BETTER: 1.5},
    "asian_option": {BETTER: 1.5},
    "condensate": {BETTER: 0.98},
    "climate": {BETTER: 0.98},
}
MEAN_TARGETS = {"JAX": 1.5, "CuPy": 6}
FIRST_CALL, MEAN_FIRST_CALL = 1.5, 0.8  # seconds, with an empty cache
# Against NumPy, on fewer than 16 cores and on more. No program may lose to it.
CPU_TARGETS = dict.fromkeys(["heat", "antenna", "poisson", "orbits"], (2, 10)) | {"cavity": (2, 3)}
MEAN_CPU_TARGET = 6
ELEMENT_LOOP = 5  # times NumPy's time


def in_child(*arguments: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, *arguments]
        environment = {**os.environ, "GPUNUM_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache}
        printed = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        )
    return [float(word) for word in printed.stdout.split()]


def on_gpu(name: str, disagreements: list[str]) -> Times:
    function, arguments = programs.PROGRAMS[name][0], arguments_of(name)
    seconds, ours = timed(gn.fuse(function), arguments, 5)
    times = {"gpunum": seconds}
    others = {"CuPy": ([with_cupy(name)], 2)} if find_spec("cupy") else {}
    others |= {"JAX": (with_jax(name, "gpu"), 4)} if find_spec("jax") else {}
    for other, (ways, turns) in others.items():
        times[other], agrees = best_of(name, ways, turns, ours)
        disagreements += [] if agrees else [f"{name} with {other}"]
    (times[FIRST],) = in_child("first_call", name)
    return times


def on_cpu(name: str, numpy: tuple[float, Outcome], disagreements: list[str]) -> Times:
    with gn.options(device="cpu"):
        seconds, ours = timed(gn.fuse(programs.PROGRAMS[name][0]), arguments_of(name), 2)
    times = {OURS_ON_CPU: seconds, "NumPy": numpy[0]}
    disagreements += [] if agree(name, ours, numpy[1]) else [f"{name} on the CPU, with NumPy"]
    if find_spec("jax"):
        times[JAX_ON_CPU], agrees = best_of(name, with_jax(name, "cpu"), 2, ours)
        disagreements += [] if agrees else [f"{name} on the CPU, with JAX"]
    return times


def print_times(times: dict[str, Times], columns: list[str]) -> None:
    rows = [
        [f"`{name}`", *(milliseconds(each.get(column)) for column in columns)]
        for name, each in times.items()
    ]
    print_table(["Program (times in ms)", *columns], rows)


def print_speeds(times: dict[str, Times], ours: str, other: str, **targets: float) -> None:
    """`targets` may be for the `mean` and for the `lowest`."""
    speeds = [each[other] / each[ours] for each in times.values() if other in each]
    for figure, of in {"mean": geometric_mean, "lowest": min}.items() if speeds else ():
        least = targets.get(figure, -np.inf)
        print_figure(f"{ours} against {other}, the {figure}", of(speeds), "x", least=least)


def report_gpu(disagreements: list[str]) -> None:
    times = {name: on_gpu(name, disagreements) for name in TARGETS}
    for name, seconds in torch_compile.times(TARGETS if find_spec("torch") else ()).items():
        times[name][TORCH] = seconds
    print_times(times, ["gpunum", "CuPy", TORCH, "JAX", FIRST])
    for name, each in times.items():
        others = {other: each[other] for other in MEAN_TARGETS if other in each}
        others |= {BETTER: min(others.values())} if others else {}
        for other, target in TARGETS[name].items():
            if other in others:
                speed = others[other] / each["gpunum"]
                print_figure(f"`{name}` against {other}", speed, "x", least=target)
        print_figure(f"`{name}`, first call", each[FIRST], "s", most=FIRST_CALL)
    print_speeds(times, "gpunum", "JAX", mean=MEAN_TARGETS["JAX"], lowest=0.9)
    print_speeds(times, "gpunum", "CuPy", mean=MEAN_TARGETS["CuPy"], lowest=1)
    first = geometric_mean(each[FIRST] for each in times.values())
    print_figure("First call, the mean", first, "s", most=MEAN_FIRST_CALL)


def report_cpu(disagreements: list[str]) -> None:
    # NumPy takes minutes, nearly all on one core.
    cores = len(os.sched_getaffinity(0))
    with ProcessPoolExecutor(max(cores // 4, 1), multiprocessing.get_context("spawn")) as pool:
        numpy = dict(zip(TARGETS, pool.map(in_numpy, TARGETS), strict=True))
    times = {name: on_cpu(name, numpy[name], disagreements) for name in TARGETS}
    print_times(times, [OURS_ON_CPU, "NumPy", JAX_ON_CPU])
    has_many_cores = cores >= 16
    for name, targets in CPU_TARGETS.items():
        speed = times[name]["NumPy"] / times[name][OURS_ON_CPU]
        print_figure(f"`{name}` against NumPy", speed, "x", least=targets[has_many_cores])
    print_speeds(times, OURS_ON_CPU, "NumPy", mean=MEAN_CPU_TARGET, lowest=1)
    print_speeds(times, OURS_ON_CPU, JAX_ON_CPU, mean=0.98 if has_many_cores else -np.inf)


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
    jobs = {"first_call": first_call, "scaling": scaling}
    jobs[sys.argv[1]](*sys.argv[2:])
