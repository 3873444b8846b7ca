"""The figures that each need a fresh process: peak memory, and the time of a first call."""

import ctypes
import os
import resource
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import formulas
import numpy as np
from figures import print_figure

import gpunum as gn
from gpunum._cli.demo import relaxation

MEMORY_TARGET = 256  # MiB
FIRST_CALL_TARGET = 1  # s


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def extra_host_bytes(device: str, side: int, points: int) -> int:
    matrix = np.ones((side, side), ">f4")[::-1]  # swapped and reversed, which tempts a copy
    x = np.linspace(0, 1, points)
    calls = [  # by rising size of the result
        lambda: gn.min(matrix),
        lambda: gn.var(matrix, axis=0),
        lambda: gn.matvec(matrix.T, matrix[0], dtype=np.float64),
        lambda: gn.fuse(formulas.density)(np, x, x),
        lambda: gn.polyval(matrix[0, :33], matrix),
    ]
    before = peak_bytes()
    extra = 0
    with gn.options(device=device):
        for call in calls:
            result_bytes = call().nbytes
            extra = max(extra, peak_bytes() - before - result_bytes)
    return extra


def host_memory(device: str) -> float:
    """The most that any of some large calls takes beyond its result."""
    extra_host_bytes(device, 1 << 8, 1000)  # starting CUDA and compiling are not counted
    return extra_host_bytes(device, 1 << 14, formulas.POINTS) / 2**20


def free_device_bytes() -> int:
    driver = ctypes.CDLL("libcuda.so.1")
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    if driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)):
        raise RuntimeError("the driver did not say how much memory is free")
    return free.value


def device_memory(device: str) -> float:
    """The pool keeps all that it has ever taken, so what it holds afterwards is the peak."""
    gn.devices()
    before = free_device_bytes()
    x = gn.to_device(np.linspace(0, 1, formulas.POINTS), device=device)
    gn.fuse(formulas.density)(np, x, x)
    return (before - free_device_bytes()) / 2**20


def first_call(device: str) -> float:
    a, c = (gn.to_device(each, device=device) for each in relaxation.operands(8192))
    return timeit.timeit(lambda: gn.fuse(relaxation.relax)(a, c), number=1)


def _first(call: Callable[[Any], Any], device: str) -> float:
    x = gn.to_device(np.linspace(1, 2, 1 << 20), device=device)
    return timeit.timeit(lambda: call(x), number=1)


def first_sum(device: str) -> float:
    return _first(gn.sum, device)


def first_standardising(device: str) -> float:
    return _first(gn.fuse(lambda x: (x - x.mean()) / x.std()), device)


def first_integral(device: str) -> float:
    return _first(lambda _: gn.integrate(lambda x: np.exp(-x * x), 0, 1, device=device), device)


def first_rounds(device: str) -> float:
    def rounds(x: Any) -> Any:
        for _ in range(1000):
            x = np.sin(x) ** 1.1 + 0.5
        return x

    return _first(gn.fuse(rounds), device)


def first_longest(device: str) -> float:
    """Nearly as many operations as a function may have, with no loop to be found in them."""
    steps = [np.add, np.multiply, np.arctan2, np.hypot, np.divide]

    def longest(x: Any) -> Any:
        y = x
        for choice in np.random.default_rng(0).integers(len(steps), size=49_000).tolist():
            x, y = steps[choice](x, y), x
        return x

    return _first(lambda x: gn.fuse(longest)(x[:1000]), device)


def import_share() -> float:
    """gpunum's import time as a percentage of NumPy's, each the least of several processes'."""
    script = (
        "from time import time; start = time(); import numpy; between = time(); import gpunum; "
        "print(between - start, time() - between)"
    )
    command = [sys.executable, "-P", "-c", script]  # the checkout must not hide an installed gpunum
    runs = [subprocess.check_output(command).split() for _ in range(5)]
    numpy, ours = np.array(runs, float).min(axis=0)
    return 100 * ours / numpy


def report(has_gpu: bool) -> None:
    print_figure("Import time, of NumPy's", import_share(), "%", most=25)
    figures = [("Extra host memory on cpu", host_memory, "cpu", MEMORY_TARGET, "MiB")]
    if has_gpu:
        figures += [
            ("Extra host memory on cuda", host_memory, "cuda", MEMORY_TARGET, "MiB"),
            ("Device memory for the density", device_memory, "cuda", MEMORY_TARGET, "MiB"),
            ("First relaxation, with an empty cache", first_call, "cuda", FIRST_CALL_TARGET, "s"),
            ("First sum", first_sum, "cuda", 0.2, "s"),
            ("First (x - x.mean()) / x.std()", first_standardising, "cuda", 0.4, "s"),
            ("First adaptive integral", first_integral, "cuda", 0.6, "s"),
            ("First 1,000 rounds of sin(x) ** 1.1 + 0.5", first_rounds, "cuda", 5, "s"),
            ("First 49,000 operations at random", first_longest, "cuda", 5, "s"),
        ]
    for title, measure, device, target, unit in figures:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, measure.__name__, device]
            environment = {**os.environ, "GPUNUM_CACHE_DIR": cache}
            figure = float(subprocess.check_output(command, env=environment))
        print_figure(title, figure, unit, most=target)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
