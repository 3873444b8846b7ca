"""The demo's jobs. Each knows its NumPy equivalent and an independent reference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._arange import arange
from gpunum._cli.demo import editing, heat, relaxation, thermocouple
from gpunum._fuse import fuse
from gpunum._integrate import integrate
from gpunum._matvec import matvec
from gpunum._polyval import polyval
from gpunum._reduce import min as minimum

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from numpy.typing import NDArray

LARGE = 1 << 24
# A reference in extended precision is slow, so it is taken at this many evenly spread points.
CHECKED_POINTS = 1 << 16


@dataclass(frozen=True)
class Job:
    name: str
    operands: tuple[NDArray[Any], ...]
    run: Callable[..., Any]
    """Takes the operands and `device=`."""
    numpy: Callable[..., Any]
    difference: Callable[[Any], float]
    """Of a result from the reference."""
    tolerance: float = 0
    show_stages: bool = False
    mean_of: int | None = None
    """Calls that are timed together, in place of a median."""


def all_jobs(small: bool) -> Iterator[Job]:
    for degree in (30, 120):
        yield polynomial(degree, 1000)
    yield matrix_times_vector(100)
    yield minimum_of_range(1_000_000)
    yield thermocouple_table(below_zero=True, repeats=1)
    yield thermocouple_table(below_zero=False, repeats=1)
    yield relaxed_matrix(200)
    yield heat_equation(64, 100)
    yield pi_by_left_rule(2_000_000)
    yield edit_distance(300)
    if not small:
        for degree in (30, 120):
            yield polynomial(degree, LARGE)
        yield matrix_times_vector(8192)
        yield heat_equation(512, 1000)
        yield minimum_of_range(16 * LARGE)
        yield thermocouple_table(below_zero=False, repeats=LARGE // 138)


def polynomial(degree: int, points: int) -> Job:
    rng = np.random.default_rng(degree)
    p = rng.uniform(-1, 1, degree + 1).astype(np.float32)
    x = rng.uniform(-1, 1, points).astype(np.float32)
    sample = slice(None, None, max(points // CHECKED_POINTS, 1))
    wide = x[sample].astype(np.float64)
    exact = np.polyval(p[::-1], wide)
    scale = np.polyval(abs(p[::-1]), abs(wide))  # which bounds the error of Horner's rule
    return Job(
        f"float32 polynomial, degree {degree}, {points:,} points",
        (p, x),
        partial(polyval, ascending=True),
        lambda p, x: np.polyval(p[::-1], x),
        lambda result: float(np.max(abs(result[sample] - exact) / scale)),
        tolerance=degree * 2.0**-24,
    )


def matrix_times_vector(n: int) -> Job:
    x = np.arange(n, dtype=np.int32)
    matrix = np.add.outer(n * x, x)
    # The sum of (n*i + j) * j over j, in closed form, wrapped to int32 as the product is.
    sum_of_squares = (n - 1) * n * (2 * n - 1) // 6
    exact = (n * np.arange(n) * (n * (n - 1) // 2) + sum_of_squares).astype(np.int32)
    return Job(
        f"int32 matvec, {n} x {n}",
        (matrix, x),
        matvec,
        np.matmul,
        lambda result: float(np.max(abs(result.astype(np.float64) - exact))),
    )


def minimum_of_range(n: int) -> Job:
    return Job(
        f"fill 1..{n:,} and take the minimum",
        (),
        lambda device: minimum(arange(1, n + 1, dtype=np.int32, device=device)),
        lambda: np.arange(1, n + 1, dtype=np.int32).min(),
        lambda result: abs(float(result) - 1),
        show_stages=True,
    )


def thermocouple_table(below_zero: bool, repeats: int) -> Job:
    rows = (thermocouple.TABLE_CELSIUS < 0) == below_zero
    celsius = thermocouple.TABLE_CELSIUS[rows]
    expected = thermocouple.TABLE_MILLIVOLTS[rows]
    if not below_zero:
        expected = expected - thermocouple.exponential_term(celsius)
    span = f"{celsius[0]:.0f} to {celsius[-1]:.0f} C"
    return Job(
        f"NIST type K table, {span}, {repeats * len(celsius):,} points",
        (
            thermocouple.BELOW_ZERO if below_zero else thermocouple.ABOVE_ZERO,
            np.tile(celsius, repeats),
        ),
        partial(polyval, ascending=True),
        lambda p, x: np.polyval(p[::-1], x),
        lambda result: float(np.max(abs(result.reshape(repeats, -1) - expected))),
        tolerance=thermocouple.TABLE_ROUNDING,
    )


def relaxed_matrix(n: int) -> Job:
    operands = relaxation.operands(n)
    expected = relaxation.relax(*operands)
    # Only the row means differ, which NumPy adds up in float32.
    scale = abs(expected).mean(axis=1, keepdims=True)
    return Job(
        f"fused relaxation, {n} x {n}",
        operands,
        fuse(relaxation.relax, retrace=False),
        relaxation.relax,
        lambda result: float(np.max(abs(result - expected) / scale)),
        tolerance=n * 2.0**-24,
        mean_of=100,
    )


def heat_equation(n: int, steps: int) -> Job:
    expected = heat.plate(n, steps)
    return Job(
        f"fused heat equation, {n} x {n}, {steps:,} steps",
        (),
        partial(fuse(heat.plate), n, steps),
        partial(heat.plate, n, steps),
        lambda result: float(np.max(abs(result - expected))),
    )


def pi_by_left_rule(n: int) -> Job:
    def slope(x: Any) -> Any:
        return 4 / (1 + x * x)

    by_rule = partial(integrate, slope, 0, 1, method="left", n=n, dtype=np.float32)
    return Job(
        f"pi by the left rule, {n:,} float32 slices",
        (),
        lambda device: by_rule(device=device).value,
        lambda: slope(np.arange(n, dtype=np.float32) / n).mean(dtype=np.float64),
        lambda result: abs(float(result) - np.pi),
        tolerance=1e-4,
    )


def edit_distance(n: int) -> Job:
    a, b = np.random.default_rng(n).integers(4, size=(2, n))
    expected = editing.distance(a, b)
    return Job(
        f"loop over elements: edit distance, {n} x {n}",
        (a, b),
        fuse(editing.distance),
        editing.distance,
        lambda result: abs(float(result) - expected),
    )
