"""What real programs meet: other libraries' arrays, little memory, much data, and Ctrl-C."""

from __future__ import annotations

import signal
import statistics
import time
import timeit
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import footprint
import formulas
import jobs
import numpy as np
from figures import print_figure

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable

    from libraries import Library

ROW = np.linspace(0, 1, 1 << 20)
ENDLESS: list[Callable[[], Any]] = [
    lambda: gn.var(np.broadcast_to(ROW, (1 << 30, ROW.size))),
    lambda: gn.polyval(ROW, np.broadcast_to(ROW, (100, ROW.size))),
    lambda: gn.fuse(lambda x: np.sin(x[:, None, None] * x[:, None] + x).sum())(ROW),
    lambda: gn.fuse(lambda x: np.sin(x[:, None, None] * x[:, None] + x).sum())(gn.to_device(ROW)),
    lambda: gn.integrate(np.sin, 0, 1, method="left", n=1 << 50),
    lambda: gn.integrate(lambda x, k: np.sin(k * x), 0, 1, 1e9 + ROW, limit=20_000),
]


def _rebinding(run: Any) -> None:
    while True:
        run.u = run.u + 1


def _waving(run: Any) -> None:
    while True:
        run.u += np.sin(run.u)


def _diffusing(run: Any) -> None:
    while True:
        run.u[1:-1] += 0.1 * (run.u[2:] - 2 * run.u[1:-1] + run.u[:-2])
        run.total = run.u.sum()


def _seconds(call: Callable[[], Any], repeat: int) -> float:
    call()
    return statistics.median(timeit.repeat(call, number=1, repeat=repeat))


def _seconds_to_stop(call: Callable[[], Any], after: float) -> float:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.perf_counter() + after
    signal.setitimer(signal.ITIMER_REAL, after)
    try:
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - due
    raise RuntimeError("a call that should be endless has ended")


def stopping(device: str) -> None:
    waits = []
    with gn.options(device=device):
        for call in ENDLESS:
            _seconds_to_stop(call, 0.1)  # compiles
            waits += [_seconds_to_stop(call, after) for after in (0.13, 0.25)]
    print_figure(f"Longest wait after Ctrl-C on {device}", max(waits), "s", most=0.2)


def stopping_loops(device: str) -> None:
    """They must first finish the steps that they have taken."""
    waits = []
    for loop in (_rebinding, _waving, _diffusing):
        for size in (1000, 100_000, 10_000_000):
            call = partial(gn.fuse(loop), SimpleNamespace(u=np.ones(size)), device=device)
            _seconds_to_stop(call, 0.3 if device == "cpu" else 2)  # compiles
            waits += [_seconds_to_stop(call, after) for after in (0.13, 0.25, 0.6)]
    print_figure(f"Longest wait after Ctrl-C in a loop on {device}", max(waits), "s", most=0.3)


def borrowing(peers: list[Library]) -> None:
    x = jobs.numbers("float32")[:1000]
    ours = _seconds(partial(gn.min, gn.to_device(x, device="cuda")), 2000)
    for peer in peers:
        if peer.name in ("cupy", "torch"):
            extra = _seconds(partial(gn.min, peer.put(x)), 2000) - ours
            print_figure(f"Added to a call by a {peer.name} array", 1e6 * extra, "us", most=10)


def streaming() -> None:
    x = jobs.numbers("float32")
    wave = gn.fuse(partial(formulas.wave, np))
    shares = []
    for job in (gn.min, partial(wave, out=np.empty_like(x))):
        call = partial(job, x, device="cuda")
        free, limited = [], []
        for _ in range(4):  # in turn, as the host's load drifts
            free.append(_seconds(call, 2))
            with gn.options(memory_limit=256 << 20):
                limited.append(_seconds(call, 2))
        shares.append(statistics.median(free) / statistics.median(limited))
    print_figure("Speed under a 256 MiB memory_limit", 100 * min(shares), "%", least=90)


def scaling() -> None:
    large = np.tile(jobs.numbers("float32"), 4)
    small = large[: large.size // 10]
    with gn.options(device="cuda", memory_limit=small.nbytes // 20):
        brief = _seconds(partial(gn.var, small), 5)
        before = footprint.resident_bytes(), footprint.free_device_bytes()
        long = _seconds(partial(gn.var, large), 3)
    grown = footprint.resident_bytes() - before[0] + before[1] - footprint.free_device_bytes()
    print_figure("Time for ten times the data, streamed", long / brief, "x", most=11)
    print_figure("More host and device memory for it", grown / 2**20, "MiB", most=1)


def report(on_gpu: list[Library]) -> None:
    stopping("cpu")
    stopping_loops("cpu")
    if on_gpu:
        stopping("cuda")
        stopping_loops("cuda")
        borrowing(on_gpu)
        streaming()
        scaling()
