// The driver's start, its GPUs and their contexts.
#include "stand_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_BYTES (3L << 30) // room for an index past 2^31

controls stand_in = {.room = MEMORY_BYTES};

static char context;
static atomic_ullong context_id = 1;
static char failure_text[1024];

int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

// A fault sticks, as on a real GPU.
CUresult outcome(void) {
    const long call = ++stand_in.calls;
    const long failing = stand_in.failing_call;
    const CUresult code = (CUresult)stand_in.failing_code;
    const int stuck = failing && call > failing && code == CUDA_ERROR_ILLEGAL_ADDRESS;
    return call == failing || stuck ? code : CUDA_SUCCESS;
}

// The code does not stick, so that one faulty kernel fails only the tests that use it.
CUresult failure(const char *text) {
    (void)snprintf(failure_text, sizeof failure_text, "%s", text);
    return CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = setting("STAND_IN_VERSION", 99000);
    return CUDA_SUCCESS;
}

static CUresult initialise(void) {
    return (CUresult)setting("STAND_IN_INIT_CODE", (int)outcome());
}

static CUresult name_error(CUresult code, const char **name) {
    *name = code == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return CUDA_SUCCESS;
}

static CUresult describe_error(CUresult code, const char **text) {
    *text = code == CUDA_ERROR_ILLEGAL_STATE ? failure_text : NULL;
    return CUDA_SUCCESS;
}

static CUresult count_devices(int *count) {
    *count = setting("STAND_IN_GPUS", 1);
    return outcome();
}

static CUresult get_device(CUdevice *device, int index) {
    *device = index;
    return outcome();
}

static CUresult locate(int *device) {
    *device = setting("STAND_IN_GPUS", 1) - 1;
    return outcome();
}

static CUresult get_name(char *name, int size) {
    (void)snprintf(name, (size_t)size, "Stand-in");
    return outcome();
}

static int attribute_value(CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return setting("STAND_IN_ARCHITECTURE", 90) / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return setting("STAND_IN_ARCHITECTURE", 90) % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return setting("STAND_IN_MULTIPROCESSORS", 132);
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
        return setting("STAND_IN_FLOAT64_SLOWDOWN", 2);
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
        return setting("STAND_IN_INTEGRATED", 0);
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
        return 0; // the emulator runs one block at a time
    default:
        return 2;
    }
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute) {
    *value = attribute_value(attribute);
    return outcome();
}

static CUresult total_memory(size_t *bytes) {
    *bytes = MEMORY_BYTES;
    return outcome();
}

static CUresult memory_info(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = (size_t)(stand_in.room - stand_in.device_bytes);
    return total_memory(total_bytes);
}

static CUresult retain_context(void **retained, CUdevice device) {
    const CUresult code =
        stand_in.busy_gpus >> device & 1 ? (CUresult)stand_in.busy_code : outcome();
    *retained = code ? *retained : &context;
    stand_in.retained_contexts += !code;
    return code;
}

static CUresult release_context(void) {
    stand_in.retained_contexts--;
    return outcome();
}

// The context keeps its handle, as a real one does.
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    (void)device;
    context_id++;
    revoke_pinned_memory();
    return CUDA_SUCCESS;
}

// It cannot be made to fail, since the walk over all calls would then lose the GPU.
static CUresult identify_context(void *retained, unsigned long long *id) {
    (void)retained;
    *id = context_id;
    return CUDA_SUCCESS;
}

static CUresult push_context(void) {
    const CUresult code = outcome();
    stand_in.pushed_contexts += !code;
    return code;
}

static CUresult pop_context(void) {
    stand_in.pushed_contexts--;
    return outcome();
}

static const entry_point device_functions[] = {
    {"cuInit", (void *)initialise},
    {"cuGetErrorName", (void *)name_error},
    {"cuGetErrorString", (void *)describe_error},
    {"cuDeviceGetCount", (void *)count_devices},
    {"cuDeviceGet", (void *)get_device},
    {"cuDeviceGetName", (void *)get_name},
    {"cuDeviceGetPCIBusId", (void *)get_name},
    {"cuDeviceGetAttribute", (void *)get_attribute},
    {"cuDeviceTotalMem", (void *)total_memory},
    {"cuMemGetInfo", (void *)memory_info},
    {"cuPointerGetAttribute", (void *)locate},
    {"cuDevicePrimaryCtxRetain", (void *)retain_context},
    {"cuDevicePrimaryCtxRelease", (void *)release_context},
    {"cuCtxGetId", (void *)identify_context},
    {"cuCtxPushCurrent", (void *)push_context},
    {"cuCtxPopCurrent", (void *)pop_context},
    {NULL, NULL},
};

// Functions that are in no table do nothing.
CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *result) {
    const entry_point *const tables[] = {device_functions, memory_functions, stream_functions,
                                         module_functions};
    (void)version;
    (void)flags;
    if (result) {
        *result = CU_GET_PROC_ADDRESS_SUCCESS;
    }
    *function = (void *)outcome;
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        for (const entry_point *entry = tables[i]; entry->name; entry++) {
            *function = strcmp(symbol, entry->name) == 0 ? entry->function : *function;
        }
    }
    return CUDA_SUCCESS;
}
