"""Stores every kind of public object that pickles, for test_pickle.py to open in later releases.

At each release, run `python -m pickles.write VERSION` in tests/, and commit the file that it adds.
It needs nvcc. A stand-in plays the GPU, so it needs none. Never write a release's file again.
"""

import contextlib
import functools
import inspect
import itertools
import os
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import emulation
import numpy as np
from pickles import program

import gpunum as gn

FOLDER = Path(__file__).parent
FIELDS = {
    "Integral": "value error converged status evaluations",
    "Profile": "calls",
    "Call": "name device seconds bytes stages reason",
    "Benchmark": "first times minimum median spread profile",
    "Tuning": "rows best",
    "Row": "block seconds note",
    "Device": "index name compute_capability memory multiprocessors",
    "Module": "kernels",
    "Kernel": "name signature",
    "Symbol": "name shape dtype",
}
HEADER = "struct Point { float x; short id; };\n"
SOURCE = """
#include "point.h"
__constant__ float shift[2];
extern "C" __global__ void move(Point* points, int n) {
    if (threadIdx.x < n) points[threadIdx.x].x += STEP;
}
template <class T> __global__ void fill(T* x, T value) { x[threadIdx.x] = value; }
__global__ void shifted(float* x) { x[threadIdx.x] = shift[threadIdx.x] + blockDim.x; }
"""
BINARY = """
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
extern "C" __global__ void add(float* x, float y) { x[threadIdx.x] += y; }
"""


def contents_of(thing):
    """All that a user can read from it, in Python's own types."""
    kind = type(thing).__name__
    if kind in FIELDS:
        return kind, {name: contents_of(getattr(thing, name)) for name in FIELDS[kind].split()}
    if isinstance(thing, gn.DeviceArray | np.ndarray | np.generic):
        array = gn.to_host(thing)
        return kind, array.dtype.str, array.shape, array.strides, array.tobytes()
    if isinstance(thing, BaseException):
        return kind, str(thing), contents_of(thing.args), contents_of(vars(thing))
    if isinstance(thing, gn.IntegrationStatus):
        return kind, thing.name, int(thing)
    if isinstance(thing, list | tuple):
        return list(map(contents_of, thing))
    if isinstance(thing, dict):
        return {key: contents_of(each) for key, each in thing.items()}
    if isinstance(thing, str | np.dtype):
        return kind, str(thing)
    return thing if isinstance(thing, int | float | None) else None


def raised(function, *arguments, **keywords):
    try:
        with warnings.catch_warnings(action="error"):
            function(*arguments, **keywords)
    except Exception as error:
        return error
    return None


def fused_functions():
    model = program.Model(0.0)
    for fastmath in (False, True):
        for retrace in (True, False):
            how = {"fastmath": fastmath, "retrace": retrace}
            name = " ".join(["fused", *["fastmath"] * fastmath, *["once"] * (not retrace)])
            yield name, gn.fuse(program.formula, **how)
    program.decorated_with_options(np.ones(3), 2.0)
    yield "fused decorated", program.decorated
    yield "fused decorated fastmath once", program.decorated_with_options
    yield "fused method", model.method
    yield "fused method fastmath once", model.method_with_options
    yield "fused bound method", gn.fuse(model.plain)
    yield "fused attribute fastmath", model.own
    yield "model", program.Model(1.5)
    yield "unbound method", program.Model.method
    yield "decorator", gn.fuse(fastmath=True, retrace=False)
    yield "ufunc", gn.fuse(np.negative)
    yield "job", gn.fuse(gn.sum)
    yield "explanation", program.decorated.explain(np.ones(3), 2.0, device="cpu")
    if "strict" in inspect.signature(gn.fuse).parameters:
        yield "strict", gn.fuse(program.centred, strict=True)
        yield "lenient", gn.fuse(program.centred)


def arrays():
    for dtype in "?bBhHiIlLfd" + "FD" * hasattr(gn, "integrate_nd"):
        yield f"array {dtype}", gn.to_device(np.arange(6).astype(dtype).reshape(2, 3))
    yield "array transposed", gn.arange(24.0).reshape(4, 6).T[::2]
    yield "array of one", gn.to_device(np.array(2.5))
    yield "array empty", gn.zeros((0, 3))


def integrals():
    k = np.array([[1.0, 2], [-1, 0.5]])
    yield "integral", gn.integrate(np.exp, 0, 1)
    yield "integral float32", gn.integrate(np.exp, 0, 1, dtype=np.float32)
    yield "integral fixed", gn.integrate(np.exp, 0, 1, method="simpson", n=10)
    yield "integral divergent", gn.integrate(np.reciprocal, 0, 1)
    yield "integral not finite", gn.integrate(np.log, -2, -1)
    yield "integral batch", gn.integrate(np.power, 0, 1, (k,))
    yield "integral resident", gn.integrate(np.power, 0, 1, (gn.to_device(k),))
    yield "statuses", list(gn.IntegrationStatus)
    if hasattr(gn, "integrate_nd"):
        yield "integral complex", gn.integrate(lambda x: np.exp(1j * x), 0, 1)
        yield "integral tuple", gn.integrate(lambda x, k: (x, k * x), 0, 1, (k,))
        yield "integral called", gn.integrate(lambda x: x if x > 0.5 else 0, 0, 1)
        yield "integral nd", gn.integrate_nd(np.add, [(0, 1), (0, k)])
        yield "integral qmc", gn.integrate_nd(np.add, [(0, 1)] * 2, method="qmc", rtol=1e-3)


def errors():
    yield "error base", gn.Error("of no kind")
    yield "error no device", raised(gn.sum, [1], device="cuda:99")
    yield "error compile", raised(gn.Module.from_source, "#error on purpose")
    yield "error integration", raised(gn.integrate, np.reciprocal, 0, 1)
    yield "error no number", raised(gn.integrate, lambda x: x * np.ones(2), 0, 1)
    yield "error nested", raised(gn.integrate, lambda x: gn.integrate(np.exp, 0, x).value, 0, 1)
    if hasattr(gn, "PerformanceWarning"):
        yield "error performance", gn.PerformanceWarning("a slow step")


def generators():
    if hasattr(gn, "default_rng"):
        yield "generator new", gn.default_rng(7)
        rng = gn.default_rng(7)
        rng.random(5), rng.random(3, np.float32)
        yield "generator used", rng
        yield "generator's method", rng.random


def modules():
    Path("point.h").write_text(HEADER)
    Path("program.cu").write_text(SOURCE + "int main() { move<<<1, 1>>>(nullptr, 0); }\n")
    made = {"source": gn.Module.from_source(SOURCE, ["-DSTEP=3"])}
    if hasattr(gn, "integrate_nd"):  # which came with nvcc
        made["nvcc"] = gn.Module.load("program.cu", ["-DSTEP=3"])
    for name, module in made.items():
        yield f"template {name}", module.kernel("fill<float>")
        yield f"kernel {name}", module.kernel("move")
        yield f"module {name}", module
    Path("binary.cu").write_text(BINARY)
    for form, architecture in [("ptx", 75), ("cubin", 90), ("fatbin", 90)]:
        subprocess.run(["nvcc", f"-{form}", f"-arch=sm_{architecture}", "binary.cu"], check=True)
        path = Path(f"binary.{form}")
        if form == "ptx":  # so that an older driver takes it too
            path.write_text(re.sub(r"\.version \S+", ".version 7.0", path.read_text()))
        module = gn.Module.load(path)
        kernels = module.kernel("twice"), module.kernel("add", "float*, float")
        yield f"binary {form}", (module, *kernels, module.kernel("add"))


def measurements(device):
    with gn.profile() as report:
        gn.sum(np.ones(1000), device=device)
        gn.fuse(np.exp)(np.ones(1000), device=device)
    yield f"profile {device}", report
    yield f"call {device}", report.calls[0]
    with mock.patch("gpunum._benchmark.MOST_CALLS", 5):
        yield f"benchmark {device}", gn.benchmark(gn.sum, np.ones(1000), device=device)


def without_a_gpu():
    for kind in (fused_functions, arrays, integrals, errors, generators, modules):
        yield from kind()
    yield from measurements("cpu")
    yield "names", {name: getattr(gn, name) for name in gn.__all__}
    yield "partial", functools.partial(gn.var, ddof=1)


def with_a_gpu():
    import stand_in

    yield "devices", gn.devices()
    yield "array on a GPU", gn.to_device(np.arange(3.0), device="cuda")
    yield from measurements("cuda")
    Path("point.h").write_text(HEADER)
    module = gn.Module.from_source(SOURCE, ["-DSTEP=3"])
    variable = gn.zeros(8, np.uint8, device="cpu")  # the stand-in has none
    with mock.patch("gpunum._core.find_variable", return_value=variable):
        symbol, kernel = module.symbol("shift"), module.kernel("shifted")
        symbol.write([0.25, 0.5])
        with mock.patch("gpunum._module.tune.statistics.median", side_effect=[3e-6, 1e-6, 2e-6]):
            tuning = kernel.tune(np.zeros(2, np.float32), threads=2, blocks=[1, 2])
    yield "tuned", (module, symbol, kernel, tuning)
    for name in ("OUT_OF_MEMORY", "UNKNOWN", "FAULT"):
        for call in itertools.count(1):  # the failure of some is no error
            gn.free_memory()
            stand_in.driver.fail(call, getattr(stand_in, name))
            if error := raised(gn.zeros, 1 << 20, device="cuda"):
                break
        yield f"error {name.lower()}", error


def write_part(part, path):
    """A pickle for each name, and beside it what `contents_of` found in the original."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        # A module holds the paths of its headers. Of the same length, so that no offset moves.
        own, neutral = folder.encode(), b"/kernels".ljust(len(folder), b"_")
        stored = {
            name: (pickle.dumps(thing).replace(own, neutral), contents_of(thing))
            for name, thing in globals()[part]()
        }
    Path(path).write_bytes(pickle.dumps(stored))


def write(path):
    stored = {}
    for part, variables in [
        ("without_a_gpu", {"CUDA_VISIBLE_DEVICES": ""}),
        ("with_a_gpu", emulation.driver_variables()),
    ]:
        with tempfile.NamedTemporaryFile() as file:
            script = f"from pickles.write import *; write_part({part!r}, {file.name!r})"
            search = os.pathsep.join([str(Path(gn.__file__).parents[1]), str(FOLDER.parent)])
            variables = {**os.environ, **variables, "PYTHONPATH": search}
            subprocess.run([sys.executable, "-P", "-c", script], env=variables, check=True)
            stored |= pickle.load(file)
    with path.open("xb") as file:
        pickle.dump(stored, file)


if __name__ == "__main__":
    write(FOLDER / f"{sys.argv[1]}.pickle")
