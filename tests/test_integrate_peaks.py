"""What lies between the samples is found through the formula, or else the result is flagged."""

import math

import numpy as np
import peaks
import pytest
import scipy.special as special
from interrupts import ctrl_c
from numpy import cos, cosh, exp, inf, log, pi, sin, sqrt, tanh, where
from places import assert_identical

import gpunum as gn

Status = gn.IntegrationStatus
UNIT, HALF_LINE, LINE = (0, 1), (0, inf), (-inf, inf)
BOHR = 5.29e-11

# Each has a mass of one, around `t = 0`.
SHAPES = {
    "Gaussian": lambda t: exp(-t * t / 2) / sqrt(2 * pi),
    "a power of two": lambda t: 2.0 ** -(t**4) * log(2) ** 0.25 / (2 * math.gamma(1.25)),
    "a quotient": lambda t: 8 / (3 * pi) * (1 + t * t) ** -3,
    "sech": lambda t: 1 / (pi * cosh(t)),
    "sech of exponentials": lambda t: 2 / (pi * (exp(t) + exp(-t))),
    "two steps": lambda t: (tanh(t + 3) - tanh(t - 3)) / 12,
    "two steps of SciPy's": lambda t: special.expit(t) * special.ndtr(50 - t) / 50,
    "Gumbel": lambda t: exp(-t - exp(-t)),
    "a cap": lambda t: 0.75 * np.maximum(0, 1 - t * t),
    "one comparison": lambda t: (t * (t + 1) < 0) * 1.0,
    "a cap by abs": lambda t: 0.375 * (1 - t * t + abs(1 - t * t)),
    "a cap by NaN": lambda t: 2 / pi * np.nan_to_num(sqrt(1 - t * t)),
    "a cap by a table": lambda t: 0.75 * np.interp(5 + t * t, [5, 6], [1, 0]),
    "complex": lambda t: 2 / pi * abs(1 / (t + 1j)) ** 4,
    "an array": lambda t: exp(-((t - np.array([-9.0, 9])) ** 2)).mean() / sqrt(pi),
    "a product": lambda t: 2 / pi / np.prod(np.ones(2) + t * t),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_peak_along_a_line(device, name):
    rng = np.random.default_rng(0)
    c, share, mass = rng.uniform(0.1, 0.9, 12), *10 ** rng.uniform(-6, -4, (2, 12))
    is_far = np.arange(12) % 2
    c *= 10 ** (is_far * rng.uniform(0, 9, 12))
    top = where(is_far, inf, 1)
    result = gn.integrate(
        lambda x, c, w, m: exp(-x) + m / w * SHAPES[name]((x - c) / w),
        0,
        top,
        (c, c * share, mass),
        device=device,
    )
    np.testing.assert_allclose(result.value, mass - np.expm1(-top), 1e-8)


def test_no_distance_lies_between_the_panels_and_the_probes():
    c = np.geomspace(1e4, 1e9, 1000)
    result = gn.integrate(
        lambda x, c: exp(-x) + exp(-(((x - c) / c * 1e5) ** 2)) / c, 0, inf, c, rtol=1e-7
    )
    np.testing.assert_allclose(result.value, 1 + sqrt(pi) * 1e-5, 1e-7)


def test_a_peak_at_a_break_point(device):
    w = np.geomspace(1e-7, 1e-2, 9)
    result = gn.integrate(
        lambda x, w: 1 + SHAPES["Gaussian"]((x - 0.3) / w) / w, 0, 1, w, points=[0.3], device=device
    )
    np.testing.assert_allclose(result.value, 2, 1e-8)


def test_rounding_at_a_break_point_is_no_peak():
    result = gn.integrate(lambda x: (1 - cos(x - 1)) / (x - 1) ** 2, 0, 2, points=[1])
    assert result.converged
    assert result.value == pytest.approx(2 * (special.sici(1)[0] + cos(1) - 1), 1e-8)


ALONG_A_LINE = {
    "multiplied out": (
        lambda x: 1 + 1e4 * exp(-1e10 * (x * x - 0.7412 * x + 0.3706**2)),
        UNIT,
        1 + sqrt(pi) / 10,
    ),
    "windows of one comparison": (lambda x: cos(x) > 1 - 1e-8, (1, 20), 6 * np.arccos(1 - 1e-8)),
    "von Mises": (lambda x: 1 + 1e5 * exp(1e10 * (cos(x - 1.2) - 1)), (0, 3), 3 + sqrt(2 * pi)),
    "far and wide": (lambda x: exp(-(((x - 1e7) / 1e6) ** 2)), LINE, 1e6 * sqrt(pi)),
    "a high power": (lambda x: 1 + 1e4 * (1 - (x - 0.3) ** 2) ** 1e10, UNIT, 1 + sqrt(pi) / 10),
    "on an oscillating tail": (
        lambda x: sin(x) / x + 1e3 * exp(-((x - 777.7) ** 2) * 1e6),
        HALF_LINE,
        pi / 2 + sqrt(pi),
    ),
}


@pytest.mark.parametrize("name", ALONG_A_LINE)
def test_turns(name):
    f, limits, exact = ALONG_A_LINE[name]
    result = gn.integrate(f, *limits, rtol=1e-5)
    assert result.converged
    assert result.value == pytest.approx(exact, 1e-5)


@pytest.mark.parametrize("name", SHAPES)
def test_a_peak_in_a_plane(device, name):
    def f(x, y):
        return 1 + x + 1e8 * SHAPES[name]((x - 0.3706) * 1e5) * SHAPES["Gaussian"]((y - 0.61) * 1e4)

    result = gn.integrate_nd(f, [UNIT] * 2, rtol=1e-5, device=device)
    assert result.converged
    assert result.value == pytest.approx(1.6, 1e-5)


def normal(mean=0.0, width=1.0, correlation=0.0):
    def density(*x):
        covariance = np.full((len(x), len(x)), correlation) + (1 - correlation) * np.eye(len(x))
        t = [(each - mean) / width for each in x]
        terms = np.ndenumerate(np.linalg.inv(covariance))
        size = sqrt(np.linalg.det(2 * pi * covariance)) * width ** len(x)
        return exp(-sum(p * t[i] * t[k] for (i, k), p in terms if p) / 2) / size

    return density


def on_one(f):
    return lambda *x: 1 + f(*x)


IN_SEVERAL = {
    "a normal density in a wide cube": (normal(), [(-30, 30)] * 4, 1),
    "hydrogen in metres": (
        lambda r, theta, phi: exp(-2 * r / BOHR) / (pi * BOHR**3) * r * r * sin(theta),
        [HALF_LINE, (0, pi), (0, 2 * pi)],
        1,
    ),
    "multiplied out": (
        lambda x, y: 1 + 1e6 * exp(-1e6 * (x * x - 0.74 * x + 0.37**2 + y * y - 1.2 * y + 0.36)),
        [UNIT] * 2,
        1 + pi,
    ),
    "far away": (normal(-1e9, 1e3), [LINE] * 2, 1),
    "far away in a wedge": (normal(1e3), [HALF_LINE, (lambda x: x, inf)], 0.5),
    "tiny, between finite limits": (normal(0, 1e-20), [(-1, 2.7)] * 2, 1),
    "three scales": (lambda *x: sum(normal(0, w)(*x) for w in (1e-20, 1, 1e20)), [LINE] * 2, 3),
    "a scale for each axis": (lambda x, y: exp(-x / 1e12 - y / 1e-9), [HALF_LINE] * 2, 1e3),
    "a heavy tail at a large scale": (
        lambda x, y: (1 + (x * x + y * y) / 1e38) ** -2,
        [LINE] * 2,
        pi * 1e38,
    ),
    "log-normal": (
        lambda x, y: normal(0, 0.1)(log(x) - 20, log(y) + 20) / (x * y),
        [HALF_LINE] * 2,
        1,
    ),
    "correlated": (on_one(normal(0.4, 1e-4, 0.9)), [UNIT] * 3, 2),
    "within nested limits": (on_one(normal(0.3, 1e-4)), [UNIT, (0, lambda x: 1 - x)], 1.5),
    "a ring": (lambda x, y: 1 + normal(1, 2e-3)(np.hypot(x, y)) / 2 / pi, [(-2, 2)] * 2, 17),
    "a small disc": (
        lambda x, y: 1 + 1e8 * ((x - 0.3) ** 2 + (y - 0.7) ** 2 < 1e-8),
        [UNIT] * 2,
        1 + pi,
    ),
    "a slab": (lambda x, y: 1 + 1e6 * ((x > 0.3) & (x < 0.300001)) * y, [UNIT] * 2, 1.5),
    "a corner": (lambda *x: 1 + 1e9 * math.prod(v < 1e-3 for v in x), [UNIT] * 3, 2),
    "a spike in a table": (
        lambda x, y: 2 * y * np.interp(x, [0, 0.3, 0.300001, 0.300002], [1, 1, 1e6 + 1, 1]),
        [UNIT] * 2,
        2,
    ),
    "a narrow pole": (
        on_one(lambda x, y: exp(-(r := np.hypot(x - 0.3, y - 0.4) * 1e4)) / r * 1e8),
        [UNIT] * 2,
        1 + 2 * pi,
    ),
    "diffraction": (
        on_one(lambda *x: math.prod(1e4 * (sin(t := 1e4 * (v - 0.3)) / t) ** 4 for v in x)),
        [UNIT] * 2,
        1 + (2 * pi / 3) ** 2,
    ),
    "a pixel": (lambda x, y: 1 + 1e8 * ((x // 1e-4 == 6180) & (y // 1e-4 == 3719)), [UNIT] * 2, 2),
    "a radial table": (
        lambda x, y: np.interp(np.hypot(x - 0.618, y - 0.372), [0, 1e-2], [1e4 + 1, 1]),
        [UNIT] * 2,
        1 + pi / 3,
    ),
    "a butterfly": (
        lambda x, y: 1 + 1e6 * np.maximum(x - np.array([0.617, 0.618, 0.619]), 0) @ [1, -2, 1],
        [UNIT] * 2,
        2,
    ),
    "two logarithms": (
        lambda x, y: 1 + 1e8 * (log(4 + (t := (x - 0.3) * 1e8) ** 2) - log(1 + t * t)) * y,
        [UNIT] * 2,
        1 + pi,
    ),
    "Rosenbrock": (
        lambda x, y: exp(-((1 - x) ** 2 + 100 * (y - x * x) ** 2) / 20),
        [LINE] * 2,
        2 * pi,
    ),
    "correlated log-normal": (
        lambda *x: normal(0, 1, 0.5)(*map(log, x)) / math.prod(x),
        [HALF_LINE] * 3,
        1,
    ),
    "six dimensions": (on_one(normal(0.37, 1e-2)), [UNIT] * 6, 2),
    # These hide nothing, although their bounds are infinite or loose.
    "a bump": (
        lambda x, y: where(x * x + y * y < 1, exp(-1 / (1 - x * x - y * y)), 0),
        [(-1, 1)] * 2,
        pi * (exp(-1) - special.exp1(1)),
    ),
    "a tail that overflows": (
        lambda x, y: cosh(x) * exp(-x * x - y * y),
        [LINE] * 2,
        pi * exp(0.25),
    ),
    "it cancels": (lambda x, y: cos(8 * x) * exp(-x * x - y * y), [LINE] * 2, pi * exp(-16)),
    "normal quantiles": (lambda *u: exp(sum(map(special.ndtri, u)) / 8), [UNIT] * 8, exp(1 / 16)),
    "Cauchy": (lambda *x: 1 / math.prod(1 + v * v for v in x), [LINE] * 7, pi**7),
    "Cauchy in fewer": (lambda *x: 1 / math.prod(1 + v * v for v in x), [LINE] * 4, pi**4),
    "Student": (lambda *x: (1 + sum(v * v for v in x)) ** -3, [LINE] * 4, pi**2 / 2),
    "zero": (lambda x, y: exp(-((x - 1e3) ** 2) - y), [UNIT] * 2, 0),
}


@pytest.mark.parametrize("name", IN_SEVERAL)
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.hardware])]
)
def test_in_several_dimensions(device, name):
    f, limits, exact = IN_SEVERAL[name]
    result = gn.integrate_nd(f, limits, rtol=1e-3, device=device)
    assert result.converged
    assert result.value == pytest.approx(exact, rel=1e-3, abs=0)


def test_seeded_peaks():
    for case in map(peaks.case, range(72)):
        if len(case.limits) < 3 or (len(case.limits) < 5 and case.name.startswith("Gaussian")):
            result = gn.integrate_nd(case.f, case.limits)
            assert result.converged, case.name
            assert result.value == pytest.approx(case.exact, peaks.RTOL[len(case.limits)]), (
                case.name
            )


def fields(result):
    return [gn.to_host(each) for each in (*result, result.status, result.evaluations)]


def test_each_member_has_its_own_regions_and_scales(device):
    def f(x, y, c, w):
        return (1 + ((x - c) ** 2 + y * y) / (w * w)) ** -1 / (w * w + (x - c) ** 2 + y * y), y * 0

    c, w = np.array([0.5, 0.3, 1e6, 0.7, 0]), np.array([1, 1e-4, 1e2, 1e-5, 1e-9])
    top = np.array([inf, 1, inf, 1, inf])
    how = {"rtol": 1e-5, "device": device}
    together = gn.integrate_nd(f, [(-top, top), LINE], (c, w), **how)
    np.testing.assert_allclose(together.value, [[pi] * 5, [0] * 5], 1e-5)
    for n in (1, 2):
        one = slice(n, n + 1)
        alone = gn.integrate_nd(f, [(-top[one], top[one]), LINE], (c[one], w[one]), rtol=1e-5)
        for actual, wanted in zip(fields(together), fields(alone), strict=True):
            assert_identical(actual[:, one], wanted)


@pytest.mark.parametrize(
    ("f", "dimensions", "method"),
    [
        (on_one(lambda x, y: normal(0, 1e-8)(x - y)), 2, "auto"),
        (on_one(lambda *x: normal(0, 1e-8)(x[0] - x[1])), 6, "qmc"),
        (on_one(normal(0.25, 1e-20)), 2, "adaptive"),
        (on_one(normal(0.37, 1e-5)), 3, "qmc"),
        (on_one(normal(0.37, 1e-2)), 12, "auto"),
        (normal(0.37, 1e-4), 30, "auto"),
    ],
)
def test_what_cannot_be_resolved_is_flagged(f, dimensions, method):
    with pytest.warns(gn.IntegrationWarning, match="between the samples"):
        result = gn.integrate_nd(f, [UNIT] * dimensions, method=method)
    assert (result.status, result.error) == (Status.UNRESOLVED, inf)


@pytest.mark.filterwarnings("ignore::gpunum.IntegrationWarning")
def test_a_lattice_that_sees_only_zeros_is_not_believed():
    c, d, w = 0.16791581773237443, 0.3415905857054263, 0.0005767121449700834
    result = gn.integrate_nd(
        lambda x, y: (x - c) ** 2 + (y - d) ** 2 < w * w, [UNIT] * 2, (), 1e-4, 0, "auto", 2**24
    )
    assert result.value == pytest.approx(pi * w * w, 1e-3)


def called(f):
    return lambda *x: f(*map(np.asarray, x))


def test_zeros_are_not_believed_without_a_formula():
    far = called(normal(1e9))
    with pytest.warns(gn.IntegrationWarning, match="between the samples"):
        results = gn.integrate(far, *LINE), gn.integrate_nd(far, [UNIT] * 2, method="adaptive")
    assert [each.status for each in results] == [Status.UNRESOLVED] * 2
    assert gn.integrate(far, 1, 1).converged
    assert gn.integrate_nd(far, [UNIT, (1, 1)], method="adaptive").converged


def test_the_foot_of_a_peak_is_followed_without_a_formula():
    result = gn.integrate_nd(called(normal()), [(-30, 30)] * 4)
    assert result.converged
    assert result.value == pytest.approx(1, 1e-4)


def test_ctrl_c_stops_a_survey():
    with ctrl_c(0.2), pytest.raises(KeyboardInterrupt):
        gn.integrate_nd(lambda x, y, w: normal(0, w)(x - y), [UNIT] * 2, np.full(999, 1e-9))


@pytest.mark.parametrize("seed", [605, 641, 677, 893])
def test_a_lattice_does_not_pass_over_a_light_peak_with_long_tails(seed):
    case = peaks.case(seed)
    with pytest.warns(gn.IntegrationWarning, match="between the samples"):
        result = gn.integrate_nd(case.f, case.limits, method="qmc")
    assert result.status == Status.UNRESOLVED
