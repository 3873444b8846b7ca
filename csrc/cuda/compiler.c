#include "cuda/compiler.h"

#include "core/symbols.h"
#include "cuda/servers.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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
    int (*add_expression)(program_handle, const char *);
    int (*mangled_name)(program_handle, const char *, const char **);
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

static const double exit_wait_seconds = 60;

// Compilations share it, and the process's exit takes it for good.
static pthread_rwlock_t running = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static gn_toolkit toolkit;
static uint64_t headers_hash;
static int nvrtc_version;
static int architectures[MAX_ARCHITECTURES];
static int architecture_count;
// Private: with _GPUNUM_PTX=75, a new GPU runs gpunum's kernels as they are built for compute_75.
static int forced_ptx;

static bool load_functions(const char *path) {
    const gn_symbol wanted[] = {
        {"nvrtcVersion", (void *)&nvrtc.version},
        {"nvrtcGetNumSupportedArchs", (void *)&nvrtc.count_architectures},
        {"nvrtcGetSupportedArchs", (void *)&nvrtc.list_architectures},
        {"nvrtcCreateProgram", (void *)&nvrtc.create},
        {"nvrtcDestroyProgram", (void *)&nvrtc.destroy},
        {"nvrtcCompileProgram", (void *)&nvrtc.compile},
        {"nvrtcAddNameExpression", (void *)&nvrtc.add_expression},
        {"nvrtcGetLoweredName", (void *)&nvrtc.mangled_name},
        {"nvrtcGetErrorString", (void *)&nvrtc.error_text},
        {"nvrtcGetProgramLogSize", (void *)&nvrtc.log_size},
        {"nvrtcGetProgramLog", (void *)&nvrtc.log},
        {"nvrtcGetCUBINSize", (void *)&nvrtc.cubin_size},
        {"nvrtcGetCUBIN", (void *)&nvrtc.cubin},
        {"nvrtcGetPTXSize", (void *)&nvrtc.ptx_size},
        {"nvrtcGetPTX", (void *)&nvrtc.ptx},
    };
    return gn_load_symbols(path, wanted, sizeof wanted / sizeof *wanted);
}

// NVRTC opens this by its bare name, and the one in the wheel of 13.0 does not look beside itself.
static void load_builtins(const char *nvrtc_path, int major, int minor) {
    const char *slash = strrchr(nvrtc_path, '/');
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d",
                   slash ? (int)(slash + 1 - nvrtc_path) : 0, nvrtc_path, major, minor);
    gn_load_symbols(path, NULL, 0);
}

uint64_t gn_hash_texts(uint64_t hash, gn_texts texts) {
    for (int i = 0; i < texts.count; i++) {
        hash = gn_hash(hash, texts.text[i], strlen(texts.text[i]) + 1);
    }
    return gn_hash(hash, &texts.count, sizeof texts.count);
}

void gn_cuda_use_toolkit(const gn_toolkit *given) {
    toolkit = *given;
    const char *forced = getenv("_GPUNUM_PTX");
    forced_ptx = forced ? (int)strtol(forced, NULL, 10) : 0;
    headers_hash =
        gn_hash_texts(GN_HASH_SEED, (gn_texts){given->header_count, given->header_texts});
    int major = 0;
    int minor = 0;
    if (load_functions(toolkit.nvrtc_path) && nvrtc.version(&major, &minor) == 0 &&
        nvrtc.count_architectures(&architecture_count) == 0 &&
        architecture_count <= MAX_ARCHITECTURES && nvrtc.list_architectures(architectures) == 0) {
        load_builtins(toolkit.nvrtc_path, major, minor);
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
static int best_architecture(int architecture) {
    int best = 0;
    for (int i = 0; i < architecture_count; i++) {
        if (architectures[i] <= architecture && architectures[i] > best) {
            best = architectures[i];
        }
    }
    return best;
}

static gn_status no_nvrtc(int fitting) {
    return gn_fail(GN_ERROR_NO_DEVICE,
                   "NVRTC 12 or later, which compiles gpunum's kernels, was not found. Run "
                   "`pip install \"gpunum[cu%d]\"` and start Python again.",
                   fitting);
}

gn_status gn_compiler_check(const gn_gpu_info *gpu, int driver_version) {
    const int fitting = driver_version >= 13000 && architecture_of(gpu) >= 75 ? 13 : 12;
    if (nvrtc_version < 12000) {
        return no_nvrtc(fitting);
    }
    if (nvrtc_version / 1000 > driver_version / 1000 || !best_architecture(architecture_of(gpu))) {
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
    if (get_size(program, &image.size) == 0 && image.size > 0) {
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

// Memory is the only thing that can be short here.
static bool collect(program_handle program, gn_texts expressions, gn_image *result) {
    gn_image code = read_out(program, nvrtc.cubin_size, nvrtc.cubin);
    if (code.size == 0) {
        code = read_out(program, nvrtc.ptx_size, nvrtc.ptx);
    }
    FILE *stream = open_memstream(&result->data, &result->size);
    bool ok = stream && (code.size == 0 || (code.data && fwrite(code.data, code.size, 1, stream)));
    ok = ok && fputc('\0', stream) != EOF;
    for (int i = 0; ok && i < expressions.count; i++) {
        const char *name = "";
        nvrtc.mangled_name(program, expressions.text[i], &name);
        ok = fprintf(stream, "%s\n", name) >= 0;
    }
    free(code.data);
    if (stream && (fclose(stream) != 0 || !ok)) {
        free(result->data);
        ok = false;
    }
    result->data = ok ? result->data : NULL;
    return ok;
}

static gn_status run_nvrtc(const gn_compilation *job, const char *target, gn_image *result) {
    const char **options = (const char **)calloc((size_t)job->options.count + 2, sizeof *options);
    if (!options) {
        return gn_out_of_host_memory();
    }
    int count = 0;
    options[count++] = target; // first, so that a user's own -arch wins
    if (nvrtc_version >= FIRST_VERSION_WITH_OWN_CACHE) {
        options[count++] = "--no-cache"; // it would only duplicate ours, and it starts the driver
    }
    for (int i = 0; i < job->options.count; i++) {
        options[count++] = job->options.text[i];
    }
    pthread_rwlock_rdlock(&running);
    program_handle program = NULL;
    int code = nvrtc.create(&program, job->source, job->file_name, job->header_names.count,
                            job->header_texts, job->header_names.text);
    for (int i = 0; !code && i < job->expressions.count; i++) {
        code = nvrtc.add_expression(program, job->expressions.text[i]);
    }
    code = code ? code : nvrtc.compile(program, count, options);
    gn_status status = code ? compile_failure(program, code) : NULL;
    if (!status && !collect(program, job->expressions, result)) {
        status = gn_out_of_host_memory();
    }
    if (program) {
        nvrtc.destroy(&program);
    }
    pthread_rwlock_unlock(&running);
    free((void *)options);
    return status;
}

// What a server is sent: these, then the options, the headers' names, and their texts.
enum {
    TARGET,
    SOURCE,
    FILE_NAME,
    OPTION_COUNT,
    FIRST_OPTION
};

static bool answer(const char *const *texts, int count, gn_image *result) {
    const int options = (int)strtol(texts[OPTION_COUNT], NULL, 10);
    const int headers = (count - FIRST_OPTION - options) / 2;
    const gn_compilation job = {.source = texts[SOURCE],
                                .file_name = texts[FILE_NAME],
                                .options = {options, texts + FIRST_OPTION},
                                .header_names = {headers, texts + count - 2L * headers},
                                .header_texts = texts + count - headers};
    gn_status status = run_nvrtc(&job, texts[TARGET], result);
    const bool ok = !status;
    gn_status_free(status);
    return ok;
}

void gn_serve_compilations(const char *nvrtc_path) {
    gn_cuda_use_toolkit(&(gn_toolkit){.nvrtc_path = nvrtc_path});
    if (nvrtc_version) {
        gn_serve(answer);
    }
    _exit(0);
}

static const char **append(const char **end, const char *const *more, int count) {
    memcpy((void *)end, (const void *)more, (size_t)count * sizeof *more);
    return end + count;
}

// If a server fails, compiling here either works or says why not.
static gn_status run_anywhere(const gn_compilation *job, const char *target, gn_image *result) {
    if (!job->is_self_contained || !toolkit.server_command) {
        return run_nvrtc(job, target, result);
    }
    const int headers = job->header_names.count;
    char option_count[16];
    (void)snprintf(option_count, sizeof option_count, "%d", job->options.count);
    const char *first[FIRST_OPTION] = {target, job->source, job->file_name, option_count};
    const char *texts[FIRST_OPTION + job->options.count + 2 * headers];
    const char **end = append(texts, first, FIRST_OPTION);
    end = append(end, job->options.text, job->options.count);
    end = append(end, job->header_names.text, headers);
    end = append(end, job->header_texts, headers);
    return gn_ask_server(toolkit.server_command, texts, (int)(end - texts), result)
               ? NULL
               : run_nvrtc(job, target, result);
}

void gn_compiler_quiesce(void) {
    const struct timespec deadline = gn_deadline(exit_wait_seconds);
    pthread_rwlock_timedwrlock(&running, &deadline);
}

static void reset_in_child(void) {
    running = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

gn_status gn_compile(const gn_compilation *compilation, gn_image *result) {
    if (nvrtc_version < 12000) {
        return no_nvrtc(13);
    }
    // A driver refuses PTX from a newer toolkit, so PTX is only for GPUs newer than this NVRTC.
    const int architecture = best_architecture(compilation->architecture);
    const bool is_native = architecture == compilation->architecture && !compilation->as_ptx;
    char target[64];
    (void)snprintf(target, sizeof target, "--gpu-architecture=%s_%d", is_native ? "sm" : "compute",
                   architecture);
    if (compilation->uncached || !toolkit.cache_directory) {
        return run_anywhere(compilation, target, result);
    }
    uint64_t hash = gn_hash_texts(compilation->headers_hash, compilation->options);
    hash = gn_hash_texts(hash, compilation->expressions);
    char *key = NULL;
    if (asprintf(&key, "%d %s %016" PRIx64 " %s\n%s", nvrtc_version, target, hash,
                 compilation->file_name, compilation->source) < 0) {
        return gn_out_of_host_memory();
    }
    gn_status status = NULL;
    if (!gn_cache_read(toolkit.cache_directory, key, result)) {
        status = run_anywhere(compilation, target, result);
        if (!status) {
            gn_cache_write(toolkit.cache_directory, key, result);
        }
    }
    free(key);
    return status;
}

static int built_in_architecture(const gn_gpu_info *gpu) {
    return best_architecture(forced_ptx ? forced_ptx : architecture_of(gpu));
}

bool gn_kernels_can_wait(const gn_gpu_info *gpu) {
    return built_in_architecture(gpu) >= 90;
}

int gn_most_parameter_bytes(const gn_gpu_info *gpu) {
    return built_in_architecture(gpu) < 70 ? 4096 : 32764;
}

gn_status gn_compile_built_in(const char *source, const gn_gpu_info *gpu, gn_image *result) {
    static const char *const options[] = {
        "--std=c++17",
        "-default-device",     // or generic lambdas count as host code
        "--fmad=false",        // so that the GPU rounds as the CPU does
        "-DGN_FOR_LATER_GPUS", // only for PTX
    };
    const int architecture = built_in_architecture(gpu);
    const bool as_ptx = forced_ptx || architecture != architecture_of(gpu);
    const gn_compilation compilation = {
        .source = source,
        .file_name = "gpunum.cu",
        .header_names = {toolkit.header_count, toolkit.header_names},
        .header_texts = toolkit.header_texts,
        .headers_hash = headers_hash,
        .options = {(int)(sizeof options / sizeof *options) - !as_ptx, options},
        .architecture = architecture,
        .as_ptx = as_ptx,
        .is_self_contained = true,
    };
    return gn_compile(&compilation, result);
}
