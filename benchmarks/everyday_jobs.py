"""Complex numbers, scans, indexing and random numbers, each on 1 GiB."""

from __future__ import annotations

import importlib
import operator
import os
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jobs
import numpy as np
from comparison import AGREEMENT, TITLES, time_call
from figures import print_figure

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable

    from libraries import Library

GIB = 1 << 30
DOUBLES = GIB // 8
SHARE_OF_LIMIT = 80  # per cent
LEVEL = 0.98
TIMES_NUMPY = 4  # on 16 cores


class Job(NamedTuple):
    name: str
    operands: Callable[[], tuple[Any, ...]]
    plain: Callable[..., Any]
    """In NumPy's words. It takes the library's module first."""
    moved_bytes: int = 0
    """What any program must read and write. Without it, the job is compared with the peers."""
    others: dict[str, Callable[..., Any]] | None = None
    """For a library that has other words, or a faster way."""


def _doubles() -> Any:
    return jobs.numbers("float64")


def _complex() -> Any:
    return _doubles().view(np.complex128)


@cache
def _indices(below: int) -> Any:
    return np.random.default_rng(1).integers(0, below, DOUBLES)


def _cumsum(shape: tuple[int, ...], axis: int) -> Job:
    return Job(
        f"cumsum of {' x '.join(f'{n:,}' for n in shape)}, axis {axis}",
        lambda: (_doubles().reshape(shape),),
        lambda xp, x: xp.cumsum(x, axis),
        2 * GIB,
    )


def _bincount(bins: int) -> Job:
    return Job(
        f"bincount, {bins:,} bins",
        lambda: (_indices(bins),),
        lambda xp, i: xp.bincount(i, minlength=bins),
        others={"jax": lambda xp, i: xp.bincount(i, length=bins)},
    )


def _histogram(bins: int) -> Job:
    return Job(
        f"histogram, {bins:,} bins",
        lambda: (_doubles(),),
        lambda xp, x: xp.histogram(x, bins, (0, 1))[0],
        others={"torch": lambda xp, x: xp.histc(x, bins, 0, 1)},
    )


def _normal_in_jax(_: Any) -> Any:
    random = importlib.import_module("jax").random
    return random.normal(random.key(0), (DOUBLES,))


NORMAL = Job(
    "standard_normal",
    tuple,
    lambda xp: _generator(xp).standard_normal(DOUBLES),
    others={
        "torch": lambda xp: xp.randn(DOUBLES, dtype=xp.float64, device="cuda"),
        "jax": _normal_in_jax,
    },
)
COMPACTION = Job("x[m]", lambda: (_doubles(), _doubles() < 0.5), lambda _, x, m: x[m])
JOBS = [
    Job("complex sum", lambda: (_complex(),), lambda xp, z: xp.sum(z), GIB),
    Job("complex multiply", lambda: (_complex(), _complex() + 1), lambda _, z, w: z * w, 3 * GIB),
    _cumsum((DOUBLES,), 0),
    _cumsum((8192, 16384), 0),
    _cumsum((8192, 16384), 1),
    Job("random gather", lambda: (_doubles(), _indices(DOUBLES)), lambda _, x, i: x[i]),
    *(job(bins) for job in (_bincount, _histogram) for bins in (256, 65_536)),
    COMPACTION,
    NORMAL,
]


@cache
def _generator(module: Any) -> Any:
    return module.default_rng(0) if module is gn else module.random.default_rng(0)


def _call_of(job: Job, library: Library) -> Callable[[], Any]:
    if job is NORMAL and library.name == "gpunum":  # a fused function would return it to the host
        return partial(job.plain, gn)
    way = partial(
        (job.others or {}).get(library.name, job.plain),
        np if library.name == "gpunum" else library.module,
    )
    if library.name == "gpunum" or (library.name == "jax" and job is not COMPACTION):
        way = library.compile(way)  # JAX cannot compile what has no fixed shape
    return partial(way, *map(library.put, job.operands()))


def _measure(job: Job, contenders: list[Library], disagreements: list[str]) -> dict[str, float]:
    seconds, samples = {}, {}
    for library in contenders:
        seconds[library.name], sample = time_call(library, _call_of(job, library), False)
        samples[library.name] = sample.std() if job is NORMAL else sample
    tolerance = 5 * AGREEMENT if job is NORMAL else AGREEMENT
    for name, sample in samples.items():
        if not np.allclose(sample, samples["gpunum"], tolerance, 0):
            disagreements.append(f"{TITLES[name]} on {job.name}")
    return seconds


def _on_gpu(job: Job, on_gpu: list[Library], limit: float, disagreements: list[str]) -> None:
    seconds = _measure(job, on_gpu, disagreements)
    ours = seconds.pop("gpunum")
    print_figure(job.name, 1e3 * ours, "ms")
    best, theirs = min(seconds.items(), key=operator.itemgetter(1))
    least = -np.inf if job.moved_bytes else LEVEL
    print_figure(f"{job.name}, against {TITLES[best]}, the best peer", theirs / ours, "x", least)
    if job.moved_bytes:
        share = 100 * job.moved_bytes / ours / limit
        print_figure(f"{job.name}, of the memory's limit", share, "%", SHARE_OF_LIMIT)


def report(
    on_cpu: list[Library], on_gpu: list[Library], read_rate: float | None, disagreements: list[str]
) -> None:
    cores = len(os.sched_getaffinity(0))
    pair = [library for library in on_cpu if library.name in ("gpunum", "numpy")]
    for job in JOBS:
        if read_rate:
            _on_gpu(job, on_gpu, read_rate, disagreements)
        if len(pair) == 2:
            with gn.options(device="cpu"):
                seconds = _measure(job, pair, disagreements)
            times, least = seconds["numpy"] / seconds["gpunum"], TIMES_NUMPY if cores >= 16 else 1
            print_figure(f"{job.name} on {cores} cores, against NumPy", times, "x", least)
