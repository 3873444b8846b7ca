#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

gn_driver_functions gn_driver;

static _Atomic CUresult sticky_fault = CUDA_SUCCESS;
static char *_Atomic faulted_while; // which user's kernel was running, if one was
static atomic_bool was_reset;
static bool forked;

static gn_status forked_failure(void) {
    return gn_fail(GN_ERROR_NO_DEVICE,
                   "CUDA cannot be used in a process that was forked after CUDA had started. Start "
                   "workers with multiprocessing.get_context(\"spawn\"), or use device=\"cpu\".");
}

static void mark_forked(void) {
    forked = true;
}

static bool is_sticky(CUresult code) {
    const int n = (int)code;
    return n == 226 || n == 700 || n == 702 || n == 710 || (n >= 714 && n <= 719) || n == 721 ||
           n == 810 || n == 911;
}

static gn_status describe(gn_error_kind kind, CUresult code, const char *doing,
                          const char *advice) {
    const char *name = NULL;
    const char *text = NULL;
    gn_driver.cuGetErrorName(code, &name);
    gn_driver.cuGetErrorString(code, &text);
    name = name ? name : "CUDA_ERROR_UNKNOWN";
    gn_status status = gn_fail(kind, "CUDA failed while %s: %s (%s, %d).%s", doing,
                               text ? text : "unknown error", name, (int)code, advice);
    if (status->kind == kind) {
        status->code = (int)code;
        status->name = name;
    }
    return status;
}

gn_status gn_check(CUresult code, const char *doing) {
    if (code == CUDA_SUCCESS) {
        return NULL;
    }
    if (is_sticky(code)) {
        sticky_fault = code;
        return describe(GN_ERROR_DEVICE_LOST, code, doing,
                        " The GPU is lost to this process: restart it, or use device=\"cpu\".");
    }
    if (code == CUDA_ERROR_OUT_OF_MEMORY) {
        return describe(GN_ERROR_DEVICE_MEMORY, code, doing,
                        " Free some memory, or use device=\"cpu\".");
    }
    if (code == CUDA_ERROR_DEVICE_UNAVAILABLE) {
        return describe(GN_ERROR_CUDA, code, doing,
                        " Its compute mode gives it to one process or to none; `nvidia-smi` shows "
                        "the mode, and who has the GPU.");
    }
    if (code == CUDA_ERROR_ECC_UNCORRECTABLE) {
        return describe(GN_ERROR_CUDA, code, doing,
                        " Its memory has a fault, so an administrator must reset the GPU.");
    }
    return describe(GN_ERROR_CUDA, code, doing, "");
}

gn_status gn_check_kernel(CUresult code, const char *name) {
    if (code == CUDA_SUCCESS) {
        return NULL;
    }
    char *doing = NULL;
    if (asprintf(&doing, "running the kernel '%s'", name) < 0) {
        return gn_check(code, "running a kernel");
    }
    gn_status status = gn_check(code, doing);
    char *none = NULL;
    if (!is_sticky(code) || !atomic_compare_exchange_strong(&faulted_while, &none, doing)) {
        free(doing);
    }
    return status;
}

void gn_driver_note_reset(void) {
    was_reset = true;
}

bool gn_driver_is_alive(void) {
    return !forked && !was_reset && !sticky_fault;
}

gn_status gn_driver_check_alive(void) {
    if (forked) {
        return forked_failure();
    }
    if (was_reset) {
        return describe(GN_ERROR_DEVICE_LOST, CUDA_ERROR_CONTEXT_IS_DESTROYED, "using the GPU",
                        " Another library has reset it, as numba.cuda.close() does, which freed "
                        "gpunum's memory. The GPU is lost to this process: restart it, or use "
                        "device=\"cpu\".");
    }
    return gn_check(sticky_fault, faulted_while ? faulted_while : "running an earlier call");
}

static gn_status explain_init(CUresult code) {
    switch (code) {
    case CUDA_SUCCESS:
        return NULL;
    case CUDA_ERROR_NOT_INITIALIZED:
        return forked_failure();
    case CUDA_ERROR_STUB_LIBRARY:
        return gn_fail(GN_ERROR_NO_DEVICE,
                       "libcuda.so.1 is the toolkit's stub, not the NVIDIA driver. Remove the "
                       "stubs folder from LD_LIBRARY_PATH; `nvidia-smi` shows the real driver.");
    case CUDA_ERROR_NO_DEVICE:
        return gn_fail(GN_ERROR_NO_DEVICE,
                       "the NVIDIA driver found no GPU. Check `nvidia-smi` and "
                       "CUDA_VISIBLE_DEVICES; a container needs `docker run --gpus all`.");
    default:
        return describe(GN_ERROR_NO_DEVICE, code, "starting the NVIDIA driver",
                        " Check `nvidia-smi`; after a driver update, reboot.");
    }
}

static gn_status load_functions(void *library) {
    static const struct {
        const char *name;
        void **slot;
    } wanted[] = {
#define GN_WANT_FUNCTION(name) {#name, (void **)&gn_driver.name},
        GN_DRIVER_FUNCTIONS(GN_WANT_FUNCTION)
#undef GN_WANT_FUNCTION
            {"cuGraphAddDependencies", (void **)&gn_driver.add_dependencies},
    };
    __typeof__(cuGetProcAddress) *look_up = dlsym(library, "cuGetProcAddress_v2");
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        if (look_up) {
            look_up(wanted[i].name, wanted[i].slot, GN_CUDA_VERSION,
                    CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
        }
        if (!*wanted[i].slot) {
            return gn_fail(GN_ERROR_NO_DEVICE,
                           "the NVIDIA driver lacks %s. Reinstall it, and check `nvidia-smi`.",
                           wanted[i].name);
        }
    }
    return NULL;
}

// Never closed: the driver's threads and exit handlers outlive us.
void *gn_driver_library(void) {
    return dlopen("libcuda.so.1", RTLD_NOW);
}

gn_status gn_driver_open(int *version) {
    void *library = gn_driver_library();
    __typeof__(&cuDriverGetVersion) get_version =
        library ? dlsym(library, "cuDriverGetVersion") : NULL;
    if (!get_version) {
        return gn_fail(GN_ERROR_NO_DEVICE,
                       "no NVIDIA driver was found (libcuda.so.1). If this machine has an NVIDIA "
                       "GPU, install driver 550 or later (Ubuntu: `sudo ubuntu-drivers install`); "
                       "a container needs `docker run --gpus all`. Otherwise use device=\"cpu\".");
    }
    if (get_version(version) == CUDA_ERROR_STUB_LIBRARY) {
        return explain_init(CUDA_ERROR_STUB_LIBRARY);
    }
    if (*version < GN_CUDA_VERSION) {
        return gn_fail(GN_ERROR_NO_DEVICE,
                       "the NVIDIA driver supports CUDA %d.%d, and gpunum needs 12.4. Install "
                       "driver 550 or later (Ubuntu: `sudo ubuntu-drivers install`).",
                       *version / 1000, *version % 1000 / 10);
    }
    gn_status status = load_functions(library);
    status = status ? status : explain_init(gn_driver.cuInit(0));
    if (!status) {
        pthread_atfork(NULL, NULL, mark_forked);
    }
    return status;
}
