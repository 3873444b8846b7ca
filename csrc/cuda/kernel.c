#include "cuda/kernel.h"

#include "cuda/compiler.h"

#include <stddef.h>
#include <stdlib.h>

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

gn_status gn_kernel_get(gn_gpu *gpu, const gn_kernel_spec *spec, const char *definition,
                        CUfunction *kernel) {
    const size_t bytes = offsetof(gn_kernel_spec, form) +
                         (size_t)(spec->inputs + spec->outputs) * sizeof *spec->form;
    gn_loaded_kernel **bucket =
        &gpu->kernels[gn_hash(GN_HASH_SEED, spec, bytes) % GN_KERNEL_BUCKETS];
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

gn_status gn_kernel_launch(const gn_gpu *gpu, CUfunction kernel, const gn_launch *launch,
                           CUstream stream) {
    enum {
        FIXED = 4
    };
    static const char empty_struct = 0;
    const void *parameters[FIXED + GN_MAX_INPUTS + GN_MAX_OUTPUTS] = {
        &launch->tiling, &launch->ending, &launch->positions,
        launch->map ? launch->map : &empty_struct};
    for (int i = 0; i < launch->operands; i++) {
        parameters[FIXED + i] = &launch->operand[i];
    }
    // Blocks loop over tiles, so any grid gives the same result.
    const int64_t max_blocks = gpu->call->options.max_blocks;
    const int64_t limit = max_blocks ? gn_min(max_blocks, INT32_MAX) : INT32_MAX;
    const unsigned blocks = (unsigned)gn_min(launch->tiling.tiles, limit);
    return gn_check(gn_driver.cuLaunchKernel(kernel, blocks, 1, 1, GN_BLOCK, 1, 1, 0, stream,
                                             (void **)parameters, NULL),
                    "launching a kernel");
}
