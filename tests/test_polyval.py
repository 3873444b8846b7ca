"""polyval against NumPy, exact fractions and NIST's values."""

from fractions import Fraction

import awkward
import numpy as np
import pytest
from places import assert_identical

import gpunum as gn
from gpunum._cli.demo import thermocouple


def exact_value(p, x):
    value = Fraction(0)
    for coefficient in p.tolist():
        value = value * Fraction(float(x)) + Fraction(coefficient)
    return value


@pytest.mark.parametrize("compensated", [False, True])
@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_awkward_arrays(place, dtype, compensated):
    rng = np.random.default_rng(0)
    for label, x in awkward.arrays(dtype, seed=dtype.num, layouts_per_shape=3):
        layout = rng.choice(list(awkward.LAYOUTS))
        p = awkward.LAYOUTS[layout](awkward.values(rng, (rng.integers(2, 12),), dtype))
        ascending = bool(rng.integers(2))
        given = p[::-1] if ascending else p
        actual = place.call(gn.polyval, given, x, ascending=ascending, compensated=compensated)
        assert (actual.dtype, actual.shape) == (dtype, x.shape), label
        with np.errstate(all="ignore"):
            if dtype.kind != "f":
                assert_identical(actual, np.polyval(p, x), label)
                continue
            wide = x.astype(np.longdouble)
            bound = len(p) * np.finfo(dtype).eps * np.polyval(abs(p), abs(wide))
            assert np.all((abs(actual - np.polyval(p, wide)) <= bound) | ~np.isfinite(x)), label
        assert np.array_equal(np.isnan(actual), np.isnan(x)), label
        assert np.array_equal(np.isinf(actual), np.isinf(x)), label


def test_each_step_rounds_once(place):
    rng = np.random.default_rng(1)
    p, points = rng.normal(size=9), rng.normal(size=300)
    expected = np.full(points.shape, p[0])
    for coefficient in p[1:]:
        steps = zip(expected, points, strict=True)
        expected = [float(Fraction(y) * Fraction(x) + Fraction(coefficient)) for y, x in steps]
    assert_identical(place.call(gn.polyval, p, points), expected)


@pytest.mark.parametrize(("dtype", "power"), [("f4", 4), ("f8", 9)])
def test_compensated_is_as_good_as_twice_the_precision(place, dtype, power):
    p = np.poly([1] * power).astype(dtype)  # cancels badly near its root
    points = np.linspace(1.05, 1.2, 203).astype(dtype)
    exact = np.array([float(exact_value(p, x)) for x in points])
    eps = float(np.finfo(dtype).eps)
    bound = eps * exact + (power * eps) ** 2 * np.polyval(abs(p), points)
    assert np.all(abs(place.call(gn.polyval, p, points, compensated=True) - exact) <= bound)
    assert np.any(abs(place.call(gn.polyval, p, points) - exact) > 100 * bound)


def test_compensated_keeps_an_overflow(place):
    result = place.call(gn.polyval, [1.0, 1, 1], [1e200, -np.inf], compensated=True)
    assert result.tolist() == [np.inf, np.inf]


@pytest.mark.slow
@pytest.mark.parametrize("compensated", [False, True])
@pytest.mark.parametrize("points", [1, 37])
def test_a_million_coefficients(place, points, compensated):
    x = np.linspace(0.99999, -0.9, points)
    result = place.call(gn.polyval, np.ones(1_000_000, np.float32), x, compensated=compensated)
    wide = x.astype(np.longdouble)
    np.testing.assert_allclose(
        result, (1 - wide**1_000_000) / (1 - wide), rtol=1e-15 if compensated else 1e-10
    )


def test_type_k_thermocouple(place):
    """The exact values of NIST's ITS-90 polynomial, with its coefficients as float64."""
    exact = {171: 6.886280952857511673, 857: 35.596408228252546237, 1372: 54.886364025304338078}
    p = thermocouple.ABOVE_ZERO
    result = place.call(gn.polyval, p, list(exact), ascending=True, compensated=True)
    assert result.tolist() == list(exact.values())


def test_result_dtype(place):
    single = np.ones(2, np.float32)
    assert place.call(gn.polyval, single, single).dtype == np.float32
    assert place.call(gn.polyval, [1, 2], single).dtype == np.float64
    assert place.call(gn.polyval, [1.0, 2.0], single, dtype=np.float32).dtype == np.float32
    narrow = np.array([100, 1], np.int8)
    assert place.call(gn.polyval, narrow, narrow, dtype=np.int32).tolist() == [10001, 101]


def test_no_coefficients_or_one(place):
    x = np.array([2, np.inf], np.float32)
    assert_identical(place.call(gn.polyval, np.zeros(0), x), np.zeros(2, np.float32))
    assert_identical(place.call(gn.polyval, [7.0], x), [7.0, 7.0])


def test_result_keeps_the_memory_order(device):
    assert gn.polyval([1, 2], np.ones((3, 4), order="F"), device=device).flags.f_contiguous


def test_in_place(place):
    x = np.arange(600_000.0)
    out = place.put(x.copy())
    gn.polyval([0] * 3000 + [2, 1], out, out=out, device=place.device)
    assert_identical(gn.to_host(out), 2 * x + 1)


def test_out_that_overlaps_an_input(device):
    original = np.arange(360_000.0).reshape(600, 600)
    for points, out in [(lambda a: a.T, lambda a: a), (lambda a: a[:-1], lambda a: a[1:])]:
        a = original.copy()
        gn.polyval([2, 1], points(a), out=out(a), device=device)
        assert_identical(out(a), 2 * points(original) + 1)
    a = original.copy()
    gn.polyval(a[0, 1:3], original, out=a, device=device)
    assert_identical(a, original + 2)


@pytest.mark.parametrize("layout", ["reversed", "fortran", "sliced", "big-endian"])
def test_awkward_out(place, layout):
    x = np.arange(300_000.0).reshape(500, 600)
    out = awkward.LAYOUTS[layout](np.zeros(x.shape, np.float32))
    gn.polyval([3, 1], place.put(x), out=out, device=place.device)
    np.testing.assert_array_equal(out, 3 * x + 1)


def test_resident_out_of_another_order(device):
    x = np.arange(300_000.0).reshape(500, 600)
    out = gn.to_device(np.zeros(x.shape, order="F"), device=device)
    for points in (x, gn.to_device(x, device=device)):
        assert_identical(gn.to_host(gn.polyval([3, 1], points, out=out)), 3 * x + 1)
