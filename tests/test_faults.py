"""A GPU that is full, lost or failing. With the stand-in driver, only results of the CPU count."""

import re

import pytest
from places import run_script

# "auto" sends this to any GPU.
COSTLY = """
    import warnings
    gn.set_options(cpu_threads=1)
    p, x = np.ones(500), np.linspace(0, 0.9, 300_000)
    costly = gn.fuse(lambda x: np.exp(x[:, None] - p[:9]).max(1))
    expected = gn.polyval(p, x, device="cpu"), costly(x, device="cpu")

    def falls_back():
        with warnings.catch_warnings(record=True, action="always") as caught, gn.profile() as log:
            results = gn.polyval(p, x), costly(x)
        assert all(map(np.array_equal, results, expected))
        assert [call.device for call in log.calls] == ["cpu", "cpu"]
        return [f"{each.category.__name__} {each.filename} {each.message}" for each in caught]
"""


def test_every_driver_call_may_fail(run):
    run("""
    import stand_in, warnings
    warnings.simplefilter("ignore", gn.IntegrationWarning)
    for code in (stand_in.UNKNOWN, stand_in.OUT_OF_MEMORY):
        stand_in.walk(stand_in.attempt, code)
    """)


@pytest.mark.slow
@pytest.mark.sweep
def test_every_driver_call_of_a_new_process_may_fail_or_fault(run):
    run("""
    import stand_in, warnings
    warnings.simplefilter("ignore", gn.IntegrationWarning)
    with gn.options(device="cpu"):
        gn.Module.from_source("")  # loads NVRTC, once, and not the driver
    stand_in.walk(stand_in.attempt_in_child, stand_in.UNKNOWN, ["sum", "own kernel"])
    stand_in.walk(stand_in.attempt_in_child, stand_in.FAULT, first=stand_in.CALLS_TO_START)
    """)


def test_smaller_pieces_are_tried_before_the_error_gives_the_sizes(run):
    message = run(
        """
    from stand_in import driver
    gn.set_options(device="cuda", cpu_threads=8)
    x = np.ones(10_000_000, "f4")
    driver.room = 1 << 20
    gn.sum(x), gn.polyval([1, 2], x), gn.integrate(np.hypot, 0, 1, x[:500])
    gn.fuse(lambda x: x - x.max(1, keepdims=True))(x.reshape(-1, 10))  # its maxima do not fit
    driver.room = 1000
    try:
        gn.sum(x)
    except gn.OutOfMemoryError as error:
        print(error)
    assert driver.device_bytes == 0
    """,
        STAND_IN_PINNED=str(9 << 20),
    )
    assert "bytes) on Stand-in: 0.0 of its 3072.0 MiB are free" in message


def test_auto_leaves_a_full_gpu_with_one_warning_each_time(run):
    run(f"""{COSTLY}
    from stand_in import driver
    for _ in range(2):
        gn.free_memory()
        driver.room = 0
        (warning,) = falls_back()
        assert warning.startswith("RuntimeWarning <string>") and "cannot allocate" in warning
        driver.room = 1 << 30
        gn.polyval(p, x)
    """)


def test_auto_leaves_a_lost_gpu_with_one_warning(run):
    run(f"""{COSTLY}
    from stand_in import FAULT, driver
    gn.polyval(p, x)
    driver.fail(15, FAULT)
    (warning,) = falls_back()
    assert "restart" in warning and falls_back() == []
    assert gn.to_device([1]).device == "cpu"
    try:
        gn.sum([1], device="cuda")
    except gn.DeviceLostError as error:
        assert (error.code, error.name) == (700, "CUDA_ERROR_ILLEGAL_ADDRESS")
    else:
        raise AssertionError
    """)


@pytest.mark.parametrize("call", ["gn.polyval(p, x, out=x)", "in_place(x, out=x)"])
def test_auto_does_not_start_over_on_inputs_that_it_has_overwritten(run, call):
    assert "restart" in run(f"""{COSTLY}
    from stand_in import FAULT, driver
    in_place = gn.fuse(lambda x: sum(x ** (k + 0.1) for k in range(20)))
    {call}
    driver.fail(0, 0)
    {call}
    driver.fail(driver.calls - 3, FAULT)
    try:
        {call}
    except gn.DeviceLostError as error:
        print(error)
    """)


def test_arrays_on_two_gpus_are_refused(run):
    script = """
    from types import SimpleNamespace
    first, second = (gn.to_device([1.0, 2.0], device=f"cuda:{i}") for i in (0, 1))
    foreign = SimpleNamespace(__cuda_array_interface__=second.__cuda_array_interface__)
    assert gn.to_host(gn.to_device(foreign, device="cuda:0")).tolist() == [1, 2]
    for call in (lambda: gn.vecdot(first, second), lambda: first + foreign):
        try:
            call()
        except ValueError as error:
            print(error)
    """
    assert run(script, STAND_IN_GPUS="2").count("both 'cuda:0' and 'cuda:1'") == 2


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.slow  # compute-sanitizer would report the fault
def test_a_real_gpu_that_is_too_small_or_lost():
    run_script(f"""{COSTLY}
    try:
        gn.empty(gn.devices()[0].memory + 1, "u1")
    except gn.OutOfMemoryError as error:
        assert "are free" in str(error)
    assert np.array_equal(gn.polyval(p, x), expected[0])
    wild = gn.Module.from_source("__global__ void wild(int* x) {{ *x = 1; }}").kernel("wild")
    for call in (lambda: wild(None, threads=1), lambda: gn.sum(x, device="cuda")):
        try:
            call()
        except gn.DeviceLostError as error:
            assert "'wild'" in str(error) and "restart" in str(error)
        else:
            raise AssertionError
    assert len(falls_back()) == 1
    """)


# Each writes to an argument, so the CPU could not start over; and "auto" would send it to any GPU.
WHOLE = """
    import warnings
    warnings.simplefilter("error")
    gn.set_options(cpu_threads=1)

    def heavy(x):
        for _ in range(12):
            x = np.sin(x) + 1
        return x

    def assignment(x, i):
        x[i] = heavy(i * 1.0)

    def accumulation(x, i):
        np.add.at(x, i, heavy(i * 1.0))

    def histogram(x, i):
        x += np.bincount(i, heavy(x), len(x))

    def table_and_temporaries(x, i):
        y = heavy(x)
        x[:] = y[::-1] - y.mean() + x[:9000][i % 9000]

    def running_totals(x, i):
        x[:] = heavy(x).reshape(-1, 4).cumsum(0).ravel()

    def sums(x, i):
        x -= heavy(x).sum()

    def formula(x, i):
        x[:] = heavy(x)

    def devices(function, limit):
        x, i = np.linspace(0, 1, 100_000), np.arange(100_000)[::-1].copy()
        expected = x.copy()
        function(expected, i)
        with gn.options(memory_limit=limit), gn.profile() as log:
            gn.fuse(function)(x, i)
        np.testing.assert_allclose(x, expected, 1e-9, 1e-12)
        return max(call.device for call in log.calls)
"""


@pytest.mark.slow
@pytest.mark.parametrize("function", re.findall(r"def (\w+)\(x, i\)", WHOLE))
def test_auto_takes_the_cpu_for_what_memory_limit_cannot_hold(emulate, function):
    script = f"print(*[devices({function}, 4**power) for power in range(4, 14)])"
    devices = emulate(f"{WHOLE}\n    {script}").split()
    assert (devices[0], devices[-1]) == ("cpu", "cuda:0")


def test_auto_takes_the_cpu_for_a_scatter_that_the_gpu_cannot_hold(run):
    printed = run(f"""{WHOLE}
    for size in (1 << 20, 1 << 28):  # never touched. With its claims, the second takes 4 GiB
        print(gn.fuse(assignment).explain(np.empty(size), np.zeros(1 << 25, int))._facts.device)
    """)
    assert printed.split() == ["cuda:0", "cpu"]
