#include "cuda/kernel_launch.h"

#include "cuda/graph.h"
#include "cuda/replay.h"

#include <stdlib.h>

static const double unsliced_seconds = 2e-3; // as many as 32 launches may be in flight
static const double slice_seconds = 30e-3;
static const double most_growth = 256;

// The driver has read pageable memory when a copy from it returns.
static CUresult start_with_block(gn_gpu *gpu, const gn_kernel *kernel, unsigned blocks,
                                 int shared_bytes, CUstream stream, const void **parameters) {
    char *block = calloc(1, (size_t)kernel->parameter_bytes);
    if (!block) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    gn_pack_parameters(kernel, parameters, block);
    if (gpu->building) {
        gpu->building = NULL;
    }
    CUdeviceptr copy = 0;
    CUresult code =
        gn_driver.cuMemAllocFromPoolAsync(&copy, kernel->parameter_bytes, gpu->pool, stream);
    if (!code) {
        code = gn_driver.cuMemcpyHtoDAsync(copy, block, kernel->parameter_bytes, stream);
        code = code ? code
                    : gn_start_kernel(gpu, kernel, blocks, shared_bytes, stream,
                                      (const void *[]){&copy});
        gn_driver.cuMemFreeAsync(copy, stream);
    }
    free(block);
    return code;
}

static gn_status launch_tiles(gn_gpu *gpu, gn_kernel *kernel, const gn_launch *launch,
                              const gn_tiling *tiling, CUstream stream) {
    static const char empty_struct = 0;
    const void *parameters[GN_MAX_PARAMETERS] = {tiling, &launch->ending, &launch->positions,
                                                 launch->map ? launch->map : &empty_struct};
    for (int i = 0; i < launch->operands; i++) {
        parameters[GN_FIXED_PARAMETERS + i] = &launch->operand[i];
    }
    gn_status status = gn_check_cancelled(gpu->call->token);
    if (status) {
        return status;
    }
    // Blocks loop over tiles, so any grid gives the same result.
    const int64_t max_blocks = gpu->call->options.max_blocks;
    const int64_t own = launch->most_blocks ? launch->most_blocks : INT32_MAX;
    const int64_t limit = max_blocks ? gn_min(max_blocks, own) : own;
    const unsigned blocks = (unsigned)gn_min(tiling->tiles - tiling->first_tile, limit);
    gn_replay_add(gpu, kernel, blocks, launch->shared_bytes, parameters);
    const CUresult code =
        kernel->in_memory
            ? start_with_block(gpu, kernel, blocks, launch->shared_bytes, stream, parameters)
            : gn_start_kernel(gpu, kernel, blocks, launch->shared_bytes, stream, parameters);
    return gn_check(code, "launching a kernel");
}

// The estimate can be far off, so each slice is sized by the time that the one before it took.
static gn_status launch_slices(gn_gpu *gpu, gn_kernel *kernel, const gn_launch *launch,
                               CUstream stream) {
    const int64_t tiles = launch->tiling.tiles;
    const int64_t max_blocks = gpu->call->options.max_blocks;
    const int64_t fewest =
        gn_min(gpu->info.figures.multiprocessors, max_blocks ? max_blocks : INT64_MAX);
    gn_tiling slice = launch->tiling;
    gn_status status = NULL;
    for (int64_t size = fewest; !status && slice.first_tile < tiles;
         slice.first_tile = slice.tiles) {
        const double since = gn_now();
        slice.tiles = gn_min(slice.first_tile + size, tiles);
        status = launch_tiles(gpu, kernel, launch, &slice, stream);
        status =
            status ? status : gn_check(gn_driver.cuStreamSynchronize(stream), "running a kernel");
        const double share = (double)(slice.tiles - slice.first_tile) / (double)tiles;
        gn_advance(gpu->call->token, (int64_t)(share * (double)launch->elements));
        const double growth = fmin(slice_seconds / (gn_now() - since), most_growth);
        size = gn_max((int64_t)((double)size * growth), fewest);
    }
    return status;
}

gn_status gn_kernel_launch(gn_gpu *gpu, gn_kernel *kernel, const gn_launch *launch,
                           CUstream stream) {
    gn_cancel_token *token = gpu->call->token;
    const double seconds =
        launch->seconds > 0 ? launch->seconds : gn_expected_seconds(token, launch->elements);
    if (!launch->stops_itself && seconds > unsliced_seconds) {
        return launch_slices(gpu, kernel, launch, stream);
    }
    gn_advance(token, launch->elements);
    return launch_tiles(gpu, kernel, launch, &launch->tiling, stream);
}
