"""Loops whose rounds threads share: which they are, and that nothing else can tell."""

import os
import signal
import threading

import numpy as np
import pytest
from compiled_loops import check, compiling_cost, described, out_of_order
from loops import INDEPENDENT_ROUNDS
from nests import DEPENDENT, INDEPENDENT, N, Writer, arguments, lines_of, module_with

import gpunum as gn
from gpunum import _core


def shared_rounds(module, seed=1):
    before = _core.shared_rounds()
    check(module.f, make=lambda: arguments(seed))
    return _core.shared_rounds() - before


@pytest.mark.parametrize("text", INDEPENDENT)
def test_independent_rounds_are_shared(text, tmp_path):
    assert shared_rounds(module_with(lines_of(text), tmp_path, "independent")) >= N // 3


@pytest.mark.parametrize("text", DEPENDENT)
def test_dependent_rounds_keep_their_order(text, tmp_path):
    assert check(module_with(lines_of(text), tmp_path, "dependent").f, make=arguments) > 0


def test_arrays_that_overlap_only_in_a_later_call(tmp_path):
    module = module_with(lines_of("for i in range(N): a[i] = b[i] + 1"), tmp_path, "overlapping")
    assert [shared_rounds(module, seed) > 0 for seed in (1, 3, 4, 2)] == [True, False, False, True]


@pytest.mark.parametrize("name", INDEPENDENT_ROUNDS)
def test_the_bits_are_the_same_for_any_number_of_threads(name):
    function, make = INDEPENDENT_ROUNDS[name]
    fused, before = gn.fuse(function), _core.shared_rounds()
    found = []
    with compiling_cost(0):
        for count in (1, 1, 2, 7):
            with gn.options(cpu_threads=count):
                found.append(described(fused(*make(False))))
        with out_of_order():
            found.append(described(fused(*make(False))))
    assert all(each == found[0] for each in found)
    assert _core.shared_rounds() > before


def test_a_loop_is_compiled_for_the_sake_of_its_inner_loops():
    def powers(x):
        for i in range(len(x)):
            value = x[i]
            for _ in range(2_000_000):
                value = value * 0.999 + 1
            x[i] = value

    before = _core.shared_rounds()
    with compiling_cost(40_000), gn.options(cpu_threads=2, device="cpu"):
        gn.fuse(powers)(x := np.zeros(40))
    assert _core.shared_rounds() > before
    np.testing.assert_allclose(x, 1000)


def test_an_endless_round_after_the_last_is_abandoned():
    def search(x):
        for i in range(len(x)):
            for j in range(3_000_000 if x[i] == 1 else 2):
                spent = j
            if x[i] == 1:
                return i, spent
            while x[i] == 2:
                spent += 1
        return None

    x, fused = np.repeat([0, 1, 2], [50, 1, 50]), gn.fuse(search)
    with compiling_cost(0), gn.options(cpu_threads=4):
        assert [fused(x) for _ in range(3)] == [(50, 2_999_999)] * 3


@pytest.mark.usefixtures("ctrl_c_is_heeded")
def test_ctrl_c_leaves_the_rounds_before_an_endless_one():
    def endless(x, out):
        for i in range(len(x)):
            x[i] += 1
            out.append(i)
            while x[i] > 2:
                pass

    fused, x, out = gn.fuse(endless), np.repeat([0.0, 3, 0], [300, 1, 300]), []
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    with compiling_cost(0), gn.options(cpu_threads=4):
        for _ in range(2):
            fused(np.repeat([0.0, 0], 9), [])
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            fused(x, out)
    timer.join()
    assert out == list(range(len(out)))
    assert x.tolist() == [1] * len(out) + [0] * (300 - len(out)) + [3] + [0] * 300


def causes_in(profile):
    return repr(profile._timeline.ranked())


def test_the_report_says_how_many_cores():
    function, make = INDEPENDENT_ROUNDS["pixels"]
    fused = gn.fuse(function)
    with compiling_cost(0), out_of_order():
        fused(*make(False))
        with gn.profile() as profile:
            fused(*make(True))
    assert "a compiled loop, on all of them" in causes_in(profile)


def test_the_report_says_why_one_core():
    def running(a):
        for i in range(1, len(a)):
            a[i] += a[i - 1]

    with gn.profile() as profile:
        gn.fuse(running)(np.ones(2_000_000))
    assert "because a round may use what another writes to a" in causes_in(profile)


def test_a_long_inner_loop_is_shared_within_a_serial_one():
    def eliminate(m):
        for k in range(len(m) - 1):
            for i in range(k + 1, len(m)):
                m[i, k:] -= m[i, k] / m[k, k] * m[k, k:]
        return m

    m, before = np.random.default_rng(0).random((300, 300)), _core.shared_rounds()
    with compiling_cost(20_000), out_of_order(), gn.options(device="cpu"):
        assert np.array_equal(gn.fuse(eliminate)(m.copy()), eliminate(m))
    assert _core.shared_rounds() > before


@pytest.mark.parametrize("group", range(2))
def test_random_rounds(group, tmp_path, share):
    seeds, shared = range(1000 * group, 1000 * group + (400 if share == 1 else 12)), 0
    for seed in seeds:
        module = module_with(Writer(seed).lines(), tmp_path, f"rounds{seed}")
        try:
            shared += shared_rounds(module, seed) > 0
        except AssertionError as error:
            raise AssertionError(f"{module.__file__} differs") from error
    assert shared > len(seeds) / 5
