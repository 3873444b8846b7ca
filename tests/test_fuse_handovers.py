"""What cannot be fused runs in its own library, and is never quiet."""

import copy
import warnings

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
from oracle import assert_same, check_program, nearly
from styles import STYLES

import gpunum as gn

X = np.arange(6.0)
STEPS = {
    "x[array]": lambda x: x[True] * 2,
    "np.sort": lambda x: np.sort(-x) + x,
    "x.compress": lambda x: x.compress(x > 1) * 2,
    "np.hypot.accumulate": lambda x: np.hypot.accumulate(x),
    "zetac": lambda x: scipy.special.zetac(x + 2),
    "np.fft.rfft": lambda x: np.fft.rfft(x * 2),
    "np.linalg.eigh": lambda x: np.linalg.eigh(np.outer(x, x)).eigenvalues.max(),
    "np.var": lambda x: np.var(x, mean=2.0),
    "np.add": lambda x: np.add(x, 1, out=x, casting="unsafe"),
    "np.diff": lambda x: np.diff(x, prepend=0),
    "np.matmul": lambda x: np.tile(x, (96, 16)) @ np.tile(x, (96, 16)),
    "np.arcsin": lambda x: np.arcsin(x * 1j),
    "x.astype": lambda x: x.astype("f2"),
    "np.zeros": lambda x: np.zeros(6, "f2"),
    "bsr_matvec": lambda x, a=scipy.sparse.eye(6).tobsr(): a @ (x + 1),  # noqa: B008
    "x.flat": lambda x: (x * 2).flat[::2],
}


@pytest.mark.parametrize("what", STEPS)
def test_the_answer_is_numpys(place, what):
    check_program(place, STEPS[what], lambda: (X.copy(),))


@pytest.mark.parametrize("what", STEPS)
def test_each_is_named_with_its_line(what):
    function = STEPS[what]
    line = f"{__file__}:{function.__code__.co_firstlineno}"
    assert f"{what} at {line}, 1 time" in gn.fuse(function).explain(X)
    with gn.profile() as report:
        gn.fuse(function)(X.copy())
    assert any(call.name.endswith(what) and line in call.reason for call in report.calls)
    with pytest.raises(TypeError, match="strict=True") as caught:
        gn.fuse(function, strict=True)(X.copy())
    assert line in str(caught.value)


@pytest.mark.parametrize("argument", [np.ones(2, "f2"), np.ma.ones(2), np.array(["a"])])
def test_an_argument_that_cannot_be_traced(argument):
    assert gn.fuse(lambda x, y: x)(argument, X) is argument
    with pytest.raises(TypeError, match="strict=True"):
        gn.fuse(lambda x: x == x, strict=True)(np.resize(argument, 4096))


def test_the_very_function_gets_real_arrays(device):
    seen = []

    def once_each(x):
        y = np.apply_along_axis(lambda row: seen.append(type(row)) or row.sum(), 1, x * 2)
        return y + 1

    assert gn.fuse(once_each)(np.ones((2, 3)), device=device).tolist() == [7, 7]
    assert seen == [np.ndarray] * 2


def test_fusing_resumes_after_a_loop_over_elements():
    def set_up_and_solve(u):
        for i in range(100):
            u[i, 7] = i
        for _ in range(200):
            u[1:] = u[:-1] / 2 + 1

    u, expected = np.zeros((100, 100)), np.zeros((100, 100))
    with gn.profile() as report:
        gn.fuse(set_up_and_solve)(u)
    set_up_and_solve(expected)
    assert np.array_equal(u, expected)
    assert sum(call.bytes for call in report.calls) > 150 * 2 * u[1:].nbytes


@pytest.mark.parametrize("name", STYLES)
def test_explain_changes_no_argument(name):
    function, make = STYLES[name]
    arguments = make()
    before = copy.deepcopy(arguments)
    with warnings.catch_warnings(action="ignore"):
        gn.fuse(function).explain(*arguments)
    assert_same(arguments, before, nearly)


def test_a_step_that_takes_an_iterator_or_a_callback_runs_once(place):
    def program(x, calls):
        def double(row):
            calls.append(1)
            row *= 2
            return row.sum()

        x += 1
        return np.apply_along_axis(double, 1, x), np.broadcast_to(x, iter((2, 3, 4))), len(calls)

    check_program(place, program, lambda: (np.ones((3, 4)), []))


def test_a_polynomial_whose_coefficients_a_slow_loop_has_written(place):
    def program(x, y):
        for i in range(300):
            x[i % 10] = x[(i + 1) % 10] / 2 + i
        return np.polyval(x[:3], y), gn.polyval(x[:3], y)

    check_program(place, program, lambda: (np.ones(10), np.arange(4.0)))


RARE_FORMS = {
    "dot into a selection": lambda a, x: a[x > 0].dot([1, 0, 2, 3], x[x > 0]),
    "reversed": lambda a, x: list(reversed(a + x)),
    "times a sparse matrix": lambda a, x: (x + 1) @ scipy.sparse.csr_array(np.eye(4)),
    "at a polynomial": lambda a, x: np.polyval(x, np.poly1d([1.0, 2])).coeffs,
    "conj with an out": lambda a, x: (a[0] + 1).conj(x),
    "indices of a range": lambda a, x: np.indices(range(1, 3)) * x[1],
    "a traced seed": lambda a, x: gn.to_host(gn.default_rng(x.argmax()).random(3)) + x[:3],
}


@pytest.mark.parametrize("name", RARE_FORMS)
def test_rare_forms(name):
    given, plain = ((np.ones((4, 4)), np.arange(4.0)) for _ in range(2))
    assert_same(gn.fuse(RARE_FORMS[name])(*given), RARE_FORMS[name](*plain), nearly)
    assert_same(given, plain, nearly)


def test_strict_refuses_a_loop_over_elements():
    with pytest.raises(TypeError, match="single elements"):
        gn.fuse(lambda x: sum(x), strict=True)(np.ones(6000))
