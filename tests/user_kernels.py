"""Kernels as users write them, and nvcc to build them."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import gpunum as gn

POLYNOMIAL = """
LINKAGE __global__ void polynomial(const float* coefficients, int degree, float x, float* result) {
    float sum = 0;
    for (int k = degree; k >= 0; k--) sum = sum * x + coefficients[k];
    *result = sum;
}
__device__ int counter = 7;
"""

SOURCE = r"""
#include <float.h>
#include <stdint.h>
#include <stdio.h>

struct Particle { char tag; double mass; short cell[3]; float charge; };
struct Point { float x, y, z; };
enum Mode : short { PLAIN, DOUBLED };

__constant__ float weights[2][3];
__constant__ Particle favourite;
__device__ unsigned launches;
__device__ float* first_weight = &weights[0][0];
namespace physics { __device__ double3 gravity = {0, 0, -9.81}; }

extern "C" __global__ void scale(float* x, float k, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= k;
}

extern "C" __global__ void mixed(char c, double d, short s, double* out, Particle p, bool b) {
    double seen[] = {(double)c, d, (double)s, (double)p.tag, p.mass, (double)p.cell[2], p.charge,
                     (double)b};
    for (int i = 0; i < 8; i++) out[i] = seen[i];
}

__global__ void __launch_bounds__(512) block_minimum(const float* x, size_t n, float* partial) {
    extern __shared__ float tile[];
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    tile[threadIdx.x] = i < n ? x[i] : FLT_MAX;
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            tile[threadIdx.x] = fminf(tile[threadIdx.x], tile[threadIdx.x + half]);
    }
    if (threadIdx.x == 0) partial[blockIdx.x] = tile[0];
}

__global__ void add(const int32_t* a, const int32_t* b, int32_t* sum, uint64_t n) {
    uint64_t i = blockIdx.x * (uint64_t)blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + (b ? b[i] : 0);
}

__global__ void swap(double* a, double* b, int* same) {
    double held = a[threadIdx.x];
    a[threadIdx.x] = b[threadIdx.x];
    b[threadIdx.x] = held;
    *same = a == b;
}

__global__ void number_cells(int* cells, int width, int height, int depth) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < width && y < height && z < depth)
        cells[(z * height + y) * width + x] += x + 100 * y + 10000 * z;
}

__global__ void move(Point* points, float3 by, Mode mode, Particle* particles) {
    points[threadIdx.x].y += by.y * (mode + 1);
    if (particles) particles[threadIdx.x].cell[1] = threadIdx.x;
}

__global__ void quads(float4* x) { x[threadIdx.x].w = 1; }

__global__ void weigh(float* out) {
    *out = weights[1][2] + favourite.charge;
    atomicAdd(&launches, 1);
}

__global__ void greet(int n) { printf("hello from thread %d of %d\n", threadIdx.x, n); }

template <class T, int N = 1>
__global__ void fill(T* x, T value) { x[threadIdx.x] = value * N + *first_weight + launches; }

namespace physics { __global__ void step(double* x) { *x += gravity.z; } }
__global__ void twice(float* x) { *x *= 2; }
__global__ void twice(int* x) { *x *= 2; }
"""

PARTICLE = np.dtype(
    [("tag", "i1"), ("mass", "f8"), ("cell", "i2", 3), ("charge", "f4")], align=True
)


def nvcc(folder, form, text, *options):
    """Builds for the GPU if there is one, and returns the file."""
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc")
    major, minor = gn.devices()[0].compute_capability if gn.devices() else (9, 0)
    source, built = folder / "kernel.cu", folder / f"kernel.{form}"
    source.write_text(text)
    options = options or [f"-arch=sm_{major}{minor}"]
    unsanitized = {**os.environ, "LD_PRELOAD": ""}
    command = ["nvcc", f"-{form}", *options, source, "-o", built]
    subprocess.run(command, check=True, env=unsanitized)
    return built
