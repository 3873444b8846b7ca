"""Which neighbouring commands are offered as one, and that the answers stay NumPy's."""

import numpy as np
import pytest
from formulas import forget_programs, summaries
from oracle import check_program
from places import assert_identical

import gpunum as gn
from gpunum._compile import horizontal

GRID = np.random.default_rng(0).random((70, 90))


def commands(function, *operands):
    return [command for each in summaries(function, *operands) for command in each.commands]


def kernels(function, *operands):
    found = (getattr(each, "fused_kernel", None) for each in commands(function, *operands))
    return [each for each in found if each]


def pairs(function, *operands):
    return sum("taking_turns" in each.source for each in kernels(function, *operands))


def test_the_regions_of_a_write_share_a_kernel():
    assert [len(each.batches) for each in kernels(lambda u: np.pad(u * 2, 1), GRID)] == [5]


def test_the_boxes_of_a_roll_are_one_map_with_seams():
    first, *others = commands(lambda u: u + np.roll(u, (1, 2), (0, 1)), GRID)
    assert (len(others), first.fused_commands, first.fused.space.shape) == (3, 4, GRID.shape)
    assert [[(seam.cut, seam.jump) for seam in each.seams] for each in first.fused.inputs] == [
        [],
        [(1, -GRID.nbytes), (2, -GRID[0].nbytes)],
    ]
    assert not commands(lambda u: u + np.roll(u, 1, 1), GRID[:, :9])[0].fused


@pytest.mark.parametrize(
    ("function", "counts"),
    [
        (lambda x, w: [(w * x**k).sum(1) for k in range(1, 7)], [2, 4]),
        (lambda x, w: [(w * x).sum(1), (w * x).sum(0)], []),
        (lambda x, w: [(x * x).sum(1), (w * w).sum(1)], []),
        (lambda x, w: (x * (x * x).sum(1, keepdims=True)).sum(1), []),
    ],
)
def test_sums_over_the_same_arrays_are_one_command(function, counts):
    found = commands(function, GRID, GRID + 1)
    assert sorted(each.fused_commands for each in found if each.fused) == counts


def slopes(u):
    return np.diff(u, axis=0), np.diff(u, axis=1)


def staggered(p):
    u, v = np.ones((len(p), p.shape[1] - 1)), np.ones((len(p) - 1, p.shape[1]))
    for _ in range(3):
        u -= 0.1 * (p[:, 1:] - p[:, :-1])
        v -= 0.1 * (p[1:] - p[:-1])
        p[1:-1, 1:-1] -= 0.1 * (np.diff(u[1:-1], axis=1) + np.diff(v[:, 1:-1], axis=0))
    return u, v


def written_in_place(p):
    u, v = np.cumsum(p > 0.5, 0) * 1.0, np.cumsum(p > 0.5, 1) * 1.0
    for _ in range(3):
        u[:, :-1] -= 0.1 * (p[:, 1:] - p[:, :-1])
        v[:-1] -= 0.1 * (p[1:] - p[:-1])
        p[1:, 1:] -= 0.1 * (np.diff(u[1:], axis=1) + np.diff(v[:, 1:], axis=0))
    return u, v


def one_needs_the_other(u):
    smooth = np.sqrt(np.sqrt(u[1:] + u[:-1])) / 3
    return smooth, smooth[1:] + smooth[:-1] + u[2:]


def through_a_table(u):
    return np.take(u * 2, (u * 9).astype(int), mode="clip")


PAIRED = [slopes, staggered, written_in_place]
UNPAIRED = {
    "dependent": one_needs_the_other,
    "table": through_a_table,
    "transposed": lambda u: (u[1:] * 2, u[:70, :70] + u[:70, :70].T),
    "narrow": lambda u: (u[1:] > 0.5, u[:, 1:] > 0.5),
}


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(horizontal, "FEWEST_TO_PAIR", 1000)
    forget_programs()
    yield
    forget_programs()


@pytest.mark.parametrize("function", PAIRED)
def test_large_maps_that_read_one_array_take_turns(function):
    assert pairs(function, np.ones((1500, 1500))) > 0
    assert pairs(function, GRID) == 0


@pytest.mark.usefixtures("all_are_large")
@pytest.mark.parametrize("name", UNPAIRED)
def test_other_maps_keep_their_own_launches(name):
    assert pairs(UNPAIRED[name], GRID) == 0


@pytest.mark.usefixtures("all_are_large")
@pytest.mark.parametrize("function", [*PAIRED, one_needs_the_other, through_a_table])
def test_the_answer_is_numpys(place, function):
    check_program(place, function, lambda: (GRID.copy(),), assert_identical)


@pytest.mark.usefixtures("all_are_large")
def test_an_out_may_be_the_array_that_both_read(place):
    def both(u):
        return u[1:] - u[:-1], u * 2

    for function, turn in [(both, 1), (lambda u: both(u)[::-1], -1)]:
        u, rise = place.put(GRID.copy()), place.put(np.empty((69, 90)))
        gn.fuse(function)(u, out=(rise, u)[::turn], device=None if place.resident else place.device)
        for actual, expected in zip((rise, u), both(GRID), strict=True):
            assert_identical(gn.to_host(actual), expected)
