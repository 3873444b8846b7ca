"""What is stored and what is not, and formulas too large for one kernel."""

import numpy as np
import pytest
from formulas import assert_close, check, passes
from places import assert_identical

import gpunum as gn
from gpunum._cli.demo.relaxation import relax

GRID = np.random.default_rng(0).normal(size=(230, 350)).astype("f4")


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def shrinking(u, steps=100):
    for _ in range(steps):
        u = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def periodic(u, steps=100):
    for _ in range(steps):
        u = 0.25 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1))
    return u


def coupled(u):
    v = u * 2
    for _ in range(10):
        u, v = (u[2:] + u[:-2]) / 3 - u[1:-1] * v[1:-1] / 99, (v[2:] + v[:-2]) / 3 + u[1:-1] / 7
    return u, v


def leapfrog(x, steps=1000):
    v = x / 2
    for _ in range(steps):
        x = x + v * 0.01
        v = v - x * 0.01
    return x, v


def test_reductions_take_the_few_passes_that_they_need():
    assert passes(lambda x: (x - x.mean(0)) / x.std(0), GRID) == (3, 2 * 4 * 350)
    assert passes(softmax, GRID) == (3, 2 * 4 * 230)
    assert passes(lambda x: (x * x).sum(), GRID) == (1, 0)
    assert passes(lambda x: (x + 1, x * 2, np.diff(x * 2, axis=0)[0]), GRID) == (2, 0)
    assert passes(lambda x: (x * x).ravel(), GRID) == (1, 0)
    assert passes(relax, GRID[:200, :200], GRID[0, :200]) == (4, 4 * 200 * 201 + 200)


def test_pairs_are_never_stored():
    x = np.zeros(100_000)
    assert passes(lambda x, s: np.exp(-0.5 * (x[:, None] - s) ** 2).mean(axis=1), x, x) == (1, 0)
    count, temporaries = passes(lambda x: softmax(np.sin(np.cos(x[:, None] * x))) @ x, x)
    assert (count, temporaries) == (3, 2 * x.nbytes)


@pytest.mark.parametrize("stencil", [shrinking, periodic])
def test_stencil_steps_cost_one_pass_each(place, stencil):
    count, temporaries = passes(stencil, GRID)
    assert count == 100
    assert temporaries < 5 * GRID.nbytes
    check(place, stencil, GRID)


def test_coupled_values_share_their_passes(place):
    assert passes(coupled, GRID)[0] <= 11
    check(place, coupled, GRID)
    assert passes(leapfrog, GRID)[0] <= 6
    assert passes(lambda x: [each.max() for each in leapfrog(x, 100)], GRID)[0] == 3
    check(place, leapfrog, GRID[0])


def test_more_operands_than_a_kernel_takes(place):
    taps = GRID[1, :130]
    check(place, lambda x, w: sum(w[k] * x[k : k + 200] for k in range(130)), GRID[0], taps)
    check(place, lambda *rows: sum([row * row for row in rows]), *GRID[:70])
    check(place, lambda x: tuple(x * k for k in range(40)), GRID[0])


def test_more_rolls_than_boxes(place):
    check(place, lambda x: sum(np.roll(x, (k, k), (0, 1)) for k in range(14)), GRID[:40, :30])


def test_a_long_chain_does_not_recurse():
    def chain(x):
        for k in range(10_000):
            x = (x * 0.999 + k)[::-1]
        return x

    assert_identical(gn.fuse(chain)(GRID[0], device="cpu"), chain(GRID[0]))


def test_a_formula_past_the_limit_is_refused():
    huge = np.broadcast_to(1.0, 2**33)
    with pytest.raises(ValueError, match="too big"):
        gn.fuse(lambda x: (x[:, None] * x).sum())(huge)


@pytest.mark.parametrize(
    "options",
    [{"cpu_threads": 1}, {"cpu_threads": 5}, {"max_blocks": 3}, {"memory_limit": 200_000}],
    ids=str,
)
def test_same_bits_whatever_the_options(place, options):
    def formula(x):
        u = periodic(shrinking(x, 2), 2)
        return u / u.std(0) + u[:, :228].T.sum(0)[:, None][:226], np.interp(
            u, [-1, 0, 1], [3, 1, 2]
        ).sum()

    expected = gn.fuse(formula)(GRID, device="cpu")
    with gn.options(**options):
        for result, wanted in zip(place.call(gn.fuse(formula), GRID), expected, strict=True):
            assert_identical(result, wanted)


def test_host_arrays_larger_than_the_staging_slots(place):
    big = np.random.default_rng(1).normal(size=(1500, 1500))
    check(place, lambda x: (x.T - x[::-1], shrinking(x, 2), x > 0), big)
    check(place, softmax, big, compare=assert_close)


@pytest.mark.parametrize("function", [np.var, np.std, np.nanvar, np.nanmean])
def test_a_selection_is_not_compacted_for_a_moment_with_a_dtype(function):
    assert passes(lambda x, m: function(x[m], dtype=float), GRID, GRID > 0)[1] < 1000


def test_equal_arrays_are_found_in_one_pass():
    assert passes(lambda x, y: np.array_equal(x, y), GRID, GRID.copy()) == (1, 0)


def test_a_loop_of_weighted_histograms_does_not_keep_every_rounds_positions():
    def accumulate(x):
        total = np.zeros(1000)
        for k in range(10):
            total += np.histogram(x * k, 1000, (0, 9), weights=x)[0]
        return total

    x = np.random.default_rng(0).random(300_000)
    assert passes(accumulate, x)[1] < 10 * x.nbytes
