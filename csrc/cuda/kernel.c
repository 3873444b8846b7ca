#include "cuda/kernel.h"

#include "cuda/compiler.h"

#include <stddef.h>
#include <stdlib.h>

static const double unsliced_seconds = 2e-3; // as many as 32 launches may be in flight
static const double slice_seconds = 30e-3;
static const double most_growth = 256;

typedef struct gn_loaded_kernel {
    gn_kernel_spec spec;
    CUfunction function;
    struct gn_loaded_kernel *next;
} gn_loaded_kernel;

void gn_spec_set_map(gn_kernel_spec *spec, const gn_cuda_map *map) {
    spec->map_header = map->header;
    spec->min_blocks = map->min_blocks;
    memcpy(spec->map_type, map->type, strlen(map->type));
}

// Modules stay loaded until the process ends.
static gn_status load(gn_gpu *gpu, const gn_kernel_spec *spec, const char *definition,
                      CUfunction *function) {
    char *source = gn_kernel_source(spec, definition);
    if (!source) {
        return gn_out_of_host_memory();
    }
    gn_image image = {NULL, 0};
    gn_status status = gn_compile_built_in(source, &gpu->info, &image);
    if (!status) {
        CUmodule module = NULL;
        CUresult code = gn_driver.cuModuleLoadData(&module, image.data);
        code = code ? code : gn_driver.cuModuleGetFunction(function, module, "gpunum_kernel");
        status = gn_check(code, "loading a kernel");
    }
    free(image.data);
    free(source);
    return status;
}

// Every launch looks its kernel up, and gn_hash takes a byte at a time.
static uint32_t bucket_of(const gn_kernel_spec *spec, size_t bytes) {
    uint32_t hash = 0;
    for (size_t at = 0; at < bytes; at += sizeof hash) {
        uint32_t word = 0;
        memcpy(&word, (const char *)spec + at, sizeof word);
        hash = hash * 33 + word;
    }
    return hash % GN_KERNEL_BUCKETS;
}

gn_status gn_kernel_get(gn_gpu *gpu, const gn_kernel_spec *spec, const char *definition,
                        CUfunction *kernel) {
    const size_t bytes = offsetof(gn_kernel_spec, form) +
                         (size_t)(spec->inputs + spec->outputs) * sizeof *spec->form;
    gn_loaded_kernel **bucket = &gpu->kernels[bucket_of(spec, bytes)];
    for (const gn_loaded_kernel *known = *bucket; known; known = known->next) {
        if (memcmp(&known->spec, spec, bytes) == 0) {
            *kernel = known->function;
            return NULL;
        }
    }
    gn_loaded_kernel *added = malloc(sizeof *added);
    if (!added) {
        return gn_out_of_host_memory();
    }
    const double since = gn_clock(gpu->call);
    gn_status status = load(gpu, spec, definition, kernel);
    gn_charge(gpu->call, GN_STAGE_COMPILE, since);
    if (status) {
        free(added);
        return status;
    }
    *added = (gn_loaded_kernel){*spec, *kernel, *bucket};
    *bucket = added;
    return NULL;
}

static gn_status launch_tiles(const gn_gpu *gpu, CUfunction kernel, const gn_launch *launch,
                              const gn_tiling *tiling, CUstream stream) {
    enum {
        FIXED = 4
    };
    static const char empty_struct = 0;
    const void *parameters[FIXED + GN_MAX_INPUTS + GN_MAX_OUTPUTS] = {
        tiling, &launch->ending, &launch->positions, launch->map ? launch->map : &empty_struct};
    for (int i = 0; i < launch->operands; i++) {
        parameters[FIXED + i] = &launch->operand[i];
    }
    gn_status status = gn_check_watch(gpu->call->watch);
    if (status) {
        return status;
    }
    // Blocks loop over tiles, so any grid gives the same result.
    const int64_t max_blocks = gpu->call->options.max_blocks;
    const int64_t limit = max_blocks ? gn_min(max_blocks, INT32_MAX) : INT32_MAX;
    const unsigned blocks = (unsigned)gn_min(tiling->tiles - tiling->first_tile, limit);
    return gn_check(gn_driver.cuLaunchKernel(kernel, blocks, 1, 1, GN_BLOCK, 1, 1,
                                             launch->shared_bytes, stream, (void **)parameters,
                                             NULL),
                    "launching a kernel");
}

// The estimate can be far off, so each slice is sized by the time that the one before it took.
static gn_status launch_slices(const gn_gpu *gpu, CUfunction kernel, const gn_launch *launch,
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
        gn_advance(gpu->call->watch, (int64_t)(share * (double)launch->elements));
        const double growth = fmin(slice_seconds / (gn_now() - since), most_growth);
        size = gn_max((int64_t)((double)size * growth), fewest);
    }
    return status;
}

gn_status gn_kernel_launch(const gn_gpu *gpu, CUfunction kernel, const gn_launch *launch,
                           CUstream stream) {
    gn_watch *watch = gpu->call->watch;
    if (!launch->stops_itself && gn_expected_seconds(watch, launch->elements) > unsliced_seconds) {
        return launch_slices(gpu, kernel, launch, stream);
    }
    gn_advance(watch, launch->elements);
    return launch_tiles(gpu, kernel, launch, &launch->tiling, stream);
}
