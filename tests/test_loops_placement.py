"""Where the rounds of a nest run, once its loops have been compiled for the host."""

import collections

import numpy as np
import pytest
from compiled_loops import compiling_cost

import gpunum as gn

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


def places_of(fused, *arguments, **keywords):
    with gn.profile() as profile:
        fused(*arguments, **keywords)
    return collections.Counter((each.name, each.device) for each in profile.calls)


def test_a_nest_with_a_serial_inner_loop_fetches_its_array_once_in_every_call():
    def relax(a, sweeps):
        for _ in range(sweeps):
            for i in range(1, len(a)):
                a[i] += a[i - 1]
                for j in range(1, len(a)):
                    a[i, j] = (a[i, j] + a[i, j - 1]) / 3

    fused, expected = gn.fuse(relax), np.eye(200)
    relax(expected, 8)
    with compiling_cost(20_000):
        for _ in range(6):
            places = places_of(fused, a := gn.to_device(np.eye(200)), 8)
            np.testing.assert_array_equal(a, expected)
    assert places["to_host", "cuda:0"] <= 2


def test_sweeps_in_a_time_loop_are_one_kernel():
    def sweeps(u, steps):
        for _ in range(steps):
            for j in range(1, len(u)):
                u[:, j] = (u[:, j] + 2 * u[:, j - 1] + 1) / (3 + u[:, j - 1] * u[:, j - 1])
            for j in range(1, len(u)):
                u[j] = (u[j] + 2 * u[j - 1] + 1) / (3 + u[j - 1] * u[j - 1])

    fused = gn.fuse(sweeps)
    with compiling_cost(1000):
        fused(gn.to_device(np.eye(500)), 5)
        assert places_of(fused, gn.to_device(np.eye(500)), 5)["a compiled loop", "cuda:0"] == 1


def test_a_compiled_inner_loop_follows_its_large_steps_to_the_gpu():
    def solve(u, steps):
        for step in range(steps):
            u *= 1 + step % 2 / 8
            for _ in range(20):
                u[1:-1] = (u[2:] * u[2:] + u[:-2] * u[:-2] + u[1:-1]) / 4

    fused = gn.fuse(solve)
    with compiling_cost(1000), gn.options(cpu_threads=1):
        for size in (8000, 8000, 30_000, 30_000):
            fused(np.ones(size), 40, device="cpu" if size == 8000 else "auto")
        places = places_of(fused, np.ones(30_000), 40)
    assert places["to_device", "cuda:0"] <= 2
    assert places["a compiled loop", "cpu"] <= 1  # until the call's work has repaid the copies


def test_a_loop_that_compacts_its_arrays_is_weighed_by_their_sizes():
    def survivors(x):
        for _ in range(30):
            x = x * 1.01 + np.sqrt(x) / 50
            x = x[x < 2]
        return x

    fused, x = gn.fuse(survivors), np.linspace(0, 2, 300_000)
    with compiling_cost(1000), gn.options(cpu_threads=1):
        assert places_of(fused, x, device="cpu")["a compiled loop", "cpu"]
        assert places_of(fused, x)["a compiled loop", "cuda:0"]
        np.testing.assert_array_equal(fused(x), survivors(x))
