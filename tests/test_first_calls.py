""" "auto" starts a GPU, a library or a compiler only once the work so far would have repaid it."""

import textwrap
from functools import partial

import pytest

PRELUDE = """
    from stand_in import driver
    gn.set_options(cpu_threads=1)
    x = np.linspace(0, 1, 200_000)

    def wave(x):  # it counts for some hundredths of a second
        for _ in range(4):
            x = np.tanh(np.exp(x) - 1)
        return x

    def devices(function, *arguments, calls=1):
        with gn.profile() as seen:
            for _ in range(calls):
                function(*arguments)
        return "".join("c" if each.device == "cpu" else "G" for each in seen.calls)
"""


@pytest.fixture
def cold(run):
    fresh = partial(run, _GPUNUM_PREPAID="")
    return lambda script, **more: fresh(textwrap.dedent(PRELUDE) + textwrap.dedent(script), **more)


def test_a_brief_script_never_calls_the_driver(cold):
    printed = cold("""
        print(devices(gn.fuse(wave), x), driver.calls)
        print(gn.fuse(wave).explain(x))
    """)
    assert printed.startswith("c 0\n")
    assert "would not repay" in printed


def test_calls_move_for_good_and_at_the_same_point_in_every_run(cold, tmp_path):
    script = "print(devices(gn.fuse(wave), x, calls=60))"
    courses = {cold(script, GPUNUM_CACHE_DIR=str(tmp_path)) for _ in ("empty cache", "full")}
    (course,) = courses
    assert course.startswith("ccc")
    assert course.endswith("GGG")
    assert "Gc" not in course


def test_explaining_repays_nothing(cold):
    printed = cold("""
        fused = gn.fuse(wave)
        print({fused.explain(x)._facts.device for _ in range(200)}, driver.calls)
    """)
    assert printed == "{'cpu'} 0"


def test_a_long_first_call_goes_at_once(cold):
    assert (
        cold("print(devices(gn.fuse(lambda x: wave(wave(wave(x)))), np.zeros(30_000_000)))") == "G"
    )


def test_a_device_that_is_asked_for_is_not_weighed(cold):
    assert cold("print(devices(gn.fuse(wave, device='cuda'), x))") == "G"


def test_each_function_repays_its_own_kernels(cold):
    printed = cold("""
        gn.to_device(x)
        print(devices(gn.fuse(wave), x, calls=30)[-1], devices(gn.fuse(lambda x: wave(-x)), x))
    """)
    assert printed == "G c"


def test_a_long_formula_has_more_to_repay(cold):
    printed = cold("""
        def steps(x, seed):
            for choice in np.random.default_rng(0).integers(seed + 1, size=15_000):
                x = [np.sin, np.cos, np.tanh][choice](x)
            return x
        gn.to_device(x)
        for seed in (0, 2):
            print(gn.fuse(steps).explain(np.ones(12_000, "f4"), seed)._facts.device)
    """)
    assert printed.split() == ["cuda:0", "cpu"]


LONG_LOOP = """
    def simulate(u, rounds):
        for _ in range(rounds):
            u[:] = wave(u)
            float(u[:9].sum())
            {each_round}
        float(u.max())
        return float((u * u).min())
"""


def test_a_loop_moves_on_its_way_and_what_follows_is_not_compiled(cold):
    course = cold(
        LONG_LOOP.format(each_round="{}.get(0)") + "\n    print(devices(gn.fuse(simulate), x, 200))"
    )
    assert course.startswith("ccc")
    assert "GGG" in course
    assert course.rstrip("G").endswith("cc")


def test_the_gpu_starts_and_compiles_while_the_cpu_works(cold, tmp_path):
    printed = cold(
        LONG_LOOP.format(each_round="if watch(): return")
        + f"""
    import os, time
    def watch():
        time.sleep(0.5 if driver.retained_contexts else 0)
        return driver.launches or os.listdir({str(tmp_path)!r})
    gn.fuse(simulate)(x, 200)
    print(driver.retained_contexts, driver.launches, len(os.listdir({str(tmp_path)!r})) > 0)
    """,
        GPUNUM_CACHE_DIR=str(tmp_path),
    )
    assert printed == "1 0 True"


def test_a_fork_during_the_start_is_safe(cold):
    printed = cold("""
        import os, sys
        fused, expected = gn.fuse(wave), wave(x)
        while not driver.calls:
            fused(x)
        if not os.fork():
            sys.exit(any(not np.allclose(fused(x), expected) for _ in range(60)))
        print(os.wait()[1], devices(fused, x, calls=60)[-1])
    """)
    assert printed == "0 G"


def test_a_compiled_loop_becomes_a_kernel_in_a_later_call(cold):
    printed = cold("""
        def pixels(out):
            for i in range(len(out)):
                z = i * 1e-6
                for _ in range(100):
                    z = z * z * 0.5 + 0.1
                out[i] = z
        fused, out = gn.fuse(pixels), np.zeros(300_000)
        fused(out)
        print(driver.calls)
        for calls in range(40):
            if not driver.launches:
                fused(out)
        print(driver.launches > 0)
    """)
    assert printed.split() == ["0", "True"]


def test_a_long_kernel_has_more_to_repay(cold, tmp_path):
    body = "for i in range(len(out)):\n        z = i * 1e-6\n        for _ in range({}):\n"
    for name, lines in ("brief", 1), ("long", 240):
        steps = "            z = z * z * 0.5 + 0.1 * z\n" * lines
        text = f"def f(out):\n    {body.format(240 // lines)}{steps}        out[i] = z\n"
        (tmp_path / f"{name}_rounds.py").write_text(text)
    printed = cold(f"""
        import sys
        sys.path.append({str(tmp_path)!r})
        import brief_rounds, long_rounds
        gn.to_device(x)
        for module in brief_rounds, long_rounds:
            fused, out, before = gn.fuse(module.f), np.zeros(200_000), driver.launches
            calls = 0
            while driver.launches == before and calls < 12:
                fused(out)
                calls += 1
            print(calls)
    """)
    brief, long = map(int, printed.split())
    assert long > brief + 2


def test_a_library_is_repaid_by_its_own_steps(cold):
    printed = cold("""
        from gpunum._interop import cupy_link
        gn._machine.has_cupy, asked = lambda: True, []
        def refuse():
            asked.append(1)
            raise cupy_link.Refusal("it is a test")
        cupy_link.module = refuse
        gn.to_device(x)
        a, factor = np.eye(1000), gn.fuse(lambda a: np.linalg.cholesky(a))
        print(np.array_equal(factor(a), a), len(asked))
        while not asked:
            factor(a)
    """)
    assert printed == "True 0"
