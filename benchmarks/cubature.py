"""`integrate_nd` on Genz's families, on narrow peaks, on a batch, and on very many points."""

from __future__ import annotations

import importlib
import importlib.util
import statistics
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.integrate
from figures import print_figure

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable

sys.path.append(str(Path(__file__).parents[1] / "tests"))
genz, peaks = map(importlib.import_module, ("genz", "peaks"))

SEEDS = range(100, 120)
SCIPY_SECONDS = 2  # for one integral
BATCH = 10_000
PEAKS = 1000
POINTS = 10**9


def best_time(call: Callable[[], Any], turns: int = 4) -> tuple[float, Any]:
    times = []
    for _ in range(turns):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def accuracy(device: str) -> None:
    converged, wrong = [], []
    for dimensions, rtol in genz.RTOL.items():
        for family in genz.FAMILIES:
            for seed in SEEDS:
                f, exact = genz.member(family, dimensions, seed)
                result = gn.integrate_nd(f, [(0, 1)] * dimensions, rtol=rtol, device=device)
                converged.append(result.converged)
                wrong.append(result.converged and abs(result.value / exact - 1) > 10 * rtol)
    title = f"Of {len(wrong)} Genz integrals on {device}"
    print_figure(f"{title}, converged", 100 * np.mean(converged), "%", least=85)
    print_figure(f"{title}, converged but wrong", 100 * np.mean(wrong), "%", most=1)


def narrow_peaks(device: str, most_dimensions: int) -> None:
    converged, wrong = [], []
    for case in map(peaks.case, range(PEAKS)):
        dimensions = len(case.limits)
        if dimensions <= most_dimensions:
            result = gn.integrate_nd(case.f, case.limits, device=device)
            is_off = abs(result.value / case.exact - 1) > 10 * peaks.RTOL[dimensions]
            converged += [result.converged] * (dimensions <= 3)
            wrong.append(result.converged and is_off)
    title = f"Of {len(wrong):,} integrals with narrow peaks on {device}"
    print_figure(f"{title}, converged but wrong", 100 * np.mean(wrong), "%", most=0)
    print_figure("Of those in up to three dimensions, converged", 100 * np.mean(converged), "%", 90)


def by_scipy(f: Any, dimensions: int, rtol: float, rule: str) -> float | None:
    """Its time, if it converges within the limit."""
    start = time.perf_counter()

    def timed(x: Any) -> Any:
        if time.perf_counter() - start > SCIPY_SECONDS:
            raise TimeoutError
        return f(*x.T)

    try:
        found = scipy.integrate.cubature(
            timed, [0] * dimensions, [1] * dimensions, rule=rule, rtol=rtol
        )
    except TimeoutError:
        return None
    return time.perf_counter() - start if found.status == "converged" else None


def against_cubature(devices: list[str]) -> None:
    """SciPy has its default rule in up to three dimensions, beyond which that needs gigabytes."""
    pairs: dict[str, list[tuple[float, float]]] = {each: [] for each in devices}
    for dimensions, rtol in genz.RTOL.items():
        for family in genz.FAMILIES:
            f, _ = genz.member(family, dimensions, SEEDS[0])
            theirs = by_scipy(f, dimensions, rtol, "gk21" if dimensions < 4 else "genz-malik")
            for device in devices if theirs else ():
                call = partial(gn.integrate_nd, f, [(0, 1)] * dimensions, (), rtol, device=device)
                pairs[device].append((theirs, best_time(call)[0]))
    for device, times in pairs.items():
        title = f"The {len(times)} Genz integrals that SciPy's cubature finishes, on {device}"
        in_all = sum(each[0] for each in times) / sum(each[1] for each in times)
        print_figure(f"{title}, in all", in_all, "x", least=30 if device == "cpu" else 1000)
        typical = statistics.geometric_mean(theirs / ours for theirs, ours in times)
        print_figure(f"{title}, by geometric mean", typical, "x")


def _ripple(x: Any, y: Any, k: Any) -> Any:
    return np.exp(-x * y) * np.cos(k * (x + y))


def against_dblquad(device: str, disagreements: list[str]) -> None:
    """The loop takes one in twenty."""
    k = np.linspace(0.5, 5, BATCH)
    ours, result = best_time(lambda: gn.integrate_nd(_ripple, [(0, 1)] * 2, k, device=device))
    loop = partial(scipy.integrate.dblquad, _ripple, 0, 1, 0, 1, epsabs=0, epsrel=1e-8)
    theirs, values = best_time(lambda: [loop(args=(each,))[0] for each in k[::20]], 1)
    if not np.allclose(result.value[::20], values, 1e-8, 0):
        disagreements.append("dblquad")
    print_figure(f"{BATCH:,} double integrals on {device}", 1e3 * ours, "ms")
    least = -np.inf if device == "cpu" else 1000
    print_figure("The same, against a loop of dblquad", 20 * theirs / ours, "x", least)


def _bell(xp: Any, *x: Any) -> Any:
    return xp.exp(-sum(each * each for each in x))


def against_jax(disagreements: list[str]) -> None:
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    chunks = 8

    @jax.jit
    def plain(key: Any) -> Any:
        def mean(own: Any) -> Any:
            keys = jax.random.split(own, 10)
            return _bell(
                jax.numpy, *(jax.random.uniform(k, (POINTS // chunks,)) for k in keys)
            ).mean()

        return jax.lax.map(mean, jax.random.split(key, chunks)).mean()

    theirs, value = best_time(lambda: float(plain(jax.random.key(0))), 3)
    options = {"rtol": 0, "method": "qmc", "max_evaluations": POINTS, "device": "cuda"}
    ours, result = best_time(lambda: gn.integrate_nd(partial(_bell, np), [(0, 1)] * 10, **options))
    if abs(result.value / value - 1) > 1e-3:
        disagreements.append("JAX's Monte Carlo")
    ours *= POINTS / result.evaluations
    print_figure("Quasi-Monte Carlo, 1e9 points in 10 dimensions", 1e3 * ours, "ms")
    print_figure("The same, against JAX on random points", theirs / ours, "x", least=0.98)


def report(has_gpu: bool, disagreements: list[str]) -> None:
    devices = ["cpu", "cuda"] if has_gpu else ["cpu"]
    with warnings.catch_warnings(action="ignore", category=gn.IntegrationWarning):
        for device in devices:
            accuracy(device)
            against_dblquad(device, disagreements)
        narrow_peaks(devices[-1], 6 if has_gpu else 3)  # two cores take seconds for each beyond
        against_cubature(devices)
        if has_gpu and importlib.util.find_spec("jax"):
            against_jax(disagreements)
