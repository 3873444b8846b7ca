// Kernels in the styles that people write, for test_module_textbook.py.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_fp16.h>
#include <stdio.h>

namespace cg = cooperative_groups;

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
constexpr unsigned ALL = 0xffffffff;
constexpr int TILE = 16;

__constant__ float weights[3] = {1, 2, 1};
__device__ unsigned calls;

extern "C" __global__ void axpy(float a, const float *x, float *y, int n) {
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) {
        y[i] += a * x[i];
    }
}

__global__ void product(const float *a, const float *b, float *c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) {
            sum += left[y][k] * right[k][x];
        }
        __syncthreads();
    }
    c[row * n + column] = sum;
}

template <class T>
__global__ void scan(T *x) {
    extern __shared__ __align__(8) unsigned char memory[];
    T *sums = reinterpret_cast<T *>(memory);
    sums[threadIdx.x] = x[INDEX];
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        const T earlier = threadIdx.x >= step ? sums[threadIdx.x - step] : 0;
        __syncthreads();
        sums[threadIdx.x] += earlier;
    }
    x[INDEX] = sums[threadIdx.x];
}

extern __shared__ int bins[];

__global__ void histogram(const unsigned char *x, int *counts) {
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[x[INDEX]], 1);
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

__global__ void transpose(const int *in, int *out, int rows, int columns) {
    __shared__ int tile[TILE][TILE + 1];
    const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    tile[threadIdx.y][threadIdx.x] = in[(top + threadIdx.y) * columns + left + threadIdx.x];
    __syncthreads();
    out[(left + threadIdx.y) * rows + top + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void stencil(const double *u, double *out, int n) {
    const dim3 block = blockDim;
    const int x = INDEX, y = blockIdx.y * block.y + threadIdx.y, z = blockIdx.z * block.z + threadIdx.z;
    if (min(x, min(y, z)) > 0 && max(x, max(y, z)) < n - 1) {
        const int i = (z * n + y) * n + x;
        out[i] = u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n];
    }
}

// Its last steps count on a warp's lanes going in step.
__global__ void tree_sum(const int *x, int *sums) {
    __shared__ int partial[128];
    const int own = threadIdx.x;
    partial[own] = x[INDEX];
    __syncthreads();
    if (own < 64) {
        partial[own] += partial[own + 64];
    }
    __syncthreads();
    if (own < 32) {
        volatile int *last = partial;
        for (int step = 32; step > 0; step /= 2) {
            last[own] += last[own + step];
        }
    }
    if (own == 0) {
        sums[blockIdx.x] = partial[0];
    }
}

__global__ void shuffled_sum(const double *x, double *total) {
    double sum = x[INDEX];
    for (int step = warpSize / 2; step > 0; step /= 2) {
        sum += __shfl_down_sync(ALL, sum, step);
    }
    if (threadIdx.x % warpSize == 0) {
        atomicAdd(total, sum);
    }
}

__global__ void warp_scan(int *x) {
    int sum = x[INDEX];
    for (int step = 1; step < 8; step *= 2) {
        const int earlier = __shfl_up_sync(ALL, sum, step, 8);
        sum += threadIdx.x % 8 >= step ? earlier : 0;
    }
    x[INDEX] = sum;
}

__global__ void pull(const float4 *bodies, float3 *pulls, int n) {
    const float4 own = bodies[INDEX];
    float3 sum = make_float3(0, 0, 0);
    for (int j = 0; j < n; j++) {
        const float3 d = {bodies[j].x - own.x, bodies[j].y - own.y, bodies[j].z - own.z};
        const float inverse = rsqrtf(d.x * d.x + d.y * d.y + d.z * d.z + 1);
        const float size = bodies[j].w * inverse * inverse * inverse;
        sum = make_float3(sum.x + size * d.x, sum.y + size * d.y, sum.z + size * d.z);
    }
    pulls[INDEX] = sum;
}

// Each warp packs its odd numbers to the front.
__global__ void pack_odd(const int *x, int *out) {
    const unsigned lane = threadIdx.x % 32;
    const unsigned odd = __ballot_sync(ALL, x[INDEX] % 2);
    if (odd >> lane & 1) {
        __syncwarp(odd);
        out[INDEX - lane + __popc(odd & ((1U << lane) - 1))] = x[INDEX];
    }
}

__global__ void votes(const int *x, int4 *out) {
    const int own = x[INDEX];
    out[INDEX] = make_int4(__any_sync(ALL, own == 0), __popc(__match_any_sync(ALL, own)),
                           __syncthreads_count(own > 50), __shfl_xor_sync(ALL, own, 5));
}

__global__ void bitonic_sort(int *x) {
    __shared__ int keys[128];
    const unsigned own = threadIdx.x;
    keys[own] = x[INDEX];
    for (unsigned run = 2; run <= blockDim.x; run *= 2) {
        for (unsigned step = run / 2; step > 0; step /= 2) {
            __syncthreads();
            const int a = keys[own], b = keys[own ^ step];
            __syncthreads();
            keys[own] = ((own & run) == 0) == ((own & step) == 0) ? min(a, b) : max(a, b);
        }
    }
    x[INDEX] = keys[own];
}

__global__ void atomics(const int *x, int *integers, float *largest) {
    const int own = x[INDEX];
    atomicMin(&integers[0], own);
    atomicMax(&integers[1], own);
    atomicXor(&integers[2], own);
    atomicSub(&integers[3], own);
    int *bits = reinterpret_cast<int *>(largest);
    for (int seen = 0; __int_as_float(seen) < own;) {
        seen = atomicCAS(bits, seen, __float_as_int(static_cast<float>(own)));
    }
}

__global__ void smooth(const float *x, float *out) {
    out[INDEX] = weights[0] * x[INDEX] + weights[1] * x[INDEX + 1] + weights[2] * x[INDEX + 2];
    atomicAdd(&calls, 1);
}

__global__ void halves(const half2 *x, half *out) {
    const half2 squares = __hmul2(x[INDEX], x[INDEX]);
    out[INDEX] = __hfma(__low2half(squares), __float2half(2), __high2half(squares)) + half(1);
}

__global__ void functions(const float *in, double *out) {
    const float x = in[INDEX];
    float sine, cosine;
    sincosf(x, &sine, &cosine);
    const double values[] = {sine, cosine, __expf(x), erfinvf(x), normcdf(1.0 * x), sinpif(3 * x),
                             cospi(3.0 * x), pow(x, 1.5f), __saturatef(2 * x), rcbrtf(x)};
    memcpy(out + 10 * INDEX, values, sizeof values);
}

__global__ void bits(const unsigned *in, uint4 *out) {
    const unsigned x = in[INDEX];
    out[INDEX] = make_uint4(__brev(x), __clz(x), __umulhi(x, x), __byte_perm(x, 0, 0x0123));
}

__device__ int sum_of(cg::thread_block_tile<16> tile, int x) {
    return cg::reduce(tile, x, cg::plus<int>());
}

__global__ void groups(const int *x, int *out) {
    __shared__ int sums[8];
    const cg::thread_block block = cg::this_thread_block();
    const auto tile = cg::tiled_partition<16>(block);
    const int sum = sum_of(tile, x[cg::this_grid().thread_rank()]);
    if (tile.thread_rank() == 0) {
        sums[tile.meta_group_rank()] = sum;
    }
    block.sync();
    if (block.thread_rank() < tile.meta_group_size()) {
        out[block.group_index().x * 8 + block.thread_rank()] = sums[block.thread_rank()];
    }
}

struct Line {
    short offset;
    double slope;
};

namespace shapes {
__global__ void along(Line line, double *out) {
    out[INDEX] = line.offset + line.slope * INDEX;
}

__global__ void along(int step, int *out) {
    out[INDEX] = step * INDEX;
}
} // namespace shapes

// The last block to finish adds up what all have left.
__global__ void last_block(volatile int *partial, unsigned *finished, int *total) {
    partial[blockIdx.x] = blockIdx.x;
    __threadfence();
    if (atomicInc(finished, gridDim.x) == gridDim.x - 1) {
        for (unsigned i = 0; i < gridDim.x; i++) {
            *total += partial[i];
        }
    }
}

__global__ void greet(float x) {
    if (INDEX == 70) {
        printf("%.1f from block %u\n", x, blockIdx.x);
    }
}

// Each thread that has an odd number takes a place, with one atomic for its warp.
__global__ void keep_odd(const int *x, int *count, int4 *out) {
    const int own = x[INDEX];
    if (own % 2) {
        const cg::coalesced_group active = cg::coalesced_threads();
        const int first = active.thread_rank() == 0 ? atomicAdd_system(count, active.size()) : 0;
        out[active.shfl(first, 0) + active.thread_rank()].x = own;
    }
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const auto alike = cg::binary_partition(warp, own % 2 != 0);
    out[INDEX].y = cg::reduce(alike, own, cg::plus<int>());
    out[INDEX].z = cg::exclusive_scan(warp, own);
    out[INDEX].w = warp.shfl_xor(make_int4(0, 0, 0, own), 1).w;
}

__global__ void roundings(const float *in, double *out) {
    const float x = in[INDEX];
    const double values[] = {__fdiv_rd(1, x), __fdiv_ru(1, x), 1.0 * __float2ll_rd(-9 * x),
                             1.0 * __double2uint_rz(-1e30 * x), 1.0 * umin(-1, 100 * x)};
    memcpy(out + 5 * INDEX, values, sizeof values);
}
