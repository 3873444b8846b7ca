"""Adaptive integrals are right or flagged, against published values and closed forms."""

import math
import warnings

import numpy as np
import pytest
import scipy.special
from integral_families import FAMILIES, members
from numpy import cos, exp, inf, log, pi, sin, sqrt
from published_integrals import CONVERGENT

import gpunum as gn

Status = gn.IntegrationStatus


def quietly(*arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gn.IntegrationWarning)
        return gn.integrate(*arguments, **keywords)


@pytest.mark.parametrize("name", CONVERGENT)
def test_published_integrals(device, name):
    f, a, b, exact = CONVERGENT[name]
    result = quietly(f, a, b, rtol=1e-10, device=device)
    assert result.converged
    assert abs(result.value - exact) <= 1e-10 * abs(exact)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_converged_result_is_within_its_error(device, name):
    family = FAMILIES[name]
    c, p = members(family, 300, seed=7)
    exact = family.exact(c, p)
    for rtol in (1e-6, 1e-10):
        result = quietly(family.f, 0, 1, (c, p), rtol=rtol, device=device)
        allowed = np.maximum(result.error, 10 * rtol * abs(exact))
        assert not np.any(result.converged & ~(abs(result.value - exact) <= allowed))
        assert result.converged.mean() > (0.95 if rtol == 1e-6 else 0.75)


KNOTS = np.linspace(0, 1, 5001)
SPIKE = np.where(np.arange(5001) == 1234, 1001, 1)
HARD = {
    # A factor overflows where nothing is left.
    "a moment": (lambda z: exp(0.2 * z) * exp(-z * z / 2), -inf, inf, sqrt(2 * pi) * exp(0.02)),
    "a factorial": (lambda x: x**50 * exp(-x), 0, inf, math.factorial(50)),
    "a heat capacity": (lambda x: x**4 * exp(x) / np.expm1(x) ** 2, 0, inf, 4 * pi**4 / 15),
    "a logistic density": (lambda x: exp(x) / (1 + exp(x)) ** 2, -1e5, 1e5, 1),
    # Other scales.
    "a layer on a background": (lambda x: exp(-x) + 1e6 * exp(-1e6 * x), 0, inf, 2),
    "three layers": (lambda x: sum(k * exp(-k * x) for k in (1, 1e20, 1e90)), 0, inf, 3),
    "a layer that starts at zero": (lambda x: 1 + 1e30 * x * exp(-1e15 * x), 0, 1, 2),
    "a layer at the upper limit": (lambda x: 1 + 1e6 * exp(1e6 * (x - 1)), 0, 1, 2),
    "a steep layer": (lambda x: 1 + 1e20 / (1 + (1e20 * x) ** 4), 0, 1, 1 + pi / sqrt(8)),
    "a vast range": (lambda x: exp(-x), 0, 1e100, 1),
    "a second scale far out": (lambda x: 1 / (1 + x * x) + 1e18 / (1e36 + x * x), 0, inf, pi),
    "a very slow decay": (lambda x: exp(-x / 1e30), 0, inf, 1e30),
    "a very slow rise": (lambda x: x**3 * exp(x / 1e40), -inf, 0, -6e160),
    "SI units": (lambda x: 1 / (1e-60 + x * x), 0, inf, pi / 2e-30),
    # Rounding errors near a limit are no layer.
    "a cosine that cancels": (lambda x: (1 - cos(x)) / x**2, 0, 1, 0.4863853762353227),
    "an exponential that cancels": (lambda x: (exp(x) - 1 - x) / x**2, 0, 9, 135.87230296647583),
    # The formula shows where.
    "a window": (lambda x: 1 + 1000 * ((x > 0.35751) & (x < 0.35861)), 0, 1, 2.1),
    "a window by abs": (lambda x: 1 + 1e5 * (abs(x - 0.357) < 1e-6), 0, 1, 1.2),
    "a window by a square": (lambda x: 1 + 1e5 * ((x - 0.357) ** 2 < 1e-12), 0, 1, 1.2),
    "a window by floor": (lambda x: 1 + 1e3 * (np.floor(2e3 * x) == 715), 0, 1, 1.5),
    "a window near a limit": (lambda x: 1 + 1e10 * ((x > 1e-9) & (x < 1.1e-9)), 0, 1, 2),
    "a window far out": (lambda x: exp(-x) + ((x > 1e4) & (x < 1e4 + 1)), 0, inf, 2),
    "a tent": (lambda x: 1 + np.maximum(0, 1e5 - 1e10 * abs(x - 0.61)), 0, 1, 2),
    "a clipped ramp": (lambda x: np.clip(1e5 * (x - 0.3), 0, 1) * (x < 0.30002), 0, 1, 1.5e-5),
    "a table": (lambda x: np.interp(x, KNOTS, SPIKE), 0, 1, 1.2),
    "a needle": (lambda x: 1 + 1e6 * exp(-((1e6 * (x - 0.357)) ** 2)), 0, 1, 1 + sqrt(pi)),
    "switches without end": (lambda x: abs(sin(x)) * exp(-x), 0, inf, 0.5 / np.tanh(pi / 2)),
    # Tails that oscillate.
    "a Bessel function": (scipy.special.j0, 0, inf, 1),
    "a fast sinc": (lambda x: sin(700 * x) / x, inf, -inf, -pi),
    "a slow sinc": (lambda x: sin(1e-4 * x) / x, -inf, 0, pi / 2),
    "a square of sinc": (lambda x: (sin(x) / x) ** 2, 0, inf, pi / 2),
    "a Fourier transform": (lambda x: cos(2 * x) / (1 + x * x), -inf, inf, pi * exp(-2)),
    "a singular start": (lambda x: cos(x) / sqrt(x), 0, inf, sqrt(pi / 2)),
    "weak damping": (lambda x: sin(x) * exp(-1e-4 * x), 0, inf, 1 / (1 + 1e-8)),
    "one side": (lambda x: np.where(x > 0, sin(x) / x, exp(x)), -inf, inf, 1 + pi / 2),
    # Others.
    "a far peak": (lambda x: exp(-((x - 300) ** 2) / 8), 0, inf, 5.013256549262001),
    "a peak that only a search finds": (
        lambda x: exp(-(((x - 0.777) / 1e-6) ** 2)),
        0,
        1,
        1e-6 * sqrt(pi),
    ),
    "a peak at zero in a wide range": (lambda x: exp(-x * x), -1e6, 2e6, sqrt(pi)),
    "a thin layer": (lambda x: exp(-x), 0, 1e30, 1),
    "a slow tail": (lambda x: x**-1.01, 1, inf, 100),
    "a law that stops at the limit": (lambda x: x**-0.99, 1e-40, 1, 100 - 100 * 10**-0.4),
    "nearly singular": (lambda x: 1 / sqrt(1 - x + 1e-10), 0, 1, 2 * sqrt(1 + 1e-10) - 2e-5),
    "singular on an edge": (lambda x: abs(x) ** -0.5, -1, 4, 6),
    "undefined on an edge": (lambda x: sin(x) / x, -1, 1, 1.892166140734366),
    "singular inside": (lambda x: abs(x - 0.3) ** -0.75, 0, 1, 4 * (0.3**0.25 + 0.7**0.25)),
    "a singularity that a rounded limit misses": (
        lambda x: sqrt(np.tan(x)),
        0,
        pi / 2,
        pi / sqrt(2),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_integrals(device, name):
    f, a, b, exact = HARD[name]
    assert gn.integrate(f, a, b, rtol=1e-9, device=device).value == pytest.approx(exact, 1e-9, 0)


@pytest.mark.parametrize(
    ("f", "a", "b"),
    [
        (sin, 0, 2 * pi),
        (cos, 0, 200 * pi),
        (lambda x: log(x) / (1 + x * x), 0, inf),
        (lambda x: 0 * x, 0, 1),
    ],
    ids=["sin", "cos", "log", "zero"],
)
def test_an_integral_that_is_zero_converges(device, f, a, b):
    result = gn.integrate(f, a, b, device=device)
    assert result.converged
    assert abs(result.value) <= 4 * result.error < 1e-10


FAILURES = {
    "1 / x": (lambda x: 1 / x, 0, 1, {}, Status.DIVERGENT),
    "a finite part": (lambda x: x**-1.5, 0, 1, {}, Status.DIVERGENT),
    "Cauchy's mean": (lambda x: x / (1 + x * x), -inf, inf, {}, Status.DIVERGENT),
    "a principal value": (lambda x: 1 / (x - 0.3), 0, 1, {}, Status.DIVERGENT),
    "an overflow to zero": (lambda x: x**6 / sqrt(1 + x**14), 0, inf, {}, Status.DIVERGENT),
    "a pole between two floats": (np.tan, 0, pi, {}, Status.ROUND_OFF),
    "an impossible tolerance": (exp, 0, 1, {"rtol": 1e-18}, Status.ROUND_OFF),
    "no number between the limits": (exp, 1, np.nextafter(1, 2), {}, Status.ROUND_OFF),
    "outside the domain": (sqrt, -1, 4, {}, Status.NON_FINITE),
    "a sum that overflows": (lambda x: 1e308, 0, 10, {}, Status.NON_FINITE),
    "few subdivisions": (lambda x: cos(3000 * x), 0, 1, {"limit": 2}, Status.SUBDIVISION_LIMIT),
    "no decay": (sin, 0, inf, {}, Status.DIVERGENT),
    "too little decay": (lambda x: sin(20 * x) * (1 + 1 / x), 1, inf, {}, Status.DIVERGENT),
    "an oscillation on a pole": (lambda x: sin(x) ** 2 / x, 1, inf, {}, Status.SUBDIVISION_LIMIT),
    "a cut far out": (lambda x: sin(x) / x * (x < 3e6), 0, inf, {}, Status.SUBDIVISION_LIMIT),
    "an overflow that matters": (lambda x: exp(x) / exp(x) / x**2, 1, inf, {}, Status.NON_FINITE),
    "nothing but overflow": (lambda x: exp(x) / exp(x), 1e3, 2e3, {}, Status.NON_FINITE),
    "a far NaN": (lambda x: exp(-x) * sqrt(2e3 - x), 0, inf, {}, Status.NON_FINITE),
    "a weak pole": (lambda x: 1 + 1e-20 * x**-1.5, 0, 1, {}, Status.DIVERGENT),
    "a search cut short": (lambda x: 0 * x, 0, 1, {"limit": 99}, Status.SUBDIVISION_LIMIT),
}


@pytest.mark.parametrize("name", FAILURES)
def test_failures_are_flagged(device, name):
    f, a, b, options, status = FAILURES[name]
    with pytest.warns(gn.IntegrationWarning, match="the integral") as caught:
        result = gn.integrate(f, a, b, device=device, **options)
    assert (result.status, result.converged, len(caught)) == (status, False, 1)
    assert np.isnan(result.value) == (status is Status.NON_FINITE)
    assert caught[0].filename == __file__


def test_an_open_edge_is_followed_while_there_is_more_to_find(device):
    result = gn.integrate(lambda x: 1 / (1 + x * x), -1, 1e16, points=[0], device=device)
    assert result.value == pytest.approx(0.75 * pi, 1e-8)


def test_the_foot_of_a_peak_is_not_excused_by_atol():
    result = gn.integrate(lambda x: exp(-(((x - 0.777) / 3e-5) ** 2)), 0, 1, atol=1e-9)
    assert result.value == pytest.approx(3e-5 * sqrt(pi), abs=1e-9)


def test_the_narrowest_peaks_that_the_manual_promises():
    c = np.random.default_rng(0).uniform(0.001, 0.999, 2000)
    for background, width in [(1, 2e-4), (0, 2e-6)]:
        peaks = gn.integrate(
            lambda x, c, b, w: b + exp((x - c) * (c - x) / (2 * w * w)),
            0,
            1,
            (c, background, width),
        )
        np.testing.assert_allclose(peaks.value, background + width * sqrt(2 * pi), 1e-8)


def test_a_layer_of_any_width_at_a_limit():
    width = np.geomspace(1e-140, 0.01, 1500)
    for mass in (1, 1e-6):
        near = gn.integrate(lambda x, w, m: cos(x) + m / w * exp(-x / w), 0, 1, (width, mass))
        far = gn.integrate(lambda x, w, m: exp(-x) + m * w * exp(-x * w), 0, inf, (width, mass))
        np.testing.assert_allclose(near.value, sin(1) + mass, 1e-8)
        np.testing.assert_allclose(far.value, 1 + mass, 1e-8)
