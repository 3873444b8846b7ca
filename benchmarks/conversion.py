"""What converting a function costs: in Python that touches no array, in a small call, and where the
arrays are not plain arguments."""

from __future__ import annotations

import inspect
import math
import time
import timeit
import types
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.optimize
from figures import print_figure

import gpunum as gn
from gpunum._convert.syntax import convert

if TYPE_CHECKING:
    from collections.abc import Callable

PLAIN_TARGET = 1.5
CONVERTING_TARGET = 20  # ms for 200 lines
SMALL_SHARE, SMALL_MARGIN = 1.5, 10  # of NumPy's time, and us
CAPTURED_TARGET = 1.2
SIDE = 1024
TURNS = 7


def arithmetic(n: int) -> int:
    total = 0
    for i in range(n):
        total += i * i % 7
    return total


def counting(n: int) -> dict[int, int]:
    counts = {}
    for i in range(n):
        counts[i % 1000] = counts.get(i % 1000, 0) + 1
    return counts


def text(n: int) -> int:
    return len(" ".join(f"{i}:{str(i).upper()}" for i in range(n)).split())


def pendulum(n: int, dt: float = 0.01) -> float:
    angle, speed = 1.0, 0.0
    for _ in range(n):
        speed -= math.sin(angle) * dt
        angle += speed * dt
    return angle


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


class Point:
    def __init__(self, x: float, y: float) -> None:
        self.x, self.y = x, y

    def plus(self, other: Point) -> Point:
        return Point(self.x + other.x, self.y + other.y)


def objects(n: int) -> float:
    point, stride = Point(0, 0), Point(1, 2)
    for _ in range(n):
        point = point.plus(stride)
    return point.x


class Filter:
    def __init__(self) -> None:
        self.level, self.history = np.zeros(10), [0.0] * 100_000

    def step(self, x: Any) -> None:
        self.level = 0.5 * self.level + x
        self.history.append(self.level.sum())


def curvature(a: Any) -> Any:
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a


def separate(c: Any) -> Any:
    for _ in range(100):
        c += 0.01 * curvature(c * c * c - c - curvature(c))
    return c


def noise() -> Any:
    return 0.1 * np.random.default_rng(1).standard_normal((SIDE, SIDE))


def neighbours(p: Any) -> Any:
    return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]


def diffuse(p: Any) -> Any:
    for _ in range(300):
        p[1:-1, 1:-1] += 0.2 * (neighbours(p) - 4 * p[1:-1, 1:-1])
    return p


def diffuse_plate(plate: Any) -> Any:
    for _ in range(300):
        plate.inner += 0.2 * (neighbours(plate.padded) - 4 * plate.inner)
    return plate.padded


def react(x: Any, backend: Any = None) -> Any:
    state = (backend or np).zeros((2 * SIDE, SIDE))
    for _ in range(200):
        fast, slow = backend.split(state, 2) if backend else (state[:SIDE], state[SIDE:])
        fast += 0.1 * ((backend or np).exp(-x * slow) - fast)
        slow += 0.01 * (fast - slow)
    return state


def best_of(*calls: Callable[[], object], number: int = 1) -> list[float]:
    """Timed in turn, since the machine's speed drifts."""
    times = [[timeit.timeit(each, number=number) for each in calls] for _ in range(TURNS)]
    return [float(each) / number for each in np.min(times, 0)]


def report_captured(disagreements: list[str]) -> None:
    fuse = gn.fuse
    drawn, passed = fuse(lambda: separate(noise())), fuse(separate)
    stored, sliced, reacting = fuse(diffuse_plate), fuse(diffuse), fuse(react)
    field = np.random.default_rng(0).random((SIDE + 2, SIDE + 2))
    backend = types.SimpleNamespace(zeros=np.zeros, exp=np.exp, split=np.split)

    def on_plate() -> Any:
        padded = field.copy()
        return stored(types.SimpleNamespace(padded=padded, inner=padded[1:-1, 1:-1]))

    pairs = {
        "From a random start": (drawn, lambda: passed(noise())),
        "With a stored view": (on_plate, lambda: sliced(field.copy())),
        "Through a back end": tuple(partial(reacting, field[2:, 2:], x) for x in (backend, None)),
    }
    with gn.options(device="cuda"):
        for name, calls in pairs.items():
            if not np.array_equal(*(call() for call in calls)):
                disagreements.append(name)
            captured, plain = best_of(*calls)
            print_figure(f"{name}, of plain arguments", captured / plain, "x", most=CAPTURED_TARGET)


def report(has_gpu: bool, disagreements: list[str]) -> None:
    for function in (arithmetic, counting, text, pendulum, fibonacci, objects):
        size = 22 if function is fibonacci else 50_000
        calls = partial(gn.fuse(function), size), partial(function, size)
        if calls[0]() != calls[1]():
            disagreements.append(function.__name__)
        converted, plain = best_of(*calls)
        print_figure(f"Python's {function.__name__}", converted / plain, "x", most=PLAIN_TARGET)

    function = scipy.optimize._optimize._minimize_neldermead
    started = time.perf_counter()
    convert(function)
    seconds = (time.perf_counter() - started) * 200 / len(inspect.getsourcelines(function)[0])
    print_figure("Converting 200 lines of SciPy's", 1e3 * seconds, "ms", most=CONVERTING_TARGET)

    few, more = np.ones(10), np.ones(1000)
    small: dict[str, tuple[Any, ...]] = {
        "`x + 1`": (lambda x: x + 1, few),
        "`x - x.mean()` of 1,000": (lambda x: x - x.mean(), more),
        "`x @ x`": (lambda x: x @ x, few),
        "A method that appends to 100,000 items": (Filter.step, Filter(), few),
    }
    for name, (function, *arguments) in small.items():
        calls = partial(gn.fuse(function), *arguments), partial(function, *arguments)
        fused, plain = (1e6 * each for each in best_of(*calls, number=1000))
        print_figure(name, fused, "us", most=round(SMALL_SHARE * plain + SMALL_MARGIN, 1))
    if has_gpu:
        report_captured(disagreements)
