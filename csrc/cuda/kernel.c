#include "cuda/kernel.h"

#include "cuda/batch.h"

#include <stddef.h>
#include <stdlib.h>

enum {
    MOST_LOADED = 1024, // each takes about 80 KB
};

// The kernels that are being compiled.
typedef struct gn_wanted {
    int count;
    gn_kernel *kernel[GN_MOST_IN_BATCH];
    gn_batch *batch; // with their sources; NULL while there are none
} gn_wanted;

void gn_spec_set_map(gn_kernel_spec *spec, const gn_cuda_map *map) {
    spec->map_header = map->header;
    spec->map_bytes = map->parameter_bytes;
    spec->min_blocks = map->min_blocks;
    memcpy(spec->map_type, map->type, strlen(map->type));
}

// Of the parameter with that number. The map's leaves out the byte of an empty struct.
static int parameter_bytes(const gn_kernel_spec *spec, int number) {
    const int fixed[GN_FIXED_PARAMETERS] = {sizeof(gn_tiling), sizeof(gn_ending),
                                            gn_walk_bytes(spec->position_rank), spec->map_bytes};
    return number < GN_FIXED_PARAMETERS ? fixed[number]
                                        : gn_form_bytes(&spec->form[number - GN_FIXED_PARAMETERS]);
}

void gn_pack_parameters(const gn_kernel *kernel, const void *const *parameters, char *block) {
    for (int i = 0; i < gn_parameter_count(&kernel->spec); i++) {
        memcpy(block + kernel->offset[i], parameters[i], (size_t)parameter_bytes(&kernel->spec, i));
    }
}

static size_t spec_bytes(const gn_kernel_spec *spec) {
    return offsetof(gn_kernel_spec, form) +
           (size_t)(spec->inputs + spec->outputs) * sizeof *spec->form;
}

// Every launch looks its kernel up, and gn_hash takes a byte at a time.
static gn_kernel **bucket_of(gn_gpu *gpu, const gn_kernel_spec *spec) {
    const size_t bytes = spec_bytes(spec);
    uint32_t hash = 0;
    for (size_t at = 0; at < bytes; at += sizeof hash) {
        uint32_t word = 0;
        memcpy(&word, (const char *)spec + at, sizeof word);
        hash = hash * 33 + word;
    }
    return &gpu->kernels[hash % GN_KERNEL_BUCKETS];
}

static gn_kernel *find_loaded(gn_gpu *gpu, const gn_kernel_spec *spec) {
    gn_kernel *known = *bucket_of(gpu, spec);
    while (known && memcmp(&known->spec, spec, spec_bytes(spec)) != 0) {
        known = known->next;
    }
    if (known) {
        known->last_use = ++gpu->kernel_uses;
    }
    return known;
}

// False if memory is short.
static bool want(gn_gpu *gpu, const gn_kernel_spec *spec, const char *definition) {
    gn_wanted *wanted = gpu->missing = gpu->missing ? gpu->missing : calloc(1, sizeof *wanted);
    if (!wanted) {
        return false;
    }
    bool is_listed = wanted->count == GN_MOST_IN_BATCH; // the rest wait for the next rehearsal
    for (int i = 0; i < wanted->count && !is_listed; i++) {
        is_listed = memcmp(&wanted->kernel[i]->spec, spec, spec_bytes(spec)) == 0;
    }
    gn_kernel *kernel = is_listed ? NULL : calloc(1, sizeof *kernel);
    if (!kernel) {
        return is_listed;
    }
    kernel->spec = *spec;
    for (int i = 0; i < gn_parameter_count(spec); i++) {
        kernel->offset[i] = kernel->parameter_bytes;
        kernel->parameter_bytes += (int)gn_max(parameter_bytes(spec, i), sizeof(int64_t));
    }
    kernel->in_memory = kernel->parameter_bytes > gn_most_parameter_bytes(&gpu->info);
    char *source =
        gn_kernel_source(spec, definition, kernel->in_memory ? kernel->parameter_bytes : 0);
    wanted->batch = wanted->batch || !source ? wanted->batch : gn_batch_new(&gpu->info);
    if (!source || !wanted->batch) {
        free(source);
        free(kernel);
        return false;
    }
    wanted->kernel[wanted->count++] = kernel;
    gn_batch_add(wanted->batch, source, gpu->call->options.cpu_threads);
    return true;
}

static gn_status load(gn_gpu *gpu, gn_kernel *kernel, const gn_image *image) {
    CUresult code = gn_driver.cuModuleLoadData(&kernel->module, image->data);
    if (!code) {
        code = gn_driver.cuModuleGetFunction(&kernel->function, kernel->module, "gpunum_kernel");
        if (code) {
            gn_driver.cuModuleUnload(kernel->module);
        }
    }
    if (!code) {
        gn_kernel **bucket = bucket_of(gpu, &kernel->spec);
        kernel->next = *bucket;
        kernel->last_use = ++gpu->kernel_uses;
        *bucket = kernel;
        gpu->kernel_count++;
    }
    return gn_check(code, "loading a kernel");
}

static gn_status wait_and_load(gn_gpu *gpu) {
    gn_wanted *wanted = gpu->missing;
    gn_image images[GN_MOST_IN_BATCH] = {{NULL, 0}};
    gn_status status = gn_batch_finish(wanted->batch, gpu->call->token, images);
    for (int i = 0; i < wanted->count; i++) {
        status = status ? status : load(gpu, wanted->kernel[i], &images[i]);
        if (status) {
            free(wanted->kernel[i]);
        }
        free(images[i].data);
    }
    wanted->count = 0;
    wanted->batch = NULL;
    return status;
}

int gn_cuda_foresee(gn_call *call) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    const gn_options options = call->options;
    const int maps_run = gpu->maps_run;
    gpu->rehearses = true;
    call->rehearse(call->rehearsal);
    gpu->rehearses = false;
    gpu->maps_run = maps_run;
    call->options = options;
    return gpu->missing ? gpu->missing->count : 0;
}

gn_status gn_kernel_get(gn_gpu *gpu, const gn_kernel_spec *spec, const char *definition,
                        gn_kernel **kernel) {
    gn_status status = NULL;
    // It takes a second turn only if the list was full.
    while (!status && !(*kernel = find_loaded(gpu, spec))) {
        if (!want(gpu, spec, definition)) {
            return gn_out_of_host_memory();
        }
        if (gpu->rehearses) {
            return NULL;
        }
        const double since = gn_clock(gpu->call);
        if (gpu->call->rehearse) {
            gn_cuda_foresee(gpu->call);
        }
        status = wait_and_load(gpu);
        gn_charge(gpu->call, GN_STAGE_COMPILE, since);
    }
    return status;
}

// The pointer to it, in its bucket.
static gn_kernel **least_recently_used(gn_gpu *gpu) {
    gn_kernel **oldest = NULL;
    for (int i = 0; i < GN_KERNEL_BUCKETS; i++) {
        for (gn_kernel **link = &gpu->kernels[i]; *link; link = &(*link)->next) {
            oldest = !oldest || (*link)->last_use < (*oldest)->last_use ? link : oldest;
        }
    }
    return oldest;
}

bool gn_has_too_many_kernels(const gn_gpu *gpu) {
    return gpu->kernel_count > MOST_LOADED;
}

void gn_kernels_trim(gn_gpu *gpu) {
    for (; gn_has_too_many_kernels(gpu); gpu->kernel_count--) {
        gn_kernel **link = least_recently_used(gpu);
        gn_kernel *oldest = *link;
        *link = oldest->next;
        gn_driver.cuModuleUnload(oldest->module);
        free(oldest);
        gpu->epoch++;
    }
}
