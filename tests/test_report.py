"""The report by line, the warnings, and what else tells a user where the time goes."""

import pickle
import time
import types
import warnings

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import gpunum as gn
from gpunum import _timeline
from gpunum._interop import report


def first_line(function):
    return function.__code__.co_firstlineno


def mixed(x):
    y = np.exp(np.sin(x) + np.cos(x))
    z = np.median(y)
    time.sleep(0.1)
    return z


def test_each_line_has_its_place_and_the_times_add_up(device):
    x = np.ones(3_000_000)
    started = time.perf_counter()
    with gn.profile() as outer, gn.profile() as profile:
        gn.fuse(mixed)(x, device=device)
    wall = time.perf_counter() - started
    for each in (profile, outer):
        ranked = each._timeline.ranked()
        assert 0.1 <= sum(seconds for _, seconds in ranked) <= wall
        found = {(x.line.number - first_line(mixed), x.where) for x, _ in ranked if x.line}
        assert found >= {(1, "cores" if device == "cpu" else "GPU"), (3, "Python")}
        assert (2, "NumPy") in found or device == "cuda"
    assert "time.sleep(0.1)" in repr(profile)
    assert profile._repr_html_().count("<table>") == 2


def test_a_step_within_another_counts_once():
    inner = gn.fuse(lambda x: np.median(x * 2))

    def outer(x):
        return np.apply_along_axis(inner, 1, x)

    with gn.profile() as profile:
        gn.fuse(outer)(np.ones((3, 1_000_000)), device="cpu")
    timeline = profile._timeline
    assert sum(timeline._seconds.values()) <= timeline._ended - timeline._began


def test_a_step_that_is_noted_late_does_not_count_its_first_part_again(monkeypatch):
    moments = iter([0.0, 2.0, 3.01])
    monkeypatch.setattr(_timeline, "time", types.SimpleNamespace(perf_counter=moments.__next__))
    timeline, inner, outer = _timeline.Timeline(), *(_timeline.Cause(None, x) for x in "ab")
    timeline.add_step(1.0, inner)
    timeline.add_step(2.0, outer)
    assert timeline._seconds == {inner: 1.0, outer: pytest.approx(1.01)}


def caught_by(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments, **keywords)
    return [each for each in caught if each.category is gn.PerformanceWarning]


def by_elements(x):
    x = x * 2
    return sum(x)


def by_numpy(x):
    for _ in range(3):
        x = np.sort(x, kind="stable") + np.diff(x, prepend=0)
    return x


@pytest.mark.parametrize("function", [by_elements, by_numpy])
def test_nothing_is_said_of_what_is_brief(function, monkeypatch):
    monkeypatch.setattr(report, "LONG", 60)
    assert caught_by(gn.fuse(function), np.ones(3000), device="cpu") == []


@pytest.mark.parametrize(
    ("function", "cause"), [(by_elements, "single elements"), (by_numpy, "np.sort")]
)
def test_one_warning_names_the_cause(function, cause, every_loss_is_long):
    (caught,) = caught_by(gn.fuse(function), np.ones(3000), device="cpu")
    assert cause in str(caught.message)
    assert (caught.filename, caught.lineno) == (__file__, first_line(function) + 2)


def test_a_refusal_is_passed_on():
    with pytest.raises(TypeError, match=r"np\.diff at .*prepend"):
        gn.fuse(lambda x: np.diff(x, prepend=0), strict=True)(np.ones(3))


@pytest.mark.gpu
@pytest.mark.parametrize("step", [lambda u: u * 2, lambda u: np.add(u, 1, out=u)])
def test_the_same_upload_in_call_after_call(step, every_loss_is_long):
    def steps(function, u):
        for _ in range(9):
            u = function(u)

    fused = gn.fuse(step, device="cuda")
    assert caught_by(steps, fused, gn.to_device(np.ones(9000), device="cuda")) == []
    (caught,) = caught_by(steps, fused, np.ones(9000))
    assert "call after call" in str(caught.message)
    assert caught.lineno == first_line(steps) + 2


def doubled(x):
    return x * 2


def test_a_function_has_a_device_of_its_own():
    fused = gn.fuse(doubled, device="cpu")
    for each in (fused, pickle.loads(pickle.dumps(fused)), gn.fuse(device="cpu")(doubled)):
        with gn.profile() as profile:
            each(np.ones(3))
            each(np.ones(3), device="auto")
        assert [call.reason == "it was asked for" for call in profile.calls] == [True, False]
    with pytest.raises(ValueError, match="gpu0"):
        gn.fuse(doubled, device="gpu0")


def test_explain_shows_cuda_only_for_a_gpu(device):
    assert ("in CUDA" in gn.fuse(doubled).explain(np.ones(9), device=device)) == (device == "cuda")


@pytest.mark.parametrize("clock", [time.perf_counter, time.time, time.monotonic_ns])
def test_a_timer_waits_for_the_work_before_it(clock, device):
    def timed(x, calls):
        y = np.sin(x)
        clock()
        return y, len(calls)

    with gn.profile() as profile:
        assert gn.fuse(timed)(np.ones(9000), profile.calls, device=device)[1] > 0


T = np.linspace(0, 1, 300_000)
DATA = 2 * np.exp(-3 * T)
SOLVERS = {
    "leastsq": lambda: scipy.optimize.leastsq(lambda p: p[0] * np.exp(-p[1] * T) - DATA, [1, 1])[0],
    "minimize": lambda: (
        scipy.optimize.minimize(lambda p: ((np.exp(-p[0] * T) - DATA / 2) ** 2).sum(), [1]).x
    ),
    "brentq": lambda: scipy.optimize.brentq(lambda k: (np.exp(-k * T) - DATA / 2).sum(), 1, 5),
    "quad": lambda: scipy.integrate.quad(lambda k: np.exp(-k * T).mean(), 0, 1)[0],
    "odeint": lambda: scipy.integrate.odeint(
        lambda y, t: -y * np.exp(-t * T).mean(), [1, 2], [0, 1]
    ),
    "solve_ivp": lambda: scipy.integrate.solve_ivp(lambda t, y: -y * T, (0, 1), DATA).y[::999, -1],
}


@pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")
@pytest.mark.parametrize("name", SOLVERS)
def test_scipys_callbacks_are_fused(name):
    with gn.profile() as profile:
        found = gn.fuse(SOLVERS[name])(device="cpu")
    np.testing.assert_allclose(found, SOLVERS[name](), 1e-5)
    assert sum(call.bytes >= T.nbytes for call in profile.calls) > 5


def test_a_callback_may_keep_its_argument_and_write_a_global():
    def solve(seen, total):
        def residual(p):
            seen.append(p * 1)
            np.add(total, p[0], out=total)
            return np.exp(-p[0] * T) - DATA / 2

        return scipy.optimize.leastsq(residual, [1.0])[0], seen, total

    fused, plain = gn.fuse(solve)([], np.zeros(9000), device="cpu"), solve([], np.zeros(9000))
    for pair in zip(fused, plain, strict=True):
        np.testing.assert_allclose(*pair)


@pytest.mark.gpu
def test_copies_are_named_as_copies(every_loss_is_long):
    def printing(x):
        for _ in range(3):
            x = x * 2
            pickle.dumps(x)

    (caught,) = caught_by(gn.fuse(printing), np.ones(200_000), device="cuda")
    assert "copying arrays from the GPU and back, for dumps" in str(caught.message)
    assert caught.lineno == first_line(printing) + 3
