"""Integrands that are complex, several at once, not traced, or inside a fused function."""

import cmath
import math

import numpy as np
import pytest
import scipy.integrate
import scipy.special
import scipy.stats
from numpy import exp, inf, pi
from places import assert_identical

import gpunum as gn

Status = gn.IntegrationStatus
K = np.array([1.0, 2.0, 30.0])
POLES = np.array([1 + 2j, 3 - 1j])


@pytest.mark.parametrize("how", [{}, {"method": "simpson", "n": 20_000}], ids=["adaptive", "fixed"])
def test_complex_integrands(place, how):
    k = K * 1j - 0.5
    result = gn.integrate(lambda x, k: exp(k * x), 0, 2, place.put(k), device=place.device, **how)
    np.testing.assert_allclose(place.fetch(result.value), np.expm1(2 * k) / k, 1e-9)
    assert result.error.dtype == np.float64


COMPLEX = {
    "no imaginary part": (lambda x: x + 0j, 0, 1, 0.5),
    "a part that cancels": (lambda x: exp(1j * x - x * x), -inf, inf, pi**0.5 * exp(-0.25)),
    "a contour": (lambda t: 1j * exp(1j * t) / (exp(1j * t) - 0.5), 0, 2 * pi, 2j * pi),
    "from the closure": (lambda x: np.sum(1 / (x - POLES)), 0, 1, np.log(1 - 1 / POLES).sum()),
    "an oscillating tail": (lambda x: exp(1j * x) / np.sqrt(x), 0, inf, (1 + 1j) * (pi / 2) ** 0.5),
}


@pytest.mark.parametrize("name", COMPLEX)
def test_one_complex_integral(device, name):
    f, a, b, exact = COMPLEX[name]
    result = gn.integrate(f, a, b, device=device)
    assert result.converged is True
    assert abs(complex(result) - exact) <= max(result.error, 1e-15) <= 1e-8 * abs(exact)


def test_a_tuple_gives_a_first_axis(place):
    def moments(x, k):
        return tuple(x**n * exp(-k * x) for n in range(6))

    result = gn.integrate(moments, 0, inf, place.put(K), device=place.device)
    n = np.arange(6)[:, None]
    np.testing.assert_allclose(place.fetch(result.value), scipy.special.factorial(n) / K ** (n + 1))
    assert place.fetch(result.converged).shape == (6, 3)


def test_each_of_a_tuple_has_its_own_tolerance_and_status(device):
    with pytest.warns(gn.IntegrationWarning, match="2 of 4"):
        result = gn.integrate(
            lambda x: (1e-30 / np.sqrt(abs(x - 0.3)), 1 / x, np.log(x - 0.5), x > 0.7),
            0,
            1,
            device=device,
        )
    assert result.status.tolist() == [0, Status.DIVERGENT, Status.NON_FINITE, 0]
    np.testing.assert_allclose(result.value[::3], [2e-30 * (0.3**0.5 + 0.7**0.5), 0.3], 1e-8)
    assert result.evaluations[0] == result.evaluations[3]


def test_each_member_has_its_own_switches(place):
    c = np.random.default_rng(0).uniform(0.1, 0.9, 70)
    knots, spike = np.linspace(-1, 1, 201), 100.0 * (np.arange(201) == 100)

    def f(x, c):
        return 1e6 * ((x > c) & (x < c + 1e-6)) + np.interp(1e3 * (x - c), knots, spike)

    result = gn.integrate(f, 0, 1, place.put(c), device=place.device)
    np.testing.assert_allclose(place.fetch(result.value), 1.001, 1e-8)


def test_second_tries_in_a_batch(place):
    k = np.array([1, 0, 2, -1])

    def f(x, k):
        return np.where(k > 0, np.sin(k * x) / x, x**50 * exp(-x - k * k))

    result = gn.integrate(f, 0, inf, place.put(k), device=place.device)
    exact = [pi / 2, float(math.factorial(50)), pi / 2, float(math.factorial(50)) / math.e]
    np.testing.assert_allclose(place.fetch(result.value), exact, 1e-8)


@pytest.mark.gpu
def test_one_that_outgrows_its_share_of_a_workspace():
    k = np.where(np.arange(23) % 9 == 1, 1500.0, 3.0)

    def teeth(x, k):
        t = k * x
        return 1 / (0.3 + np.sqrt(2 + t) % 1) + 1 / (1e-9 + (x * x - 0.3) * (x * x - 0.3))

    with gn.options(memory_limit=3 << 20):
        on_gpu = gn.integrate(teeth, 0, 900, k, device="cuda")
    on_cpu = gn.integrate(teeth, 0, 900, k, device="cpu")
    assert_identical(on_gpu.value, on_cpu.value)
    assert_identical(on_gpu.evaluations, on_cpu.evaluations)


def test_a_long_sum(device):
    k = np.arange(1.0, 1001) / 100
    result = gn.integrate(lambda x: np.sin(k * x).sum(), 0, 1, device=device)
    assert result.value == pytest.approx(np.sum((1 - np.cos(k)) / k), 1e-10)


UNTRACED = {
    "a density": (scipy.stats.norm(3).pdf, -inf, inf, 1, "with arrays"),
    "math": (lambda x: math.exp(-x) / math.sqrt(x), 0, inf, pi**0.5, "point by point"),
    "an if": (lambda x: x if x > 0.3 else 0, 0, 1, 0.455, "point by point"),
    "a division by zero": (lambda x: math.sin(x) / x, -1, 1, 1.892166140734366, "point by point"),
    "an overflow": (lambda x: x**3 / (math.exp(x) - 1), 0, inf, pi**4 / 15, "point by point"),
    "NumPy's overflow": (
        lambda x: np.array(x) ** 50 * exp(-x),
        0,
        inf,
        float(math.factorial(50)),
        "arrays",
    ),
    "no array function": (lambda x: np.max(np.array([x, 0 * x + 0.5])), 0, 1, 0.625, "point"),
    "only arrays": (lambda x: np.array(list(x)) * 2, 0, 1, 1, "with arrays"),
    "complex at times": (lambda x: cmath.sqrt(x) if x < 0 else 1, -1, 1, 1 + 2j / 3, "point"),
    "a tuple": (lambda x: (math.cos(x), 1), 0, pi / 2, [1, pi / 2], "point by point"),
    "a tail": (lambda x: scipy.special.jv(1, x), 0, inf, 1, "with arrays"),
    "quad": (lambda x: scipy.integrate.quad(math.cos, 0, x)[0], 0, pi, 2, "point by point"),
    "gpunum": (lambda x: gn.integrate(np.cos, 0, float(x)).value, 0, 1, 1 - math.cos(1), "point"),
}


@pytest.mark.parametrize("name", UNTRACED)
def test_any_python_function(name):
    f, a, b, exact, how = UNTRACED[name]
    with gn.profile() as profile:
        result = gn.integrate(f, a, b)
    assert np.all(result.converged)
    np.testing.assert_allclose(result.value, exact, 1e-8)
    assert how in profile.calls[-1].reason


@pytest.mark.parametrize(
    "how", [{}, {"method": "simpson", "n": 50_000}, {"dtype": "f4", "atol": 1e-5}], ids=str
)
def test_a_batch_of_a_function_that_is_called(how):
    b = gn.to_device([[1.0], [2.0]], device="cpu")
    result = gn.integrate(lambda x, k, name: math.cos(k * x) * len(name), 0, b, (K, "ab"), **how)
    np.testing.assert_allclose(gn.to_host(result.value), 2 * np.sin(K * [[1], [2]]) / K, 1e-4)


def test_a_function_that_is_called_keeps_its_errors_and_statuses():
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        gn.integrate(math.sqrt, -1, 1)
    with pytest.raises(KeyError):
        gn.integrate(lambda x: {}[float(x)], 0, 1)
    with pytest.warns(gn.IntegrationWarning):
        assert gn.integrate(lambda x: 1 / float(x), -1, 1).status is Status.DIVERGENT


def log_likelihood(data, rate, power):
    def density(x, rate):
        return x**power * exp(-rate * x)

    norm = gn.integrate(density, data.min(), 2 * data.max(), rate * 1.5).value
    return np.log(density(data[:, None], rate * 1.5) / norm).sum(0)


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize("rate", [K[:2], 0.7], ids=["batch", "one"])
def test_inside_a_fused_function(place, rate, retrace):
    fused = gn.fuse(log_likelihood, retrace=retrace, strict=True)
    for scale in (1, 2.0):
        data, power = np.linspace(1, 4, 50) * scale, np.array(scale + 0.5)
        own = place.put(rate * scale) if np.ndim(rate) else rate * scale
        found = fused(place.put(data), own, place.put(power), device=place.device)
        assert isinstance(found, gn.DeviceArray) == place.resident
        np.testing.assert_allclose(gn.to_host(found), log_likelihood(data, rate * scale, power))


def test_other_integrals_inside_a_fused_function(device):
    def areas(r):
        discs = gn.integrate_nd(lambda t, s: s, [(0, 2 * pi), (0, r * 2)]).value
        r += gn.integrate(math.cos, 0, r * 0 + pi / 2).value
        return discs * r

    np.testing.assert_allclose(gn.fuse(areas)(K.copy(), device=device), 4 * pi * K**2 * (K + 1))
