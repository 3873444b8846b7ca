// A stand-in for libcuda.so.1, for machines with no GPU. Its device memory is the host's and its
// kernels do nothing, so it shows that kernels compile and that the host code is sound, never that
// a result is right. The STAND_IN_* variables make it play other drivers, and `stand_in` makes it
// fail.
#include <cuda.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MEMORY_BYTES = 1 << 30,
    HEADER_BYTES = 16, // before each allocation, for its size
};

// tests/stand_in.py has the same fields.
typedef struct {
    atomic_long calls;
    atomic_long failing_call;
    atomic_long failing_code;
    atomic_long room; // for device memory
    atomic_long device_bytes;
    atomic_long most_bytes; // that it has been
    atomic_long pinned_bytes;
    atomic_long timing_events;
    atomic_long pushed_contexts;
} controls;

// NOLINTNEXTLINE(misc-use-internal-linkage): the tests look it up by name
controls stand_in = {.room = MEMORY_BYTES};

static char handle; // every context, stream, event, pool and module

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

// Every call that can fail goes through this. A fault sticks, as on a real GPU.
static CUresult outcome(void) {
    const long call = ++stand_in.calls;
    const long failing = stand_in.failing_call;
    const CUresult code = (CUresult)stand_in.failing_code;
    const int stuck = failing && call > failing && code == CUDA_ERROR_ILLEGAL_ADDRESS;
    return call == failing || stuck ? code : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = setting("STAND_IN_VERSION", 99000);
    return CUDA_SUCCESS;
}

static CUresult initialise(void) {
    return (CUresult)setting("STAND_IN_INIT_CODE", (int)outcome());
}

static CUresult give_handle(void **result) {
    const CUresult code = outcome();
    *result = code ? *result : &handle;
    return code;
}

static CUresult describe_error(CUresult code, const char **text) {
    *text = code == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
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
    return outcome();
}

static CUresult get_function_attribute(int *value, CUfunction_attribute attribute) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return outcome();
}

// Every user's kernel takes one pointer.
static CUresult get_parameter(void *function, size_t index, size_t *offset, size_t *size) {
    (void)function;
    *offset = 0;
    *size = sizeof(void *);
    const CUresult code = outcome();
    return code || index == 0 ? code : CUDA_ERROR_INVALID_VALUE;
}

static CUresult total_memory(size_t *bytes) {
    *bytes = MEMORY_BYTES;
    return outcome();
}

static CUresult memory_info(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = (size_t)(stand_in.room - stand_in.device_bytes);
    return total_memory(total_bytes);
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

static CUresult create_event(void **event, unsigned flags) {
    const CUresult code = give_handle(event);
    stand_in.timing_events += !code && flags == CU_EVENT_DEFAULT;
    return code;
}

static CUresult destroy_event(void) {
    stand_in.timing_events--;
    return outcome();
}

static CUresult elapsed_time(float *milliseconds) {
    *milliseconds = 0;
    return outcome();
}

static CUresult allocate(void **address, size_t bytes, atomic_long *taken, long room) {
    const CUresult code = outcome();
    // Not posix_memalign: glibc's fails to reuse the blocks it freed, which would pass for a leak.
    void *block = code || *taken + (long)bytes > room ? NULL : malloc(HEADER_BYTES + bytes);
    if (!block) {
        return code ? code : CUDA_ERROR_OUT_OF_MEMORY;
    }
    *(long *)block = (long)bytes;
    *taken += (long)bytes;
    *address = (char *)block + HEADER_BYTES;
    return CUDA_SUCCESS;
}

static CUresult release(char *address, atomic_long *taken) {
    *taken -= *(long *)(address - HEADER_BYTES);
    free(address - HEADER_BYTES);
    return outcome();
}

static CUresult allocate_on_device(void **address, size_t bytes) {
    const CUresult code = allocate(address, bytes, &stand_in.device_bytes, stand_in.room);
    if (stand_in.device_bytes > stand_in.most_bytes) {
        stand_in.most_bytes = stand_in.device_bytes;
    }
    return code;
}

static CUresult release_on_device(char *address) {
    return release(address, &stand_in.device_bytes);
}

static CUresult allocate_pinned(void **address, size_t bytes) {
    return allocate(address, bytes, &stand_in.pinned_bytes,
                    setting("STAND_IN_PINNED", MEMORY_BYTES));
}

static CUresult release_pinned(char *address) {
    return release(address, &stand_in.pinned_bytes);
}

static CUresult copy(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return outcome();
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
    {"cuPointerGetAttribute", (void *)locate},
    {"cuDevicePrimaryCtxRetain", (void *)give_handle},
    {"cuCtxPushCurrent", (void *)push_context},
    {"cuCtxPopCurrent", (void *)pop_context},
    {"cuStreamCreate", (void *)give_handle},
    {"cuEventCreate", (void *)create_event},
    {"cuEventDestroy", (void *)destroy_event},
    {"cuEventElapsedTime", (void *)elapsed_time},
    {"cuMemPoolCreate", (void *)give_handle},
    {"cuModuleLoadData", (void *)give_handle},
    {"cuModuleLoadDataEx", (void *)give_handle},
    {"cuModuleGetFunction", (void *)give_handle},
    {"cuFuncGetAttribute", (void *)get_function_attribute},
    {"cuFuncGetParamInfo", (void *)get_parameter},
    {"cuMemAllocFromPoolAsync", (void *)allocate_on_device},
    {"cuMemHostAlloc", (void *)allocate_pinned},
    {"cuMemFreeAsync", (void *)release_on_device},
    {"cuMemFreeHost", (void *)release_pinned},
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
    *function = (void *)outcome;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (strcmp(symbol, functions[i].name) == 0) {
            *function = functions[i].function;
        }
    }
    return CUDA_SUCCESS;
}
