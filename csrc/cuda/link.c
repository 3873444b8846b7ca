// Measures the link to a GPU, whose speed the driver does not report.
#include "cuda/memory.h"

enum {
    ROUNDS = 3,
    COPIES = 8
};

typedef struct {
    double *up;
    double *down;
} link_rates;

static CUresult fastest_rate(gn_gpu *gpu, char *mirror, bool up, double *rate) {
    const gn_call timed = {.profiling = true};
    char *pinned = gpu->conveyor[0].pinned[0];
    CUresult code = CUDA_SUCCESS;
    *rate = 0;
    for (int round = 0; !code && round < ROUNDS; round++) {
        const double since = gn_clock(&timed);
        for (int i = 0; !code && i < COPIES; i++) {
            code = up ? gn_driver.cuMemcpyHtoDAsync((CUdeviceptr)mirror, pinned, GN_SLOT_BYTES,
                                                    gpu->stream)
                      : gn_driver.cuMemcpyDtoHAsync(pinned, (CUdeviceptr)mirror, GN_SLOT_BYTES,
                                                    gpu->stream);
        }
        code = code ? code : gn_driver.cuStreamSynchronize(gpu->stream);
        *rate = fmax(*rate, (double)COPIES * GN_SLOT_BYTES / (gn_clock(&timed) - since));
    }
    return code;
}

static gn_status measure(gn_call *call, const gn_plan *plan, const void *arguments) {
    (void)plan;
    const link_rates *rates = arguments;
    gn_gpu *gpu = gn_gpu_at(call->device);
    gn_workspace mirror = {NULL, 0};
    gn_status status = gn_conveyors_prepare(gpu, 1, 1);
    status = status ? status : gn_workspace_take(gpu, GN_SLOT_BYTES, &mirror);
    if (!status) {
        gpu->stream_busy = true;
        CUresult code = fastest_rate(gpu, mirror.address, true, rates->up);
        code = code ? code : fastest_rate(gpu, mirror.address, false, rates->down);
        status = gn_check(code, "measuring the link");
    }
    gn_workspace_release(gpu, &mirror);
    return status;
}

// NOLINTNEXTLINE(readability-non-const-parameter): `measure` writes through both
gn_status gn_cuda_measure_link(int device, double *up, double *down) {
    gn_call call = {.device = device};
    return gn_cuda_run(&call, measure, NULL, &(link_rates){up, down});
}
