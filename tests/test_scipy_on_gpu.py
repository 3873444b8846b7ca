"""The functions that go to cupyx.scipy, over the options that are listed for them."""

import importlib
import random
import sys
from functools import partial

import numpy as np
import pytest
from offered import check, sample

import gpunum as gn
from gpunum._scipy.libraries import LISTED

pytestmark = pytest.mark.gpu
FUNCTIONS = {name: how for how in LISTED for name in how.names.split()}
ROUNDS = 8
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 1]], bool)
FREE = {
    "size": [3, 4, (2, 5)],
    "footprint": [CROSS, CROSS[:2]],
    "structure": [None, CROSS, CROSS[:2]],
    "origin": [0, -1, (-1, 0)],
    "rank": [0, 2, -1],
    "percentile": [0, 30, 100, -20.5],
    "cval": [0.0, -2.5],
    "prefilter": [True, False],
    "shift": [0.5, (-2.25, 7), (40.5, 1)],
    "kernel_size": [3, (5, 3)],
}


def arrays_for(name, dtype, seed):
    a = sample((37, 41), dtype, seed)
    if name == "solve_triangular":
        return a[:, :37] / 9 + 3 * np.eye(37), a[:, 3] if seed % 2 else a
    if name == "map_coordinates":
        return a, np.hstack([sample((2, 500)) * 30, sample((2, 500), "i4") // 3 / 2])
    if name in ("convolve2d", "correlate2d"):
        return a, sample((17 + seed % 2, 18 + seed // 2 % 2))
    return (a | a[::-1] if dtype == "?" else a.T if seed % 2 else a,)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_listed_function_agrees_with_scipy(name, request):
    if request.config.getoption("--emulate"):
        pytest.skip("the stand-in for CuPy has no cupyx")
    pytest.importorskip("cupyx.scipy")
    how = FUNCTIONS[name]
    function = getattr(importlib.import_module(f"scipy.{how.module}"), name)
    for seed in range(ROUNDS):
        pick = random.Random(seed).choice
        options = {
            key: values[seed % len(values)]
            if values and key == "order"
            else pick(values or FREE[key])
            for key, values in how.options.items()
        }
        options.pop(pick(["size", "footprint"]), None)
        arrays = arrays_for(name, how.dtypes[seed % len(how.dtypes)], seed)
        with gn.profile() as profile:
            check(
                partial(function, **options),
                *arrays,
                device="cuda",
                strict=False,
                rtol=1e-11,
                context=options,
            )
        assert any("CuPy" in each.reason for each in profile.calls), options


def test_without_cupyx_scipy_takes_the_step(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupyx.scipy.ndimage", None)
    median = importlib.import_module("scipy.ndimage").median_filter
    check(lambda a: median(a * 2, 3) + 1, sample((37, 41)), device="cuda", strict=False)
