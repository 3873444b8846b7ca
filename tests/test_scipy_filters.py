"""SciPy's filters and sampling, against SciPy itself and bit for bit."""

import itertools
import random
from functools import partial

import numpy as np
import pytest
from offered import check, sample
from scipy import interpolate, ndimage, signal

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
MODES += ["grid-mirror", "grid-wrap", "grid-constant"]
DTYPES = ["f8", "f4", "u1", "i2", "u2", "i4", "u4", "i8"]
SHAPES = [(23,), (12, 15), (9, 10, 11)]
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 1]], bool)


def origin_for(pick, length):
    return pick(range(-(length // 2), (length + 1) // 2))


def along_a_line(pick, a):
    length = pick(range(1, 7))
    w = sample(length, seed=length) / 2
    w = pick([w, w + w[::-1], w - w[::-1], [1, 2, 1][:length], w.round()])
    options = {"axis": pick(range(-1, a.ndim)), "origin": origin_for(pick, len(w))}
    return partial(pick([ndimage.correlate1d, ndimage.convolve1d]), weights=w, **options)


def with_weights(pick, a):
    w = sample([pick([1, 2, 3, 4]) for _ in a.shape]) / 4
    w.flat[1::3] = 0
    origin = pick([0, [origin_for(pick, n) for n in w.shape]])
    return partial(pick([ndimage.correlate, ndimage.convolve]), weights=w, origin=origin)


def gaussian(pick, a):
    sigma = pick([0.7, 1.5, [pick([0, 0.5, 1]) for _ in a.shape]])
    return partial(ndimage.gaussian_filter, sigma=sigma, order=pick([0, 0, 1, 2]))


def derivative(pick, a):
    return pick([ndimage.laplace, ndimage.sobel, partial(ndimage.prewitt, axis=0)])


def extreme(pick, a):
    function, size = pick([ndimage.minimum_filter, ndimage.maximum_filter]), pick(range(2, 8))
    return partial(function, size=size, origin=origin_for(pick, size))


def uniform(pick, a):
    size = pick(range(2, 7))
    return partial(ndimage.uniform_filter, size=size, origin=origin_for(pick, size))


def at_points(pick, a):
    lengths = np.array(a.shape)[:, None]
    points = np.hstack(
        [sample((a.ndim, 200)) * lengths * 2, sample((a.ndim, 300), "i4") / 2 % 60 - 30]
    )
    return partial(ndimage.map_coordinates, coordinates=points, order=pick([0, 1]))


def filtered(function, a, out, options):
    made = function(a, output=out, **options)
    return made, np.array([made is out])


@pytest.mark.parametrize(
    "kind", [along_a_line, with_weights, gaussian, derivative, extreme, uniform, at_points]
)
def test_ndimage_over_its_options(kind, device, share):
    for seed in range(3 if device == "cuda" else 400 if share == 1 else 40):
        pick = random.Random(seed).choice
        a = sample(
            pick(SHAPES), pick(DTYPES[:-1] if kind in (uniform, at_points) else DTYPES), seed
        )
        a = pick([a, a.T, a[::-1]])
        if a.dtype.kind == "f" and kind is not extreme and seed % 2:
            a.flat[[0, 7, -1]] = np.nan, np.inf, -np.inf
        function, cval = kind(pick, a), pick([0.0, 3, -2.5][: 3 - (kind is uniform)])
        options = {"mode": pick(MODES), "cval": cval}
        out = pick([None, None, np.float64, np.float32])
        if kind is not at_points and seed % 5 == 0:
            out = np.zeros(a.shape, pick([a.dtype, float]))
        rtol = 1e-14 * (kind is uniform)
        context = seed, function, a.dtype, options
        check(filtered, function, a, out, options, device=device, rtol=rtol, context=context)


@pytest.mark.parametrize("mode", MODES[:5])
@pytest.mark.parametrize("dtype", ["f8", "u1", "?"])
def test_an_extreme_under_a_footprint(mode, dtype):
    def f(a):
        low = ndimage.minimum_filter(a, footprint=CROSS, mode=mode, cval=1, origin=(1, 0))
        return (
            low,
            ndimage.maximum_filter(a, footprint=CROSS, mode=mode),
            ndimage.maximum_filter(a, 2),
        )

    check(f, sample((12, 15), dtype))


def test_complex_numbers_an_output_that_is_the_input_and_some_axes():
    def f(z, a):
        ndimage.gaussian_filter(a, 1, output=a, axes=(1,))
        ndimage.convolve(a, np.array([[1.0, 2], [3, 5]]), output=a)
        return ndimage.correlate1d(z, [1, 2j, 4]), ndimage.correlate(a, [1, 3.0], axes=0)

    check(f, sample((12, 15), complex), sample((12, 15)))


HANDED_OVER = [
    lambda a: ndimage.gaussian_filter(a, 9),
    lambda a: ndimage.correlate(a, np.ones((31, 31)), mode="mirror"),
    lambda a: ndimage.maximum_filter(np.where(a > 1.5, np.nan, a), 3),
    lambda a: ndimage.maximum_filter((a * 2**60).astype(int), 3),
    lambda a: ndimage.minimum_filter(a, footprint=CROSS, cval=0.5, mode="grid-constant"),
    lambda a: ndimage.grey_erosion(a, structure=CROSS * 0.5),
    lambda a: ndimage.uniform_filter(a * 99, 3, output=int),
    lambda a: ndimage.laplace(a > 0),
    lambda a: ndimage.sobel(a * 99, output=np.uint64),
    lambda a: ndimage.map_coordinates(a, [a[0] * 9, a[1] * 9]),
    lambda a: ndimage.map_coordinates(a[:1], [a[0], a[1]], order=1),
    lambda a: ndimage.map_coordinates(a[0], [a[0] * 1e30], order=0, mode="nearest"),
    lambda a: ndimage.map_coordinates(a, [a + 4, a * 3], output=a, order=1),
    lambda a: ndimage.sobel(a[:, :12], output=a[:, :12].T),
    lambda a: ndimage.correlate1d(a, [1, 2], origin=1),
    lambda a: ndimage.correlate1d(a, [1, 2], axis=2),
    lambda a: ndimage.correlate1d(a, []),
    lambda a: ndimage.correlate(a, [1, 2]),
    lambda a: ndimage.correlate(a, [[1, 2]], mode="edge"),
    lambda a: ndimage.gaussian_filter(a, 1, output=np.zeros(3)),
    lambda a: ndimage.uniform_filter1d(a, 0),
    lambda a: ndimage.laplace(a[:0]),
    lambda a: signal.convolve2d(a[:2, :2], a, "valid"),
    lambda a: signal.convolve2d(a, a[0]),
    lambda a: signal.convolve2d(a > 0, CROSS),
    lambda a: signal.convolve2d(a, CROSS, "other"),
]


@pytest.mark.parametrize("number", range(len(HANDED_OVER)))
def test_what_no_rule_covers_is_scipys_with_its_errors(number):
    check(HANDED_OVER[number], sample((12, 15)), strict=False)


@pytest.mark.parametrize("function", [signal.convolve2d, signal.correlate2d])
@pytest.mark.parametrize("dtypes", ["f8 f8", "f4 f4", "u1 f8", "i2 i1", "f8 c16"])
def test_two_dimensional_convolutions(function, dtypes):
    first, second = dtypes.split()
    for mode, boundary, shape in itertools.product(
        ["full", "same", "valid"], ["fill", "wrap", "symm"], [(3, 3), (2, 5), (4, 1), (2, 11)]
    ):
        given = sample((9, 12), first), sample(shape, second, 1), mode, boundary, 2
        check(function, *given, rtol=1e-15 * (second == "c16"), context=(mode, boundary, shape))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("fill", [np.nan, None, 7.0])
def test_a_regular_grid(rank, fill, device):
    def f(grid, values, points):
        inside = interpolate.interpn(grid, values, np.clip(points, 0.5, 1.5))
        made = interpolate.RegularGridInterpolator(
            grid, values, bounds_error=False, fill_value=fill
        )
        return inside, made(points * 2), made(tuple(points.T))

    grid = tuple(np.linspace(0, 1.5, 5 + axis) ** 2 for axis in range(rank))
    check(f, grid, sample([len(each) for each in grid]), sample((50, rank)), device=device)


def test_a_regular_grid_with_nan_and_points_outside():
    def f(values, points, bounds_error):
        grid = np.arange(5.0), np.arange(6.0)[::-1]
        return interpolate.interpn(grid, values, points, bounds_error=bounds_error)

    points = np.array([[0, 0], [4, 5], [np.nan, 1], [2, np.inf], [1.5, 2.5]] * 9)
    for bounds_error in (True, False):
        check(f, sample((5, 6)), points, bounds_error, strict=False)
