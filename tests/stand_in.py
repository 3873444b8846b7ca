"""For scripts that run against the stand-in driver: its controls, and a walk over its calls."""

import ctypes
import gc
import os
import signal
import traceback

import numpy as np

import gpunum as gn

OUT_OF_MEMORY, FAULT, UNKNOWN = 2, 700, 999
EXPECTED = {OUT_OF_MEMORY: gn.OutOfMemoryError, FAULT: gn.DeviceLostError, UNKNOWN: gn.CudaError}
CALLS_TO_START = 20  # at least, and the same for every job
FIELDS = """calls failing_call failing_code room device_bytes most_bytes pinned_bytes timing_events
pushed_contexts retained_contexts busy_gpus busy_code modules launches graph_launches
early_starts fourier_plans"""


class Controls(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in FIELDS.split()]

    def fail(self, n, code):
        """The n-th call from now."""
        self.calls, self.failing_call, self.failing_code = 0, n, code


driver = Controls.in_dll(ctypes.CDLL("libcuda.so.1"), "stand_in")


def _own_kernel(x):
    kernel = gn.Module.from_source("__global__ void k(const float* x) {}").kernel("k")
    kernel(x, grid=1, block=1)


def _profiled(x):
    with gn.profile():
        gn.sum(x[:9])


JOBS = {
    "sum": lambda x: gn.sum(x),
    "nanargmin": lambda x: gn.nanargmin(x[:9]),
    "matvec": lambda x: gn.matvec(x[:64].reshape(8, 8), x[:8]),
    "polyval": lambda x: gn.polyval(x[:5], x),
    "formula": lambda x: gn.fuse(lambda x: x - x.max())(x[:99]),
    "integrate": lambda x: gn.integrate(np.hypot, 0, 1, x[:9], points=[0.5]),
    "copies": lambda x: gn.to_host(gn.to_device(x)),
    "resident": lambda x: (gn.arange(9.0) * 2).__dlpack__(),
    "own kernel": _own_kernel,
    "profiled": _profiled,
}


def attempt(job, n, code):
    """Run a job with its n-th driver call failing. False if it makes fewer calls."""
    x = np.arange(600_000, dtype="f4")  # several pieces, on two threads
    driver.fail(n, code)
    try:
        JOBS[job](x)
    except gn.NoDeviceError as error:  # the driver failed as it started
        message = str(error)
        assert f" {code})" in message, message
    except gn.CudaError as error:
        raised = (type(error), error.code)
        assert raised == (EXPECTED[code], code), raised
    reached = driver.calls >= n
    assert np.array_equal(x, np.arange(x.size))
    assert gn.max(x, device="cpu") == x.size - 1
    if code != FAULT:  # a lost GPU takes its memory with it
        driver.fail(0, 0)
        gc.collect(1)
        gn.free_memory()
        assert (driver.device_bytes, driver.timing_events) == (0, 0)
        assert driver.pinned_bytes < 100
    assert driver.pushed_contexts == 0
    return reached


def attempt_in_child(job, n, code):
    """As in a new process, so with starting the driver and loading kernels."""
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(0 if attempt(job, n, code) else 1)
        except BaseException:
            traceback.print_exc()
            os._exit(2)
    ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert ending in (0, 1), (job, n, code, ending)
    return ending == 0


def walk(attempt, code, jobs=JOBS, first=1):
    gn.set_options(device="cuda", cpu_threads=2)
    for job in jobs:
        attempt(job, 0, code)  # compiles
        n = first
        while attempt(job, n, code):
            n += 1
        assert n > first + 5, job
