"""The cases of everyday.py, in a fused function and on DeviceArrays. The oracle is NumPy."""

from functools import partial

import numpy as np
import pytest
from everyday import CASES, arguments_of
from oracle import assert_same, check_program, close, outcome

import gpunum as gn


@pytest.mark.parametrize("name", CASES)
def test_fused(place, name):
    check_program(place, CASES[name], partial(arguments_of, CASES[name]), close, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_on_device_arrays(device, name):
    plain = arguments_of(CASES[name])
    given = tuple(gn.to_device(each, device=device) for each in plain)
    assert_same(outcome(CASES[name], given), outcome(CASES[name], plain), close)
    assert_same(given, plain, close, "argument")


@pytest.mark.parametrize("name", CASES)
def test_traced_once_with_other_numbers(name):
    if name in ("mask_an_array", "rewrite_tolist"):
        with pytest.raises(TypeError, match="retrace=False"):
            gn.fuse(CASES[name], retrace=False)(*arguments_of(CASES[name]))
        return
    fused = gn.fuse(CASES[name], retrace=False)
    for shift in (0, 1):
        plain, given = ([np.roll(x, shift, 0) for x in arguments_of(CASES[name])] for _ in range(2))
        assert_same(outcome(fused, given, device="cpu"), outcome(CASES[name], plain), close)
        assert_same(given, plain, close, "argument")
