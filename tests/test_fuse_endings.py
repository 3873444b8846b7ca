"""However a fused call ends, its arrays hold what NumPy would have left at that line."""

import contextlib
import itertools
import operator
import os
import sys
import time
import traceback
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from interrupts import ctrl_c
from oracle import assert_same
from places import assert_identical, run_python
from test_programs_random import INTERRUPTIONS, STEPS, arguments_for, program

import gpunum as gn


class Run(SimpleNamespace):
    __hash__ = object.__hash__  # for retrace=False


def failure_of(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except BaseException as error:
        return error
    return None


def variables_of(function, error):
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return next(frame.f_locals for frame in frames if frame.f_code.co_name == function.__name__)


def on_host(array):
    return gn.to_host(array) if isinstance(array, gn.DeviceArray) else np.array(array)


def stopping_at(last, error, seed, state, *arrays):
    def counted(step):
        def take(*given):
            if state.steps == last:
                raise error
            step(*given)
            state.steps += 1
            state.latest = given[2] + 1

        return take

    program(seed, state.kept, *arrays, steps=[counted(each) for each in STEPS + INTERRUPTIONS])
    raise StopIteration


def check_stop(place, seed, last):
    """False once the program ends before that step."""
    kind = [KeyError, KeyboardInterrupt, SystemExit, MemoryError][last % 4]
    fused = gn.fuse(stopping_at)
    outcomes = []
    for function, put in [(stopping_at, lambda x: x), (fused, place.put)]:
        arrays, overlap = arguments_for(seed, place)
        arrays = [put(x) for x in arrays]
        arrays += [overlap(arrays[0])] if overlap else []
        state = SimpleNamespace(steps=0, kept=[], latest=None)
        device = {"device": place.device} if function is fused else {}
        error = failure_of(function, last, kind(), seed, state, *arrays, **device)
        given = [on_host(x) for x in arrays]
        for each in arrays:  # the function's variables must not be computed from these later
            each[...] = 1
        made = variables_of(program, error)["arrays"] if type(error) is kind else []
        outcomes.append((type(error), given, vars(state), [on_host(x) for x in made]))
    assert_same(*outcomes[::-1], assert_identical, f"seed {seed}, step {last}")
    return outcomes[0][0] is kind


@pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")
def test_random_programs_raise_at_every_step(place):
    steps = 0
    for seed in range(5000, 5012 if place.device == "cpu" else 5001):
        checks = (check_stop(place, seed, last) for last in range(20))
        steps += sum(itertools.takewhile(bool, checks))
    assert steps > (100 if place.device == "cpu" else 5)


STATEMENTS = [
    lambda s: operator.iadd(s.u, s.v[::-1]),
    lambda s: setattr(s, "v", (s.v + np.roll(s.u, 1)) % 97),
    lambda s: operator.setitem(s.u, s.u % 3 == 0, 5),
    lambda s: s.kept.append(s.u.sum()),
    lambda s: np.add.at(s.w, s.v % 4, 1),
    lambda s: setattr(s, "v", np.sort(s.v)),
    lambda s: s.kept.append(s.v[s.v > 40].size),
    lambda s: operator.setitem(s.u, slice(1, None), s.u[:-1] % 11),
]


def statements(state, count):
    for statement in (STATEMENTS * 2)[:count]:
        statement(state)
        state.steps += 1


def new_state():
    return Run(u=np.arange(40), v=np.arange(40) * 3, w=np.zeros(4), kept=[], steps=0)


def is_as_after(state, count):
    plain = new_state()
    statements(plain, count)
    pairs = [(getattr(state, name), getattr(plain, name)) for name in ("u", "v", "w", "kept")]
    return all(type(a) is type(b) and np.array_equal(a, b) for a, b in pairs)


class Interrupter:
    """Python hears Ctrl-C as a function begins, among other times."""

    def __init__(self, calls):
        self.calls = calls

    def __call__(self, frame, event, argument):
        self.calls -= event == "call" and frame.f_code.co_name != "<lambda>"
        if self.calls == 0:
            raise KeyboardInterrupt


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_anywhere_within_gpunum(device, retrace):
    fused = gn.fuse(statements, retrace=retrace)
    fused(new_state(), 16, device=device)
    reached = set()
    for calls in itertools.count(1, 29 if device == "cpu" else 197):
        state, interrupter = new_state(), Interrupter(calls)
        u = state.u
        try:
            sys.setprofile(interrupter)
            fused(state, 16, device=device)
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert state.u is u
        assert is_as_after(state, state.steps) or is_as_after(state, state.steps + 1), calls
        assert sys.modules[__name__].np is sys.modules["numpy"]
        reached.add(state.steps)
        if interrupter.calls > 0:
            break
    assert len(reached) > 5


def rebinding(run):
    while True:
        run.u = run.u + 1
        run.steps += 1


def in_place(run):
    while True:
        run.u += 1
        run.steps += 1


def stencil(run):
    while True:
        run.u[1:] = np.maximum(run.u[1:], run.u[:-1]) + 1
        run.u[0] = run.u[1]
        run.steps += 1


def catching(run):
    with contextlib.suppress(KeyboardInterrupt):
        in_place(run)
    run.u += 1
    run.steps += 1
    raise KeyboardInterrupt


@pytest.mark.parametrize("size", [1000, 2_000_000])
@pytest.mark.parametrize("loop", [rebinding, in_place, stencil, catching])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.hardware])]
)
def test_ctrl_c_leaves_arrays_and_counters_in_step(device, loop, size):
    run = SimpleNamespace(u=np.zeros(size), steps=0)
    gn.sum(run.u, device=device)
    with ctrl_c(0.3), pytest.raises(KeyboardInterrupt):
        gn.fuse(loop)(run, device=device)
    assert type(run.u) is np.ndarray
    assert run.steps > 0
    assert np.ptp(run.u[1:]) == 0
    assert run.u[1] - run.steps in (0, 1)


def test_only_the_work_that_the_caller_can_see_is_cut_short():
    def relax(x, run):
        for _ in range(60):
            x = np.sin(x) + 1
            if run:
                run.x = x
        return x

    def segments(run):
        with gn.profile() as log, gn.options(cpu_threads=1):
            gn.fuse(relax)(np.zeros(2_000_000), run, device="cpu")
        return len(log.calls)

    assert segments(None) == 1
    assert segments(SimpleNamespace()) > 2


def endless(x):
    return np.sin(x[:, None, None] * x[:, None] + x).sum()


def test_ctrl_c_does_not_wait_for_what_nobody_asks_for():
    def f(x):
        x += 1
        near, total = x[:3] * 2, endless(x)
        print(total, near)

    x = np.zeros(100_000)
    with ctrl_c(0.3):
        error = failure_of(gn.fuse(f), x, device="cpu")
    assert type(error) is KeyboardInterrupt
    assert (x == 1).all()
    x += 5
    assert repr(variables_of(f, error)["near"]) == "array([2., 2., 2.])"


def test_a_second_ctrl_c_abandons_the_work_and_says_so(capsys):
    def f(run, x):
        x += 1
        run.cheap = x * 2
        x[0] = endless(x)

    run, x = SimpleNamespace(), np.zeros(100_000)
    with ctrl_c(0.2, again=1):
        error = failure_of(gn.fuse(f), run, x, device="cpu")
    assert type(error) is KeyboardInterrupt
    assert "behind its other variables" in error.__notes__[-1]
    assert "Press Ctrl-C again" in capsys.readouterr().err
    assert not x.any()
    assert (np.asarray(run.cheap) == 2).all()


def test_ctrl_c_lets_a_job_finish_that_overwrites_its_input():
    x, p = np.ones(1 << 20), np.ones(4000)
    with ctrl_c(0.02), pytest.raises(KeyboardInterrupt):
        gn.polyval(p, x, out=x, device="cpu"), time.sleep(60)
    assert (x == 4000).all()


@pytest.mark.parametrize("retrace", [True, False])
def test_a_result_that_is_too_large_loses_nothing_else(device, retrace):
    def f(run, x):
        x += 1
        run.small = x * 2
        run.large = np.zeros((10**7, 10**7)) + x[0]

    run, x = Run(), np.zeros(5)
    with pytest.raises(MemoryError):
        gn.fuse(f, retrace=retrace)(run, x, device=device)
    assert_same((x, run.small), (np.ones(5), np.full(5, 2.0)), assert_identical)
    assert "(10000000, 10000000)" in repr(run.large)


def scanned(x):
    return np.cumsum(np.zeros((10**7, 10**7)) + x[0], axis=1)


def written_in_part(x):
    large = np.zeros((10**7, 10**7))
    large[0, 0] = x[0]
    return large


@pytest.mark.parametrize("too_large", [scanned, written_in_part])
def test_an_array_that_must_be_stored_raises_at_its_line(too_large):
    def f(x):
        x += 1
        try:
            x += too_large(x)[0, 0]
        except MemoryError:
            x += 100

    x = np.zeros(5)
    gn.fuse(f)(x)
    assert (x == 101).all()


def test_a_name_keeps_its_old_array_if_the_new_one_is_too_large():
    def f(run):
        run.u = run.u[:, None] * run.u

    before = np.ones(10**7)
    run = Run(u=before)
    with pytest.raises(MemoryError, match="could not be finished"):
        gn.fuse(f)(run)
    assert run.u is before


@pytest.mark.gpu
@pytest.mark.parametrize("limit", [20_000, 60_000, 300_000])
@pytest.mark.parametrize("put", [np.array, lambda x: gn.to_device(x, device="cuda")])
def test_the_cpu_finishes_a_segment_that_has_overwritten_an_array(put, limit):
    def f(x, u, knots, run):
        for _ in range(3):
            x += 1
            u[1:] += x[:-1]
            run.steps += 1
            with contextlib.suppress(MemoryError):
                float(x.sum() + np.interp(u, knots, x).sum())

    x, u, run = put(np.zeros(40_000)), np.zeros(40_000), Run(steps=0)
    with gn.options(device="cuda", memory_limit=limit):
        error = failure_of(gn.fuse(f), x, u, np.arange(40_000.0), run)
    assert error is None or type(error) is gn.OutOfMemoryError
    assert not hasattr(error, "__notes__")
    assert (on_host(x) == run.steps).all()
    assert (u[1:] == sum(range(run.steps + 1))).all()


def test_a_replay_keeps_the_steps_before_a_floats_error():
    @gn.fuse(retrace=False)
    def f(x, dt):
        x += 1
        x *= 1 / dt

    x = np.zeros(3)
    f(x, 1.0)
    with pytest.raises(ZeroDivisionError):
        f(x, 0.0)
    assert (x == 2).all()


def test_a_first_call_that_fails_is_not_kept():
    with pytest.raises(IndexError):
        gn.fuse(lambda x, i: x[i], retrace=False)(np.zeros(3), np.array([7]))


@pytest.mark.parametrize("retrace", [True, False])
def test_a_memory_error_can_be_caught_inside(device, retrace):
    def f(x):
        x += 1
        try:
            np.sort(np.zeros((10**7, 10**7)) + x[0])
        except MemoryError:
            x += 1
        return x.sum()

    assert gn.fuse(f, retrace=retrace)(np.zeros(5), device=device) == 10


@pytest.mark.gpu
def test_an_exception_does_not_hide_a_failed_segment():
    def f(x, i):
        x[i] += 1
        raise KeyError

    x = np.zeros(400_000)
    with gn.options(device="cuda", memory_limit=1 << 20):
        error = failure_of(gn.fuse(f), x, np.arange(x.size)[::-1].copy())
    assert (type(error), type(error.__context__)) == (gn.OutOfMemoryError, KeyError)
    assert (x == 1).all()


def test_a_device_that_cannot_be_used_is_an_error_before_any_step():
    run = SimpleNamespace(u=np.zeros(3), steps=0)
    with pytest.raises(gn.NoDeviceError):
        gn.fuse(in_place)(run, device="cuda:63")
    assert run.steps == 0


def test_every_driver_call_of_a_program_may_fail(emulate):
    """A GPU that is full loses nothing. Any other failure loses nothing in silence."""
    emulate("""
    import itertools
    from types import SimpleNamespace
    from stand_in import OUT_OF_MEMORY, UNKNOWN, driver

    @gn.fuse
    def go(run):
        for _ in range(3):
            run.u[1:] += run.u[:-1] + 1
            run.v = run.v + run.u.max()
            run.steps += 1
            float(run.v[0])

    def after(steps):
        u, v = np.zeros(99), np.zeros(99)
        for _ in range(steps):
            u[1:] += u[:-1] + 1
            v = v + u.max()
        return u, v

    outcomes = set()
    for code in (OUT_OF_MEMORY, UNKNOWN):
        for n in itertools.count():
            run, is_lost = SimpleNamespace(u=np.zeros(99), v=np.zeros(99), steps=0), False
            driver.fail(n, code)
            try:
                go(run, device="cuda")
            except gn.CudaError as error:
                is_lost = "could not be finished" in str(getattr(error, "__notes__", ""))
                outcomes.add((code, is_lost))
            if n > driver.calls:
                break
            driver.fail(0, 0)
            assert is_lost or np.array_equal((run.u, run.v), after(run.steps)), (code, n)
            repr(run)
    assert {(OUT_OF_MEMORY, False), (UNKNOWN, False)} <= outcomes, outcomes
    """)


def hidden_write(x, i):
    np.add(x, x[i].sum(), x)


def write_between_gathers(x, i):
    x += 1
    y = x[i]
    x += y.sum()


def gather_then_raise(x, i):
    x[i]
    raise KeyError


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize("function", [hidden_write, write_between_gathers, gather_then_raise])
def test_nothing_after_an_index_out_of_range_takes_effect(device, function, retrace):
    fused = gn.fuse(function, retrace=retrace)
    for index in (1, 9, 1, -9):
        plain, x = np.ones(3), np.ones(3)
        expected = failure_of(function, plain, np.array([0, index]))
        assert type(failure_of(fused, x, np.array([0, index]), device=device)) is type(expected)
        assert_identical(x, plain)


def suppressing(risky, x, i):
    with contextlib.suppress(IndexError, ValueError, ZeroDivisionError):
        return risky(x, i)
    return x[:1]


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize(
    "risky",
    [
        lambda x, i: x[i],
        lambda x, i: i ** (5 - i),
        lambda x, i: x[x > i].max(),
        lambda x, i: np.average(x, weights=x * (i - 9)),
        lambda x, i: np.nanargmax(np.where(x > i, x, np.nan)),
    ],
)
def test_errors_in_the_data_can_be_caught_inside(risky, retrace):
    fused = gn.fuse(suppressing, retrace=retrace)
    for index in (0, 9, 0):
        arguments = (risky, np.arange(1.0, 4), np.array([index]))
        assert_identical(fused(*arguments), suppressing(*arguments))


@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize("raises", [True, False])
def test_values_that_outlive_a_call_act_as_their_arrays(device, raises, retrace):
    def f(x, k):
        y = x * k
        hide((x, k, y, y[::-1], y.sum(), x[x > 0], y.base is None))
        if raises:
            raise ValueError(y)
        return y

    def shown(function, **keywords):
        x = np.arange(3.0)
        error = failure_of(function, x, 2.0, **keywords)
        x += 10
        return str(error), [(repr(each), f"{each + 1}") for each in hidden.pop()]

    hidden = deque()
    hide = hidden.append
    assert shown(gn.fuse(f, retrace=retrace), device=device) == shown(f)


def test_pytest_shows_the_variables_of_a_fused_function(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import numpy as np, gpunum as gn

def helper(y):
    z = y + 1
    assert y.ndim == 2

def test_it():
    gn.fuse(lambda x: helper(x * 2))(np.ones(3))
""")
    done = run_python("-m", "pytest", "-l", "-c", os.devnull, str(tmp_path), check=False)
    assert done.returncode == 1
    assert "array([3., 3., 3.])" in done.stdout


def test_results_keep_their_aliases(place):
    def allocate(x):
        u = np.zeros((4, 4)) + x
        return u, u, u[1:-1, 1:-1], u.T, np.diagonal(u)

    for retrace in (True, False, False):
        u, same, inner, turned, diagonal = gn.fuse(allocate, retrace=retrace)(
            place.put(np.zeros(4)), device=place.device
        )
        inner[:] = 1
        assert [each.sum() for each in (u, same, turned, diagonal)] == [4, 4, 4, 2]
        with pytest.raises(ValueError, match="read-only"):
            diagonal[0] = 1


def rotating(x, i):
    for t in range(100):
        x[0] = 0
        x[(i + t) % 8] += 1


def shrinking(x, i):
    alive = np.arange(1, 200)
    while alive.size:
        x[alive % 8] += 1
        alive = np.where(alive % 2, 3 * alive + 1, alive // 2)
        alive = alive[alive != 1]


@pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")
@pytest.mark.parametrize("loop", [rotating, shrinking])
def test_a_loop_goes_to_numpy_only_between_two_steps(loop):
    x, plain, i = np.ones(8), np.ones(8), np.arange(8)[::-1] % 5
    gn.fuse(loop)(x, i)
    loop(plain, i)
    assert_identical(x, plain)
