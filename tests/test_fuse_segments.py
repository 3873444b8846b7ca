"""What a call of several segments leaves behind, and what it launches."""

import contextlib
import ctypes
import itertools
import math
import pickle
import signal
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
from formulas import passes, stored
from interrupts import ctrl_c
from oracle import check_program
from places import assert_identical, counting_runs
from programs import heat

import gpunum as gn


def grid():
    return np.arange(48.0).reshape(6, 8)


def exactly(place, function, make=lambda: (grid(),), **options):
    check_program(place, function, make, assert_identical, **options)


def raises_half_way(x):
    x[0] = 1
    x += 2
    x[1] = 1 // 0


def catches_an_error_at_its_line(x):
    x[0] = 1
    with contextlib.suppress(IndexError):
        x[9] = 2
    try:
        x[1] = 2 ** (x[1].astype(int) - 10)
    except ValueError:
        x[2] = 3


def overlapping_source(x):
    x[1:] = x[:-1]
    x[:, ::-1] += x
    x[[0, 1]] = x[[1, 0]]
    x[2], x[3] = x[3], x[2].copy()


def new_shape(x):
    y = x * 2
    y[0] = 0
    y.shape = (8, 6)
    y[:, 0] = 1
    return y


def lends_its_memory(x):
    y = np.zeros(8)
    y += x[1]
    early, seen = y * 2, memoryview(y)
    seen[0] = -1.0
    ctypes.memset(y.ctypes.data + 8, 0, 8)
    late = y * 2
    y[2] = 5
    return early, late, seen[2]


def views_from_numpy(x):
    left, right = np.split(x, 2, axis=1)
    left += right
    np.atleast_3d(x)[0] = 0
    x.view(np.int64)[1] = 0
    np.fill_diagonal(x, 7)
    np.nan_to_num(x, copy=False)
    return np.diagonal(x) * 2


def numbers_of_data(x):
    total = x.sum()
    words = [f"{total:.1f}", str(x[0] > 3), repr(x.max()), {total: 1}[1128.0], round(total / 7, 2)]
    return words, math.sqrt(total), [0] * (x > 44).sum(), x[: x.argmin() + 2].sum(), x.tolist()[1]


def other_dtypes(x):
    z = x * 1j + x.astype("f2")
    x[:] = np.abs(z).round()
    return z, x.astype(str), x == None, np.ma.masked_less(x, 9).sum()  # noqa: E711


@pytest.mark.parametrize(
    "function",
    [
        *(raises_half_way, catches_an_error_at_its_line, overlapping_source, new_shape),
        *(lends_its_memory, views_from_numpy, numbers_of_data, other_dtypes),
    ],
)
def test_as_in_numpy(place, function):
    exactly(place, function)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_joins(place, mode):
    def joined(x):
        padded = (
            np.pad(x.T, ((1, 2), (3, 0)), mode),
            np.pad(x[0], 2, constant_values=x.max() * 0 + 4),
        )
        pairs = np.concatenate([x.T, x.T + 1], 1), np.vstack([x, x[0] > 2]), np.append(x, 3)
        return padded, pairs, np.tile(x[:2], (2, 1, 3)), x.repeat(2, 0), np.dstack([x, x])

    exactly(place, joined, strict=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.arange(70_000),
        lambda: np.arange(3, 300_000, 4, dtype="i4"),
        lambda: np.arange(0.1, 7000, 0.1),
        lambda: np.linspace(-2, 0.3, 70_001),
        lambda: np.linspace(0, 1, 70_000, endpoint=False),
        lambda: np.eye(3, 5, -1, "i1"),
        lambda: np.full((2, 3), [1, 2, 3.5], order="F"),
        lambda: np.ones((), bool),
        lambda: np.array([np.ones(2), np.arange(2)], "f4", ndmin=3),
        lambda: np.ogrid[:3, 1:2:4j][1],
    ],
)
def test_arrays_made_inside(device, make):
    with gn.profile() as report:
        made = gn.fuse(lambda: make() * 3, strict=True)(device=device)
    assert_identical(made, make() * 3)
    assert {call.device.partition(":")[0] for call in report.calls} == {device}


def test_numpy_is_itself_again_and_on_other_threads():
    seen = []

    def make():
        thread = threading.Thread(target=lambda: seen.append(np.zeros(2)))
        thread.start()
        thread.join()
        return type(np.zeros(2)).__name__, type(sys.modules["numpy"].zeros(2))

    assert gn.fuse(make)() == ("ndarray", np.ndarray)
    assert (type(seen[0]), type(np)) == (np.ndarray, types.ModuleType)


@pytest.mark.parametrize("retrace", [True, False])
def test_arguments_that_overlap(place, retrace):
    def shifted(a, b):
        for _ in range(3):
            a[1:] += b[:-1]
        return a.sum()

    fused = gn.fuse(shifted, retrace=retrace)
    for second in (lambda x: x + 0, lambda x: x, lambda x: x[::-1], lambda x: x + 0):
        x, expected = place.put(grid()), grid()
        assert fused(x, second(x), device=place.device) == shifted(expected, second(expected))
        assert_identical(gn.to_host(x), expected)


def test_a_vector_that_is_copied_within_its_memory_is_read_as_numpy_reads_it(device):
    def copy(x, to, source, by_function):
        x += 1
        if by_function:
            np.copyto(x[to][:9], x[source][:9])
        else:
            x[to][:9] = x[source][:9]
        return x * 2

    fused = gn.fuse(copy, device=device)
    steps = [(1, 2), (2, 1), (3, 2), (2, 5), (-1, -3), (-4, -1), (2, -1)]
    for (a, b), first in itertools.product(steps, (31, 44, 50, 52, 55, 57)):
        keys = slice(50, None, a), slice(first, None, b), first % 2
        ours, numpys = np.arange(100.0), np.arange(100.0)
        assert_identical(fused(ours, *keys), copy(numpys, *keys))
        assert_identical(ours, numpys)


def test_an_argument_under_another_name(device):
    x = grid()
    row, held = x[0], (x[1],)

    def both(a):
        a += 1
        before = row.sum() + held[0].sum()
        row[:] = 0
        return before, a.sum()

    assert gn.fuse(both)(x, device=device) == (136, 1140)
    assert type(row) is np.ndarray
    assert x.sum() == 1140


def test_what_was_written_is_returned_as_itself(place):
    def step(u):
        u[0] = 1
        y = u * 2
        y[0] = 0
        return u, u[1:], y, y.T

    x = place.put(grid())
    same, rest, y, turned = gn.fuse(step)(x, device=place.device)
    assert same is x
    rest[...], turned[...] = 5, 6
    assert (gn.sum(x), gn.sum(y)) == (208, 288)


def test_a_value_that_outlives_its_call_acts_as_its_array(place):
    kept = {}
    hidden = iter([kept.__setitem__])
    x = place.put(grid())
    doubled = gn.fuse(lambda x: [next(hidden)("y", y := x * 2), y][1])(x, device=place.device)
    y = kept["y"]
    y[0] = 1
    assert (gn.sum(doubled), np.sum(y), gn.sum(y), y.max(), y.T.shape) == (2208,) * 3 + (94, (8, 6))
    assert gn.fuse(lambda a: (a + y).sum())(y) == 4416
    assert_identical(gn.to_host(pickle.loads(pickle.dumps(y))), gn.to_host(doubled))


def test_a_captured_device_array_is_written(device):
    d = gn.zeros((6, 8), device=device)

    def accumulate(x):
        nonlocal d
        before = x + d
        d += 1
        d[1:] += x[1:]
        return before + d

    expected = 2 * grid() + 1
    expected[0] -= grid()[0]
    assert_identical(gn.to_host(gn.fuse(accumulate)(grid())), expected)


def test_pairs_are_not_stored_across_a_branch(device):
    def pairs(x):
        gap = x[:, None] - x
        x += float(gap.max())
        return np.abs(gap).sum()

    x = np.arange(2000.0)
    assert max(node.size for node in stored(pairs, x)) == x.size
    assert gn.fuse(pairs)(x, device=device) == pairs(np.arange(2000.0))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_a_short_sum_in_line_has_the_reductions_bits(device, dtype):
    x = (np.random.default_rng(0).standard_normal((40, 7)) * 100).astype(dtype)
    in_line = gn.fuse(lambda x: (x[:, None] * x).sum(-1).max(0))
    assert passes(in_line, x)[0] == 1
    assert_identical(in_line(x, device=device), gn.sum(x[:, None] * x, -1).max(0))


def test_the_power_of_gravity(device):
    x = np.concatenate([np.geomspace(1e-200, 1e200, 20_000), [0, -0.0, -1, np.inf, np.nan, 1e-320]])
    with np.errstate(all="ignore"):
        exact = (x.astype(np.longdouble) ** -1.5).astype(float)
    found = gn.fuse(lambda x: x**-1.5)(x, device=device)
    np.testing.assert_array_max_ulp(found[:-6], exact[:-6], 3)
    assert_identical(found[-6:], exact[-6:])


def test_the_record_has_no_limit():
    def long(x):
        for _ in range(60_000):
            x = x + 1
        return x

    assert_identical(gn.fuse(long)(grid(), device="cpu"), grid() + 60_000)


def test_a_loop_is_traced_once(device):
    fused = gn.fuse(heat, retrace=False)
    runs = 0
    for rate in (0.2, 0.1, 0.05):
        u, expected = np.ones((30, 30)), np.ones((30, 30))
        with counting_runs("heat") as calls:
            fused(u, rate, 200, device=device)
        runs += len(calls)
        heat(expected, rate, 200)
        assert_identical(u, expected)
    assert runs == 1


def test_ctrl_c_leaves_whole_steps(device):
    def count(u):
        for step in itertools.count(1):
            u[1:] += 1
            u[0] = u[1]
            # Reading a value runs the steps so far, so a slow start cannot use up the time.
            if step == 1000:
                assert u[0, 0] == step
                signal.setitimer(signal.ITIMER_REAL, 0.3)

    u = np.zeros((40, 40))
    with ctrl_c(after=0), pytest.raises(KeyboardInterrupt):  # the function sets the time
        gn.fuse(count)(u, device=device)
    assert u[1, 0] >= 1000
    assert (u[1:] == u[1, 0]).all()
    assert u[1, 0] - u[0, 0] in (0, 1)


def test_progress_counts_the_segments(capsys):
    with gn.options(progress=True):
        gn.fuse(heat)(np.ones((40, 40)), 0.2, 20_000, device="cpu")
    assert " segments" in capsys.readouterr().err


def test_arrays_larger_than_the_gpu_are_streamed(device):
    u, expected = np.ones((300, 400)), np.ones((300, 400))
    with gn.options(memory_limit=400_000):
        gn.fuse(heat)(u, 0.2, 40, device=device)
    heat(expected, 0.2, 40)
    assert_identical(u, expected)


COUNTS = """
    from programs import *
    from stand_in import driver
    from styles import a_sweep_along_the_last_axis as sweep
    def counted(function, *arguments):
        before = driver.launches, driver.graph_launches
        with gn.options(device="cuda"):
            gn.fuse(function)(*arguments)
        return driver.launches - before[0], driver.graph_launches - before[1], driver.modules
"""


def test_launches_and_kernels(run):
    script = """
    assert counted(heat, np.ones((64, 64)), 0.2, 3000)[0] < 10  # as one kernel
    gn._core.set_compiling_cost(1 << 60)
    recorded_heat = type(heat)(heat.__code__.replace(), heat.__globals__)
    launches, graphs, _ = counted(recorded_heat, np.ones((64, 64)), 0.2, 3000)
    assert launches < 3005 and graphs > 100, (launches, graphs)
    kernels = [counted(sweep, np.ones((30, 30, n)), np.ones((30, 30, n)))[2] for n in (200, 800)]
    kernels += [counted(antenna, np.ones((64, 64)), steps)[2] for steps in (200, 2000)]
    assert kernels[1] - kernels[0] <= 2 and kernels[3] - kernels[2] <= 2, kernels
    with gn.profile() as report:
        counted(recorded_heat, np.ones((64, 64)), 0.2, 300)
    print(*[sum(call._stage_bytes[way] for call in report.calls) for way in ("upload", "download")])
    """
    uploaded, downloaded = map(int, run(COUNTS + script).split())
    assert uploaded == 64 * 64 * 8
    assert 62 * 62 * 8 <= downloaded <= uploaded + 8


def test_small_programs_never_start_cuda(run):
    script = """
        from programs import PROGRAMS
        from stand_in import driver
        for function, make in PROGRAMS.values():
            gn.fuse(function)(*make(False))
        print(driver.calls)
    """
    assert run(script) == "0"


def test_auto_moves_a_long_call_to_the_gpu(run):
    script = """
        from programs import heat
        with gn.profile() as report, gn.options(cpu_threads=2):
            gn.fuse(heat)(np.ones((150, 150)), 0.2, 2000)
        print(report.calls[0].device, report.calls[-1].device)
    """
    assert run(script) == "cpu cuda:0"


def test_a_write_to_a_dataset_is_not_lost():
    class Dataset:
        def __array__(self, dtype=None, copy=None):
            return grid()

    with pytest.raises(TypeError, match="item assignment"):
        gn.fuse(raises_half_way)(Dataset())


def test_threads_run_one_program_side_by_side():
    def work(n):
        return gn.fuse(programs.cavity)(9 + n % 2, 2)[0].sum()

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(16)))
    assert found == [programs.cavity(9 + n % 2, 2)[0].sum() for n in range(16)]
    assert type(programs.np) is types.ModuleType
