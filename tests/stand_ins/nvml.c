// NVML, which gpunum asks about the link. It fails unless STAND_IN_PCIE gives a generation.
#include "stand_in.h"

// NOLINTBEGIN(misc-use-internal-linkage): gpunum looks these up by name
int nvmlInit_v2(void) {
    return setting("STAND_IN_PCIE", 0) == 0;
}

int nvmlShutdown(void) {
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(void) {
    return 0;
}

int nvmlDeviceGetMaxPcieLinkGeneration(void *device, int *generation) {
    (void)device;
    *generation = setting("STAND_IN_PCIE", 0);
    return 0;
}

// The GPU is idle.
int nvmlDeviceGetCurrPcieLinkWidth(void *device, int *lanes) {
    (void)device;
    *lanes = 1;
    return 0;
}

int nvmlDeviceGetMaxPcieLinkWidth(void *device, int *lanes) {
    (void)device;
    *lanes = setting("STAND_IN_LANES", 16);
    return 0;
}
// NOLINTEND(misc-use-internal-linkage)
