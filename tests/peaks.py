"""Seeded integrands with one or two narrow peaks, and their closed forms."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erf

RTOL = {1: 1e-8, 2: 1e-8, 3: 1e-6, 4: 1e-4, 5: 1e-4, 6: 1e-3}

# For each: the peak, of its distances in widths; and the integral of one axis's factor from zero.
SHAPES = {
    "Gaussian": (
        lambda t: np.exp(-sum(each**2 for each in t) / 2),
        lambda t: math.sqrt(math.pi / 2) * erf(t / math.sqrt(2)),
    ),
    "Lorentzian": (lambda t: 1 / math.prod(1 + each**2 for each in t), np.arctan),
    "sech": (
        lambda t: math.prod(1 / np.cosh(each) for each in t),
        lambda t: 2 * np.arctan(np.tanh(t / 2)),
    ),
}


class Case(NamedTuple):
    name: str
    f: Callable
    limits: list
    exact: float


def case(seed):
    """The peaks lie in a range of one, or of 1 to 100 where a limit is infinite. Each has from a
    thousandth of the background's mass to as much."""
    rng = np.random.default_rng([seed, 27])
    dimensions, shape = 1 + seed % 6, list(SHAPES)[seed // 6 % 3]
    low, high = [(0, 1), (0, 1), (0, np.inf), (-np.inf, np.inf)][rng.integers(4)]
    span = 1 if high == 1 else 10 ** rng.uniform(0, 2)
    peak, primitive = SHAPES[shape]
    background, count = int(rng.integers(2)), rng.integers(1, 3)
    centres = span * (rng.random((count, dimensions)) - 0.5 * (low < 0))
    widths = span * 10 ** rng.uniform(-5, -1, count)
    masses = 10 ** rng.uniform(-3, 0, count)
    heights = [
        mass / np.prod(w * (primitive((high - c) / w) - primitive((low - c) / w)))
        for mass, c, w in zip(masses, centres, widths, strict=True)
    ]

    def f(*x):
        peaks = sum(
            height * peak([(v - c) / w for v, c in zip(x, centre, strict=True)])
            for height, centre, w in zip(heights, centres, widths, strict=True)
        )
        if not background:
            return peaks
        if high == 1:
            return peaks + 0.5 + sum(x) / dimensions
        whole = (math.sqrt(math.pi) / (1 if low else 2)) ** dimensions
        return peaks + np.exp(-sum(v * v for v in x)) / whole

    name = f"{shape} in {dimensions}-D from {low} to {high}, background {background}, "
    name += f"widths {widths / span}"
    return Case(name, f, [(low, high)] * dimensions, background + masses.sum())
