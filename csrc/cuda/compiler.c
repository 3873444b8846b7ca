#include "cuda/compiler.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Declared here because nvrtc.h comes only with the large NVRTC wheel, which building can do
// without.
typedef struct nvrtc_program *program_handle;
typedef int (*size_getter)(program_handle, size_t *);
typedef int (*data_getter)(program_handle, char *);

static struct {
    int (*version)(int *, int *);
    int (*count_architectures)(int *);
    int (*list_architectures)(int *);
    int (*create)(program_handle *, const char *, const char *, int, const char *const *,
                  const char *const *);
    int (*destroy)(program_handle *);
    int (*compile)(program_handle, int, const char *const *);
    const char *(*error_text)(int);
    size_getter log_size;
    data_getter log;
    size_getter cubin_size;
    data_getter cubin;
    size_getter ptx_size;
    data_getter ptx;
} nvrtc;

enum {
    MAX_ARCHITECTURES = 128,
    FIRST_VERSION_WITH_OWN_CACHE = 12090
};

static gn_toolkit toolkit;
static uint64_t headers_hash;
static int nvrtc_version;
static int architectures[MAX_ARCHITECTURES];
static int architecture_count;

static bool load_functions(void *library) {
    const struct {
        const char *name;
        void *slot;
    } wanted[] = {
        {"nvrtcVersion", (void *)&nvrtc.version},
        {"nvrtcGetNumSupportedArchs", (void *)&nvrtc.count_architectures},
        {"nvrtcGetSupportedArchs", (void *)&nvrtc.list_architectures},
        {"nvrtcCreateProgram", (void *)&nvrtc.create},
        {"nvrtcDestroyProgram", (void *)&nvrtc.destroy},
        {"nvrtcCompileProgram", (void *)&nvrtc.compile},
        {"nvrtcGetErrorString", (void *)&nvrtc.error_text},
        {"nvrtcGetProgramLogSize", (void *)&nvrtc.log_size},
        {"nvrtcGetProgramLog", (void *)&nvrtc.log},
        {"nvrtcGetCUBINSize", (void *)&nvrtc.cubin_size},
        {"nvrtcGetCUBIN", (void *)&nvrtc.cubin},
        {"nvrtcGetPTXSize", (void *)&nvrtc.ptx_size},
        {"nvrtcGetPTX", (void *)&nvrtc.ptx},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        void *function = dlsym(library, wanted[i].name);
        if (!function) {
            return false;
        }
        memcpy(wanted[i].slot, (const void *)&function, sizeof function);
    }
    return true;
}

void gn_cuda_use_toolkit(const gn_toolkit *given) {
    toolkit = *given;
    headers_hash = GN_HASH_SEED;
    for (int i = 0; i < toolkit.header_count; i++) {
        const char *text = toolkit.header_texts[i];
        headers_hash = gn_hash(headers_hash, text, strlen(text) + 1);
    }
    void *library = toolkit.nvrtc_path ? dlopen(toolkit.nvrtc_path, RTLD_NOW) : NULL;
    int major = 0;
    int minor = 0;
    if (library && load_functions(library) && nvrtc.version(&major, &minor) == 0 &&
        nvrtc.count_architectures(&architecture_count) == 0 &&
        architecture_count <= MAX_ARCHITECTURES && nvrtc.list_architectures(architectures) == 0) {
        nvrtc_version = 1000 * major + 10 * minor;
    }
}

int gn_cuda_nvrtc_version(void) {
    return nvrtc_version;
}

static int architecture_of(const gn_gpu_info *gpu) {
    return 10 * gpu->major + gpu->minor;
}

// The newest architecture that NVRTC knows and the GPU can run, or 0.
static int best_architecture(const gn_gpu_info *gpu) {
    int best = 0;
    for (int i = 0; i < architecture_count; i++) {
        if (architectures[i] <= architecture_of(gpu) && architectures[i] > best) {
            best = architectures[i];
        }
    }
    return best;
}

gn_status gn_compiler_check(const gn_gpu_info *gpu, int driver_version) {
    const int fitting = driver_version >= 13000 && architecture_of(gpu) >= 75 ? 13 : 12;
    if (nvrtc_version < 12000) {
        return gn_fail(GN_ERROR_NO_DEVICE,
                       "NVRTC 12 or later, which compiles gpunum's kernels, was not found. Run "
                       "`pip install \"gpunum[cu%d]\"` and start Python again.",
                       fitting);
    }
    if (nvrtc_version / 1000 > driver_version / 1000 || best_architecture(gpu) == 0) {
        return gn_fail(
            GN_ERROR_NO_DEVICE,
            "NVRTC %d.%d (%s) is too new for %s with a CUDA %d driver. Run `pip uninstall "
            "nvidia-cuda-nvrtc`, then `pip install \"gpunum[cu%d]\"`.",
            nvrtc_version / 1000, nvrtc_version % 1000 / 10, toolkit.nvrtc_path, gpu->name,
            driver_version / 1000, fitting);
    }
    return NULL;
}

static gn_image read_out(program_handle program, size_getter get_size, data_getter get) {
    gn_image image = {NULL, 0};
    if (get_size(program, &image.size) == 0) {
        image.data = malloc(image.size);
    }
    if (image.data && get(program, image.data) != 0) {
        free(image.data);
        image.data = NULL;
    }
    return image;
}

static gn_status compile_failure(program_handle program, int code) {
    char *log = program ? read_out(program, nvrtc.log_size, nvrtc.log).data : NULL;
    gn_status status = gn_fail(GN_ERROR_COMPILE, "a kernel did not compile (%s)\n%s",
                               nvrtc.error_text(code), log ? log : "");
    if (status->kind == GN_ERROR_COMPILE) {
        status->log = log;
    } else {
        free(log);
    }
    return status;
}

#define STANDARD_OPTION "--std=c++17"
#define LAMBDA_OPTION "-default-device" // or generic lambdas count as host code
#define ROUNDING_OPTION "--fmad=false"  // so that the GPU rounds as the CPU does

static gn_status run_nvrtc(const char *source, const char *target, bool cubin, gn_image *image) {
    // NVRTC's own cache would only duplicate ours, and it starts the driver.
    const char *const options[] = {target, STANDARD_OPTION, LAMBDA_OPTION, ROUNDING_OPTION,
                                   "--no-cache"};
    const int option_count = nvrtc_version >= FIRST_VERSION_WITH_OWN_CACHE ? 5 : 4;
    program_handle program = NULL;
    int code = nvrtc.create(&program, source, "gpunum.cu", toolkit.header_count,
                            toolkit.header_texts, toolkit.header_names);
    code = code ? code : nvrtc.compile(program, option_count, options);
    gn_status status = code ? compile_failure(program, code) : NULL;
    if (!status) {
        *image = cubin ? read_out(program, nvrtc.cubin_size, nvrtc.cubin)
                       : read_out(program, nvrtc.ptx_size, nvrtc.ptx);
        status = image->data ? NULL : gn_out_of_host_memory();
    }
    if (program) {
        nvrtc.destroy(&program);
    }
    return status;
}

gn_status gn_compile(const char *source, const gn_gpu_info *gpu, gn_image *image) {
    // A driver refuses PTX from a newer toolkit, so PTX is only for GPUs newer than this NVRTC.
    const int architecture = best_architecture(gpu);
    const bool cubin = architecture == architecture_of(gpu);
    char target[64];
    (void)snprintf(target, sizeof target, "--gpu-architecture=%s_%d", cubin ? "sm" : "compute",
                   architecture);
    char *key = NULL;
    if (asprintf(&key, "%d %s " STANDARD_OPTION LAMBDA_OPTION ROUNDING_OPTION " %016" PRIx64 "\n%s",
                 nvrtc_version, target, headers_hash, source) < 0) {
        return gn_out_of_host_memory();
    }
    gn_status status = NULL;
    if (!toolkit.cache_directory || !gn_cache_read(toolkit.cache_directory, key, image)) {
        status = run_nvrtc(source, target, cubin, image);
        if (!status && toolkit.cache_directory) {
            gn_cache_write(toolkit.cache_directory, key, image);
        }
    }
    free(key);
    return status;
}
