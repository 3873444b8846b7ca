"""SciPy's densities, distances and transforms, and whole programs that lean on it."""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy.fft
from habits import LIBRARIES
from offered import check, sample
from places import run_script
from scipy import integrate, signal, special, stats
from scipy.spatial import distance

import gpunum as gn
from gpunum._numpy.offers import OFFERS

SHAPES = {"norm": (), "expon": (), "lognorm": (0.7,), "gamma": (2.5,), "t": (4,)}
SHAPES |= {"cauchy": (), "uniform": ()}
POINTS = np.array([-np.inf, -1e200, -40, -1, -0.0, 1e-300, 0.3, 0.5, 1, 2, 2.5, 30, np.inf, np.nan])


def agree(function, *arguments, device="cpu", strict=True):
    """Element by element, since a density's tails count."""
    with np.errstate(all="ignore"):
        expected = function(*arguments)
        found = gn.fuse(function, strict=strict)(*arguments, device=device)
    for ours, theirs in zip(found, expected, strict=True):
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, 2e-13, 1e-15 * (abs(theirs) > 1e-3).any() + 1e-300)


@pytest.mark.parametrize("name", SHAPES)
def test_densities(name, device):
    distribution, shapes = getattr(stats, name), SHAPES[name]
    frozen = distribution(*shapes, loc=0.5, scale=2)
    methods = ["pdf", "logpdf", "cdf"][: 2 if name in ("gamma", "t") else 3]

    def f(x, scales):
        calls = [(getattr(distribution, each), getattr(frozen, each)) for each in methods]
        return [
            y for a, b in calls for y in (a(x, *shapes), b(x), a(x, *shapes, 0.5, scale=scales))
        ]

    agree(f, POINTS, np.array([[2.0], [0], [-1], [np.nan]]), device=device)


@pytest.mark.parametrize("dtype", ["f4", "i4", "u1"])
def test_densities_of_other_dtypes_and_odd_shapes(dtype):
    def f(x, shapes):
        return (
            stats.norm.pdf(x, np.float32(1), np.float32(2)),
            stats.gamma.pdf(x, a=shapes),
            stats.lognorm.logpdf(x, shapes),
            *(stats.t.logpdf(x, df) for df in (np.inf, 1e12, -1, 0.5)),
            stats.norm.cdf(x.sum() / 100),
        )

    agree(f, np.arange(9).astype(dtype), np.array([[0.5], [1], [3], [0], [-1], [np.nan]]))


def test_a_poisson_distribution():
    def f(k, mu):
        return stats.poisson.logpmf(k, mu), stats.poisson(3, loc=1).logpmf(k)

    for k in (POINTS[1:-2], np.arange(-2, 200), np.array([np.nan, 2])):
        agree(f, k, np.array([[0], [0.5], [70], [-1], [np.nan]]))


def test_other_distributions_and_mistakes_are_scipys():
    class Doubled(type(stats.norm)):
        def _pdf(self, x):
            return 2 * x

    for function in [
        Doubled().pdf,
        type(stats.norm)(a=0).pdf,
        type(stats.norm)(badvalue=-1)(scale=-1).pdf,
        stats.beta(2, 3).pdf,
        stats.gamma(2).cdf,
        stats.binom(5, 0.5).logpmf,
        partial(stats.t.pdf, df=np.arange(1.0, 15)),
        stats.gamma.pdf,
        partial(stats.norm.pdf, size=3),
        partial(stats.norm.pdf, loc=np.ones(3)),
    ]:
        check(function, POINTS, strict=False, rtol=1e-14)


def test_a_density_is_an_integrand():
    result = gn.integrate(stats.norm(1, 2).pdf, -np.inf, 3, device="cpu")
    assert result.value == pytest.approx(stats.norm.cdf(1), 1e-10)


@pytest.mark.parametrize("axis", [None, 0, (0, 1)])
def test_softmax(axis):
    check(
        lambda x: (special.softmax(x, axis), special.logsumexp(x, axis)), sample((7, 9)), rtol=1e-15
    )


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_distances(width, dtype):
    def f(a, b):
        names = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "minkowski"]
        return distance.cdist(a, b, "minkowski", p=3), *(distance.cdist(a, b, x) for x in names)

    check(f, sample((9, width), dtype), sample((13, width), dtype, 1), rtol=1e-15)


def test_distances_that_are_scipys():
    a = sample((9, 3))
    a[2, 1] = np.nan
    for options in [{"metric": "chebyshev"}, {"metric": "canberra"}, {"w": [1, 2, 3]}, {"p": 3}]:
        check(partial(distance.cdist, **options), a, a, strict=False)
    check(distance.cdist, a, a.T, strict=False)


TRANSFORMS = [
    ("fft ifft rfft irfft hfft ihfft", [{}, {"n": 7}, {"n": 11, "norm": "ortho"}, {"axis": 0}]),
    ("fft2 ifft2 rfft2 irfft2", [{}, {"s": (5, 11)}, {"norm": "forward", "workers": 2}]),
    ("fftn ifftn rfftn irfftn", [{}, {"s": (5, 10)}, {"axes": (2, 0)}, {"overwrite_x": False}]),
]


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "i2"])
def test_transforms(dtype, device):
    for names, all_options in TRANSFORMS:
        for name, options in itertools.product(names.split(), all_options):
            function = partial(getattr(scipy.fft, name), **options)
            how = {"strict": False, "rtol": 1e-14 * (device == "cuda"), "context": (name, options)}
            check(function, sample((4, 5, 6), dtype), device=device, **how)


@pytest.mark.gpu
@pytest.mark.parametrize("module", [np.fft, scipy.fft], ids=["numpy", "scipy"])
def test_real_transforms_go_to_cufft_and_leave_their_input(module):
    def f(z):
        z = z * 2
        return module.irfft2(z, (6, 9)), module.irfftn(z), module.rfft(z.real), z

    with gn.profile() as profile:
        check(f, sample((4, 6, 5), complex), device="cuda", strict=False, rtol=1e-14)
    assert sum("cuFFT" in each.reason for each in profile.calls) == 3


def test_scipys_other_functions_come_down_to_these():
    def f(a, w):
        return signal.fftconvolve(a, w, "same"), signal.hilbert(a[0]), stats.zscore(a)

    check(f, sample((90, 100)), sample((9, 9)), strict=False, rtol=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        stats.zscore,
        stats.gmean,
        special.log_softmax,
        integrate.simpson,
        integrate.cumulative_trapezoid,
    ],
)
def test_functions_written_for_the_array_api_are_traced(function):
    check(function, abs(sample((30, 41))), rtol=1e-14)


@pytest.mark.parametrize("name", LIBRARIES)
def test_whole_programs(name, device, request):
    function, make = LIBRARIES[name]
    if (
        device == "cuda"
        and name in ("stripes", "sparse_cg")
        and request.config.getoption("--emulate")
    ):
        pytest.skip("the emulator would take minutes")
    check(function, *make(False), device=device, strict=name != "stripes", rtol=1e-8)


def test_each_rule_names_a_function_that_this_scipy_has():
    check(lambda x: (stats.norm.pdf(x), np.random.default_rng(0).random(1)), POINTS, rtol=1e-15)
    found = run_script(f"""
        import pkgutil
        names = {sorted(OFFERS)}
        print(len([pkgutil.resolve_name(name) for name in names]))
    """)
    assert int(found) == len(OFFERS)


def test_neither_scipy_nor_its_rules_are_imported_unless_they_are_used():
    run_script("""
        import sys
        gn.fuse(lambda x: np.cov(x) + np.random.rand(300, 300))(np.ones((300, 900)))
        assert not [name for name in sys.modules if "scipy" in name or "cupy" == name]
    """)
