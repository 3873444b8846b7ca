// NVRTC, opened at run time, behind the disk cache.
#pragma once

#include "cuda/backend.h"
#include "cuda/cache.h"

typedef struct {
    int count;
    const char *const *text;
} gn_texts;

// Everything that a compilation's result depends on, so long as it reads no file that can change.
typedef struct {
    const char *source;
    const char *file_name;
    gn_texts header_names;
    const char *const *header_texts;
    uint64_t headers_hash; // from gn_hash_texts
    gn_texts options;
    gn_texts expressions; // whose mangled names are wanted
    int architecture;     // of the GPU, as 10 * major + minor
    bool as_ptx;          // even if NVRTC could make a cubin for it
    bool uncached;
    bool is_self_contained; // it reads no file and has no expressions, so a server can do it
} gn_compilation;

uint64_t gn_hash_texts(uint64_t hash, gn_texts texts);

// Says why the NVRTC that was found cannot serve this GPU and driver.
gn_status gn_compiler_check(const gn_gpu_info *gpu, int driver_version);

// The result is a cubin or PTX, a NUL, and a line with each expression's mangled name. The caller
// frees result->data.
gn_status gn_compile(const gn_compilation *compilation, gn_image *result);

// The same for one of gpunum's own kernels, whose `source` may include the files of kernels/.
gn_status gn_compile_built_in(const char *source, const gn_gpu_info *gpu, gn_image *result);

// The most bytes of parameters that such a kernel may have.
int gn_most_parameter_bytes(const gn_gpu_info *gpu);

// Whether such a kernel can wait by itself for the one before it.
bool gn_kernels_can_wait(const gn_gpu_info *gpu);

// The whole life of a compile server. gpunum/_toolkit.py has the command that calls this.
__attribute__((visibility("default"), noreturn)) void gn_serve_compilations(const char *nvrtc_path);

// Waits for the compilations that are running, and blocks all later ones.
void gn_compiler_quiesce(void);
