"""matvec, vecmat and vecdot against NumPy's products and sums."""

import itertools

import awkward
import numpy as np
import pytest
from places import assert_identical

import gpunum as gn


def check(actual, a, b, context):
    """`actual` must be the sum of `a * b` over the last axis."""
    dtype = np.result_type(a, b).newbyteorder("=")
    if dtype.kind != "f":
        assert_identical(actual, np.sum(a * b, -1, dtype), context)
        return
    with np.errstate(all="ignore"):
        terms = a.astype(dtype).astype(np.longdouble) * b.astype(dtype)
        exact = terms.sum(-1)
        bound = np.finfo(dtype).eps * abs(exact) + 2.0**-49 * abs(terms).sum(-1)
        finite = np.isfinite(exact)
        assert (actual.dtype, actual.shape) == (dtype, exact.shape), context
        assert np.all((abs(actual - exact) <= bound) | ~finite), context
    np.testing.assert_array_equal(actual[~finite], exact[~finite], context)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_awkward_arrays(place, dtype):
    rng = np.random.default_rng(0)
    layouts = itertools.cycle(awkward.LAYOUTS.values())

    def partner(*shape):
        return next(layouts)(awkward.values(rng, shape, dtype))

    for label, array in awkward.arrays(dtype, seed=dtype.num, layouts_per_shape=3):
        if array.ndim >= 1:
            other = partner(*array.shape)
            check(place.call(gn.vecdot, array, other), array, other, label)
        if array.ndim >= 2:
            right, left = partner(array.shape[-1]), partner(array.shape[-2])
            check(place.call(gn.matvec, array, right), array, right, label)
            check(place.call(gn.vecmat, left, array), array.swapaxes(-1, -2), left, label)


@pytest.mark.parametrize(
    ("matrix", "vector"),
    [
        ((5, 40, 30), (5, 30)),
        ((40, 30), (7, 30)),
        ((3, 1, 20, 50), (4, 50)),
        ((1, 20), (900, 20)),
        ((2, 9, 1), (3, 1, 1)),
        ((0, 3, 4), (4,)),
    ],
)
def test_stacks_broadcast(place, matrix, vector):
    rng = np.random.default_rng(1)
    a, x = rng.normal(size=matrix), rng.normal(size=vector)
    check(place.call(gn.matvec, a, x), a, x[..., None, :], "matvec")
    check(place.call(gn.vecmat, x, a.swapaxes(-1, -2).copy()), a, x[..., None, :], "vecmat")


def test_mixed_dtypes_promote():
    for first, second in itertools.product(awkward.DTYPES, repeat=2):
        a, x = np.arange(6).reshape(2, 3).astype(first), np.arange(3).astype(second)
        assert_identical(gn.matvec(a, x, device="cpu"), a @ x)


@pytest.mark.parametrize("dtypes", [("i1", "u1"), ("i4", "f4"), ("?", "f8"), ("u8", "i8")])
def test_mixed_dtypes_compute_in_the_common_one(place, dtypes):
    rng = np.random.default_rng(2)
    a = awkward.values(rng, (30, 200), np.dtype(dtypes[0]))
    x = awkward.values(rng, (200,), np.dtype(dtypes[1]))
    check(place.call(gn.matvec, a, x), a, x, str(dtypes))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("length", [17, 1000, 65_537])
def test_long_integer_rows_wrap_as_numpy_does(place, dtype, length):
    A = np.random.default_rng(0).integers(0, 1 << 64, (5, 2 * length), "u8").astype(dtype)
    for rows in (A[:, :length], A[:, ::-2]):
        assert_identical(place.call(gn.matvec, rows, rows[0]), rows @ rows[0])


def test_vecdot_axis(place):
    a, x = np.arange(24).reshape(2, 3, 4), np.array([5, -1])
    assert_identical(place.call(gn.vecdot, a, x, axis=0), np.vecdot(a, x, axis=0))


def test_one_operand_resident(device):
    rng = np.random.default_rng(3)
    a, x = rng.integers(-9, 9, (700, 1100)), rng.integers(-9, 9, 1100)
    for operands in [(gn.to_device(a, device=device), x), (a, gn.to_device(x, device=device))]:
        result = gn.matvec(*operands)
        assert result.device.startswith(device)
        assert_identical(gn.to_host(result), a @ x)


def test_out_may_be_the_vector(place):
    rng = np.random.default_rng(4)
    a, x = rng.integers(-9, 9, (1200, 1200)), rng.integers(-9, 9, 1200)
    out = place.put(x.copy())
    assert gn.matvec(place.put(a), out, out=out, device=place.device) is out
    assert_identical(gn.to_host(out), a @ x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_row_gives_the_same_bits_among_others_as_alone(dtype):
    """The CPU takes rows four or sixteen at a time where it can."""
    rng = np.random.default_rng(5)
    for length in [*range(1, 140), 256, 257, 511, 513, 640, 4097, 9000]:
        padded = np.full((19, length + 3), np.nan, dtype)  # what follows a row must not count
        a = padded[:, :length]
        x = rng.normal(size=length).astype(dtype)
        a[:] = rng.normal(size=a.shape)
        a[:, 0] -= (a @ x) / x[0]  # the sums cancel, so that every rounding shows
        alone = [gn.vecdot(row, x, device="cpu") for row in a]
        assert_identical(gn.matvec(a, x, device="cpu"), alone, length)
        check(np.array(alone), a, x, length)
