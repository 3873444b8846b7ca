"""`integrate_nd`, against closed forms."""

import math

import genz
import numpy as np
import pytest
import scipy.stats
from numpy import exp, inf, pi, sqrt
from places import assert_identical

import gpunum as gn

Status = gn.IntegrationStatus
SQUARE = [(0, 1), (0, 1)]
METHODS = ["adaptive", "qmc"]


def fields(result):
    return [gn.to_host(each) for each in (*result, result.status, result.evaluations)]


@pytest.mark.parametrize("dimensions", genz.RTOL)
@pytest.mark.parametrize("family", genz.FAMILIES)
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.hardware])]
)
def test_genz(device, family, dimensions):
    for seed in range(2):
        f, exact = genz.member(family, dimensions, seed)
        result = gn.integrate_nd(f, [(0, 1)] * dimensions, device=device)
        assert result.converged
        assert abs(result.value - exact) <= 2 * result.error
        assert result.error <= genz.RTOL[dimensions] * abs(result.value)


def height(*earlier):
    return sqrt(1 - sum(x * x for x in earlier))


def depth(*earlier):
    return -height(*earlier)


KNOWN = {
    "one variable": (np.exp, [(0, 1)], math.e - 1),
    "a triangle": (lambda x, y: x * y, [(0, 1), (0, lambda x: x)], 1 / 8),
    "a ball": (lambda x, y, z: 1, [(-1, 1), (depth, height), (depth, height)], 4 * pi / 3),
    "the plane": (lambda x, y: exp(-x * x - y * y), [(-inf, inf), (inf, -inf)], -pi),
    "a wedge": (lambda x, y: exp(-x - y), [(0, inf), (lambda x: x, inf)], 0.5),
    "reversed": (lambda x, y: exp(x + y), [(0, -inf), (-inf, 0)], -1),
    "heavy tails": (lambda x, y: (1 + x * x + y * y) ** -2, [(-inf, inf)] * 2, pi),
    "a singular face": (lambda x, y: 1 / sqrt(x * y), SQUARE, 4),
    "a singular corner": (lambda x, y: 1 / (1 - x * y), SQUARE, pi**2 / 6),
    "a singular centre": (lambda x, y: 1 / np.hypot(x, y), [(-1, 1)] * 2, 8 * np.arcsinh(1)),
    "undefined on a diagonal": (lambda x, y: (x * x - y * y) / (x - y), SQUARE, 1),
    "a jump beyond the nodes": (lambda x, y: 1 + (x < 1e-4) * y, SQUARE, 1 + 5e-5),
    "a small support": (lambda x, y: (abs(x - 0.3) < 1e-3) * (abs(y - 0.6) < 1e-3), SQUARE, 4e-6),
    "a simplex": (
        lambda *x: 1,
        [(0, lambda *earlier: 1 - sum(earlier))] * 4,
        1 / 24,
    ),
    "empty": (np.add, [(0, 1), (2, 2)], 0),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_integrals(device, name):
    f, limits, exact = KNOWN[name]
    with gn.profile() as profile:
        result = gn.integrate_nd(f, limits, rtol=1e-7, device=device)
    assert "traced" not in profile.calls[-1].reason
    assert result.converged is True
    assert type(result.value) is np.float64
    assert abs(result.value - exact) <= min(2 * result.error, 1e-7 * abs(exact))


def test_an_integral_that_is_zero_converges(device):
    result = gn.integrate_nd(lambda x, y: np.sin(x) * y, [(0, 2 * pi), (0, 1)], device=device)
    assert result.converged
    assert abs(result.value) < 1e-13


def test_a_hundred_dimensions(device):
    weights = 1 / np.arange(1, 101)
    result = gn.integrate_nd(
        lambda *x: exp(sum(map(np.multiply, x, weights))), [(0, 1)] * 100, device=device
    )
    assert result.converged
    assert abs(result.value - np.prod(np.expm1(weights) / weights)) < result.error


def test_the_error_of_qmc_holds():
    misses = 0
    for seed in range(200):
        f, exact = genz.member(list(genz.FAMILIES)[seed % 6], 4, seed)
        result = gn.integrate_nd(f, [(0, 1)] * 4, rtol=3e-3, atol=1e-5, method="qmc", seed=seed)
        misses += abs(result.value - exact) > result.error
    assert misses <= 4


def test_auto_changes_over_when_it_stalls(device):
    def disc(x, y, z):
        return x * x + y * y + z * z < 1

    options = {"rtol": 2e-3, "max_evaluations": 2e6, "device": device}
    with pytest.warns(gn.IntegrationWarning, match="max_evaluations"):
        stalled = gn.integrate_nd(disc, [(0, 1)] * 3, method="adaptive", **options)
    result = gn.integrate_nd(disc, [(0, 1)] * 3, **options)
    assert (stalled.status, result.status) == (Status.SUBDIVISION_LIMIT, Status.CONVERGED)
    assert max(stalled.evaluations, result.evaluations) <= 2e6
    assert abs(result.value - pi / 6) < result.error


@pytest.mark.parametrize("method", METHODS)
def test_limits_and_arguments_broadcast(place, method):
    top, k = np.array([[1], [inf], [-0.5]]), np.array([1, 2], "i2")
    result = gn.integrate_nd(
        lambda x, y, k, c: c * y * exp(-k * x),
        [(0, place.put(top)), (0, lambda x, k, c: k)],
        (place.put(k), 2.0),
        rtol=1e-5,
        method=method,
        device=place.device,
    )
    np.testing.assert_allclose(place.fetch(result.value), -k * np.expm1(-k * top), 2e-5)
    assert place.fetch(result.converged).all()


@pytest.mark.parametrize("method", METHODS)
def test_complex_numbers_and_tuples(device, method):
    def moments(x, y, k):
        return 1, x * y, exp(1j * k * x)

    k = np.array([1.0, 3.0])
    result = gn.integrate_nd(moments, SQUARE, k, rtol=1e-5, method=method, device=device)
    np.testing.assert_allclose(
        result.value, [[1, 1], [0.25] * 2, np.expm1(1j * k) / (1j * k)], 2e-5
    )
    assert result.converged.shape == (3, 2)


def kinked(x, y, c):
    """Its arithmetic is the same on every device."""
    return abs(x - c) / (1 + y * y)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "options", [{"cpu_threads": 1, "max_blocks": 2}, {"memory_limit": 1 << 19}], ids=str
)
def test_same_bits_alone_and_anywhere(device, method, options):
    c, how = (
        np.linspace(0.1, 0.9, 21),
        {"method": method, "rtol": 1e-7 if method != "qmc" else 1e-5},
    )
    expected = fields(gn.integrate_nd(kinked, SQUARE, c, **how))
    with gn.options(device=device, **options):
        for part in (slice(None), slice(20, None)):
            found = fields(gn.integrate_nd(kinked, SQUARE, c[part], **how))
            for actual, wanted in zip(found, expected, strict=True):
                assert_identical(actual, wanted[part])


def test_a_failure_spoils_no_neighbour(device):
    with pytest.warns(gn.IntegrationWarning, match="2 of 3"):
        result = gn.integrate_nd(
            lambda x, y, p: x**p, SQUARE, [1, -1, np.nan], max_evaluations=3e6, device=device
        )
    assert result.converged.tolist() == [True, False, False]
    assert result.status[2] == Status.NON_FINITE


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_batch(device, method):
    result = gn.integrate_nd(kinked, SQUARE, np.ones((0, 2)), method=method, device=device)
    assert result.value.shape == result.status.shape == (0, 2)


@pytest.mark.parametrize("method", METHODS)
def test_functions_that_cannot_be_traced(method):
    result = gn.integrate_nd(
        lambda x, y, k: k * scipy.stats.norm.pdf(x) * math.cos(0) + 0 * y,
        [(0, inf), (0, lambda x: 1 if x > -1 else math.nan)],
        [1, 2],
        rtol=1e-4,
        method=method,
    )
    np.testing.assert_allclose(result.value, [0.5, 1], 1e-4)


def test_dask():
    da = pytest.importorskip("dask.array")
    k, scale = np.arange(1.0, 6), [1.0]
    lazy = gn.integrate_nd(
        lambda x, y, k: (scale[0] * k, 1j * x),
        [(0, da.from_array(k, 2)), (0, lambda x: x * scale[0])],
        da.from_array(k, 2),
    )
    scale[0] = 7.0
    np.testing.assert_allclose(lazy.value.compute(), [k**3 / 2, 1j * k**3 / 3])


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"limits": (0, 1)}, TypeError, "pair for each variable"),
        ({"limits": []}, ValueError, "1 to 100"),
        ({"limits": [(0, 1)] * 101}, ValueError, "1 to 100"),
        ({"limits": [(0, 1)] * 11, "method": "adaptive"}, ValueError, "1 to 10"),
        ({"limits": [(0, 1)] * 3, "f": lambda x, y: x}, TypeError, "3 were given"),
        ({"limits": [(0, 1), (0, np.nan)]}, ValueError, "NaN"),
        ({"limits": [(0, 1), (0, 1j)]}, TypeError, "complex"),
        ({"method": "vegas"}, ValueError, "qmc"),
        ({"rtol": -1}, ValueError, "not negative"),
        ({"max_evaluations": 0}, ValueError, "must be from"),
        ({"max_evaluations": 99, "method": "adaptive"}, ValueError, "4,560 at least"),
        ({"f": math.hypot, "device": "cuda"}, TypeError, "only on the CPU"),
        ({"f": lambda x, y: np.ones(3) * x}, ValueError, "one number"),
    ],
)
def test_bad_input(keywords, error, words):
    with pytest.raises(error, match=words):
        gn.integrate_nd(**{"f": np.add, "limits": SQUARE, **keywords})
