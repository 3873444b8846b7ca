"""What fastmath=True may change, and what it may not."""

import ctypes.util
import platform

import mpmath
import numpy as np
import pytest
import scipy.special
from formulas import in_numpy
from places import assert_identical, run_script
from test_fuse_operations import EXACT, samples

import gpunum as gn

FROM_LIBMVEC = """exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh
cosh tanh arcsinh arccosh arctanh erf erfc power arctan2 hypot""".split()  # noqa: SIM905
ULPS = 4


def ufunc_named(name):
    return getattr(np, name, None) or getattr(scipy.special, name)


def on_cpu(ufunc, *operands):
    return gn.fuse(lambda *each: ufunc(*each), fastmath=True)(*operands, device="cpu")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_arithmetic_stays_within_its_bounds(device, dtype):
    x, y = np.random.default_rng(3).uniform(0.5, 4, (2, 5000)).astype(dtype)

    def formulas(x, y):
        return x / 7, x / y, x * y + 3, 20 - x * x, np.exp(x)

    results = gn.fuse(formulas, fastmath=True)(x, y, device=device)
    exact = formulas(x.astype(np.longdouble), y.astype(np.longdouble))
    if device == "cpu":
        for result, wanted in zip(results[:4], formulas(x, y), strict=False):
            assert_identical(result, wanted)
    else:
        for result, wanted, ulps in zip(
            results, exact, [1.5, 2, 0.51, 0.51, 2 + 1.2 * x], strict=True
        ):
            assert np.all(abs(result - wanted) <= ulps * np.spacing(result))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", FROM_LIBMVEC)
def test_functions_on_the_cpu(name, dtype):
    exact, low, high = EXACT[name]
    ufunc = ufunc_named(name)
    operands = np.random.default_rng(1).uniform(low, high, (ufunc.nin, 203)).astype(dtype)
    results = on_cpu(ufunc, *operands)
    with mpmath.workdps(40):
        wanted = [float(exact(*map(mpmath.mpf, point))) for point in operands.T.tolist()]
    assert np.all(abs(np.array(wanted, dtype) - results) <= ULPS * abs(np.spacing(results)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", FROM_LIBMVEC)
def test_edge_values_on_the_cpu(name, dtype):
    ufunc = ufunc_named(name)
    operands = samples(np.dtype(dtype))[: ufunc.nin, : 26 * 26]
    results, wanted = on_cpu(ufunc, *operands), in_numpy(ufunc, *operands)
    limits = np.finfo(dtype)
    np.testing.assert_allclose(results, wanted, rtol=2 * ULPS * limits.eps, atol=limits.tiny)
    assert_identical(np.signbit(results[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_value_does_not_depend_on_its_place_or_its_neighbours(dtype):
    x = np.random.default_rng(2).uniform(0.1, 9, 40).astype(dtype)
    x[[3, 20, 21]] = 1e30, np.nan, 1e6
    for ufunc in (np.sin, np.exp, lambda x: x**1.3, lambda x: 1.3**x):
        whole = on_cpu(ufunc, x)
        for start in range(len(x)):
            assert_identical(on_cpu(ufunc, x[start:]), whole[start:])
            assert_identical(on_cpu(ufunc, x[start : start + 1]), whole[start : start + 1])


def sines():
    return on_cpu(np.sin, np.linspace(0, 9, 1000))


def test_the_library_is_used_only_when_asked_for():
    cpu = np._core._multiarray_umath.__cpu_features__
    if not (platform.machine() == "x86_64" and cpu["AVX2"] and ctypes.util.find_library("mvec")):
        pytest.skip("this machine has no libmvec with AVX2")
    x = np.linspace(0, 9, 1000)
    assert np.any(sines() != np.sin(x))
    assert_identical(gn.fuse(lambda x: np.sin(x))(x, device="cpu"), np.sin(x))


@pytest.mark.slow
def test_the_simd_cap_changes_no_bit():
    script = f"""
        from test_fastmath import sines
        assert sines().tolist() == {sines().tolist()}
    """
    run_script(script, GPUNUM_SIMD="baseline")
