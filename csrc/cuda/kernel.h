// Kernels. Each is one skeleton from kernels/, instantiated for a map, a reducer and the forms of
// its operands. Sizes and strides are parameters, so they never cause a compilation.
#pragma once

#include "core/jobs.h"
#include "cuda/binding.h"
#include "cuda/gpu.h"

typedef enum {
    GN_MAP_ELEMENTS,
    GN_MAP_BOXES,
    GN_REDUCE_SHORT,
    GN_REDUCE_LONG,
    GN_REDUCE_DENSE,
    GN_REDUCE_SERIAL,
    GN_MERGE_PARTIALS,
    GN_INTEGRATE_BATCH,
    GN_REFINE_TILES,
    GN_SCATTER_ELEMENTS,
    GN_SCAN_SEQUENCES,
    GN_TAKE_ROUNDS,
    GN_RUN_TILES,
} gn_skeleton;

enum {
    GN_MAP_TYPE_LENGTH = 64,
    GN_SKELETON_CONSTANTS = 4
};

// A job's map: a C++ type from kernels/, and the bytes of its one member, if it has one.
typedef struct {
    const char *header;
    char type[GN_MAP_TYPE_LENGTH];
    const void *parameters;
    int parameter_bytes;    // a multiple of eight
    const char *definition; // of a type that is not in the header; or NULL
    int most_at_once;       // elements that a thread should map side by side; 0 for no limit
    int min_blocks;         // as in gn_kernel_spec

    // For a skeleton that is built on map/map.cuh, and takes its tiles.
    gn_skeleton skeleton;
    int variant;         // its last constant
    int64_t most_blocks; // 0 for no limit
} gn_cuda_map;

// It is compared and hashed as bytes, up to its last form, so it has no padding and starts zeroed.
typedef struct {
    const char *map_header;
    char map_type[GN_MAP_TYPE_LENGTH];
    int map_bytes;
    gn_skeleton skeleton;
    int constant[GN_SKELETON_CONSTANTS]; // its template arguments; see each skeleton's header
    int position_rank;
    gn_reducer reducer;
    gn_dtype element;
    gn_dtype result;
    gn_statistic statistic[GN_MAX_STATISTICS];
    int sums; // as in gn_reduction
    int inputs;
    int outputs;
    int min_blocks;   // on a multiprocessor, which sets the registers; 0 leaves it to the compiler
    int starts_early; // it may, in a graph, since it waits for the kernel before it by itself
    gn_operand_form form[GN_MAX_INPUTS + GN_MAX_OUTPUTS]; // inputs, then outputs
} gn_kernel_spec;

void gn_spec_set_map(gn_kernel_spec *spec, const gn_cuda_map *map);

enum {
    GN_FIXED_PARAMETERS = 4, // those before the operands
    GN_MAX_PARAMETERS = GN_FIXED_PARAMETERS + GN_MAX_INPUTS + GN_MAX_OUTPUTS,
};

// The name of a dtype in kernel source.
const char *gn_dtype_symbol(gn_dtype dtype);
// The caller frees the text. NULL if memory is short. Unless `block_bytes` is zero, the kernel's
// only parameter is the address of a block of that size, which holds the usual ones.
char *gn_kernel_source(const gn_kernel_spec *spec, const char *definition, int block_bytes);

typedef struct gn_kernel {
    gn_kernel_spec spec;
    CUmodule module;
    CUfunction function;
    int parameter_bytes;
    int offset[GN_MAX_PARAMETERS]; // of each parameter, if they lie one after another
    bool in_memory;                // they are too many to pass as such, so it takes their address
    int64_t last_use;
    struct gn_kernel *next;
} gn_kernel;

static inline int gn_parameter_count(const gn_kernel_spec *spec) {
    return GN_FIXED_PARAMETERS + spec->inputs + spec->outputs;
}

// `block` has room for kernel->parameter_bytes.
void gn_pack_parameters(const gn_kernel *kernel, const void *const *parameters, char *block);

// Finds the kernel in memory, or on disk, or compiles it. `definition` is the map's. The kernel
// stays loaded until the end of the call. In a rehearsal it may be NULL.
gn_status gn_kernel_get(gn_gpu *gpu, const gn_kernel_spec *spec, const char *definition,
                        gn_kernel **kernel);
bool gn_has_too_many_kernels(const gn_gpu *gpu);
// Between calls: unloads the kernels that were used longest ago, if there are too many.
void gn_kernels_trim(gn_gpu *gpu);
