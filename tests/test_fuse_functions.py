"""NumPy's functions, views and reductions in a fused function, and on DeviceArrays."""

import awkward
import numpy as np
import pytest
from formulas import as_tuple, assert_close, check, in_numpy
from places import assert_identical
from test_reduce import REDUCTIONS

import gpunum as gn
from gpunum._cli.demo.relaxation import relax

RNG = np.random.default_rng(0)
A = RNG.normal(0, 3, (6, 140))
V = RNG.normal(0, 3, 140).astype("f4")
N = RNG.integers(-500, 500, (6, 140), dtype="i2")
KNOTS = np.array([-4, -1, -1, 0.5, 3])
WEIGHTS = RNG.uniform(1, 2, 6)


def in_place(a, v, n):
    b = a * 2
    alias, view, element, copy = b, b.T[1:][::-1], b[0, 0], b.copy()
    b += v
    b[b < 0] = 0
    b[n[:, 0] > 0] = -1
    np.multiply(b, 3, out=b)
    total = first = n.max()
    total += 1
    return alias, view, element, copy, total, first


def unpacked(a, v, n):
    slope, offset = v[:2]
    return slope * a + offset, sum(row for row in n), a / len(a) + a.shape[1] + a.size + a.ndim


# Each takes A, V and N.
EXACT = {
    "where": lambda a, v, n: (np.where(a > 0, v, 0), np.where(n, 1, 2.5), np.where(a > v, n, v)),
    "select": lambda a, v, n: np.select([a < -1, a > 1], [v, n], 7),
    "clip": lambda a, v, n: (
        np.clip(a, -1, v),
        a.clip(None, 1),
        np.clip(n, -3, 2.5),
        np.clip(n, 1, None),
    ),
    "round": lambda a, v, n: (
        np.round(a),
        np.round(v, 2),
        a.round(-1),
        np.round(n, -2),
        np.round(n, 1),
    ),
    "interp": lambda a, v, n: (
        np.interp(a, KNOTS, KNOTS**2),
        np.interp(n, KNOTS, v[:5], -7, 7),
        np.interp(v, [1], [2]),
    ),
    "copies": lambda a, v, n: (a, a.copy(), a.astype("f4"), np.copy(n), v.astype(int), +v),
    "like": lambda a, v, n: (
        np.zeros_like(a),
        np.ones_like(n, bool),
        np.full_like(v, 2.5, shape=(2, 3)),
        np.full_like(n, v),
    ),
    "transposes": lambda a, v, n: (
        a.T,
        a[None].transpose(2, 0, 1) * 2,
        np.swapaxes(a, 0, 1),
        np.moveaxis(n[None], 0, -1),
    ),
    "slices": lambda a, v, n: (
        a[1:-1, ::-3] + v[2::3].max(),
        a[-1],
        (a + v)[..., 5],
        a[4:2],
        n[2, -3],
        a[:, None, 7:],
    ),
    "stencil": lambda a, v, n: (
        a[1:-1, 2:] + a[1:-1, :-2] + a[2:, 1:-1] + a[:-2, 1:-1] - 4 * a[1:-1, 1:-1]
    ),
    "splits": lambda a, v, n: (
        (a * v).reshape(2, 3, -1, 7)[1],
        a.T.reshape(70, 2, 6),
        n.reshape(6, 1, 140),
    ),
    "merges": lambda a, v, n: (
        a.ravel()[::7],
        (a * v).reshape(-1),
        a.T.ravel() + 1,
        n.reshape(140, 6),
        n.reshape(21, 40, order="F"),
        n[:, :9].flatten(),
    ),
    "broadcast": lambda a, v, n: (
        np.broadcast_to(v, (3, 140)),
        np.expand_dims(n, (0, -1)),
        np.squeeze(a[:1]),
        a[:, :1] * v,
    ),
    "flip": lambda a, v, n: (np.flip(a), np.flip(n, 1), np.flipud(a), np.fliplr(a + v)),
    "roll": lambda a, v, n: (
        np.roll(a, 1, 0) - np.roll(a, -3, 1),
        np.roll(a * v, (2, 9), (0, 1)),
        np.roll(n, 150),
        np.roll(v, 140),
    ),
    "views of rolls": lambda a, v, n: (
        np.roll(v, 5)[::-3],
        np.roll(v, 5).reshape(7, 20),
        np.roll(np.roll(a.T, 1, 0)[2:], 4, 0),
        np.roll(v, 3)[1],
    ),
    "reduced rolls": lambda a, v, n: (np.roll(n, 1, 1).argmax(1), (n * np.roll(n, 1, 0)).sum(1)),
    "diff": lambda a, v, n: (np.diff(a), np.diff(n, 3, axis=0), np.diff(v > 0), np.diff(v, 0)),
    "outer": lambda a, v, n: (
        np.outer(n[:2, :3], v),
        np.subtract.outer(v, a[:, 0]),
        np.outer(KNOTS, v),
    ),
    "ufunc methods": lambda a, v, n: (
        np.maximum.reduce(a),
        np.add.reduce(n, 1),
        np.multiply(n, n, dtype="i8"),
        *divmod(n, 7),
        np.ptp(a, 1),
    ),
    "integer products": lambda a, v, n: (
        n @ n[0],
        n[:, 0] @ n,
        np.dot(n[0], n[1]),
        n.dot(2),
        (n > 400) @ (n[0] > 400),
    ),
    "in place": in_place,
    "unpacked": unpacked,
}
CLOSE = {
    "sinc": lambda a, v, n: (np.sinc(a), np.sinc(v * 0), np.sinc(n)),
    "polyval": lambda a, v, n: (
        np.polyval([1, 0.5, 9], a),
        np.polyval(WEIGHTS, abs(v)),
        np.polyval(a[0, :2], KNOTS),
    ),
    "average": lambda a, v, n: (
        np.average(a),
        np.average(n, 0, WEIGHTS),
        np.average(a, weights=abs(a), keepdims=True),
    ),
    "norm": lambda a, v, n: (
        np.linalg.norm(a),
        np.linalg.norm(n, axis=1),
        *(np.linalg.norm(v, order) for order in (0, 1, 2, 3, np.inf, -np.inf)),
    ),
    "products": lambda a, v, n: (
        a @ v,
        WEIGHTS @ a,
        np.dot(a[0], a[1]),
        np.vecdot(a, a, axis=0),
        (a * a) @ abs(v),
    ),
    "standardise": lambda a, v, n: (a - a.mean(0)) / a.std(0),
    "softmax": lambda a, v, n: (e := np.exp(a - a.max(1, keepdims=True))) / e.sum(1, keepdims=True),
    "density": lambda a, v, n: np.exp(-0.5 * (a[0][:, None] - v) ** 2).mean(axis=1),
    "blocks": lambda a, v, n: (a * a).reshape(3, 2, 70, 2).mean((1, 3)),
}
CASES = {name: (f, assert_identical) for name, f in EXACT.items()} | {
    name: (f, assert_close) for name, f in CLOSE.items()
}


@pytest.mark.parametrize("name", CASES)
def test_fused(place, name):
    function, compare = CASES[name]
    check(place, function, A, V, N, compare=compare)


@pytest.mark.parametrize("name", CASES)
def test_on_device_arrays(device, name):
    function, compare = CASES[name]
    results = as_tuple(function(*(gn.to_device(each, device=device) for each in (A, V, N))))
    for actual, expected in zip(results, as_tuple(in_numpy(function, A, V, N)), strict=True):
        assert isinstance(actual, gn.DeviceArray if np.ndim(expected) else np.generic)
        compare(gn.to_host(actual), expected, name)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_give_the_bits_of_gpunums_own(device, name, dtype):
    rng = np.random.default_rng(1)
    array = awkward.values(rng, (3, 9000, 4), np.dtype(dtype))
    if name.startswith("nan") and dtype == "f4":
        array[1, ::5, 2] = np.nan
    axes = [None, 0, 1, 2]

    @gn.fuse
    def reduce(x):
        return [
            getattr(module, name)(-x, axis) for axis, module in zip(axes, [np, gn] * 2, strict=True)
        ]

    for axis, result in zip(axes, reduce(array, device=device), strict=True):
        assert_identical(result, getattr(gn, name)(-array, axis, device="cpu"), axis)


def test_gpunums_functions_give_the_same_bits_inside(place):
    p = np.poly([1] * 7)

    def jobs(a, v):
        return (
            *gn.minmax(a, 1),
            gn.var(a, 0, ddof=1, keepdims=True),
            gn.nansum(np.where(a > 0, np.nan, a), dtype=int),
            gn.mean(a, dtype="f4"),
            gn.matvec(a.astype("f4"), v),
            gn.vecmat(v, a.T),
            gn.polyval(p, a),
            gn.polyval(p, 1 + a / 1000, ascending=True, compensated=True),
            gn.polyval([], v),
            gn.polyval(v[:4], v),
        )

    check(place, jobs, A, V)


def test_heavy_formulas_feed_short_and_long_reductions(place):
    def heavy(x):
        for _ in range(40):
            x = x / 3 + 1 / (x * x + 1)
        return x

    for shape in [(500, 4), (3, 5001), (300, 8)]:
        x = np.random.default_rng(2).normal(size=shape)
        for axis in (0, 1):
            result = place.call(gn.fuse(lambda x, axis=axis: heavy(x).sum(axis)), x)
            assert_identical(result, gn.sum(heavy(x), axis, device="cpu"))


@pytest.mark.parametrize("dtype", ["f4", "i1", "f8"])
def test_awkward_arrays(place, dtype):
    def formula(x, y):
        return np.where(x > y, x - y, x * 3), np.count_nonzero(x != y, axis=-1 if x.ndim else None)

    rng = np.random.default_rng(3)
    for _, array in awkward.arrays(np.dtype(dtype), seed=4, layouts_per_shape=1):
        other = awkward.values(rng, array.shape[1:], np.dtype(dtype))
        actual = place.call(gn.fuse(formula), array, other)
        for result, expected in zip(actual, in_numpy(formula, array, other), strict=True):
            assert_identical(result, expected, (array.shape, array.strides))


@pytest.mark.parametrize("retrace", [True, False])
def test_relaxation(place, retrace):
    rng = np.random.default_rng(5)
    a, c = rng.uniform(0, 100, (200, 200)).astype("f4"), rng.uniform(0, 100, 200).astype("f4")
    result, expected = place.call(gn.fuse(relax, retrace=retrace), a, c), relax(a, c)
    assert_identical(result[:, :-1], expected[:, :-1])
    assert_close(result[:, -1], expected[:, -1])


def test_rows_less_their_means(place):
    centred = place.call(
        gn.fuse(lambda x: x - x.mean(1)[:, None]), np.array([[1.0, 2, 6], [10, 20, 60]])
    )
    assert centred.tolist() == [[-2, -1, 3], [-20, -10, 30]]
