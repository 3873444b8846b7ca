#include "cuda/geometry.h"

#include "cuda/gpu.h"

#include <inttypes.h>

// These are the same on every GPU that CUDA 12 supports.
static const int64_t block_limit[GN_DIMENSIONS] = {GN_MOST_BLOCK_THREADS, GN_MOST_BLOCK_THREADS,
                                                   64};
static const int64_t grid_limit[GN_DIMENSIONS] = {INT32_MAX, 65535, 65535};

int gn_block_size_at(const gn_function *function, int index) {
    if (GN_WARP << index <= function->most_threads) {
        return GN_WARP << index;
    }
    return index == 0 ? function->most_threads : 0;
}

// The emulator allows what an H100 does.
static int shared_limit(const gn_function *function) {
    return function->device == GN_CPU ? 227 << 10
                                      : gn_cuda_gpu_info(function->device)->shared_per_block;
}

static int64_t dynamic_shared_limit(const gn_function *function) {
    return shared_limit(function) - function->shared_bytes;
}

gn_status gn_choose_block_size(gn_function *function, const int64_t shared[GN_BLOCK_SIZES]) {
    // Among equals: 256 is what most kernels are written for, and smaller blocks leave shorter
    // tails.
    static const int preferred[GN_BLOCK_SIZES] = {3, 2, 4, 1, 5, 0};
    if (function->block_size &&
        memcmp(shared, function->chosen_for, sizeof function->chosen_for) == 0) {
        return NULL;
    }
    gn_status status = gn_gpu_enter(gn_gpu_at(function->device));
    if (status) {
        return status;
    }
    int best_size = gn_block_size_at(function, 0); // if none fits, its launch will say why
    int best_threads = 0;
    CUresult code = CUDA_SUCCESS;
    for (int i = 0; !code && i < GN_BLOCK_SIZES; i++) {
        const int size = gn_block_size_at(function, preferred[i]);
        const int64_t bytes = shared[preferred[i]];
        int blocks = 0;
        if (size > 0 && bytes <= dynamic_shared_limit(function)) {
            code = gn_driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function->handle,
                                                                         size, (size_t)bytes);
        }
        if (blocks * size > best_threads) {
            best_size = size;
            best_threads = blocks * size;
        }
    }
    gn_gpu_leave();
    function->block_size = code ? 0 : best_size;
    memcpy(function->chosen_for, shared, sizeof function->chosen_for);
    return gn_check(code, "choosing a block size");
}

// Doubles one side until it covers `wanted`, at the cost of the threads that are left over.
static void widen(int64_t *block, int axis, int64_t wanted, int64_t *left) {
    while (block[axis] < gn_min(wanted, block_limit[axis]) && *left % 2 == 0) {
        block[axis] *= 2;
        *left /= 2;
    }
}

void gn_shape_block(int size, const int64_t threads[GN_DIMENSIONS], gn_geometry *geometry) {
    int64_t *block = geometry->block;
    int64_t left = size;
    for (int axis = 0; axis < GN_DIMENSIONS; axis++) {
        block[axis] = 1;
        widen(block, axis, (threads[axis] - 1) / grid_limit[axis] + 1, &left);
    }
    widen(block, 0, gn_min(threads[0], GN_WARP), &left); // so that a warp reads along a row
    widen(block, 1, threads[1], &left);
    widen(block, 2, threads[2], &left);
    block[0] *= left;
}

gn_status gn_check_geometry(const gn_function *function, const char *name,
                            const gn_geometry *geometry) {
    for (int axis = 0; axis < GN_DIMENSIONS; axis++) {
        if (geometry->block[axis] > block_limit[axis]) {
            return gn_fail(GN_ERROR_VALUE,
                           "%s: the block has %" PRId64 " threads in %c, and the GPU's limit is "
                           "%" PRId64 ". Use more blocks, or pass threads= alone.",
                           name, geometry->block[axis], "xyz"[axis], block_limit[axis]);
        }
        if (geometry->grid[axis] > grid_limit[axis]) {
            return gn_fail(GN_ERROR_VALUE,
                           "%s: the grid has %" PRId64 " blocks in %c, and the GPU's limit is "
                           "%" PRId64 ". Let each thread loop over several elements.",
                           name, geometry->grid[axis], "xyz"[axis], grid_limit[axis]);
        }
    }
    if (gn_block_threads(geometry) > function->most_threads) {
        return gn_fail(GN_ERROR_VALUE,
                       "%s: the block has %" PRId64 " threads, and the limit is %d%s. Use more "
                       "blocks, or pass threads= alone.",
                       name, gn_block_threads(geometry), function->most_threads,
                       function->most_threads < GN_MOST_BLOCK_THREADS
                           ? ", from the kernel's registers or its __launch_bounds__"
                           : "");
    }
    if (geometry->shared > dynamic_shared_limit(function)) {
        return gn_fail(GN_ERROR_VALUE,
                       "%s: the launch asks for %" PRId64 " bytes of shared memory beside the "
                       "kernel's own %d, and the GPU's limit for a block is %d.",
                       name, geometry->shared, function->shared_bytes, shared_limit(function));
    }
    return NULL;
}
