"""Arrays with labels, units or operators of their own do their own arithmetic."""

import numpy as np
import pytest
from formulas import passes
from places import assert_identical

import gpunum as gn

pytestmark = pytest.mark.parametrize("retrace", [True, False])


def assert_as_plain(function, retrace, *operands):
    fused = gn.fuse(function, retrace=retrace)
    fused(*map(np.asarray, operands))  # which must not be replayed for the labelled ones
    result = fused(*operands)
    assert type(result) is type(function(*operands))
    assert_identical(result, np.asarray(function(*operands)))


def test_pandas(retrace):
    pd = pytest.importorskip("pandas")
    s = pd.Series([10.0, 20, 40])
    assert_as_plain(lambda a, b: a - b, retrace, s, s[::-1])
    assert_as_plain(lambda a: a.std(), retrace, s)
    assert_as_plain(lambda a: a[0] * a, retrace, s[::-1])
    assert_as_plain(lambda a: a.sum(), retrace, pd.Series([1, np.nan]))
    assert_as_plain(lambda a: a.mean(), retrace, pd.DataFrame({"a": s, "b": 2 * s}))
    assert_as_plain(lambda a: a // 0, retrace, pd.Series([1, 2]))
    backwards = s[::-1]
    assert_identical(gn.fuse(lambda a: a - backwards, retrace=retrace)(s), np.zeros(3))


def test_the_function_runs_once(retrace):
    s = pytest.importorskip("pandas").Series([10.0, 20, 40], list("abc"))
    calls = []
    fused = gn.fuse(lambda a, b: calls.append(1) or np.sqrt(a) - 2 * b, retrace=retrace)
    assert fused(s, s[::-1]).equals(np.sqrt(s) - 2 * s[::-1])
    assert len(calls) == 1


def test_their_numbers_are_fused(retrace):
    s = pytest.importorskip("pandas").Series([1.0, 2])
    fused = gn.fuse(lambda a: a.to_numpy()[:, None] * a.to_numpy() + 1, retrace=retrace)
    assert_identical(fused(s), np.outer(s, s) + 1)
    assert passes(fused, s)[0] >= 1


def test_xarray(retrace):
    xr = pytest.importorskip("xarray")
    a = xr.DataArray([[1, 2], [3, 4]], dims=["y", "x"])
    assert_as_plain(lambda a, w: a * w, retrace, a, xr.DataArray([1, 10], dims="y"))
    assert_as_plain(lambda a, b: a + b, retrace, a, a.T)
    labelled = a.assign_coords(x=[5, 6])
    assert_as_plain(lambda a, b: a + b, retrace, labelled, labelled[:, ::-1])


def test_units(retrace):
    units = pytest.importorskip("astropy.units")
    assert_as_plain(lambda a, b: a + b, retrace, [1, 2] * units.km, 500 * units.m)
    assert_as_plain(np.sin, retrace, [90] * units.degree)
    with pytest.raises(TypeError, match="Quantity"):
        gn.zeros(2, device="cpu") + [1, 2] * units.km


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_matrix(retrace):
    m = np.matrix([[1.0, 2], [3, 4]])
    assert_as_plain(lambda m: m**2, retrace, m)
    out = np.empty((2, 2))
    assert gn.fuse(lambda x: x * m, retrace=retrace)(np.eye(2), out=out) is out
    assert_identical(out, np.asarray(m))
