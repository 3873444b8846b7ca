"""Every reduction against NumPy, which works in extended precision where that matters."""

import warnings
import zlib

import awkward
import numpy as np
import pytest
from places import assert_identical

import gpunum as gn

ROUNDING = ["sum", "prod", "mean", "var", "std", "nansum", "nanmean", "nanvar", "nanstd"]
EXACT = ["min", "max", "any", "all", "count_nonzero", "nanmin", "nanmax"]
SEARCHES = ["argmin", "argmax", "nanargmin", "nanargmax"]
REDUCTIONS = ROUNDING + EXACT + SEARCHES


def numpy_answer(name, array, **keywords):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return getattr(np, name)(array, **keywords)


def assert_accurate(name, actual, array, context, **keywords):
    """Within a rounding to the result's dtype, plus a few float64 roundings of the work."""
    wide = array.astype(np.float64).astype(np.longdouble)  # NumPy too rounds int64 first
    if name.endswith(("var", "std")):
        # Or the oracle's own rounded mean would give constant data a variance.
        finite = np.where(np.isfinite(wide), wide, -np.inf)
        largest = finite.max(keywords.get("axis"), keepdims=True, initial=-np.inf)
        wide = wide - np.where(np.isfinite(largest), largest, 0)
    exact = numpy_answer(name, wide, **keywords)
    roundings = 8
    scale = abs(exact)
    if name == "prod":
        roundings = array.size
    elif name.endswith(("sum", "mean")):
        scale = numpy_answer(name, abs(wide), **keywords)
    else:
        roundings = 64
    finite = np.isfinite(exact) & (abs(exact) < np.finfo(actual.dtype).max)
    with np.errstate(all="ignore"):
        limits = np.finfo(actual.dtype)
        rounding = np.maximum(limits.eps * abs(exact), limits.smallest_subnormal)
        bound = rounding + roundings * 2.0**-52 * scale
        assert np.all((abs(actual - exact) <= bound) | ~finite), context
        np.testing.assert_array_equal(actual[~finite], exact[~finite].astype(actual.dtype), context)


def check(place, name, array, label="", **keywords):
    context = f"{name} of {label}, {keywords}"
    try:
        expected = numpy_answer(name, array, **keywords)
    except (ValueError, TypeError) as error:
        kind = next(
            k for k in (np.exceptions.AxisError, ValueError, TypeError) if isinstance(error, k)
        )
        with pytest.raises(kind):
            place.call(getattr(gn, name), array, **keywords)
        return
    actual = place.call(getattr(gn, name), array, **keywords)
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype.newbyteorder("="), expected.shape), (
        context
    )
    if name in ROUNDING and expected.dtype.kind == "f":
        dtype = keywords.pop("dtype", None)
        rounded = array.astype(dtype) if dtype and array.dtype.kind == "f" else array
        assert_accurate(name, actual, rounded, context, **keywords)
    else:
        np.testing.assert_array_equal(actual, expected, context)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_awkward_arrays(place, name, dtype):
    seed = zlib.crc32(f"{place.resident} {name} {dtype}".encode())
    layouts = 2 if dtype.kind == "f" else 1
    for index, (label, array) in enumerate(awkward.arrays(dtype, seed, layouts)):
        for axis in awkward.axes_of(array.ndim, tuples=name not in SEARCHES):
            check(place, name, array, label, axis=axis, keepdims=index % 3 == 0)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_minmax_is_min_and_max(place, dtype):
    for label, array in awkward.arrays(dtype, seed=1, layouts_per_shape=1):
        for axis in awkward.axes_of(array.ndim, tuples=True) if array.size else []:
            low, high = place.call(gn.minmax, array, axis=axis)
            np.testing.assert_array_equal(low, array.min(axis), label)
            np.testing.assert_array_equal(high, array.max(axis), label)


@pytest.mark.parametrize("source", ["?", "i1", "u4", "f4", "f8"])
@pytest.mark.parametrize("name", ["sum", "prod", "mean", "nansum"])
def test_dtype_argument(place, name, source):
    array = np.random.default_rng(2).uniform(0.6, 2.2, (3, 50)).astype(source)
    if name == "nansum" and array.dtype.kind == "f":
        array[1, ::7] = np.nan
    for dtype in ["i1", "i4", "u8", "f4", "f8"] + ["?"] * (name != "mean"):
        check(place, name, array, source, axis=1, dtype=dtype)


@pytest.mark.parametrize("name", ["var", "std", "nanvar", "nanstd"])
@pytest.mark.parametrize("ddof", [1, 2.5, 4, 9, -1])
def test_ddof(place, name, ddof):
    array = np.array([[1, 2, 4, 8], [3, np.nan, 5, 6], [7, 7, 7, 7], [np.nan] * 4])
    check(place, name, array, axis=1, ddof=ddof)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_out(place, name):
    array = np.random.default_rng(3).integers(0, 4, (40, 6)).astype(np.float32)
    expected = numpy_answer(name, array.astype(float), axis=0)
    keywords = {} if name == "count_nonzero" else {"out": place.put(np.zeros(6, expected.dtype))}
    result = getattr(gn, name)(place.put(array), 0, device=place.device, **keywords)
    assert result is keywords.get("out", result)
    np.testing.assert_allclose(gn.to_host(result), expected, rtol=1e-14)


@pytest.mark.parametrize("layout", ["reversed", "stepped", "fortran", "unaligned", "big-endian"])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_awkward_out(place, layout, dtype):
    array = np.random.default_rng(4).integers(-9, 9, (70, 5, 30))
    out = awkward.LAYOUTS[layout](np.zeros((70, 30), dtype))
    assert gn.sum(place.put(array), 1, out=out, device=place.device) is out
    np.testing.assert_array_equal(out, array.sum(1))


def test_out_that_overlaps_the_input(device):
    array = np.arange(3000.0 * 400).reshape(3000, 400)
    expected = array.sum(1)
    gn.sum(array, 1, out=array[::-1, 0], device=device)
    np.testing.assert_array_equal(array[::-1, 0], expected)


def test_out_without_dimensions(place):
    out = place.put(np.zeros(()))
    assert gn.max(place.put([1, 5]), out=out, device=place.device) is out
    assert gn.to_host(out) == 5


@pytest.mark.parametrize("name", REDUCTIONS)
def test_odd_axes(place, name):
    for array, axis in [
        (3.0, 0),
        (3, -1),
        (3.0, 1),
        ([[1, 2]], True),
        ([1, 2], 1.0),
        ([1], (0, -1)),
    ]:
        check(place, name, np.array(array), axis=axis)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("layout", ["packed", "fortran", "permuted", "reversed"])
def test_ties_go_to_the_first_index(place, name, layout):
    rng = np.random.default_rng(5)
    extreme = np.iinfo(np.int32)
    for pool in ([0.0, -0.0], [1, 2, 2, 2, 2, 2, 2, 3], [extreme.max], [extreme.min]):
        array = rng.choice(np.array(pool, "f8" if pool[0] == 0 else "i4"), (60, 50, 40))
        for axis in (None, 0, 2):
            check(place, name, awkward.LAYOUTS[layout](array), layout, axis=axis)


def test_zero_has_a_sign_in_min_and_max(place):
    for dtype in ("f4", "f8"):
        for zeros in ([0.0, -0.0], [-0.0, 0.0], [0.0] * 9000 + [-0.0]):
            low, high = place.call(gn.minmax, np.array(zeros, dtype))
            assert_identical([low, high], np.array([-0.0, 0.0], dtype))


def test_any_nonzero_byte_is_true(place):
    flags = np.array([0, 2, 255, 1] * 100, np.uint8).view(bool)
    assert place.call(gn.sum, flags) == 300
    assert place.call(gn.argmax, flags) == 1
    assert place.call(gn.vecdot, flags, flags, dtype=int) == 300


def test_many_axes(place):
    array = np.random.default_rng(6).integers(0, 99, (2,) * 16).transpose(np.arange(16) * 5 % 16)
    check(place, "sum", array, axis=tuple(range(0, 16, 2)))
    check(place, "argmax", array)
    check(place, "sum", np.ones((1,) * 63 + (3,), int), axis=-1)


@pytest.mark.parametrize("initial", [0.5, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "nansum", "nanmin", "nanmax"])
def test_initial_has_the_dtype_of_a_wider_out(name, initial):
    ours, theirs = (
        getattr(each, name)(np.full((2, 2), 3), axis=0, out=np.zeros(2), initial=initial)
        for each in (gn, np)
    )
    assert ours.tolist() == theirs.tolist()
