"""Batches, closures, fixed rules, options and errors of `integrate`."""

import math
import pickle

import awkward
import numpy as np
import pytest
import scipy.integrate
import scipy.special
from places import assert_identical

import gpunum as gn

K = np.linspace(1, 50, 60)
RULES = ["left", "midpoint", "trapezoid", "simpson"]


def damped(x, k):
    return np.exp(-x) * np.cos(k * x)


def damped_exact(b, k):
    return (1 + np.exp(-b) * (k * np.sin(b * k) - np.cos(b * k))) / (1 + k * k)


def rational(x, c):
    """Its arithmetic is the same on every device. It is singular at `c`."""
    return 1 / np.sqrt(abs(x - c)) / (1 + x * x)


def parts(result):
    return [gn.to_host(each) for each in (*result, result.status, result.evaluations)]


def test_one_integral(device):
    result = gn.integrate(damped, 0, 5, 3, device=device)
    value, error = pickle.loads(pickle.dumps(result))
    assert type(value) is type(error) is np.float64
    assert abs(float(result) - damped_exact(5, 3)) <= error < 1e-8 * value
    assert result.converged is True
    assert result.status is gn.IntegrationStatus.CONVERGED
    assert type(result.evaluations) is int


def test_limits_and_arguments_broadcast(place):
    b = np.array([[5], [2], [0], [-1]])
    result = gn.integrate(damped, 0, place.put(b), (place.put(K),), rtol=1e-9, device=place.device)
    np.testing.assert_allclose(place.fetch(result.value), damped_exact(b, K), 1e-9, 1e-16)
    for each in (result.error, result.converged, result.status, result.evaluations):
        assert place.fetch(each).shape == (4, 60)
    assert np.all(result.converged)


def test_infinite_and_reversed_limits(device):
    a = np.array([-np.inf, np.inf, 1, -np.inf, 3, np.inf])
    b = np.array([np.inf, 1, np.inf, -2, -np.inf, np.inf])
    result = gn.integrate(lambda x: 1 / (1 + x * x), a, b, device=device)
    np.testing.assert_allclose(result.value, np.arctan(b) - np.arctan(a), 1e-12)


@pytest.mark.parametrize("layout", awkward.LAYOUTS)
@pytest.mark.parametrize("how", [{}, {"method": "midpoint", "n": 40}], ids=["adaptive", "fixed"])
def test_any_layout(device, layout, how):
    n = awkward.LAYOUTS[layout](np.arange(12, dtype="i2").reshape(3, 4))
    b = awkward.LAYOUTS[layout](np.full((3, 4), 2.0))
    result = gn.integrate(lambda x, n: x + n, 0, b, n, device=device, **how)
    np.testing.assert_allclose(result.value, 2 + 2 * n, 1e-14)


@pytest.mark.parametrize("how", [{}, {"method": "left", "n": 5}], ids=["adaptive", "fixed"])
def test_an_empty_batch(place, how):
    result = gn.integrate(damped, 0, 1, place.put(np.ones((0, 3))), device=place.device, **how)
    assert result.value.shape == result.status.shape == (0, 3)


def test_a_failure_spoils_no_neighbour(place):
    p = np.array([1, -1, np.nan, -0.5, -1.5, 2])
    with pytest.warns(
        gn.IntegrationWarning, match="3 of 6 .* 2 seemed to diverge.* 1 met a NaN"
    ) as caught:
        batch = parts(gn.integrate(np.power, 0, 1, place.put(p), device=place.device))
    assert len(caught) == 1
    assert batch[2].tolist() == [0, 3, 4, 0, 3, 0]
    for i in (0, 3, 5):
        alone = parts(gn.integrate(np.power, 0, 1, p[i : i + 1], device=place.device))
        assert [each[i] for each in batch] == [each[0] for each in alone]


@pytest.mark.parametrize(
    "options", [{"cpu_threads": 3}, {"max_blocks": 1}, {"memory_limit": 600_000}], ids=str
)
@pytest.mark.parametrize(
    "how",
    [{"b": np.inf}, {"b": 3, "dtype": "f4"}, {"b": 3, "method": "simpson", "n": 70_001}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::gpunum.IntegrationWarning")
def test_same_bits_everywhere(place, options, how):
    c = np.linspace(0.1, 2, 21) + 1e-3 / 7
    expected = parts(gn.integrate(rational, 0, args=c, device="cpu", **how))
    with gn.options(**options):
        result = gn.integrate(rational, 0, args=place.put(c), device=place.device, **how)
    for actual, wanted in zip(parts(result), expected, strict=True):
        assert_identical(actual, wanted)


@pytest.mark.slow
def test_a_batch_larger_than_the_staging_slots(device):
    k = np.linspace(1, 2, 300_000)
    np.testing.assert_allclose(
        gn.integrate(np.multiply, 0, 2, k, device=device).value, 2 * k, 1e-14
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_limits_and_points_are_never_evaluated(device, dtype):
    """A NaN at one of them would be found, and would cost a second start."""
    points = [0.5, -7, 0.3, 0, 0.3, 9]

    def steps(x, at_breaks):
        on_break = (x == -0.1) | (x == 0) | (x == 0.3) | (x == 0.5) | (x == 1)
        return np.where(on_break, at_breaks, np.where(x > 0.3, 2, 1) / np.sqrt(abs(x - 0.5)))

    result = gn.integrate(steps, -0.1, 1, [1, np.nan], points=points, dtype=dtype, device=device)
    exact = 2 * math.sqrt(0.6) + 2 * math.sqrt(0.2) + 4 * math.sqrt(0.5)
    assert (
        result.value[0] == result.value[1] == pytest.approx(exact, 1e-4 if dtype == "f4" else 1e-8)
    )
    assert result.evaluations[0] == result.evaluations[1]


def test_a_limit_beyond_float32_is_not_dropped():
    assert gn.integrate(np.ones_like, -1, 1e39, dtype="f4").value == pytest.approx(1e39, 1e-4)


def test_points_save_subdivisions(device):
    result = gn.integrate(np.floor, 0, 1000, points=np.arange(1000), limit=0, device=device)
    assert result.value == pytest.approx(499_500, 1e-14)


XP, FP = np.array([0, 1, 3, 4]), np.array([2, 0, 5, 1], "f4")
MATRIX = np.arange(1.0, 7).reshape(2, 3)
CLOSURES = {
    "polyval": lambda x: np.polyval(FP, x),
    "interp": lambda x: np.interp(x, XP, FP, right=2),
    "a sum of terms": lambda x: np.sum(FP * np.exp(-x * XP)),
    "a dot product": lambda x: (MATRIX @ np.cos(x * XP[1:])).mean(),
    "views": lambda x: np.roll((x * MATRIX).T.ravel(), 2)[::-2].prod() + (x - MATRIX).max(1)[1],
    "special functions": lambda x: scipy.special.erf(x) * scipy.special.j0(x),
    "a fused function": gn.fuse(lambda x: np.clip(x, 1, 2) * FP[0]),
    "a constant": lambda x: 3,
    "a comparison": lambda x: x > 1,
}


@pytest.mark.parametrize("name", CLOSURES)
def test_data_from_the_closure(device, name):
    f = CLOSURES[name]
    expected, _ = scipy.integrate.quad(f, 0, 5, points=[1, 2, 3, 4], epsrel=1e-12)
    assert gn.integrate(f, 0, 5, device=device).value == pytest.approx(expected, 1e-8)


def test_a_changed_closure_is_seen_and_compiles_nothing(device):
    weights = np.ones(3)
    for scale in (1.5, 2.5):
        weights[:] *= scale
        with gn.profile() as p:
            result = gn.integrate(
                lambda x, k: np.sum(k * weights * x), 0, scale, scale, device=device
            )
        assert result.value == pytest.approx(weights.sum() * scale**3 / 2)
    assert (p.calls[0].name, p.calls[0].stages["compile"]) == ("integrate", 0)


def test_a_negative_integer_power_spoils_one_integral(device):
    with pytest.warns(gn.IntegrationWarning):
        result = gn.integrate(lambda x, n: x * 2**n, 0, 2, [3, -1], device=device)
    np.testing.assert_allclose(result.value, [16, np.nan])


def by_numpy(f, a, b, rule, n):
    x, step = np.linspace(a, b, n + 1 + (rule == "simpson") * (n % 2), retstep=True)
    if rule in ("left", "midpoint"):
        return step * f(x[:-1] + (rule == "midpoint") * step / 2).sum()
    return getattr(scipy.integrate, rule)(f(x), dx=step)


@pytest.mark.parametrize("rule", RULES)
def test_fixed_rules(place, rule):
    b = np.array([1, 0.3, -1])
    for n in (1, 2, 7, 50_000):
        for limit in (place.put(b), 1):
            result = gn.integrate(
                lambda x: np.sqrt(1 - x * x), 0.1, limit, method=rule, n=n, device=place.device
            )
            value, error, status, evaluations = map(np.ravel, parts(result))
            expected = [by_numpy(lambda x: np.sqrt(1 - x * x), 0.1, each, rule, n) for each in b]
            np.testing.assert_allclose(value, expected[: len(value)], 1e-12)
            assert np.isnan(error).all()
            assert set(status) == {gn.IntegrationStatus.FIXED_RULE}
            assert n <= evaluations[0] <= n + 2
            assert not np.any(result.converged)


def test_float32_is_summed_in_float64(device):
    def quarter_circle(x):
        assert x.dtype == np.float32
        return 4 / (1 + x * x)

    result = gn.integrate(
        quarter_circle, 0, 1, method="left", n=2_000_000, dtype="f4", device=device
    )
    assert result.value - np.pi == pytest.approx(1 / 2_000_000, abs=2e-8)


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.slow
def test_more_slices_than_any_memory():
    n = 2**40
    result = gn.integrate(lambda x: x, 0, n, method="left", n=n, device="cuda")
    assert result.value == pytest.approx(n * (n - 1) / 2, 1e-14)


def test_a_fixed_rule_warns_of_a_value_that_is_not_finite(device):
    with pytest.warns(gn.IntegrationWarning, match="NaN or an infinity"):
        result = gn.integrate(np.log, 0, 1, method="trapezoid", n=4, device=device)
    assert result.status is gn.IntegrationStatus.NON_FINITE


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"a": np.nan}, ValueError, "NaN"),
        ({"b": [1, np.nan]}, ValueError, "NaN"),
        ({"b": 1j}, TypeError, "complex"),
        ({"rtol": -1}, ValueError, "not negative"),
        ({"atol": np.nan}, ValueError, "not negative"),
        ({"limit": -1}, ValueError, "limit must be from 0"),
        ({"limit": 10**9}, ValueError, "to 1,000,000"),
        ({"points": [np.nan]}, ValueError, "finite numbers"),
        ({"points": [[0.5]]}, ValueError, "flat sequence"),
        ({"n": 5}, ValueError, "fixed rule"),
        ({"method": "romberg"}, ValueError, "midpoint"),
        ({"method": "left"}, ValueError, "needs n="),
        ({"method": "left", "n": 0}, ValueError, "n must be from 1"),
        ({"method": "left", "n": 2.5}, TypeError, "integer"),
        ({"method": "left", "n": 2, "b": [1, -np.inf]}, ValueError, "finite limits"),
        ({"dtype": int}, TypeError, "float32 or float64"),
        ({"a": np.zeros(2), "b": np.ones(3)}, ValueError, "broadcast"),
        ({"f": 3}, TypeError, "function"),
        ({"device": "cuda", "f": math.exp}, TypeError, "np.exp"),
        ({"device": "cuda", "f": lambda x: x if x > 0 else 0}, TypeError, "np.where"),
        ({"f": lambda x: x * K}, ValueError, r"shape \(60,\).*args="),
        ({"f": lambda x, p: np.polyval(p, x), "args": (K,)}, TypeError, "from the closure"),
        ({"f": lambda x: gn.integrate(lambda y: x * y, 0, 1).value}, TypeError, "gn.integrate_nd"),
        ({"f": lambda x: None}, ValueError, "one number"),
        ({"device": "cuda", "f": lambda x: np.std(x * K)}, TypeError, "std"),
        ({"device": "cuda", "f": lambda x: np.interp(x, XP, FP * x)}, TypeError, "table"),
        (
            {"device": "cuda", "f": lambda x: np.sum(x * np.ones(10**6))},
            ValueError,
            "10,000 operations",
        ),
        ({"f": lambda x, *k: x, "args": (K,) * 50}, ValueError, "40 arrays"),
    ],
)
def test_bad_input(keywords, error, words):
    with pytest.raises(error, match=words):
        gn.integrate(**{"f": np.exp, "a": 0, "b": 1, **keywords})
