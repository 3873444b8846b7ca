"""`default_rng`, against NumPy's Philox and SciPy's tests of fit."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import scipy.stats
from formulas import passes
from places import assert_identical
from programs import asian_option

import gpunum as gn

COUNT = 200_000
UNLIKELY = 1e-3
DRAWS = {
    "standard_normal": (lambda rng, n: rng.standard_normal(n), scipy.stats.norm()),
    "float32": (lambda rng, n: rng.standard_normal(n, np.float32), scipy.stats.norm()),
    "normal": (lambda rng, n: rng.normal(3, 0.5, n), scipy.stats.norm(3, 0.5)),
    "exponential": (lambda rng, n: rng.exponential(2, n), scipy.stats.expon(0, 2)),
    "uniform": (lambda rng, n: rng.uniform(-1, 4, n), scipy.stats.uniform(-1, 5)),
    "wide integers": (
        lambda rng, n: rng.integers(3 << 61, size=n),
        scipy.stats.uniform(0, 3 << 61),
    ),
    "wide array bounds": (
        lambda rng, n: rng.integers(0, np.full(n, 3 << 61)),
        scipy.stats.uniform(0, 3 << 61),
    ),
}


def philox(seed):
    return np.random.Generator(np.random.Philox(seed))


def drawn(device, function, *arguments, seed=0, **options):
    with gn.options(device=device, **options):
        return gn.to_host(function(gn.default_rng(seed), *arguments))


@pytest.mark.parametrize("is_fused", [False, True])
@pytest.mark.parametrize("seed", [0, 2**70, [1, 2]], ids=str)
def test_random_has_the_bits_of_philox(device, seed, is_fused):
    def sequence(rng):
        sizes = [(5, "f8"), (3, "f4"), (None, "f8"), (0, "f4"), ((2, 3), "f4"), (None, "f4")]
        sizes += [(4099, "f4"), ((3, 1025), "f8")]
        return [rng.random(*each) for each in sizes] + [rng.uniform(2, 5, 7)]

    with gn.options(device=device):
        ours = (gn.fuse(sequence, strict=True) if is_fused else sequence)(gn.default_rng(seed))
    for actual, expected in zip(ours, sequence(philox(seed)), strict=True):
        assert_identical(gn.to_host(actual), expected)


@pytest.mark.parametrize("name", DRAWS)
def test_distributions(device, name):
    draw, distribution = DRAWS[name]
    sample = drawn(device, draw, COUNT)
    assert sample.dtype == draw(philox(0), 1).dtype
    assert scipy.stats.kstest(sample, distribution.cdf).pvalue > UNLIKELY
    shares = distribution.cdf(sample.astype(float))
    in_tails = np.count_nonzero(abs(shares - 0.5) > 0.499)
    assert scipy.stats.binomtest(in_tails, COUNT, 0.002).pvalue > UNLIKELY
    for lag in (1, 2, 4):
        pairs = np.histogram2d(shares[: -lag : 2 * lag], shares[lag :: 2 * lag], 8, [(0, 1)] * 2)[0]
        assert scipy.stats.chisquare(pairs.ravel()).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(-3, 3, "i8"), (0, 255, "u1"), (0, 1, "?"), (2**64 - 9, 2**64 - 1, "u8"), (-128, -99, "i1")],
)
@pytest.mark.parametrize("as_arrays", [False, True])
def test_integers(device, low, high, dtype, as_arrays):
    ends = [np.array([each], dtype) for each in (low, high)] if as_arrays else (low, high)
    sample = drawn(device, lambda rng: rng.integers(*ends, 20_000, dtype, endpoint=True))
    values, counts = np.unique(sample, return_counts=True)
    assert (sample.dtype, values.tolist()) == (dtype, list(range(low, high + 1)))
    assert scipy.stats.chisquare(counts).pvalue > UNLIKELY


@pytest.mark.parametrize("first", ["exponential", "wide integers"])
def test_normal_numbers_share_no_bits_with_earlier_ones(device, first):
    draw, distribution = DRAWS[first]
    with gn.options(device=device):
        rng = gn.default_rng(0)
        earlier = distribution.cdf(gn.to_host(draw(rng, 4000))[2000:].astype(float))
        x, y = gn.to_host(rng.standard_normal((2000, 2))).T
    for later in (np.hypot(x, y), x / np.hypot(x, y)):
        assert scipy.stats.spearmanr(earlier, later).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("device", "dtype", "endpoint"),
    [
        *itertools.product(["cpu"], "?bBhHiIlL", [False, True]),
        *(pytest.param("cuda", dtype, False, marks=pytest.mark.gpu) for dtype in "lL"),
    ],
)
def test_bounds_of_any_kind_give_the_numbers_of_python_ints(device, dtype, endpoint):
    least, most = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    high = most + (not endpoint)

    def draw(rng, low, high):
        return rng.integers(low, high, 50, dtype, endpoint)

    expected = drawn("cpu", draw, least, high)
    assert expected.min() < (least + most) / 2 < expected.max()
    pairs = [(np.full(50, least), high), (least, np.array([high], object)), ([least], [high])]
    if float(high) == high:
        pairs.append((np.array([float(least)]), np.array([float(high)])))
    for way in (draw, gn.fuse(draw)):
        for low, high in pairs:
            assert_identical(drawn(device, way, low, high), expected, (low, high))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(0, size=0),
        lambda rng: rng.integers(np.zeros(3, int), size=(0, 3)),
        lambda rng: rng.integers(7, 8, dtype=int),
        lambda rng: rng.integers(1, dtype=bool),
        lambda rng: rng.integers(np.array([-1.5, 2.5]), np.array([0.5, 3.5])),
        lambda rng: rng.uniform(np.ones(2, "f2"), [2, 2**70]),
        lambda rng: rng.uniform(np.ones(2), np.ones(2)),
        lambda rng: rng.normal([1, np.inf], np.array([-np.nan, 1])),
        lambda rng: rng.random(out=np.empty((3, 2), order="F")),
    ],
)
def test_odd_arguments_give_numpys_result(device, draw):
    expected = draw(philox(0))
    for way in (draw, gn.fuse(draw)):
        assert_identical(drawn(device, way), expected)
    assert np.ndim(expected) or type(draw(gn.default_rng(0))) is type(expected)


@pytest.mark.parametrize("name", DRAWS)
def test_a_number_depends_only_on_its_position(device, name):
    draw = DRAWS[name][0]
    expected = drawn("cpu", draw, 70_000, cpu_threads=1)
    in_parts = gn.fuse(lambda rng: np.concatenate([draw(rng, n) for n in (1, 2, 69_997)]))
    assert_identical(drawn(device, draw, (7, 10_000), max_blocks=3).ravel(), expected)
    assert_identical(drawn(device, in_parts, memory_limit=1 << 19), expected)
    backwards = gn.fuse(lambda rng: draw(rng, (70, 1000)).T[::-3].copy())
    assert_identical(drawn(device, backwards), expected.reshape(70, 1000).T[::-3])
    assert not np.any(drawn(device, draw, 9, seed=1) == expected[:9])


def test_parameters_broadcast(device):
    scale = np.array([[0.0], [2.0]])
    z = drawn(device, lambda rng: rng.standard_normal((2, 3)))
    sample = drawn(device, lambda rng: rng.normal([1, 2, 3], gn.to_device(scale)))
    assert_identical(sample, [1, 2, 3] + scale * z)


@pytest.mark.parametrize("retrace", [True, False])
def test_each_call_draws_new_numbers(device, retrace):
    rng, same = gn.default_rng(4), philox(4)
    by_argument = gn.fuse(lambda x, rng: x + rng.random(3), retrace=retrace)
    by_closure = gn.fuse(lambda x: x + rng.random(3), retrace=retrace)
    for _ in range(3):
        by_closure.explain(np.zeros(3))
        assert_identical(by_argument(np.zeros(3), rng, device=device), same.random(3))
        assert_identical(by_closure(np.zeros(3), device=device), same.random(3))


def test_a_loop_compiles_nothing_for_new_positions(device):
    def walk(rng, x):
        for _ in range(700):
            x += rng.random(x.shape) - 0.5
        return x

    ours = gn.fuse(walk, strict=True)(gn.default_rng(5), np.zeros(2000), device=device)
    assert_identical(ours, walk(philox(5), np.zeros(2000)))


def test_numbers_are_not_stored():
    inside = gn.fuse(lambda rng: np.mean(rng.random(10**9) ** 2 + rng.random(10**9) ** 2 < 1))
    assert passes(inside, gn.default_rng(), device="cpu") == (1, 0)


def test_an_option_is_priced_as_with_numpys_numbers(device):
    price = gn.fuse(asian_option, strict=True)(gn.default_rng(0), 20_000, 50, device=device)
    assert price == pytest.approx(asian_option(philox(0), 100_000, 50), abs=0.25)


def test_a_copy_goes_on_from_the_same_position():
    rng = gn.default_rng(6)
    rng.random(3, "f4")
    others = [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng)), rng]
    assert len({each.random(dtype="f4") for each in others}) == 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random(-1),
        lambda rng: rng.random(2.5),
        lambda rng: rng.random(3, "i4"),
        lambda rng: rng.random(3, out=np.empty(4)),
        lambda rng: rng.random(3, out=np.empty(3, "f4")),
        lambda rng: rng.normal(0, -1),
        lambda rng: rng.normal(0, -0.0),
        lambda rng: rng.normal(None),
        lambda rng: rng.normal(0, [1, -1]),
        lambda rng: rng.normal([1, 2], 1, 3),
        lambda rng: rng.exponential(-1, 2),
        lambda rng: rng.uniform(0, np.inf),
        lambda rng: rng.integers(3, 3),
        lambda rng: rng.integers([0, 5], 3),
        lambda rng: rng.integers(300, dtype="u1"),
        lambda rng: rng.integers(3, dtype="f8"),
    ],
)
def test_errors_are_numpys(draw):
    with pytest.raises((TypeError, ValueError, OverflowError)) as expected:
        draw(philox(0))
    for way in (draw, gn.fuse(draw)):
        with pytest.raises(expected.type):
            way(gn.default_rng(0))


@pytest.mark.parametrize(
    ("method", "first", "second", "keywords"),
    [
        ("uniform", [1.0, 1], [2.0, 0], {}),
        ("uniform", 3.0, [4, 2], {}),
        ("uniform", 0.0, [1, np.inf], {}),
        ("uniform", [np.nan, 0], 1.0, {}),
        ("uniform", [-1e308], [1e308], {}),
        ("uniform", 2.0, 1.0, {"size": 3}),
        ("uniform", 0.0, np.inf, {"size": 3}),
        ("uniform", [0.0, 0], [1.0, 1, 1], {}),
        ("normal", 0.0, [1, -0.0], {}),
        ("normal", 0.0, [1, -np.inf], {"size": (0, 2)}),
        ("normal", [1j], 1.0, {}),
        ("exponential", [1, -1], None, {}),
        ("integers", [0, 1], [1, 1], {}),
        ("integers", [2], [1], {"endpoint": True}),
        ("integers", 0, [np.nan], {}),
        ("integers", 0, [0.5], {}),
        ("integers", 0, [2.0**63], {"endpoint": True}),
        ("integers", [0], 2**64 + 1, {"dtype": "u8"}),
        ("integers", [-1], 5, {"dtype": "u8"}),
        ("integers", 0, [257], {"dtype": "u1"}),
        ("integers", 0, [2], {"dtype": bool, "endpoint": True}),
    ],
)
def test_parameters_are_checked_wherever_they_are(device, method, first, second, keywords):
    def draw(rng, *given):
        return getattr(rng, method)(*given, **keywords)

    def draw_after_a_write(rng, *given):
        np.zeros(3)[0] = 1
        return draw(rng, *given)

    given = [np.array(x) if type(x) is list else x for x in (first, second)]
    with (
        pytest.raises((TypeError, ValueError, OverflowError)) as expected,
        np.errstate(all="ignore"),
    ):
        draw(philox(0), *given)
    rng = gn.default_rng(0)
    resident = [gn.to_device(x, device=device) if np.ndim(x) else x for x in given]
    for parameters in (given, resident):
        with pytest.raises(expected.type), gn.options(device=device):
            draw(rng, *parameters)
    assert rng.random() == philox(0).random()
    for way in (gn.fuse(draw), gn.fuse(draw, retrace=False), gn.fuse(draw_after_a_write)):
        with pytest.raises(expected.type):
            way(rng, *given, device=device)
