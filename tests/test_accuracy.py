"""Cases in which a plain loop loses digits or overflows."""

import math
from fractions import Fraction

import numpy as np
import pytest

import gpunum as gn


def exact_variance(array):
    data = [Fraction(x) for x in array.tolist()]
    mean = sum(data) / len(data)
    return float(sum((x - mean) ** 2 for x in data) / len(data))


def test_nist_numacc4(place):
    """NIST StRD univariate set NumAcc4. The values are exact for its data rounded to float64."""
    data = np.array([10000000.2] + [10000000.1, 10000000.3] * 500)
    assert place.call(gn.mean, data) == pytest.approx(10000000.20000000018533412, rel=3e-16)
    assert place.call(gn.std, data, ddof=1) == pytest.approx(
        0.1000000005587935447736, rel=1e-15, abs=0
    )


@pytest.mark.parametrize("kind", ["offset", "outlier first", "drift"])
def test_variance_does_not_cancel(place, kind):
    data = np.random.default_rng(0).normal(size=20000)
    if kind == "offset":
        data += 1e12
    elif kind == "outlier first":
        data[0] = 1e9
    else:
        data += np.linspace(1e9, 1e9 + 50, data.size)
    # A lane shifts by its first element. If that is an outlier, the lane's squares are 32 times its
    # share of the result, and so are their rounding errors.
    roundings = 4 * 32 if kind == "outlier first" else 4
    expected = pytest.approx(exact_variance(data), rel=roundings * 2.0**-52, abs=0)
    assert place.call(gn.var, data) == expected
    assert place.call(gn.var, np.repeat(data[:, None], 130, 1), axis=0)[-1] == expected
    assert place.call(gn.nanvar, np.concatenate([[np.nan] * 5000, data])) == expected


def test_variance_at_the_limits(place):
    assert place.call(gn.var, np.full(10000, 0.1)) == 0
    assert place.call(gn.var, np.full(10000, 1e300)) == 0
    assert place.call(gn.var, np.tile([1e200, -1e200, 3e200], 3000)) == np.inf
    assert np.isnan(place.call(gn.var, np.array([1, np.inf, 2])))


@pytest.mark.parametrize("shape", [(3_000_000,), (3_000_000, 2), (30_000, 200)])
def test_sums_are_pairwise_on_every_axis(place, shape):
    total = place.call(gn.sum, np.full(shape, 0.1), axis=0)
    np.testing.assert_allclose(total, math.fsum([0.1] * shape[0]), rtol=1e-15)


def test_float32_accumulates_in_float64(place):
    data = np.array([2**30, 1, -(2**30), 1] * 5001, np.float32)
    assert place.call(gn.sum, data) == 10002
    assert place.call(gn.vecdot, data, np.ones_like(data)) == 10002


def test_only_the_final_product_can_overflow(place):
    assert place.call(gn.prod, np.arange(1000.0)) == 0
    assert place.call(gn.prod, np.repeat([2.0**1000, 2.0**-1000], 5000)) == 1
    assert place.call(gn.prod, np.array([5e-324, 2.0**1000, 3 * 2.0**74])) == 3
    assert place.call(gn.prod, np.array([2.0**-537, 2.0**-537])) == 5e-324
    assert place.call(gn.prod, np.full(9001, -1e300)) == -np.inf
    assert place.call(gn.prod, np.full(9000, 1e-30, np.float32)) == 0
    assert np.isnan(place.call(gn.prod, np.array([0, np.inf])))


def test_no_floating_point_warning(place):
    with np.errstate(all="raise"):
        assert np.isnan(place.call(gn.mean, np.zeros(0)))
        assert place.call(gn.sum, np.full(3, 3e38, np.float32)) == np.inf
        assert np.isnan(place.call(gn.nanmin, np.full(3, np.nan)))
        assert (np.ones(3) + 1).sum() == 6  # no flag is left for NumPy to find
