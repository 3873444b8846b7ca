"""Every element-wise operation, on every dtype, against NumPy, SciPy and mpmath."""

import platform
import re
from pathlib import Path

import awkward
import mpmath
import numpy as np
import pytest
import scipy.special
from formulas import as_tuple, assert_close, check, in_numpy
from places import Place, assert_identical

import gpunum as gn

UFUNCS = sorted(
    {each for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature}
    - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
)
SPECIAL = """erf erfc erfcx erfinv ndtr ndtri log_ndtr gamma gammaln expit logit xlogy xlog1py j0
j1 i0 i0e""".split()  # noqa: SIM905


def documented_ulps():
    """From the manual's table, for each function: the GPU's bound in float32 and in float64."""
    manual = (Path(__file__).parents[1] / "docs/accuracy.md").read_text()
    rows = re.findall(r"^\| (`.*) \| (\d+) \| (\d+) \|$", manual, re.MULTILINE)
    return {
        name: {"float32": int(narrow), "float64": int(wide)}
        for names, narrow, wide in rows
        for name in re.findall(r"`(\w+)`", names)
    }


ULPS = documented_ulps()


def samples(dtype):
    """Two arrays that hold every pair of the dtype's edge values, and then random ones."""
    rng = np.random.default_rng(0)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [
            0.0,
            0.1,
            0.5,
            1,
            1.5,
            2,
            2.5,
            7,
            1e4,
            np.inf,
            np.nan,
            limits.max,
            limits.smallest_subnormal,
        ]
        edges += [-each for each in edges]
        drawn = rng.normal(0, 3, (2, 2500)).astype(dtype)
    else:
        limits = np.iinfo("u1" if dtype.kind == "b" else dtype)
        edges = [n for n in (0, 1, 2, 5, 7, 8, 17, 31, 32, 64, -1, -2, -17, -20) if n >= limits.min]
        edges += [limits.min, limits.max]
        drawn = awkward.values(rng, (2, 2500), dtype)
    pairs = np.stack(np.meshgrid(*[np.array(edges, dtype)] * 2)).reshape(2, -1)
    return np.concatenate([pairs, drawn], axis=1)


def operands_for(ufunc, x, y, widen):
    if ufunc is np.power and x.dtype.kind == "i":
        y = y & 127
    elif ufunc is np.ldexp:
        y = np.where(abs(y) < 1e5, y, 3).astype(np.int64)
    operands = (x, y)[: ufunc.nin]
    kinds = ufunc.resolve_dtypes((*(each.dtype for each in operands), *[None] * ufunc.nout))
    if widen and np.float16 in kinds:
        return ufunc(operands[0].astype("f4"), *operands[1:])
    return ufunc(*operands)


def applicable(ufunc, x, y):
    try:
        return as_tuple(in_numpy(lambda *pair: operands_for(ufunc, *pair, widen=True), x, y))
    except TypeError:
        return None


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_every_ufunc(device, dtype):
    x, y = samples(dtype)
    expected = {ufunc: results for ufunc in UFUNCS if (results := applicable(ufunc, x, y))}
    every = gn.fuse(lambda x, y: [operands_for(each, x, y, widen=False) for each in expected])
    for ufunc, results in zip(expected, every(x, y, device=device), strict=True):
        for actual, wanted in zip(as_tuple(results), expected[ufunc], strict=True):
            if ufunc in (np.fmax, np.fmin) or (
                device == "cuda" and ufunc in (np.maximum, np.minimum)
            ):
                np.testing.assert_array_equal(actual, wanted, strict=True)  # either zero may win
            elif device == "cuda" and ufunc.__name__ in ULPS:
                assert_close(actual, wanted, ufunc)
            else:
                assert_identical(actual, wanted, ufunc)
    for ufunc in set(UFUNCS) - set(expected):
        with pytest.raises(TypeError):
            gn.fuse(operands_for)(ufunc, x, y, False)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_special_functions(device, dtype):
    x, y = samples(np.dtype(dtype))
    if device == "cuda":
        # The manual has the domains. SciPy's gammaln overflows on a subnormal float64.
        size = abs(x.astype(float))
        x = np.where((size < 20) & ((size == 0) | (size > 1e-300)), x, 1)
    ufuncs = [getattr(scipy.special, name) for name in [*SPECIAL, "expm1", "log1p"]]
    compare = assert_identical if device == "cpu" else assert_close
    check(
        Place(device, False),
        lambda *pair: tuple(f(*pair[: f.nin]) for f in ufuncs),
        x,
        y,
        compare=compare,
    )


def ndtri(p):
    return mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1)


# The exact function, and where it is sampled.
EXACT = {
    **{
        name: (getattr(mpmath, name), -9, 9)
        for name in ["exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc"]
    },
    **{
        name: (getattr(mpmath, name), 0.01, 30)
        for name in ["log", "log10", "log1p", "cbrt", "gamma"]
    },
    **{f"arc{name}": (getattr(mpmath, f"a{name}"), -1, 1) for name in ["sin", "cos", "tanh"]},
    "arctan": (mpmath.atan, -9, 9),
    "arcsinh": (mpmath.asinh, -9, 9),
    "arccosh": (mpmath.acosh, 1, 9),
    "exp2": (lambda x: 2**x, -30, 30),
    "log2": (lambda x: mpmath.log(x, 2), 0.01, 30),
    "arctan2": (mpmath.atan2, -9, 9),
    "hypot": (mpmath.hypot, -9, 9),
    "power": (mpmath.power, 0.1, 9),
    "float_power": (mpmath.power, 0.1, 9),
    "logaddexp": (lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)), 1, 9),
    "logaddexp2": (lambda a, b: mpmath.log(2**a + 2**b, 2), 1, 9),
    "erfinv": (mpmath.erfinv, -1, 1),
    "ndtr": (mpmath.ncdf, -9, 9),
    "ndtri": (ndtri, 0.001, 0.999),
    "gammaln": (mpmath.loggamma, 0.01, 30),
    "expit": (lambda x: 1 / (1 + mpmath.exp(-x)), -30, 30),
    "xlogy": (lambda x, y: x * mpmath.log(y), 0.01, 9),
    "xlog1py": (lambda x, y: x * mpmath.log1p(y), -0.9, 9),
    "logit": (lambda p: mpmath.log(p / (1 - p)), 0.001, 0.999),
    "erfcx": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), -5, 30),
    "log_ndtr": (lambda x: mpmath.log(mpmath.ncdf(x)), -40, 3),
    "i0e": (lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), -900, 900),
    "j0": (lambda x: mpmath.besselj(0, x), -7.9, 7.9),
    "j1": (lambda x: mpmath.besselj(1, x), -7.9, 7.9),
    "i0": (lambda x: mpmath.besseli(0, x), -20, 20),
}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", sorted(EXACT))
def test_the_gpu_keeps_the_documented_bounds(name, dtype):
    exact, low, high = EXACT[name]
    ufunc = getattr(scipy.special if name in SPECIAL else np, name)
    operands = np.random.default_rng(1).uniform(low, high, (ufunc.nin, 400)).astype(dtype)
    results = gn.fuse(lambda *each: ufunc(*each))(*operands, device="cuda")
    with mpmath.workdps(40):
        worst = max(
            abs(results.dtype.type(float(exact(*map(mpmath.mpf, point)))) - result)
            / abs(np.spacing(result))
            for point, result in zip(operands.T.tolist(), results, strict=True)
        )
    assert worst <= ULPS[name][results.dtype.name]


def test_every_bound_is_tested():
    assert set(ULPS) == set(EXACT)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_casts_and_promotion(device, dtype):
    x = np.random.default_rng(2).uniform(0, 100, 300).astype(dtype)
    others = [np.linspace(0, 9, 300).astype(each) for each in awkward.DTYPES]

    def mix(x, *others):
        with_arrays = (f(x, each) for each in others for f in (np.add, np.less))
        with_numbers = (x * 3, 2.5 + x, x + True, x * np.float32(0.1), x * np.int16(3), x / 1000)
        return (*with_arrays, *with_numbers, *(x.astype(each.dtype) for each in others))

    check(Place(device, False), mix, x, *others)


def test_integers_compare_by_value(place):
    signed = np.array([-(2**63), -1, 0, 2**53 + 1, 2**63 - 1])
    unsigned = np.array([2**63, 2**64 - 1, 0, 2**53, 2**63], np.uint64)

    def compare(s, u):
        small = s.astype(np.int8)
        return s < u, u <= s, s == u, u != s, small < 1000, small <= -1000, u > -1, s == 2**70

    check(place, compare, signed, unsigned)


def test_integer_division_follows_numpy(place):
    divide = gn.fuse(lambda x: (x % 5, x // 5, x % 0, x // 0, x % -1))
    results = place.call(divide, np.array([-17, 17, -20, -(2**63)]))
    assert [each[:3].tolist() for each in results[:2]] == [[3, 2, 0], [-4, 3, -4]]
    assert not any(each.any() for each in results[2:])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_division_by_a_scalar_is_exact(device, dtype):
    any_bits = np.frombuffer(np.random.default_rng(4).bytes(80_000), dtype)
    edges = samples(np.dtype(dtype))[0]
    x = np.concatenate([any_bits, edges])
    all_ones = np.nextafter(np.array([1, 2.0**-32, 2.0**32], dtype), 0)
    divide = gn.fuse(lambda x, divisor: x / divisor)
    for divisor in [*edges[:26], *edges[-20:], *any_bits[:40], *all_ones]:
        assert_identical(
            divide(x, divisor, device=device), in_numpy(np.divide, x, divisor), divisor
        )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_divisions_by_scalars_are_exact(device, dtype):
    def shrink(x, divisor):
        for _ in range(10):
            x = x / divisor / 3
        return x

    any_bits = np.frombuffer(np.random.default_rng(4).bytes(80_000), dtype)
    x = np.concatenate([any_bits, samples(np.dtype(dtype))[0]])
    for divisor in np.array([0.3, -100, 0.01, 1e20, 0, np.inf], dtype):
        actual = gn.fuse(shrink)(x, divisor, device=device)
        assert_identical(actual, in_numpy(shrink, x, divisor), divisor)


def test_powers(place):
    assert place.call(gn.fuse(lambda x: 0.5 * x**3 + 1), np.array(3_000_000, "f8")) == 1.35e19
    x = np.array([-np.inf, -3, -0.0, 0.1, 7], "f4")
    check(place, lambda x: (x**2, x**0.5, x**-1, x**2.0), x)
    check(place, lambda n: (n**2, n**3, 2**n, n**n, n**0), np.arange(40, dtype="i4"))


def test_negative_integer_powers_raise_and_leave_out_alone(place):
    n = place.put(np.array([1, -1]))
    out = place.put(np.array([7, 7]))
    for power in (lambda n: n**-1, lambda n: 2**n):
        with pytest.raises(ValueError, match="negative integer powers"):
            gn.fuse(power)(n, out=out, device=place.device)
    assert gn.to_host(out).tolist() == [7, 7]


def test_python_numbers_that_do_not_fit(place):
    with pytest.raises(OverflowError):
        place.call(gn.fuse(lambda x: x + 1000), np.ones(3, "i1"))
    assert place.call(gn.fuse(lambda x: x * 1e300), np.ones((), "f4")) == np.inf


@pytest.mark.skipif(platform.machine() != "x86_64", reason="C leaves them to the processor")
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_casts_out_of_range_are_numpys(device, source):
    """NumPy's loop for the last few elements of an array gives other uint32s, so these are many."""
    numbers = [np.nan, np.inf, -np.inf, -1.5, 300.7, -7e4, 2.0**31, -(2.0**31), 3e9, -3e9, 5e9]
    x = np.repeat(np.array([*numbers, 2.0**63, 1e19, 2e19, -1e19], source), 64)

    def casts(x):
        return tuple(x.astype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))

    for pair in zip(gn.fuse(casts)(x, device=device), in_numpy(casts, x), strict=True):
        assert_identical(*pair)
