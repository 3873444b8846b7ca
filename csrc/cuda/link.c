// The link to a GPU, whose speed CUDA does not report: rated, for "auto", and measured.
#include "cuda/memory.h"

#include <dlfcn.h>

enum {
    ROUNDS = 3,
    COPIES = 8
};

// Pinned copies reach about this share of the bits on the wire: 50 of PCIe 5's 63 GB/s.
static const double link_efficiency = 0.8;
static const double pcie_3_lane_bytes = 0.985e9; // each generation doubles it

typedef struct {
    unsigned generation;
    unsigned lanes;
} pcie_link;

// NVML comes with the driver. An idle link slows down and may narrow, so its present state says
// nothing. The maxima are those of this GPU in this slot.
static bool ask_nvml(const char *bus_id, pcie_link *link) {
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!nvml) {
        return false;
    }
    int (*start)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*stop)(void) = dlsym(nvml, "nvmlShutdown");
    int (*find)(const char *, void **) = dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2");
    int (*generation)(void *, unsigned *) = dlsym(nvml, "nvmlDeviceGetMaxPcieLinkGeneration");
    int (*lanes)(void *, unsigned *) = dlsym(nvml, "nvmlDeviceGetMaxPcieLinkWidth");
    if (!start || !stop || !find || !generation || !lanes || start() != 0) {
        return false;
    }
    void *device = NULL;
    const bool known = find(bus_id, &device) == 0 && generation(device, &link->generation) == 0 &&
                       lanes(device, &link->lanes) == 0;
    stop();
    return known && link->generation > 0 && link->lanes > 0;
}

static double rated_link(const gn_gpu *gpu) {
    char bus_id[32] = "";
    pcie_link link;
    if (gn_driver.cuDeviceGetPCIBusId(bus_id, sizeof bus_id, gpu->handle) != CUDA_SUCCESS ||
        !ask_nvml(bus_id, &link)) {
        // The best that a GPU of its age has: PCIe 4 came with Ampere, and 5 with Hopper.
        link = (pcie_link){3 + (gpu->info.major >= 8) + (gpu->info.major >= 9), 16};
    }
    return link_efficiency * link.lanes * ldexp(pcie_3_lane_bytes, (int)link.generation - 3);
}

gn_gpu_figures gn_cuda_figures_with_link(int device) {
    gn_gpu *gpu = gn_gpu_at(device);
    if (gpu->link_rate == 0) {
        gpu->link_rate = gpu->shares_host_memory ? INFINITY : rated_link(gpu);
    }
    gn_gpu_figures figures = gpu->info.figures;
    figures.link_rate = gpu->link_rate;
    return figures;
}

typedef struct {
    double *up;
    double *down;
} link_rates;

static CUresult fastest_rate(gn_gpu *gpu, char *mirror, bool up, double *rate) {
    const gn_call timed = {.profiling = true};
    char *pinned = gpu->transfer[0].pinned[0];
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
    gn_status status = gn_transfer_streams_prepare(gpu, 1, 1);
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
