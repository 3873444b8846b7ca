"""Resident reductions of 1 GiB, in every dtype and many layouts, against the GPU's read limit."""

from __future__ import annotations

import math
import multiprocessing
import statistics
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

BYTES = 1 << 30
CHECKED_ELEMENTS = 1 << 20
DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "float32",
    "int64",
    "uint64",
    "float64",
]
JOBS = ["sum", "min", "argmin", "var", "matvec"]
WIDTHS = [2, 3, 4, 7, 16, 17, 33, 64, 100, 255, 1000, 1025, 4096, 65537, 2**20, 2**24 - 1, 2**24]


class Layout(NamedTuple):
    shape: tuple[int, ...]
    """With -1 for the axis that makes up the size."""
    axis: Any
    order: str = "C"
    start: int = 0
    """Elements from an aligned address."""

    def __str__(self) -> str:
        shape = " x ".join("n" if n < 0 else str(n) for n in self.shape)
        return (
            f"{shape}, axis {self.axis}"
            + ", Fortran" * (self.order == "F")
            + ", misaligned" * self.start
        )


LAYOUTS = [
    *(Layout((-1,), 0, start=start) for start in (0, 1)),
    *(Layout((-1, width), axis) for axis in (1, 0) for width in WIDTHS),
    *(Layout((-1, width), axis, "F") for axis in (1, 0) for width in (2, 3, 17, 1000)),
    *(Layout((-1, width), axis, start=1) for axis in (1, 0) for width in (4, 64, 4096)),
    *(Layout((-1, *rest), 1) for rest in [(3, 3), (16, 16), (100, 7), (1001, 129)]),
    *(Layout((-1, *rest), (0, 2)) for rest in [(100, 7), (64, 256)]),
]


def target(dtype: str) -> float:
    return 0.6 if np.dtype(dtype).itemsize <= 2 else 0.8


def _calls(flat: Any, layouts: list[Layout]) -> Iterator[tuple[str, Layout, Any, list[Any]]]:
    """Each job's function and operands, as views of `flat`."""
    for layout in layouts:
        known = -math.prod(layout.shape)
        shape = [(flat.size - 1) // known if n < 0 else n for n in layout.shape]
        a = flat[layout.start :][: math.prod(shape)].reshape(shape, order=layout.order)
        for job in JOBS:
            if isinstance(layout.axis, tuple) and job in ("argmin", "matvec"):
                continue
            if job == "matvec":
                vector = flat[: shape[layout.axis]].copy()
                yield job, layout, gn.vecdot, [np.moveaxis(a, layout.axis, -1), vector]
            else:
                yield job, layout, partial(getattr(gn, job), axis=layout.axis), [a]


def _numbers(dtype: str, size: int) -> Any:
    scrambled = gn.fuse(lambda i: (i * 2654435761 % 1000003 % 101).astype(dtype))
    return scrambled(gn.arange(size + 1, dtype="uint32", device="cuda"))


def _disagreements(dtype: str) -> list[str]:
    """Compares each case, made smaller, with the CPU. That also fills the kernel cache."""
    smaller = [
        each._replace(shape=tuple(n if n < 9000 else 8192 + n % 16 for n in each.shape))
        for each in LAYOUTS
    ]
    differing = []
    for job, layout, function, operands in _calls(_numbers(dtype, CHECKED_ELEMENTS), smaller):
        expected = function(*map(gn.to_host, operands), device="cpu")
        if not np.array_equal(gn.to_host(function(*operands)), expected):
            differing.append(f"{job} of {dtype}, {layout}")
    return differing


def _rates(dtype: str) -> Iterator[tuple[str, Layout, float]]:
    flat = _numbers(dtype, BYTES // np.dtype(dtype).itemsize)
    for job, layout, function, operands in _calls(flat, LAYOUTS):
        moved = sum(each.nbytes for each in [*operands, function(*operands)])
        times = timeit.repeat(partial(function, *operands), number=1, repeat=7)
        yield job, layout, moved / statistics.median(times)
    gn.free_memory()


def _summary(shares: list[float], least: float) -> str:
    missed = sum(share < least for share in shares)
    return f"{statistics.median(shares):.0%}, {min(shares):.0%}, {missed}"


def report(limit: float, details: Path) -> list[str]:
    """Prints the table, and returns the cases in which the GPU and the CPU disagree."""
    with ProcessPoolExecutor(len(DTYPES), multiprocessing.get_context("spawn")) as pool:
        differing = [case for each in pool.map(_disagreements, DTYPES) for case in each]
    print(f"| Share of the limit: median, least, cases under the target | {' | '.join(JOBS)} |")
    print("| :-- |" + " --: |" * len(JOBS))
    lines = []
    for dtype in DTYPES:
        shares: dict[str, list[float]] = {job: [] for job in JOBS}
        for job, layout, rate in _rates(dtype):
            shares[job].append(rate / limit)
            lines.append(f"{dtype}\t{job}\t{layout}\t{rate / limit:.3f}\n")
        cells = [_summary(each, target(dtype)) for each in shares.values()]
        print(f"| {dtype} (target {target(dtype):.0%}) | {' | '.join(cells)} |", flush=True)
    details.write_text("".join(lines))
    return differing
