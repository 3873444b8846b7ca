"""The programs of tests/programs.py, from NumPy arrays to NumPy arrays, beside CuPy and JAX."""

from __future__ import annotations

import importlib
import importlib.util
import os
import resource
import subprocess
import sys
import tempfile
import time
import types
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from figures import print_figure

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable

sys.path.append(str(Path(__file__).parents[1] / "tests"))
programs = importlib.import_module("programs")

BETTER = "the better of the two"
# How many times as fast as which peer, with retracing and without.
TARGETS = {
    "heat": [(True, "CuPy", 15), (False, "JAX", 0.98)],
    "cavity": [(True, "CuPy", 15), (False, "JAX", 0.98)],
    "antenna": [(True, "JAX", 1.3)],
    "poisson": [(True, "JAX", 0.8)],
    "orbits": [(True, "JAX", 0.8)],
    "mandelbrot": [(True, BETTER, 1.5)],
    "kmeans": [(True, BETTER, 1.5)],
    "asian_option": [(True, BETTER, 1.5)],
    "condensate": [(True, BETTER, 0.98)],
    "climate": [(True, BETTER, 0.98)],
}
FIRST_CALL = 1.5  # seconds, with an empty cache
# NumPy needs minutes for the whole of some, so on the CPU all take fewer steps on the same grids.
ON_CPU = {"heat": 500, "cavity": 20, "antenna": 30, "poisson": None, "orbits": 1}
ELEMENT_LOOP = 5  # times NumPy's time


def arguments_of(name: str, last: Any = None) -> tuple[Any, ...]:
    arguments = programs.PROGRAMS[name][1](True)
    if name == "asian_option":
        arguments = (gn.default_rng(0), *arguments[1:])
    return arguments if last is None else (*arguments[:-1], last)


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


def with_cupy(function: Any) -> Callable[..., Any]:
    import cupy

    names = {**vars(programs), "np": cupy}
    if function.__name__ == "antenna":  # its source is a number on the host
        names["np"] = types.SimpleNamespace(**{**vars(cupy), "sin": np.sin})
    same = types.FunctionType(function.__code__, names, None, function.__defaults__)

    def call(*arguments: Any) -> Any:
        placed = [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]
        if function.__name__ == "asian_option":
            placed[0] = cupy.random.default_rng(0)
        results = same(*placed)
        return tuple(map(cupy.asnumpy, results if isinstance(results, tuple) else [results]))

    return call


def peers_of(name: str) -> dict[str, list[Callable[..., Any]]]:
    peers = {}
    if importlib.util.find_spec("cupy"):
        peers["CuPy"] = [with_cupy(programs.PROGRAMS[name][0])]
    if importlib.util.find_spec("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        ports = importlib.import_module("jax_ports").PORTS[name]
        peers["JAX"] = [lambda *x, port=port: tuple(map(np.asarray, port(*x))) for port in ports]
    return peers


def on_gpu(name: str, disagreements: list[str]) -> None:
    function, arguments = programs.PROGRAMS[name][0], arguments_of(name)
    ours = {
        retrace: timed(gn.fuse(function, retrace=retrace), arguments, 5)
        for retrace, _, _ in TARGETS[name]
    }
    best = {}
    for peer, ways in peers_of(name).items():
        for way in ways:
            seconds, results = timed(way, arguments, 2 if peer == "CuPy" else 4)
            best[peer] = min(seconds, best.get(peer, seconds))
            count = len(results) - len(arguments)
            if not all(agree(name, each, results, count) for _, each in ours.values()):
                disagreements.append(f"{name} with {peer}")
        print_figure(f"`{name}`, {peer}", 1e3 * best[peer], "ms")
    best |= {BETTER: min(best.values())} if best else {}
    for retrace, peer, target in TARGETS[name]:
        title = f"`{name}`" + ", retrace=False" * (not retrace)
        print_figure(title, 1e3 * ours[retrace][0], "ms")
        if peer in best:
            print_figure(
                f"{title}, against {peer}", best[peer] / ours[retrace][0], "x", least=target
            )


def on_cpu(name: str, disagreements: list[str]) -> None:
    function, arguments = programs.PROGRAMS[name][0], arguments_of(name, ON_CPU[name])
    if name == "poisson":  # with a load that has no mean, it takes fewer rounds
        arguments = (arguments[0] - 0.5, 0.3)
    cores = len(os.sched_getaffinity(0))
    plain, expected = timed(function, arguments, 1)
    with gn.options(device="cpu"):
        fused, results = timed(gn.fuse(function), arguments, 2)
    if not agree(name, results, expected, len(expected) - len(arguments)):
        disagreements.append(f"{name} on the CPU")
    target = 2 if cores < 16 else 3 if name == "cavity" else 10
    print_figure(f"`{name}` on {cores} cores, against NumPy", plain / fused, "x", least=target)


def in_child(*arguments: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, *arguments]
        environment = {**os.environ, "GPUNUM_CACHE_DIR": cache}
        printed = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        )
    return [float(word) for word in printed.stdout.split()]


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


def report(has_gpu: bool, disagreements: list[str]) -> None:
    for name in TARGETS if has_gpu else ():
        (seconds,) = in_child("first_call", name)
        print_figure(f"`{name}`, first call", seconds, "s", most=FIRST_CALL)
        on_gpu(name, disagreements)
    for name in ON_CPU:
        on_cpu(name, disagreements)
    *_, short, before, long, after = in_child("scaling", "512" if has_gpu else "32")
    print_figure("`heat`, a million steps against 100,000", long / short, "x", most=10.5)
    print_figure("The same, more memory", after - before, "MiB", most=1)
    matrix = (np.eye(300) * 300 + 1,)
    with warnings.catch_warnings(action="ignore", category=gn.PerformanceWarning):
        share = timed(gn.fuse(cholesky), matrix)[0] / timed(cholesky, matrix)[0]
    print_figure("A Cholesky by elements, in NumPy's times", share, "x", most=ELEMENT_LOOP)


if __name__ == "__main__":
    {"first_call": first_call, "scaling": scaling}[sys.argv[1]](sys.argv[2])
