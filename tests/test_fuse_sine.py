"""The CPU's float64 sine and cosine take a short cut, which must not change one bit of NumPy's."""

import numpy as np
import pytest
from places import assert_identical, run_script

import gpunum as gn


def angles():
    rng = np.random.default_rng(0)
    signed = rng.uniform(-1, 1, 100_000)
    eighths = rng.integers(-(2**27), 2**27, signed.size) >> rng.integers(0, 28, signed.size)
    edges = [0.0, -0.0, 5e-324, 2.0**-20, 2.0**26, 1e300, np.inf, -np.inf, np.nan]
    return {
        "moderate": 7 * signed,
        "where glibc is least exact": 0.125 + abs(signed) / 100,
        "every magnitude": signed * 2.0 ** rng.integers(-40, 60, signed.size),
        "near zeros and quadrants' ends": eighths * np.pi / 4 + signed * 10 ** (-20 * abs(signed)),
        "edges among others": rng.permutation([*edges * 20, *signed[:999]]),
    }


def check(x):
    with np.errstate(invalid="ignore"):
        expected = np.sin(x), np.cos(x)
    results = gn.fuse(lambda x: (np.sin(x), np.cos(x)))(x, device="cpu")
    for result, numpys in zip(results, expected, strict=True):
        assert_identical(result, numpys)


@pytest.mark.parametrize("kind", angles())
def test_angles(kind):
    check(angles()[kind])


def test_every_length_of_a_block():
    for length in range(140):
        check(np.linspace(1, 99, length))


def test_in_place():
    x = angles()["moderate"]
    expected = np.cos(x)
    assert_identical(gn.fuse(np.cos)(x, out=x, device="cpu"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_simd_levels(level):
    script = """
        from test_fuse_sine import angles, check
        for x in angles().values():
            check(x)
    """
    run_script(script, GPUNUM_SIMD=level)
