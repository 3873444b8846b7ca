"""Many calls leave nothing behind."""

import pytest
from places import run_script

SOAK = """
    import gc, os, pickle, sys, warnings
    from pathlib import Path
    warnings.simplefilter("ignore", gn.IntegrationWarning)
    gn.set_options(device={device!r})
    x, large = np.linspace(0, 1, 50), np.ones(30_000_000, "f4")
    d = gn.to_device(x)
    kept = gn.fuse(lambda x, k: np.sqrt(x) * k, retrace=False)

    class Lent:
        __dlpack__, __dlpack_device__, __array__ = d.__dlpack__, d.__dlpack_device__, d.__array__

    def refused():
        try:
            gn.matvec(d, x)
        except ValueError:
            pass

    CALLS = [
        lambda: gn.sum(x), lambda: gn.minmax(d), lambda: gn.vecdot(d, Lent()), refused,
        lambda: gn.polyval(x, d, out=gn.empty(50)), lambda: kept(x, 2.0), lambda: d[1:] + 1,
        lambda: gn.integrate(np.exp, 0, 1), lambda: pickle.loads(pickle.dumps(d)),
    ]

    def footprint(rounds):
        for i in range(rounds):
            for call in CALLS:
                call()
            if i % 1000 == 0:
                gn.sum(large)
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        things = [x, d, kept, x.dtype, gn.DeviceArray, np.exp]
        counts = len(os.listdir("/proc/self/task")), [sys.getrefcount(each) for each in things]
        return pages * os.sysconf("SC_PAGESIZE"), sys.getallocatedblocks(), counts, {device_bytes}

    before, after = footprint(1001), footprint(100_000 // len(CALLS))
    assert after[0] - before[0] < 2 << 20 and after[1] - before[1] < 1000, (before, after)
    assert after[2:] == before[2:], (before, after)
"""
# The GPU's free memory depends on other processes. But the pool uses freed memory again, so a leak
# of even one block in ten calls would move the next allocation to another page.
NEXT_PAGE = """
    def next_page():
        return gn.empty(50).__cuda_array_interface__["data"][0] >> 21
"""


@pytest.mark.slow
def test_on_the_cpu():
    run_script(SOAK.format(device="cpu", device_bytes=0))


@pytest.mark.slow
def test_with_the_stand_in_driver(run):
    run(
        "\n    from stand_in import driver"
        + SOAK.format(device="cuda", device_bytes="driver.device_bytes")
    )


@pytest.mark.slow
@pytest.mark.gpu
def test_on_a_gpu():
    run_script(NEXT_PAGE + SOAK.format(device="cuda", device_bytes="next_page()"))
