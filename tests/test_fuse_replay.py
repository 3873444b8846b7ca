"""With retrace=False a trace is used again only where the plain function would do the same."""

import dataclasses
import random
import types
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from places import assert_identical, counting_runs

import gpunum as gn

X = np.arange(4.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, t: x * ((t > 0) + (t > 1)),
        lambda x, t: x.astype("f4") * (t * t + 1),
        lambda x, t: x.astype("i1") * (-(t > 1) * 3),
        lambda x, t: x.astype("i1") < (t > 1) * 1000,
        lambda x, t: x.astype("i2") ** ((t > 1) + 1),
        lambda x, t: x * divmod(t, 2)[1] * (t // 0.3),
        lambda x, t: x * isinstance(t, float) * np.isscalar(t),
        lambda x, t: np.where(t > 1, x.astype("f4"), t),
        lambda x, t: x.astype("f4") * np.sqrt(t),
    ],
)
def test_floats_have_pythons_arithmetic(place, function):
    fused = gn.fuse(function, retrace=False)
    for t in (2.5, 0.5, 0.1):
        result = fused(place.put(X), t, device=place.device)
        assert_identical(gn.to_host(result), function(X, t))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, t: x * (1 / (t + 1)), ZeroDivisionError),
        (lambda x, t: x * t**0.5, TypeError),
        (lambda x, t: x.astype("u1") + ((t > 0) - 1), OverflowError),
    ],
)
def test_floats_have_pythons_errors(function, error):
    fused = gn.fuse(function, retrace=False)
    assert_identical(fused(X, 4.0), function(X, 4.0))
    with pytest.raises(error):
        fused(X, -1.0)


class Grid:
    def __init__(self):
        self.k = 2.0
        self.inner = types.SimpleNamespace(weights=np.ones(4), offsets=[0, 1])


def test_a_changed_attribute_is_seen():
    def function(x, g):
        return x * g.k * g.inner.weights + g.inner.offsets[1]

    fused, g = gn.fuse(function, retrace=False), Grid()
    for change in (
        lambda: None,
        lambda: setattr(g, "k", 3.0),
        lambda: g.inner.weights.put(2, 7),
        lambda: g.inner.offsets.reverse(),
    ):
        change()
        expected = function(X, g)
        with counting_runs("function") as calls:
            assert_identical(fused(X, g), expected)
            assert_identical(fused(X, g), expected)
        assert len(calls) == 1


@pytest.mark.parametrize("put", [np.array, lambda a: gn.to_device(a, device="cpu")])
def test_a_change_to_one_element_of_a_large_attribute_is_seen(put):
    fused, g = gn.fuse(lambda x, g: (x[1] * (g.k * 2)).sum(), retrace=False), Grid()
    g.k = put(np.zeros(200_000))
    for value in (1, 2):
        g.k[12_345] = value
        assert fused(X, g) == 2 * value


@dataclasses.dataclass(frozen=True)
class Parameters:
    k: float


def test_equal_arguments_of_other_types_are_told_apart():
    fused = gn.fuse(lambda x, p: x * p.k, retrace=False)
    for k in (2, 2.0, np.float32(2), 0.0, -0.0, True, 1):
        assert_identical(fused(np.arange(3), Parameters(k)), np.arange(3) * k)


GENERATOR = np.random.default_rng(0)


def draws_in_a_helper(x):
    return x + GENERATOR.normal()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, rng: x + np.random.random(x.shape),
        lambda x, rng: x + random.random(),
        lambda x, rng: x + rng.random(x.shape),
        lambda x, rng: x + np.random.default_rng().random(),
        lambda x, rng: draws_in_a_helper(x),
    ],
)
def test_random_numbers_are_drawn_anew(function):
    fused, rng = gn.fuse(function, retrace=False), np.random.default_rng(1)
    assert len({fused(X, rng).tobytes() for _ in range(3)}) == 3


def test_threads_may_evict_each_others_traces():
    fused = gn.fuse(lambda x, n: x + n, retrace=False)

    def work(first):
        return all(fused(X, n)[0] == n for n in range(first, first + 600))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(0, 3000, 500)))


STEPS, FLAGS = 0, SimpleNamespace(dirty=True)


def test_a_write_to_a_global_or_an_attribute_happens_on_every_call():
    class Solver:
        @gn.fuse(retrace=False)
        def step(self, u):
            u += 1
            self.steps += 1

    def counting(u):
        global STEPS
        STEPS += 1
        return u + 1

    def flagging(u):
        FLAGS.dirty = True
        return u + 1

    solver, u, first = Solver(), np.zeros(3), STEPS
    others = [gn.fuse(f, retrace=False) for f in (counting, flagging)]
    for turn in range(1, 4):
        solver.steps = 0
        for f in (solver.step, solver.step, *others):
            f(u)
        assert (solver.steps, STEPS - first, FLAGS.dirty) == (2, turn, True)
        FLAGS.dirty = False


def test_a_change_to_an_argument_itself_happens_on_every_call():
    @gn.fuse(retrace=False)
    def f(x):
        x.resize(2, 3)
        x.flags.writeable = False

    for x in (np.zeros(6), np.zeros(6)):
        f(x)
        assert (x.shape, x.flags.writeable) == ((2, 3), False)
