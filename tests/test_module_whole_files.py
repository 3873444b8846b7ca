"""Files as people have them, with host code and the toolkit's headers, which need nvcc."""

import pickle
import shutil
import subprocess

import numpy as np
import pytest

import gpunum as gn
from gpunum._module import nvcc

needs_nvcc = pytest.mark.skipif(not nvcc.path(), reason="no nvcc")
# The emulator stands in for NVRTC, and cannot load a real cubin.
pytestmark = [pytest.mark.hardware, pytest.mark.slow]

PROGRAM = """
#include <cuda.h>
#include <cstdio>
#include <vector>
#include "point.h"

__constant__ float shift;
extern "C" __global__ void move(Point* points, uint n) {
    if (threadIdx.x < n) points[threadIdx.x].x += shift;
}
namespace {
__global__ void unbounded(float* x) { *x = INFINITY; }
}
template <class T> __global__ void fill(T* x, T value) { x[threadIdx.x] = value + shift; }

int noisy = printf("a constructor ran");
struct Timer {
    cudaEvent_t start;
    Timer() { cudaEventCreate(&start); }
    ~Timer() { cudaEventDestroy(start); }
} timer;
__attribute__((visibility("default"))) int count() { int n; cudaGetDeviceCount(&n); return n; }
int gpus = count();

int main() {
    std::vector<float> host(4);
    cudaMemset(nullptr, 0, 0);
    unbounded<<<1, 1>>>(host.data());
}
"""
POINT = np.dtype([("x", "f4"), ("id", "i2")], align=True)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my kernels")
    (folder / "point.h").write_text("#pragma once\nstruct Point { float x; short id; };")
    (folder / "program.cu").write_text(PROGRAM)
    return folder / "program.cu"


@needs_nvcc
def test_a_program_loads_with_its_types(program):
    module = gn.Module.load(program)
    assert module.kernels == ["fill<...>", "move", "unbounded"]
    assert module.kernel("move").signature == "Point* points, unsigned int n"
    with pytest.raises(TypeError, match="Point"):
        module.kernel("move")(np.zeros(2, [("x", "f4"), ("id", "f4")]), 2, threads=2)
    before = module.kernel("unbounded")
    assert pickle.loads(pickle.dumps(module)).kernel("fill<int>").signature == "int* x, int value"
    module.kernel("fill<int>")
    assert module.kernel("unbounded")._functions.mangled == before._functions.mangled


@needs_nvcc
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_programs_kernels_run_and_its_host_code_does_not(program, device, capfd):
    module = gn.Module.load(program)
    unbounded = module.kernel("unbounded")
    module.symbol("shift").write(2)
    points, x = np.array([(1, 7), (3, 8)], POINT), np.zeros(3, np.float32)
    module.kernel("move")(points, 2, grid=1, block=2, device=device)
    module.kernel("fill<float>")(x, 0.5, grid=1, block=3, device=device)
    unbounded(x, grid=1, block=1, device=device)
    assert points.tolist() == [(3, 7), (5, 8)]
    assert x.tolist() == [np.inf, 2.5, 2.5]
    assert capfd.readouterr().out == ""


@needs_nvcc
def test_a_second_load_starts_no_compiler(program, monkeypatch):
    first = gn.Module.load(program).kernels
    monkeypatch.delattr(subprocess, "run")
    monkeypatch.delattr(gn._core, "compile")
    assert gn.Module.load(program).kernels == first


@needs_nvcc
def test_the_toolkits_libraries_can_be_included():
    module = gn.Module.from_source("""
        #include <cub/block/block_reduce.cuh>
        #include <curand_kernel.h>
        #include <thrust/complex.h>
        __global__ void k(float* x) {
            curandState state;
            curand_init(1, threadIdx.x, 0, &state);
            const thrust::complex<float> z(curand_normal(&state), 1);
            *x = cub::BlockReduce<float, 32>().Sum(thrust::abs(z));
        }""")
    assert module.kernel("k").signature == "float* x"


@needs_nvcc
def test_a_long_log_leads_with_the_first_real_error():
    faults = "".join(f"__device__ int x{i} = u{i};\n" for i in range(9))
    with pytest.raises(gn.CompileError) as caught:
        gn.Module.from_source(f"int main() {{ int unused; }}\n{faults}")
    lines = str(caught.value).splitlines()
    assert lines[1] == '<source>(2): error: identifier "u0" is undefined'
    assert lines[-1].endswith("4 more.")
    assert "u8" in caught.value.log


@pytest.mark.parametrize("text", ["int main() {}", "#include <iostream>", "__device__ uint x;"])
def test_without_nvcc_the_error_names_the_extra(text, monkeypatch):
    monkeypatch.setattr(nvcc, "path", lambda: None)
    with pytest.raises(gn.CompileError, match=r'needs nvcc: pip install "gpunum\[nvcc\]"'):
        gn.Module.from_source(text)


@needs_nvcc
@pytest.mark.parametrize("trouble", ["no gcc", "a gcc that fails", "an option of NVRTC's"])
def test_an_nvcc_that_cannot_work_does_not_hide_a_typo(trouble, tmp_path, monkeypatch):
    compiler = nvcc.path()
    monkeypatch.setattr(nvcc, "path", lambda: compiler)
    options = ["-default-device"] * (trouble == "an option of NVRTC's")
    if trouble == "a gcc that fails":
        (tmp_path / "gcc").symlink_to(shutil.which("false"))
    if not options:
        monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(gn.CompileError, match=r"(?s)needs g\+\+.*nvcc fatal") as caught:
        gn.Module.from_source("__global__ void k(int* x) { *x = threadIdx.x + oen; }", options)
    assert str(caught.value).splitlines()[1] == '<source>(1): error: identifier "oen" is undefined'
    assert "oen" in caught.value.log


def test_an_empty_file_is_refused(tmp_path):
    (tmp_path / "new.cu").write_text("\n")
    with pytest.raises(ValueError, match=r"new\.cu is empty"):
        gn.Module.load(tmp_path / "new.cu")
