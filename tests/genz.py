"""Genz's six families of integrands on the unit cube, with their closed forms.

`a` sets the difficulty along each axis, and `u` the place. The sums of `a` are Genz's (1984).
"""

import itertools
import math

import mpmath
import numpy as np
from scipy.special import erf

RTOL = {2: 1e-8, 3: 1e-6, 5: 1e-4, 8: 1e-3}


def _dot(x, a):
    return sum(map(np.multiply, x, a))


def _corner_peak(a, _):
    """Its terms cancel, so they are added in more digits."""
    with mpmath.workdps(60):
        corners = itertools.product((0, 1), repeat=len(a))
        total = sum((-1) ** sum(c) / (1 + mpmath.fdot(c, a.tolist())) for c in corners)
        return float(total) / math.factorial(len(a)) / a.prod()


def _discontinuous(a, u):
    return np.prod(np.expm1(a * np.where(np.arange(len(a)) < 2, u, 1)) / a)


# For each: the sum of `a`, the integrand, and the integral.
FAMILIES = {
    "oscillatory": (
        9.0,
        lambda x, a, u: np.cos(2 * np.pi * u[0] + _dot(x, a)),
        lambda a, u: np.cos(2 * np.pi * u[0] + a.sum() / 2) * np.prod(np.sin(a / 2) / (a / 2)),
    ),
    "product peak": (
        7.25,
        lambda x, a, u: (
            1 / math.prod(k**-2 + (t - c) ** 2 for t, k, c in zip(x, a, u, strict=True))
        ),
        lambda a, u: np.prod(a * (np.arctan(a * (1 - u)) + np.arctan(a * u))),
    ),
    "corner peak": (1.85, lambda x, a, u: (1 + _dot(x, a)) ** -(len(a) + 1.0), _corner_peak),
    "Gaussian": (
        7.03,
        lambda x, a, u: np.exp(-sum((k * (t - c)) ** 2 for t, k, c in zip(x, a, u, strict=True))),
        lambda a, u: np.prod(np.sqrt(np.pi) / (2 * a) * (erf(a * (1 - u)) + erf(a * u))),
    ),
    "continuous": (
        20.4,
        lambda x, a, u: np.exp(-sum(k * abs(t - c) for t, k, c in zip(x, a, u, strict=True))),
        lambda a, u: np.prod(-(np.expm1(-a * u) + np.expm1(a * (u - 1))) / a),
    ),
    "discontinuous": (
        4.3,
        lambda x, a, u: np.where((x[0] > u[0]) | (x[1] > u[1]), 0, np.exp(_dot(x, a))),
        _discontinuous,
    ),
}


def member(family, dimensions, seed, harder=1):
    """An integrand of so many variables, and its integral."""
    difficulty, f, exact = FAMILIES[family]
    a, u = np.random.default_rng([seed, dimensions]).random((2, dimensions))
    a *= harder * difficulty / a.sum()
    return lambda *x: f(x, a, u), exact(a, u)
