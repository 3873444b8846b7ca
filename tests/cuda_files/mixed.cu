// A file that loads, though much of it cannot be emulated.
#include <cuda_runtime.h>
#include <curand_kernel.h>
#include <mma.h>
#include <vector>

__constant__ float gain;
__device__ curandState states[4];

template <class T>
__device__ T fetch(cudaTextureObject_t texture) {
    if constexpr (sizeof(T) == 4) {
        return tex1Dfetch<T>(texture, 0);
    }
    return 31;
}

__global__ void textured(float *o, cudaTextureObject_t texture) { *o = fetch<float>(texture); }

__global__ void seeded(curandState *state) { curand_init(1, 0, 0, state); }

__global__ void product(const half *a) {
    nvcuda::wmma::fragment<nvcuda::wmma::matrix_a, 16, 16, 16, half, nvcuda::wmma::row_major> tile;
    nvcuda::wmma::load_matrix_sync(tile, a, 16);
}

__global__ void buggy(float *o) { float unset; *o = unset; }

struct Table {
    cudaTextureObject_t texture;
    int last;
    __device__ Table(int last) : texture{0}, last(last) {}
    __device__ float operator()(int i) const { return tex1Dfetch<float>(texture, i); }
    __device__ bool operator<(int i) const { return last < i; }
};

__global__ void beside(float *o, bool uses_texture) {
    const Table table(31);
    o[threadIdx.x] = uses_texture ? table(0) : table.last - threadIdx.x + gain + (table < 0);
}

void set(float value) {
    std::vector<float> host(1, value);
    cudaMemcpyToSymbol(gain, host.data(), 4);
    beside << <1, 32 >> > (nullptr, false);
}
