"""How well "auto" chooses, from 10 to 1e9 elements, and what a small call costs beside NumPy's."""

from __future__ import annotations

import math
import statistics
import time
import timeit
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import formulas
import jobs
import numpy as np
from libraries import SETTLING_SECONDS

import gpunum as gn

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

SIZES = [10, 100, 1000, 10**4, 10**5, 10**6, 10**7, 3 * 10**7, 10**8, 10**9]
SLOW_SECONDS = 0.1  # a way that takes this long, and is far behind, is not timed at larger sizes
WORTH_A_CHOICE = 5e-3


class Case(NamedTuple):
    name: str
    ours: Callable[..., Any]
    numpy: Callable[..., Any] | None
    operands: Callable[[Any], tuple[Any, ...]] = lambda x: (x,)
    """From a flat array of float32 of the size."""
    largest: int = SIZES[-1]


def _square(dtype: str, x: Any) -> tuple[Any, Any]:
    side = math.isqrt(x.size)
    numbers = x.view(dtype)
    return numbers[: side * side].reshape(side, side), numbers[:side]


def _reduction(name: str) -> Case:
    return Case(name, getattr(gn, name), getattr(np, name))


def _polynomial(degree: int, largest: int) -> Case:
    p = np.linspace(1, 0, degree + 1, dtype="f4")
    return Case(f"polyval, degree {degree}", gn.polyval, np.polyval, lambda x: (p, x), largest)


def _formula(name: str, formula: Callable[..., Any], **how: Any) -> Case:
    plain = partial(formula, np)
    return Case(name, gn.fuse(plain, retrace=False), plain, **how)


def _integrals(k: Any, device: str | None = None) -> Any:
    return gn.integrate(lambda x, k: np.exp(-x) * np.cos(k * x), 0, 5, k, device=device).value


def _slices(x: Any, device: str | None = None) -> Any:
    return gn.integrate(
        lambda x: 4 / (1 + x * x), 0, 1, method="left", n=x.size, device=device
    ).value


CASES = [
    *map(_reduction, ["sum", "prod", "min", "argmin", "var", "nanmean", "count_nonzero"]),
    Case(
        "sum, axis 0",
        partial(gn.sum, axis=0),
        partial(np.sum, axis=0),
        lambda x: _square("f4", x)[:1],
    ),
    Case("matvec float32", gn.matvec, np.matmul, partial(_square, "f4")),
    Case("matvec int32", gn.matvec, np.matmul, partial(_square, "i4")),
    _polynomial(3, 10**9),
    _polynomial(32, 10**9),
    _polynomial(1000, 10**8),
    _formula("wave, float32", formulas.wave),
    _formula("wave, float64", formulas.wave, operands=lambda x: (x.astype("f8"),), largest=10**8),
    _formula("density", formulas.density, operands=lambda x: (x[: math.isqrt(x.size)],) * 2),
    Case("adaptive integrals", _integrals, None, largest=10**5),
    Case("fixed rule", _slices, None),
]


def _seconds(call: Callable[[], Any]) -> float:
    call()
    once = timeit.timeit(call, number=1)
    if once > SLOW_SECONDS:
        return once
    number = math.ceil(3e-4 / once)
    return (
        statistics.median(timeit.repeat(call, number=number, repeat=3 if once > 0.02 else 7))
        / number
    )


def _times(case: Case, x: Any, ways: set[str]) -> tuple[dict[str, float], str]:
    """Each way's seconds, and the one that "auto" takes. Hopeless ways are dropped from `ways`."""
    operands = case.operands(x)
    with gn.profile() as report:
        case.ours(*operands)
    chosen = report.calls[-1].device.partition(":")[0]
    calls = {way: partial(case.ours, *operands, device=way) for way in ways - {"numpy", chosen}}
    calls[chosen] = partial(case.ours, *operands)
    if case.numpy and "numpy" in ways:
        calls["numpy"] = partial(case.numpy, *operands)
    times = {way: _seconds(call) for way, call in calls.items()}
    if case.numpy is np.matmul:
        time.sleep(SETTLING_SECONDS)
    ways -= {way for way, each in times.items() if each > max(SLOW_SECONDS / 5, 4 * times[chosen])}
    return times, chosen


def _worst(figures: dict[int, float], fits: Callable[[float], bool], form: str) -> str:
    if not figures:
        return ""
    size = max(figures, key=figures.__getitem__)
    return f"{form.format(figures[size])} at {size:.0e}" + " (missed)" * (not fits(figures[size]))


def report(has_gpu: bool, details: Path) -> None:
    everything = np.resize(jobs.numbers("float32"), SIZES[-1])
    lines = []
    print(
        "| Job | On the GPU from | Worst against the better back end | Worst against NumPy + 1 us |"
    )
    print("| :-- | --: | --: | --: |")
    for case in CASES:
        ways = {"numpy", "cpu", *["cuda"] * has_gpu}
        regret, lag, on_gpu = {}, {}, []
        for size in (size for size in SIZES if size <= case.largest):
            times, chosen = _times(case, everything[:size], ways)
            lines.append(f"{case.name}\t{size}\t{chosen}\t{times}\n")
            on_gpu += [f"{size:.0e}"] * (chosen == "cuda")
            if "numpy" in times:
                lag[size] = times[chosen] / (times.pop("numpy") + 1e-6)
            if times.get("cpu", math.inf) > WORTH_A_CHOICE:
                regret[size] = times[chosen] / min(times.values())
        allowed = 1 / 0.85 if case.name == "matvec float32" else 1
        cells = [
            on_gpu[0] if on_gpu else "never",
            _worst(regret, lambda ratio: ratio <= 1.15, "{:.2f}x"),
            _worst(lag, lambda ratio, allowed=allowed: ratio <= allowed, "{:.2f}x"),
        ]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
    details.write_text("".join(lines))
