"""Complex numbers, against NumPy and mpmath."""

import pickle
import re
from pathlib import Path

import mpmath
import numpy as np
import pytest
from formulas import in_numpy
from places import assert_identical

import gpunum as gn

DTYPES = ["complex64", "complex128"]
EXACT = {
    **{name: getattr(mpmath, name) for name in "exp log log10 sqrt".split()},  # noqa: SIM905
    **{name: getattr(mpmath, name) for name in "sin cos tan sinh cosh tanh".split()},  # noqa: SIM905
    "log2": lambda z: mpmath.log(z, 2),
    "absolute": abs,
    "angle": mpmath.arg,
    "multiply": lambda z, w: z * w,
    "divide": lambda z, w: z / w,
    "reciprocal": lambda z: 1 / z,
    "exp2": lambda z: 2**z,
    "power": mpmath.power,
}
SAME_BITS = "add subtract negative conjugate rint equal not_equal less greater_equal isnan isinf"


def documented_bounds():
    manual = (Path(__file__).parents[1] / "docs/accuracy.md").read_text()
    rows = re.findall(r"^\| (`.*`) \| (\d+)[^|]* \|$", manual, re.MULTILINE)
    return {name: int(bound) for names, bound in rows for name in re.findall(r"`(\w+)`", names)}


def paired(real, imag, dtype):
    made = np.empty(np.broadcast(real, imag).shape, dtype)
    made.real, made.imag = real, imag
    return made


def specials(dtype):
    edges = np.array([0, 0.5, 1, 3, np.inf, np.nan])
    edges = np.concatenate([edges, -edges])
    return paired(edges, edges[:, None], dtype).ravel()


def operands_of(name, values):
    return (values[:, None], values) if getattr(getattr(np, name), "nin", 1) == 2 else (values,)


def fused(name, operands, device):
    return gn.fuse(lambda *z: getattr(np, name)(*z), strict=True)(*operands, device=device)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_documented_bounds(device, name, dtype):
    rng = np.random.default_rng(0)
    count = len(operands_of(name, np.ones(1)))
    sizes = np.concatenate([10 ** rng.uniform(-4, 1, (count, 200)), np.ones((count, 50))], 1)
    operands = (sizes * np.exp(1j * rng.uniform(-np.pi, np.pi, sizes.shape))).astype(dtype)
    operands[1:] /= 3
    results = fused(name, operands, device)
    assert results.dtype == getattr(np, name)(*operands).dtype
    with mpmath.workdps(40):
        for point, result in zip(operands.T.tolist(), results.tolist(), strict=True):
            exact = EXACT[name](*map(mpmath.mpc, point))
            error = abs(result - exact) / abs(exact) / np.finfo(dtype).eps
            growth = max(1, abs(mpmath.log(point[0]) * point[-1])) if name == "power" else 1
            growth = max(1, abs(point[0])) if name == "exp2" else growth
            assert error <= documented_bounds()[name] * growth, point


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*sorted(EXACT.keys() - {"power"}), *SAME_BITS.split()])
def test_zeros_infinities_and_nan(device, name, dtype):
    operands = operands_of(name, specials(dtype))
    actual, expected = fused(name, operands, device), in_numpy(getattr(np, name), *operands)
    if name not in EXACT:
        assert_identical(actual, expected)
    # The standard leaves the sign of one part open if the other is NaN.
    has_nan = np.isnan(expected)
    for ours, theirs in [(actual.real, expected.real), (actual.imag, expected.imag)]:
        ours, theirs = (np.where(has_nan, abs(x), x).astype(float) for x in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_branch_cuts_follow_the_sign_of_zero(device, dtype):
    z = paired(-4, [0.0, -0.0], dtype)
    assert fused("sqrt", [z], device).tolist() == [2j, -2j]
    assert np.sign(fused("log", [z], device).imag).tolist() == [1, -1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("end", ["max", "tiny"])
def test_nothing_overflows_early(device, dtype, end):
    size = getattr(np.finfo(dtype), end) * (0.1 if end == "max" else 1)
    z = paired([3 * size, size], [4 * size, 0], dtype)
    for name, operands in [
        ("absolute", [z]),
        ("divide", [z, z[::-1]]),
        ("sqrt", [z]),
        ("log", [z]),
    ]:
        wide = getattr(np, name)(*(each.astype(np.clongdouble) for each in operands))
        np.testing.assert_allclose(fused(name, operands, device), wide, 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [*DTYPES, ">c16"])
def test_jobs(place, dtype):
    a = paired(*np.random.default_rng(1).standard_normal((2, 60, 140)), dtype)[::-1, ::2]
    wide, tolerance = a.astype(np.clongdouble), 40 * np.finfo(dtype).eps
    jobs = {
        gn.sum: ((a,), wide.sum()),
        gn.nanmean: ((a,), wide.mean()),
        gn.var: ((a,), wide.var()),
        gn.matvec: ((a, a[0]), wide @ wide[0]),
        gn.vecmat: ((a[:, 0], a), wide[:, 0].conj() @ wide),
        gn.vecdot: ((a, a.real), (wide.conj() * wide.real).sum(1)),
        gn.polyval: ((a[0, :5], a), np.polyval(wide[0, :5], wide)),
    }
    for job, (operands, expected) in jobs.items():
        actual = place.call(job, *operands)
        assert actual.dtype == (a.real if job is gn.var else a).dtype.newbyteorder("=")
        np.testing.assert_allclose(actual, expected, 0, tolerance * abs(expected).max(), str(job))


@pytest.mark.parametrize("dtype", DTYPES)
def test_device_arrays(device, dtype):
    z = paired(*np.arange(24.0).reshape(2, 3, 4), dtype).T
    d = gn.to_device(z, device=device)
    assert_identical(gn.to_host(pickle.loads(pickle.dumps(d))), z)
    assert_identical(
        gn.to_host(gn.full(3, 1 - 2j, dtype, device=device)), np.full(3, 1 - 2j, dtype)
    )
    d.imag[0], z.imag[0] = 7, 7
    assert_identical(gn.to_host(d[::-1]), z[::-1])
    assert complex(d[1:2, 2]) == z[1, 2]
    if device == "cpu":
        assert_identical(np.from_dlpack(d), z)


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack(library, dtype):
    z = paired(np.arange(6.0), 2, dtype)
    theirs = pytest.importorskip(library).from_dlpack(gn.to_device(z, device="cuda"))
    assert gn.sum(theirs * 1j) == z.sum() * 1j


def test_dropping_the_imaginary_part_warns(place):
    with pytest.warns(np.exceptions.ComplexWarning):
        assert place.call(gn.fuse(lambda z: z.astype(float)), np.array([1 + 2j])).tolist() == [1]


@pytest.mark.parametrize("dtype", ["i8", "f8", "c16"])
def test_whole_powers_are_exact(place, dtype):
    n = (np.arange(400) % 199 - 99).astype(dtype)
    found = place.call(gn.fuse(lambda n: 1j**n), n)
    np.testing.assert_array_equal(found, np.array([1, 1j, -1, -1j])[n.real.astype(int) % 4])
