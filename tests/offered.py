"""Compares a function that calls SciPy with its plain self."""

import copy
import warnings

import numpy as np
from places import assert_identical

import gpunum as gn


def leaves(thing):
    if isinstance(thing, tuple | list):
        return [leaf for each in thing for leaf in leaves(each)]
    return [thing] if isinstance(thing, np.ndarray | np.number | float | gn.DeviceArray) else []


def outcome(function, arguments, **keywords):
    given = copy.deepcopy(arguments)
    with warnings.catch_warnings(action="ignore"):
        try:
            return leaves([function(*given, **keywords), given])
        except (ValueError, RuntimeError, TypeError, IndexError, OverflowError) as error:
            if "strict=True" in str(error):
                raise
            return type(error)


def check(function, *arguments, device="cpu", strict=True, rtol=0.0, context=""):
    """With no tolerance, the bits must agree. It is relative to the largest element."""
    expected = outcome(function, arguments)
    is_error = isinstance(expected, type)
    fused = gn.fuse(function, strict=strict and not is_error)
    found = outcome(fused, arguments, device=device)
    if is_error or isinstance(found, type):
        assert found is expected, context
        return
    assert len(found) == len(expected), context
    for ours, theirs in zip(map(gn.to_host, found), map(np.asarray, expected), strict=True):
        if not rtol or theirs.dtype.kind not in "fc":
            assert_identical(ours, theirs, context)
            continue
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), context
        tolerance = max(rtol, 8 * np.finfo(theirs.dtype).eps)
        largest = abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, 0, tolerance * largest, err_msg=str(context))


def sample(shape, dtype=float, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        return (sample(shape, seed=seed) + 1j * sample(shape, seed=seed + 9)).astype(dtype)
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(-100 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 120, shape).astype(
        dtype
    )
