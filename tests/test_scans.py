"""Scans have the order that order.h gives, on any device."""

import numpy as np
import pytest
from formulas import passes
from places import assert_identical

import gpunum as gn

RUN, CHUNK = 16, 4096


def totals_before(totals):
    return np.concatenate([0 * totals[..., :1], np.cumsum(totals, -1)[..., :-1]], -1)


def in_the_documented_order(x):
    padded = np.concatenate([x, np.zeros(-len(x) % CHUNK)])
    so_far = np.cumsum(padded.reshape(-1, RUN, RUN, RUN), -1)
    for level in range(3):
        totals = so_far[(..., *[-1] * (level + 1))]
        so_far = totals_before(totals)[(..., *[None] * (level + 1))] + so_far
    return so_far.ravel()[: len(x)]


@pytest.mark.parametrize("length", [1, 17, 256, 4097, 200_003])
def test_the_order_is_the_documented_one(place, length):
    x = np.random.default_rng(length).standard_normal(length)
    expected = in_the_documented_order(x)
    running = gn.fuse(lambda x: np.cumsum(x, 0), strict=True)
    for options in [{}, {"cpu_threads": 1, "max_blocks": 2, "memory_limit": 1 << 20}]:
        with gn.options(**options):
            assert_identical(place.call(running, x), expected)
            assert_identical(place.call(running, np.tile(x[:, None], 3))[:, 2], expected)


def test_float32_accumulates_in_float64(place):
    x = np.tile(np.float32([2**30, 1, -(2**30)]), 5000)
    assert place.call(gn.fuse(np.cumsum), x)[-1] == 5000


def test_a_running_product_overflows_only_where_it_is_too_large(place):
    x = np.repeat([2.0**600, 2.0**-600], 300)
    products = place.call(gn.fuse(np.cumprod), x)
    assert products[[0, 1, -2, -1]].tolist() == [2.0**600, np.inf, 2.0**600, 1]


def test_the_map_before_a_scan_is_fused():
    assert passes(lambda x: np.cumsum(x * x + 1, 1), np.ones((9, 99)), device="cpu") == (1, 0)


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.slow
@pytest.mark.parametrize("shape", [(30_000_001,), (3_000_001, 19)])
def test_blocks_that_run_at_once_keep_the_order(shape):
    x = 1 + np.random.default_rng(0).standard_normal(shape) / 1e4
    both = gn.fuse(lambda x: (np.cumsum(x, 0), np.cumprod(x, 0)))
    d = gn.to_device(x, device="cuda")
    for on_gpu, on_cpu in zip(both(d), both(x, device="cpu"), strict=True):
        assert np.array_equal(gn.to_host(on_gpu), on_cpu)
