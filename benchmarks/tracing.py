"""What tracing costs: for one operation, and for a job that a built-in does as well."""

from __future__ import annotations

import time
import timeit
from functools import partial
from typing import TYPE_CHECKING, Any

import jobs
import numpy as np
from figures import print_figure

import gpunum as gn
from gpunum import _core

if TYPE_CHECKING:
    from collections.abc import Callable

RECORDING_TARGET = 0.5  # us
FUSED_TARGET = 1.1
RECORDED: dict[str, Callable[[Any], Any]] = {
    "x + x": lambda x: x + x,
    "x * 2.5": lambda x: x * 2.5,
    "np.exp(x)": lambda x: np.exp(x),
    "x[1:-1, 2:]": lambda x: (x[1:-1, 2:], x)[1],
}
STEPS = 1000
TURNS = 9
NEVER = 2**62


def recording_seconds(step: Callable[[Any], Any]) -> float:
    """Each run is a new trace, in which all but a slice is a new node."""
    times = []

    def steps(x: Any, step: Callable[[Any], Any]) -> None:
        x = x + 0
        started = time.clock_gettime(time.CLOCK_MONOTONIC)  # perf_counter would run the steps
        for _ in range(STEPS):
            x = step(x)
        times.append(time.clock_gettime(time.CLOCK_MONOTONIC) - started)

    cost = _core.set_compiling_cost(NEVER)  # a compiled loop would record nothing
    for _ in range(TURNS):
        for each in (step, lambda x: x):
            gn.fuse(steps)(np.ones((128, 128)), each)
    _core.set_compiling_cost(cost)
    return (min(times[::2]) - min(times[1::2])) / STEPS


def fused_share(job: Callable[..., Any], operands: list[Any], device: str) -> float:
    """Timed in turn, since the machine's speed drifts."""
    calls = [partial(each, *operands, device=device) for each in (gn.fuse(job), job)]
    fused, built_in = (gn.to_host(call()) for call in calls)
    if not np.array_equal(fused, built_in):
        raise RuntimeError("a fused job and the built-in one disagree")
    times = np.median([[timeit.timeit(each, number=1) for each in calls] for _ in range(TURNS)], 0)
    return float(times[0] / times[1])


def report(has_gpu: bool) -> None:
    for statement, step in RECORDED.items():
        figure = 1e6 * recording_seconds(step)
        print_figure(f"Recording `{statement}`", figure, "us", most=RECORDING_TARGET)
    host = jobs.numbers("float32")
    for device in ["cpu", "cuda"][: 1 + has_gpu]:
        x = host if device == "cpu" else gn.to_device(host, device=device)
        cases = {
            "sum": (lambda x, **how: gn.sum(x, **how), [x]),
            "matvec": (
                lambda a, v, **how: gn.matvec(a, v, **how),
                [x.reshape(1 << 14, -1), x[: 1 << 14]],
            ),
            "polyval": (lambda x, **how: gn.polyval(host[:33], x, **how), [x]),
        }
        for name, (job, operands) in cases.items():
            share = fused_share(job, operands, device)
            print_figure(
                f"Fused {name} on {device}, of the built-in", share, "x", most=FUSED_TARGET
            )
