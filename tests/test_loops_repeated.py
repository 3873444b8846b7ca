"""Recorded loops whose laps are launched again with no Python, and others that only look alike."""

import os
import signal
import threading
import types

import nests
import numpy as np
import programs
import pytest
from compiled_loops import compiling_cost, module_of, outcome

import gpunum as gn
from gpunum import _core

pytestmark = pytest.mark.gpu
PRELUDE = """
import numpy as np

def smooth(x):
    return 0.25 * (x[2:] + x[:-2]) + 0.5 * x[1:-1]

def f(a, b, c, small, box, out):
    t, u, v, n = 0.0, a + 1, b + 1, None
"""
SWEEP = "a[1:-1] = smooth(a); a[0] = a[5]"
REPEATED = [
    SWEEP,
    "b[1:-1] = smooth(a); a, b = b, a",
    "c[1:-1] = smooth(a); a, b, c = b, c, a",
    "u = np.pad(smooth(u), 1) + b; v = u[::-1] - 1",
    "u, v = v, np.pad(smooth(u), 1); a += u",
    "box.u = np.pad(smooth(box.u), 1) + small[2]",
    "for _ in range(3): " + SWEEP,
    SWEEP + "; b, c = c, b",
]
OTHERS = [
    SWEEP + "; t += 0.5",
    SWEEP + "; out.append(1)",
    SWEEP + "; box.count += 1",
    SWEEP + "; c = c[1:]",
    SWEEP + "; a[3] = n // 150",
    SWEEP + "; b += 1; if b[0] > 120: b[:] = 0",
    SWEEP + "; out.append(str(3))",
]


def arguments():
    a, b, c = (np.random.default_rng(seed).random(30_000) for seed in range(3))
    return a, b, c, np.arange(4.0), types.SimpleNamespace(u=a * 2, count=0), []


def repeated_rounds(text, folder, device="cuda"):
    lines = [*nests.lines_of(f"for n in range(1503): {text}"), "return t, u, v, n, a, b, c, small"]
    module = module_of(PRELUDE + "".join(f"    {x}\n" for x in lines), folder, "laps")
    expected, fused, before = (
        outcome(module.f, arguments()),
        gn.fuse(module.f),
        _core.repeated_rounds(),
    )
    with compiling_cost(1000), gn.options(cpu_threads=1):
        for _ in range(2):
            assert outcome(fused, arguments(), device=device) == expected
    return _core.repeated_rounds() - before


@pytest.mark.parametrize(
    "text",
    [REPEATED[3], *(pytest.param(x, marks=pytest.mark.slow) for x in REPEATED if x != REPEATED[3])],
)
def test_laps_are_repeated(text, tmp_path):
    assert repeated_rounds(text, tmp_path) > 0


@pytest.mark.slow
@pytest.mark.parametrize("text", OTHERS)
def test_rounds_that_differ_are_not(text, tmp_path):
    assert repeated_rounds(text, tmp_path) == 0


@pytest.mark.slow
@pytest.mark.parametrize("step", ["pass", "small += 1", "small = small + 1", "small[0] += 1"])
def test_a_step_that_numpy_takes_is_not_left_out(step, tmp_path):
    assert (repeated_rounds(f"{SWEEP}; {step}", tmp_path, "auto") > 0) == (step == "pass")


@pytest.mark.slow
@pytest.mark.usefixtures("ctrl_c_is_heeded")
def test_ctrl_c_leaves_whole_rounds():
    def f(a, b, rounds):
        for _ in range(rounds):
            a[:] = np.roll(a, 1) + b

    a, fused, before = np.zeros(100_000), gn.fuse(f, device="cuda"), _core.repeated_rounds()
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    with compiling_cost(1000):
        fused(a.copy(), np.ones_like(a), 3000)
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            fused(a, np.ones_like(a), 1 << 30)
    timer.join()
    assert _core.repeated_rounds() > before
    assert a[0] > 0
    assert (a == a[0]).all()


@pytest.mark.slow
def test_a_loop_within_a_loop_is_part_of_its_laps():
    before = _core.repeated_rounds()
    with compiling_cost(1000):
        found = gn.fuse(programs.cavity)(160, 14, device="cuda")
    assert _core.repeated_rounds() > before
    np.testing.assert_array_equal(found, programs.cavity(160, 14))
