// Launches one of gpunum's own kernels.
#pragma once

#include "cuda/kernel.h"

// Every kernel takes these parameters, in this order; a skeleton ignores those it has no use for.
typedef struct {
    gn_tiling tiling;
    gn_ending ending;
    gn_words positions;
    const void *map; // for GN_MERGE_PARTIALS, the gn_partials to merge
    int operands;
    const gn_words *operand; // inputs, then outputs
    int shared_bytes;
    int64_t most_blocks; // 0 for no limit
    int64_t elements;    // of the pass's work that this does
    double seconds;      // about, if its elements do not tell
    bool stops_itself;   // it reads the stop flag, and its tiles cannot be launched apart
} gn_launch;

// A kernel cannot be stopped from outside, so a long one is launched and waited for in slices.
gn_status gn_kernel_launch(gn_gpu *gpu, gn_kernel *kernel, const gn_launch *launch,
                           CUstream stream);
