"""When a loop is compiled, what it leaves to others, and what the user is told."""

import os
import signal
import threading
import traceback

import numpy as np
import pytest
from compiled_loops import check, compiling_cost, described, module_of
from loops import PROGRAMS
from places import assert_identical, run_python

import gpunum as gn
from gpunum import _core
from gpunum._codegen import host
from gpunum._interop import report

NEVER = 2**62


def fresh(function):
    """With loops that have no history."""
    return gn.fuse(type(function)(function.__code__.replace(), function.__globals__))


def running(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def compiled_rounds(function, *arguments, **keywords):
    before = _core.compiled_rounds()
    function(*arguments, **keywords)
    return _core.compiled_rounds() - before


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    function, make = PROGRAMS[name]
    expected = function(*make(False))
    with compiling_cost(0):
        fused = fresh(function)
        assert (
            compiled_rounds(fused, *make(False)) > 0 or name == "springs"
        )  # whose steps are large
        found = fused(*make(False))
    assert type(found) is type(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


def totals(m, v, out):
    for i in range(len(m) - 20, len(m)):
        a, b = m[:i, :i], m[:i, 3]
        out.append((b.sum(), b.mean(), b @ v[:i], (b * v[:i]).sum(), np.linalg.norm(b), b.std()))
        out.append(
            (a.sum(), a.sum(0), a.T.mean(axis=0), a @ b, b @ a, a.T @ b, a[:3, :9] @ m[:9, :5])
        )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [30, 90, 300])
def test_sums_have_gpunums_bits(dtype, n):
    m, v = (np.random.default_rng(0).normal(size=shape).astype(dtype) for shape in ((n, n), n))
    found = []
    with compiling_cost(0):
        assert compiled_rounds(fresh(totals), m, v, found) > 0
    a, b = m[:-1, :-1], m[:-1, 3]
    vectors = gn.sum(b), gn.mean(b), gn.vecdot(b, v[:-1]), gn.sum(b * v[:-1])
    matrices = gn.sum(a), gn.sum(a, 0), gn.mean(a.T, 0), gn.matvec(a, b), gn.vecmat(b, a)
    assert found[-2][5] == gn.std(b)
    assert described(found[-2][:4]) == described(vectors)
    assert described(found[-1][:5]) == described(matrices)
    with compiling_cost(NEVER):
        fresh(totals)(m, v, uncompiled := [])
    assert described(found) == described(uncompiled)


def test_a_long_sum_has_gpunums_bits():
    def sums(x, out):
        for n in (4095, 4096, 4097, 8192, 12289, 20481, 28673, 50000):
            for _ in range(300):
                out[0] = 0
            out.append((x[:n].sum(), x[:n].var(ddof=1)))

    x, found = np.random.default_rng(0).normal(size=50000), [0]
    with compiling_cost(0):
        fresh(sums)(x, found)
    assert found[1:] == [
        (gn.sum(x[:n]), gn.var(x[:n], ddof=1))
        for n in (4095, 4096, 4097, 8192, 12289, 20481, 28673, 50000)
    ]


def test_only_a_loop_that_repays_is_compiled():
    fused = fresh(running)
    assert compiled_rounds(fused, np.ones(3000)) == 0
    assert compiled_rounds(fused, np.ones(1_000_000)) > 990_000
    assert compiled_rounds(fused, np.ones(3000)) == 2999


def test_steps_on_large_arrays_stay_with_the_tracer():
    def smooth(u, steps):
        for _ in range(steps):
            u[1:-1] = (u[2:] + u[:-2]) / 2

    fused = fresh(smooth)
    assert compiled_rounds(fused, np.ones(50), 30_000) > 25_000
    assert compiled_rounds(fused, np.ones(200_000), 300) == 0


def test_between_steps_on_a_device(place):
    def mixed(u):
        for _ in range(3):
            u[1:] = u[1:] * 0.5 + u[:-1]
            part = u[::2] * 2
            for i in range(1, 300):
                u[i] += u[i - 1] * 0.25 + part[i]
        return u * part.max()

    u = np.linspace(0, 1, 5000)
    given = place.put(u.copy())
    with compiling_cost(0):
        before = _core.compiled_rounds()
        found = fresh(mixed)(given, device=place.device)
    assert _core.compiled_rounds() > before
    assert_identical(gn.to_host(found), mixed(u))
    assert_identical(gn.to_host(given), u)


def test_what_a_loop_has_collected_is_not_traced_item_by_item():
    def collect(state):
        path = []
        for _ in range(3000):
            state = state * 0.999
            path.append(state)
        return np.array(path), np.sum(path, axis=0)

    assert described(fresh(collect)(np.ones(2))) == described(collect(np.ones(2)))
    assert "np.array at" in fresh(collect).explain(np.ones(2))


def test_a_round_that_writes_more_than_the_log_holds():
    def sweeps(x):
        for _ in range(3):
            for _ in range(30):
                for i in range(len(x)):
                    x[i] += 1

    x = np.zeros(400_000)
    with compiling_cost(0):
        fused = fresh(sweeps)
        fused(x[:9])
        fused(x)
    assert set(x[9:]) == {90}


def test_an_errstate_that_raises_is_obeyed():
    def halve(x):
        with np.errstate(all="raise"):
            for i in range(2000):
                x[0] = x[0] * 1e10 * (i > -1)

    assert check(halve, np.ones(1)) == 0


@pytest.mark.usefixtures("ctrl_c_is_heeded")
def test_ctrl_c_stops_an_endless_loop():
    def endless(x):
        for _ in range(5):
            x[1] += 1
            while x[1] > 2:
                x[0] = 1 - x[0]

    timer = threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with compiling_cost(0), pytest.raises(KeyboardInterrupt):
        fresh(endless)(x := np.zeros(2))
    timer.join()
    assert x[1] <= 3


def test_another_thread_ends_a_wait():
    class Flag:
        is_up = True

    def wait(flag, start):
        for i in range(4):
            flag.is_up = i < 3
            if i == 3:
                start()
            for _ in range(3):
                while not flag.is_up:
                    pass
        return i

    flag = Flag()
    timer = threading.Timer(0.3, setattr, (flag, "is_up", True))
    with compiling_cost(0):
        assert fresh(wait)(flag, timer.start) == 3
    timer.join()


def test_names_and_text_stay_out_of_the_source(tmp_path, monkeypatch):
    sources, address_of = [], host.address_of
    monkeypatch.setattr(
        host, "address_of", lambda x, **how: sources.append(x) or address_of(x, **how)
    )
    text = """
def f(words, batch):
    for fuel in range(9):
        größe = goto = words[fuel] + batch['*/ secret"\\n']
        words[fuel] = größe + goto
    return fuel
"""
    assert check(module_of(text, tmp_path, "names").f, np.ones(9), {'*/ secret"\n': 2}) > 0
    assert sources
    assert not any(word in each for each in sources for word in ("secret", "größe"))


# Loops that cannot be compiled.


def tallied(x, limit):
    counts, seen = {}, lambda: total
    for i, value in enumerate(x * 2):
        counts[value] = total = counts.get(value, 0) + 1
        x[i] += seen()
        if i == limit:
            break
        if i == -limit:
            return counts, x[i:]
        ratio = 1 / (i - limit - 0.5) + 1 // (i != limit - 10**6)
    else:
        return "all", counts
    return i, value, total, ratio


@pytest.mark.parametrize("limit", [4000, -4000, 9000, 10**6 + 4000])
def test_as_written(limit, monkeypatch):
    from gpunum._loops import as_written

    rests, rest = [], as_written._rest
    monkeypatch.setattr(as_written, "_rest", lambda *given: rests.append(1) or rest(*given))
    assert check(tallied, np.arange(5000.0) % 7, limit) == 0
    assert len(rests) == 3


def test_a_traceback_ends_at_the_users_line():
    with compiling_cost(0), pytest.raises(ZeroDivisionError) as caught:
        gn.fuse(tallied)(np.ones(5000), 10**6 + 4000)
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.name, last.line[:7]) == ("tallied", "ratio =")


def test_the_construct_is_named(monkeypatch):
    cause = f"because of .* at {__file__}:{tallied.__code__.co_firstlineno + 3}"
    with pytest.raises(TypeError, match=cause):
        gn.fuse(tallied, strict=True)(np.ones(5000), 9000)
    assert "because of" in gn.fuse(tallied).explain(np.ones(5000), 9000)
    monkeypatch.setattr(report, "LONG", 0)
    with compiling_cost(0), pytest.warns(gn.PerformanceWarning, match=cause):
        fresh(tallied)(np.ones(5000), 9000)
    monkeypatch.setattr(report, "LONG", 60)
    with gn.profile() as profile:
        fresh(tallied)(np.ones(200_000), 10**7)
    assert "not compiled because of" in " ".join(str(profile).split())


def test_a_loop_that_is_compiled_is_no_handover():
    x = np.ones(5000)
    assert "C compiler" in fresh(running).explain(x)
    assert x.max() == 1
    gn.fuse(running, strict=True)(x)
    assert x[-1] == 5000
    with gn.profile() as profile:
        fresh(running)(np.ones(1_000_000))
    assert "a compiled loop" in str(profile)


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("none", "the lack of a C compiler"), ("false", "a C compiler that fails")],
)
def test_without_a_compiler(compiler, cause, monkeypatch):
    monkeypatch.setenv("GPUNUM_CC", compiler)
    monkeypatch.setattr(report, "LONG", 0)
    x, y = np.ones(5000), np.linspace(0, 1, 5000)
    with compiling_cost(0):
        with pytest.warns(gn.PerformanceWarning, match=cause):
            assert compiled_rounds(fresh(running), x) == 0
        assert_identical(gn.fuse(lambda a: a * 3 - a / 7 + 11)(y, device="cpu"), y * 3 - y / 7 + 11)
    assert x[-1] == 5000


def test_info_names_the_compiler():
    assert host.compiler()[0] in run_python("-m", "gpunum", "info").stdout
    assert "C compiler" in run_python("-m", "gpunum", "info", GPUNUM_CC="none").stdout


def test_the_cache_is_keyed_on_the_processor(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUNUM_CACHE_DIR", str(tmp_path))
    counts = []
    for processor in ("one", "one", "another"):
        monkeypatch.setattr(host, "_processor", lambda processor=processor: [processor])
        monkeypatch.setattr(host, "_LIBRARIES", {})
        assert host.address_of("void gn_generated(void) {}", may_mix_lanes=False)
        counts.append(sum(each.is_file() for each in tmp_path.rglob("*")))
    assert counts[0] == counts[1] < counts[2]


def test_a_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import numpy as np
def push():
    return -k * x
x, v, k, path = 1.0, 0.0, np.float64(2), np.zeros(300_000)
for i in range(len(path)):
    v += 1e-3 * push()
    x += 1e-3 * v
    path[i] = x
words = {}
for i in range(300_000):
    words[i % 7] = last = str(i)
print(i, repr(x), repr(v), path[-9:], words, last)
import sys
print("gpunum._loops.as_written" in sys.modules, file=sys.stderr)
""")
    fused = run_python("-m", "gpunum", "run", str(script))
    assert (fused.stdout, fused.stderr) == (run_python(str(script)).stdout, "True\n")


def test_a_loop_that_loses_by_being_recorded_is_compiled_on_a_named_device_too():
    def springs(x, weights):
        for _ in range(400):
            gaps = x - x.T
            x -= 0.001 * ((gaps / (1 + gaps * gaps)) @ weights)
        return x

    x, before = np.linspace(0, 1, 100)[:, None], _core.compiled_rounds()
    with compiling_cost(0):
        ours = gn.fuse(springs)(x.copy(), x, device="cpu")
    assert _core.compiled_rounds() > before
    np.testing.assert_allclose(ours, springs(x.copy(), x), rtol=1e-12)
