"""NumPy's generators in a fused function give NumPy's numbers, and are left in NumPy's state."""

import numpy as np
import pytest
from offered import check

import gpunum as gn
from gpunum._numpy import draws

GENERATORS = [np.random.default_rng, np.random.RandomState]


def state_of(generator):
    if isinstance(generator, np.random.RandomState):
        return str([*generator.get_state()[2:], generator.get_state()[1].tolist()])
    return generator.bit_generator.state


def same(function, make, device, strict=True):
    """Only a logarithm's last bits may differ, on a GPU."""
    ours, theirs = make(), make()
    found, expected = gn.fuse(function, strict=strict)(ours, device=device), function(theirs)
    for a, b in zip(found, expected, strict=True):
        assert (a.dtype, a.shape, a.strides) == (b.dtype, b.shape, b.strides)
        np.testing.assert_allclose(a, b, 0, 4e-15 * (device == "cuda"))
    assert state_of(ours) == state_of(theirs)


@pytest.mark.parametrize("make", GENERATORS)
@pytest.mark.parametrize("count", [2048, 2185, 4096, 8193, 50_001])
def test_the_numbers_and_the_state(count, make, device):
    def f(rng):
        return [
            rng.random(count),
            rng.standard_normal(count),
            rng.normal(1, 0.5, (count, 3)),
            rng.integers(0, 9, 3, np.uint32) if make is GENERATORS[0] else rng.randint(0, 9, 3),
            rng.uniform(-1, 0.3, size=(1, count)),
            rng.standard_normal(size=count + 1),
        ]

    same(f, lambda: make(count), device)


@pytest.mark.parametrize("make", GENERATORS)
def test_many_numbers_under_the_defaults(make, device, request):
    count = 100_000 if request.config.getoption("--emulate") else 9_000_001

    def f(rng):
        return rng.standard_normal(count), rng.random(count)

    with gn.profile() as profile:
        same(f, lambda: make(5), device, strict=False)
    assert not any("hands it" in each.reason for each in profile.calls)


@pytest.mark.parametrize("left", [0, 1, 2, 3, 623, 624])
def test_a_twister_from_any_place_in_its_key(left):
    def make():
        generator = np.random.RandomState(left)
        generator.set_state(("MT19937", generator.get_state()[1], 624 - left))
        return generator

    same(lambda rng: (rng.rand(2, 1248), rng.randn(2496), rng.random_sample(2500)), make, "cpu")


def test_the_global_generator_and_the_number_of_threads():
    def f():
        np.random.seed(3)
        return np.random.randn(70_001), np.random.rand(300, 300), np.random.normal(size=70_000)

    for threads in (1, 2, 7):
        with gn.options(cpu_threads=threads):
            check(f)
            check(lambda: np.random.default_rng(1).normal(size=300_000))


@pytest.mark.parametrize("make", GENERATORS)
def test_parameters_that_are_arrays_or_computed(make):
    def f(rng):
        x = rng.random(3000)
        return rng.normal(x, x.max()), rng.uniform(x.astype("f4"), 2, (2, 3000)), x

    same(f, lambda: make(0), "cpu")


def test_an_out():
    def f(rng):
        out = np.zeros((2, 3000))
        return rng.standard_normal(out=out[1]), np.array([rng.random(out=out[0]).base is out]), out

    same(f, lambda: np.random.default_rng(0), "cpu")


ODD = [
    lambda rng: rng.normal(0, -1, 70_000),
    lambda rng: rng.normal(0, -0.0, 70_000),
    lambda rng: rng.normal(0, np.full(70_000, -1.0)),
    lambda rng: rng.normal(0, np.nan, 70_000),
    lambda rng: rng.normal(np.ones(3), 1, 70_000),
    lambda rng: rng.normal(1j, 1, 70_000),
    lambda rng: rng.uniform(2, 1, 70_000),
    lambda rng: rng.uniform(0, np.inf, 70_000),
    lambda rng: rng.random(-70_000),
    lambda rng: rng.random(7e4),
    lambda rng: rng.random((70_000, 0)),
    lambda rng: rng.random(70_000, np.float32),
    lambda rng: rng.random(70_000, out=np.zeros(70_001)),
    lambda rng: rng.random(out=np.zeros((300, 300), order="F")),
    lambda rng: np.array(rng.normal(0, 1e-9)),
]


@pytest.mark.parametrize("make", GENERATORS)
@pytest.mark.parametrize("number", range(len(ODD)))
def test_odd_draws_are_numpys(number, make):
    check(lambda rng: (ODD[number](rng), rng.random()), make(0), strict=False)


@pytest.mark.parametrize("bits", ["MT19937", "Philox", "PCG64DXSM"])
def test_other_generators_are_numpys(bits):
    def f(rng):
        return (rng.standard_normal(70_000),)

    ours, theirs = (np.random.Generator(getattr(np.random, bits)(0)) for _ in range(2))
    assert np.array_equal(gn.fuse(f)(ours, device="cpu"), f(theirs))


def test_a_generator_that_disagrees_is_left_to_numpy(monkeypatch):
    wrong = draws._layers().copy()
    wrong[3 * 40] += 1
    monkeypatch.setattr(draws, "_layers", lambda: wrong)
    monkeypatch.setattr(draws, "_agrees", draws._agrees.__wrapped__)
    same(lambda rng: (rng.standard_normal(70_000),), lambda: np.random.default_rng(0), "cpu", False)


def test_a_comparison_that_is_too_close_to_call_is_left_to_numpy(device, monkeypatch):
    def make():
        """Its first word lies on the edge of a layer."""
        generator = np.random.default_rng(0)
        word = int(draws._layers().view(float)[3 * 41 + 1]) << 9 | 41
        start = {"state": {"state": 0, "inc": word}}
        generator.bit_generator.state = generator.bit_generator.state | start
        return generator

    drawn, by_numpy = [], draws._by_numpy
    monkeypatch.setattr(draws, "_by_numpy", lambda *x: drawn.append(x[-1]) or by_numpy(*x))
    same(lambda rng: (rng.standard_normal(5000),), make, device)
    assert drawn == [5000]


def test_an_error_before_a_draw_leaves_the_generator():
    def f(x, index, rng):
        picked = x[index * 2]
        return picked + rng.random(70_000)

    rng = np.random.default_rng(0)
    with pytest.raises(IndexError):
        gn.fuse(f)(np.ones(70_000), np.arange(70_000), rng, device="cpu")
    assert rng.random() == np.random.default_rng(0).random()


def test_explain_draws_nothing_and_no_draw_is_replayed():
    rng, plain = np.random.default_rng(0), np.random.default_rng(0)
    fused = gn.fuse(lambda x: x + rng.normal(size=x.shape), retrace=False, device="cpu")
    x = np.zeros(70_000)
    assert "NumPy's random numbers" in fused.explain(x)
    for _ in range(3):
        assert np.array_equal(fused(x), plain.normal(size=x.shape))
