"""Rolled inputs, which a GPU reads across their seams in one launch."""

import numpy as np
import pytest
from places import assert_identical

import gpunum as gn


def laplacian(u):
    return sum(np.roll(u, step, axis) for axis in range(u.ndim) for step in (1, -1)) - u


def far(u):
    return np.roll(u, 20, -1) - 2 * np.roll(u, (3, -36), (0, -1))


# A shape, its dtype, and the formula.
CASES = {
    "line": ((70_001,), "f8", laplacian),
    "plane": ((61, 2500), "f4", laplacian),
    "volume": ((9, 11, 70), "i2", laplacian),
    "more seams than an input may have": (
        (3, 3, 3, 3, 40),
        "f4",
        lambda u: u - np.roll(u, 1, range(5)),
    ),
    "rows too short to join": ((500, 5), "f4", laplacian),
    "seams between packs": ((37, 200), "f4", far),
    "seams inside packs": ((37, 202), "u1", far),
    "whole rows": ((40, 6, 8), "f4", lambda u: u + np.roll(u, 7, 0)),
    "middle axis": ((5, 40, 3), "f8", lambda u: u + np.roll(u, -7, 1)),
    "transposed": ((90, 90), "f4", lambda u: np.roll(u.T, (1, 2), (0, 1)) * np.roll(u, 5, 1)),
    "strided": ((60, 301), "i8", lambda u: 3 * np.roll(u, (4, 9), (0, 1))[::-2, 1::3]),
    "broadcast": ((50, 64), "f4", lambda u: np.roll(u[:, :1], 2, 0) * np.roll(u[0], -3)),
}


@pytest.mark.parametrize("case", CASES)
def test_rolls_give_numpys_elements(place, case):
    shape, dtype, formula = CASES[case]
    u = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    assert_identical(place.call(gn.fuse(formula), u), formula(u))


def test_boxes_keep_their_order_when_a_later_one_overwrites_an_input(place):
    x = np.arange(3_000_000.0)
    given = place.put(x.copy())
    source, out = given[1_000_000:], given[:2_000_000]
    gn.fuse(lambda v: np.roll(v, 1_000_000)[::-1] + 1)(source, out=out, device=place.device)
    assert_identical(gn.to_host(out), np.roll(x[1_000_000:], 1_000_000)[::-1] + 1)


def test_a_periodic_step_takes_as_few_driver_calls_as_a_plain_one(run):
    run("""
        from stand_in import driver
        from test_fuse_rolls import laplacian

        def calls(formula, shape):
            u = gn.to_device(np.ones(shape, "f4"), device="cuda")
            gn.fuse(formula)(u)
            before = driver.calls
            gn.fuse(formula)(u)
            return driver.calls - before

        for shape in [(900,), (50, 50), (9, 9, 40)]:
            assert calls(laplacian, shape) == calls(np.negative, shape), shape
    """)
