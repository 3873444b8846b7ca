"""Runs a program twice on fresh arguments, in NumPy and fused, and compares all that it leaves."""

import warnings

import numpy as np
from formulas import assert_close

import gpunum as gn


def assert_same(actual, expected, compare, context="result"):
    assert "Traced" not in type(actual).__name__, context
    if isinstance(expected, np.ndarray | np.generic):
        if isinstance(actual, gn.DeviceArray):
            actual = gn.to_host(actual)
        elif np.ndim(expected):
            assert type(actual) is type(expected), context
        compare(actual, expected, context)
    elif isinstance(expected, tuple | list):
        assert type(actual) is type(expected), context
        for number, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, compare, f"{context}[{number}]")
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), context
        for name in expected:
            assert_same(actual[name], expected[name], compare, f"{context}.{name}")
    elif isinstance(expected, float):
        compare(np.float64(actual), np.float64(expected), context)
    elif isinstance(expected, np.random.Generator):
        assert actual.random() == expected.random(), context
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_same(vars(actual), vars(expected), compare, context)
    elif not callable(expected):
        assert actual == expected, context


def nearly(actual, expected, context):
    """For long programs, in which the last bits of sums and functions add up."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind not in "fc":
        assert_close(actual, expected, context)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    tolerance = np.finfo(expected.dtype).eps ** 0.6
    scale = np.nanmax(np.abs(expected), initial=0)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, err_msg=context)


def close(actual, expected, context):
    """Unlike `nearly`, it takes infinities."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind in "fc":
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite], context)
        actual, expected = np.where(is_finite, actual, 0), np.where(is_finite, expected, 0)
    nearly(actual, expected, context)


def outcome(function, arguments, **keywords):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments, **keywords)
        except ZeroDivisionError as error:  # the programs' own
            return repr(error)


def put(place, arguments):
    def is_taken(each):
        return type(each) is np.ndarray and each.dtype.kind in "biufc"

    return tuple(place.put(each) if is_taken(each) else each for each in arguments)


def check_program(place, function, make, compare=nearly, calls=1, on_device=put, **options):
    fused = gn.fuse(function, **options)
    for _ in range(calls):
        plain, given = make(), on_device(place, make())
        expected = outcome(function, plain)
        assert_same(outcome(fused, given, device=place.device), expected, compare)
        assert_same(given, plain, compare, "argument")
