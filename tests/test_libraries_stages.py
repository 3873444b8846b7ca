"""A library's step is a node, and its segment runs in stages."""

import random
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from oracle import assert_same, check_program, close
from places import Place

import gpunum as gn
from gpunum._compile import stages
from gpunum._interop import cupy_link, fourier, libraries
from gpunum._interop.calls import Step, Work

GPU = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(params=["cpu", GPU])
def device(request, monkeypatch):
    """The CPU is made to record calls too, which NumPy then takes. That needs no kernels."""
    if request.param == "cuda":
        pytest.importorskip("cupy")
        return "cuda"

    def run(trace, what, arguments, keywords):
        return libraries._recorded(Step(trace, what, 0.0), list(arguments), keywords)

    monkeypatch.setattr(libraries, "run", run)
    monkeypatch.setattr(cupy_link, "module", lambda: None)
    monkeypatch.setattr("gpunum._machine.has_cupy", lambda: True)
    monkeypatch.setattr(fourier, "has_cufft", lambda: True)
    return "cpu"


def line(n=24):
    return np.random.default_rng(n).random(n)


def libraries_in(profile):
    return Counter(x.reason.split()[4] for x in profile.calls if " hands it to " in x.reason)


def filtered(u, weights, dt=0.1, rounds=12):
    for number in range(rounds):
        u = np.fft.ifft(np.fft.fft(u + number * dt) * weights).real
        u = np.sort(u) + np.fft.irfft(np.fft.rfft(u, norm="ortho"))
    return u


def test_a_loop_is_one_segment_whose_rounds_share_their_programs(device):
    def program(u, weights):
        return filtered(u, weights, rounds=3)

    stages._compiled.cache_clear()
    stages.stages_for.cache_clear()
    facts = gn.fuse(program).explain(line(), line(), device=device)._facts
    assert [times for _, times in facts.segments] == [1]
    assert sum(times for *_, times in facts.handovers) == 3 * 5
    few = stages._compiled.cache_info().currsize
    gn.fuse(filtered).explain(line(), line(), 0.1, 6, device=device)
    assert stages._compiled.cache_info().currsize == few
    check_program(Place(device, False), filtered, lambda: (line(), line()), close, calls=2)


def test_a_result_of_a_call_is_not_copied(device):
    facts = gn.fuse(lambda z: np.fft.fft(z)).explain(line() + 0j, device=device)._facts
    assert facts.passes == 1


def test_an_operand_is_stored_as_it_lies(device):
    facts = gn.fuse(lambda a: np.sort(a.T * 2)).explain(np.ones((8, 24)), device=device)._facts
    (command,) = facts.segments[0][0].passes[0].commands
    assert command.outputs[0].strides == command.inputs[0].strides


def test_a_replay_makes_the_calls_again(device):
    def program(u, weights, dt):
        u[:] = filtered(u, weights, dt, 3)
        return np.median(u)

    fused = gn.fuse(program, retrace=False)
    for dt in (0.1, 0.2, 0.3):
        u, v = line() * dt, line() * dt
        with gn.profile() as profile:
            found = fused(u, line(), dt, device=device)
        assert_same((found, u), (program(v, line(), dt), v), close)
        assert libraries_in(profile).total() == 3 * 5 + 1
    assert len(fused._replays) == 1


def rows(u, x):
    for i in range(len(u) - 1):
        u[i + 1] = np.sort(u[i] * x)[::-1]


def spectrogram(u, x):
    for i in range(len(u)):
        u[i] = np.fft.fft(x + i).real


def history(u, x):
    made = np.zeros((4, len(x)), order="F")
    for i in range(40):
        made[i % 4] += x
        x = np.sort(made, 0)[2] / (1 + made.sum())
    return made, x, np.sort(x), np.sort(x)


def tables(u, x):
    pairs = np.sin(x[:, None] - x)
    for i in range(5):
        ranks = np.argsort(np.interp(x, np.sort(x), u[0]) + np.polyval([i, 2.0, 3.0], x))
        x = x[ranks] + np.fft.fft2(pairs * x).real.mean(0)
    return x, pairs


def layouts(u, x):
    z = u + 1j * x
    return [np.fft.fft2(each) for each in (u.T, z, z.T, z[1:], z[:, ::-1], z.imag, z[None])]


def products(u, x):
    a = np.tile(u, (2, 4))
    return a @ a.T, np.dot(a[None], np.stack([a.T, 2 * a.T])), a.astype("f4")[None] @ (1j * a.T)


@pytest.mark.parametrize("program", [rows, spectrogram, history, tables, layouts, products])
@pytest.mark.parametrize("resident", [False, True])
def test_as_in_numpy(device, resident, program):
    check_program(
        Place(device, resident), program, lambda: (line(960).reshape(40, 24), line()), close
    )


def test_only_a_large_array_that_is_written_and_read_ends_a_segment(device):
    for program, count in [(spectrogram, 1), (rows, 11)]:
        facts = gn.fuse(program).explain(np.ones((12, 24)), line(), device=device)._facts
        assert sum(times for _, times in facts.segments) == count


def _write(a, b):
    a[1:3] = b[:2]
    return a


def _add_in_place(a, b):
    a += b
    return a[::-1]


STEPS = [
    lambda a, b: np.sort(a, 0),
    lambda a, b: np.sort(a.T),
    lambda a, b: np.fft.ifft2(a).real,
    lambda a, b: np.fft.irfft(a, 6, 0),
    lambda a, b: a * 0.5 + b,
    lambda a, b: a - b.mean(),
    lambda a, b: a - np.median(b, 0),
    lambda a, b: np.roll(a, 1, 0),
    lambda a, b: np.cumsum(a, 1) / 6,
    lambda a, b: np.outer(a[0], b[1]) / (1 + abs(a).max()),
    lambda a, b: a.T.reshape(4, 9).T.reshape(6, 6),
    lambda a, b: np.ones((6, 6)),
    lambda a, b: a.T,
    lambda a, b: a.copy(),
    _write,
    _add_in_place,
]


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("seed", range(10))
def test_random_programs(device, seed):
    def program(a, b, number):
        choose, arrays = random.Random(number), [a, b, a + b]
        for _ in range(25):
            made = choose.choice(STEPS)(choose.choice(arrays), choose.choice(arrays))
            arrays[choose.randrange(3)] = made
        return arrays

    for number in range(20 * seed, 20 * seed + 20):
        check_program(
            Place(device, number % 2 == 1),
            program,
            lambda n=number: (line(36).reshape(6, 6), line(72).reshape(12, 6)[::2].T, n),
            lambda actual, expected, _: np.testing.assert_allclose(actual, expected, 1e-9, 1e-9),
        )


def test_a_mistake_raises_at_its_line(device):
    def program(u):
        seen = []
        for step in (
            lambda: np.fft.rfft(u, 0),
            lambda: np.fft.fft(u, axis=1),
            lambda: np.fft.fft(u, 2.5),
            lambda: np.sort(u, 1),
        ):
            try:
                u[:] = np.sort(-u)
                step()
            except (ValueError, IndexError, TypeError) as error:
                seen.append(type(error).__name__)
        return seen

    check_program(Place(device, False), program, lambda: (line(),))


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_leaves_numpys_state(device, error):
    def program(u, state):
        for _ in range(3):
            u[1:] = np.sort(np.fft.fft(u).real)[1:] / 9
            state.z = np.fft.ifft(u)
        raise error

    plain, given = ((line(), SimpleNamespace()) for _ in range(2))
    with pytest.raises(error):
        program(*plain)
    with pytest.raises(error):
        gn.fuse(program)(*given, device=device)
    assert_same(given, plain, close)


@pytest.mark.parametrize("at", range(3))
def test_a_segment_that_ctrl_c_stops_between_stages_starts_over(device, monkeypatch, at):
    name, turns = "by_numpy" if device == "cpu" else "by_cupy", iter(range(99))
    original = getattr(Work, name)

    def interrupted(*arguments):
        if next(turns) == at:
            raise KeyboardInterrupt
        return original(*arguments)

    def program(u):
        for _ in range(3):
            u[1:] += np.sort(u * u)[:-1]

    monkeypatch.setattr(Work, name, interrupted)
    plain, given = line(), Place(device, True).put(line())
    program(plain)
    with pytest.raises(KeyboardInterrupt):
        gn.fuse(program)(given)
    assert_same(given, plain, close)


@pytest.mark.parametrize("device", [GPU], indirect=True)
@pytest.mark.parametrize("retrace", [True, False])
def test_numpy_takes_a_call_that_is_refused_when_it_runs(device, retrace, every_loss_is_long):
    def program(u):
        return np.sort(abs(np.fft.rfft(u * 2, 6)), 0)

    fused, u = gn.fuse(program, retrace=retrace), np.ones((1 << 14, 8))
    for number, library in [(1, "CuPy"), (np.nan, "NumPy"), (2, "CuPy")]:
        u[0, 0] = number
        with gn.profile() as profile, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = fused(u, device=device)
        close(found, program(u), "")
        assert libraries_in(profile) == Counter([library, "CuPy"])
        at_its_line = (gn.PerformanceWarning, __file__, program.__code__.co_firstlineno + 1)
        told = [(each.category, each.filename, each.lineno) for each in caught]
        assert told == [at_its_line] * (library == "NumPy")


@pytest.mark.parametrize("device", [GPU], indirect=True)
def test_a_long_step_starts_at_once_and_is_still_replayed(device, monkeypatch):
    def program(u):
        return np.sort(np.sort(u * 2) % 1) + 1

    monkeypatch.setattr(libraries, "LONG", 0)
    facts = gn.fuse(program).explain(line(), device=device)._facts
    assert sum(times for _, times in facts.segments) == 3
    fused = gn.fuse(program, retrace=False)
    for u in (line(), line() / 3):
        close(fused(u, device=device), program(u), "")
    assert len(fused._replays) == 1


@pytest.mark.parametrize("device", [GPU], indirect=True)
def test_an_earlier_steps_error_is_not_taken_for_a_refusal(device, monkeypatch):
    monkeypatch.setattr(libraries, "LONG", 0)
    for function in (np.sort, np.unique):
        with pytest.raises(IndexError):
            gn.fuse(lambda u, i, f: f(u[i]))(line(), np.array([1, 99]), function, device=device)


@pytest.mark.parametrize("device", [GPU], indirect=True)
def test_any_array_is_transformed(device):
    def program(swapped, unaligned, wide):
        return [np.fft.fft(x) for x in (swapped, unaligned, wide[1])], np.sort(swapped)

    def make():
        unaligned = np.ndarray(24, complex, bytearray(400), 1)
        unaligned[:] = line()
        return line().astype(">c16"), unaligned, (line(4800) + 0j).reshape(24, 200)[:, :8]

    check_program(Place(device, False), program, make, close)
