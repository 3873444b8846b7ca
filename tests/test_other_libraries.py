"""SciPy's switches, and arrays that DLPack cannot describe."""

import warnings

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from places import run_script

import gpunum as gn


def test_special_functions_with_scipys_array_api(device):
    script = f"""
        import math, scipy.special, scipy.stats
        gn.set_options(device={device!r})
        x = np.linspace(0.1, 2, 9)
        d = gn.to_device(x)
        area = gn.integrate(scipy.special.erf, 0, 1).value
        assert math.isclose(area, math.erf(1) + (1 / math.e - 1) / math.pi**0.5, rel_tol=1e-12)
        with gn.profile() as profile:
            results = scipy.special.erf(d), scipy.special.xlogy(x, d)
        assert [call.name for call in profile.calls] == ["erf", "xlogy"]
        results += gn.fuse(lambda t: (scipy.special.erf(t), scipy.special.xlogy(x, t)))(x)
        assert np.allclose(results, [list(map(math.erf, x)), x * np.log(x)] * 2, 1e-14, 0)
        assert np.isclose(scipy.stats.pearsonr(d, x).statistic, 1)
    """
    run_script(script, SCIPY_ARRAY_API="1")


@pytest.mark.parametrize("action", ["raise", "warn"])
@pytest.mark.parametrize("size", [3, 300_000])
def test_scipys_errstate_is_not_heeded_at_any_size(device, size, action):
    zeros = np.zeros(size)
    with (
        scipy.special.errstate(all=action),
        warnings.catch_warnings(action="error"),
        gn.options(device=device),
    ):
        assert np.isposinf(gn.fuse(scipy.special.gammaln)(zeros)).all()
        assert np.isposinf(gn.fuse(scipy.special.gammaln, retrace=False)(zeros)).all()
        assert (scipy.special.gammaln(gn.to_device(zeros)) == np.inf).all()
        area = gn.integrate(lambda x: 1 + 1 / scipy.special.gammaln(0 * x), 0, 2).value
        assert area == pytest.approx(2)
        assert scipy.special.geterr()["singular"] == action


class WithNulls:
    """As pyarrow 21's arrays are, if they have nulls."""

    def __dlpack__(self, **keywords):
        raise TypeError("Can only use DLPack on arrays with no nulls.")

    __dlpack_device__ = __dlpack__

    def __array__(self, dtype=None, copy=None):
        return np.array([1, np.nan, 2])


def test_an_array_that_dlpack_cannot_describe_is_taken_as_numpy_takes_it(device):
    with gn.options(device=device):
        assert gn.nansum(WithNulls()) == 3
        assert gn.fuse(np.nanmax)(WithNulls()) == 2
        assert gn.nansum(gn.to_device(WithNulls())) == 3
        assert gn.to_host(WithNulls())[2] == 2


def test_an_arrow_array_with_nulls():
    pyarrow = pytest.importorskip("pyarrow")
    assert gn.nansum(pyarrow.array([1.0, None, 2])) == 3


def test_xarray_reduces_on_the_device(device):
    xarray = pytest.importorskip("xarray")
    a = np.where(np.eye(4, 5), np.nan, np.arange(20.0).reshape(4, 5))
    ours, theirs = (
        xarray.DataArray(x, dims=["x", "y"]) for x in (gn.to_device(a, device=device), a)
    )
    for step in [
        lambda x: x.mean("x"),
        lambda x: (x - x.mean("y")).std("x"),
        lambda x: np.exp(x / 9).sum("y"),
        lambda x: x.where(x > 7).fillna(0).max("x"),
        lambda x: x.isel(x=[0, 2]).cumsum("y").T,
    ]:
        assert isinstance(step(ours).data, gn.DeviceArray)
        np.testing.assert_allclose(gn.to_host(step(ours).data), step(theirs))


@pytest.mark.parametrize("is_fused", [False, True])
def test_scipy_fits_device_data(device, is_fused):
    def model(x, height, rate):
        return height * np.exp(-rate * x)

    model = gn.fuse(model) if is_fused else model
    x = gn.to_device(np.linspace(0, 4, 50), device=device)
    y = model(x, 2.5, 1.3)
    np.testing.assert_allclose(scipy.optimize.curve_fit(model, x, y)[0], [2.5, 1.3])
    found = scipy.optimize.least_squares(lambda p: model(x, *p) - y, [1, 1])
    np.testing.assert_allclose(found.x, [2.5, 1.3])
