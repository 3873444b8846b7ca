"""Runs a function both as it is, in NumPy, and fused."""

import warnings

import numpy as np
from places import assert_identical

import gpunum as gn
from gpunum import _compile


def in_numpy(function, *operands):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*(each.copy() for each in operands))


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_close(actual, expected, context=""):
    """For results of transcendental functions and reductions, whose last bits may differ."""
    expected = np.asarray(expected)
    if expected.dtype.kind != "f":
        assert_identical(actual, expected, context)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    tolerance = 200 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=str(context))


def check(place, function, *operands, compare=assert_identical, **options):
    actual = as_tuple(place.call(gn.fuse(function, **options), *operands))
    expected = as_tuple(in_numpy(function, *operands))
    for number, pair in enumerate(zip(actual, expected, strict=True)):
        compare(*pair, f"result {number}")


def facts(function, *operands, **keywords):
    """What `explain` knows of a call."""
    fused = function if hasattr(function, "explain") else gn.fuse(function)
    return fused.explain(*operands, **keywords)._facts


def passes(function, *operands, **keywords):
    """How many passes a call takes, and its bytes of temporaries."""
    found = facts(function, *operands, **keywords)
    return found.passes, found.temporary_bytes


def summaries(function, *operands):
    """Of each pass of each different segment."""
    return [each for notes, _ in facts(function, *operands).segments for each in notes.passes]


def stored(function, *operands):
    """The nodes that a call's passes write."""
    return [node for each in summaries(function, *operands) for node in each.outputs]


def cuda_source(function, *operands):
    return "".join(x.source for each in summaries(function, *operands) for x in each.formulas)


def forget_programs():
    _compile.program_for.cache_clear()
    _compile._short_program.cache_clear()
