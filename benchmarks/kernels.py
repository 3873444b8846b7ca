"""A user's own kernel, through gpunum and through CuPy's RawKernel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from jobs import Job, numbers

import gpunum as gn

if TYPE_CHECKING:
    from libraries import Library

# It can run on its own output again and again.
SOURCE = """
#include <float.h>
extern "C" __global__ void cap(float* x, float most, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = fminf(x[i], most);
}"""
BLOCK = 256


def _launch(library: Library) -> Any:
    if library.name == "gpunum":
        kernel = gn.Module.from_source(SOURCE).kernel("cap")

        def launch(x: Any) -> Any:
            kernel(x, 0.5, x.size, threads=x.size)
            return x

        return launch
    if library.name != "cupy":
        return None
    raw = library.module.RawKernel(SOURCE.replace("#include <float.h>", ""), "cap")
    most = np.float32(0.5)

    def launch_raw(x: Any) -> Any:
        raw((-(-x.size // BLOCK),), (BLOCK,), (x, most, x.size))
        return x

    return launch_raw


def _in_and_out(library: Library) -> Any:
    launch = _launch(library)
    if library.name == "cupy":
        return lambda x: launch(library.put(x)).get(out=x)
    return launch


def _load(library: Library) -> Any:
    if library.name != "gpunum":
        return None
    return lambda: gn.Module.from_source(SOURCE).kernel("cap").registers


LAUNCH = Job("own kernel, 1,000 elements", lambda: (numbers("float32")[:1000],), _launch)
IN_AND_OUT = Job("own kernel, in and out", lambda: (numbers("float32").copy(),), _in_and_out)
LOAD = Job("own kernel, loaded from the cache", tuple, _load)
