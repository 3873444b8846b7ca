#include "cuda/fourier.h"

#include "core/symbols.h"
#include "cuda/memory.h"
#include "cuda/tiles.h"
#include "portable/spectrum.h"

#include <stdio.h>
#include <stdlib.h>

// As in cufft.h, which building can do without.
static const int single_types[] = {
    [GN_BOTH_COMPLEX] = 0x29, [GN_FROM_REAL] = 0x2a, [GN_TO_REAL] = 0x2c};
enum {
    IN_DOUBLE = 0x40,
    FORWARD = -1,
    INVERSE = 1,
    ALLOCATION_FAILED = 2,
};

enum {
    KEPT_PLANS = 8
};

static struct {
    int (*create)(int *);
    int (*destroy)(int);
    int (*set_auto_allocation)(int, int);
    int (*make_plan)(int, int, int64_t *, int64_t *, int64_t, int64_t, int64_t *, int64_t, int64_t,
                     int, int64_t, size_t *);
    int (*set_stream)(int, CUstream);
    int (*set_work_area)(int, void *);
    int (*execute)(int, void *, void *, int);
} cufft;

typedef struct {
    gn_fourier_shape shape;
    int handle;
    size_t work_bytes;
} kept_plan;

typedef struct gn_fourier_plans {
    int count;
    kept_plan plan[KEPT_PLANS]; // the one that was used longest ago is first
} gn_fourier_plans;

bool gn_cuda_use_cufft(const char *path) {
    const gn_symbol wanted[] = {
        {"cufftCreate", (void *)&cufft.create},
        {"cufftDestroy", (void *)&cufft.destroy},
        {"cufftSetAutoAllocation", (void *)&cufft.set_auto_allocation},
        {"cufftMakePlanMany64", (void *)&cufft.make_plan},
        {"cufftSetStream", (void *)&cufft.set_stream},
        {"cufftSetWorkArea", (void *)&cufft.set_work_area},
        {"cufftXtExec", (void *)&cufft.execute},
    };
    return gn_load_symbols(path, wanted, sizeof wanted / sizeof *wanted);
}

static gn_status check(int code, const char *doing) {
    if (code == ALLOCATION_FAILED) {
        return gn_check(CUDA_ERROR_OUT_OF_MEMORY, doing);
    }
    return code ? gn_fail(GN_ERROR_CUDA, "cuFFT failed with code %d while %s", code, doing) : NULL;
}

void gn_release_fourier_plans(gn_gpu *gpu) {
    for (int i = 0; gpu->fourier_plans && i < gpu->fourier_plans->count; i++) {
        cufft.destroy(gpu->fourier_plans->plan[i].handle);
    }
    free(gpu->fourier_plans);
    gpu->fourier_plans = NULL;
}

// Its work area is our workspace, which memory_limit counts and other calls can use.
static gn_status make_plan(const gn_gpu *gpu, kept_plan *plan) {
    gn_fourier_shape shape = plan->shape;
    const int type = single_types[shape.kind] | (shape.is_single ? 0 : IN_DOUBLE);
    int code = cufft.create(&plan->handle);
    if (!code) {
        code = cufft.set_auto_allocation(plan->handle, 0);
        code = code ? code
                    : cufft.make_plan(plan->handle, shape.axes, shape.length, NULL, 1, 0, NULL, 1,
                                      0, type, shape.batch, &plan->work_bytes);
        code = code ? code : cufft.set_stream(plan->handle, gpu->stream);
        if (code) {
            cufft.destroy(plan->handle);
        }
    }
    return check(code, "planning a Fourier transform");
}

static kept_plan take_out(gn_fourier_plans *kept, int number) {
    const kept_plan taken = kept->plan[number];
    kept->count--;
    memmove(&kept->plan[number], &kept->plan[number + 1],
            (size_t)(kept->count - number) * sizeof taken);
    return taken;
}

static gn_status find_plan(gn_gpu *gpu, kept_plan *plan) {
    gn_fourier_plans *kept = gpu->fourier_plans =
        gpu->fourier_plans ? gpu->fourier_plans : calloc(1, sizeof *kept);
    if (!kept) {
        return gn_out_of_host_memory();
    }
    for (int i = 0; i < kept->count; i++) {
        if (memcmp(&kept->plan[i].shape, &plan->shape, sizeof plan->shape) == 0) {
            *plan = take_out(kept, i);
            kept->plan[kept->count++] = *plan;
            return NULL;
        }
    }
    if (kept->count == KEPT_PLANS) {
        gn_status status = gn_gpu_drain(gpu);
        if (status) {
            return status;
        }
        cufft.destroy(take_out(kept, 0).handle);
    }
    gn_status status = make_plan(gpu, plan);
    if (!status) {
        kept->plan[kept->count++] = *plan;
    }
    return status;
}

// cuFFT overwrites the input of a transform to real numbers, and so is given a copy.
static gn_status copy_spectrum(gn_call *call, const gn_fourier_job *job, gn_workspace *copy) {
    const gn_fourier_shape *shape = &job->shape;
    const int64_t *last = shape->length + shape->axes - 1;
    gn_spectrum spectrum = {.from = job->input,
                            .length = *last,
                            .rows = shape->axes > 1 ? last[-1] : 1,
                            .planes = shape->axes > 2 ? last[-2] : 1};
    spectrum.count = shape->batch * spectrum.planes * spectrum.rows * (*last / 2 + 1);
    const int64_t bytes = spectrum.count * (shape->is_single ? 8 : 16);
    gn_status status = gn_workspace_take(gn_gpu_at(call->device), bytes, copy);
    spectrum.to = copy->address;
    gn_cuda_map map = {
        .header = "map/spectrum.cuh", .parameters = &spectrum, .parameter_bytes = sizeof spectrum};
    (void)snprintf(map.type, sizeof map.type, "Spectrum<%s>",
                   shape->is_single ? "float" : "double");
    return status ? status
                  : gn_cuda_run_tiles(call, &map, gn_ceil_div(spectrum.count, GN_BLOCK), 0);
}

gn_status gn_cuda_fourier(gn_call *call, const gn_plan *unused, const void *arguments) {
    (void)unused;
    const gn_fourier_job *job = arguments;
    gn_gpu *gpu = gn_gpu_at(call->device);
    kept_plan plan = {.shape = job->shape};
    gn_workspace work = {NULL, 0};
    gn_status status = find_plan(gpu, &plan);
    if (!status && plan.work_bytes) {
        status = gn_workspace_take(gpu, (int64_t)plan.work_bytes, &work);
    }
    gn_workspace copy = {NULL, 0};
    if (!status && job->input && job->shape.kind == GN_TO_REAL) {
        status = copy_spectrum(call, job, &copy);
    }
    if (!status && job->input) {
        gpu->stream_busy = true;
        int code = work.address ? cufft.set_work_area(plan.handle, work.address) : 0;
        code = code ? code
                    : cufft.execute(plan.handle, copy.address ? copy.address : job->input,
                                    job->output, job->is_inverse ? INVERSE : FORWARD);
        status = check(code, "running a Fourier transform");
    }
    gn_workspace_release(gpu, &copy);
    gn_workspace_release(gpu, &work);
    return status;
}
