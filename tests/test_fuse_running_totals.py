"""A running total of a loop's arrays, or samples of them, must not keep them all."""

import sys

import numpy as np
import pytest
from formulas import forget_programs, passes
from oracle import check_program
from test_programs_random import check_seed, seeds

from gpunum import _compile
from gpunum._compile.schedule import schedule

STEPS = 40


def intensity(u):
    before, total = np.zeros_like(u), np.zeros_like(u)
    for _ in range(STEPS):
        before[1:-1] = 0.5 * (u[2:] + u[:-2]) - before[1:-1]
        u, before = before, u
        total += u * u
    return total


def peak(u):
    highest = np.zeros_like(u)
    for _ in range(STEPS):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        highest = np.maximum(highest, u)
    return highest


def energies(u):
    each = []
    for _ in range(STEPS):
        u = 0.5 * (np.roll(u, 1) + np.roll(u, -1))
        each.append(np.sum(u * u))
    return each


def snapshots(u):
    each = []
    for _ in range(STEPS):
        u = 0.5 * (np.roll(u, 1) + np.roll(u, -1))
        each.append(u[::100].copy())
    return each


def probes(u):
    seen = np.zeros((STEPS, 5))
    for t in range(STEPS):
        u = 0.5 * (np.roll(u, 1) + np.roll(u, -1))
        seen[t] = u[:5]
    return seen


def series(u):
    return sum(np.cumsum(u + k) / k for k in range(1, STEPS))


PROGRAMS = [intensity, peak, energies, snapshots, probes, series]


@pytest.mark.parametrize("function", PROGRAMS)
def test_large_arrays_are_not_all_kept(function):
    u = np.zeros(1 << 22)
    assert passes(function, u)[1] <= 9 * u.nbytes


@pytest.fixture
def in_order(monkeypatch):
    """Small programs get the schedule that is otherwise for large ones."""
    monkeypatch.setattr(_compile, "schedule", lambda nodes, **_: schedule(nodes, keeps_order=True))
    monkeypatch.setattr(sys.modules[schedule.__module__], "LONGEST_DELAY", 1)
    forget_programs()
    yield
    forget_programs()


@pytest.mark.usefixtures("in_order")
@pytest.mark.parametrize("function", PROGRAMS)
def test_the_answer_is_numpys(place, function):
    check_program(place, function, lambda: (np.random.default_rng(0).random(3000),))


@pytest.mark.usefixtures("in_order")
def test_random_programs(place):
    for seed in seeds(place, 0):
        check_seed(place, seed)
