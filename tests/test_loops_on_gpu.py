"""Loops that run as one kernel, against plain Python."""

import itertools
import os
import signal
import threading
import types

import nests
import numpy as np
import pytest
import test_loops_random
from compiled_loops import check_on_gpu, compiling_cost, described, module_of
from loops import ARRAY_STEPS, INDEPENDENT_ROUNDS

import gpunum as gn
from gpunum import _core

pytestmark = pytest.mark.gpu
ROWS, COLUMNS = 19, 300


def reasons_of(function, *arguments):
    with compiling_cost(0), gn.profile() as profile:
        gn.fuse(function)(*arguments, device="cuda")
    return " ".join(each.reason for each in profile.calls)


@pytest.mark.slow
@pytest.mark.parametrize("name", INDEPENDENT_ROUNDS | ARRAY_STEPS)
def test_the_bits_are_those_of_the_host(name):
    function, make = (INDEPENDENT_ROUNDS | ARRAY_STEPS)[name]
    fused = gn.fuse(function)
    with compiling_cost(0):
        expected = [fused(*make(False), device="cpu") for _ in range(2)][-1]
        for _ in range(4):
            before = _core.kernel_rounds()
            found = fused(*make(False), device="cuda")
            assert _core.kernel_rounds() > before
            if name == "springs":  # whose product is BLAS's on the host
                np.testing.assert_allclose(found, expected, rtol=1e-12)
            else:
                assert described(found) == described(expected)
    is_divided = "side by side" in reasons_of(function, *make(False))
    assert is_divided == (name in INDEPENDENT_ROUNDS)


@pytest.mark.slow
@pytest.mark.parametrize("text", nests.INDEPENDENT + nests.DEPENDENT)
def test_the_nests_that_threads_share_or_must_not(text, tmp_path):
    module = nests.module_with(nests.lines_of(text), tmp_path, "nest")
    rounds = check_on_gpu(module.f, nests.arguments)
    is_for_host = any(x in text for x in ("np.sort", "out.append((i, grid", "len(out)", "initial"))
    assert rounds or is_for_host or text in nests.DEPENDENT or "m += 392" in text


PRELUDE = """
import math
import numpy as np

def f(a, b, x, y, n, counts, out, z):
    s = t = u = v = None
    m, best = 0, -9.0
"""
STEPS = [
    # Steps and writes that a barrier must part.
    "for i in range(5): x[1:-1] = 0.5 * (x[2:] + x[:-2]); x[0] = x[-2]; y[i] = x[0] + x[150]",
    "for i in range(5): x, y = y[::-1] + x, x; s = x[7]; x[7:] -= s",
    "for i in range(1, 19): a[i] = a[i - 1, ::-1] + b[i, 3]; b[:, 3] = a[:, i]",
    "for i in range(17): a[i:, i] = a[i, i:19]",
    "for i in range(4): u = a[i, :2] * 2; u[0] = u[1]; v = u[::-1]; a[i + 1, :2] = v",
    "for i in range(4): t = np.zeros((3, 3)); t[1:] = t[:-1] + a[:2, i : i + 1]; x[:3] = t[2]",
    "for i in range(3): u = np.hstack([a[:, :40], b[:, i:]]); v = np.linspace(i, 9, 70)",
    "for i in range(3): x[:] = np.pad(x, 1)[2:] - y; a[:] = np.pad(a, 2)[1:-3, 4:]",
    "for i in range(3): a[:] = np.triu(a - b, 90 * i - 5) + np.tril(a[::-1]); s = np.triu(a).max()",
    # Steps that need none, and others that look so.
    "for i in range(1, 19): a[i] = a[i - 1] * 0.5 + b[i]; u = a[i] + a[0]; b[i] = u - b[i - 1]",
    "for i in range(1, 19): a[i, 1:] = a[i - 1, :-1] + 1",
    "for i in range(1, 19): a[i, i:] = a[i - 1, i:] + 1",
    "for i in range(1, 9): a[i : i + 2] = a[i - 1 : i + 1] + 1; b[:] = b + a",
    "for i in range(4): u = a.T + i; v = u.T + b; a[:] = u.T; t = (x + i)[::-1] + x",
    "for i in range(4): u = x + i; v = u[:, None] + u; x[:] = v[i] - v[:, i + 1]",
    # Reductions.
    "for i in range(3): out.append((a[i:].max(), b[i].argmin(), a.argmax(), n[i:].sum()))",
    "for i in range(3): u, v = a[i:].min(axis=0), (b > i).any(axis=1); s = (x > -9).all()",
    "for i in range(3): x[40 + i] = x[200] = np.nan; out.append((x.argmax(), x.min()))",
    "for i in range(19): y[i] = np.count_nonzero(a[i] > 0) + (n[:i] * 2**61).sum()",
    # Masks and indices.
    "for i in range(4): x = x[x > i - 3]; t = a[a > i]; b[b < -i] = i",
    "for i in range(19): u = a[i][a[i] > 0]; b[i, : len(u)] = u",
    "for i in range(3): y[n] = x + i; x[np.nonzero(y > 0)[0]] += y[y > 0]",
    "for i in range(3): x[:] = y[np.minimum(n + 140 * i, 300)]",
    # Inner loops that are divided, and what they leave.
    "for k in range(3): for i in range(1, 18): for j in range(1, 299): b[i, j] += a[i - 1, j + k]",
    "for k in range(3): for j in range(300): if x[j] > k: s, t = j, a[:, j]; u = a[:2, j] * k",
    "for i in range(19): for j in range(300): best = max(best, a[i, j]); m += j * i",
    "for i in range(19): for j in range(i, 300): counts[n[j] % 7] += i; b[i, j] = s = j",
    "for k in range(4): x, y = y, x; for j in range(1, 299): x[j] = y[j - 1] + y[j + 1]",
    "for k in range(2): u = x[k:]; for j in range(290): u[j] = x[j + 1] + 1",
    "for i in range(19): s = 0.0; for j in range(300): s += a[i, j]; b[i, j] = s",
    "for k in range(2): u = np.zeros(40); for j in range(40): u[j] = j + k",
    # Control.
    "while x.max() > 0.3: x *= 0.5; m += 1",
    "for i in range(50): x += 1; if i % 20 == 19: out.append(f'{x[0]}')",
    "for i in range(50): x += 1; if x[3] > 9: return x[i:]",
    "for i in range(19): for j in range(300): y[i * len(counts) + j % 8] = i",
    "for i in range(19): a[i] += 1; b[i, n[i] + 15 * i] = 1",
    "for i in range(50): x += 1; if i % 20 == 19: x = np.sort(x)",
    # Numbers.
    "for i in range(3): z[:] = z / (z[::-1] + i) * np.exp(1j * 0 * x); z[z != z] = 2",
    "for i in range(3): z[1:] = z[1:] * z[:-1] + z[1:] ** 2; x[:] = abs(z.copy() * 0 + 3 + 4j)",
    "for j in range(300): w = z[j] * (1 + 2j) - x[j]; z[j] = w.conjugate(); y[j] = w.imag % 3",
    "for j in range(300): n[j] = (int(n[j]) - 150) // 7 * 3**2 % 11 + (j << 3) + abs(-j)",
    "for i in range(3): s = z[i:].sum() * 0; x[:] = np.clip(np.sqrt(abs(x)), 0.5, 1) ** 2",
]


def arguments():
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(2, ROWS, COLUMNS))
    x, y = rng.normal(size=COLUMNS), rng.normal(size=COLUMNS)
    n = rng.integers(0, 150, COLUMNS)
    return a, b.copy(), x, y, n, np.zeros(7, np.int64), [], (x + 1j * y).round()


@pytest.mark.parametrize("text", STEPS)
def test_a_team_has_pythons_meaning(text, tmp_path):
    lines = [*nests.lines_of(text), "return s, t, u, v, m, best, x, y"]
    module = module_of(PRELUDE + "".join(f"    {x}\n" for x in lines), tmp_path, "steps")
    calls = 4 if text.startswith("for i in range(19)") else 1
    assert (
        check_on_gpu(module.f, arguments, calls)
        or "u[j] = x" in text
        or "15 * i" in text
        or "j % 8" in text
    )


@pytest.mark.slow
@pytest.mark.parametrize("length", [9, 70, 5000, 300_001])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_have_the_hosts_order(length, dtype):
    def in_turn(a, out):
        for i in range(len(a)):
            out.append((a[i].sum(), a[i] @ a[-1], a[i, i:].var(), a.T[:, : i + 2].sum(axis=0)[i]))
        return out

    def side_by_side(a, out):
        for i in range(len(out)):
            out[i] = a[i % 3, i:].mean()
        return out

    a = np.random.default_rng(0).normal(size=(3, length + 20)).astype(dtype)
    with compiling_cost(0):
        for function, make, calls in (in_turn, list, 1), (side_by_side, lambda: np.ones(20), 4):
            fused, before = gn.fuse(function), _core.kernel_rounds()
            expected = described(fused(a, make(), device="cpu"))
            for _ in range(calls):
                assert described(fused(a, make(), device="cuda")) == expected
            assert _core.kernel_rounds() > before


def test_device_arrays_are_written_where_they_are_and_results_stay_there():
    def f(a, box):
        for i in range(len(a)):
            a[i] += i
            box.last = a[i] * 2
        return box.last[1:]

    a, box = np.ones((40, 50)), types.SimpleNamespace(last=None)
    d, before = gn.to_device(a), _core.kernel_rounds()
    with compiling_cost(0):
        found = gn.fuse(f)(d, box)
    assert _core.kernel_rounds() == before + 40
    assert type(found) is type(box.last) is gn.DeviceArray
    assert np.array_equal(gn.to_host(box.last), np.full(50, 80))
    assert np.array_equal(gn.to_host(found), f(a, box))
    assert np.array_equal(gn.to_host(d), a)


def test_places_that_share_an_array():
    def f(a, b):
        for i in range(1, len(a)):
            a[i] = b[i - 1] + 1
            b[i] *= 2

    def make():
        return (a := np.ones((9, 300))), a[:, ::-1]

    assert check_on_gpu(f, make)


def test_steps_that_were_recorded_before_the_loop_see_the_old_numbers():
    def f(x):
        table = x[:, None] * x
        half = x[::2]
        for i in range(len(x)):
            x[i] = i
        return table + 1, half + 1

    assert check_on_gpu(f, lambda: (np.arange(700.0) % 9,))


def test_a_variable_that_python_may_read_in_a_refused_round_is_given_back():
    def f(x, out):
        for i in range(len(x)):
            if x[i] < 0:
                out.append(f"{last}")  # noqa: F821
            x[i] += x[i - 1] * 0
            last = x[i] * 2  # noqa: F841

    assert check_on_gpu(f, lambda: (np.array([1.0] * 30 + [5, -1, 2]), []))


TOTALS = [
    "for j in range(300): total += x[j] * 1e9; y[j] = j; total -= y[j] * x[j]",
    "for i in range(19): total += a[i].sum(); box.total -= (a[i] ** 2).max()",
    "for j in range(300): if x[j] > 1: total += x[j]",
    "for j in range(300): if x[j] > 9: total += x[j]",
    "for j in range(300): total += np.float32(x[j]); box.total += float(x[j]) + j",
    "for i in range(19): s = 0.0; for j in range(300): s += a[i, j]\ntotal += s",
    "for j in range(300): box.total += x[j] if j == 77 else 0.1",
    "for i, j in np.ndindex(a.shape): total += a[i, j] / (1 + j)",
]


@pytest.mark.parametrize(
    ("text", "start"), list(zip(TOTALS, itertools.cycle(["0", "np.float32(0.1)", "-0.0"])))
)
def test_divided_rounds_add_floats_in_pythons_order(text, start, tmp_path):
    head, _, tail = text.partition("\n")
    lines = [f"total, box = {start}, types.SimpleNamespace(total=0.5)", *nests.lines_of(head)]
    body = "".join(f"    {x}\n" for x in [*lines, f"    {tail}", "return total, box.total"])
    module = module_of(f"import types{PRELUDE}{body}", tmp_path, "totals")
    if "sum()" in text:  # whose order is gpunum's
        with compiling_cost(0):
            found = [gn.fuse(module.f)(*arguments(), device=x) for x in ("cpu", "cuda")]
        assert described(found[0]) == described(found[1])
    else:
        assert check_on_gpu(module.f, arguments)
    assert "side by side" in reasons_of(module.f, *arguments())


def test_the_report_says_why_a_loop_is_no_kernel():
    def f(a):
        for i in range(len(a)):
            for j in range(2):
                a[i, j] = np.sort(a[i])[j]

    for _ in range(2):
        with compiling_cost(0), gn.profile() as profile:
            gn.fuse(f)(np.ones((20, 9)), device="cuda")
        assert "a loop that is no kernel because of sort at" in " ".join(repr(profile).split())


def test_the_arena_grows():
    def f(x, out):
        for i in range(len(out)):
            table = x[:, None] + x * i
            out[i] = table[i, -1]

    assert check_on_gpu(f, lambda: (np.arange(200.0), np.zeros(20)))


def test_a_long_loop_goes_to_a_gpu_by_itself_and_a_serial_one_stays():
    def f(x):
        for i in range(len(x)):
            x[i] = x[i] * x[i] - i
        for i in range(1, len(x)):
            x[i] += x[i - 1] * 0.5
        return x

    x, before = np.ones(400_000), _core.kernel_rounds()
    with gn.options(cpu_threads=1):
        found = gn.fuse(f)(gn.to_device(x))
    assert 0.99 * len(x) < _core.kernel_rounds() - before <= len(x)
    assert np.array_equal(gn.to_host(found), f(x))


def test_a_serial_loop_over_a_device_array_fetches_it_once():
    def f(x):
        level = 0.0
        for value in x:
            level = level * 0.5 + value
        return level

    x = np.random.default_rng(0).random(20_000)
    with gn.profile() as profile:
        assert gn.fuse(f)(gn.to_device(x)) == f(x)
    assert len(profile.calls) < 20


@pytest.mark.usefixtures("ctrl_c_is_heeded")
def test_ctrl_c_takes_back_the_rounds_after_an_endless_one():
    def endless(x):
        for i in range(len(x)):
            x[i] += 1
            while x[i] > 2:
                pass

    fused, x = gn.fuse(endless), np.repeat([0.0, 3, 0], [300, 1, 300])
    d, timer = gn.to_device(x), threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    with compiling_cost(0):
        fused(gn.to_device(np.zeros(50)))
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            fused(d)
    timer.join()
    done = gn.to_host(d) - x
    assert done.tolist() == sorted(done, reverse=True)
    assert not done[301:].any()


@pytest.mark.usefixtures("ctrl_c_is_heeded")
def test_ctrl_c_is_heard_between_brief_batches():
    def logged(x, log, rounds):
        for i in range(rounds):
            x += 1
            log.append(i)

    fused, x, log = gn.fuse(logged, device="cuda"), np.zeros(9), []
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with compiling_cost(0):
        fused(x.copy(), [], 40)
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            fused(x, log, 30_000_000)
    timer.join()
    assert x[0] == len(log) < 30_000_000


@pytest.mark.slow
def test_an_endless_round_after_one_that_raises_is_abandoned():
    def f(x):
        for i in range(len(x)):
            value = x[i]
            assert value >= 0
            while value < 10:
                value *= 2
            x[i] = value

    check_on_gpu(f, lambda: (np.repeat([1.0, -1, 0], [60, 1, 3]),))


def check_random(source_of, make, seeds, folder):
    in_kernels = 0
    for seed in seeds:
        module = source_of(seed, folder)
        try:
            in_kernels += check_on_gpu(module.f, lambda seed=seed: make(seed)) > 0
        except AssertionError as error:
            raise AssertionError(f"{module.__file__} differs") from error
    assert in_kernels > len(seeds) / 5


@pytest.mark.slow
@pytest.mark.parametrize("group", range(4))
def test_random_rounds(group, tmp_path, share):
    def source_of(seed, folder):
        return nests.module_with(nests.Writer(seed).lines(), folder, f"rounds{seed}")

    seeds = range(1000 * group, 1000 * group + (60 if share == 1 else 6))
    check_random(source_of, nests.arguments, seeds, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("group", range(4))
def test_random_nests(group, tmp_path, share):
    def source_of(seed, folder):
        text = test_loops_random.Writer(seed).source()
        # A GPU has neither generators nor the host's tanh.
        for old, new in [
            ("rng.integers(0, 5)", "3"),
            ("rng.normal()", "0.7"),
            ("rng.random()", "s"),
        ]:
            text = text.replace(old, new)
        return module_of(
            text.replace("np.tanh", "np.sign")
            .replace("np.sort", "np.copy")
            .replace("len(out)", "4"),
            folder,
            f"nest{seed}",
        )

    seeds = range(1000 * group, 1000 * group + (40 if share == 1 else 4))
    check_random(source_of, test_loops_random.arguments, seeds, tmp_path)
