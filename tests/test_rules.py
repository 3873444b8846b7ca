"""The registry of rules: each is fused and right, takes odd arguments as NumPy does, and hides no
bug of its own."""

import re
from functools import partial

import numpy as np
import pytest
from calls import CALLS, Form, arrays_of
from odd_calls import odd_calls
from scipy import special
from test_fuse_keywords import difference, on_arguments, perform

import gpunum as gn
from gpunum._numpy import calculus
from gpunum._numpy.arguments import Signature
from gpunum._numpy.registry import RULES
from gpunum._trace.errors import Unsupported

X = np.arange(12.0).reshape(3, 4)
# The rules that calls.py cannot call, or whose results are not defined.
OTHERS = [
    lambda x: (np.empty((2, 3)).shape, np.empty_like(x).shape, np.ndarray((2, 3), int).dtype),
    lambda x: (np.logspace(0, 1, 4) * x, np.geomspace(1, 9, 4) * x),
    lambda x: (np.fft.fftfreq(4) * x, np.fft.rfftfreq(6) * x),
    lambda x: (np.mgrid[:3, :4] * x, np.ogrid[:3, :4][1] * x),
    lambda x: special.logsumexp(x, 1),
    lambda x: (np.dsplit(x[None] * 2, 2), x.view() + 1),
    lambda x: (np.r_[0, x[0], 1:4, 2.5], np.c_[x, x[:, 0]], np.c_[x[0, 0], 1], np.r_[x, x]),
    lambda x: np.piecewise(x, [x < 3, x > 8], [np.negative, lambda y: y - y.mean(), 7]),
    lambda x: np.histogram2d(x[0], x[1] ** 2, [2, 3], weights=x[2], density=True),
    lambda x: (np.cov(x[0], ddof=0), np.histogramdd(x[:, :2], 2)[0]),
]


@pytest.fixture
def recorded(monkeypatch):
    """The names of the rules that have given a result; and their functions, for a ufunc's."""
    found, call = set(), Signature.call

    def watched(self, *arguments, **more):
        given = call(self, *arguments, **more)
        found.update([self._name, getattr(self._record, "func", None)])
        return given

    monkeypatch.setattr(Signature, "call", watched)
    return found


def test_every_rule_gives_numpys_answer_with_nothing_handed_over(recorded):
    strictly, proved = gn.fuse(perform, strict=True), set()
    for call in CALLS:
        for form in (Form(), Form("f8", (4,)), Form("i8", (4,)), Form("f8", (3, 3))):
            recorded.clear()
            actual = on_arguments(call, partial(arrays_of, form), strictly)
            if not isinstance(actual[0], Exception):
                expected = on_arguments(call, partial(arrays_of, form), perform)
                if not recorded <= proved:
                    assert difference(actual, expected) is None, call
                proved |= recorded
                break
    for function in OTHERS:
        recorded.clear()
        assert difference(gn.fuse(function, strict=True)(X), function(X)) is None
        proved |= recorded
    rules = [each for each in RULES.values() if each.record]
    assert [x.name for x in rules if proved.isdisjoint([x.name, x.record])] == []


# NumPy leaves these results open, or gives float16, which docs/accuracy.md says is float32.
UNDEFINED = r"^np\.(add|fabs|clip|\w+\.outer)\(.*where=|searchsorted|ptp.*out=|float16'\), "
# Known differences, in calls that are close to being mistakes.
KNOWN = [
    r"x\.setflags\(.*(align|uic)=|x\.real =.*1j|x\.shape =.*b'C'|x\.dot.*out='a\[a>1\]'",
    r"ipow\('\(a>99|concatenate\('a\[0\]'|fftshift.*object|gradient.*Subclass",
]


def odd_difference(call):
    """A rule may take a call that NumPy refuses, or find another mistake in it first. But it must
    not stumble over one."""
    make = partial(arrays_of, Form())
    actual, expected = (on_arguments(call, make, each) for each in (gn.fuse(perform), perform))
    has_stumbled = isinstance(actual[0], TypeError | AttributeError)
    if isinstance(expected[0], Exception) and not has_stumbled:
        return None
    texts = {re.sub(r" at 0x\w+", "", repr(each)) for each in (actual, expected)}
    return None if len(texts) == 1 else difference(actual, expected)  # objects are never equal


@pytest.mark.parametrize("batch", range(4))
def test_odd_arguments_give_numpys_answer(batch, share):
    calls = list(odd_calls())[batch :: 4 * (1 if share == 1 else 37)]
    wrong = [f"{call}: {text}" for call in calls if (text := odd_difference(call))]
    wrong = [each for each in wrong if not re.search("|".join([UNDEFINED, *KNOWN]), each)]
    assert not wrong, "\n".join(wrong[:20])


@pytest.mark.parametrize(
    ("typo", "error"), [(lambda a, axis: a.shpae, AttributeError), (lambda a: a, TypeError)]
)
def test_a_bug_in_a_rule_is_not_handed_over(monkeypatch, typo, error):
    monkeypatch.setattr(calculus, "_neighbours", typo)
    with pytest.raises(error) as caught:
        gn.fuse(lambda x: np.diff(x))(X)
    assert not isinstance(caught.value, Unsupported)


def test_a_bug_in_a_rule_that_makes_an_array_is_not_handed_over(monkeypatch):
    monkeypatch.setattr("gpunum._numpy.joins.iota", lambda length: length.shpae)
    with pytest.raises(AttributeError, match="shpae"):
        gn.fuse(lambda x: np.eye(4) * x[0])(X, device="cpu")


def test_a_write_through_keywords_alone_goes_to_its_array():
    target = gn.zeros(3, device="cpu")
    np.copyto(src=gn.full(3, 2.0, device="cpu"), dst=target)
    assert target.tolist() == [2, 2, 2]


JOBS = {
    "masked": lambda x: (
        gn.var(x, 0, where=x > 1),
        gn.max(x, initial=5),
        gn.nanmean(x, where=x > 1),
    ),
    "complex": lambda x: [f(x, dtype=complex) for f in (gn.sum, gn.prod, gn.std, gn.nansum)],
    "products": lambda x: (gn.matvec(x, x[0]), gn.vecmat(x[:, 0], x), gn.vecdot(x, x, 0)),
    "random": lambda x: [getattr(gn.default_rng(3), f)(x, 20) for f in ("normal", "integers")],
}


@pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")
@pytest.mark.parametrize("name", JOBS)
def test_jobs_take_values_in_direct_mode(name):
    def after_a_slow_loop(x):
        y = x[0].copy()
        for i in range(5000):
            y[i % 4] = y[(i + 1) % 4] / 2 + 1
        assert type(y + 1) is np.ndarray
        return JOBS[name](x)

    expected = list(map(gn.to_host, JOBS[name](X)))
    assert difference(gn.fuse(after_a_slow_loop)(X), expected) is None


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.choose(x > 3, [x.astype("u1"), -1]),
        lambda x: np.insert(x.astype(int), 1, x.sum() * 1e30),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_numpys_oddities_are_left_to_it(function, device):
    assert difference(gn.fuse(function)(X.copy(), device=device), function(X.copy())) is None


@pytest.mark.parametrize(
    "function",
    [
        np.cov,
        np.corrcoef,
        lambda x: np.histogram2d(x[0], x[1])[0],
        lambda x: np.piecewise(x, [x > 3], [1, 2]),
    ],
)
def test_functions_from_numpys_source_take_device_arrays(function, device):
    found = function(gn.to_device(X**2, device=device))
    assert isinstance(found, gn.DeviceArray)
    np.testing.assert_allclose(gn.to_host(found), function(X**2), 1e-14)
