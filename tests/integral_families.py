"""Families of hard integrals on [0, 1], with closed forms. `c` is a place and `p` a strength."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erf, exprel, gamma, hyp1f1


class Family(NamedTuple):
    f: Callable
    exact: Callable
    strengths: Callable
    """From numbers between 0 and 1."""


def decades(low, high):
    return lambda u: 10 ** (low + (high - low) * u)


def powers(low, high):
    return lambda u: low + (high - low) * u


def bell(c, p):
    return p * np.sqrt(np.pi) / 2 * (erf((1 - c) / p) + erf(c / p))


def both_sides(c, p):
    return (c ** (p + 1) + (1 - c) ** (p + 1)) / (p + 1)


FAMILIES = {
    "bell": Family(lambda x, c, p: np.exp(-(((x - c) / p) ** 2)), bell, decades(-5, 0)),
    "bell on a slope": Family(
        lambda x, c, p: x + np.exp(-(((x - c) / p) ** 2)),
        lambda c, p: 0.5 + bell(c, p),
        decades(-3.5, 0),
    ),
    "lorentzian": Family(
        lambda x, c, p: p / ((x - c) ** 2 + p * p),
        lambda c, p: np.arctan((1 - c) / p) + np.arctan(c / p),
        decades(-8, 0),
    ),
    "kink": Family(
        lambda x, c, p: np.exp(-p * abs(x - c)),
        lambda c, p: c * exprel(-p * c) + (1 - c) * exprel(-p * (1 - c)),
        decades(-2, 2),
    ),
    "jump": Family(
        lambda x, c, p: np.exp(x) + np.where(x > c, p, 0),
        lambda c, p: np.e - 1 + p * (1 - c),
        decades(-8, 3),
    ),
    "inner power": Family(lambda x, c, p: abs(x - c) ** p, both_sides, powers(-0.95, 2)),
    "inner logarithm": Family(
        lambda x, c, p: p - np.log(abs(x - c)),
        lambda c, p: p + 1 - c * np.log(c) - (1 - c) * np.log1p(-c),
        decades(-2, 4),
    ),
    "powers at both ends": Family(
        lambda x, c, p: x ** (c - 1) * (1 - x) ** p,
        lambda c, p: gamma(c) * gamma(p + 1) / gamma(c + p + 1),
        powers(-0.99, 1),
    ),
    "damped power": Family(
        lambda x, c, p: (1 - x) ** p * np.exp(30 * c * (x - 1)),
        lambda c, p: hyp1f1(p + 1, p + 2, -30 * c) / (p + 1),
        powers(-0.99, 1),
    ),
    "power and logarithm": Family(
        lambda x, c, p: (1 - x) ** p * (c - np.log(1 - x)),
        lambda c, p: c / (p + 1) + 1 / (p + 1) ** 2,
        powers(-0.99, 1),
    ),
    "nearly singular": Family(
        lambda x, c, p: (1 - x + p) ** -c,
        lambda c, p: ((1 + p) ** (1 - c) - p ** (1 - c)) / (1 - c),
        decades(-12, -2),
    ),
    "oscillation": Family(
        lambda x, c, p: np.cos(p * x + c),
        lambda c, p: (np.sin(p + c) - np.sin(c)) / p,
        decades(0, 3.7),
    ),
    "chirp": Family(
        lambda x, c, p: (x - c) * np.cos(p * (x - c) ** 2),
        lambda c, p: (np.sin(p * (1 - c) ** 2) - np.sin(p * c * c)) / (2 * p),
        decades(0, 3),
    ),
}


def members(family, count, seed):
    """Places keep out of the 0.004% of the range, at each limit, that is not sampled."""
    rng = np.random.default_rng(seed)
    return rng.uniform(1e-4, 1 - 1e-4, count), family.strengths(rng.random(count))
