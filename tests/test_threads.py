"""Python's threads, forks and exits. `make test-races` runs this file under ThreadSanitizer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiled_loops import compiling_cost, described
from places import run_script

import gpunum as gn
from gpunum import _core

spread = gn.fuse(lambda x: (x - x.min()).max(), retrace=False)


def calls_agree_with_numpy(place, seed):
    x = np.random.default_rng(seed).integers(-99, 99, (30 + 400 * (seed % 3), 3000)).astype("f8")
    with gn.options(cpu_threads=3):
        assert np.array_equal(place.call(gn.sum, x, axis=0), x.sum(0))
        assert np.array_equal(place.call(gn.matvec, x, x[0]), (x * x[0]).sum(1))
        assert np.array_equal(place.call(gn.polyval, [2.0, seed], x), 2 * x + seed)
        assert place.call(spread, x) == np.ptp(x)
        areas = gn.integrate(
            np.multiply, 0, 2, place.put(x[0, :300]), atol=1e-9, device=place.device
        ).value
    assert np.allclose(gn.to_host(areas), 2 * x[0, :300])


def test_eight_threads_get_right_answers(place):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(calls_agree_with_numpy, [place] * 12, range(12)))


def test_threads_share_the_rounds_of_their_loops():
    def smooth(rows, out):
        total, peak = 0.0, 0
        for i in range(len(rows)):
            row = np.sort(rows[i]) if i % 50 == 0 else rows[i] * 2
            for j in range(1, len(row)):
                rows[i, j] = 0.5 * (rows[i, j - 1] + row[j])
            total += rows[i, -1]
            peak = max(peak, rows[i, -1])
            out.append(row)
        return total, peak, row

    def agrees(seed):
        rows = np.random.default_rng(seed).random((200, 300))
        with gn.options(cpu_threads=3):
            ours = fused(own := rows.copy(), kept := []), own, kept[::40]
        return described(ours) == described((smooth(rows, out := []), rows, out[::40]))

    fused, before = gn.fuse(smooth), _core.shared_rounds()
    with compiling_cost(0), ThreadPoolExecutor(3) as pool:
        assert all(pool.map(agrees, range(6)))
    assert _core.shared_rounds() > before


def test_eight_threads_share_the_staging(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor

        def round_trip(seed):
            x = np.arange(seed, seed + 1_500_000)
            assert np.array_equal(gn.to_host(gn.to_device(x)), x)
            with gn.profile():
                gn.sum(x), gn.polyval([1, 2], x)
            gn.free_memory()

        gn.set_options(device="cuda", cpu_threads=4)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(round_trip, range(8)))
    """)


FORK = """
    import os
    inherited = gn.to_device([1.0], device="cuda")
    x = np.ones(30_000_000, "i1")
    gn.sum(x, device="cpu")  # starts threads that the child will lack
    if os.fork() == 0:
        del inherited
        assert gn.to_device([1.0]).device == "cpu"
        assert gn.sum(gn.polyval(np.ones(100, int), x[:3_000_000])) == 300_000_000
        try:
            gn.sum([1.0], device="cuda")
        except gn.NoDeviceError as error:
            print(error, flush=True)
    else:
        assert os.wait()[1] == 0
        assert gn.to_host(inherited) == 1
"""


@pytest.mark.slow
def test_a_forked_child_uses_the_cpu_and_is_told_about_spawn(run):
    assert "spawn" in run(FORK)


@pytest.mark.slow
@pytest.mark.gpu
def test_so_does_one_forked_from_a_real_driver():
    assert "spawn" in run_script(FORK)


@pytest.mark.slow
@pytest.mark.parametrize("job", ["sum", "formula", "adaptive"])
@pytest.mark.parametrize("delay", [0.1, 1.5])  # with a GPU, the first is while it compiles
def test_exit_is_clean_with_a_daemon_thread_in_a_call(device, job, delay, tmp_path):
    script = f"""
        import threading, time
        from test_long_calls import ENDLESS
        gn.set_options(device={device!r})
        alive = gn.to_device(np.ones(9))
        lent = alive.__dlpack__()
        threading.Thread(target=ENDLESS[{job!r}], args=(np.asarray,), daemon=True).start()
        time.sleep({delay})
        print("leaving")
    """
    assert run_script(script, GPUNUM_CACHE_DIR=str(tmp_path)) == "leaving"
