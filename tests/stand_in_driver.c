// A stand-in for libcuda.so.1, for machines with no GPU. Its device memory is the host's and its
// kernels do nothing, so it shows that kernels compile and that the host code is sound, never that
// a result is right. The STAND_IN_* variables make it play other drivers.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MEMORY_BYTES = 1 << 30
};

static char handle; // every context, stream, event, pool and module

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

CUresult cuDriverGetVersion(int *version) {
    *version = setting("STAND_IN_VERSION", 99000);
    return CUDA_SUCCESS;
}

static CUresult initialise(void) {
    return (CUresult)setting("STAND_IN_INIT_CODE", 0);
}

static CUresult synchronise(void) {
    return (CUresult)setting("STAND_IN_SYNC_CODE", 0);
}

static CUresult succeed(void) {
    return CUDA_SUCCESS;
}

static CUresult give_handle(void **result) {
    *result = &handle;
    return CUDA_SUCCESS;
}

static CUresult describe_error(CUresult code, const char **text) {
    *text = code == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return CUDA_SUCCESS;
}

static CUresult count_devices(int *count) {
    *count = 1;
    return CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device, int index) {
    *device = index;
    return CUDA_SUCCESS;
}

static CUresult get_name(char *name, int size) {
    (void)snprintf(name, (size_t)size, "Stand-in");
    return CUDA_SUCCESS;
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = setting("STAND_IN_MAJOR", 9);
        break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = 0;
        break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = 132;
        break;
    default:
        *value = 2;
    }
    return CUDA_SUCCESS;
}

static CUresult total_memory(size_t *bytes) {
    *bytes = MEMORY_BYTES;
    return CUDA_SUCCESS;
}

static CUresult memory_info(size_t *free_bytes, size_t *total_bytes) {
    total_memory(free_bytes);
    return total_memory(total_bytes);
}

static CUresult elapsed_time(float *milliseconds) {
    *milliseconds = 0;
    return CUDA_SUCCESS;
}

static CUresult allocate(void **address, size_t bytes) {
    return posix_memalign(address, 256, bytes) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static CUresult release(void *address) {
    free(address);
    return CUDA_SUCCESS;
}

static CUresult copy(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return CUDA_SUCCESS;
}

// Callers pass more arguments than these functions take, which the 64-bit Linux ABIs allow.
static const struct {
    const char *name;
    void *function;
} functions[] = {
    {"cuInit", (void *)initialise},
    {"cuGetErrorName", (void *)describe_error},
    {"cuGetErrorString", (void *)describe_error},
    {"cuDeviceGetCount", (void *)count_devices},
    {"cuDeviceGet", (void *)get_device},
    {"cuDeviceGetName", (void *)get_name},
    {"cuDeviceGetAttribute", (void *)get_attribute},
    {"cuDeviceTotalMem", (void *)total_memory},
    {"cuMemGetInfo", (void *)memory_info},
    {"cuDevicePrimaryCtxRetain", (void *)give_handle},
    {"cuStreamCreate", (void *)give_handle},
    {"cuEventCreate", (void *)give_handle},
    {"cuMemPoolCreate", (void *)give_handle},
    {"cuModuleLoadData", (void *)give_handle},
    {"cuModuleGetFunction", (void *)give_handle},
    {"cuStreamSynchronize", (void *)synchronise},
    {"cuEventElapsedTime", (void *)elapsed_time},
    {"cuMemAllocFromPoolAsync", (void *)allocate},
    {"cuMemHostAlloc", (void *)allocate},
    {"cuMemFreeAsync", (void *)release},
    {"cuMemFreeHost", (void *)release},
    {"cuMemcpyHtoDAsync", (void *)copy},
    {"cuMemcpyDtoHAsync", (void *)copy},
};

CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *result) {
    (void)version;
    (void)flags;
    if (result) {
        *result = CU_GET_PROC_ADDRESS_SUCCESS;
    }
    *function = (void *)succeed;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (strcmp(symbol, functions[i].name) == 0) {
            *function = functions[i].function;
        }
    }
    return CUDA_SUCCESS;
}
