"""Other machines' drivers and GPUs, as the stand-in driver plays them."""

import subprocess

import emulation
import numpy as np
import pytest
from places import run_script

import gpunum as gn

ASK_FOR_A_GPU = """
    try:
        gn.sum([1.0], device="cuda")
    except gn.NoDeviceError as error:
        print(error)
    assert gn.devices() == []
    assert gn.to_device([1.0]).device == "cpu"
"""


def test_devices_are_described(run):
    assert run("print(gn.devices())") == (
        "[Device(index=0, name='Stand-in', compute_capability=(9, 0), memory=3221225472, "
        "multiprocessors=132)]"
    )


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"STAND_IN_VERSION": "11080"}, ["CUDA 11.8", "needs 12.4", "550"]),
        ({"STAND_IN_INIT_CODE": "100"}, ["found no GPU", "nvidia-smi"]),
        ({"STAND_IN_INIT_CODE": "34"}, ["stub", "LD_LIBRARY_PATH"]),
        ({"STAND_IN_INIT_CODE": "803"}, ["803", "reboot"]),
        ({"STAND_IN_ARCHITECTURE": "30"}, ["too new", 'pip install "gpunum[cu12]"']),
    ],
)
def test_no_device_error_says_what_to_do(run, environment, words):
    message = run(ASK_FOR_A_GPU, **environment)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(("driver", "extra"), [("12040", "cu12"), ("13000", "cu13")])
def test_missing_nvrtc_names_the_extra_that_fits_the_driver(run, driver, extra):
    hide = """
    from gpunum import _toolkit
    _toolkit.nvrtc_path = lambda: None
    """
    assert f'pip install "gpunum[{extra}]"' in run(hide + ASK_FOR_A_GPU, STAND_IN_VERSION=driver)


BUSY = """
    import warnings
    from stand_in import driver
    from gpunum._cli.info import report
    gn.set_options(cpu_threads=1)
    driver.busy_gpus, driver.busy_code = 0b01, {code}
    p, x = np.ones(500), np.linspace(0, 0.9, 300_000)

    def costly_call():
        with warnings.catch_warnings(record=True, action="always") as caught, gn.profile() as log:
            assert np.allclose(gn.polyval(p, x), 1 / (1 - x), 1e-13)
        return log.calls[0].device, [str(each.message) for each in caught]
"""
REFUSALS = pytest.mark.parametrize(("code", "cause"), [(46, "compute mode"), (214, "must reset")])


@REFUSALS
def test_a_gpu_that_refuses_leaves_auto_the_cpu_and_one_warning(emulate, code, cause):
    emulate(f"""{BUSY.format(code=code)}
    device, (warning,) = costly_call()
    assert device == "cpu" and {cause!r} in warning
    assert costly_call() == ("cpu", []) and gn.to_device(x).device == "cpu"
    assert gn.devices() == [] and {cause!r} in " ".join(report().split())
    try:
        gn.sum(x, device="cuda")
    except gn.CudaError as error:
        assert error.code == {code}
    else:
        raise AssertionError
    driver.busy_gpus = 0
    assert costly_call() == ("cuda:0", [])
    """)


@REFUSALS
def test_the_next_gpu_is_taken_and_kept(emulate, code, cause):
    script = f"""{BUSY.format(code=code)}
    assert [gpu.index for gpu in gn.devices()] == [1, 2] and driver.retained_contexts == 0
    assert {cause!r} in " ".join(report().split())
    assert costly_call() == ("cuda:1", [])
    driver.busy_gpus = 0
    assert gn.to_device(x).device == gn.to_device(x, device="cuda").device == "cuda:1"
    assert driver.retained_contexts == 1
    """
    emulate(script, STAND_IN_GPUS="3")


def test_a_pickle_from_a_gpu_that_now_refuses_opens_on_the_next(run):
    script = f"""{BUSY.format(code=46)}
    from gpunum._array.device_array import _unpickled
    print(_unpickled(x, "cuda:0").device)
    """
    assert run(script, STAND_IN_GPUS="2") == "cuda:1"


PLACE = """
    gn.set_options(cpu_threads=16)

    def place(function, dtype):
        x = np.empty(1 << 28, dtype)  # it is never touched
        print(gn.fuse(function).explain(x)._facts.device.removesuffix(":0"))

    def rounds(x, count):
        for _ in range(count):
            x = np.exp(x)
        return x
"""


def test_a_large_product_of_short_sums_counts_towards_a_gpu(run):
    printed = run("""
    gn.set_options(cpu_threads=16)
    nearest = gn.fuse(lambda points, centres: (1 - points @ centres.T).argmin(1))
    gn._core.short_product = None  # the CPU's loop, which would store all the distances
    print(nearest.explain(np.zeros((1_000_000, 16)), np.zeros((64, 16)))._facts.device)
    """)
    assert printed == "cuda:0"


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_float64_arithmetic_on_narrow_arrays_is_costed_as_float64(run, dtype):
    script = f"""{PLACE}
    for wide in ("f4", "f8"):
        place(lambda x: rounds(x.astype(wide), 20).astype(x.dtype), {dtype!r})
    """
    small = {"STAND_IN_MULTIPROCESSORS": "10", "GPUNUM_SIMD": "avx2"}
    assert run(script, **small).split() == ["cuda", "cuda"]
    assert run(script, **small, STAND_IN_FLOAT64_SLOWDOWN="64").split() == ["cuda", "cpu"]


@pytest.mark.parametrize(
    ("machine", "rate", "device"),
    [
        ({"STAND_IN_PCIE": "5"}, "50", "cuda"),
        ({"STAND_IN_PCIE": "4"}, "25", "cuda"),
        ({"STAND_IN_PCIE": "3", "STAND_IN_LANES": "4"}, "3", "cpu"),
        ({"STAND_IN_PCIE": "3", "STAND_IN_LANES": "1", "STAND_IN_INTEGRATED": "1"}, None, "cuda"),
        ({"STAND_IN_ARCHITECTURE": "86"}, "25", "cuda"),  # with no NVML
    ],
)
def test_auto_counts_on_the_link_that_the_machine_has(run, machine, rate, device):
    script = f"""{PLACE}
    from gpunum._cli.info import report
    place(lambda x: rounds(x, 3), "f4")
    print(report())
    """
    printed = run(script, **machine, GPUNUM_SIMD="avx2")
    assert printed.split()[0] == device
    assert f"link of {rate} GB/s" in printed if rate else "link of" not in printed


OLD_DRIVER, OLD_GPU = {"STAND_IN_VERSION": "12080"}, {"STAND_IN_ARCHITECTURE": "70"}


@pytest.mark.parametrize(
    ("machine", "installed", "words"),
    [
        ({}, [11, 12], "libcufft.so.12"),
        ({}, [11], "libcufft.so.11"),
        ({}, [], "pip install nvidia-cufft Cache"),
        (OLD_DRIVER, [11, 12], "libcufft.so.11"),
        (OLD_GPU, [11, 12], "libcufft.so.11"),
        (OLD_DRIVER, [12], "pip install nvidia-cufft-cu12"),
    ],
)
def test_the_cufft_that_is_taken_or_named_fits_the_machine(
    run, tmp_path, machine, installed, words
):
    """cuFFT 11 is CUDA 12's. cuda-pathfinder is played, since this machine may have a toolkit."""
    wheels = {11: "nvidia/cufft/lib/libcufft.so.11", 12: "nvidia/cu13/lib/libcufft.so.12"}
    paths = [tmp_path / wheels[version] for version in installed]
    for path in paths:
        path.parent.mkdir(parents=True)
        subprocess.run([*emulation.C_COMPILER, "-xc", "/dev/null", "-o", path], check=True)
    script = f"""
        import sys, types
        import cuda.pathfinder
        from gpunum import _toolkit
        from gpunum._cli import info
        sys.path[:] = [{str(tmp_path)!r}]
        newest = types.SimpleNamespace(abs_path={str(paths[-1]) if paths else None!r})
        cuda.pathfinder.load_nvidia_dynamic_lib = lambda name: newest
        _toolkit.nvrtc_path = lambda: None
        print(info.report())
    """
    printed = " ".join(run(script, **machine).split())
    if "pip" in words and "cuFFT libcufft.so.11" in printed:
        pytest.skip("this machine's loader has CUDA 12's cuFFT")
    assert words in printed


def test_a_ninth_fourier_plan_replaces_the_one_used_longest_ago(emulate):
    emulate("""
        from stand_in import driver
        transform = gn.fuse(lambda z: np.fft.fft(z))
        def plans_made(*lengths):
            before = driver.fourier_plans
            for length in lengths:
                z = np.exp(1j * np.arange(length))
                np.testing.assert_allclose(transform(z, device="cuda"), np.fft.fft(z), 1e-10)
            return driver.fourier_plans - before
        assert plans_made(*range(10, 18)) == 8
        assert plans_made(10, 18) == 1
        assert plans_made(10, *range(12, 19)) == 0
        assert plans_made(11) == 1
    """)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")
def test_plans_are_replaced_while_transforms_are_queued():
    def spectra(z):
        return [np.fft.fft(z[:length] * 2) for n in range(20, 32) for length in (n, 64)]

    z = np.exp(1j * np.arange(64.0))
    for actual, expected in zip(gn.fuse(spectra)(z, device="cuda"), spectra(z), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-10, 1e-12)


MANY_PARAMETERS = """
    x = np.random.default_rng(0).normal(size=(4, 6, 8, 6))
    d = gn.to_device(x, device="cuda")
    corners = [(i % 2, i % 3, i // 6 % 4, i // 24) for i in range(48)]
    views = lambda x: [x[a::2, b::3, c::4, e::2] for a, b, c, e in corners]
    assert np.array_equal(gn.to_host(gn.fuse(sum)(views(d))), sum(views(x)))
    assert gn.fuse(lambda x: sum(x).max())(views(d)) == sum(views(x)).max()

    def many_numbers(x):
        for k in range(520):
            x = x + (k + 0.5)
        return x

    assert np.array_equal(gn.fuse(many_numbers)(x, device="cuda"), many_numbers(x))
    assert np.isclose(gn.integrate(many_numbers, 0, 1, device="cuda").value, 520**2 / 2 + 0.5)
"""


@pytest.mark.slow
def test_more_parameters_than_a_gpu_before_volta_takes(emulate):
    emulate(MANY_PARAMETERS, STAND_IN_ARCHITECTURE="60")


RESET = """
    import warnings
    alive = gn.to_device(np.ones(9), device="cuda")
    assert gn.sum(np.ones(99), device="cuda") == 99
    {reset}
    for call in {calls}:
        try:
            call()
        except gn.DeviceLostError as error:
            assert "numba.cuda.close()" in str(error)
        else:
            raise AssertionError
        with warnings.catch_warnings(action="ignore"):
            assert gn.to_device([1.0]).device == "cpu"
        gn.free_memory()
"""
RETAIN = (
    "import ctypes as c; context = c.c_void_p(); "
    "assert c.CDLL('libcuda.so.1').cuDevicePrimaryCtxRetain(c.byref(context), 0) == 0"
)
AFTER_A_RESET = pytest.mark.parametrize(
    "calls", ["[]", "[lambda: gn.sum(np.ones(99), device='cuda'), alive.copy, alive.__dlpack__]"]
)


@AFTER_A_RESET
def test_a_reset_by_another_library_loses_the_gpu_and_nothing_more(emulate, calls):
    reset = "import ctypes; ctypes.CDLL('libcuda.so.1').cuDevicePrimaryCtxReset_v2(0)"
    emulate(RESET.format(reset=reset, calls=calls))


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.slow
@AFTER_A_RESET
@pytest.mark.parametrize("then", ["", RETAIN], ids=["closed", "started again"])
def test_so_does_numbas_close(calls, then):
    pytest.importorskip("numba.cuda")
    reset = f"import numba.cuda; numba.cuda.select_device(0); numba.cuda.close(); {then}"
    run_script(RESET.format(reset=reset, calls=calls))


@pytest.mark.slow
@pytest.mark.sweep
def test_kernels_are_unloaded_least_recently_used_first(emulate, tmp_path):
    """Compiling a thousand would take minutes, so all are copies of one: x + x."""
    emulate(f"""
        import os
        from pathlib import Path
        from stand_in import driver
        folder = Path({str(tmp_path)!r})
        os.environ["GPUNUM_CACHE_DIR"] = str(folder / "cache")
        compiler, first = os.environ["STAND_IN_COMPILER"], folder / "first"
        only_once = f'cp {{first}} "$1" || ({{compiler}} && cp "$1" {{first}})'
        os.environ["STAND_IN_COMPILER"] = only_once
        d = gn.to_device([1.0, 2.0], device="cuda")

        def loads(number):
            def formula(x):
                for bit in f"{{number:011b}}":
                    x = -x if bit == "1" else abs(x)
                return x

            with gn.profile() as profile:
                result = gn.fuse(formula if number else lambda x: x + x)(d)
            assert gn.to_host(result).tolist() == [2, 4]
            return profile.calls[0].stages["compile"] > 0

        assert loads(0)
        for number in range(1, 1100):
            assert loads(number) and not loads(0)
        assert driver.modules == 1024
        assert not loads(1099) and loads(1)
    """)
